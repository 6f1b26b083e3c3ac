from itertools import islice

import numpy as np
import pytest
from scipy.stats import permutation_test

from eccdnamamba.data.samples import Samples
from eccdnamamba.evaluation import resampling
from eccdnamamba.evaluation.assessment import HeldOut, assess
from eccdnamamba.evaluation.resampling import permuted_labels, prediction_test
from eccdnamamba.evaluation.tasks import Classification, Outputs


def test_the_p_value_is_scipys_for_a_fixed_model():
    labels = np.arange(12) % 2
    scores = np.random.default_rng(0).normal(labels)
    exact = permutation_test(
        (scores[labels == 1], scores[labels == 0]), lambda a, b: a.mean() - b.mean(), alternative="greater"
    )
    found = prediction_test(np.c_[-scores, scores], labels, np.arange(12), folded=False)
    assert found["p_value"] == pytest.approx(exact.pvalue, abs=0.01)
    assert found["least_p_value"] == pytest.approx(1 / 924, abs=0.001)


def test_cross_validated_noise_is_significant_no_more_often_than_stated(monkeypatch):
    monkeypatch.setattr(resampling, "PERMUTATIONS", 99)
    rng, labels, folds = np.random.default_rng(0), np.arange(20) % 2, np.arange(20) // 4
    rates = np.zeros(2)
    for _ in range(400):
        batch_effects = rng.normal(size=(20, 10))
        scores = (batch_effects @ batch_effects.T * (folds[:, None] != folds)) @ (labels - 0.5)
        tests = (prediction_test(np.c_[-scores, scores], labels, np.arange(20), folded) for folded in (True, False))
        rates += [test["p_value"] <= 0.05 for test in tests]
    assert rates[0] / 400 < 0.05 < 0.075 < rates[1] / 400


def test_patients_are_permuted_whole_and_pairs_within_themselves():
    units = np.array([0, 1, 2, 0, 1, 2])
    whole, paired = (
        np.array([*islice(permuted_labels(np.array(x), units), 99)]) for x in ([0, 1, 1] * 2, [0, 0, 0, 1, 1, 1])
    )
    assert (whole[:, :3] == whole[:, 3:]).all() and len(np.unique(whole, axis=0)) == 3
    assert (paired[:, :3] != paired[:, 3:]).all() and len(np.unique(paired, axis=0)) == 8


def test_intervals_are_as_wide_as_the_samples_differ():
    rng, owners = np.random.default_rng(0), np.arange(8).repeat(300)
    logits = np.c_[np.zeros(2400), rng.normal(size=8)[owners] + rng.normal(size=2400)]
    samples, widths = Samples.of([*map(str, owners)], [None] * 2400), []
    for known in (None, samples):
        held_out = HeldOut(Outputs(logits), {}, owners % 2, np.ones(2400), known, shared_samples=0)
        _, record = assess(Classification(["a", "b"]), held_out)
        widths.append(np.ptp(record["intervals"]["auroc"]))
    assert widths[1] > 5 * widths[0] and record["verdict"].startswith("There is no evidence")
