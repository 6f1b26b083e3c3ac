"""`predict`. It streams, so memory does not grow with the number of circles."""

import logging
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..inference.checkpoint import RECORD_FILE
from ..inference.loading import load_for
from ..inference.model import LoadedModel
from ..io import Circle, file_output, write_table
from ..io.bed_writer import BED_SUFFIXES, write_predictions
from ..io.writers import TABLE_SUFFIXES, write_records
from ..options import PredictOptions
from . import command

log = logging.getLogger(__name__)

Results = Iterator[tuple[Circle, dict[str, Any]]]


@command
def predict(options: PredictOptions) -> list[dict[str, Any]] | None:
    """The columns are `id`, `length`, `label` and a `p_<class>` for each class, `sample`, `location` and `reason`.

    A regression model gives a `value` in place of the label and probabilities. Without an `output`, the rows are
    returned. A classifier with class weights adds a `note`. The default model, `authentic`, tells eccDNA calls from
    GC-matched stretches of the genome.
    """
    model = load_for(options, distributed=options.output is not None)
    suffixes = TABLE_SUFFIXES + (() if options.by_sample else BED_SUFFIXES)
    with file_output(options, suffixes, model.runtime.is_main) as output:
        circles = output.read(options.source, options.for_model(model.config))
        if options.by_sample:
            calls = model.sample_calls(circles, output.skipped)
            _warn_of_training_samples(model, calls)
            if options.output is None or not model.runtime.is_main:
                return calls
            written = f"{write_records(output.path, calls):,} samples' calls"
        else:
            results = _reporting_abstentions(model.predictions(circles), options.force)
            if options.output is None:
                return [row for _, row in results]
            if not model.runtime.is_main:
                deque(results, maxlen=0)
                return None
            written = f"{_write(output.path, results, model.prediction_columns):,} predictions"
    log.info(f"Wrote {written} to {options.output}")
    return None


def _warn_of_training_samples(model: LoadedModel, calls: list[dict[str, Any]]) -> None:
    from ..evaluation.training_record import TrainingRecord  # scipy is slow to import

    trained = TrainingRecord.from_bytes(model.files[RECORD_FILE]).samples if RECORD_FILE in model.files else []
    if names := sorted({call["sample"] for call in calls}.intersection(trained)):
        log.warning(
            f"The model was trained on {len(names):,} of these samples, such as {names[0]}, so their calls prove "
            "nothing"
        )


def _write(path: Path, results: Results, columns: list[str]) -> int:
    if path.name.lower().endswith(BED_SUFFIXES):
        return write_predictions(path, results)
    numeric = [name for name in columns if name == "value" or name.startswith("p_")]
    return write_table(path, columns, ([*row.values()] for _, row in results), numeric)


def _reporting_abstentions(results: Results, force: bool) -> Results:
    count = 0
    for circle, row in results:
        count += row["reason"] is not None
        yield circle, row
    if count:
        outcome = "They were predicted all the same" if force else "They have no prediction; --force gives them one"
        log.warning(f"Circles outside the model's training range, as their `reason` says: {count:,}. {outcome}")
