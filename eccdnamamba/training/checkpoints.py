"""Checkpoints that hold no pickles and appear whole. Trainer's own are pickled, and written in place."""

import logging
import os
import shutil
import time
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from .workspace import Workspace

log = logging.getLogger(__name__)

SAVE_SECONDS = 300


def copy_weights(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in model.state_dict().items()}


class Checkpoints(TrainerCallback):
    """Saves every `save_steps`, or by default every five minutes, and restores what Trainer itself does not.

    Trainer reads the weights and its own state from the same folder. Random numbers are seeded by the step, so they
    need no saving. `best` is the weights that scored best on dev, if the run keeps them.
    """

    def __init__(self, workspace: Workspace, save_steps: int | None) -> None:
        self.workspace, self.save_steps = workspace, save_steps
        self.start = workspace.last_checkpoint()
        self.best: dict[str, torch.Tensor] = {}
        self._saved_at = time.monotonic()

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **run: Any) -> None:
        if self.start is None:
            return
        log.info(f"Resuming from step {state.global_step:,}")
        self.best = load_file(self.start / "best.safetensors")
        optimizer, schedule = run["optimizer"], run["lr_scheduler"]
        saved = optimizer.state_dict()
        for key, tensor in load_file(self.start / "optimizer.safetensors").items():
            index, name = key.split(".")
            saved["state"].setdefault(int(index), {})[name] = tensor
        optimizer.load_state_dict(saved)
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
            self._save(state, run["model"], run["optimizer"])
            self._saved_at = time.monotonic()

    def _save(self, state: TrainerState, model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
        previous, partial = self.workspace.last_checkpoint(), self.workspace.folder / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        moments = optimizer.state_dict()["state"]
        flat = {f"{index}.{name}": tensor for index, values in moments.items() for name, tensor in values.items()}
        save_file(copy_weights(model), partial / "model.safetensors")
        save_file(self.best, partial / "best.safetensors")
        save_file(flat, partial / "optimizer.safetensors")
        state.save_to_json(str(partial / "trainer_state.json"))
        for path in partial.iterdir():
            _flush(path)
        partial.rename(self.workspace.folder / f"step-{state.global_step}")
        if previous:
            shutil.rmtree(previous)


def _flush(path: Path) -> None:
    """To the disk itself, so that a power cut cannot leave a named checkpoint with empty files."""
    with path.open("rb+") as handle:
        os.fsync(handle.fileno())
