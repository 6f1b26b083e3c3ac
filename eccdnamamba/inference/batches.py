"""Running a network on rows of tokens, in packed batches, with the work shared among processes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..data.batching import pack, token_batches
from ..modeling_eccdnamamba import BiMambaModel
from .runtime import Runtime


def embedding_size(encoder: BiMambaModel) -> int:
    """The width of `pooler_output`."""
    return encoder.pooler.projection.out_features if encoder.pooler else encoder.config.hidden_size


@torch.no_grad()
def run_network(network: Any, rows: Sequence[np.ndarray], runtime: Runtime, budget: int | None) -> torch.Tensor:
    """An encoder's pooled states, or a classifier's logits: (rows, width), on the CPU."""
    runtime.announce(network.config)
    is_encoder = isinstance(network, BiMambaModel)
    outputs = torch.empty(len(rows), embedding_size(network) if is_encoder else network.config.num_labels)
    for batch in token_batches(rows, budget or runtime.inference_tokens):
        inputs = {name: ids.to(runtime.device) for name, ids in pack([rows[index] for index in batch]).items()}
        with runtime.autocast():
            values = network(**inputs, pooled_only=True).pooler_output if is_encoder else network(**inputs).logits
        outputs[batch] = values.float().cpu()
    return outputs


def gather(values: torch.Tensor, indices: list[int], count: int, runtime: Runtime) -> torch.Tensor:
    """All `count` rows, from each process's `values` for its own `indices`."""
    whole = values.new_zeros(count, values.shape[1])
    whole[indices] = values
    return runtime.total(whole)
