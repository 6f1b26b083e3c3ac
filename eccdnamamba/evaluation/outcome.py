"""What a fine-tuning run found: its held-out predictions beside the baselines', and the files that record them."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..data.samples import Samples, draw
from ..data.tokens import StrandEncoder, windows
from ..inference.checkpoint import BASELINES_FILE, RECORD_FILE
from ..inference.classes import prediction_cells, prediction_columns
from ..io import write_table
from ..io.regions import format_location
from ..io.writers import write_records
from .assessment import HeldOut, assess, sample_table
from .baselines import fit_baselines
from .calibration import calibrate
from .folds import Fit, Plan
from .tasks import Classification, Outputs, Task
from .training_record import TrainingRecord


class Outcome:
    """`outputs` are the model's, for each fold's test circles or for those of the one split."""

    def __init__(
        self, task: Task, plan: Plan, targets: np.ndarray, outputs: list[Outputs], encoder: StrandEncoder, seed: int
    ) -> None:
        self.task, self.plan, self.targets = task, plan, targets
        self.fits = plan.folds or [plan.final]
        self.scored = np.concatenate([fit.test or fit.dev for fit in self.fits])
        self.baselines = fit_baselines(task, plan, plan.final, targets, encoder, seed)
        fitted = [fit_baselines(task, plan, fold, targets, encoder, seed) for fold in plan.folds] or [self.baselines]
        batches = (
            baselines(batch)
            for baselines, fit in zip(fitted, self.fits, strict=True)
            for batch in windows(plan.circles[index] for index in fit.test or fit.dev)
        )
        parts, lengths = list(batches), np.array([len(circle.sequence) for circle in plan.circles])
        others = {name: Outputs.joined([part[name] for part in parts]) for name in parts[0]}
        self.held_out = held_out = HeldOut(Outputs.joined(outputs), others, targets[self.scored], lengths[self.scored])
        held_out.folded = bool(plan.folds)
        if plan.samples:
            held_out.samples, held_out.shared_samples = (
                plan.samples.subset(self.scored),
                self._shared_samples(plan.samples),
            )
        if plan.samples and plan.balanced:
            tests = [np.array(fit.test or fit.dev) for fit in self.fits]
            pairs = zip(fitted, tests, strict=True)
            values = [baselines.of_samples(plan.samples.subset(test), lengths[test]) for baselines, test in pairs]
            order = np.concatenate([np.unique(plan.samples.of_circle[test]) for test in tests]).argsort()
            held_out.sample_baseline = Outputs.joined(values).of(order) if all(values) else None  # type: ignore[arg-type]

    def _shared_samples(self, samples: Samples) -> int:
        shared: set[int] = set()
        for fit in self.fits:
            scored, trained = (
                samples.of_circle[fit.test or fit.dev],
                samples.of_circle[[*fit.train, *(fit.dev if fit.test else ())]],
            )
            shared.update(scored[np.isin(samples.units[scored], samples.units[trained])].tolist())
        return len(shared)

    def shrinkage(self) -> float:
        """Dev shares the training samples, so it leaves a model too sure of new ones. The folds show by how much."""
        weights = self.plan.weights(self.scored.tolist(), self.task.strata(self.targets))
        if weights is None or not self.plan.folds or not isinstance(self.task, Classification):
            return 1.0
        chosen = draw(weights, np.random.default_rng(0))
        return min(1.0, calibrate(self.held_out.model.values[chosen], self.held_out.targets[chosen], None).scale)

    def assessed(self) -> tuple[dict[str, float], dict[str, Any]]:
        scores, record = assess(self.task, self.held_out)
        if not self.fits[0].test:
            record["verdict"] += " The model was chosen on these same circles, so the score is optimistic."
        circles = {name: len(members) for name, members in self.plan.sides.items()}
        circles |= {"test": len(self.scored)} if self.plan.folds else {}
        return scores, {**record, "circles": circles, "folds": len(self.plan.folds) or None}

    @cached_property
    def samples(self) -> list[dict[str, Any]]:
        return sample_table(self.task, self.held_out)

    def write(self, folder: Path) -> None:
        plan, trained = self.plan, [*self.plan.final.train, *self.plan.final.dev]
        (folder / BASELINES_FILE).write_text(self.baselines.to_json())
        names = plan.samples.subset(np.array(trained)).names if plan.samples else ()
        record = TrainingRecord.of([plan.circles[index] for index in trained], plan.relations.sketches[trained], names)
        (folder / RECORD_FILE).write_bytes(record.to_bytes())
        folds = [f"fold_{number}" for number in range(1, len(plan.folds) + 1)]
        write_table(folder / "splits.tsv", ["id", "label", "split", *folds, "sample", "location"], self._split_rows())
        columns = ["id", "length", "label", *prediction_columns(self.task.outputs, "predicted"), "fold"]
        write_table(folder / "predictions.tsv", [*columns, "sample", "location"], self._prediction_rows())
        if self.samples:
            write_records(folder / "samples.tsv", self.samples)

    def _split_rows(self) -> Iterator[list[Any]]:
        """A circle that was left out of a fit, for being related to its held-out circles, has a blank there."""
        roles = np.full((len(self.plan.circles), 1 + len(self.plan.folds)), "", object)
        for column, fit in enumerate([self.plan.final, *self.plan.folds]):
            for name, members in zip(Fit._fields, fit, strict=True):
                roles[members, column] = name
        for circle, own in zip(self.plan.circles, roles, strict=True):
            yield [circle.id, circle.label, *own, circle.sample, format_location(circle.fragments)]

    def _prediction_rows(self) -> Iterator[list[Any]]:
        model = self.held_out.model
        cells = prediction_cells(self.task.predictions(model.values), self.task.outputs, model.class_weights)
        folds = np.repeat(np.arange(1, len(self.fits) + 1), [len(fit.test or fit.dev) for fit in self.fits]).tolist()
        for place in self.scored.argsort():
            circle, fold = self.plan.circles[self.scored[place]], folds[place] if self.plan.folds else None
            origin = circle.sample, format_location(circle.fragments)
            yield [circle.id, len(circle.sequence), circle.label, *cells[place], fold, *origin]
