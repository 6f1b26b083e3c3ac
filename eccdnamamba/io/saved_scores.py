"""The finished parts of a scan, which are kept in `<output>.checkpoints` until the whole scan is written."""

import hashlib
import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..errors import InputError
from .circle import Circle

log = logging.getLogger(__name__)

_OWN_FILE = re.compile(r"[0-9a-f]{16}-[0-9a-f]{32}\.npy")


class SavedScores:
    """A part is named by checksums of the `settings` and of its sequences, so no other scan's can be taken for it.

    `scratch` is a folder on the same file system.
    """

    def __init__(self, output: Path, scratch: Path, settings: str) -> None:
        self.folder, self.scratch = Path(f"{output}.checkpoints"), scratch
        self.prefix = hashlib.sha256(settings.encode()).hexdigest()[:16]
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder}: the scan needs a folder of this name; choose another output")
        if any(path.name.startswith(self.prefix) for path in self._files()):
            log.info(f"Resuming the scan from {self.folder}")
        elif self._files():
            log.warning(f"{self.folder} is from a scan with another model or other settings, so this one starts anew")

    def scores(self, circles: Sequence[Circle], compute: Callable[[Sequence[Circle]], np.ndarray]) -> np.ndarray:
        digest = hashlib.sha256(" ".join(circle.sequence for circle in circles).encode()).hexdigest()[:32]
        path = self.folder / f"{self.prefix}-{digest}.npy"
        with suppress(OSError, ValueError, EOFError):  # it is absent, or a power cut left it short
            return np.load(path)
        np.save(staged := self.scratch / "part.npy", scores := compute(circles))
        self.folder.mkdir(exist_ok=True)
        staged.replace(path)
        return scores

    def remove(self) -> None:
        """Anything else that was put here stays."""
        for path in self._files():
            path.unlink()
        with suppress(OSError):
            self.folder.rmdir()

    def _files(self) -> list[Path]:
        return [path for path in self.folder.glob("*.npy") if _OWN_FILE.fullmatch(path.name)]
