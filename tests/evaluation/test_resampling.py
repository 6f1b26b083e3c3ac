from itertools import islice

import numpy as np
import pytest
from scipy.stats import permutation_test

from eccdnamamba.data.samples import Origin, Samples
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
    assert found["p_value"] == pytest.approx(exact.pvalue)
    assert found["least_p_value"] == pytest.approx(1 / 924)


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


def test_one_pair_does_not_fix_the_other_samples_labels():
    labels, units = np.array([0, 1, 0, 0, 1, 1]), np.array([0, 0, 1, 2, 3, 4])
    assert len([*permuted_labels(labels, units)]) == 2 * 6


@pytest.mark.parametrize(
    ("count", "paired", "significant"), [(8, False, False), (9, False, True), (12, True, False), (14, True, True)]
)
def test_a_perfect_result_is_significant_exactly_when_the_design_allows(count, paired, significant):
    labels = np.arange(count) % 2
    test = prediction_test(np.eye(2)[labels], labels, np.arange(count) // (1 + paired), folded=True)
    assert test["p_value"] == test["least_p_value"] and (test["p_value"] <= 0.05) == significant


def test_intervals_are_as_wide_as_the_samples_differ():
    rng, owners = np.random.default_rng(0), np.arange(8).repeat(300)
    logits = np.c_[np.zeros(2400), rng.normal(size=8)[owners] + rng.normal(size=2400)]
    samples, widths = Samples.of([Origin(str(owner)) for owner in owners]), []
    for known in (None, samples):
        held_out = HeldOut(Outputs(logits), {}, owners % 2, np.ones(2400), known, shared_samples=0)
        _, record = assess(Classification(["a", "b"]), held_out)
        widths.append(np.ptp(record["intervals"]["auroc"]))
    assert widths[1] > 5 * widths[0] and record["verdict"].startswith("There is no evidence")
