"""Span-masked language modelling, and its score on held-out circles."""

import numpy as np
import torch
from torch import Tensor, nn

from ...data.batching import join, pack, token_batches
from ...errors import InputError
from ...inference.runtime import Runtime
from .base import Examples, Objective, Rows
from .masking import IGNORED, Masker


def _split_like(rows: Rows, joined: np.ndarray) -> Rows:
    return np.split(joined, np.cumsum([len(row) for row in rows[:-1]], dtype=int))


class MaskedTokens(Objective):
    def __init__(self, masker: Masker) -> None:
        super().__init__()
        self.masker = masker

    def examples(self, indices: np.ndarray, rows: Rows, rng: np.random.Generator, progress: float) -> Examples:
        masked = self.masker.spans(np.concatenate(rows, dtype=np.int64), rng)
        inputs, labels = (_split_like(rows, joined) for joined in masked)
        return Examples(inputs, {"masked_ids": labels}, [int((row != IGNORED).sum()) for row in labels])

    def forward(self, model: nn.Module, input_ids: Tensor, position_ids: Tensor, masked_ids: Tensor) -> Tensor:
        return model(input_ids, position_ids=position_ids, labels=masked_ids, sparse_prediction=True).loss


def unigram_log_probabilities(counts: np.ndarray, masker: Masker) -> np.ndarray:
    """Token frequencies with one added to each count, and special tokens counted as never seen."""
    smoothed = counts + 1.0
    smoothed[list(masker.special_ids)] = 1
    return np.log(smoothed / smoothed.sum())


@torch.no_grad()
def masked_token_loss(
    model: nn.Module, rows: Rows, masker: Masker, unigram: np.ndarray, runtime: Runtime, budget: int | None
) -> dict[str, float]:
    """Nats per hidden token, from the model and from token frequencies, with the same tokens hidden every time."""
    hidden, answers = masker.single_tokens(np.concatenate(rows, dtype=np.int64), np.random.default_rng(0))
    inputs, labels = _split_like(rows, hidden), _split_like(rows, answers)
    nats = torch.zeros(())
    for batch in token_batches(inputs, budget or runtime.inference_tokens, runtime.rank, runtime.world_size):
        arguments = {**pack([inputs[i] for i in batch]), "labels": join([labels[i] for i in batch])}
        with runtime.autocast():
            arguments = {name: tensor.to(runtime.device) for name, tensor in arguments.items()}
            nats += model(**arguments, sparse_prediction=True, num_items_in_batch=1).loss.cpu()
    answers = answers[answers != IGNORED]
    if not len(answers):
        raise InputError("the dev set is too short to hide any token; give a larger --dev")
    return {"loss": float(runtime.total(nats)) / len(answers), "unigram_loss": float(-unigram[answers].mean())}
