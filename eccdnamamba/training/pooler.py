"""The projection from every layer's pooled states to an embedding, fitted when pre-training ends.

A few directions, such as GC content, hold most of the states' variance and would decide any cosine. The projection
takes the principal components, and evens out their variances.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from ..data.batching import share
from ..data.corpus import Corpus
from ..inference.batches import gather, run_network
from ..inference.runtime import Runtime
from ..modeling_eccdnamamba import BiMambaModel, Pooler

_CIRCLES, _TOKENS = 20_000, 2_000_000  # in the sample, at most
_WHITENING = 0.5  # 1 would make the variances equal, and magnify noise
_LEAST_VARIANCE = 1e-3  # as a share of the mean variance; a small sample leaves some directions with none
_LENGTH = 3.0  # of a typical embedding; it suits the default penalty of a logistic regression


@contextmanager
def fitted_pooler(encoder: BiMambaModel, corpus: Corpus, runtime: Runtime, budget: int | None) -> Iterator[None]:
    """Within the block, `pooler_output` is not projected. After it, the projection fits the corpus."""
    encoder.pooler = nn.Identity()
    yield
    count = min(len(corpus), _CIRCLES, max(2, _TOKENS * len(corpus) // corpus.tokens))
    sample = np.sort(np.random.default_rng(0).choice(len(corpus), count, replace=False))
    strands = [corpus.strand(strand, sample) for strand in range(corpus.strands)]
    own = share([len(row) for row in strands[0]], runtime.rank, runtime.world_size)
    states = torch.stack([run_network(encoder, [rows[i] for i in own], runtime, budget) for rows in strands]).mean(0)
    config = encoder.config
    weight, bias = projection(gather(states, own, count, runtime), config.hidden_size, config.embedding_size)
    encoder.pooler = Pooler(config.summary_size, config.embedding_size, device=runtime.device)
    encoder.pooler.load_state_dict({"weight": weight, "bias": bias})


def projection(states: Tensor, width: int, size: int) -> tuple[Tensor, Tensor]:
    """The weight and bias that centre (circles, layers * width) states and partly whiten them, into `size` numbers."""
    mean = states.double().mean(0)
    centred = states.double() - mean
    # Later layers have larger states, so each layer is first brought to the same scale.
    scales = centred.square().mean(0).view(-1, width).mean(1).sqrt().clamp(min=1e-6).repeat_interleave(width)
    centred /= scales
    variances, axes = torch.linalg.eigh(centred.T @ centred / len(states))
    variances, axes = variances.flip(0)[:size].clamp(min=_LEAST_VARIANCE), axes.T.flip(0)[:size]
    axes *= axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()  # their signs are otherwise arbitrary
    gains = variances ** (-_WHITENING / 2)
    weight = axes / scales * gains[:, None] * _LENGTH / (variances * gains**2).sum().sqrt()
    return weight, -weight @ mean
