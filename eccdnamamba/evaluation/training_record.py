"""What a classifier was trained on, so that `evaluate` can notice it. The record stays on this machine."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.near_copies import SketchIndex, sketches
from ..data.samples import Origin
from ..io import Circle


@dataclass
class TrainingRecord:
    """A sketch of each circle, and the names of the samples and of their groups and patients, if those are known."""

    sketches: np.ndarray
    samples: list[str]
    groups: list[str]

    @classmethod
    def of(cls, circles: Sequence[Circle], sketched: np.ndarray, samples: Iterable[str]) -> "TrainingRecord":
        return cls(
            sketched, [*samples], sorted({unit for origin in set(map(Origin.of, circles)) for unit in origin.units})
        )

    @cached_property
    def _index(self) -> SketchIndex:
        return SketchIndex(self.sketches)

    def holds(self, circles: Sequence[Circle]) -> np.ndarray:
        return self._index.holds(sketches(circle.sequence for circle in circles))

    def to_bytes(self) -> bytes:
        names = {"samples": np.array(self.samples, str), "groups": np.array(self.groups, str)}
        np.savez(buffer := io.BytesIO(), sketches=self.sketches, **names)  # type: ignore[arg-type]
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "TrainingRecord":
        arrays = np.load(io.BytesIO(content))
        return cls(arrays["sketches"], arrays["samples"].tolist(), arrays["groups"].tolist())
