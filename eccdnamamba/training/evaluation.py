"""`evaluate`: a trained model's scores on labelled circles, beside its baselines."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
from transformers.utils import cached_file

from ..analysis.score_report import write_score_report
from ..data.splits import shared_between, split_circles
from ..errors import InputError
from ..inference import Runner
from ..io import Circle, SkipLog, atomic_directory, read_circles
from ..io.options import StrPath
from ..io.sources import describe
from ..loading import reading
from ..runtime import Runtime
from .assessment import assess
from .baselines import BASELINES_FILE, Baselines
from .tasks import Classification, Outputs, Task, task_of
from .wording import summary

log = logging.getLogger(__name__)


def evaluate(
    source: Any,
    output: StrPath | None = None,
    *,
    model: StrPath,
    train: Any = None,
    cut: str | None = None,
    trust_remote_code: bool = False,
    device: str | None = None,
    dtype: str | None = None,
    batch_tokens: int | None = None,
    **read_options: Any,
) -> dict[str, Any]:
    """Score `model` on labelled circles. Returns the metrics, and writes them to `output` with report.html.

    The baselines are those that `finetune` saved with the model, or else are fitted to `train`.
    """
    if output is not None and Path(output, "config.json").exists():
        raise InputError(f"{output}: this folder holds a model, whose own report would be lost; choose another output")
    runtime = Runtime.choose(device, dtype)
    runner = Runner.classifier(model, runtime, batch_tokens, cut, trust_remote_code)
    config, options = runner.model.config, {**read_options, "labelled": True}
    task = task_of(config)
    known: list[Circle] = []
    if train is not None:
        with SkipLog() as skipped:
            known = list(read_circles(train, skipped=skipped, **runner.read_options(options)))
    baselines = _fit(task, known, describe(train), runner) if known else _saved_baselines(str(model))

    seen: list[Circle] = []  # only to compare with `train`; otherwise the input streams
    windows = []
    with runner.results(source, output, options) as results:
        for circles, values in results:
            theirs = baselines(circles) if baselines else {}
            lengths = [len(circle.sequence) for circle in circles]
            windows.append((values.double().numpy(), task.targets(circles, describe(source)), lengths, theirs))
            seen += circles if known else []
        values_, targets, sizes, others = zip(*windows, strict=True)
        joined = {name: Outputs.joined([window[name] for window in others]) for name in others[0]}
        ours = Outputs(np.concatenate(values_), config.class_weights)
        scores, record = assess(task, ours, joined, np.concatenate(targets), np.concatenate(sizes))
        run = {"test": scores, **record, "circles": {"test": len(ours.values)}}
        run |= {"classes": task.classes} if isinstance(task, Classification) else {}
        run |= {"shared": shared_between({"train": known, "test": seen})} if known else {}
        if output is not None and runtime.is_main:
            with atomic_directory(output) as staging:
                (staging / "metrics.json").write_text(json.dumps(run, indent=2) + "\n")
                write_score_report(staging / "report.html", run)
            log.info(
                f"Wrote metrics.json and report.html to {output}; on {len(ours.values):,} circles: {summary(scores)}"
            )
            log.info(run["verdict"])
    return run


def _fit(task: Task, circles: list[Circle], place: str, runner: Runner) -> Baselines:
    task.targets(circles, place)  # to name the file if a label is unknown
    splits = split_circles(circles, {"train": 0.9, "dev": 0.1}, seed=0, stratify=isinstance(task, Classification))
    return Baselines.fit(task, splits["train"], splits["dev"], runner.encoder.stranded, runner.encoder.cut, seed=0)


def _saved_baselines(model: str) -> Baselines | None:
    with reading(model):
        path = cached_file(model, BASELINES_FILE, _raise_exceptions_for_missing_entries=False)
        return Baselines.load(Path(path)) if path else None
