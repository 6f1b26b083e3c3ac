"""The pooler's projection, which is fitted when pre-training ends.

A few directions, such as GC content, hold most of the pooled states' variance and would decide any cosine. The
projection takes the principal components, and partly evens out their variances.
"""

import numpy as np
import torch
from torch import Tensor, nn

from ..data.batching import share
from ..data.corpus import Corpus
from ..inference.batches import gather, run_network
from ..inference.runtime import Runtime
from ..modeling_eccdnamamba import BiMambaModel, Pooler

_CIRCLES, _TOKENS = 20_000, 2_000_000  # in the sample, at most
_WHITENING = 0.25  # 1 would make the variances equal, and magnify noise
_LEAST_VARIANCE = 1e-3  # as a share of the mean variance; a small sample leaves some directions with none
_LEAST_SCALE = 3e-3  # of a part; barely trained detectors vary little more than their rounding errors
_LENGTH = 3.0  # of a typical embedding; it suits the default penalty of a logistic regression


def fit_pooler(
    encoder: BiMambaModel, detectors: nn.Linear, corpus: Corpus, runtime: Runtime, budget: int | None
) -> None:
    """Give the encoder a pooler with these detectors, and a projection that fits the corpus."""
    size = encoder.config.embedding_size = detectors.out_features
    encoder.pooler = pooler = Pooler(encoder.config)
    pooler.detectors.load_state_dict(detectors.state_dict())
    fitted, pooler.projection = pooler.projection, nn.Linear(*2 * [detectors.in_features + size], bias=False)
    nn.init.eye_(pooler.projection.weight)
    pooler.to(runtime.device)

    count = min(len(corpus), _CIRCLES, max(2, _TOKENS * len(corpus) // corpus.tokens))
    sample = np.sort(np.random.default_rng(0).choice(len(corpus), count, replace=False))
    strands = [corpus.strand(strand, sample) for strand in range(corpus.strands)]
    own = share([len(row) for row in strands[0]], runtime.rank, runtime.world_size)
    states = torch.stack([run_network(encoder, [rows[i] for i in own], runtime, budget) for rows in strands]).mean(0)
    weight, bias = projection(gather(states, own, count, runtime), [detectors.in_features, size], size)
    fitted.load_state_dict({"weight": weight, "bias": bias})
    pooler.projection = fitted.to(runtime.device)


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
    weight = axes / scales * gains[:, None] * _LENGTH / (variances * gains**2).sum().sqrt()
    return weight, -weight @ mean
