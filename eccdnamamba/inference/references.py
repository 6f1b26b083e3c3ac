"""The baselines that attributions start from: random sequences on which the classifier is undecided."""

import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

SHUFFLES, RANDOM_DNA, MASKS = "shuffles", "random DNA", "masks"
_CANDIDATES, _KEPT_A_SIDE = 12, 2
_GC_RANGE = (0.25, 0.75)


class References(NamedTuple):
    """Sequences with weights that sum to 1. They are `neutral` if their weighted mean score is the one asked for."""

    texts: Sequence[str | None]  # None stands for a row of masks
    weights: np.ndarray
    kind: str
    neutral: bool


def neutral_references(text: str, scores_of: Callable[[list[str]], np.ndarray], neutral: float | None) -> References:
    """The shuffles of `text` that score nearest to `neutral`, from either side. The same text gets the same ones.

    Where composition decides the prediction, the shuffles all lie on one side, so random DNA of other GC contents is
    drawn too. A regression has no `neutral` score, and gets the middle of that DNA's.
    """
    rng, letters = np.random.default_rng(zlib.crc32(text.encode())), np.frombuffer(text.encode(), np.uint8)
    shuffles = [] if neutral is None else [rng.permutation(letters).tobytes().decode() for _ in range(_CANDIDATES)]
    texts, scores = shuffles, scores_of(shuffles) if shuffles else np.empty(0)
    if neutral is None or min((scores < neutral).sum(), (scores >= neutral).sum()) < _KEPT_A_SIDE:
        others = [_random_dna(rng, len(text), gc) for gc in np.linspace(*_GC_RANGE, _CANDIDATES)]
        texts, scores = shuffles + others, np.r_[scores, scores_of(others)]
    kept, weights, balanced = _balanced(scores - (np.median(scores) if neutral is None else neutral))
    kind = SHUFFLES if max(kept) < len(shuffles) else RANDOM_DNA
    return References([texts[index] for index in kept], weights, kind, balanced)


def _random_dna(rng: np.random.Generator, length: int, gc: float) -> str:
    shares = np.array([1 - gc, gc, gc, 1 - gc]) / 2
    return rng.choice(np.frombuffer(b"ACGT", np.uint8), length, p=shares).tobytes().decode()


def _balanced(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """The offsets nearest to zero, and weights that make their mean zero. That takes some on each side."""
    order = np.abs(offsets).argsort(kind="stable")
    below, above = order[offsets[order] < 0][:_KEPT_A_SIDE], order[offsets[order] >= 0][:_KEPT_A_SIDE]
    if not (len(below) and len(above)):
        return order[: 2 * _KEPT_A_SIDE], np.full(2 * _KEPT_A_SIDE, 0.5 / _KEPT_A_SIDE), False
    share = offsets[above].mean() / (offsets[above].mean() - offsets[below].mean())
    weights = np.r_[np.full(len(below), share / len(below)), np.full(len(above), (1 - share) / len(above))]
    return np.r_[below, above], weights, True
