"""Fine-tuning: a classifier, chosen and calibrated on dev, and scored once on test."""

import json
import logging
import math
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data.batching import share
from ..data.corpus import write_tokens
from ..data.splits import shared_between, split_circles
from ..errors import InputError
from ..evaluation.assessment import assess
from ..evaluation.baselines import Baselines
from ..evaluation.calibration import Adjustment
from ..evaluation.tasks import Classification, Outputs, Regression, Task
from ..evaluation.wording import summary
from ..inference.batches import gather, run_network
from ..inference.checkpoint import BASELINES_FILE, is_external
from ..io import Output
from ..io.sources import describe
from ..options import FinetuneOptions
from .modes import fit_probe, trainable
from .objectives import Supervised
from .run import Run, Splits, Trained
from .starts import ExternalStart, NativeStart, output_layer
from .trainer import Validation

log = logging.getLogger(__name__)

_SPLITS = ("train", "dev", "test")
_EPOCHS, _MIN_STEPS, _MAX_EPOCHS = 3, 150, 20
_PROBE_RATE = 3e-3

Score = Callable[[torch.Tensor], dict[str, float]]


class Finetuning(Run):
    options: FinetuneOptions

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        options = self.options
        self.base = base = (ExternalStart if is_external(self.start) else NativeStart)(self.start, options)
        rate = _PROBE_RATE if options.probe else base.rates.lora if options.lora else base.rates.pretrained
        self.options = replace(options, learning_rate=options.learning_rate or rate, **base.settings)
        self.kind: type[Task] = Regression if options.regression else Classification

    def _place(self, split: str) -> str:
        source = getattr(self.options, split)
        return describe(self.options.train if source is None else source)

    def read_splits(self, output: Output) -> Splits:
        options = self.options.for_model(self.base.config)
        sources = {name: source for name in _SPLITS if (source := getattr(options, name)) is not None}
        splits = {name: list(output.read(source, options, labelled=True)) for name, source in sources.items()}
        self.kind.of(splits["train"], self._place("train"))  # so that unusable labels are named before any splitting
        if "dev" not in splits:
            fractions = {"train": 0.9, "dev": 0.1} if "test" in splits else {"train": 0.8, "dev": 0.1, "test": 0.1}
            splits |= split_circles(splits["train"], fractions, seed=options.seed, stratify=not options.regression)
        return {name: splits[name] for name in _SPLITS if name in splits}

    def prepare(self, folder: Path, splits: Any) -> None:
        """Write the tokens, the baselines, and `task.json` with the targets and the baselines' outputs."""
        task, encoder = self.kind.of(splits["train"], self._place("train")), self.base.encoder
        targets = {name: task.targets(circles, self._place(name)).tolist() for name, circles in splits.items()}
        data: dict[str, Any] = {"task": asdict(task), "targets": targets, "shared": shared_between(splits)}
        log.info("Circles: " + ", ".join(f"{len(circles):,} {name}" for name, circles in splits.items()))
        write_tokens(folder, splits, encoder)
        baselines = Baselines.fit(
            task, splits["train"], splits["dev"], encoder.stranded, encoder.cut, self.options.seed
        )
        (folder / BASELINES_FILE).write_text(baselines.to_json())
        final = [*splits.values()][-1]
        data["baselines"] = {name: (values.tolist(), weights) for name, (values, weights) in baselines(final).items()}
        data["lengths"] = [len(circle.sequence) for circle in final]
        (folder / "task.json").write_text(json.dumps(data))

    def train(self) -> Trained:
        data = json.loads((self.workspace.folder / "task.json").read_text())
        task, targets = self.kind(**data["task"]), {name: np.array(row) for name, row in data["targets"].items()}
        network = self.base.classifier(task).to(self.runtime.device)
        oversampling = task.oversampling(targets["train"], has_bias=output_layer(network).bias is not None)

        def calibrated(outputs: torch.Tensor) -> Adjustment:
            if not outputs.isfinite().all():
                raise InputError("the model's output on dev is not finite; try a lower --learning-rate")
            return task.adjustment(outputs.double().numpy(), targets["dev"], oversampling)

        def score(outputs: torch.Tensor) -> dict[str, float]:
            return task.score(Outputs.adjusted(outputs.double().numpy(), calibrated(outputs)), targets["dev"])

        fit = self._fit_probe if self.options.probe else self._fit_network
        history = fit(
            network, task.standardised(targets["train"]), task.epoch_indices(targets["train"], oversampling), score
        )
        held_out = {name: self._outputs(network, name).mean(0) for name in targets if name != "train"}
        adjustment, final = calibrated(held_out["dev"]), [*held_out][-1]
        adjustment.fold_into(output_layer(network))
        network.config.class_weights = adjustment.class_weights

        outputs = Outputs.adjusted(held_out[final].double().numpy(), adjustment)
        baselines = {name: Outputs(np.array(values), weights) for name, (values, weights) in data["baselines"].items()}
        scores, record = assess(task, outputs, baselines, targets[final], np.array(data["lengths"]))
        metrics: dict[str, Any] = {"dev": min(history, key=lambda entry: entry["loss"])}
        metrics |= {"test": scores} if final == "test" else {}
        metrics |= {**record, **data["task"], "circles": {name: len(row) for name, row in targets.items()}}
        metrics |= {"shared": data["shared"], "settings": self.options.settings(), "history": history}
        outcome = f"on {len(targets[final]):,} {final} circles: {summary(scores)}\n{record['verdict']}"
        return Trained(getattr(network, "wrapped", network), self.base.encoder.tokenizer, metrics, outcome)

    def _fit_network(self, network: Any, targets: np.ndarray, indices: np.ndarray, score: Score) -> list[dict]:
        # A small set gets more passes, or it would end before its new head had learned.
        epochs = min(_MAX_EPOCHS, max(_EPOCHS, math.ceil(_MIN_STEPS * self.options.batch_size / len(indices))))
        self.options = options = replace(self.options, epochs=self.options.epochs or epochs)
        validation = Validation(
            lambda: score(self._outputs(network, "dev").mean(0)),
            len(self.corpus("dev")),
            average=True,
            patience=options.patience,
        )
        with trainable(network, self.base.encoder.tokenizer, options.last_layers, options.lora):
            return self.fit(network, Supervised(targets), indices, validation, self.base.rates.least_for_head)

    def _fit_probe(self, network: Any, targets: np.ndarray, indices: np.ndarray, score: Score) -> list[dict]:
        train, dev = (self._outputs(network.backbone, name) for name in ("train", "dev"))
        rate = self.options.learning_rate or _PROBE_RATE
        history = fit_probe(network.classifier.cpu(), train[:, indices], targets[indices], dev, score, rate)
        network.to(self.runtime.device)
        return history

    def _outputs(self, network: Any, split: str) -> torch.Tensor:
        """(strands, circles, width), with the work shared among the processes."""
        corpus, runtime = self.corpus(split), self.runtime
        strands = [corpus.strand(strand) for strand in range(corpus.strands)]
        own = share([len(row) for row in strands[0]], runtime.rank, runtime.world_size)
        network.eval()
        parts = (run_network(network, [rows[i] for i in own], runtime, self.options.batch_tokens) for rows in strands)
        return torch.stack([gather(part, own, len(corpus), runtime) for part in parts])
