"""`evaluate`."""

import json
import logging
from typing import Any

from ..evaluation.scoring import score_model
from ..evaluation.wording import summary
from ..hub.files import files_in_use
from ..inference.loading import load_for
from ..io import folder_output
from ..io.sources import describe
from ..options import EvaluateOptions
from ..reports.score_report import write_score_report
from . import command

log = logging.getLogger(__name__)


@command
def evaluate(options: EvaluateOptions) -> dict[str, Any]:
    """The metrics are returned, and written to `output` if one is given."""
    model = load_for(options, distributed=True)
    reading, writes = options.for_model(model.config), model.runtime.is_main and options.output is not None
    with folder_output(options, ("metrics.json", "report.html"), "evaluate", files_in_use(model), writes) as output:
        train = [] if options.train is None else list(output.read(options.train, reading, labelled=True))
        circles = output.read(options.source, reading, labelled=True)
        run = score_model(model, circles, describe(options.source), train, describe(options.train))
        if not writes:
            return run
        (output.path / "metrics.json").write_text(json.dumps(run, indent=2) + "\n")
        write_score_report(output.path / "report.html", run)
    scores = f"on {run['circles']['test']:,} circles: {summary(run['test'])}"
    log.info(f"Wrote metrics.json and report.html to {options.output}; {scores}\n{run['verdict']}")
    return run
