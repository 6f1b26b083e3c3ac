"""Integrated gradients (Sundararajan et al. 2017), from a circle of `[MASK]` tokens to the real one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.tokens import StrandEncoder, strands_of
from ..io import Circle, reverse_complement
from .activations import recomputing, tokens_that_fit
from .classes import class_names, predicted_classes
from .runtime import Runtime

_FIRST_STEPS, _MOST_STEPS = 8, 512
TOLERANCE = 0.02  # of the score's change, or of one unit if that is more


@dataclass
class Explanation:
    """`attributions` has a number for each base. They sum to `score - baseline_score`, apart from `error`.

    The score is the logit of the `target` class minus the mean of the others (for two classes, its log-odds), or a
    regression's value. `label` is the predicted class.
    """

    circle: Circle
    label: str
    target: str
    score: float
    baseline_score: float
    steps: int
    attributions: np.ndarray

    @property
    def error(self) -> float:
        return float(self.attributions.sum()) - (self.score - self.baseline_score)


class _Path:
    """One strand's straight line from the baseline. The model wraps it, so a tail's gradient falls on its source."""

    def __init__(self, attributor: "Attributor", text: str) -> None:
        self.network, self.runtime, self.budget = attributor.network, attributor.runtime, attributor.budget
        encoding = attributor.encoder.backend.encode(text)
        self.widths = np.diff(encoding.offsets[1:])[:, 0]
        ids = torch.tensor(encoding.ids, device=self.runtime.device)
        masked = torch.full_like(ids, attributor.encoder.tokenizer.mask_token_id)
        masked[0] = ids[0]
        self.start, end = map(self.network.get_input_embeddings(), (masked, ids))
        self.change = end - self.start

    def _logits(self, points: Tensor) -> Tensor:
        positions = torch.arange(points.shape[1], device=points.device).repeat(len(points))
        with self.runtime.autocast():
            return self.network(inputs_embeds=points.flatten(0, 1)[None], position_ids=positions[None]).logits

    def _points(self, fractions: Tensor) -> Tensor:
        return self.start + fractions.to(self.start)[:, None, None] * self.change

    @torch.no_grad()
    def ends(self) -> np.ndarray:
        """The logits of the baseline and of the circle."""
        return self._logits(self._points(torch.tensor([0, 1]))).cpu().double().numpy()

    @torch.enable_grad()
    def slopes(self, fractions: np.ndarray, weights: np.ndarray, contrast: np.ndarray) -> np.ndarray:
        """For each base, the weighted sum of the score's slope along the path. A token's bases share it equally."""
        fitting = tokens_that_fit(self.network, self.runtime, every_block=True)
        total, at_once = torch.zeros(len(self.start)), max(1, min(self.budget, fitting // 2) // len(self.start))
        for part, part_weights in zip(*(torch.tensor(x).split(at_once) for x in (fractions, weights)), strict=True):
            points = self._points(part).requires_grad_()
            with recomputing(self.network, len(self.start) > fitting):
                scores = self._logits(points).float() @ points.new_tensor(contrast)
                (gradient,) = torch.autograd.grad(scores @ part_weights.to(scores), points)
            total += (gradient.sum(0) * self.change).sum(1).cpu()
        return np.repeat(total[1:].double().numpy() / self.widths, self.widths)


class Attributor:
    def __init__(self, network: Any, encoder: StrandEncoder, runtime: Runtime, budget: int | None) -> None:
        self.network, self.encoder, self.budget = network, encoder, budget or runtime.inference_tokens
        # In bfloat16 the rounding error alone would be larger than the tolerance.
        self.runtime = replace(runtime, dtype=runtime.dtype or "float32")

    def explanations(self, circles: Iterable[Circle], target: int | None, steps: int | None) -> Iterator[Explanation]:
        return (self.explain(circle, target, steps) for circle in circles)

    def explain(self, circle: Circle, target: int | None, steps: int | None) -> Explanation:
        """Without `steps`, the trapezoid rule's steps are doubled until the attributions add up."""
        config = self.network.config
        texts = [strand[0] for strand in strands_of([circle.sequence], self.encoder.stranded, self.encoder.cut)]
        paths = [_Path(self, text) for text in texts]
        ends = np.mean([path.ends() for path in paths], axis=0)
        label = int(predicted_classes(ends[1:], config.class_weights)[0])
        target = label if target is None else target
        contrast = np.where(np.arange(config.num_labels) == target, 1, -1 / max(1, config.num_labels - 1))
        baseline_score, score = (ends @ contrast).tolist()

        def integral(fractions: np.ndarray, weights: np.ndarray) -> np.ndarray:
            strands = [path.slopes(fractions, weights, contrast) for path in paths]
            return np.mean([strands[0], *(other[::-1] for other in strands[1:])], axis=0)

        count = steps or _FIRST_STEPS
        values = integral(np.linspace(0, 1, count + 1), np.r_[0.5, np.ones(count - 1), 0.5] / count)
        change, allowed = score - baseline_score, TOLERANCE * max(1, abs(score - baseline_score))
        while not steps and count < _MOST_STEPS and abs(values.sum() - change) > allowed:
            values = (values + integral((np.arange(count) + 0.5) / count, np.full(count, 1 / count))) / 2
            count *= 2
        names, values = class_names(config), _as_given(values, texts[0], circle.sequence)
        return Explanation(circle, names[label], names[target], score, baseline_score, count, values)


def _as_given(values: np.ndarray, text: str, sequence: str) -> np.ndarray:
    """Values along `text`, which is a rotation of either strand of `sequence`, in the order of `sequence`."""
    if (shift := (sequence * 2).find(text)) < 0:
        shift, values = (sequence * 2).find(reverse_complement(text)), values[::-1]
    return np.roll(values, shift)
