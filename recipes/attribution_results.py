"""How well each baseline of `explain` accounts for the bundled classifier's predictions: docs/explaining.md's table."""

import argparse
import random
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import expit
from tables import print_table

import eccdnamamba
from eccdnamamba.inference.attribution import Explanation
from eccdnamamba.inference.model import LoadedModel

_CHANGED, _DRAWS = 0.1, 8


def _fall(model: LoadedModel, result: Explanation, ranks: np.ndarray, rng: np.random.Generator) -> float:
    """How far the prediction's log-odds fall when the bases of highest rank are drawn anew from the circle's."""
    letters = np.array(list(result.circle.sequence))
    places, variants = np.argsort(-ranks, kind="stable")[: round(_CHANGED * len(letters))], []
    for _ in range(_DRAWS):
        variant = letters.copy()
        variant[places] = rng.choice(letters, len(places))
        variants.append("".join(variant))
    probabilities = np.array([row[f"p_{result.label}"] for row in model.predict(variants, force=True)])
    return result.score - float(np.log(probabilities / (1 - probabilities)).mean())


def _rows(model: LoadedModel, circles: list[eccdnamamba.Circle]) -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    model.explain(circles[0])  # compiles the kernels
    for baseline in ("mask", "neutral"):
        start, results = time.process_time(), model.explain(circles, baseline=baseline)
        seconds = (time.process_time() - start) / len(results)
        for label in model.classes:
            own = [result for result in results if result.label == label]
            turned = (np.roll(result.attributions, len(result.attributions) // 2) for result in own)
            yield [
                f"`{baseline}`",
                label,
                f"{np.median([expit(result.baseline_score) for result in own]):.1%}",
                f"{sum(result.attributions.sum() > 0 for result in own)} of {len(own)}",
                f"{np.mean([_fall(model, result, result.attributions, rng) for result in own]):.2f}",
                f"{np.mean([_fall(model, *pair, rng) for pair in zip(own, turned, strict=True)]):.2f}",
                f"{seconds:.2f}",
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("circles", type=Path, help="held-out circles and their controls")
    parser.add_argument("--model", default="authentic", help="a classifier of two classes")
    parser.add_argument("--count", type=int, default=60, help="how many circles to draw")
    arguments = parser.parse_args()
    circles = random.Random(0).sample(list(eccdnamamba.read_circles(arguments.circles)), arguments.count)
    header = ["baseline", "predicted", "its probability at the baseline", "bars add up in its favour"]
    print_table(
        [*header, "fall, top tenth", "fall, elsewhere", "CPU s a circle"],
        _rows(eccdnamamba.load(arguments.model), circles),
    )


if __name__ == "__main__":
    main()
