"""`predict`. It streams, so memory does not grow with the number of circles."""

import logging
from collections import deque
from typing import Any

from ..inference.loading import load_for
from ..io import file_output, write_table
from ..io.writers import TABLE_SUFFIXES
from ..options import PredictOptions
from . import command

log = logging.getLogger(__name__)


@command
def predict(options: PredictOptions) -> list[dict[str, Any]] | None:
    """The columns are `id`, `length`, and either `label` and a `p_<class>` for each class, or a regression's `value`.

    Without an `output`, the rows are returned.
    """
    model = load_for(options, distributed=options.output is not None)
    with file_output(options, TABLE_SUFFIXES, model.runtime.is_main) as output:
        rows = model.predictions(output.read(options.source, options.for_model(model.config)))
        if options.output is None:
            return list(rows)
        if not model.runtime.is_main:
            deque(rows, maxlen=0)
            return None
        count = write_table(output.path, model.prediction_columns, ([*row.values()] for row in rows))
    log.info(f"Wrote {count:,} predictions to {options.output}")
    return None
