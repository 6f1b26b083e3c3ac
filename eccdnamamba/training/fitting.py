"""Training one classifier: the saved one, or that of one fold."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import set_seed

from ..data.batching import share
from ..data.corpus import Corpus
from ..data.samples import draw
from ..errors import InputError
from ..evaluation.calibration import Adjustment
from ..evaluation.tasks import Outputs, Task
from ..inference.activations import default_batch_tokens
from ..inference.batches import gather, run_network
from ..inference.runtime import Runtime
from ..options import FinetuneOptions
from .modes import fit_probe, trainable
from .objectives import Supervised
from .starts import ExternalStart, NativeStart, output_layer
from .steps import Steps
from .trainer import StepTrainer, Validation
from .workspace import Workspace

_EPOCHS, _MIN_STEPS, _MAX_EPOCHS = 3, 150, 20
_DEV_DRAWS = 4  # for each dev circle; they are weighted by being repeated


class Part(NamedTuple):
    """One fit's circles, as places in the corpus. With weights, samples and classes count equally."""

    train: np.ndarray
    dev: np.ndarray
    test: np.ndarray
    train_weights: np.ndarray | None = None
    dev_weights: np.ndarray | None = None


class Fitted(NamedTuple):
    """`outputs` are calibrated, and are those of the test circles, or if there are none, of dev."""

    network: Any
    adjustment: Adjustment
    outputs: Outputs
    history: list[dict[str, float]]
    options: FinetuneOptions


@dataclass
class Fitter:
    base: NativeStart | ExternalStart
    task: Task
    targets: np.ndarray
    corpus: Corpus
    options: FinetuneOptions
    runtime: Runtime

    def fit(self, part: Part, workspace: Workspace) -> Fitted:
        task, options, rng = self.task, self.options, np.random.default_rng(self.options.seed)
        set_seed(options.seed)
        network = self.base.classifier(task).to(self.runtime.device)
        oversampling = task.oversampling(self.targets[part.train], has_bias=output_layer(network).bias is not None)
        if part.train_weights is None or part.dev_weights is None:
            weights, scored = task.epoch_weights(self.targets[part.train], oversampling), np.arange(len(part.dev))
        else:
            weights, scored = part.train_weights, draw(part.dev_weights, rng, _DEV_DRAWS * len(part.dev))
            oversampling = None if oversampling is None else np.ones_like(oversampling)
        dev_targets, balanced = self.targets[part.dev][scored], part.train_weights is not None

        def calibrated(outputs: torch.Tensor) -> Adjustment:
            if not outputs.isfinite().all():
                raise InputError("the model's output on dev is not finite; try a lower --learning-rate")
            adjustment = task.adjustment(outputs.double().numpy()[scored], dev_targets, oversampling)
            return adjustment._replace(class_weights=None) if balanced else adjustment

        def score(outputs: torch.Tensor) -> dict[str, float]:
            return task.score(Outputs.adjusted(outputs.double().numpy()[scored], calibrated(outputs)), dev_targets)

        if options.probe:
            history = self._fit_probe(network, part.train[draw(weights, rng)], part.dev, score)
        else:
            history, options = self._fit_network(network, part, weights, score, workspace)
        adjustment = calibrated(dev := self._logits(network, part.dev))
        held_out = self._logits(network, part.test) if len(part.test) else dev
        return Fitted(network, adjustment, Outputs.adjusted(held_out.double().numpy(), adjustment), history, options)

    def _fit_network(
        self, network: Any, part: Part, weights: np.ndarray, score: Callable, workspace: Workspace
    ) -> tuple[list[dict[str, float]], FinetuneOptions]:
        # A small set gets more passes, or it would end before its new head had learned.
        epochs = min(_MAX_EPOCHS, max(_EPOCHS, math.ceil(_MIN_STEPS * self.options.batch_size / weights.sum())))
        options = replace(self.options, epochs=self.options.epochs or epochs)
        validation = Validation(lambda: score(self._logits(network, part.dev)), len(part.dev), True, options.patience)
        objective = Supervised(self.task.standardised(self.targets))
        with trainable(network, self.base.encoder.tokenizer, options.last_layers, options.lora):
            budget = default_batch_tokens(network, self.runtime)
            steps = Steps(self.corpus, part.train, weights, objective, options, self.runtime, budget)
            return StepTrainer(network, steps, workspace, validation, self.base.rates.least_for_head).run(), options

    def _fit_probe(self, network: Any, shown: np.ndarray, dev: np.ndarray, score: Callable) -> list[dict[str, float]]:
        targets, rate = self.task.standardised(self.targets[shown]), self.options.learning_rate
        assert rate is not None
        return fit_probe(
            network.cpu().classifier, self._features[:, shown], targets, self._features[:, dev], score, rate
        )

    @cached_property
    def _features(self) -> torch.Tensor:
        """Every circle's embeddings, which a probe's folds all share."""
        assert isinstance(self.base, NativeStart)
        return self._outputs(self.base.backbone.to(self.runtime.device), np.arange(len(self.corpus)))

    @torch.no_grad()
    def _logits(self, network: Any, circles: np.ndarray) -> torch.Tensor:
        if self.options.probe:
            return network.classifier.eval()(self._features[:, circles]).mean(0)
        return self._outputs(network, circles).mean(0)

    def _outputs(self, network: Any, circles: np.ndarray) -> torch.Tensor:
        """(strands, circles, width), with the work shared among the processes."""
        runtime, strands = self.runtime, [self.corpus.strand(strand, circles) for strand in range(self.corpus.strands)]
        own = share([len(row) for row in strands[0]], runtime.rank, runtime.world_size)
        network.eval()
        parts = (run_network(network, [rows[i] for i in own], runtime, self.options.batch_tokens) for rows in strands)
        return torch.stack([gather(part, own, len(circles), runtime) for part in parts])
