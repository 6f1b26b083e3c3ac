"""`finetune`: a classifier, chosen on dev and scored once on test."""

import json
import logging
import math
import os
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from transformers import set_seed

from ..data.batching import share
from ..data.corpus import Corpus, read_sequences, write_sequences, write_tokens
from ..data.splits import shared_between, split_circles
from ..data.tokens import StrandEncoder
from ..errors import InputError, require_positive
from ..hub.card import hub_id
from ..inference import merge_shares, run_model
from ..io import DEFAULT_MAX_LENGTH, Circle, SkipLog, read_circles
from ..io.options import StrPath
from ..loading import load_model, load_tokenizer
from ..modeling_eccdnamamba import BiMambaForSequenceClassification, BiMambaModel
from ..runtime import Runtime
from .baselines import score_baselines, verdict
from .spelling import spelled_embeddings
from .steps import Rows, Steps, require_seed
from .tasks import Classification, Regression
from .trainer import StepTrainer, default_batch_tokens
from .workspace import Workspace

log = logging.getLogger(__name__)

_EPOCHS, _MIN_STEPS, _MAX_EPOCHS = 3, 150, 20
_EVALUATIONS = 12


def finetune(
    train: Any,
    output: StrPath,
    *,
    dev: Any = None,
    test: Any = None,
    model: StrPath | None = None,
    regression: bool = False,
    stranded: bool = False,
    pooling: str | None = None,
    topology: str | None = None,
    last_layers: int | None = None,
    epochs: float | None = None,
    max_steps: int | None = None,
    batch_size: int = 32,
    learning_rate: float | None = None,
    seed: int = 0,
    resume: bool = False,
    push_to_hub: str | None = None,
    public: bool = False,
    save_steps: int | None = None,
    batch_tokens: int | None = None,
    device: str | None = None,
    dtype: str | None = None,
    **read_options: Any,
) -> dict[str, Any]:
    """Train a classifier from `model` (by default the bundled one), write it to `output`, and return its metrics.

    Without `dev`, a tenth of `train` is held out for it, and without `test` too, another tenth for that. An unfinished
    run of the same call is resumed.
    """
    require_seed(seed)
    require_positive(epochs=epochs, max_steps=max_steps, batch_size=batch_size, learning_rate=learning_rate)
    require_positive(save_steps=save_steps, batch_tokens=batch_tokens)
    runtime, workspace = Runtime.choose(device, dtype), Workspace(output, model, push_to_hub, public)
    changes = {name: value for name, value in (("pooling", pooling), ("topology", topology)) if value}
    encoder, tokenizer = load_model(BiMambaModel, model, stranded=stranded, **changes), load_tokenizer(model)
    config = encoder.config
    if last_layers is not None and not 0 <= last_layers <= config.num_hidden_layers:
        raise InputError(f"--last-layers must be from 0 to {config.num_hidden_layers}, not {last_layers}")
    learning_rate = learning_rate or 1e-3 * min(1.0, math.sqrt(128 / config.hidden_size))
    kind = Regression if regression else Classification
    settings = {
        **{"regression": regression, "stranded": stranded, "pooling": config.pooling, "topology": config.topology},
        **{"epochs": epochs, "max_steps": max_steps, "batch_size": batch_size, "learning_rate": learning_rate},
        **{"last_layers": last_layers, "seed": seed},
    }
    if runtime.is_main:
        with workspace.preparing(resume) as staging, SkipLog(output) as skipped:
            options = {"max_length": DEFAULT_MAX_LENGTH, "labelled": True, "skipped": skipped, **read_options}
            sources = {"train": train, "dev": dev, "test": test}
            digests = _write_splits(staging, sources, kind, StrandEncoder(tokenizer, stranded), seed, options)
            workspace.continues(staging, {**settings, "data": digests, "model": str(model)})
    runtime.wait()

    data = json.loads((workspace.folder / "task.json").read_text())
    task = kind(**data["task"])
    targets = {name: np.array(values) for name, values in data["targets"].items()}
    corpora = {name: Corpus(workspace.folder / f"{name}.tokens") for name in targets}
    set_seed(seed)
    config.update(task.config)
    network = BiMambaForSequenceClassification(config)  # the head is always new
    network.backbone = encoder
    if last_layers is not None:
        _freeze_all_but(encoder, last_layers)

    def score(split: str) -> dict[str, float]:
        strands = [corpora[split].strand(strand) for strand in range(corpora[split].strands)]
        mine = share([len(row) for row in strands[0]], runtime.rank, runtime.world_size)
        logits = run_model(network, [[rows[i] for i in mine] for rows in strands], runtime, runtime.inference_tokens)
        return task.score(merge_shares(logits, mine, len(strands[0]), runtime), targets[split])

    epochs = epochs or _default_epochs(len(corpora["train"]), batch_size)
    settings["epochs"] = None if max_steps else epochs
    budget = batch_tokens or default_batch_tokens(network, runtime)
    objective = partial(_with_targets, targets["train"])
    steps = Steps(corpora["train"], objective, runtime, batch_size, budget, seed, epochs, max_steps)
    with spelled_embeddings(network, tokenizer) if last_layers is None else nullcontext():
        history = StepTrainer(
            network,
            steps,
            workspace,
            learning_rate=learning_rate,
            score=partial(score, "dev"),
            evaluations=_EVALUATIONS,
            rank_by=task.rank,
            save_steps=save_steps,
        ).run()
    metrics = {"dev": max(history, key=task.rank), **({"test": score("test")} if "test" in corpora else {})}
    final, scores = list(metrics.items())[-1]
    sizes = {name: len(corpus) for name, corpus in corpora.items()}
    report = {**metrics, "baselines": data["baselines"], "verdict": verdict(scores, data["baselines"]), **data["task"]}
    report |= {"circles": sizes, "shared": data["shared"], "base_model": hub_id(model)}
    report |= {"settings": settings, "history": history}
    runtime.wait()
    if runtime.is_main:
        task.restore_units(network.classifier[-1])
        workspace.finish(network, tokenizer, report)
        shown = ", ".join(f"{name} {value:.3f}" for name, value in scores.items() if name != "step")
        log.info(f"Wrote the model and metrics.json to {output}; on {sizes[final]:,} {final} circles: {shown}")
        log.info(report["verdict"])
        workspace.publish()
    return report


def _write_splits(
    folder: Path,
    sources: dict[str, Any],
    kind: type[Classification | Regression],
    encoder: StrandEncoder,
    seed: int,
    options: dict[str, Any],
) -> list[str]:
    """Write each split's tokens, and `task.json` with the targets and baselines. Returns the splits' digests."""
    given = {name: source for name, source in sources.items() if source is not None}
    splits: dict[str, list[Circle]] = {name: list(read_circles(source, **options)) for name, source in given.items()}
    places = {name: _describe(given.get(name, given["train"])) for name in sources}
    kind.of(splits["train"], places["train"])  # so that unusable labels are named as the cause, before any splitting
    if "dev" not in splits:
        fractions = {"train": 0.9, "dev": 0.1} if "test" in splits else {"train": 0.8, "dev": 0.1, "test": 0.1}
        splits |= split_circles(splits["train"], fractions, seed=seed, stratify=kind is Classification)
    splits = {name: splits[name] for name in sources if name in splits}
    task = kind.of(splits["train"], places["train"])
    targets = {name: task.targets(circles, places[name]) for name, circles in splits.items()}
    data: dict[str, Any] = {"task": asdict(task), "targets": targets, "shared": shared_between(splits)}
    log.info("Circles: " + ", ".join(f"{len(circles):,} {name}" for name, circles in splits.items()))
    data["baselines"] = score_baselines(task, splits["train"], [*splits.values()][-1], encoder.strands == 1, seed)
    (folder / "task.json").write_text(json.dumps(data))
    digests = []
    for name, circles in splits.items():
        digests.append(write_sequences(folder / f"{name}.sequences", circles))
        write_tokens(folder / f"{name}.tokens", read_sequences(folder / f"{name}.sequences"), encoder)
    return digests


def _describe(source: Any) -> str:
    first = source[0] if isinstance(source, list) else source
    return str(first)[:200] if isinstance(first, str | os.PathLike) else "the circles given"


def _default_epochs(circles: int, batch_size: int) -> int:
    """A small set gets more passes, or it would end before its new head had learned."""
    return min(_MAX_EPOCHS, max(_EPOCHS, math.ceil(_MIN_STEPS * batch_size / circles)))


def _freeze_all_but(encoder: BiMambaModel, last_layers: int) -> None:
    encoder.embeddings.requires_grad_(False)
    for stack in (encoder.forward_stack, encoder.backward_stack):
        stack.layers[: len(stack.layers) - last_layers].requires_grad_(False)


def _with_targets(targets: np.ndarray, indices: np.ndarray, rows: Rows, rng: np.random.Generator) -> tuple[Rows, Rows]:
    return rows, list(targets[indices, None])
