"""The app's work on one input: predictions, embeddings and their map, and the files to download."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...analysis.comparison import embedded
from ...errors import InputError
from ...inference.attribution import Explanation
from ...inference.model import LoadedModel
from ...io import Circle
from ...io.embedding_writers import write_embeddings
from ...io.writers import write_records
from .inputs import file_circles

EXAMPLES = Path(__file__).with_name("examples.fa")
MAX_EXPLAINED_BASES = 200_000
_LEAST_FOR_A_MAP = 10


@dataclass
class Results:
    """`points` has a row for each circle, and then one for each example that was added to give the map a scale."""

    source: str
    circles: list[Circle]
    rows: list[dict[str, Any]]
    points: np.ndarray


@dataclass
class Models:
    encoder: LoadedModel
    classifier: LoadedModel

    @cached_property
    def _examples(self) -> dict[str, np.ndarray]:
        circles = file_circles(EXAMPLES)
        return {c.sequence: vector for c, vector in zip(circles, self.encoder.embed(circles).embeddings, strict=True)}

    def run(self, source: str, circles: list[Circle], predictions: Path, embeddings: Path) -> Results:
        """It writes the same two tables as `predict` and `embed`."""
        rows, batches = [row for _, row in self.classifier.predictions(circles)], [*self.encoder.vectors(circles)]
        write_records(predictions, rows)
        write_embeddings(embeddings, iter(batches), self.encoder.provenance)
        vectors = [values for _, values in batches]
        if len(circles) < _LEAST_FOR_A_MAP:
            given = {circle.sequence for circle in circles}
            vectors += [vector for sequence, vector in self._examples.items() if sequence not in given]
        stacked = np.vstack(vectors)
        return Results(source, circles, rows, embedded(stacked, np.zeros(len(stacked), int), 1).points)

    def explain(self, results: Results, index: int) -> Explanation:
        circle, reason = results.circles[index], results.rows[index]["reason"]
        if reason:
            raise InputError(f"{circle.id} gets no prediction, as it is unlike the training circles: {reason}")
        if len(circle.sequence) > MAX_EXPLAINED_BASES:
            raise InputError(f"{circle.id} is too long to explain here; the limit is {MAX_EXPLAINED_BASES:,} bases")
        return self.classifier.explain([circle])[0]
