"""What a model has to beat: boosted trees on length, on GC content, and on k-mer frequencies.

They are saved beside the model as plain numbers, so that `evaluate` can score them on any circles.
"""

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from onnx.helper import get_attribute_value
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge

from ..data.codes import base_codes
from ..data.samples import Samples, draw
from ..data.tokens import StrandEncoder
from ..io import Circle
from ..strands_eccdnamamba import strands_of
from .calibration import Adjustment, calibrate
from .folds import Fit, Plan
from .tasks import Classification, Outputs, Task

_CODES = np.array([0, 1, 2, 3, -1000], np.int32)  # low enough to make any 4-mer that holds an ambiguous base negative
_KS = (2, 3, 4)
_END_BASES = 4
_COLUMNS = {"length": slice(0, 1), "GC": slice(1, 2), "k-mers": slice(None)}
_MOST_CIRCLES = 50_000  # to fit on; it bounds time and memory
_NODE_FIELDS = ("featureids", "values", "truenodeids", "falsenodeids")


def composition(sequence: str) -> np.ndarray:
    """Length, GC content, the frequency of each 2-, 3- and 4-mer, and the first and last four bases."""
    kmers = codes = _CODES[base_codes(sequence)]
    bases = np.bincount(codes[codes >= 0], minlength=4)
    parts = [np.array([len(codes), bases[1:3].sum() / max(1, int(bases.sum()))])]
    for k in _KS:
        kmers = kmers[:-1] * 4 + codes[k - 1 :]
        counts = np.bincount(kmers[kmers >= 0], minlength=4**k)
        parts.append(counts / max(1, int(counts.sum())))
    parts.append(codes[np.arange(-_END_BASES, _END_BASES) % len(codes)])
    return np.concatenate(parts, dtype=np.float32)


def _features(circles: Sequence[Circle], stranded: bool, cut: str) -> np.ndarray:
    """(strands, circles, features), from the strands that the model reads."""
    strands = strands_of([circle.sequence for circle in circles], stranded, cut)
    return np.array([[composition(sequence) for sequence in strand] for strand in strands])


def export_trees(fitted: Any, classes: int) -> list[dict[str, Any]]:
    """For each output, its starting value and its trees, which scikit-learn itself does not expose.

    A tree is five lists by node: feature, threshold, left child, right child and value.
    """
    with warnings.catch_warnings(action="ignore"):  # about an imputer that it imports, and that is not used here
        from skl2onnx import to_onnx

    example = np.zeros((1, fitted.n_features_in_), np.float32)
    (ensemble,) = (node for node in to_onnx(fitted, example).graph.node if node.op_type.startswith("TreeEnsemble"))
    arrays = {attribute.name: get_attribute_value(attribute) for attribute in ensemble.attribute}
    seen = getattr(fitted, "classes_", np.zeros(1, int)).tolist()
    outputs: list[dict[str, Any]] = [{"start": -30.0, "trees": []} for _ in range(classes)]  # if it was never seen
    if len(seen) == 2:  # one logit, of the second class against the first
        outputs[seen.pop(0)]["start"] = 0.0
    for index, start in zip(seen, arrays["base_values"], strict=True):
        outputs[index]["start"] = start
    kind = "class" if "class_ids" in arrays else "target"
    trees, columns = np.array(arrays["nodes_treeids"]), [np.array(arrays[f"nodes_{name}"]) for name in _NODE_FIELDS]
    firsts, values = np.flatnonzero(np.diff(trees, prepend=-1)), np.zeros(len(trees))
    values[firsts[arrays[f"{kind}_treeids"]] + arrays[f"{kind}_nodeids"]] = arrays[f"{kind}_weights"]
    output_of = dict(zip(arrays[f"{kind}_treeids"], arrays[f"{kind}_ids"], strict=True))
    for tree, (first, end) in enumerate(pairwise([*firsts, len(trees)])):
        outputs[seen[output_of[tree]]]["trees"].append([column[first:end].tolist() for column in (*columns, values)])
    return outputs


def run_trees(outputs: list[dict[str, Any]], features: np.ndarray) -> np.ndarray:
    totals = np.tile([output["start"] for output in outputs], (len(features), 1))
    for column, output in enumerate(outputs):
        for tree in output["trees"]:
            feature, threshold, left, right, value = map(np.array, tree)
            node, moving = np.zeros(len(features), int), np.arange(len(features))
            for _ in left:
                if not len(moving := moving[left[node[moving]] > 0]):  # a leaf's children are 0
                    break
                at = node[moving]
                node[moving] = np.where(features[moving, feature[at]] <= threshold[at], left[at], right[at])
            totals[:, column] += value[node]
    return totals


@dataclass
class Baselines:
    """Like the model, they learn from both strands, average the two, and are calibrated on dev."""

    trees: dict[str, list[dict[str, Any]]]
    adjustments: dict[str, Any]
    stranded: bool
    cut: str
    by_size: dict[str, list] | None = None  # a linear model of a sample's circle count and size distribution

    def __call__(self, circles: Sequence[Circle]) -> dict[str, Outputs]:
        strands, outputs = _features(circles, self.stranded, self.cut), {}
        for name, trees in self.trees.items():
            raw = np.mean([run_trees(trees, strand[:, _COLUMNS[name]]) for strand in strands], axis=0)
            outputs[name] = Outputs.adjusted(raw, Adjustment(*self.adjustments[name]))
        return outputs

    def of_samples(self, samples: Samples, lengths: np.ndarray) -> Outputs | None:
        if self.by_size is None:
            return None
        return Outputs(_size_features(samples, lengths) @ np.transpose(self.by_size["weights"]) + self.by_size["bias"])

    def to_json(self) -> str:
        return json.dumps(vars(self), separators=(",", ":"))

    @classmethod
    def from_json(cls, content: bytes) -> "Baselines":
        return cls(**json.loads(content))


def fit_baselines(
    task: Task, plan: Plan, fit: Fit, targets: np.ndarray, encoder: StrandEncoder, seed: int
) -> Baselines:
    """They are fitted to the model's own circles, with the same weights."""
    rng = np.random.default_rng(seed)

    def drawn(members: Sequence[int]) -> np.ndarray:
        weights = plan.weights(members, task.strata(targets))
        return np.array(members) if weights is None else np.array(members)[draw(weights, rng)]

    train, dev = rng.permutation(drawn(fit.train))[:_MOST_CIRCLES], drawn(fit.dev)[:_MOST_CIRCLES]
    known = _features([plan.circles[index] for index in train], encoder.stranded, encoder.cut)
    inputs, wanted, classes = np.concatenate(known), np.tile(targets[train], len(known)), len(task.outputs)
    settings = {"early_stopping": False, "min_samples_leaf": min(20, 1 + len(inputs) // 10), "random_state": seed}
    kind = HistGradientBoostingClassifier if isinstance(task, Classification) else HistGradientBoostingRegressor
    trees = {
        name: export_trees(kind(**settings).fit(inputs[:, own], wanted), classes) for name, own in _COLUMNS.items()
    }
    baselines = Baselines(trees, dict.fromkeys(trees, Adjustment(1, [0] * classes)), encoder.stranded, encoder.cut)
    if isinstance(task, Classification):
        for name, outputs in baselines([plan.circles[index] for index in dev]).items():
            adjustment = calibrate(outputs.values, targets[dev], np.ones(classes))
            baselines.adjustments[name] = adjustment._replace(class_weights=None) if plan.balanced else adjustment
    if plan.balanced and plan.samples:
        # A training sample's count includes its circles that were left out for recurring in a held-out one.
        members = np.flatnonzero(np.isin(plan.samples.of_circle, plan.samples.of_circle[fit.train]))
        samples, lengths = plan.samples.subset(members), np.array([len(plan.circles[i].sequence) for i in members])
        baselines.by_size = _fit_sizes(task, _size_features(samples, lengths), samples.first(targets[members]))
    return baselines


def _size_features(samples: Samples, lengths: np.ndarray) -> np.ndarray:
    """For each sample, the logs of its number of circles and of five quantiles of their lengths."""
    return np.log([[len(own), *np.quantile(own, [0.1, 0.25, 0.5, 0.75, 0.9])] for own in samples.split(lengths)])


def _fit_sizes(task: Task, features: np.ndarray, targets: np.ndarray) -> dict[str, list]:
    mean, deviation = features.mean(0), features.std(0).clip(0.01)
    kind = LogisticRegression(class_weight="balanced") if isinstance(task, Classification) else Ridge()
    fitted = kind.fit((features - mean) / deviation, targets)
    weights = np.atleast_2d(fitted.coef_) / deviation
    table = np.c_[weights, fitted.intercept_ - weights @ mean]
    table = np.pad(table, [(len(task.outputs) - len(table), 0), (0, 0)])  # of two classes, the first has a logit of 0
    return {"weights": table[:, :-1].tolist(), "bias": table[:, -1].tolist()}
