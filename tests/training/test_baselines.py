import json
import random
from itertools import product

import numpy as np
import pytest

from eccdnamamba.training.baselines import composition, verdict


@pytest.mark.parametrize("length", [1, 3, 200])
def test_composition_matches_counting_by_hand(length):
    sequence = "".join(random.Random(length).choices("ACGTN", [5, 5, 5, 5, 1], k=length))
    expected = [length, sum(map(sequence.count, "GC")) / max(1, sum(map(sequence.count, "ACGT")))]
    for k in (2, 3, 4):
        found = [word for start in range(length - k + 1) if "N" not in (word := sequence[start : start + k])]
        expected += [found.count("".join(word)) / max(1, len(found)) for word in product("ACGT", repeat=k)]
    np.testing.assert_allclose(composition(sequence), expected, rtol=1e-6)


def test_baselines_find_what_is_there_and_a_tie_is_no_win(tiny_classifier):
    run = json.loads((tiny_classifier / "metrics.json").read_text())
    assert run["baselines"]["GC"]["f1"] == 1 and run["baselines"]["length"]["f1"] < 0.8
    assert "does not beat" in run["verdict"]
    assert "above every baseline" in verdict({"f1": 0.9}, {"GC": {"f1": 0.8}, "length": {"f1": 0.5}})
