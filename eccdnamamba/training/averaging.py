"""A running average of the weights. It has less of each step's noise, so a small dev set can choose between steps."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel
from transformers import TrainerCallback

_POWER = 3  # a step's weight grows about as this power of its number, which suits a run of any length


def _polynomial_decay(average: Tensor, latest: Tensor, steps: Tensor | int) -> Tensor:
    return average.lerp(latest, (1 + _POWER) / (int(steps) + 1 + _POWER))


class WeightAverage(TrainerCallback):
    def __init__(self, parameters: list[nn.Parameter]) -> None:
        self.latest = nn.ParameterList(parameters)
        self.averaged = AveragedModel(self.latest, avg_fn=_polynomial_decay)

    def on_step_end(self, *arguments: Any, **run: Any) -> None:
        self.averaged.update_parameters(self.latest)

    def tensors(self) -> dict[int, Tensor]:
        return dict(enumerate(self.averaged.parameters()))

    @torch.no_grad()
    def restore(self, saved: dict[int, Tensor], steps: int) -> None:
        """A parameter with no saved average starts from its present value."""
        self.averaged.n_averaged.fill_(steps)
        for index, average in self.tensors().items():
            average.copy_(saved.get(index, self.latest[index]))

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Within the block, each parameter holds its average."""
        self._swap()
        yield
        self._swap()

    @torch.no_grad()
    def _swap(self) -> None:
        for parameter, average in zip(self.latest, self.averaged.parameters(), strict=True):
            held = parameter.clone()
            parameter.copy_(average)
            average.copy_(held)
