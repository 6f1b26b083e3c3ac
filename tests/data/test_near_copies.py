import random

import numpy as np
import pytest
from support import random_dna

from eccdnamamba import Circle
from eccdnamamba.data.near_copies import SketchIndex, near_pairs, sketches
from eccdnamamba.data.samples import Origin, Samples, draw
from eccdnamamba.data.splits import shared_between, split_circles
from eccdnamamba.io import reverse_complement


def reread(sequence, rng):
    """With ragged ends and 1% errors, cut elsewhere, on either strand."""
    sequence = sequence[rng.randint(0, 20) : -rng.randint(1, 20)]
    sequence = "".join(rng.choice("ACGT") if rng.random() < 0.01 else base for base in sequence)
    cut = rng.randrange(len(sequence))
    return rng.choice([str, reverse_complement])(sequence[cut:] + sequence[:cut])


def test_sketches_estimate_the_share_of_common_words():
    rng, errors = random.Random(0), []
    for _ in range(200):
        first = random_dna(rng, 400)
        second = first[: rng.randrange(400)] + random_dna(rng, 100)
        words = [{(text * 2)[at : at + 20] for at in range(len(text))} for text in (first, second)]
        errors.append(np.equal(*sketches([first, second])).mean() - len(words[0] & words[1]) / len(words[0] | words[1]))
    assert abs(np.mean(errors)) < 0.02 and np.std(errors) < 0.1
    assert np.array_equal(*sketches([first, reverse_complement(first[7:] + first[:7])]))


@pytest.mark.parametrize("seed", range(3))
def test_near_copies_stay_on_one_side_without_coordinates(seed):
    rng = random.Random(seed)
    loci = [random_dna(rng, rng.randint(200, 600)) for _ in range(200)]
    circles = [Circle(str(index), reread(locus, rng)) for index, locus in enumerate(loci) for _ in range(5)]
    splits = split_circles(circles, {"train": 0.5, "test": 0.5}, seed=seed)
    assert len({circle.id for circle in splits["train"]} & {circle.id for circle in splits["test"]}) <= 2  # of 200
    assert all(a // 5 == b // 5 for a, b in near_pairs(sketches(circle.sequence for circle in circles)))
    leaky = shared_between({"train": circles[::5], "test": circles[1::5]})["train/test"]
    assert leaky["near_copies"] >= 195 and leaky["overlapping_loci"] is leaky["groups"] is None


def test_circles_with_no_whole_word_are_not_copies_of_each_other():
    sketched = sketches(["ACGTN" * 9, "GGATN" * 9, "A"])
    assert not len(near_pairs(sketched)) and SketchIndex(sketched[:1]).holds(sketched[1:]).tolist() == [False, False]


def test_no_sample_dominates_its_class_and_the_classes_weigh_the_same():
    sizes, classes = np.array([5000, 300, 200, 400, 3, 250]), np.array([0, 0, 1, 1, 1, 1])
    owners = np.arange(6).repeat(sizes)
    weights = Samples.of([Origin(str(owner)) for owner in owners]).balanced_weights(classes[owners])
    shown = np.bincount(owners[draw(weights, np.random.default_rng(0))])
    assert shown[0] == pytest.approx(shown[1], rel=0.1) and shown[2] == pytest.approx(shown[3], rel=0.1)
    assert shown[:2].sum() == pytest.approx(shown[2:].sum(), rel=0.05) and shown[4] < 15
