"""The skeleton of a training run: check, read, prepare or resume, train, save, publish."""

import logging
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from transformers import set_seed

from ..data.corpus import Corpus, write_sequences
from ..hub.files import model_output
from ..hub.publishing import check_access, publish
from ..hub.saving import save_model
from ..inference.loading import hub_id_of, located, name_of
from ..inference.runtime import Runtime
from ..io import Circle, Output
from .workspace import Workspace

log = logging.getLogger(__name__)

Splits = dict[str, Iterable[Circle]]


class Trained(NamedTuple):
    network: Any
    tokenizer: Any
    metrics: dict[str, Any]
    summary: str
    samples: Sequence[dict[str, Any]] = ()  # the rows of samples.tsv
    write: Callable[[Path], None] | None = None  # adds any other files to the model's folder


class Run(ABC):
    """A subclass reads and prepares its data, and trains. `start` is the folder or Hub id of `options.model`."""

    def __init__(self, options: Any, start: str, runtime: Runtime, workspace: Workspace) -> None:
        self.options, self.start, self.runtime, self.workspace = options, start, runtime, workspace
        self.fingerprint: str | None = None  # of the starting weights and tokenizer

    @abstractmethod
    def read_splits(self, output: Output) -> Splits: ...

    @abstractmethod
    def prepare(self, folder: Path, splits: Splits) -> None:
        """Add what training needs to `folder`, which holds each `<split>.sequences`. A resumed run skips this."""

    @abstractmethod
    def train(self, announced: dict[str, Any]) -> Trained | None:
        """The result is needed only from the first process."""

    def recipe(self) -> dict[str, Any]:
        """All that decides the weights, except the data."""
        name = str(self.options.model and name_of(self.options.model))
        return {**self.options.settings(), "model": name, "starting_model": self.fingerprint}

    def announce(self) -> dict[str, Any]:
        """What the first process, which alone reads the input, has to tell `train` in every process."""
        return {}

    def corpus(self, *splits: str) -> Corpus:
        return Corpus(*(self.workspace.folder / f"{split}.tokens" for split in splits))

    @classmethod
    def run(cls, options: Any) -> dict[str, Any]:
        """Only the first process reads and writes; the others wait for it."""
        repo_id = options.push_to_hub and check_access(options.push_to_hub, options.public, options.force)
        runtime = Runtime.choose(options.device, options.dtype).distributed()
        in_use = [options.model, getattr(options, "tokenizer", None)]
        starting = located(options.model, trust_remote_code=getattr(options, "trust_remote_code", False))
        with model_output(options, in_use, runtime.is_main) as output, starting as start:
            run = cls(
                options, start, runtime, workspace := Workspace(Path(options.output) / "checkpoints", output.scratch)
            )
            announced = runtime.broadcast(run._prepare_or_resume(output) if runtime.is_main else None)
            set_seed(options.seed)
            trained = run.train(announced)
            metrics = runtime.broadcast(trained and {**trained.metrics, "base_model": hub_id_of(options.model)})
            if not (trained and runtime.is_main):
                return metrics
            save_model(output.path, trained.network, trained.tokenizer, metrics, trained.samples)
            if trained.write:
                trained.write(output.path)
            output.after.append(workspace.remove)
        log.info(f"Wrote the model and its metrics to {options.output}; {trained.summary}")
        if repo_id:
            publish(Path(options.output), repo_id, options.public, options.force)
        return metrics

    def _prepare_or_resume(self, output: Output) -> dict[str, Any]:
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
        return self.announce()
