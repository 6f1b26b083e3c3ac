"""Check and time the CUDA path. It needs only torch, transformers and mamba-ssm, and runs from a plain checkout.

    python benchmarks/gpu.py [--data FOLDER]

1. mamba-ssm against the plain scan: outputs and gradients, fp32 and bf16, padded and packed, each topology.
2. Tokens a second and peak memory, beside the authors' recipe: the same kernels on random batches of 6 padded rows.

Exits with 1 if a check fails. `--device cpu --presets tiny` is a dry run of the script itself.
To pre-train on the GPU afterwards, run recipes/bundled.py.
"""

import argparse
import csv
import gzip
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from measure import print_table
from torch.nn.utils.rnn import pad_sequence

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import eccdnamamba  # noqa: E402
from eccdnamamba import backends_eccdnamamba as backends  # noqa: E402
from eccdnamamba.data.batching import pack, token_batches  # noqa: E402

TOLERANCES = {"fp32": 1e-2, "bf16": 5e-2}  # Triton multiplies float32 as TF32
Batch = dict[str, Any]


def random_rows(lengths: list[int]) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [np.concatenate([[1], rng.integers(4, 4096, length)]) for length in lengths]


def padded(rows: list[np.ndarray]) -> Batch:
    return {"input_ids": pad_sequence([torch.from_numpy(row) for row in rows], batch_first=True)}


def on(device: torch.device, batch: Batch) -> Batch:
    return {name: value.to(device) if torch.is_tensor(value) else value for name, value in batch.items()}


def outputs_and_gradients(model: Any, batch: Batch, backend: str, precision: str) -> list[torch.Tensor]:
    model.zero_grad()
    # Small tiles, so that the longest row is split across calls.
    with patch.dict(os.environ, ECCDNAMAMBA_BACKEND=backend), patch.object(backends, "DEVICE_TILE_ELEMENTS", 2**21):
        with torch.autocast(model.device.type, torch.bfloat16, enabled=precision == "bf16"):
            states = model(**on(model.device, batch)).last_hidden_state.float()
        (states * torch.arange(states.numel(), device=model.device).view_as(states).sin()).sum().backward()
    return [states.detach(), *(parameter.grad.clone() for parameter in model.parameters())]


def agreement(device: torch.device) -> bool:
    rows, table = random_rows([1, 37, 255, 256, 700, 2500]), []
    for topology, precision, layout in product(("wrap", "ring", "linear"), TOLERANCES, (padded, pack)):
        torch.manual_seed(0)
        config = eccdnamamba.BiMambaConfig.from_preset("small", topology=topology, num_hidden_layers=1)
        model = eccdnamamba.BiMambaModel(config).to(device)
        expected = outputs_and_gradients(model, layout(rows), "torch", "fp32")
        actual = outputs_and_gradients(model, layout(rows), "auto", precision)
        errors = [float((a - b).norm() / b.norm()) for a, b in zip(actual, expected, strict=True)]
        passed = all(error < TOLERANCES[precision] for error in errors)
        table.append([topology, precision, layout.__name__, f"{errors[0]:.1e}", f"{max(errors[1:]):.1e}", passed])
    print_table(["topology", "precision", "layout", "output error", "worst gradient error", "passed"], table)
    return all(row[-1] for row in table)


def length_mix(data: Path | None, count: int) -> list[int]:
    """Tokens in circles of up to 10 kb: real ones, or a log-normal with their median and spread."""
    bases = np.random.default_rng(0).lognormal(5.9, 0.8, 10 * count).astype(int).tolist()
    if data:
        csv.field_size_limit(2**30)
        with gzip.open(data / "train.tsv.gz", "rt") as handle:
            bases = [len(row["sequence"]) for row in csv.DictReader(handle, delimiter="\t")]
    return [max(1, round(length / 5.3)) for length in bases if length <= 10_000][:count]


def labelled(batch: Batch) -> Batch:
    ids = batch["input_ids"]
    return {**batch, "labels": torch.where((torch.rand(ids.shape) < 0.15) & (ids > 3), ids, -100)}


def packed(rows: list[np.ndarray], budget: int) -> list[Batch]:
    batches = (pack([rows[index] for index in batch]) for batch in token_batches(rows, budget))
    return [{**labelled(batch), "sparse_prediction": True} for batch in batches]


def authors(rows: list[np.ndarray]) -> list[Batch]:
    """Wrapped beforehand, and with the pads computed like any token."""
    wrapped = [np.concatenate([row, row[1:65]]) for row in rows]
    batches = [labelled(padded(wrapped[start : start + 6])) for start in range(0, len(rows), 6)]
    return [{**batch, "attention_mask": torch.ones_like(batch["input_ids"])} for batch in batches]


def timed(work: Callable[[], None], device: torch.device) -> tuple[float, float]:
    """Seconds and peak GB of the second run; the first compiles and tunes the kernels."""
    work()
    if device.type == "cuda":
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
    start = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start, torch.cuda.max_memory_allocated() / 1e9 if device.type == "cuda" else np.nan


def run(model: Any, batches: list[Batch], topology: str) -> None:
    model.config.topology = topology
    for batch in batches:
        batch = on(model.device, batch)
        with torch.autocast(model.device.type, torch.bfloat16), torch.set_grad_enabled(model.training):
            if model.training:
                loss = model(**batch).loss
            else:
                model.backbone(**batch, pooled_only=True)
        if model.training:
            loss.backward()
    model.zero_grad()


def throughput(device: torch.device, preset: str, mix: list[int], budget: int) -> Iterator[list[object]]:
    config = eccdnamamba.BiMambaConfig.from_preset(preset, pooling="mean")
    model = eccdnamamba.BiMambaForMaskedLM(config).to(device)
    for name, lengths in (("length mix", mix), ("200 kb", [38_000 if device.type == "cuda" else 3_000])):
        if len(lengths) == 1:
            model.gradient_checkpointing_enable()
        rows = random_rows(lengths)
        for training in (True, False):
            model.train(training)
            own = timed(partial(run, model, packed(rows, budget), "ring"), device)
            peer = timed(partial(run, model, authors(rows), "linear"), device)
            figures = [f"{sum(lengths) / time:,.0f} ({memory:.1f} GB)" for time, memory in (own, peer)]
            yield [name, "training" if training else "inference", *figures, f"{peer[0] / own[0]:.1f}"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder with train.tsv.gz of real circles")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--presets", nargs="+", default=["small", "paper"])
    parser.add_argument("--circles", type=int, default=576)
    parser.add_argument("--batch-tokens", type=int, default=6144)
    options = parser.parse_args()
    device = torch.device(options.device)
    if device.type == "cuda" and not (torch.cuda.is_available() and backends.mamba_ssm_backend()):
        parser.error("this needs a CUDA GPU, and mamba-ssm")
    passed = agreement(device)
    for preset in options.presets:
        rows = throughput(device, preset, length_mix(options.data, options.circles), options.batch_tokens)
        print_table([preset, "work", "tokens/s", "authors' recipe", "x faster (target: 2)"], rows)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
