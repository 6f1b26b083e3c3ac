"""transformers' Trainer, fed whole steps of packed batches."""

import logging
import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from operator import itemgetter
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader
from tqdm.auto import tqdm
from transformers import PreTrainedModel, PrinterCallback, ProgressCallback, Trainer, TrainingArguments

from ..errors import InputError
from ..runtime import Runtime
from .checkpoints import Checkpoints, copy_weights
from .steps import Steps
from .workspace import Workspace

log = logging.getLogger(__name__)

WARMUP, WEIGHT_DECAY = 0.06, 0.01  # the paper's
_CPU_ACTIVATION_BYTES = 2 << 30


def _blocks(model: PreTrainedModel) -> list[Any]:
    return [*model.base_model.forward_stack.layers, *model.base_model.backward_stack.layers]


def tokens_that_fit(model: PreTrainedModel, runtime: Runtime) -> int:
    """How many tokens' activations may be kept for the backward pass: 2 GB on a CPU, or 40% of a GPU's memory."""
    config = model.config
    trained = sum(block.mixer.D.requires_grad for block in _blocks(model))
    numbers = 3 * config.hidden_size + 6 * config.inner_size + 4 * config.state_size + 4 * config.intermediate_size
    if runtime.device.type == "cpu":
        return _CPU_ACTIVATION_BYTES // (4 * numbers * max(1, trained))
    is_cuda = runtime.device.type == "cuda"
    memory = torch.cuda.get_device_properties(runtime.device).total_memory * 0.4 if is_cuda else _CPU_ACTIVATION_BYTES
    return int(memory / (8 * numbers * max(1, trained)))  # unfused operations keep about twice as much


def default_batch_tokens(model: PreTrainedModel, runtime: Runtime) -> int:
    # Half, as `wrap` can double a short circle.
    return min(tokens_that_fit(model, runtime) // 2, runtime.inference_tokens)


class _Progress(ProgressCallback):
    """Trainer's bar, with the loss beside it in place of printed dictionaries."""

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if self.training_bar is not None and "loss" in logs:
            self.training_bar.set_postfix(loss=f"{logs['loss']:.3f}", refresh=False)


class StepTrainer(Trainer):
    """AdamW, with linear warm-up and decay. `score` gives the dev metrics, `evaluations` times in the run.

    With `rank_by`, the model ends with the weights whose metrics that function ranks highest.
    """

    def __init__(
        self,
        model: PreTrainedModel,
        steps: Steps,
        workspace: Workspace,
        *,
        learning_rate: float,
        score: Callable[[], dict[str, float]],
        evaluations: int,
        rank_by: Callable[[dict[str, float]], Any] | None = None,
        save_steps: int | None = None,
    ) -> None:
        self.steps, self.score, self.rank_by, self.runtime = steps, score, rank_by, steps.runtime
        self.checkpoints = Checkpoints(workspace, save_steps)
        self.fitting_tokens = tokens_that_fit(model, self.runtime)
        on_cpu = self.runtime.device.type == "cpu"
        args = TrainingArguments(
            output_dir=str(workspace.folder),
            max_steps=len(steps),
            per_device_train_batch_size=1,
            learning_rate=learning_rate,
            warmup_steps=WARMUP,
            weight_decay=WEIGHT_DECAY,
            eval_strategy="steps",
            eval_steps=math.ceil(len(steps) / evaluations),
            logging_steps=max(1, min(20, len(steps) // 10)),
            save_strategy="no",
            report_to="none",
            seed=steps.seed,
            use_cpu=on_cpu,
            ddp_backend="gloo" if on_cpu and self.runtime.world_size > 1 else None,
            ddp_find_unused_parameters=False,
            ddp_broadcast_buffers=False,
        )
        if (args.device.index or 0) != (self.runtime.device.index or 0):
            raise InputError(f"Trainer cannot use --device {self.runtime.device}; choose it with CUDA_VISIBLE_DEVICES")
        if args.n_gpu > 1:
            args._n_gpu = 1  # DataParallel would split a packed batch; several GPUs are used through torchrun
        super().__init__(model, args, train_dataset=steps, eval_dataset=steps, callbacks=[self.checkpoints])
        self.remove_callback(ProgressCallback)
        self.remove_callback(PrinterCallback)
        self.add_callback(_Progress)

    def run(self) -> list[dict[str, float]]:
        """Train, from the last checkpoint if there is one, and return the dev metrics of each evaluation."""
        self.train(resume_from_checkpoint=self.checkpoints.start and str(self.checkpoints.start))
        if not self._history() or self._history()[-1]["step"] < self.state.global_step:
            self.evaluate()
        if self.checkpoints.best:
            self.model.load_state_dict(self.checkpoints.best)
        self.model.eval()
        return self._history()

    def get_train_dataloader(self) -> DataLoader:
        # A step takes milliseconds to build. On a GPU that is worth overlapping; on a CPU there is no core to spare.
        workers = 2 if self.runtime.device.type == "cuda" else 0
        return DataLoader(self.steps, collate_fn=itemgetter(0), num_workers=workers)

    def get_decay_parameter_names(self, model: torch.nn.Module) -> list[str]:
        """Matrices only: not norms, biases, `A_log`, `dt_bias` or `D`."""
        return [name for name, parameter in model.named_parameters() if parameter.ndim > 1]

    def training_step(self, model: Any, inputs: dict[str, Any], num_items_in_batch: Any = None) -> torch.Tensor:
        model.train()
        torch.manual_seed(hash((self.steps.seed, self.state.global_step, self.runtime.rank)))
        total = torch.zeros((), device=self.args.device)
        for index, (batch, weight) in enumerate(zip(inputs["batches"], inputs["weights"], strict=True), start=1):
            self._recompute_activations(batch["input_ids"].numel() > self.fitting_tokens)
            with nullcontext() if index == len(inputs["batches"]) else self.accelerator.no_sync(model):
                with self.runtime.autocast():
                    loss = weight * model(**self._prepare_inputs(batch), sparse_prediction=True).loss
                self.accelerator.backward(loss)
            total += loss.detach()
        gradients = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
        if not self.runtime.total(total + torch.nn.utils.get_total_norm(gradients)).isfinite():
            raise InputError(
                f"the loss or its gradient is not finite at step {self.state.global_step + 1:,}, so training stopped "
                "and no model was written; try a lower --learning-rate, or --dtype float32"
            )
        return total

    def _recompute_activations(self, wanted: bool) -> None:
        # Set on the blocks, as the model's own switch would also differentiate the frozen layers.
        for block in _blocks(self.model):
            block.gradient_checkpointing = wanted
            block._gradient_checkpointing_func = partial(checkpoint, use_reentrant=False)

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        self.model.eval()
        scores = self.score()
        if not all(map(math.isfinite, scores.values())):
            raise InputError(
                f"the dev loss is not finite at step {self.state.global_step:,}; try a lower --learning-rate"
            )
        if self.rank_by and all(self.rank_by(scores) > self.rank_by(earlier) for earlier in self._history()):
            self.checkpoints.best = copy_weights(self.model)
        with tqdm.external_write_mode():
            shown = ", ".join(f"{name} {value:.3f}" for name, value in scores.items())
            log.info(f"Step {self.state.global_step:,} of {len(self.steps):,}, dev: {shown}")
        metrics = {f"eval_{name}": value for name, value in scores.items()}
        self.log(dict(metrics))
        self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def _history(self) -> list[dict[str, float]]:
        return [
            {name.removeprefix("eval_"): value for name, value in entry.items() if name != "epoch"}
            for entry in self.state.log_history
            if "eval_loss" in entry
        ]
