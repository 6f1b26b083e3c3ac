"""transformers' Trainer, fed whole steps of packed batches."""

import logging
import math
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import product
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader
from tqdm.auto import tqdm
from transformers import PrinterCallback, ProgressCallback, Trainer, TrainerCallback, TrainingArguments

from ..errors import InputError
from ..evaluation.wording import summary
from ..inference.activations import blocks_of, recomputing, tokens_that_fit
from ..inference.runtime import Runtime
from .averaging import WeightAverage
from .checkpoints import Checkpoints
from .muon import Muon
from .objectives import Objective
from .steps import Prefetched, Steps
from .workspace import Workspace

log = logging.getLogger(__name__)

WARMUP, WEIGHT_DECAY = 0.06, 0.01  # the paper's
MUON_WEIGHT_DECAY = 0.1
_MOST_EVALUATIONS, _MOST_WORKERS = 12, 16


@dataclass
class Validation:
    """How a run uses its dev set.

    Args:
        score: Gives the model's present metrics, with `loss` among them.
        circles: The dev set's size, which decides how often it is scored.
        average: Score, and end with, a running average of the weights.
        patience: End with the weights of the least loss, and stop once this many scores in a row have not beaten it.
    """

    score: Callable[[], dict[str, float]]
    circles: int
    average: bool = False
    patience: int | None = None


class _ModelWithObjective(nn.Module):
    def __init__(self, model: nn.Module, objective: Objective) -> None:
        super().__init__()
        self.network, self.objective = model, objective

    def forward(self, **batch: Tensor) -> Tensor:
        return self.objective(self.network, **batch)


class _Progress(TrainerCallback):
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    def on_train_begin(self, args: Any, state: Any, control: Any, **run: Any) -> None:
        self.bar = self.runtime.progress(" steps", total=state.max_steps, initial=state.global_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **run: Any) -> None:
        self.bar.update()

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **run: Any) -> None:
        if "loss" in logs:
            self.bar.set_postfix(loss=f"{logs['loss']:.3f}", refresh=False)

    def on_train_end(self, args: Any, state: Any, control: Any, **run: Any) -> None:
        self.bar.close()


def _parameter_groups(model: nn.Module, rate: float, head_rate: float) -> list[dict[str, Any]]:
    """Norms, biases, `A_log`, `dt_bias` and `D` get no weight decay. Checkpoints number parameters in this order."""
    trained = [(name, parameter) for name, parameter in model.named_parameters() if parameter.requires_grad]
    return [
        {
            "params": [
                parameter
                for name, parameter in trained
                if (parameter.ndim > 1) == is_matrix and name.startswith("network.classifier.") == in_head
            ],
            "weight_decay": WEIGHT_DECAY if is_matrix else 0.0,
            "lr": head_rate if in_head else rate,
        }
        for is_matrix, in_head in product((True, False), (False, True))
    ]


def _set_apart_for_muon(groups: list[dict[str, Any]], network: nn.Module) -> None:
    """Move the blocks' projections from the first group into one of their own."""
    projections = [m.weight for block in blocks_of(network) for m in block.modules() if isinstance(m, nn.Linear)]
    moved = set(projections)
    groups[0]["params"] = [parameter for parameter in groups[0]["params"] if parameter not in moved]
    groups.append({**groups[0], "params": projections, "weight_decay": MUON_WEIGHT_DECAY, "orthogonal": True})


def _arguments(network: nn.Module, steps: Steps, workspace: Workspace, dev_circles: int) -> TrainingArguments:
    # Often enough to choose well, and seldom enough to take about a tenth of the time.
    evaluations = min(_MOST_EVALUATIONS, math.ceil(len(steps) * steps.options.batch_size / (5 * dev_circles)))
    runtime, on_cpu = steps.runtime, steps.runtime.device.type == "cpu"
    arguments = TrainingArguments(
        output_dir=str(workspace.folder),
        max_steps=len(steps),
        per_device_train_batch_size=1,
        learning_rate=steps.options.learning_rate,
        warmup_steps=WARMUP,
        eval_strategy="steps",
        eval_steps=math.ceil(len(steps) / evaluations),
        logging_steps=max(1, min(20, len(steps) // 10)),
        save_strategy="no",
        report_to="none",
        seed=steps.options.seed,
        use_cpu=on_cpu,
        ddp_backend="gloo" if on_cpu and runtime.world_size > 1 else None,
        ddp_find_unused_parameters=not blocks_of(network),
        ddp_broadcast_buffers=False,
    )
    if (arguments.device.index or 0) != (runtime.device.index or 0):
        raise InputError(f"Trainer cannot use --device {runtime.device}; choose it with CUDA_VISIBLE_DEVICES")
    if arguments.n_gpu > 1:
        arguments._n_gpu = 1  # DataParallel would split a packed batch; several GPUs are used through torchrun
    return arguments


def _workers(steps: Steps) -> int:
    """Processes that build the steps for a GPU. They are forked, as a spawned one would run the user's script again."""
    if sys.platform != "linux" or steps.runtime.device.type == "cpu" or not steps.objective.slow_examples:
        return 0
    cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(_MOST_WORKERS, max(0, cores - 1))


class StepTrainer(Trainer):
    """AdamW or Muon, with linear warm-up and decay. A `classifier` has a peak rate of at least `head_rate`."""

    def __init__(
        self,
        network: nn.Module,
        steps: Steps,
        workspace: Workspace,
        validation: Validation,
        head_rate: float = 0,
        muon: bool = False,
    ) -> None:
        self.muon = muon
        self.network, self.steps, self.validation, self.runtime = network, steps, validation, steps.runtime
        self.fitting_tokens = tokens_that_fit(network, self.runtime)
        model = _ModelWithObjective(network, steps.objective).to(self.runtime.device)
        arguments = _arguments(network, steps, workspace, validation.circles)
        self.groups = _parameter_groups(model, arguments.learning_rate, max(head_rate, arguments.learning_rate))
        if muon:
            _set_apart_for_muon(self.groups, network)
        trained = [parameter for group in self.groups for parameter in group["params"]]
        self.average = WeightAverage(trained) if validation.average else None
        self.checkpoints = Checkpoints(workspace, steps.options.save_steps, [network, steps.objective], self.average)
        callbacks = [*filter(None, [self.average]), self.checkpoints, _Progress(self.runtime)]
        super().__init__(model, arguments, train_dataset=steps, eval_dataset=steps, callbacks=callbacks)
        self.remove_callback(ProgressCallback)
        self.remove_callback(PrinterCallback)

    def run(self) -> list[dict[str, float]]:
        """Train, from the last checkpoint if there is one, and return the dev metrics of each evaluation."""
        self.runtime.announce(self.network.config)
        with ThreadPoolExecutor(1) as thread:
            self.prefetched = Prefetched(self.steps, thread)
            self.train(resume_from_checkpoint=self.checkpoints.start and str(self.checkpoints.start))
        if not self._history() or self._history()[-1]["step"] < self.state.global_step:
            self.evaluate()
        with self._scored_weights():
            final = self.checkpoints.best or self.checkpoints.copy_weights()
        self.checkpoints.load_weights(final)
        self.network.eval()
        return self._history()

    def _load_from_checkpoint(self, *arguments: Any, **options: Any) -> None:
        """`Checkpoints` restores the weights."""

    def get_train_dataloader(self) -> DataLoader:
        if workers := _workers(self.steps):
            return DataLoader(self.steps, collate_fn=itemgetter(0), num_workers=workers, multiprocessing_context="fork")
        return DataLoader(self.prefetched, collate_fn=itemgetter(0))

    def get_optimizer_cls_and_kwargs(self, args: TrainingArguments, model: Any = None) -> Any:  # type: ignore[override]
        kind, options = super().get_optimizer_cls_and_kwargs(args, model)
        return Muon if self.muon else kind, {**options, "params": self.groups}

    def training_step(self, model: Any, inputs: dict[str, Any], num_items_in_batch: Any = None) -> Tensor:
        model.train()
        torch.manual_seed(hash((self.args.seed, self.state.global_step, self.runtime.rank)))
        total = torch.zeros((), device=self.args.device)
        for index, (batch, weight) in enumerate(zip(inputs["batches"], inputs["weights"], strict=True), start=1):
            syncing = nullcontext() if index == len(inputs["batches"]) else self.accelerator.no_sync(model)
            with syncing, recomputing(self.network, batch["input_ids"].numel() > self.fitting_tokens):
                with self.runtime.autocast():
                    loss = weight * model(**self._prepare_inputs(batch))
                self.accelerator.backward(loss)
            total += loss.detach()
        gradients = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
        if not self.runtime.total(total + torch.nn.utils.get_total_norm(gradients)).isfinite():
            raise InputError(
                f"the loss or its gradient is not finite at step {self.state.global_step + 1:,}, so training stopped "
                "and no model was written; try a lower --learning-rate, or --dtype float32"
            )
        return total

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        step, patience = self.state.global_step, self.validation.patience
        self.network.eval()
        with self._scored_weights():
            scores = self.validation.score()
            if not all(map(math.isfinite, scores.values())):
                raise InputError(f"the dev loss is not finite at step {step:,}; try a lower --learning-rate")
            history = [*self._history(), {**scores, "step": step}]
            best = min(history, key=itemgetter("loss"))
            if patience and best is history[-1]:
                self.checkpoints.best = self.checkpoints.copy_weights()
        if patience and sum(entry["step"] > best["step"] for entry in history) >= patience:
            self.control.should_training_stop = True
        with tqdm.external_write_mode():
            log.info(f"Step {step:,} of {len(self.steps):,}, dev: {summary(scores)}")
        metrics = {f"eval_{name}": value for name, value in scores.items()}
        self.log(dict(metrics))
        self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def _scored_weights(self) -> Any:
        return self.average.applied() if self.average else nullcontext()

    def _history(self) -> list[dict[str, float]]:
        return [
            {name.removeprefix("eval_"): value for name, value in entry.items() if name != "epoch"}
            for entry in self.state.log_history
            if "eval_loss" in entry
        ]
