"""The memory that a backward pass needs, and recomputing activations where they would not fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

from ..layers_eccdnamamba import Block
from .runtime import Runtime

_CPU_ACTIVATION_BYTES = 2 << 30
_EXTERNAL_TOKENS = 8192  # another architecture's needs are unknown


def blocks_of(model: torch.nn.Module) -> list[Any]:
    return [module for module in model.modules() if isinstance(module, Block)]


def tokens_that_fit(model: Any, runtime: Runtime, every_block: bool = False) -> int:
    """How many tokens' activations may be kept for the backward pass: 2 GB on a CPU, or 40% of a GPU's memory.

    They are kept in the blocks that train, or in `every_block` when the gradient is the input's.
    """
    config = model.config
    if not (blocks := blocks_of(model)):
        return _EXTERNAL_TOKENS
    trained = sum(every_block or any(parameter.requires_grad for parameter in block.parameters()) for block in blocks)
    numbers = 3 * config.hidden_size + 6 * config.inner_size + 4 * config.state_size + 4 * config.intermediate_size
    if runtime.device.type == "cpu":
        return _CPU_ACTIVATION_BYTES // (4 * numbers * max(1, trained))
    is_cuda = runtime.device.type == "cuda"
    memory = torch.cuda.get_device_properties(runtime.device).total_memory * 0.4 if is_cuda else _CPU_ACTIVATION_BYTES
    return int(memory / (8 * numbers * max(1, trained)))  # unfused operations keep about twice as much


def default_batch_tokens(model: Any, runtime: Runtime) -> int:
    # Half, as `wrap` can double a short circle.
    return min(tokens_that_fit(model, runtime) // 2, runtime.inference_tokens)


@contextmanager
def recomputing(model: torch.nn.Module, wanted: bool) -> Iterator[None]:
    """Gradient checkpointing. It is set on the blocks, as the model's own switch also differentiates frozen layers."""
    blocks = {block: block.training for block in blocks_of(model)} if wanted else {}
    for block in blocks:
        # transformers recomputes only in training mode, which changes no result of a block.
        block.gradient_checkpointing = block.training = True
        block._gradient_checkpointing_func = partial(checkpoint, use_reentrant=False)
    try:
        yield
    finally:
        for block, training in blocks.items():
            block.gradient_checkpointing, block.training = False, training
