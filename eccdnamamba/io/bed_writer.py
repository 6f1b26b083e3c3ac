"""Predictions as a BED file, for a genome browser."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..errors import InputError
from .circle import Circle
from .writers import text_line, text_output

BED_SUFFIXES = (".bed", ".bed.gz")


def write_predictions(path: Path, results: Iterable[tuple[Circle, dict[str, Any]]]) -> int:
    """A line for each fragment. The name is `prediction|id|sample`, and the score the probability times 1,000."""
    count = 0
    with text_output(path) as handle:
        for circle, row in results:
            if not circle.fragments:
                raise InputError(f"{path.name}: circle {circle.id!r} has no genome coordinates; write a .tsv instead")
            predicted = row.get("label", row.get("value"))
            name = "|".join(
                ["unknown" if predicted is None else str(predicted), circle.id, *filter(None, [circle.sample])]
            )
            cells = "_".join(name.split()), round(1000 * row.get(f"p_{predicted}", 0))
            handle.writelines(text_line([*locus, *cells, strand], "\t") for *locus, strand in circle.fragments)
            count += 1
    return count
