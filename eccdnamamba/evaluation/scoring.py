"""A trained model's scores on labelled circles, beside its baselines."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from ..data.samples import Samples, group_name, sample_name
from ..data.tokens import windows
from ..errors import InputError
from ..inference.checkpoint import BASELINES_FILE, RECORD_FILE, reading
from ..inference.model import LoadedModel
from ..io import Circle, SkipLog
from ..io.skips import Problem, Reason
from ..io.sources import describe
from ..options import EvaluateOptions, FinetuneOptions
from .assessment import HeldOut, assess, sample_table
from .baselines import Baselines, fit_baselines
from .folds import make_plan
from .tasks import Classification, Outputs, Regression, Task
from .training_record import TrainingRecord


def score_model(
    model: LoadedModel, circles: Iterable[Circle], train: list[Circle], options: EvaluateOptions, skipped: SkipLog
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """What metrics.json holds, and the rows of samples.tsv. The baselines are fitted to `train`, if it has circles."""
    # A saved regression model's outputs are already in the labels' units.
    task = Classification(model.classes) if len(model.classes) > 1 else Regression(0, 1)
    baselines, records = _references(model, task, train, options)
    circles = model.within_range(_unseen(circles, [] if options.force else records, skipped, options), skipped)
    held_out, sample_names, groups = _predicted(model, task, baselines, circles, describe(options.source))
    trained = (
        {name for record in records for name in record.samples},
        {name for record in records for name in record.groups},
    )
    shared = len(
        {name for name, group in zip(sample_names, groups, strict=True) if name in trained[0] or group in trained[1]}
    )
    is_known = held_out.samples is not None and bool(records) and all(record.samples for record in records)
    held_out.shared_samples = shared or (0 if is_known else None)
    scores, record = assess(task, held_out)
    copies = skipped.reasons[Reason.TRAINED_ON] if records and not options.force else None
    run = {"test": scores, **record, "circles": {"test": len(held_out.targets)}}
    run["left_out"] = {"training_circles": copies, "out_of_range": skipped.reasons[Reason.OUT_OF_RANGE]}
    run |= {"classes": task.classes} if isinstance(task, Classification) else {}
    return run, sample_table(task, held_out)


def _references(
    model: LoadedModel, task: Task, train: list[Circle], options: EvaluateOptions
) -> tuple[Baselines | None, list[TrainingRecord]]:
    """The baselines, and the records of what they and the model were trained on."""
    with reading(model.name):
        records = [TrainingRecord.from_bytes(model.files[RECORD_FILE])] if RECORD_FILE in model.files else []
        if not train:
            return Baselines.from_json(model.files[BASELINES_FILE]) if BASELINES_FILE in model.files else None, records
    targets, grouping = task.targets(train, describe(options.train)), options.group_by
    as_finetune = FinetuneOptions(train=None, output="", regression=isinstance(task, Regression), group_by=grouping)
    plan = make_plan({"train": train, "test": []}, as_finetune, describe(options.train))
    records.append(TrainingRecord.of(train, plan.relations.sketches, plan.samples.names if plan.samples else ()))
    return fit_baselines(task, plan, plan.final, targets, model.encoder, seed=0), records


def _unseen(
    circles: Iterable[Circle], records: list[TrainingRecord], skipped: SkipLog, options: EvaluateOptions
) -> Iterator[Circle]:
    kept = 0
    for batch in windows(circles):
        seen = np.any([np.zeros(len(batch), bool), *(record.holds(batch) for record in records)], axis=0)
        for circle in compress(batch, seen):
            skipped.add(circle.source_file or "", None, circle.id, Problem(Reason.TRAINED_ON))
        kept += int((~seen).sum())
        yield from compress(batch, ~seen)
    if not kept:
        raise InputError(f"{describe(options.source)}: every circle was trained on; {Reason.TRAINED_ON.advice}")


def _predicted(
    model: LoadedModel, task: Task, baselines: Baselines | None, circles: Iterable[Circle], place: str
) -> tuple[HeldOut, list[str | None], list[str | None]]:
    parts, names, groups = [], list[str | None](), list[str | None]()
    for batch, logits in model.logits(circles):
        sizes = [len(circle.sequence) for circle in batch]
        parts.append(
            (logits.double().numpy(), task.targets(batch, place), sizes, baselines(batch) if baselines else {})
        )
        names += map(sample_name, batch)
        groups += map(group_name, batch)
    *arrays, by_baseline = zip(*parts, strict=True)
    values, targets, lengths = map(np.concatenate, arrays)
    outputs = {name: Outputs.joined([part[name] for part in by_baseline]) for name in by_baseline[0]}
    held_out = HeldOut(Outputs(values, model.config.class_weights), outputs, targets, lengths)
    is_pool = len(set(names)) == 1 and np.ptp(targets)  # one file of several labels, with no sample column
    if samples := Samples.of([None] * len(names) if is_pool else names, groups):
        by_size = baselines.of_samples(samples, lengths) if baselines else None
        held_out = replace(held_out, samples=samples, sample_baseline=by_size)
    return held_out, names, groups
