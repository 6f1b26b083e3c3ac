"""transformers' Trainer, fed whole steps of packed batches."""

import logging
import math
from collections.abc import Callable
from contextlib import nullcontext
from itertools import product
from operator import itemgetter
from typing import Any

import torch
from torch.utils.data import DataLoader
from tqdm.auto import tqdm
from transformers import PreTrainedModel, PrinterCallback, ProgressCallback, Trainer, TrainingArguments

from ..errors import InputError
from .activations import blocks_of, recompute_activations, tokens_that_fit
from .averaging import Averaging, averaged
from .checkpoints import Checkpoints, copy_weights
from .steps import Steps
from .wording import summary
from .workspace import Workspace

log = logging.getLogger(__name__)

WARMUP, WEIGHT_DECAY = 0.06, 0.01  # the paper's
_MOST_EVALUATIONS = 12


class _Progress(ProgressCallback):
    """Trainer's bar, with the loss beside it in place of printed dictionaries."""

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if self.training_bar is not None and "loss" in logs:
            self.training_bar.set_postfix(loss=f"{logs['loss']:.3f}", refresh=False)


class StepTrainer(Trainer):
    """AdamW, with linear warm-up and decay. `score` gives the metrics of the `dev_circles`.

    `head_rate` is the peak rate of the model's `classifier`, if it differs.

    With `patience`, dev scores a running average of the weights. The model ends with the average of the least dev loss,
    and training stops once that many scores in a row have failed to better it.
    """

    def __init__(
        self,
        model: PreTrainedModel,
        steps: Steps,
        workspace: Workspace,
        *,
        learning_rate: float,
        head_rate: float | None = None,
        score: Callable[[], dict[str, float]],
        dev_circles: int,
        patience: int | None = None,
        save_steps: int | None = None,
    ) -> None:
        self.steps, self.score, self.patience, self.runtime = steps, score, patience, steps.runtime
        self.checkpoints, self.head_rate = Checkpoints(workspace, save_steps), head_rate or learning_rate
        self.fitting_tokens = tokens_that_fit(model, self.runtime)
        # Often enough to choose well, and seldom enough to take about a tenth of the time.
        evaluations = min(_MOST_EVALUATIONS, math.ceil(len(steps) * steps.batch_size / (5 * dev_circles)))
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
            ddp_find_unused_parameters=not blocks_of(model),
            ddp_broadcast_buffers=False,
        )
        if (args.device.index or 0) != (self.runtime.device.index or 0):
            raise InputError(f"Trainer cannot use --device {self.runtime.device}; choose it with CUDA_VISIBLE_DEVICES")
        if args.n_gpu > 1:
            args._n_gpu = 1  # DataParallel would split a packed batch; several GPUs are used through torchrun
        callbacks = [Averaging(), self.checkpoints] if patience else [self.checkpoints]
        super().__init__(model, args, train_dataset=steps, eval_dataset=steps, callbacks=callbacks)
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

    def get_optimizer_cls_and_kwargs(self, args: TrainingArguments, model: Any = None) -> Any:  # type: ignore[override]
        kind, options = super().get_optimizer_cls_and_kwargs(args, model)
        trained = [(name, parameter) for name, parameter in model.named_parameters() if parameter.requires_grad]
        options["params"] = [
            {
                "params": [
                    parameter
                    for name, parameter in trained
                    if (parameter.ndim > 1) == is_matrix and name.startswith("classifier.") == in_head
                ],
                "weight_decay": WEIGHT_DECAY if is_matrix else 0.0,  # not norms, biases, `A_log`, `dt_bias` or `D`
                "lr": self.head_rate if in_head else args.learning_rate,
            }
            for is_matrix, in_head in product((True, False), (False, True))  # checkpoints number them in this order
        ]
        return kind, options

    def training_step(self, model: Any, inputs: dict[str, Any], num_items_in_batch: Any = None) -> torch.Tensor:
        model.train()
        torch.manual_seed(hash((self.steps.seed, self.state.global_step, self.runtime.rank)))
        total = torch.zeros((), device=self.args.device)
        for index, (batch, weight) in enumerate(zip(inputs["batches"], inputs["weights"], strict=True), start=1):
            recompute_activations(self.model, batch["input_ids"].numel() > self.fitting_tokens)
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

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        self.model.eval()
        with averaged(self.optimizer):
            scores = self.score()
        if not all(map(math.isfinite, scores.values())):
            raise InputError(
                f"the dev loss is not finite at step {self.state.global_step:,}; try a lower --learning-rate"
            )
        if self.patience:
            history = [*self._history(), {**scores, "step": self.state.global_step}]
            best = min(history, key=itemgetter("loss"))
            if best is history[-1]:
                with averaged(self.optimizer):
                    self.checkpoints.best = copy_weights(self.model)
            if sum(entry["step"] > best["step"] for entry in history) >= self.patience:
                self.control.should_training_stop = True
        with tqdm.external_write_mode():
            log.info(f"Step {self.state.global_step:,} of {len(self.steps):,}, dev: {summary(scores)}")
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
