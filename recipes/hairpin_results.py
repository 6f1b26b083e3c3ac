"""How well self-pairing alone tells each task's classes apart, on dev."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import roc_auc_score
from tables import print_table
from task_results import Runs

from eccdnamamba.data.codes import base_codes
from eccdnamamba.training.objectives.folding import SPANS, energy_gains, pair_weights
from eccdnamamba.training.objectives.structure import stems

_CLASSES = {"authentic_gc": "authentic", "cancer_short": "cancer"}
_PAIRED_ENDS = 15  # kcal/mol


def pairing_scores(sequence: str) -> list[float]:
    """Strong stems per base, free energy per base, and the energy that the junction adds."""
    bases, span = base_codes(sequence), SPANS[-1]
    pairs = pair_weights(bases)
    closed, opened = (energy_gains(pairs, span, run_up).sum() for run_up in (span, 0))
    return [stems(bases)[0, :2, 1].sum() / len(bases), closed / len(bases), closed - opened]


def hairpins(runs: Runs) -> None:
    def rows() -> Iterator[list[str]]:
        for task, label in _CLASSES.items():
            circles = runs.circles(task, "dev")
            chosen = np.array([circle.label == label for circle in circles])
            strong, energy, junction = np.array([pairing_scores(circle.sequence) for circle in circles]).T
            aurocs = (f"{roc_auc_score(chosen, score):.3f}" for score in (strong, energy))
            shares = (f"{np.mean(junction[group] > _PAIRED_ENDS):.1%}" for group in (chosen, ~chosen))
            yield [f"`{task}`", label, *aurocs, *shares]

    print_table(["task", "class", "AUROC of stems", "of energy", "its ends pair", "the other class's"], rows())
