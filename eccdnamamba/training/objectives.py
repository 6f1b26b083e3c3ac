"""What pre-training asks of a model: masked tokens, and if wanted, the structure of each circle too.

Hairpins and exact composition both tell real circles from other DNA. A model trained on masked tokens alone shows
little of either, and one label a circle is slow to teach them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.modeling_outputs import MaskedLMOutput

from ..data.corpus import Corpus
from ..data.masking import IGNORED, Masker
from ..data.structure import Targets
from .steps import Rows

_SAMPLE = 1000  # circles whose targets give the scale of each
_CIRCLE_TOKENS = 30  # a circle's own targets weigh as much as those of this many tokens


def split_like(rows: Rows, joined: np.ndarray) -> Rows:
    return np.split(joined, np.cumsum([len(row) for row in rows[:-1]], dtype=int))


class MaskedSpans:
    def __init__(self, masker: Masker) -> None:
        self.masker = masker

    def __call__(self, indices: np.ndarray, rows: Rows, rng: np.random.Generator) -> tuple[Rows, Rows]:
        inputs, labels = self.masker.spans(np.concatenate(rows, dtype=np.int64), rng)
        return split_like(rows, inputs), split_like(rows, labels)

    @contextmanager
    def teaching(self, model: Any) -> Iterator[None]:
        """Within the block, the model's loss is this objective's."""
        yield


class SpansAndStructure(MaskedSpans):
    """Half the circles are masked, and all give the targets of each lesson, whose squared error counts its weight.

    A token's label is a row of numbers: the masked token, its own targets, and its circle's. The loss is a mean over
    tokens, so it does not depend on how a step is cut into batches.
    """

    def __init__(self, masker: Masker, lessons: dict[Targets, float], corpus: Corpus) -> None:
        super().__init__(masker)
        self.lessons = lessons
        self.token_weights = np.concatenate(
            [np.full(t.per_token, weight / t.per_token) for t, weight in lessons.items()]
        )
        self.circle_weights = np.concatenate([_CIRCLE_TOKENS * weight * t.weights for t, weight in lessons.items()])
        indices = np.unique(np.linspace(0, len(corpus) - 1, _SAMPLE, dtype=int)).tolist()
        tokens, circles = zip(*map(self.targets, corpus.rows(indices, [0] * len(indices))), strict=True)
        samples = np.concatenate(tokens), np.stack(circles)
        self.mean = np.concatenate([sample.mean(0) for sample in samples])
        deviation = np.concatenate([sample.std(0) for sample in samples])
        self.deviation = np.where(deviation > 1e-4, deviation, 1)

    def targets(self, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tokens, circle = zip(*(lesson(row) for lesson in self.lessons), strict=True)
        return np.hstack(tokens), np.hstack(circle)

    def __call__(self, indices: np.ndarray, rows: Rows, rng: np.random.Generator) -> tuple[Rows, Rows]:
        half = (len(rows) + 1) // 2
        masked, answers = super().__call__(indices[:half], rows[:half], rng)
        inputs, answers = masked + rows[half:], answers + [np.full(len(row), IGNORED) for row in rows[half:]]
        labels = []
        for row, answer in zip(inputs, answers, strict=True):
            tokens, circle = self.targets(row)
            targets = (np.hstack([tokens, np.tile(circle, (len(row), 1))]) - self.mean) / self.deviation
            labels.append(np.hstack([answer[:, None], targets], dtype=np.float32))
        return inputs, labels

    @contextmanager
    def teaching(self, model: Any) -> Iterator[None]:
        """The linear heads for structure are dropped afterwards, which leaves an ordinary masked language model."""
        width, plain = model.config.hidden_size, model.forward
        counts = len(self.token_weights), len(self.circle_weights)
        heads = nn.ModuleList(nn.Linear(width, count) for count in counts)
        for parameter in heads.parameters():
            nn.init.zeros_(parameter)

        def forward(input_ids: Tensor, position_ids: Tensor, labels: Tensor, **options: Any) -> MaskedLMOutput:
            if not labels.is_floating_point():  # dev is scored on masked tokens alone
                return plain(input_ids, position_ids=position_ids, labels=labels, **options)
            outputs = model.backbone(input_ids, position_ids=position_ids)
            states, masked = outputs.last_hidden_state[0], labels[:, 0] != IGNORED
            answers, of_tokens, of_circles = labels.split([1, *counts], dim=1)
            nats = F.cross_entropy(model.lm_head(states[masked]).float(), answers[masked, 0].long(), reduction="sum")
            tokens = (heads[0](states) - of_tokens).square().sum(0)
            circles = (heads[1](outputs.pooler_output) - of_circles[position_ids[0] == 0]).square().sum(0)
            errors = torch.cat([tokens, circles]) * tokens.new_tensor(np.r_[self.token_weights, self.circle_weights])
            loss: Any = (nats / (self.masker.rate / 2) + errors.sum()) / len(states)
            return MaskedLMOutput(loss=loss)

        model.structure_heads, model.forward = heads.to(model.device), forward
        yield
        del model.structure_heads, model.forward
