"""The peer: the same encoder, with the same weights, made of two of transformers' `Mamba2Model` stacks."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from measure import seconds
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import Mamba2Config, Mamba2Model

from eccdnamamba.modeling_eccdnamamba import BiMambaModel

CHUNK_SIZES = (16, 32, 64, 128, 256)
_SHAPE = ("hidden_size", "num_hidden_layers", "state_size", "head_dim", "num_heads", "expand", "conv_kernel")


class Peer(nn.Module):
    def __init__(self, model: BiMambaModel) -> None:
        super().__init__()
        shape = {name: getattr(model.config, name) for name in _SHAPE}
        config = Mamba2Config(**shape, n_groups=1, vocab_size=4, use_cache=False)
        self.wrap_tokens = model.config.wrap_tokens if model.config.topology == "wrap" else 0
        self.embeddings, self.fusion = copy.deepcopy(model.embeddings), copy.deepcopy(model.fusion)
        self.stacks = nn.ModuleList([Mamba2Model(config), Mamba2Model(config)])
        for stack, own in zip(self.stacks, (model.forward_stack, model.backward_stack), strict=True):
            stack.load_state_dict({**own.state_dict(), "embeddings.weight": torch.zeros(4, config.hidden_size)})

    def set_chunk_size(self, size: int) -> None:
        for module in self.modules():
            if hasattr(module, "chunk_size"):
                setattr(module, "chunk_size", size)  # noqa: B010

    def tune(self, work: Callable[[], Any]) -> int:
        """Keep the chunk size at which `work` is fastest."""

        def timed(size: int) -> float:
            self.set_chunk_size(size)
            return seconds(work)

        timed(CHUNK_SIZES[1])
        leaders = sorted(CHUNK_SIZES, key=timed)[:2]
        self.set_chunk_size(best := min(leaders, key=timed))
        return best

    def forward(self, rows: list[Tensor]) -> Tensor:
        """Fused states, padded on the right. As in our model, only the backward stack reads the wrapped tail."""
        reversed_rows = [torch.cat([row, row[1 : 1 + self.wrap_tokens]]).flip(0) for row in rows]
        forward, backward = (
            stack(inputs_embeds=self.embeddings(pad_sequence(ids, batch_first=True))).last_hidden_state
            for stack, ids in zip(self.stacks, (rows, reversed_rows), strict=True)
        )
        last = torch.tensor([len(row) - 1 for row in reversed_rows])
        places = (last[:, None] - torch.arange(forward.shape[1])).clamp(min=0)
        return self.fusion(torch.cat([forward, backward.gather(1, places[..., None].expand_as(forward))], -1))
