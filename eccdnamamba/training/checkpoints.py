"""Checkpoints that hold no pickles and appear whole. Trainer's own are pickled, and written in place."""

import logging
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from .averaging import WeightAverage
from .workspace import Workspace

log = logging.getLogger(__name__)

SAVE_SECONDS = 300


class Checkpoints(TrainerCallback):
    """Saves every `save_steps`, or by default every five minutes, and restores all but Trainer's own state.

    `modules` are the model and its objective. Random numbers are seeded by the step, so they need no saving. `best` is
    the weights that scored best on dev, if the run keeps them.
    """

    def __init__(
        self, workspace: Workspace, save_steps: int | None, modules: list[nn.Module], average: WeightAverage | None
    ) -> None:
        self.workspace, self.save_steps, self.modules, self.average = workspace, save_steps, modules, average
        self.start = workspace.last_checkpoint()
        self.best: dict[str, Tensor] = {}
        self._saved_at = time.monotonic()

    def copy_weights(self) -> dict[str, Tensor]:
        states = (module.state_dict() for module in self.modules)
        return {name: tensor.to("cpu", copy=True) for state in states for name, tensor in state.items()}

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        for module in self.modules:
            module.load_state_dict({name: weights[name] for name in module.state_dict()})

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **run: Any) -> None:
        if self.start is None:
            return
        log.info(f"Resuming from step {state.global_step:,}")
        self.load_weights(load_file(self.start / "model.safetensors"))
        self.best = load_file(self.start / "best.safetensors")
        optimizer, schedule = run["optimizer"], run["lr_scheduler"]
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        averages = {}
        for key, tensor in load_file(self.start / "optimizer.safetensors").items():
            index, name = key.split(".")
            if name == "average":
                averages[int(index)] = tensor
            else:
                moments[int(index)][name] = tensor
        optimizer.load_state_dict({**optimizer.state_dict(), "state": dict(moments)})
        if self.average:
            self.average.restore(averages, state.global_step)
        schedule.last_epoch = state.global_step
        for group, rate, factor in zip(optimizer.param_groups, schedule.base_lrs, schedule.lr_lambdas, strict=True):
            group["lr"] = rate * factor(state.global_step)

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **run: Any) -> None:
        if not control.should_evaluate:  # otherwise after it, so that a resumed run does not miss the score
            self.on_evaluate(args, state, control, **run)

    def on_evaluate(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **run: Any) -> None:
        overdue = time.monotonic() - self._saved_at > SAVE_SECONDS
        due = state.global_step % self.save_steps == 0 if self.save_steps else overdue
        if due and state.is_world_process_zero and not control.should_training_stop:
            with self.workspace.new_checkpoint(state.global_step) as folder:
                self._write(folder, state, run["optimizer"])
            self._saved_at = time.monotonic()
            if overdue:
                log.info(f"Saved a checkpoint at step {state.global_step:,} of {state.max_steps:,}")

    def _write(self, folder: Path, state: TrainerState, optimizer: Any) -> None:
        moments, averages = optimizer.state_dict()["state"], self.average.tensors() if self.average else {}
        flat = {f"{index}.{name}": tensor for index, values in moments.items() for name, tensor in values.items()}
        flat |= {f"{index}.average": tensor for index, tensor in averages.items()}
        save_file(self.copy_weights(), folder / "model.safetensors")
        save_file(self.best, folder / "best.safetensors")
        save_file(flat, folder / "optimizer.safetensors")
        state.save_to_json(str(folder / "trainer_state.json"))
