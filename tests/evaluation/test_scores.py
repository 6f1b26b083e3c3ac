"""Metrics, calibration and baselines, against scikit-learn and against counting."""

import random
from itertools import product

import numpy as np
import pytest
from scipy.special import expit, log_softmax, softmax
from sklearn import metrics as reference
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from eccdnamamba.evaluation.assessment import HeldOut, assess
from eccdnamamba.evaluation.baselines import composition, export_trees, run_trees
from eccdnamamba.evaluation.calibration import calibrate
from eccdnamamba.evaluation.tasks import Classification, Outputs, Regression


@pytest.mark.parametrize(("classes", "seed"), list(product([2, 3, 5], range(3))))
def test_metrics_match_scikit_learn(classes, seed):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.r_[np.arange(classes), rng.integers(classes, size=60)])
    logits = (rng.normal(size=(len(truth), classes)) + np.eye(classes)[truth]).round()  # with ties
    logits[:, 0] -= 9 * (seed == 2)  # a class that is never called
    calls, probabilities = logits.argmax(1), np.exp(log_softmax(logits, axis=1))
    macro = reference.precision_recall_fscore_support(truth, calls, average="macro", zero_division=0)
    expected = dict(zip(("precision", "recall", "f1"), macro, strict=False))
    expected["accuracy"] = reference.accuracy_score(truth, calls)
    expected["mcc"] = reference.matthews_corrcoef(truth, calls)
    expected["loss"] = reference.log_loss(truth, probabilities)
    expected["auroc"] = reference.roc_auc_score(
        truth, probabilities[:, 1] if classes == 2 else probabilities, multi_class="ovr"
    )
    task = Classification(list("abcde"[:classes]))
    scores = task.score(Outputs(logits), truth)
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert task.quick_score(Outputs(logits), truth) == scores
    assert task.details(Outputs(logits), truth)["confusion"] == reference.confusion_matrix(truth, calls).tolist()


def test_regression_metrics_match_scikit_learn():
    truth, values = np.random.default_rng(0).normal(size=(2, 50))
    scores = Regression(0, 1).score(Outputs(values[:, None]), truth)
    assert scores["r2"] == pytest.approx(reference.r2_score(truth, values))
    assert scores["rmse"] == pytest.approx(reference.root_mean_squared_error(truth, values))


def binary(log_odds):
    return np.column_stack([np.zeros(len(log_odds)), log_odds])


def test_calibration_recovers_true_probabilities_and_calls_the_rare_class():
    rng, task = np.random.default_rng(0), Classification(["common", "rare"])
    log_odds = rng.normal(-3.2, 1, 20_000)
    truth, distorted = (rng.random(len(log_odds)) < expit(log_odds)).astype(int), binary(3 * log_odds + 7)
    adjustment = calibrate(distorted, truth, np.array([1, 4]))
    outputs = Outputs.adjusted(distorted, adjustment)
    assert np.abs(softmax(outputs.values, axis=1)[:, 1] - expit(log_odds)).mean() < 0.005
    assert task.score(outputs, truth)["ece"] < 0.01 < 0.05 < task.score(Outputs(distorted), truth)["ece"]
    assert task.score(outputs, truth)["f1"] > task.score(Outputs(outputs.values), truth)["f1"] + 0.05


@pytest.mark.parametrize("seed", range(3))
def test_weights_mend_lopsided_calls_of_balanced_classes_and_leave_even_ones(seed):
    rng, task = np.random.default_rng(seed), Classification(["a", "b"])
    lopsided = np.where(rng.random(40_000) < 0.2, rng.normal(-2, 0.5, 40_000), rng.normal(0.35, 0.25, 40_000))
    truth = (rng.random(40_000) < expit(lopsided)).astype(int)
    assert truth.mean() == pytest.approx(0.5, abs=0.02) and (lopsided > 0).mean() > 0.63
    outputs = Outputs.adjusted(binary(lopsided), calibrate(binary(lopsided[:4000]), truth[:4000], np.ones(2)))
    best = max(reference.f1_score(truth, lopsided > cut, average="macro") for cut in np.arange(0, 0.5, 0.05))
    assert task.score(outputs, truth)["f1"] > best - 0.003 > task.score(Outputs(outputs.values), truth)["f1"]

    even = rng.normal(0, 1.5, 4000)
    assert calibrate(binary(even), (rng.random(4000) < expit(even)).astype(int), np.ones(2)).class_weights is None


def test_a_small_separable_dev_set_does_not_make_a_model_certain():
    truth = np.arange(10) % 2
    adjustment = calibrate(binary(20.0 * truth - 10), truth, np.ones(2))
    assert softmax(adjustment.apply(binary([10.0])))[0, 1] < 0.97 and adjustment.class_weights is None


@pytest.mark.parametrize(
    ("mistakes", "words"), [(40, "beats every baseline"), (98, "does not clearly beat"), (100, "does not beat")]
)
def test_intervals_and_the_verdict(mistakes, words):
    truth = np.arange(400) % 2
    wrong = {"model": np.arange(400) < mistakes, "baseline": np.arange(400) >= 300}
    model, baseline = (Outputs(binary(2.0 * (truth ^ flip) - 1)) for flip in wrong.values())
    scores, record = assess(
        Classification(["a", "b"]), HeldOut(model, {"GC": baseline}, truth, np.arange(400) * 10 + 100)
    )
    assert words in record["verdict"] and "trees on GC" in record["verdict"]
    error = 1.96 * np.sqrt(scores["accuracy"] * (1 - scores["accuracy"]) / 400)
    expected = [scores["accuracy"] - error, scores["accuracy"] + error]
    assert record["intervals"]["accuracy"] == pytest.approx(expected, abs=0.006)
    assert [(b["bases"][0], b["circles"]) for b in record["by_length"]][:2] == [(100, 10), (200, 30)]
    assert sum(b["circles"] for b in record["by_length"]) == 400


@pytest.mark.parametrize("length", [1, 3, 200])
def test_composition_matches_counting(length):
    sequence = "".join(random.Random(length).choices("ACGTN", [5, 5, 5, 5, 1], k=length))
    expected = [length, sum(map(sequence.count, "GC")) / max(1, sum(map(sequence.count, "ACGT")))]
    for k in (2, 3, 4):
        found = [word for start in range(length - k + 1) if "N" not in (word := sequence[start : start + k])]
        expected += [found.count("".join(word)) / max(1, len(found)) for word in product("ACGT", repeat=k)]
    expected += [-1000 if base == "N" else "ACGT".index(base) for base in (sequence * 4)[-4:] + (sequence * 4)[:4]]
    np.testing.assert_allclose(composition(sequence), expected, rtol=1e-6)


@pytest.mark.parametrize("labels", [[0, 1], [0, 1, 2], [0, 2], None])
def test_saved_trees_give_what_scikit_learn_gives(labels):
    known, unseen = np.random.default_rng(0).normal(size=(2, 300, 5)).astype(np.float32)
    known[:, 2], unseen[:, 2] = known[:, 2].round(), (2 * unseen[:, 2]).round() / 2  # some lie on a threshold
    signal = known[:, 0] * known[:, 1] + known[:, 2]
    if labels is None:
        trees = HistGradientBoostingRegressor(max_iter=15).fit(known, signal)
        np.testing.assert_allclose(run_trees(export_trees(trees, 1), unseen)[:, 0], trees.predict(unseen), atol=1e-7)
    else:
        trees = HistGradientBoostingClassifier(max_iter=15).fit(known, np.take(labels, signal.astype(int), mode="wrap"))
        probabilities = softmax(run_trees(export_trees(trees, labels[-1] + 1), unseen), axis=1)
        np.testing.assert_allclose(probabilities[:, labels], trees.predict_proba(unseen), atol=1e-7)
