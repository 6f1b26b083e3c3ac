"""A trained model's scores on labelled circles, beside its baselines."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from ..data.samples import Origin, Samples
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
    copies: Counter[str | None] = Counter()  # of training circles, by sample
    circles = model.within_range(_unseen(circles, records, copies, skipped, options), skipped)
    held_out, origins = _predicted(model, task, baselines, circles, describe(options.source))
    shared = _shared_samples(origins, records, copies, options.force)
    is_known = held_out.samples is not None and bool(records) and all(record.samples for record in records)
    held_out.shared_samples = shared or (0 if is_known else None)
    scores, record = assess(task, held_out)
    run = {"test": scores, **record, "circles": {"test": len(held_out.targets)}}
    if options.force and copies:
        run["verdict"] += f" {copies.total():,} of the circles were trained on, and were scored because of --force."
    if isinstance(task, Classification) and not np.ptp(held_out.targets):
        run["verdict"] += " All the circles are of one class, so only the accuracy means anything."
    left_out = {"training_circles": Reason.TRAINED_ON, "out_of_range": Reason.OUT_OF_RANGE}
    run["left_out"] = {name: skipped.reasons[reason] for name, reason in left_out.items()}
    run["left_out"] |= {} if records else {"training_circles": None}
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


def _shared_samples(
    origins: list[Origin], records: list[TrainingRecord], copies: Counter[str | None], includes_copies: bool
) -> int:
    """A training sample is known by its name, by its patient or group, or by most of its circles being copies."""
    names = {name for record in records for name in record.samples}
    units = {unit for record in records for unit in record.groups}
    sizes = Counter(origin.sample for origin in origins) + (Counter() if includes_copies else copies)
    shared = (
        one
        for one in set(origins)
        if one.sample in names or units.intersection(one.units) or 2 * copies[one.sample] > sizes[one.sample]
    )
    return len({origin.sample for origin in shared})


def _unseen(
    circles: Iterable[Circle],
    records: list[TrainingRecord],
    copies: Counter[str | None],
    skipped: SkipLog,
    options: EvaluateOptions,
) -> Iterator[Circle]:
    kept = 0
    for batch in windows(circles):
        seen = np.any([np.zeros(len(batch), bool), *(record.holds(batch) for record in records)], axis=0)
        copies.update(circle.sample for circle in compress(batch, seen))
        for circle, is_copy in zip(batch, seen, strict=True):
            if is_copy and not options.force:
                skipped.add(circle.source_file or "", None, circle.id, Problem(Reason.TRAINED_ON))
            else:
                kept += 1
                yield circle
    if not kept:
        raise InputError(f"{describe(options.source)}: every circle was trained on; {Reason.TRAINED_ON.advice}")


def _predicted(
    model: LoadedModel, task: Task, baselines: Baselines | None, circles: Iterable[Circle], place: str
) -> tuple[HeldOut, list[Origin]]:
    parts, origins = [], list[Origin]()
    for batch, logits in model.logits(circles):
        sizes = [len(circle.sequence) for circle in batch]
        parts.append(
            (logits.double().numpy(), task.targets(batch, place), sizes, baselines(batch) if baselines else {})
        )
        origins += map(Origin.of, batch)
    *arrays, by_baseline = zip(*parts, strict=True)
    values, targets, lengths = map(np.concatenate, arrays)
    outputs = {name: Outputs.joined([part[name] for part in by_baseline]) for name in by_baseline[0]}
    held_out = HeldOut(Outputs(values, model.config.class_weights), outputs, targets, lengths)
    is_pool = len({origin.sample for origin in origins}) == 1 and bool(np.ptp(targets))  # one file of several labels
    if samples := Samples.of(origins, is_pool):
        by_size = baselines.of_samples(samples, lengths) if baselines else None
        held_out = replace(held_out, samples=samples, sample_baseline=by_size)
    return held_out, origins
