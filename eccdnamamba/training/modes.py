"""What fine-tuning changes: everything, the last layers, low-rank updates, or the head alone."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import TokenizersBackend
from transformers.pytorch_utils import Conv1D

from ..inference.external import ExternalClassifier
from .objectives.supervised import task_loss
from .spelling import spelled_embeddings

_PROBE_BATCH, _PROBE_EPOCHS, _PROBE_LEAST_STEPS, _PROBE_EVALUATIONS = 256, 20, 200, 20


@contextmanager
def trainable(network: Any, tokenizer: TokenizersBackend, last_layers: int | None, lora: int | None) -> Iterator[None]:
    """Within the block, only the chosen parts train. After it, the network is an ordinary one again."""
    if lora:
        with _low_rank(network.base_model, lora):
            yield
    elif last_layers is not None:
        network.backbone.embeddings.requires_grad_(False)
        for stack in (network.backbone.forward_stack, network.backbone.backward_stack):
            stack.layers[: len(stack.layers) - last_layers].requires_grad_(False)
        yield
    elif isinstance(network, ExternalClassifier):
        yield
    else:
        with spelled_embeddings(network, tokenizer):
            yield


@contextmanager
def _low_rank(encoder: nn.Module, rank: int) -> Iterator[None]:
    from peft import LoraConfig, LoraModel

    names = [name for name, module in encoder.named_modules() if isinstance(module, nn.Linear | Conv1D)]
    adapted = LoraModel(encoder, LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=names), "default")
    yield
    adapted.merge_and_unload()


def fit_probe(
    head: nn.Sequential,
    features: Tensor,
    targets: np.ndarray,
    dev_features: Tensor,
    score: Callable[[Tensor], dict[str, float]],
    learning_rate: float,
) -> list[dict[str, float]]:
    """Train `head` on fixed (strands, circles, width) features, keep its best weights, and return the dev history."""
    inputs, wanted = features.flatten(0, 1), torch.from_numpy(targets).repeat(len(features))
    mean, deviation = inputs.mean(0), inputs.std(0) + 1e-6
    inputs, dev_features = (inputs - mean) / deviation, (dev_features - mean) / deviation
    steps = max(_PROBE_LEAST_STEPS, _PROBE_EPOCHS * len(inputs) // _PROBE_BATCH)
    optimizer = torch.optim.AdamW(head.parameters(), learning_rate, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
    history: list[dict[str, float]] = []
    for step in range(1, steps + 1):
        batch = torch.randint(len(inputs), (_PROBE_BATCH,))
        task_loss(head.train()(inputs[batch]), wanted[batch]).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if step % math.ceil(steps / _PROBE_EVALUATIONS) == 0 or step == steps:
            with torch.no_grad():
                history.append({**score(head.eval()(dev_features).mean(0)), "step": step})
            if min(history, key=lambda entry: entry["loss"]) is history[-1]:
                best = deepcopy(head.state_dict())
    best["0.weight"] /= deviation  # the first layer takes over the standardising
    best["0.bias"] -= best["0.weight"] @ mean
    head.load_state_dict(best)
    return history
