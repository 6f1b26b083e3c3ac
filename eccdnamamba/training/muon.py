"""The Muon optimiser (Jordan et al. 2024) for the blocks' projections, with AdamW for all other weights.

torch's own Muon has no place for the other weights, and works in bfloat16, which most CPUs multiply very slowly.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_ITERATIONS, _POLYNOMIAL = 5, (3.4445, -4.7750, 2.0315)
_ADAMW_RMS = 0.2  # of a typical update, so that one learning rate suits both optimisers (Liu et al. 2025)


def orthogonalised(matrices: Tensor) -> Tensor:
    """(count, rows, columns) with the same singular vectors, and singular values near 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    (a, b, c), x = _POLYNOMIAL, matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.AdamW):
    """A parameter group with `orthogonal` set takes Nesterov's momentum, orthogonalised, in place of AdamW's update."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            if group.get("orthogonal"):
                self._step_orthogonally(group)
        return super().step(closure)

    def _step_orthogonally(self, group: dict[str, Any]) -> None:
        by_shape = defaultdict(list)
        for weight in group["params"]:
            by_shape[weight.shape].append(weight)
        for shape, weights in by_shape.items():
            size = group["lr"] * _ADAMW_RMS * max(shape) ** 0.5
            updates = orthogonalised(torch.stack([*map(self._take_direction, weights)]))
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=size)

    def _take_direction(self, weight: Any) -> Tensor:
        """The gradient is removed, so that AdamW passes this weight by."""
        gradient, weight.grad = weight.grad, None
        if not (state := self.state[weight]):  # AdamW expects a `step` in every state that it loads
            state.update(momentum=torch.zeros_like(weight), step=torch.zeros(()))
        return gradient.lerp_(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
