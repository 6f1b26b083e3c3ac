"""A run's folder of work in progress, `<output>/checkpoints`: its tokenized data and its last checkpoint."""

import json
import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..errors import InputError

log = logging.getLogger(__name__)

_RECIPE, _RESULT = "recipe.json", "result.json"
_DIGESTS = {"data": "data", "plan": "samples or folds", "starting_model": "the model that it started from"}
_OWN_FILES = re.compile(
    r"(step|fold)-\d+|\.?partial(-\w+)?|(train|dev|test)\.(sequences|tokens)|tokenizer|(recipe|task|baselines)\.json"
)
# Format version 1 names these settings differently, and may have two kinds of augmentation that are no longer done.
_RENAMED = {"hidden_size": "width", "num_hidden_layers": "depth"}
_WITHDRAWN = ("rotate", "bpe_dropout")
_UNSTATED = {"optimizer": "adamw"}  # what a run used if its recipe does not say


class Workspace:
    """`scratch` is a folder on the same file system, which is cleared after a crash."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self.folder, self.scratch = folder, scratch

    def part(self, name: str) -> "Workspace":
        """The workspace of one fold."""
        return Workspace(self.folder / name, self.scratch)

    def result(self) -> Any:
        """What a finished fold gave, or None."""
        return json.loads(path.read_text()) if (path := self.folder / _RESULT).exists() else None

    def finish(self, result: Any) -> None:
        (partial := self.scratch / _RESULT).write_text(json.dumps(result))
        shutil.move(partial, self.folder / _RESULT)
        if checkpoint := self.last_checkpoint():
            shutil.rmtree(checkpoint)

    def recipe(self) -> dict[str, Any]:
        saved = json.loads((self.folder / _RECIPE).read_text())
        return _UNSTATED | {_RENAMED.get(name, name): value for name, value in saved.items()}

    @property
    def has_progress(self) -> bool:
        return bool(self.last_checkpoint() or any(self.folder.glob("fold-*/*")))

    def last_checkpoint(self) -> Path | None:
        """A checkpoint gets its name only once it is whole."""
        found = [path for path in self.folder.glob("step-*") if path.name.removeprefix("step-").isdigit()]
        return max(found, key=lambda path: int(path.name.removeprefix("step-")), default=None)

    def check(self, resume: bool) -> None:
        if not (self.folder / _RECIPE).exists() and (self.folder.is_file() or any(self.folder.glob("[!.]*"))):
            raise InputError(f"{self.folder}: this holds other files; move them, or choose another output")
        if resume and not self.has_progress:
            raise InputError(f"{self.folder.parent}: there is no checkpoint to resume; leave out --resume to start")

    def continues(self, recipe: dict[str, Any], unused: Iterable[str]) -> bool:
        """Whether an unfinished run is here. `recipe` is all that decides the weights, and must then be the same."""
        if not self.has_progress:
            return False
        earlier = self.recipe()
        # The starting model is known by its checksum. Format version 1 has none, and knows it by its name.
        unused = {*unused, "model" if "starting_model" in earlier else "starting_model"}
        if changed := [name for name in recipe if name not in unused and earlier.get(name) != recipe[name]]:
            were = (_DIGESTS.get(name) or f"{name} (it had {earlier.get(name)})" for name in changed)
            raise InputError(
                f"{self.folder.parent}: an unfinished run here differs in {', '.join(were)}; use its settings to "
                f"resume it, or delete {self.folder} to start again"
            )
        for name in filter(earlier.get, _WITHDRAWN):
            log.warning(f"This run was started with {name}, which no longer exists; it goes on without it")
        return True

    def start(self, data: Path, recipe: dict[str, Any]) -> None:
        """Take over the files in `data`, in place of those of a run that reached no checkpoint."""
        self.remove()
        self.folder.mkdir(exist_ok=True)
        (self.folder / _RECIPE).write_text(json.dumps(recipe))
        for path in data.iterdir():
            shutil.move(path, self.folder / path.name)

    @contextmanager
    def new_checkpoint(self, step: int) -> Iterator[Path]:
        previous, partial = self.last_checkpoint(), self.scratch / "checkpoint"
        partial.mkdir()
        yield partial
        for path in partial.iterdir():
            with path.open("rb+") as handle:
                os.fsync(handle.fileno())  # so that a power cut cannot leave a named checkpoint with empty files
        shutil.move(partial, self.folder / f"step-{step}")
        if previous:
            shutil.rmtree(previous)

    def remove(self) -> None:
        """Anything else that was put here stays."""
        for path in [path for path in self.folder.glob("*") if _OWN_FILES.fullmatch(path.name)]:
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        with suppress(OSError):
            self.folder.rmdir()
