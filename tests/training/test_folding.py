"""The targets of `pretrain --folding`, and what a model gains from them."""

import math
import random
from functools import cache
from itertools import product

import numpy as np
import pytest
from sklearn.linear_model import RidgeCV
from structures import STACKS, targets_of
from support import random_dna

import eccdnamamba
from eccdnamamba import Circle, InputError
from eccdnamamba.data.codes import base_codes
from eccdnamamba.io import reverse_complement
from eccdnamamba.training.objectives.folding import Folding, energy_gains, pair_weights

RT = 0.616


def plain_energies(line, span):
    """The free energy of each prefix, trying every inner pair of every loop."""

    @cache
    def stem(i, j):
        if j - i < 4 or line[i] + line[j] not in ("AT", "TA", "CG", "GC"):
            return 0
        total = math.exp(-(3.3 + 1.5 * math.log(max(1, (j - i - 1) / 4))) / RT)
        for left, right in product(range(j - i), repeat=2):
            if inner := stem(i + 1 + left, j - 1 - right):
                cost = 2 + 0.2 * (left + right) if left or right else -STACKS[line[i : i + 2]]
                total += inner * (math.exp(-cost / RT) + (left == right == 1) * math.exp(-1.2 / RT))
        return total

    folds = [1]
    for j in range(len(line)):
        folds.append(folds[j] + sum(folds[i] * stem(i, j) for i in range(max(0, j - span + 1), j)))
    return RT * np.log(folds)


@pytest.mark.parametrize(("length", "span"), [(1, 40), (5, 40), (6, 40), (33, 40), (70, 20), (70, 160)])
def test_energies_match_a_plain_sum_over_folds_for_a_line_and_a_circle(length, span):
    sequence = "".join(random.Random(length).choices("ACGTN", [5, 5, 5, 5, 1], k=length))
    pairs = pair_weights(base_codes(sequence))
    assert energy_gains(pairs, span, 0) == pytest.approx(np.diff(plain_energies(sequence, span)), abs=1e-6)
    second_lap = np.diff(plain_energies(2 * sequence, min(span, length)))[length:]
    assert energy_gains(pairs, span, length) == pytest.approx(second_lap, abs=1e-6)


def test_ends_that_pair_count_only_in_a_circle_and_on_either_strand():
    rng = random.Random(0)
    arm, middle, other = (random_dna(rng, length) for length in (50, 400, 50))
    paired = arm + middle + reverse_complement(arm)
    (tokens, circle), plain = targets_of(Folding, paired), targets_of(Folding, arm + middle + other)[1]
    assert circle[3] ** 2 > 30 > plain[3] ** 2 and circle[1] > plain[1]
    assert tokens[:, :2].sum(0) == pytest.approx(500 * circle[:2] ** 2) and not tokens[0].any()
    assert not targets_of(Folding, paired, circular=False)[1][2:4].any()
    assert targets_of(Folding, reverse_complement(paired))[0].sum(0) == pytest.approx(tokens.sum(0)[[2, 3, 0, 1]])


@pytest.mark.parametrize("sequence", ["A", "N", "NNNNNN", "[MASK]", "ACGTN" * 50, "GC" * 5000], ids=len)
def test_every_row_has_finite_targets(sequence):
    tokens, circle = targets_of(Folding, sequence)
    assert np.isfinite(tokens).all() and np.isfinite(circle).all() and circle.shape == Folding.weights.shape


@pytest.mark.slow
def test_folding_puts_free_energy_in_the_embedding(tmp_path, tiny_model):
    rng = random.Random(0)
    sequences = ["".join(rng.choices("ACGT", [rng.random() for _ in range(4)], k=100)) for _ in range(700)]
    circles = [Circle(str(index), sequence) for index, sequence in enumerate(sequences)]
    energies = np.sqrt([energy_gains(pair_weights(base_codes(sequence)), 160, 160).mean() for sequence in sequences])
    unexplained = {}
    for folding in (None, 4):
        options = {"max_steps": 200, "batch_size": 16, "learning_rate": 0.02, "folding": folding}
        eccdnamamba.pretrain(circles[:400], tmp_path / str(folding), dev=circles[400:420], model=tiny_model, **options)
        vectors = eccdnamamba.embed(circles, model=tmp_path / str(folding)).embeddings
        ridge = RidgeCV(np.logspace(-6, 0, 7)).fit(vectors[:400], energies[:400])
        unexplained[folding] = 1 - ridge.score(vectors[400:], energies[400:])
    assert unexplained[4] < unexplained[None] / 2, unexplained


def test_a_weight_must_be_positive(tmp_path, labelled_table):
    with pytest.raises(InputError, match="--folding"):
        eccdnamamba.pretrain(labelled_table, tmp_path, folding=0)
