"""`convert`."""

import logging

from ..hub.conversion import ORIGIN, converted
from ..hub.files import model_output
from ..hub.saving import save_model
from ..inference.loading import hub_id_of
from ..options import ConvertOptions
from . import command

log = logging.getLogger(__name__)


@command
def convert(options: ConvertOptions) -> None:
    """It reads their masked language model or a classifier, and runs none of their code."""
    with model_output(options, [options.source, options.tokenizer]) as output:
        network, tokenizer = converted(str(options.source), str(options.tokenizer or options.source))
        save_model(output.path, network, tokenizer, {"origin": ORIGIN, "base_model": hub_id_of(options.source)})
    kind = "classifier" if network.config.problem_type else "masked language model"
    log.info(f"Wrote a {kind} of {network.num_parameters():,} parameters to {options.output}")
