"""The targets of `pretrain --structure`, and what a model gains from them."""

import random
from itertools import product

import numpy as np
import pytest
from safetensors.torch import load_file
from sklearn.linear_model import RidgeCV
from structures import STACKS, targets_of
from support import random_dna

import eccdnamamba
from eccdnamamba import Circle, InputError
from eccdnamamba.data.codes import base_codes
from eccdnamamba.io import reverse_complement
from eccdnamamba.training.objectives.structure import Structure, stems


def plain_stems(sequence):
    """Each pair's stem, grown outwards from its loop one letter at a time."""
    n, twice = len(sequence), sequence * 2
    totals = np.zeros((2, 3, 2, n))
    for first, distance in product(range(n), range(4, min(n - 1, 160))):
        energy, paired = 0, False
        for depth in reversed(range((distance - 2) // 2)):
            left, right = first + depth, first + distance - depth
            fits = twice[left] + twice[right] in ("AT", "TA", "CG", "GC")
            energy = energy + (STACKS[twice[left : left + 2]] if paired else 0) if fits else max(0, energy - 2.5)
            paired = fits
        scores = paired * np.maximum(0, energy - np.array([1.5, 4.5]))
        band = (distance >= 18) + (distance >= 50)
        totals[0, band, :, first] += scores
        totals[1, band, :, (first + distance) % n] += scores
    return totals


@pytest.mark.parametrize("length", [1, 5, 6, 31, 170])
def test_stems_match_a_plain_search_on_any_rotation_and_strand(length):
    rng = random.Random(length)
    sequence = "".join(rng.choices("ACGTN", [5, 5, 5, 5, 1], k=length))
    found = stems(base_codes(sequence))
    assert found == pytest.approx(plain_stems(sequence), abs=1e-3)
    assert stems(np.roll(base_codes(sequence), 3)) == pytest.approx(np.roll(found, 3, axis=-1), abs=1e-3)
    assert stems(base_codes(reverse_complement(sequence))) == pytest.approx(found[::-1, ..., ::-1], abs=1e-3)


def test_a_hairpin_across_the_junction_counts_only_in_a_circle_and_not_when_masked():
    sequence = "AAGGCGCG" + "A" * 30 + "CGCGCCAA"
    (tokens, circle), line = targets_of(Structure, sequence), targets_of(Structure, sequence, circular=False)[0]
    near_and_strong = [1, 7]
    assert tokens[:, near_and_strong].max(0).min() > 1 and not line[:, near_and_strong].any()
    assert not tokens[0].any() and not targets_of(Structure, "AA[MASK]" + sequence[8:])[0][:, near_and_strong].any()
    assert (tokens**2).sum(0) == pytest.approx(stems(base_codes(sequence)).reshape(12, -1).sum(1), rel=1e-5)
    assert circle[:5] == pytest.approx([np.log(46), *(sequence.count(base) / 46 for base in "ACGT")])


@pytest.mark.parametrize("sequence", ["A", "N", "NNNNNN", "[MASK]", "ACGTN" * 50])
def test_every_row_has_finite_targets(sequence):
    tokens, circle = targets_of(Structure, sequence)
    assert np.isfinite(tokens).all() and np.isfinite(circle).all() and circle.shape == Structure.weights.shape


@pytest.mark.slow
def test_structure_puts_composition_in_the_embedding_and_leaves_an_ordinary_model(tmp_path, tiny_model):
    rng = random.Random(0)
    circles = [Circle(str(index), random_dna(rng, rng.randint(40, 200))) for index in range(700)]
    shares = np.array([[circle.sequence.count(base) / len(circle.sequence) for base in "ACGT"] for circle in circles])
    unexplained = {}
    for structure in (None, 4):
        folder = tmp_path / str(structure)
        options = {"max_steps": 200, "batch_size": 16, "learning_rate": 0.02, "structure": structure, "stranded": True}
        eccdnamamba.pretrain(circles[:400], folder, dev=circles[400:420], model=tiny_model, **options)
        assert load_file(folder / "model.safetensors").keys() == load_file(tiny_model / "model.safetensors").keys()
        vectors = eccdnamamba.embed(circles, model=folder).embeddings
        ridge = RidgeCV(np.logspace(-6, 0, 7)).fit(vectors[:400], shares[:400])
        unexplained[structure] = 1 - ridge.score(vectors[400:], shares[400:])
    assert unexplained[4] < unexplained[None] / 2, unexplained


def test_a_weight_must_be_positive(tmp_path, labelled_table):
    with pytest.raises(InputError, match="--structure"):
        eccdnamamba.pretrain(labelled_table, tmp_path, structure=-1)
