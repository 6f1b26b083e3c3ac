"""`explain`."""

import logging

from ..inference.attribution import Explanation
from ..inference.loading import load_for
from ..io import folder_output
from ..io.sources import describe
from ..options import ExplainOptions
from ..reports.attribution_files import ATTRIBUTION_FILES, write_attributions
from . import command

log = logging.getLogger(__name__)

_PLOTS = 20


@command
def explain(options: ExplainOptions) -> list[Explanation] | None:
    """Without an `output`, an `Explanation` is returned for each circle."""
    model = load_for(options)
    with folder_output(options, ATTRIBUTION_FILES, "explain") as output:
        circles = output.read(options.source, options.for_model(model.config))
        explanations = model.explanations(circles, options, describe(options.source), output.skipped)
        if options.output is None:
            return list(explanations)
        plots = options.plots if options.plots is not None else _PLOTS if options.ids is None else float("inf")
        errors = write_attributions(output.path, explanations, plots, options.plot_format)
    written = f"attributions for {len(errors):,} circles and {min(plots, len(errors)):,} plots"
    log.info(f"Wrote {written} to {options.output}; the largest completeness error is {max(map(abs, errors)):.2g}")
    return None
