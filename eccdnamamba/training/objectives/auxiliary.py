"""Masked tokens, with auxiliary losses on targets that are computed from each circle's sequence.

Hairpins and exact composition both tell real circles from other DNA. A model trained on masked tokens alone shows
little of either, and one label per circle is slow to teach them.
"""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...data.corpus import Corpus
from .base import Examples, Objective, Rows
from .masked_tokens import MaskedTokens
from .masking import IGNORED, Masker
from .structure import Targets

_SAMPLE = 1000  # circles from which each target's mean and deviation are estimated
_CIRCLE_TOKENS = 30  # a circle's own targets weigh as much as those of this many tokens


class _Standardiser:
    def __init__(self, sample: np.ndarray) -> None:
        self.mean, deviation = sample.mean(0).astype(float), sample.std(0).astype(float)
        self.deviation = np.where(deviation > 1e-4, deviation, 1)

    def __call__(self, targets: np.ndarray) -> np.ndarray:
        return ((np.atleast_2d(targets) - self.mean) / self.deviation).astype(np.float32)


def _masked_share(strength: Any) -> Any:
    return 1 - strength / 2


class MaskedTokensWithAuxiliary(Objective):
    """Half the circles are masked. On all of them, linear heads predict the targets, each kind at its own weight.

    Over the first `ramp` of the run, the weights rise from 0, and the share of circles that are masked falls from 1.
    The loss is a mean over tokens, so it does not depend on how a step is cut into batches.
    """

    slow_examples = True

    def __init__(
        self, masker: Masker, weights: dict[Targets, float], corpus: Corpus, width: int, ramp: float | None
    ) -> None:
        super().__init__()
        self.masked_tokens, self.kinds, self.ramp = MaskedTokens(masker), list(weights), ramp
        by_token = [np.full(kind.per_token, weight / kind.per_token) for kind, weight in weights.items()]
        by_circle = [_CIRCLE_TOKENS * weight * kind.weights for kind, weight in weights.items()]
        self.error_weights = np.concatenate(by_token + by_circle)
        indices = np.unique(np.linspace(0, len(corpus) - 1, _SAMPLE, dtype=int)).tolist()
        tokens, circles = zip(*map(self._targets, corpus.rows(indices, [0] * len(indices))), strict=True)
        self.token_scale, self.circle_scale = _Standardiser(np.concatenate(tokens)), _Standardiser(np.stack(circles))
        self.structure_heads = nn.ModuleList(nn.Linear(width, sample.shape[-1]) for sample in (tokens[0], circles[0]))
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def _targets(self, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tokens, circle = zip(*(kind(row) for kind in self.kinds), strict=True)
        return np.hstack(tokens), np.hstack(circle)

    def examples(self, indices: np.ndarray, rows: Rows, rng: np.random.Generator, progress: float) -> Examples:
        strength = min(1.0, progress / self.ramp) if self.ramp else 1.0
        count = math.ceil(len(rows) * _masked_share(strength))
        masked = self.masked_tokens.examples(indices[:count], rows[:count], rng, progress)
        inputs = masked.input_ids + rows[count:]
        tokens, circles = zip(*map(self._targets, inputs), strict=True)
        labels = {
            "masked_ids": masked.labels["masked_ids"] + [np.full(len(row), IGNORED) for row in rows[count:]],
            "token_targets": [*map(self.token_scale, tokens)],
            "circle_targets": [*map(self.circle_scale, circles)],
            "strengths": [np.full(1, strength, np.float32)] * len(rows),
        }
        return Examples(inputs, labels, [len(row) for row in inputs])

    def forward(
        self,
        model: Any,
        input_ids: Tensor,
        position_ids: Tensor,
        masked_ids: Tensor,
        token_targets: Tensor,
        circle_targets: Tensor,
        strengths: Tensor,
    ) -> Tensor:
        outputs, (token_head, circle_head) = model.backbone(input_ids, position_ids=position_ids), self.structure_heads
        states, masked = outputs.last_hidden_state[0], masked_ids != IGNORED
        nats = F.cross_entropy(model.lm_head(states[masked]).float(), masked_ids[masked], reduction="sum")
        token_errors = (token_head(states) - token_targets).square().sum(0)
        circle_errors = (circle_head(outputs.pooler_output) - circle_targets).square().sum(0)
        errors = torch.cat([token_errors, circle_errors]) * token_errors.new_tensor(self.error_weights)
        rate = self.masked_tokens.masker.rate * _masked_share(strengths[0])
        return (nats / rate + strengths[0] * errors.sum()) / len(states)
