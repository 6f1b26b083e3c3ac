"""`save`."""

import logging

from ..hub.bundled_folder import save_bundled_classifier
from ..hub.files import model_output
from ..options import SaveOptions
from ..options.shared import AUTHENTIC
from . import command

log = logging.getLogger(__name__)


@command
def save(options: SaveOptions) -> None:
    """The folder is like one from `finetune`: transformers loads it without this package, and `push` uploads it."""
    with model_output(options, [AUTHENTIC]) as output:
        save_bundled_classifier(output.path)
    log.info(f"Wrote the classifier {options.name!r} to {options.output}")
