"""`finetune`: a classifier, chosen and calibrated on dev, and scored once on test."""

import json
import logging
import math
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import set_seed

from ..data.augmentation import Augmenter, token_halves
from ..data.batching import share
from ..data.corpus import Corpus, read_sequences, write_sequences, write_tokens
from ..data.splits import shared_between, split_circles
from ..data.tokens import StrandEncoder
from ..errors import InputError, require_positive, require_seed
from ..hub.card import hub_id
from ..inference import merge_shares, run_model
from ..io import Circle, SkipLog, read_circles
from ..io.options import StrPath, for_model
from ..io.sources import describe
from ..runtime import Runtime
from .activations import default_batch_tokens
from .assessment import assess
from .baselines import BASELINES_FILE, Baselines
from .calibration import Adjustment
from .modes import fit_probe, trainable
from .starts import output_layer, start_from
from .steps import Rows, Steps, require_dropout
from .tasks import Classification, Outputs, Regression, Task
from .trainer import StepTrainer
from .wording import summary
from .workspace import Workspace

log = logging.getLogger(__name__)

_EPOCHS, _MIN_STEPS, _MAX_EPOCHS = 3, 150, 20


def finetune(
    train: Any,
    output: StrPath,
    *,
    dev: Any = None,
    test: Any = None,
    model: StrPath | None = None,
    trust_remote_code: bool = False,
    regression: bool = False,
    stranded: bool = False,
    cut: str = "known",
    pooling: str | None = None,
    topology: str | None = None,
    last_layers: int | None = None,
    lora: int | None = None,
    probe: bool = False,
    bpe_dropout: float | None = None,
    epochs: float | None = None,
    max_steps: int | None = None,
    patience: int = 4,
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
    require_dropout(bpe_dropout or 0)
    require_positive(epochs=epochs, max_steps=max_steps, batch_size=batch_size, learning_rate=learning_rate)
    require_positive(save_steps=save_steps, batch_tokens=batch_tokens, lora=lora, patience=patience)
    if (last_layers is not None) + (lora is not None) + probe > 1:
        raise InputError("give at most one of --last-layers, --lora and --probe")
    if probe and bpe_dropout:
        raise InputError("--probe embeds each circle once, so it cannot go with --bpe-dropout")
    ours_only: dict[str, Any] = {"pooling": pooling, "topology": topology, "last_layers": last_layers}
    ours_only |= {"probe": probe or None, "bpe_dropout": bpe_dropout, "push_to_hub": push_to_hub}
    start = start_from(model, trust_remote_code, stranded, cut, ours_only)
    runtime, workspace = Runtime.choose(device, dtype), Workspace(output, model, push_to_hub, public)
    learning_rate = learning_rate or (3e-3 if probe else start.rates.lora if lora else start.rates.pretrained)
    bpe_dropout = bpe_dropout or 0.0
    kind = Regression if regression else Classification
    settings: dict[str, Any] = {
        **{"regression": regression, **start.settings, "last_layers": last_layers, "lora": lora, "probe": probe},
        **{"epochs": epochs, "max_steps": max_steps, "batch_size": batch_size, "learning_rate": learning_rate},
        **{"patience": patience, "bpe_dropout": bpe_dropout, "seed": seed},
    }
    if runtime.is_main:
        with workspace.preparing(resume) as staging, SkipLog(output) as skipped:
            options = for_model(settings.get("topology"), {"labelled": True, "skipped": skipped, **read_options})
            sources = {"train": train, "dev": dev, "test": test}
            digests = _write_splits(staging, sources, kind, start.encoder, seed, options)
            workspace.continues(staging, {**settings, "data": digests, "model": str(model)})
    runtime.wait()

    data = json.loads((workspace.folder / "task.json").read_text())
    task = kind(**data["task"])
    targets = {name: np.array(values) for name, values in data["targets"].items()}
    corpora = {name: Corpus(workspace.folder / f"{name}.tokens") for name in targets}
    set_seed(seed)
    network = start.classifier(task).to(runtime.device)
    repeats = task.repeats(targets["train"], shifts=output_layer(network).bias is not None)
    pool = task.pool(targets["train"], repeats)
    wanted = task.standardised(targets["train"])

    def adjust(outputs: torch.Tensor) -> Adjustment:
        return task.adjustment(outputs.double().numpy(), targets["dev"], repeats)

    def score_dev(outputs: torch.Tensor) -> dict[str, float]:
        if not outputs.isfinite().all():
            raise InputError("the model's output on dev is not finite; try a lower --learning-rate")
        return task.score(Outputs.adjusted(outputs.double().numpy(), adjust(outputs)), targets["dev"])

    if probe:
        features = [_outputs(network.backbone, corpora[name], runtime) for name in ("train", "dev")]
        head = network.classifier.cpu()
        history = fit_probe(head, features[0][:, pool], wanted[pool], features[1], score_dev, learning_rate)
        network.to(runtime.device).eval()
    else:
        epochs = epochs or _default_epochs(len(pool), batch_size)
        settings["epochs"] = None if max_steps else epochs
        augment = Augmenter(token_halves(start.tokenizer), bpe_dropout) if bpe_dropout else None
        with trainable(network, start.tokenizer, last_layers, lora):
            budget, objective = batch_tokens or default_batch_tokens(network, runtime), partial(_with_targets, wanted)
            history = StepTrainer(
                network,
                Steps(corpora["train"], objective, runtime, batch_size, budget, seed, epochs, max_steps, augment, pool),
                workspace,
                learning_rate=learning_rate,
                head_rate=max(learning_rate, start.rates.least_for_head),
                score=lambda: score_dev(_outputs(network, corpora["dev"], runtime).mean(0)),
                dev_circles=len(corpora["dev"]),
                patience=patience,
                save_steps=save_steps,
            ).run()

    held_out = {name: _outputs(network, corpora[name], runtime).mean(0) for name in corpora if name != "train"}
    adjustment, final = adjust(held_out["dev"]), [*held_out][-1]
    theirs = {name: Outputs(np.array(values), weights) for name, (values, weights) in data["baselines"].items()}
    ours = Outputs.adjusted(held_out[final].double().numpy(), adjustment)
    scores, record = assess(task, ours, theirs, targets[final], np.array(data["lengths"]))
    report: dict[str, Any] = {"dev": min(history, key=lambda entry: entry["loss"])}
    report |= {"test": scores} if final == "test" else {}
    report |= {**record, **data["task"], "circles": {name: len(corpus) for name, corpus in corpora.items()}}
    report |= {"shared": data["shared"], "base_model": hub_id(model), "settings": settings, "history": history}
    runtime.wait()
    if runtime.is_main:
        adjustment.fold_into(output_layer(network))
        network.config.class_weights = adjustment.class_weights
        workspace.finish(network if start.is_ours else network.model, start.tokenizer, report)
        circles = f"{len(corpora[final]):,} {final} circles"
        log.info(f"Wrote the model, metrics.json and report.html to {output}; on {circles}: {summary(scores)}")
        log.info(report["verdict"])
        workspace.publish()
    return report


def _outputs(network: Any, corpus: Corpus, runtime: Runtime) -> torch.Tensor:
    """(strands, circles, width), computed in shares."""
    strands = [corpus.strand(strand) for strand in range(corpus.strands)]
    mine = share([len(row) for row in strands[0]], runtime.rank, runtime.world_size)
    network.eval()
    parts = (run_model(network, [[rows[i] for i in mine]], runtime, runtime.inference_tokens) for rows in strands)
    return torch.stack([merge_shares(part, mine, len(corpus), runtime) for part in parts])


def _write_splits(
    folder: Path, sources: dict[str, Any], kind: type[Task], encoder: StrandEncoder, seed: int, options: dict[str, Any]
) -> list[str]:
    """Write each split's tokens, the baselines, and `task.json` with the targets. Returns the splits' digests."""
    given = {name: source for name, source in sources.items() if source is not None}
    splits: dict[str, list[Circle]] = {name: list(read_circles(source, **options)) for name, source in given.items()}
    places = {name: describe(given.get(name, given["train"])) for name in sources}
    kind.of(splits["train"], places["train"])  # so that unusable labels are named as the cause, before any splitting
    if "dev" not in splits:
        fractions = {"train": 0.9, "dev": 0.1} if "test" in splits else {"train": 0.8, "dev": 0.1, "test": 0.1}
        splits |= split_circles(splits["train"], fractions, seed=seed, stratify=kind is Classification)
    splits = {name: splits[name] for name in sources if name in splits}
    task = kind.of(splits["train"], places["train"])
    targets = {name: task.targets(circles, places[name]).tolist() for name, circles in splits.items()}
    data: dict[str, Any] = {"task": asdict(task), "targets": targets, "shared": shared_between(splits)}
    log.info("Circles: " + ", ".join(f"{len(circles):,} {name}" for name, circles in splits.items()))
    digests = []
    for name, circles in splits.items():
        digests.append(write_sequences(folder / f"{name}.sequences", circles))
        write_tokens(folder / f"{name}.tokens", read_sequences(folder / f"{name}.sequences"), encoder)
    baselines = Baselines.fit(task, splits["train"], splits["dev"], encoder.stranded, encoder.cut, seed)
    baselines.save(folder / BASELINES_FILE)
    final = [*splits.values()][-1]
    data["baselines"] = {name: (values.tolist(), weights) for name, (values, weights) in baselines(final).items()}
    data["lengths"] = [len(circle.sequence) for circle in final]
    (folder / "task.json").write_text(json.dumps(data))
    return digests


def _default_epochs(circles: int, batch_size: int) -> int:
    """A small set gets more passes, or it would end before its new head had learned."""
    return min(_MAX_EPOCHS, max(_EPOCHS, math.ceil(_MIN_STEPS * batch_size / circles)))


def _with_targets(targets: np.ndarray, indices: np.ndarray, rows: Rows, rng: np.random.Generator) -> tuple[Rows, Rows]:
    return rows, list(targets[indices, None])
