"""STREME-style discovery (after Bailey 2021): seed words, refinement, a test on held-out circles, erase, repeat."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numba
import numpy as np

from ..data.codes import base_codes
from ..data.splits import split_circles
from ..errors import InputError
from ..io import Circle
from .enrichment import Comparison, stratify
from .motif import Motif
from .motif_kernels import BLANK, LAP, MAX_WIDTH, WORD, best_sites, close_circles, erase_sites, word_enrichment

LEAST_CIRCLES = 20  # in each set
_HELD_OUT, _PATIENCE, _MIN_WIDTH = 0.25, 3, 6
_FEWEST_SEEDS, _MOST_SEEDS, _SEED_BASES, _MOST_ROUNDS = 2, 24, 30_000_000, 8
_COLUMN_BITS = 0.15  # what a flanking column must hold to be kept

_DIGITS = np.array(list(product(range(BLANK + 1), repeat=WORD)))


class Pattern(NamedTuple):
    """A matrix with its best threshold on the training circles, and the counts of bases around its sites there."""

    z: float
    threshold: float
    matrix: np.ndarray
    counts: np.ndarray


class _Part:
    """The training or the held-out circles of both sets. Each one's id is its number."""

    def __init__(self, circles: Sequence[Circle], match_gc: bool) -> None:
        self.numbers = np.array([int(circle.id) for circle in circles])
        self.lengths = np.array([len(circle.sequence) for circle in circles])
        self.starts = (self.lengths + LAP).cumsum() - self.lengths - LAP
        self.codes = base_codes(("N" * LAP).join([*(circle.sequence for circle in circles), ""]))
        bases = np.array([[circle.sequence.count(base) for base in "ACGT"] for circle in circles])
        known = bases.sum(1).clip(1)
        self.composition = (bases.sum(0) + bases.sum(0)[::-1] + 1) / (2 * bases.sum() + 4)
        covariates = np.column_stack([np.log(known), *([bases[:, 1:3].sum(1) / known] if match_gc else [])])
        foreground = np.array([circle.label == "foreground" for circle in circles])
        self.comparison = Comparison(foreground, stratify(covariates, foreground))
        self.words = np.zeros(len(self.codes), np.uint16)
        close_circles(self.codes, self.words, self.starts, self.lengths)

    def sites(self, tables: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return best_sites(self.words, self.starts, self.lengths, tables)

    def erase(self, tables: np.ndarray, pattern: Pattern) -> tuple[np.ndarray, np.ndarray]:
        """Blank out every site, and return which circles had one, and the rows of `Motif.sites`."""
        hit = self.sites(tables)[0] >= pattern.threshold
        places = self.starts[hit], self.lengths[hit]
        sites = erase_sites(self.codes, self.words, *places, tables, pattern.threshold, len(pattern.matrix))
        sites[:, 0] = self.numbers[hit][sites[:, 0]]
        return hit, sites


@dataclass
class Discovery:
    motifs: list[Motif]
    tested: int
    comparable: int


def discover(
    foreground: Sequence[Circle],
    background: Sequence[Circle],
    *,
    match_gc: bool = True,
    threshold: float = 0.01,
    max_motifs: int = 50,
    seed: int = 0,
) -> Discovery:
    """The motifs enriched in `foreground` with a held-out E-value of at most `threshold`, best first."""
    train, held_out = _split(foreground, background, match_gc, seed)
    comparable = train.comparison.comparable + held_out.comparison.comparable
    if comparable < LEAST_CIRCLES:
        advice = " and GC content; to compare them in spite of GC, add --no-match-gc" if match_gc else ""
        raise InputError(f"the two sets have almost no circles of similar length{advice}")
    in_foreground = np.r_[train.comparison.foreground, held_out.comparison.foreground]
    # The two sets then weigh the same in each stratum. Unweighted, a motif would look commoner in the longer set.
    weights = np.abs(np.r_[train.comparison.residuals, held_out.comparison.residuals])
    found: list[tuple[float, Motif]] = []
    failures = successes = 0
    while failures < _PATIENCE and successes < max_motifs and (pattern := _best_pattern(train)):
        tables = _tables(pattern.matrix, train.composition)
        hits, sites = zip(*(part.erase(tables, pattern) for part in (train, held_out)), strict=True)
        log_p, hit = held_out.comparison.log_p(hits[1]), np.concatenate(hits)
        evidence = {
            "circles": int(hit[in_foreground].sum()),
            "share": np.average(hit[in_foreground], weights=weights[in_foreground]),
        }
        evidence["background_share"] = np.average(hit[~in_foreground], weights=weights[~in_foreground])
        evidence["odds_ratio"] = held_out.comparison.odds_ratio(hits[1])
        found.append((log_p, Motif("", pattern.matrix, evidence=evidence, sites=np.concatenate(sites))))
        significant = math.exp(log_p) * (len(found) + _PATIENCE) <= threshold
        failures, successes = (0, successes + 1) if significant else (failures + 1, successes)
    for log_p, motif in found:
        motif.evidence |= {"log10_p": log_p / math.log(10), "e_value": math.exp(log_p) * len(found)}
    motifs = [motif for _, motif in sorted(found, key=lambda pair: pair[0]) if motif.evidence["e_value"] <= threshold]
    return Discovery(motifs[:max_motifs], len(found), comparable)


def _split(foreground: Sequence[Circle], background: Sequence[Circle], match_gc: bool, seed: int) -> list[_Part]:
    """Copies and overlapping loci stay on one side, or a locus that recurs in one set would pass for a motif."""
    sets = {"foreground": foreground, "background": background}
    labelled = ((circle, name) for name, members in sets.items() for circle in members)
    circles = [Circle(str(number), c.sequence, name, c.fragments) for number, (c, name) in enumerate(labelled)]
    # Shuffled, or ties in the covariates would sort the sets into different strata.
    circles = [circles[index] for index in np.random.default_rng(seed).permutation(len(circles))]
    splits = split_circles(circles, {"train": 1 - _HELD_OUT, "test": _HELD_OUT}, seed=seed, stratify=True)
    return [_Part(splits[name], match_gc) for name in ("train", "test")]


def _tables(matrix: np.ndarray, composition: np.ndarray) -> np.ndarray:
    """Log-odds for `best_sites`. No site may hold a blank, and the columns that fill the last block score nothing."""
    bits = np.log2(matrix / composition)
    columns = np.zeros((-(-len(bits) // WORD) * WORD, BLANK + 1, 2), np.float32)
    columns[: len(bits), :BLANK] = np.stack([bits, bits[::-1, ::-1]], axis=2)
    columns[: len(bits), BLANK] = -1000
    return np.ascontiguousarray(columns.reshape(-1, WORD, BLANK + 1, 2)[:, np.arange(WORD), _DIGITS].sum(2))


def _seeds(train: _Part, count: int) -> list[np.ndarray]:
    """The most enriched words of three sizes. The shortest is just long enough that most circles lack it."""
    shortest = int(np.clip(math.ceil(math.log(np.median(train.lengths), 4)) + 1, _MIN_WIDTH, 10))

    def best(k: int) -> list[np.ndarray]:
        z = word_enrichment(train.codes, train.starts, train.lengths, train.comparison.residuals, k)
        words = [word for word in np.argpartition(-z, count)[:count] if z[word] > 0]
        return [0.05 + 0.8 * np.eye(4)[word >> 2 * np.arange(k)[::-1] & 3] for word in sorted(words)]

    with ThreadPoolExecutor(numba.get_num_threads()) as pool:
        sizes = [k for k in (shortest + 4, shortest + 2, shortest) if k <= 12]
        return [matrix for matrices in pool.map(best, sizes) for matrix in matrices]


def _measure(train: _Part, matrix: np.ndarray) -> Pattern:
    scores, places, flipped = train.sites(_tables(matrix, train.composition))
    z, threshold = train.comparison.best_threshold(scores)
    chosen = (scores >= threshold) & train.comparison.foreground
    flank = MAX_WIDTH // 2
    around = (places[chosen, None] + np.arange(-flank, len(matrix) + flank)) % train.lengths[chosen, None]
    bases = train.codes[train.starts[chosen, None] + around]
    counts = [np.stack([(bases[flipped[chosen] == flip] == b).sum(0) for b in range(4)], axis=1) for flip in (0, 1)]
    return Pattern(z, threshold, matrix, counts[0] + counts[1][::-1, ::-1])


def _refined(train: _Part, pattern: Pattern) -> Pattern:
    """The matrix of a pattern's sites, widened or narrowed to the columns that hold information."""
    sites = pattern.counts.sum(1, keepdims=True)
    probabilities = (pattern.counts + 2 * train.composition) / (sites + 2)
    # n random bases seem to hold 2.2 / n bits. Charging for twice that keeps a few sites from being learned by heart.
    worth = (probabilities * np.log2(probabilities / train.composition)).sum(1) - _COLUMN_BITS - 4.4 / (sites[:, 0] + 2)
    totals = np.r_[0, worth.cumsum()]
    spans = [(i, i + width) for width in range(_MIN_WIDTH, MAX_WIDTH + 1) for i in range(len(totals) - width)]
    start, end = max(spans, key=lambda span: totals[span[1]] - totals[span[0]])
    return _measure(train, probabilities[start:end])


def _best_pattern(train: _Part) -> Pattern | None:
    # In a small set a real word ranks no higher than many chance ones, and trying each costs little.
    count = int(np.clip(_SEED_BASES // len(train.codes), _FEWEST_SEEDS, _MOST_SEEDS))
    seeds = (_measure(train, matrix) for matrix in _seeds(train, count))
    patterns = sorted((_refined(train, seed) for seed in seeds if seed.z > 0), key=lambda pattern: -pattern.z)
    finished = (_converged(train, pattern) for pattern in patterns[: max(_FEWEST_SEEDS, count // 3)])
    return max((pattern for pattern in finished if pattern.z > 0), key=lambda pattern: pattern.z, default=None)


def _converged(train: _Part, pattern: Pattern) -> Pattern:
    """z is noisy, so a round that leaves it about level is taken: a matrix that is still widening is not finished."""
    for _ in range(_MOST_ROUNDS):
        if (refined := _refined(train, pattern)).z <= 0.95 * pattern.z:
            break
        earlier, pattern = pattern, refined
        if pattern.z <= 1.01 * earlier.z and len(pattern.matrix) <= len(earlier.matrix):
            break
    return pattern
