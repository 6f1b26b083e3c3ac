"""The paper's small comparison networks, on one-hot bases of a fixed length."""

from collections.abc import Callable, Sequence
from copy import deepcopy

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eccdnamamba import BiMambaConfig, BiMambaModel, Circle
from eccdnamamba.data.codes import UNKNOWN, base_codes
from eccdnamamba.evaluation.metrics import label_scores

Split = tuple[Tensor, Tensor]  # base codes (circles, length), and classes

_BATCH = 32


def encode(circles: Sequence[Circle], length: int, laps: int = 1) -> Split:
    """Each circle, `laps` times over, cut or padded to `length`."""
    text = "".join((circle.sequence[:length] * laps)[:length].ljust(length, "N") for circle in circles)
    codes = base_codes(text).reshape(len(circles), length)
    classes = np.unique([str(circle.label) for circle in circles], return_inverse=True)[1]
    return torch.from_numpy(codes), torch.from_numpy(classes)


class _ChannelsFirst(nn.Module):
    def forward(self, bases: Tensor) -> Tensor:
        return bases.transpose(1, 2)


def cnn(length: int) -> nn.Module:
    """Appendix A.1's: two convolutions, max pooling and a dense layer."""
    convolutions = [nn.Conv1d(4, 16, 3), nn.ReLU(), nn.Dropout(0.1), nn.Conv1d(16, 16, 3), nn.ReLU(), nn.Dropout(0.1)]
    head = [nn.Flatten(), nn.Linear(16 * ((length - 4) // 2), 100), nn.ReLU(), nn.Linear(100, 2)]
    return nn.Sequential(_ChannelsFirst(), *convolutions, nn.MaxPool1d(2), *head)


def mlp(length: int) -> nn.Module:
    shapes = [(4 * length, 512, 0.3), (512, 256, 0.2), (256, 100, 0.1)]
    layers = [part for ins, outs, rate in shapes for part in (nn.Linear(ins, outs), nn.ReLU(), nn.Dropout(rate))]
    return nn.Sequential(nn.Flatten(), *layers, nn.Linear(100, 2))


class Mamba(nn.Module):
    """Appendix A.1's shape, with one Mamba-2 layer in each direction where the paper has one Mamba layer."""

    def __init__(self, length: int) -> None:
        super().__init__()
        shape = {"hidden_size": 64, "num_hidden_layers": 1, "state_size": 16}
        self.encoder = BiMambaModel(BiMambaConfig.from_preset("small", topology="linear", **shape))
        self.projection = nn.Linear(4, 64)
        self.head = nn.Sequential(nn.Linear(64, 100), nn.ReLU(), nn.Dropout(0.1), nn.Linear(100, 2))

    def forward(self, bases: Tensor) -> Tensor:
        inputs = {"inputs_embeds": self.projection(bases), "attention_mask": bases.any(2)}
        return self.head(self.encoder(**inputs, pooled_only=True).pooler_output)


def _logits(network: nn.Module, codes: Tensor) -> Tensor:
    return network(torch.eye(UNKNOWN + 1, UNKNOWN)[codes.long()])


@torch.no_grad()
def _scores(network: nn.Module, split: Split) -> dict[str, float]:
    logits = torch.cat([_logits(network.eval(), codes) for codes in split[0].split(8 * _BATCH)])
    return label_scores(logits.argmax(1).numpy(), split[1].numpy())


def train_and_score(
    build: Callable[[int], nn.Module], train: Split, dev: Split | None, test: Split, epochs: int, rate: float, seed: int
) -> dict[str, float]:
    """The test scores of the epoch with the best dev macro-F1, or without `dev`, of the last."""
    torch.manual_seed(seed)
    network = build(train[0].shape[1])
    optimizer = torch.optim.Adam(network.parameters(), rate, weight_decay=1e-4, fused=True)
    best, best_f1 = network, -1.0
    for _ in range(epochs):
        for batch in torch.randperm(len(train[0])).split(_BATCH):
            F.cross_entropy(_logits(network.train(), train[0][batch]), train[1][batch]).backward()
            optimizer.step()
            optimizer.zero_grad()
        if dev and (f1 := _scores(network, dev)["f1"]) > best_f1:
            best, best_f1 = deepcopy(network), f1
    return _scores(best, test)
