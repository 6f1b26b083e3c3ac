"""The interface of an objective."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from torch import nn

Rows = list[np.ndarray]


class Examples(NamedTuple):
    """For each circle: its input ids, its labels by name, and the number of terms that it adds to the mean loss."""

    input_ids: Rows
    labels: dict[str, Rows]
    counts: list[int]


class Objective(nn.Module, ABC):
    """A loss, with any heads that only training needs. Those are checkpointed, but are not saved with the model.

    `forward(model, input_ids, position_ids, **labels)` returns the mean loss of a packed batch. Each label is the
    concatenation of the batch's circles' arrays of that name.
    """

    slow_examples = False  # whether one thread would make them too slowly to keep a GPU busy

    @abstractmethod
    def examples(self, indices: np.ndarray, rows: Rows, rng: np.random.Generator, progress: float) -> Examples:
        """The examples of a step's circles, from their places in the corpus and their tokens.

        `progress` is the share of the run's steps that came before this one.
        """
