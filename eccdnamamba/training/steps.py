"""What each optimiser step sees. It depends on the seed and the step alone, not on the processes or on a restart."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from ..data.augmentation import Augmenter
from ..data.batching import pack, token_batches
from ..data.corpus import Corpus
from ..data.masking import IGNORED
from ..errors import InputError
from ..runtime import Runtime

Rows = list[np.ndarray]
# From a step's circles (their indices and tokens) to each circle's input ids and labels.
Objective = Callable[[np.ndarray, Rows, np.random.Generator], tuple[Rows, Rows]]


def require_dropout(rate: float) -> None:
    if not 0 <= rate < 1:
        raise InputError(f"--bpe-dropout must be at least 0 and under 1, not {rate}")


@lru_cache(maxsize=1)
def _order(circles: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(circles)


@dataclass
class Steps(torch.utils.data.Dataset):
    """Item `step` is this process's share of `batch_size` circles, each on a random strand, packed into batches.

    Each batch carries the weight of its mean loss in the mean over the whole step. An epoch shows each circle once, or
    shows those that `pool` lists.
    """

    corpus: Corpus
    objective: Objective
    runtime: Runtime
    batch_size: int
    batch_tokens: int
    seed: int
    epochs: float
    max_steps: int | None = None
    augment: Augmenter | None = None
    pool: np.ndarray | None = None

    @property
    def circles(self) -> int:
        return len(self.corpus if self.pool is None else self.pool)

    @property
    def per_epoch(self) -> int:
        return math.ceil(self.circles / self.batch_size)

    def __len__(self) -> int:
        return self.max_steps or math.ceil(self.epochs * self.per_epoch)

    def __getitem__(self, step: int) -> dict[str, Any]:
        epoch, place = divmod(step, self.per_epoch)
        start, end = (self.circles * index // self.per_epoch for index in (place, place + 1))
        indices = _order(self.circles, self.seed, epoch)[start:end]
        if self.pool is not None:
            indices = self.pool[indices]
        rng = np.random.default_rng([self.seed, 1, step])
        rows = self.corpus.rows(indices.tolist(), rng.integers(self.corpus.strands, size=len(indices)).tolist())
        if self.augment:
            rows = [self.augment(row, rng) for row in rows]
        inputs, labels = self.objective(indices, rows, rng)
        counts = np.array([len(row) if row.dtype.kind == "f" else np.count_nonzero(row != IGNORED) for row in labels])

        # The processes' gradients are averaged, hence the factor. One with no share still takes part, with weight 0.
        weights = counts * self.runtime.world_size / max(1, counts.sum())
        mine = list(token_batches(inputs, self.batch_tokens, self.runtime.rank, self.runtime.world_size))
        batches = [
            {**pack([inputs[i] for i in batch]), "labels": torch.from_numpy(np.concatenate([labels[i] for i in batch]))}
            for batch in mine or [[min(range(len(inputs)), key=lambda i: len(inputs[i]))]]
        ]
        return {"batches": batches, "weights": [float(weights[batch].sum()) for batch in mine] or [0.0]}
