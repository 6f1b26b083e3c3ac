"""Integrated gradients (Sundararajan et al. 2017), from a few baselines to the real circle."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.tokens import StrandEncoder
from ..io import Circle, reverse_complement
from ..prediction_eccdnamamba import predicted_classes
from ..strands_eccdnamamba import strands_of
from ..tokenization_eccdnamamba import NORMAL_LETTERS
from .activations import recomputing, tokens_that_fit
from .batches import run_network
from .classes import class_names
from .references import MASKS, References, neutral_references
from .runtime import Runtime

_FIRST_STEPS, _MOST_STEPS = 4, 512
TOLERANCE = 0.05  # of the score's change, or of one unit if that is more


@dataclass
class Explanation:
    """`attributions` has a number for each base. They sum to `score - baseline_score`, apart from `error`.

    The score is the logit of the `target` class minus the mean of the others (for two classes, its log-odds), or a
    regression's value. `label` is the predicted class, and `probability` is that class's. `baseline` says what the
    circle was compared with, and `neutral` whether the classifier is undecided on that.
    """

    circle: Circle
    label: str
    target: str
    score: float
    baseline_score: float
    steps: int
    attributions: np.ndarray
    probability: float | None = None
    baseline: str = MASKS
    neutral: bool = False

    @property
    def error(self) -> float:
        return float(self.attributions.sum()) - (self.score - self.baseline_score)


class _Strand:
    """One strand's tokens. The model wraps them, so a tail's gradient falls on its source."""

    def __init__(self, attributor: "Attributor", text: str, is_reverse: bool) -> None:
        self.network, self.runtime, self.budget = attributor.network, attributor.runtime, attributor.budget
        self.encoder, self.is_reverse = attributor.encoder, is_reverse
        encoding = self._encoded(text)
        self.ids, self.widths = np.array(encoding.ids, np.int32), np.diff(encoding.offsets[1:])[:, 0]

    def row(self, baseline: str | None) -> np.ndarray:
        """This strand of a baseline, or masks. It is cut, or goes round again, to have as many tokens as the circle."""
        tokens, way = [self.encoder.tokenizer.mask_token_id], -1 if self.is_reverse else 1
        if baseline is not None:
            tokens = self._encoded(reverse_complement(baseline) if self.is_reverse else baseline).ids[1:]
        return np.r_[self.ids[:1], np.resize(tokens[::way], len(self.widths))[::way]].astype(np.int32)

    def _encoded(self, text: str) -> Any:
        return self.encoder.backend.encode(text.translate(NORMAL_LETTERS))

    def _embedded(self, ids: np.ndarray) -> Tensor:
        return self.network.get_input_embeddings()(torch.from_numpy(ids).to(self.runtime.device))

    def _logits(self, points: Tensor) -> Tensor:
        positions = torch.arange(points.shape[1], device=points.device).repeat(len(points))
        with self.runtime.autocast():
            return self.network(inputs_embeds=points.flatten(0, 1)[None], position_ids=positions[None]).logits

    @torch.enable_grad()
    def slopes(
        self, starts: np.ndarray, fractions: np.ndarray, weights: np.ndarray, contrast: np.ndarray
    ) -> np.ndarray:
        """For each base, the weighted sum of the score's slopes along the lines from `starts` to the circle.

        `weights` is (starts, fractions). A token's bases share its sum equally.
        """
        fitting, count = tokens_that_fit(self.network, self.runtime, every_block=True), len(self.ids)
        total, at_once = torch.zeros(count), max(1, min(self.budget, fitting // 2) // count)
        end = self._embedded(self.ids)
        for first in range(0, weights.size, at_once):
            lines, places = np.divmod(np.arange(first, min(first + at_once, weights.size)), len(fractions))
            change = end - self._embedded(starts[lines])
            points = (end - end.new_tensor(1 - fractions[places])[:, None, None] * change).requires_grad_()
            with recomputing(self.network, count > fitting):
                scores = self._logits(points).float() @ points.new_tensor(contrast)
                (gradient,) = torch.autograd.grad(scores @ scores.new_tensor(weights[lines, places]), points)
            total += (gradient * change).sum((0, 2)).cpu()
        return np.repeat(total[1:].double().numpy() / self.widths, self.widths)


class Attributor:
    def __init__(
        self, network: Any, encoder: StrandEncoder, runtime: Runtime, budget: int | None, baseline: str = "neutral"
    ) -> None:
        self.network, self.encoder, self.budget = network, encoder, budget or runtime.inference_tokens
        self.from_masks = baseline == "mask"
        # In bfloat16 the rounding error alone would be larger than the tolerance.
        self.runtime = replace(runtime, dtype=runtime.dtype or "float32")

    def explanations(self, circles: Iterable[Circle], target: int | None, steps: int | None) -> Iterator[Explanation]:
        return (self.explain(circle, target, steps) for circle in circles)

    def explain(self, circle: Circle, target: int | None, steps: int | None) -> Explanation:
        config = self.network.config
        self.runtime.announce(config)
        # Sorted, so that a circle gets the same baselines whichever strand was given.
        texts = sorted(strand[0] for strand in strands_of([circle.sequence], self.encoder.stranded, self.encoder.cut))
        strands = [_Strand(self, text, index > 0) for index, text in enumerate(texts)]
        logits = self._logits([strand.ids[None] for strand in strands])
        label = int(predicted_classes(logits, config.class_weights)[0])
        target = label if target is None else target
        contrast = np.where(np.arange(config.num_labels) == target, 1, -1 / max(1, config.num_labels - 1))

        references = self._references(texts[0], strands, contrast)
        starts = [np.array([strand.row(text) for text in references.texts]) for strand in strands]
        score, start = float(logits[0] @ contrast), float(references.weights @ self._logits(starts) @ contrast)
        values, count = _integral(strands, starts, references.weights, contrast, score - start, steps)

        names, values = class_names(config), _as_given(values, texts[0], circle.sequence)
        probability = float(torch.from_numpy(logits[0]).softmax(0)[label]) if len(names) > 1 else None
        about = probability, references.kind, references.neutral
        return Explanation(circle, names[label], names[target], score, start, count, values, *about)

    def _logits(self, rows_by_strand: list[np.ndarray]) -> np.ndarray:
        """The mean over the strands, for each row."""
        rows = [row for strand in rows_by_strand for row in strand]
        logits = run_network(self.network, rows, self.runtime, self.budget)
        return logits.unflatten(0, (len(rows_by_strand), -1)).double().mean(0).numpy()

    def _references(self, text: str, strands: list[_Strand], contrast: np.ndarray) -> References:
        if self.from_masks:
            return References([None], np.ones(1), MASKS, False)

        def scores_of(texts: list[str]) -> np.ndarray:
            return self._logits([np.array([*map(strand.row, texts)]) for strand in strands]) @ contrast

        # Class weights move the point at which the prediction changes.
        weights = self.network.config.class_weights or np.ones(len(contrast))
        return neutral_references(text, scores_of, -np.log(weights) @ contrast if len(contrast) > 1 else None)


def _integral(
    strands: list[_Strand],
    starts: list[np.ndarray],
    shares: np.ndarray,
    contrast: np.ndarray,
    change: float,
    steps: int | None,
) -> tuple[np.ndarray, int]:
    """The trapezoid rule. Without `steps`, they are doubled until the attributions add up to `change`."""

    def total(fractions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        own = (
            s.slopes(rows, fractions, np.outer(shares, weights), contrast)
            for s, rows in zip(strands, starts, strict=True)
        )
        return np.mean([values[::-1] if index else values for index, values in enumerate(own)], axis=0)

    count = steps or _FIRST_STEPS
    values = total(np.linspace(0, 1, count + 1), np.r_[0.5, np.ones(count - 1), 0.5] / count)
    while not steps and count < _MOST_STEPS and abs(values.sum() - change) > TOLERANCE * max(1, abs(change)):
        values = (values + total((np.arange(count) + 0.5) / count, np.full(count, 1 / count))) / 2
        count *= 2
    return values, count


def _as_given(values: np.ndarray, text: str, sequence: str) -> np.ndarray:
    """Values along `text`, which is a rotation of either strand of `sequence`, in the order of `sequence`."""
    if (shift := (sequence * 2).find(text)) < 0:
        shift, values = (sequence * 2).find(reverse_complement(text)), values[::-1]
    return np.roll(values, shift)
