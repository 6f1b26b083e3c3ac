"""A run's folder of work in progress, `<output>/checkpoints`: its tokenized data and its last checkpoint."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, TokenizersBackend

from ..errors import InputError
from ..hub.publishing import check_access, push
from ..hub.saving import require_free, save_model
from ..io import atomic_directory
from ..io.options import StrPath

_RECIPE = "recipe.json"


class Workspace:
    """With `push_to_hub`, access to that repo is checked at once, and the result is uploaded."""

    def __init__(self, output: StrPath, base_model: StrPath | None, push_to_hub: str | None, public: bool) -> None:
        require_free(output, base_model)
        self.output, self.public = Path(output), public
        self.repo_id = push_to_hub and check_access(push_to_hub, public)
        self.folder = self.output / "checkpoints"

    def last_checkpoint(self) -> Path | None:
        """A checkpoint gets its name only once it is whole."""
        found = [path for path in self.folder.glob("step-*") if path.name.removeprefix("step-").isdigit()]
        return max(found, key=lambda path: int(path.name.removeprefix("step-")), default=None)

    @contextmanager
    def preparing(self, resume: bool) -> Iterator[Path]:
        """A folder to write the run's data into. Bad input leaves nothing behind."""
        if resume and not self.last_checkpoint():
            raise InputError(f"{self.output}: there is no checkpoint to resume from; leave out --resume to start")
        ours = (self.folder / _RECIPE).exists() or not any(self.folder.glob("[!.]*"))
        if not ours:  # it is deleted at the end
            raise InputError(f"{self.folder}: this folder holds other files; move them, or choose another output")
        with atomic_directory(self.folder) as staging:
            yield staging

    def continues(self, staging: Path, recipe: dict[str, Any]) -> bool:
        """Record all that decides the weights, and say whether an unfinished run of the same recipe is here."""
        (staging / _RECIPE).write_text(json.dumps(recipe))
        if not self.last_checkpoint():
            return False
        earlier = self.recipe()
        changed = [name for name, value in json.loads(json.dumps(recipe)).items() if earlier.get(name) != value]
        if changed:
            were = (name if name == "data" else f"{name} (it had {earlier.get(name)})" for name in changed)
            raise InputError(
                f"{self.output}: an unfinished run here differs in {', '.join(were)}; use its settings to "
                f"resume it, or delete {self.folder} to start again"
            )
        return True

    def recipe(self) -> dict[str, Any]:
        return json.loads((self.folder / _RECIPE).read_text())

    def finish(self, model: PreTrainedModel, tokenizer: TokenizersBackend, run: dict[str, Any]) -> None:
        save_model(self.output, model, tokenizer, run, *self.folder.glob("baselines.json"))
        shutil.rmtree(self.folder, ignore_errors=True)

    def publish(self) -> None:
        if self.repo_id:
            push(self.output, self.repo_id, public=self.public)
