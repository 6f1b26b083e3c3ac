import json
import random
from collections import Counter
from itertools import combinations, product

import pytest
from Bio.Seq import Seq

from eccdnamamba.data.splits import shared_between, split_circles
from eccdnamamba.errors import InputError
from eccdnamamba.io import Circle, Fragment, read_circles

FRACTIONS = {"train": 0.8, "dev": 0.1, "test": 0.1}


def dna(rng, length=30):
    return "".join(rng.choices("ACGT", k=length))


def plain(count, labels="ab", groups=None):
    rng = random.Random(count)
    return [Circle(str(i), dna(rng), labels[i % len(labels)], (), groups and f"g{i % groups}") for i in range(count)]


def tangled(rng, count=120, samples=0):
    """Circles with overlaps, chimeras, and copies that are rotated or on the other strand."""
    circles = []
    for i in range(count):
        sequence = dna(rng)
        if circles and rng.random() < 0.2:
            copy, cut = rng.choice(circles).sequence, rng.randrange(30)
            sequence = copy[cut:] + copy[:cut]
            sequence = str(Seq(sequence).reverse_complement()) if rng.random() < 0.5 else sequence
        starts = [rng.randrange(400) * 10 for _ in range(rng.choice([0, 1, 1, 1, 2]))]
        fragments = tuple(Fragment(rng.choice(["chr1", "1", "chr2"]), at, at + rng.choice([10, 30])) for at in starts)
        circles.append(Circle(str(i), sequence, rng.choice("ab"), fragments, f"s{i % samples}" if samples else None))
    return circles


def same_molecule(a, b):
    twice = a.sequence * 2
    return len(a.sequence) == len(b.sequence) and (b.sequence in twice or b.sequence[::-1].translate(PAIRS) in twice)


PAIRS = str.maketrans("ACGT", "TGCA")


def overlap(a, b):
    return any(
        x.chrom.removeprefix("chr") == y.chrom.removeprefix("chr") and x.start < y.end and y.start < x.end
        for x, y in product(a.fragments, b.fragments)
    )


def assert_no_leak(splits):
    for one, other in combinations(splits.values(), 2):
        for a, b in product(one, other):
            assert not same_molecule(a, b) and not overlap(a, b) and (a.group is None or a.group != b.group)


def ids(splits):
    return {name: [int(circle.id) for circle in circles] for name, circles in splits.items()}


@pytest.mark.parametrize("seed", range(15))
def test_splits_do_not_leak_or_lose(seed):
    splits = split_circles(tangled(random.Random(seed)), FRACTIONS, seed=seed)
    assert_no_leak(splits)
    assert sorted(i for members in ids(splits).values() for i in members) == list(range(120))
    for name, circles in splits.items():
        assert {circle.label for circle in circles} == {"a", "b"}
        assert abs(len(circles) - 120 * FRACTIONS[name]) <= 6
        assert ids(splits)[name] == sorted(ids(splits)[name])


@pytest.mark.parametrize("seed", range(10))
def test_samples_that_share_circles_are_still_held_out(seed, caplog):
    splits = split_circles(tangled(random.Random(seed), 200, samples=10), FRACTIONS, seed=seed)
    assert_no_leak(splits)
    assert len(splits["test"]) == 20  # a whole sample
    lost = 160 - len(splits["train"])
    assert f"left out: {lost} from train" in caplog.text


def test_unrelated_groups_lose_nothing(caplog):
    splits = split_circles(plain(210, "abc", groups=21), FRACTIONS, seed=0)
    assert_no_leak(splits)
    assert sum(map(len, splits.values())) == 210 and not caplog.text
    assert all({circle.label for circle in circles} == set("abc") for circles in splits.values())


def test_chromosomes_are_held_out_even_with_chimeras():
    rng = random.Random(0)
    circles = [Circle(str(i), dna(rng), "a", (Fragment(f"chr{i % 10}", i * 30, i * 30 + 30),)) for i in range(200)]
    for i in range(200, 210):
        loci = tuple(Fragment(f"chr{(i + step) % 10}", i * 30, i * 30 + 15) for step in (0, 1))
        circles.append(Circle(str(i), dna(rng), "a", loci))
    splits = split_circles(list(read_circles(circles, group_by="chrom")), FRACTIONS, seed=0)
    held = [{fragment.chrom for circle in circles for fragment in circle.fragments} for circles in splits.values()]
    assert [len(chromosomes) for chromosomes in held] == [8, 1, 1] and len(set.union(*held)) == 10
    assert set(range(200)) <= {i for members in ids(splits).values() for i in members}


def test_proportions_hold_class_by_class():
    splits = split_circles(plain(1000, "aaaaaaaaab"), FRACTIONS, seed=0)
    counts = [Counter(circle.label for circle in circles) for circles in splits.values()]
    assert counts == [{"a": 720, "b": 80}, {"a": 90, "b": 10}, {"a": 90, "b": 10}]
    unstratified = split_circles(plain(100, list(map(str, range(100)))), {"train": 3, "dev": 1}, seed=0, stratify=False)
    assert [len(circles) for circles in unstratified.values()] == [75, 25]


def test_the_seed_alone_decides():
    circles = plain(100)
    first, again, other = (ids(split_circles(circles, FRACTIONS, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_small_classes_reach_each_split_where_they_can(caplog):
    for circles in split_circles(plain(6), FRACTIONS, seed=0).values():
        assert {circle.label for circle in circles} == {"a", "b"}
    splits = split_circles(plain(20, "a" * 19 + "z"), {**FRACTIONS, "unused": 0}, seed=0)
    assert "z" in {circle.label for circle in splits["train"]} and splits["unused"] == []
    assert "test has no circle of class z" in caplog.text


@pytest.mark.parametrize(
    "circles",
    [[], plain(2), plain(50, groups=2), [Circle(str(i), ("ACGGT" * 2)[i : i + 5], "ab"[i % 2]) for i in range(5)]],
    ids=["none", "two circles", "two groups", "one molecule"],
)
def test_data_that_cannot_be_split(circles):
    with pytest.raises(InputError, match=r"cannot split \d+ circles into train, dev, test without a leak"):
        split_circles(circles, FRACTIONS, seed=0)


@pytest.mark.parametrize("seed", range(5))
def test_the_report_agrees_with_brute_force(seed, caplog):
    circles = tangled(random.Random(seed), samples=50)
    train, test = circles[:90], circles[90:]
    report = json.loads(json.dumps(shared_between({"train": train, "test": test, "dev": plain(5)})))
    assert report["train/test"] == {
        "duplicates": sum(any(same_molecule(a, b) for a in train) for b in test),
        "overlapping_loci": sum(any(overlap(a, b) for a in train) for b in test),
        "groups": 30,
        "near_copies": 0,
    }
    assert not any(report["train/dev"].values()) and not any(report["test/dev"].values())
    (message,) = caplog.messages
    assert "test (30 circles) is not independent of train" in message
