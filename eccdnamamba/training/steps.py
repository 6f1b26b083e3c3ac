"""What each optimiser step sees. It depends on the seed and the step alone, not on the processes or on a restart."""

import math
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ..data.batching import pack, token_batches
from ..data.corpus import Corpus
from ..data.samples import draw
from ..inference.runtime import Runtime
from ..options.training import TrainingOptions
from .objectives import Examples, Objective


@dataclass
class Steps(torch.utils.data.Dataset):
    """Item `step` is this process's share of a batch of circles, each on a random strand, packed into passes.

    Each pass carries the weight of its mean loss in the mean over the whole step. An epoch shows each of the
    corpus's `circles` as often as `repeats` says, on average.
    """

    corpus: Corpus
    circles: np.ndarray
    repeats: np.ndarray
    objective: Objective
    options: TrainingOptions
    runtime: Runtime
    fitting_tokens: int  # in a pass, unless the options say otherwise
    _epochs: dict[int, np.ndarray] = field(default_factory=dict)  # the latest one

    @cached_property
    def per_epoch(self) -> int:
        return math.ceil(len(self._order(0)) / self.options.batch_size)

    def _order(self, epoch: int) -> np.ndarray:
        if epoch not in self._epochs:
            rng = np.random.default_rng([self.options.seed, 0, epoch])
            self._epochs = {epoch: rng.permutation(self.circles[draw(self.repeats, rng)])}
        return self._epochs[epoch]

    def __len__(self) -> int:
        return self.options.max_steps or math.ceil((self.options.epochs or 1) * self.per_epoch)

    def __getitem__(self, step: int) -> dict[str, Any]:
        (epoch, place), runtime = divmod(step, self.per_epoch), self.runtime
        order = self._order(epoch)
        indices = order[len(order) * place // self.per_epoch : len(order) * (place + 1) // self.per_epoch]
        rng = np.random.default_rng([self.options.seed, 1, step])
        rows = self.corpus.rows(indices.tolist(), rng.integers(self.corpus.strands, size=len(indices)).tolist())
        examples = self.objective.examples(indices, rows, rng, step / len(self))

        # The processes' gradients are averaged, hence the factor. One with no share still takes part, with weight 0.
        weights = np.array(examples.counts) * runtime.world_size / max(1, sum(examples.counts))
        budget = self.options.batch_tokens or self.fitting_tokens
        passes = list(token_batches(examples.input_ids, budget, runtime.rank, runtime.world_size))
        shortest = int(np.argmin([len(row) for row in examples.input_ids]))
        return {
            "batches": [_packed(examples, chosen) for chosen in passes or [[shortest]]],
            "weights": [float(weights[chosen].sum()) for chosen in passes] or [0.0],
        }


class Prefetched(torch.utils.data.Dataset):
    """Builds the next step while a device works on this one.

    It uses a thread: under spawn, a worker process would run the user's script again.
    """

    def __init__(self, steps: Steps, thread: Executor) -> None:
        self.steps, self.thread = steps, thread
        self.started: dict[int, Future] = {}

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, step: int) -> dict[str, Any]:
        wanted = range(step, min(step + 2, len(self)))
        self.started = {n: self.started.get(n) or self.thread.submit(self.steps.__getitem__, n) for n in wanted}
        return self.started[step].result()


def _packed(examples: Examples, chosen: list[int]) -> dict[str, torch.Tensor]:
    labels = {name: np.concatenate([rows[index] for index in chosen]) for name, rows in examples.labels.items()}
    packed = pack([examples.input_ids[index] for index in chosen])
    return packed | {name: torch.from_numpy(values) for name, values in labels.items()}
