"""A running average of the weights. It has less of each step's noise, so a small dev set can choose between steps."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

_POWER = 3  # a step weighs about as this power of its number, which suits a run of any length


class Averaging(TrainerCallback):
    """Each average is kept with its parameter's moments in the optimiser, and so in every checkpoint."""

    @torch.no_grad()
    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **run: Any) -> None:
        for parameter, moments in run["optimizer"].state.items():
            if "average" not in moments:
                moments["average"] = parameter.clone()
            moments["average"].lerp_(parameter, (1 + _POWER) / (state.global_step + _POWER))


@contextmanager
def averaged(optimizer: Any) -> Iterator[None]:
    """Within the block, each parameter that has an average holds it."""

    @torch.no_grad()
    def swap() -> None:
        for parameter, moments in optimizer.state.items():
            if "average" in moments:
                average, moments["average"] = moments["average"], parameter.clone()
                parameter.copy_(average)

    swap()
    yield
    swap()
