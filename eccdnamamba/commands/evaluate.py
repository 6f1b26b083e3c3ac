"""`evaluate`."""

import json
import logging
from typing import Any

from ..evaluation.scoring import score_model
from ..evaluation.wording import shared_warnings, summary
from ..hub.files import files_in_use
from ..inference.loading import load_for
from ..io import folder_output
from ..io.writers import write_records
from ..options import EvaluateOptions
from ..reports.score_report import score_report
from . import command

log = logging.getLogger(__name__)


@command
def evaluate(options: EvaluateOptions) -> dict[str, Any]:
    """The metrics are returned, and written to `output` if one is given."""
    model = load_for(options, distributed=True)
    reading, writes = options.for_model(model.config), model.runtime.is_main and options.output is not None
    files = ("metrics.json", "report.html", "samples.tsv")
    with folder_output(options, files, "evaluate", files_in_use(options.model), writes) as output:
        train = [] if options.train is None else list(output.read(options.train, reading, labelled=True))
        circles = output.read(options.source, reading, labelled=True)
        run, samples = score_model(model, circles, train, options, output.skipped)
        if not writes:
            return run
        (output.path / "metrics.json").write_text(json.dumps(run, indent=2) + "\n")
        (output.path / "report.html").write_text(score_report(run, samples), encoding="utf-8")
        if samples:
            write_records(output.path / "samples.tsv", samples)
    scores = f"on {run['circles']['test']:,} circles: {summary(run['test'])}"
    log.info(f"Wrote the scores and report.html to {options.output}; {scores}")
    log.info("\n".join([*shared_warnings(run), run["verdict"]]))
    return run
