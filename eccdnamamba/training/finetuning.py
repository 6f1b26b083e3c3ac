"""Fine-tuning: a classifier that is chosen and calibrated on dev, and scored on circles that it has not seen."""

import logging
from collections import defaultdict
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..data.corpus import read_sequences, write_tokens
from ..data.splits import Relations
from ..evaluation.folds import Fit, Plan, make_plan, samples_of
from ..evaluation.outcome import Outcome
from ..evaluation.tasks import Classification, Outputs, Regression, Task
from ..evaluation.wording import summary
from ..inference.checkpoint import is_external
from ..inference.training_range import training_range
from ..io import Circle, Output
from ..io.sources import describe
from ..options import FinetuneOptions
from .fitting import Fitted, Fitter, Part
from .run import Run, Splits, Trained
from .starts import ExternalStart, NativeStart, output_layer

log = logging.getLogger(__name__)

_PROBE_RATE = 3e-3


class Finetuning(Run):
    """Only the first process has the circles and the plan. It announces what the others need of them."""

    options: FinetuneOptions
    plan: Plan

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        options = self.options
        self.base = base = (ExternalStart if is_external(self.start) else NativeStart)(self.start, options)
        self.fingerprint = base.fingerprint
        rate = _PROBE_RATE if options.probe else base.rates.lora if options.lora else base.rates.pretrained
        self.options = replace(options, learning_rate=options.learning_rate or rate, **base.settings)
        self.kind: type[Task] = Regression if options.regression else Classification

    def read_splits(self, output: Output) -> Splits:
        options = self.options.for_model(self.base.config)
        sources = {name: source for name in Fit._fields if (source := getattr(options, name)) is not None}
        given = {name: list(output.read(source, options, labelled=True)) for name, source in sources.items()}
        task = self.kind.of(given["train"], describe(options.train))  # so that bad labels are named before splitting
        self.targets = np.concatenate([task.targets(given[name], describe(sources[name])) for name in given])
        self.plan = plan = self._earlier_plan(given) or make_plan(given, options, describe(options.train))
        self.task = self.kind.of([plan.circles[index] for index in plan.final.train], describe(options.train))
        log.info("Circles: " + ", ".join(f"{len(members):,} {name}" for name, members in plan.sides.items()))
        by_design = ("train", "dev") if plan.balanced and options.dev is None else ()  # they share their samples
        self.shared = plan.relations.shared(plan.sides, but=by_design)
        return {name: [plan.circles[index] for index in members] for name, members in plan.sides.items()}

    def _earlier_plan(self, given: dict[str, list[Circle]]) -> Plan | None:
        """An unfinished run from before near copies and folds goes on with the splits that it saved."""
        if not self.workspace.last_checkpoint() or "folds" in self.workspace.recipe():
            return None
        circles, places = [circle for members in given.values() for circle in members], defaultdict(list)
        for index, circle in reversed([*enumerate(circles)]):
            places[circle.sequence].append(index)
        sides = {}
        for name in Fit._fields:
            saved = [
                text
                for path in self.workspace.folder.glob(f"{name}.sequences")
                for part in read_sequences(path)
                for text in part
            ]
            sides[name] = [places[text].pop() for text in saved if places[text]]
        if any(places.values()) and not self.options.group_by:  # only holding out groups leaves circles out
            return None
        return Plan(circles, Relations(circles), samples_of(circles, len(given["train"])), Fit(**sides))

    def recipe(self) -> dict[str, Any]:
        return {**super().recipe(), "plan": self.plan.digest}

    def prepare(self, folder: Path, splits: Splits) -> None:
        write_tokens(folder, splits, self.base.encoder)

    def announce(self) -> dict[str, Any]:
        plan, strata = self.plan, self.task.strata(self.targets)
        order = np.array([index for members in plan.final for index in members])
        place = np.zeros(len(plan.circles), int)
        place[order] = np.arange(len(order))
        parts = [
            [*(place[[*members]] for members in fit), *(plan.weights(members, strata) for members in fit[:2])]
            for fit in (*plan.folds, plan.final)
        ]
        return {"task": asdict(self.task), "targets": self.targets[order], "splits": [*plan.sides], "parts": parts}

    def train(self, announced: dict[str, Any]) -> Trained | None:
        task, corpus = self.kind(**announced["task"]), self.corpus(*announced["splits"])
        fitter = Fitter(self.base, task, np.array(announced["targets"]), corpus, self.options, self.runtime)
        *folds, final = (
            Part._make(row if row is None else np.array(row) for row in part) for part in announced["parts"]
        )
        outputs = []
        for number, fold in enumerate(folds, start=1):
            log.info(f"Fold {number} of {len(folds)}")
            outputs.append(self._fold_outputs(partial(fitter.fit, fold), f"fold-{number}"))
        if folds:
            log.info("Training the final model on all the circles")
        fitted = fitter.fit(final, self.workspace)
        return self._finished(fitted, outputs or [fitted.outputs]) if self.runtime.is_main else None

    def _fold_outputs(self, fit: Any, name: str) -> Outputs:
        """A finished fold is kept, so that a resumed run does not repeat it."""
        workspace = self.workspace.part(name)
        if (saved := workspace.result()) is not None:
            return Outputs(np.array(saved["values"]), saved["class_weights"])
        outputs = fit(workspace).outputs
        if self.runtime.is_main and not self.options.probe:
            workspace.finish({"values": outputs.values.tolist(), "class_weights": outputs.class_weights})
        return outputs

    def _finished(self, fitted: Fitted, outputs: list[Outputs]) -> Trained:
        plan, network = self.plan, fitted.network
        outcome = Outcome(self.task, plan, self.targets, outputs, self.base.encoder, self.options.seed)
        fitted.adjustment.scaled(outcome.shrinkage()).fold_into(output_layer(network))
        known = training_range(plan.circles[index].sequence for index in (*plan.final.train, *plan.final.dev))
        network.config.update({"class_weights": fitted.adjustment.class_weights, "training_range": known})
        scores, record = outcome.assessed()
        metrics: dict[str, Any] = {"dev": min(fitted.history, key=lambda entry: entry["loss"])}
        metrics |= {"test": scores} if plan.folds or plan.final.test else {}
        metrics |= {**record, **asdict(self.task), "shared": self.shared}
        metrics |= {"settings": fitted.options.settings(), "history": fitted.history}
        scored = f"on {len(outcome.scored):,} {'held-out' if 'test' in metrics else 'dev'} circles: {summary(scores)}"
        network, tokenizer = getattr(network, "wrapped", network), self.base.encoder.tokenizer
        return Trained(network, tokenizer, metrics, f"{scored}\n{record['verdict']}", outcome.samples, outcome.write)
