"""One class or value for each circle."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from .base import Examples, Objective, Rows


def task_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    outputs = outputs.float()
    return F.mse_loss(outputs[:, 0], targets.float()) if outputs.shape[1] == 1 else F.cross_entropy(outputs, targets)


class Supervised(Objective):
    def __init__(self, targets: np.ndarray) -> None:
        super().__init__()
        self.targets = targets

    def examples(self, indices: np.ndarray, rows: Rows, rng: np.random.Generator, progress: float) -> Examples:
        return Examples(rows, {"targets": list(self.targets[indices, None])}, [1] * len(rows))

    def forward(self, model: nn.Module, input_ids: Tensor, position_ids: Tensor, targets: Tensor) -> Tensor:
        return task_loss(model(input_ids=input_ids, position_ids=position_ids).logits, targets)
