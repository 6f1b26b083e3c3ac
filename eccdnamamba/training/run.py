"""The skeleton of a training run: check, read, prepare or resume, train, save, publish."""

import logging
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from transformers import set_seed

from ..data.corpus import Corpus, write_sequences
from ..hub.files import model_output
from ..hub.publishing import check_access, publish
from ..hub.saving import save_model
from ..inference.activations import default_batch_tokens
from ..inference.checkpoint import BASELINES_FILE
from ..inference.loading import hub_id_of, located, name_of
from ..inference.runtime import Runtime
from ..io import Circle, Output
from .objectives import Objective
from .steps import Steps
from .trainer import StepTrainer, Validation
from .workspace import Workspace

log = logging.getLogger(__name__)

Splits = dict[str, Iterable[Circle]]


class Trained(NamedTuple):
    network: Any
    tokenizer: Any
    metrics: dict[str, Any]
    summary: str


class Run(ABC):
    """A subclass reads and prepares its data, and trains. `start` is the folder or Hub id of `options.model`."""

    def __init__(self, options: Any, start: str, runtime: Runtime, workspace: Workspace) -> None:
        self.options, self.start, self.runtime, self.workspace = options, start, runtime, workspace

    @abstractmethod
    def read_splits(self, output: Output) -> Splits: ...

    @abstractmethod
    def prepare(self, folder: Path, splits: Splits) -> None:
        """Add what training needs to `folder`, which holds each `<split>.sequences`. A resumed run skips this."""

    @abstractmethod
    def train(self) -> Trained: ...

    def recipe(self) -> dict[str, Any]:
        """All that decides the weights, except the data."""
        return {**self.options.settings(), "model": str(self.options.model and name_of(self.options.model))}

    def corpus(self, split: str) -> Corpus:
        return Corpus(self.workspace.folder / f"{split}.tokens")

    def fit(
        self,
        network: Any,
        objective: Objective,
        epoch_indices: np.ndarray,
        validation: Validation,
        head_rate: float = 0,
    ) -> list[dict[str, float]]:
        budget = self.options.batch_tokens or default_batch_tokens(network, self.runtime)
        steps = Steps(self.corpus("train"), epoch_indices, objective, self.options, self.runtime, budget)
        return StepTrainer(network, steps, self.workspace, validation, head_rate).run()

    @classmethod
    def run(cls, options: Any) -> dict[str, Any]:
        """Only the first process reads and writes; the others wait for it."""
        repo_id = options.push_to_hub and check_access(options.push_to_hub, options.public, options.force)
        runtime = Runtime.choose(options.device, options.dtype).distributed()
        with model_output(options, [options.model], runtime.is_main) as output, located(options.model) as start:
            run = cls(options, start, runtime, workspace := Workspace(Path(options.output), output.scratch))
            if runtime.is_main:
                run._prepare_or_resume(output)
            runtime.wait()
            set_seed(options.seed)
            trained = run.train()
            metrics = {**trained.metrics, "base_model": hub_id_of(options.model)}
            runtime.wait()
            if not runtime.is_main:
                return metrics
            save_model(output.path, trained.network, trained.tokenizer, metrics)
            for path in workspace.folder.glob(BASELINES_FILE):
                shutil.copyfile(path, output.path / path.name)
            output.after.append(workspace.remove)
        log.info(f"Wrote the model and its metrics to {options.output}; {trained.summary}")
        if repo_id:
            publish(Path(options.output), repo_id, options.public, options.force)
        return metrics

    def _prepare_or_resume(self, output: Output) -> None:
        self.workspace.check(self.options.resume)
        (folder := output.scratch / "data").mkdir()
        splits = self.read_splits(output)
        digests = [write_sequences(folder / f"{name}.sequences", circles) for name, circles in splits.items()]
        recipe = {**self.recipe(), "data": digests}
        if not self.workspace.continues(recipe, self.options.unused()):
            self.prepare(folder, splits)
            self.workspace.start(folder, recipe)
        shutil.rmtree(folder)
        output.list_skipped()
