"""A classifier's score in windows along a genome."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..data.genome_windows import parts
from ..errors import InputError
from ..io import Circle, Fragment
from ..io.circle import span
from ..io.genome import Genome
from ..io.saved_scores import SavedScores
from ..io.track_writer import Window
from ..prediction_eccdnamamba import describe_sequence, reason_to_abstain
from .checkpoint import checksum, vocabulary_checksum
from .model import LoadedModel


@dataclass
class Scanner:
    """Each window is read as a circle, and its score is the `column` that `predict` gives that circle."""

    model: LoadedModel
    column: str
    window: int
    step: int
    scored: int = 0
    in_gaps: int = 0
    out_of_range: int = 0

    def __post_init__(self) -> None:
        known = self.model.config.training_range
        by_length = known and {**known, "gc": [0, 1]}
        if not self.model.force and (reason := reason_to_abstain("A" * self.window, by_length)):
            raise InputError(f"{self.model.name}: a window has {reason}; give another --window, or --force")

    @property
    def settings(self) -> str:
        """All that a window's score depends on, besides its sequence."""
        model = self.model
        sums = checksum(model.network), vocabulary_checksum(model.tokenizer), model.config.to_json_string()
        return repr((*sums, model.runtime.bf16, model.force, self.column, self.window, self.step))

    def windows(self, genome: Genome, regions: Sequence[Fragment], saved: SavedScores | None) -> Iterator[Window]:
        with self.model.runtime.progress("b", total=span(regions), unit_scale=True) as progress:
            for region in regions:
                for part in parts(genome, region, self.window, self.step):
                    self.in_gaps += part.left_out
                    yield from self._scored(part.circles, saved) if part.circles else ()
                    progress.update(part.bases)

    def _scored(self, circles: list[Circle], saved: SavedScores | None) -> Iterator[Window]:
        scores = saved.scores(circles, self._scores) if saved else self._scores(circles)
        abstained = np.isnan(scores)
        self.scored += int((~abstained).sum())
        self.out_of_range += int(abstained.sum())
        for circle, score, is_blank in zip(circles, scores.tolist(), abstained, strict=True):
            chrom, start, end, _ = circle.fragments[0]
            yield Window(chrom, start, end, None if is_blank else score, describe_sequence(circle.sequence)[1])

    def _scores(self, circles: Sequence[Circle]) -> np.ndarray:
        """NaN where there is no prediction."""
        return np.array([row[self.column] for _, row in self.model.predictions(circles)], float)
