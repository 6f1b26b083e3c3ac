"""Token embeddings that follow their spelling while training.

A BPE table treats `ACGTAC` and `ACGTAG` as unrelated, and a rare token is seen too seldom to learn much. Adding a
linear map of each token's letters shares what is learned. It is folded into the table afterwards, so the saved model
has an ordinary table.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from transformers import PreTrainedModel, TokenizersBackend

_BASES = "ACGT"
_END_BASES = 6
_LONGEST = 12
# The table is held this many times too large, so that Adam moves it that much more slowly than the shared term.
_TABLE_INERTIA = 4


def spelling_features(tokens: list[str], longest_kmer: int) -> Tensor:
    """For each token: its k-mer counts, first and last six bases, and length. Zeros for one that is not DNA."""
    ks = range(1, longest_kmer + 1)
    kmers = {"".join(kmer): i for i, kmer in enumerate(kmer for k in ks for kmer in product(_BASES, repeat=k))}
    ends_at, length_at = len(kmers), len(kmers) + 2 * _END_BASES * len(_BASES)
    rows = [[0.0] * (length_at + _LONGEST) for _ in tokens]
    is_dna = torch.tensor([set(token) <= set(_BASES) for token in tokens])
    for token, row, spelled in zip(tokens, rows, is_dna.tolist(), strict=True):
        if not spelled:
            continue
        for k in ks:
            for start in range(len(token) - k + 1):
                row[kmers[token[start : start + k]]] += 1
        for side, letters in enumerate((token, token[::-1])):
            for place, base in enumerate(letters[:_END_BASES]):
                row[ends_at + (side * _END_BASES + place) * len(_BASES) + _BASES.index(base)] = 1
        row[length_at + min(len(token), _LONGEST) - 1] = 1
    features = torch.tensor(rows).sqrt()  # the square root damps the counts of long repeats
    features[is_dna] -= features[is_dna].mean(0)
    return features / 4  # rows of about unit length


class _Spelling(nn.Module):
    features: Tensor

    def __init__(self, features: Tensor, width: int, scale: float) -> None:
        super().__init__()
        self.register_buffer("features", features, persistent=False)
        self.weight = nn.Parameter(scale * torch.randn(features.shape[1], width))

    def forward(self, table: Tensor) -> Tensor:
        with torch.autocast(table.device.type, enabled=False):
            return torch.addmm(table, self.features, self.weight, beta=1 / _TABLE_INERTIA)


@contextmanager
def spelled_embeddings(
    model: PreTrainedModel, tokenizer: TokenizersBackend, new: bool = False, longest_kmer: int = 3
) -> Iterator[None]:
    """Within the block, the table (and a tied output matrix) has a trainable spelling term.

    The term starts at zero, except in a `new` model, where it takes the place of most of the random table.
    """
    embeddings, head = model.get_input_embeddings(), model.get_output_embeddings()
    tokens = [token or "?" for token in tokenizer.convert_ids_to_tokens(list(range(len(embeddings.weight))))]
    scale = model.config.initializer_range if new else 0.0
    features = spelling_features(tokens, longest_kmer)
    spelling = _Spelling(features, embeddings.weight.shape[1], scale).to(embeddings.weight.device)
    tied = [head] if head is not None and head.weight is embeddings.weight else []
    embeddings.weight.data *= _TABLE_INERTIA * (0.1 if new else 1)
    for module in (embeddings, *tied):
        parametrize.register_parametrization(module, "weight", spelling)
    yield
    for module in tied:  # they share one table, which must take the term once
        parametrize.remove_parametrizations(module, "weight", leave_parametrized=False)
    parametrize.remove_parametrizations(embeddings, "weight", leave_parametrized=True)
