import random
from itertools import product

import pytest
from Bio.Seq import Seq

from eccdnamamba.strands_eccdnamamba import canonical_rotation, least_rotation


def rotations(sequence):
    return [sequence[i:] + sequence[:i] for i in range(len(sequence))]


def test_every_short_string():
    for length in range(1, 12):
        for sequence in map("".join, product("AC", repeat=length)):
            every = rotations(sequence)
            assert least_rotation(sequence) == every.index(min(every))


def test_repeats_with_a_few_changes_agree_with_brute_force():
    rng = random.Random(0)
    for _ in range(600):
        unit = rng.choices(rng.choice(["AC", "CG", "ACGT", "NT"]), k=rng.choice([1, 2, 3, 7, 31, 32, 33, 70]))
        letters = unit * rng.randint(1, 300 // len(unit))
        for _ in range(rng.randint(0, 3)):
            letters.insert(rng.randrange(len(letters)), rng.choice("ACGT"))
        sequence = "".join(letters)
        every = rotations(sequence)
        assert least_rotation(sequence) == every.index(min(every))
        assert canonical_rotation(sequence) == min(every + rotations(str(Seq(sequence).reverse_complement())))


@pytest.mark.parametrize("unit", ["A", "AC", "AACCCT"])
def test_long_repeats(unit):
    sequence = unit * 100_000 + "G"
    assert least_rotation(sequence[12_345:] + sequence[:12_345]) == len(sequence) - 12_345
