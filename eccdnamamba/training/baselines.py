"""What a model has to beat: boosted trees on length, on GC content, and on k-mer frequencies."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from ..io import Circle, reverse_complement
from .tasks import Classification, Regression

_CODES = np.full(256, -1000, np.int16)  # low enough to make any 4-mer that holds an ambiguous base negative
_CODES[list(b"ACGT")] = range(4)
_KS = (2, 3, 4)
_COLUMNS = {"length": slice(0, 1), "GC": slice(1, 2), "k-mers": slice(None)}
_MOST_CIRCLES = 50_000  # to fit on; it bounds time and memory


def composition(sequence: str) -> np.ndarray:
    """Length, GC content, and the frequency of each 2-, 3- and 4-mer."""
    kmers = codes = _CODES[np.frombuffer(sequence.encode(), np.uint8)].astype(np.int32)
    parts = [
        np.array([len(codes), np.count_nonzero((codes == 1) | (codes == 2)) / max(1, np.count_nonzero(codes >= 0))])
    ]
    for k in _KS:
        kmers = kmers[:-1] * 4 + codes[k - 1 :]
        counts = np.bincount(kmers[kmers >= 0], minlength=4**k)
        parts.append(counts / max(1, counts.sum()))
    return np.concatenate(parts, dtype=np.float32)


def _features(circles: Sequence[Circle], stranded: bool) -> list[np.ndarray]:
    strands = [str] if stranded else [str, reverse_complement]
    return [np.stack([composition(strand(circle.sequence)) for circle in circles]) for strand in strands]


def score_baselines(
    task: Classification | Regression, train: Sequence[Circle], held_out: Sequence[Circle], stranded: bool, seed: int
) -> dict[str, dict[str, float]]:
    """Each baseline's metrics on `held_out`. Like the model, they learn from both strands and average the two."""
    chosen = [train[index] for index in np.random.default_rng(seed).permutation(len(train))[:_MOST_CIRCLES]]
    known, unseen = _features(chosen, stranded), _features(held_out, stranded)
    inputs, targets = np.concatenate(known), np.tile(task.targets(chosen, ""), len(known))
    settings = {"early_stopping": False, "min_samples_leaf": min(20, 1 + len(inputs) // 10), "random_state": seed}
    scores = {}
    for name, columns in _COLUMNS.items():
        if isinstance(task, Regression):
            trees = HistGradientBoostingRegressor(**settings).fit(inputs[:, columns], targets)
            outputs = np.mean([trees.predict(strand[:, columns]) for strand in unseen], axis=0)[:, None]
        else:
            trees = HistGradientBoostingClassifier(**settings).fit(inputs[:, columns], targets)
            chances = np.zeros((len(held_out), len(task.classes)))
            chances[:, trees.classes_] = np.mean([trees.predict_proba(strand[:, columns]) for strand in unseen], axis=0)
            outputs = np.log(chances + 1e-12)
        scores[name] = task.score(torch.from_numpy(outputs), np.array(task.targets(held_out, "")))
    return scores


def verdict(scores: dict[str, float], baselines: dict[str, dict[str, float]]) -> str:
    """One sentence that sets the model beside the best baseline."""
    key, shown = ("f1", "macro-F1") if "f1" in scores else ("r2", "R²")
    name = max(baselines, key=lambda name: baselines[name][key])
    figures = f"{shown} {scores[key]:.3f}, against {baselines[name][key]:.3f} for boosted trees on {name}"
    if scores[key] > baselines[name][key]:
        return f"The model scores above every baseline: {figures}."
    return f"The model does not beat the best baseline: {figures}."
