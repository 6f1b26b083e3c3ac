"""Fitting the pooler to a pre-trained encoder, which is left as it is.

A token's states hold its own bases and its neighbours', but their mean over a circle does not. So the detectors learn
to name the 5-mers of each token before they are pooled. A few directions, such as GC content, would still decide every
cosine, so the projection takes the principal components and partly evens out their variances.
"""

import logging
import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..compiling import compiled
from ..data.batching import pack, token_batches
from ..data.codes import UNKNOWN
from ..data.corpus import Corpus
from ..inference.batches import run_network
from ..inference.runtime import Runtime
from ..modeling_eccdnamamba import BiMambaModel, Pooler
from .objectives import Rows
from .objectives.structure import Speller

log = logging.getLogger(__name__)

K = 5
KMERS = 4**K // 2  # one stands for its reverse complement too
_WORDS = np.arange(4**K)
_REVERSE_COMPLEMENTS = sum((3 - _WORDS // 4**place % 4) * 4 ** (K - 1 - place) for place in range(K))
_COLUMNS = np.unique(np.minimum(_WORDS, _REVERSE_COMPLEMENTS), return_inverse=True)[1]

_CIRCLES, _TOKENS = 20_000, 2_000_000  # in the sample, at most
_KEPT_NUMBERS = 2**27  # of the states that the detectors learn from
_BATCH, _EPOCHS, _LEAST_STEPS = 2048, 10, 500
_RATE = 5.0  # it is divided by the states' width
_WHITENING = 0.25  # 1 would make the variances equal, and magnify noise
_LEAST_VARIANCE = 1e-3  # as a share of the mean variance; a small sample leaves some directions with none
_LEAST_SCALE = 3e-3  # of a part; barely trained detectors vary little more than their rounding errors


def sampled(corpus: Corpus) -> list[Rows]:
    """Each strand of some of the circles, in a random order."""
    count = min(len(corpus), _CIRCLES, max(2, _TOKENS * len(corpus) // corpus.tokens))
    circles = np.random.default_rng(0).choice(len(corpus), count, replace=False)
    return [corpus.strand(strand, circles) for strand in range(corpus.strands)]


def fit_pooler(encoder: BiMambaModel, strands: list[Rows], speller: Speller, runtime: Runtime, budget: int) -> None:
    log.info(f"Fitting the pooler to {len(strands[0]):,} circles")
    encoder.config.embedding_size = KMERS
    pooler, width = Pooler(encoder.config).to(runtime.device), 2 * encoder.config.hidden_size
    rows = [strands[0][index] for index in next(token_batches(strands[0], _KEPT_NUMBERS // width))]
    states = _token_states(encoder, rows, runtime, budget)
    _fit_detectors(pooler.detectors, states, torch.cat([_kmers_of(row, speller) for row in rows]).to(states.device))
    del states

    fitted, pooler.projection = pooler.projection, nn.Linear(width + KMERS, width + KMERS, False, runtime.device)
    nn.init.eye_(pooler.projection.weight)
    encoder.pooler = pooler
    pooled = torch.stack([run_network(encoder, rows, runtime, budget) for rows in strands]).mean(0)
    weight, bias = projection(pooled, [width, KMERS], KMERS)
    fitted.load_state_dict({"weight": weight, "bias": bias})
    pooler.projection = fitted


@compiled
def kmers_around(bases: np.ndarray) -> np.ndarray:
    """The number of the k-mer around each base of a circle, or `KMERS` if it holds an unknown base."""
    n = len(bases)
    numbers, word, known = np.empty(n, np.int64), 0, 0
    for place in range(n + K - 1):
        base = bases[place % n]
        word, known = (4 * word + base) % 4**K, 0 if base == UNKNOWN else known + 1
        numbers[(place - K // 2) % n] = _COLUMNS[word] if known >= K else KMERS
    return numbers


def _kmers_of(row: np.ndarray, speller: Speller) -> Tensor:
    """(tokens, k-mers): whether one has its middle base in the token."""
    bases, lengths = speller.spelled(row)
    present = np.zeros((len(row), KMERS + 1), bool)
    present[np.repeat(np.arange(len(row)), lengths), kmers_around(speller.joined(bases, 1))[: len(bases)]] = True
    return torch.from_numpy(present[:, :KMERS])


@torch.no_grad()
def _token_states(encoder: BiMambaModel, rows: Rows, runtime: Runtime, budget: int) -> Tensor:
    """Both directions' states, side by side."""
    tiles: list[Tensor] = []
    with encoder.fusion.register_forward_pre_hook(lambda _, inputs: tiles.extend(inputs)), runtime.autocast():
        for batch in token_batches(rows, budget):
            encoder(**{name: ids.to(runtime.device) for name, ids in pack([rows[i] for i in batch]).items()})
    return torch.cat(tiles)


def _fit_detectors(detectors: nn.Linear, states: Tensor, present: Tensor) -> None:
    """A logistic regression for each k-mer."""
    nn.init.zeros_(detectors.weight)
    nn.init.constant_(detectors.bias, math.log(5 / KMERS))
    steps = max(_LEAST_STEPS, math.ceil(_EPOCHS * len(states) / _BATCH))
    size, generator = min(_BATCH, math.ceil(len(states) / 20)), torch.Generator().manual_seed(0)
    optimizer = torch.optim.Adam(detectors.parameters(), _RATE / detectors.in_features)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
    for _ in range(steps):
        batch = torch.randint(len(states), (size,), generator=generator).to(states.device)
        F.binary_cross_entropy_with_logits(detectors(states[batch]), present[batch].float(), reduction="sum").backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()


def projection(states: Tensor, parts: list[int], size: int) -> tuple[Tensor, Tensor]:
    """The weight and bias that centre (circles, width) states and partly whiten them, into `size` numbers.

    The columns are in `parts` of these widths, which are first brought to the same scale.
    """
    mean = states.double().mean(0)
    centred = states.double() - mean
    scales = torch.cat([part.square().mean().sqrt().expand(part.shape[1]) for part in centred.split(parts, 1)])
    centred /= (scales := scales.clamp(min=_LEAST_SCALE))
    variances, axes = torch.linalg.eigh(centred.T @ centred / len(states))
    variances, axes = variances.flip(0)[:size].clamp(min=_LEAST_VARIANCE), axes.T.flip(0)[:size]
    axes *= axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()  # their signs are otherwise arbitrary
    gains = variances ** (-_WHITENING / 2)
    weight = axes / scales * gains[:, None] / (variances * gains**2).sum().sqrt()  # a typical result has length 1
    return weight, -weight @ mean
