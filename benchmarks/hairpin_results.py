"""How well hairpins alone tell each task's classes apart, on dev."""

from collections.abc import Iterator

import numpy as np
from measure import print_table
from sklearn.metrics import roc_auc_score
from task_results import Runs

from eccdnamamba.data.codes import base_codes
from eccdnamamba.data.structure import stems

_CLASSES = {"authentic_gc": "authentic", "cancer_short": "cancer"}


def hairpins(runs: Runs) -> None:
    def rows() -> Iterator[list[str]]:
        for task, label in _CLASSES.items():
            circles = runs.circles(task, "dev")
            chosen = np.array([circle.label == label for circle in circles])
            coded = (base_codes(circle.sequence) for circle in circles)
            strong = np.array([stems(bases)[0, :2, 1].sum() / len(bases) for bases in coded])
            ratio = np.median(strong[chosen]) / np.median(strong[~chosen])
            yield [f"`{task}`", label, f"{ratio:.2f}", f"{roc_auc_score(chosen, strong):.3f}"]

    print_table(["task", "class", "its median over the other's", "AUROC"], rows())
