"""What pre-training asks of a model: masked tokens, and if wanted, the structure of each circle too.

Hairpins and exact composition both tell real circles from other DNA. A model trained on masked tokens alone shows
little of either, and one label a circle is slow to teach them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.modeling_outputs import MaskedLMOutput

from ..data.corpus import Corpus
from ..data.masking import IGNORED, Masker
from ..data.structure import CIRCLE_SHARES, TOKEN_TARGETS, Structure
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
    """Half the circles are masked, and all give their structure, whose squared error counts `weight` times.

    A token's label is a row of numbers: the masked token, its own targets, and its circle's. The loss is a mean over
    tokens, so it does not depend on how a step is cut into batches.
    """

    def __init__(self, masker: Masker, structure: Structure, corpus: Corpus, weight: float) -> None:
        super().__init__(masker)
        self.structure, self.weight = structure, weight
        indices = np.unique(np.linspace(0, len(corpus) - 1, _SAMPLE, dtype=int)).tolist()
        tokens, circles = zip(*map(structure, corpus.rows(indices, [0] * len(indices))), strict=True)
        samples = np.concatenate(tokens), np.stack(circles)
        self.mean = np.concatenate([sample.mean(0) for sample in samples])
        deviation = np.concatenate([sample.std(0) for sample in samples])
        self.deviation = np.where(deviation > 1e-4, deviation, 1)

    def __call__(self, indices: np.ndarray, rows: Rows, rng: np.random.Generator) -> tuple[Rows, Rows]:
        half = (len(rows) + 1) // 2
        masked, answers = super().__call__(indices[:half], rows[:half], rng)
        inputs, answers = masked + rows[half:], answers + [np.full(len(row), IGNORED) for row in rows[half:]]
        labels = []
        for row, answer in zip(inputs, answers, strict=True):
            tokens, circle = self.structure(row)
            targets = (np.hstack([tokens, np.tile(circle, (len(row), 1))]) - self.mean) / self.deviation
            labels.append(np.hstack([answer[:, None], targets], dtype=np.float32))
        return inputs, labels

    @contextmanager
    def teaching(self, model: Any) -> Iterator[None]:
        """The linear heads for structure are dropped afterwards, which leaves an ordinary masked language model."""
        width, plain = model.config.hidden_size, model.forward
        heads = nn.ModuleList([nn.Linear(width, TOKEN_TARGETS), nn.Linear(width, len(CIRCLE_SHARES))])
        for parameter in heads.parameters():
            nn.init.zeros_(parameter)

        def forward(input_ids: Tensor, position_ids: Tensor, labels: Tensor, **options: Any) -> MaskedLMOutput:
            if not labels.is_floating_point():  # dev is scored on masked tokens alone
                return plain(input_ids, position_ids=position_ids, labels=labels, **options)
            outputs = model.backbone(input_ids, position_ids=position_ids)
            states, masked = outputs.last_hidden_state[0], labels[:, 0] != IGNORED
            answers, of_tokens, of_circles = labels.split([1, TOKEN_TARGETS, len(CIRCLE_SHARES)], dim=1)
            nats = F.cross_entropy(model.lm_head(states[masked]).float(), answers[masked, 0].long(), reduction="sum")
            tokens = (heads[0](states) - of_tokens).square().mean(1).sum()
            errors = (heads[1](outputs.pooler_output) - of_circles[position_ids[0] == 0]).square().sum(0)
            circles = _CIRCLE_TOKENS * (errors * errors.new_tensor(CIRCLE_SHARES)).sum()
            loss: Any = (nats / (self.masker.rate / 2) + self.weight * (tokens + circles)) / len(states)
            return MaskedLMOutput(loss=loss)

        model.structure_heads, model.forward = heads.to(model.device), forward
        yield
        del model.structure_heads, model.forward
