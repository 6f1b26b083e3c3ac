"""`embed`. It streams, so memory does not grow with the number of circles."""

import logging
from collections import deque

from ..inference.batches import embedding_size
from ..inference.loading import load_for
from ..inference.model import Embeddings
from ..io import file_output
from ..io.embedding_writers import EMBEDDING_SUFFIXES, write_embeddings
from ..options import EmbedOptions
from . import command

log = logging.getLogger(__name__)


@command
def embed(options: EmbedOptions) -> Embeddings | None:
    """The vectors keep the input's order. Without an `output`, they are returned with their ids."""
    model = load_for(options, distributed=options.output is not None)
    with file_output(options, EMBEDDING_SUFFIXES, model.runtime.is_main) as output:
        circles = output.read(options.source, options.for_model(model.config))
        if options.output is None:
            return model.embeddings(circles)
        if not model.runtime.is_main:
            deque(model.vectors(circles), maxlen=0)
            return None
        count = write_embeddings(output.path, model.vectors(circles), model.provenance)
    log.info(f"Wrote {count:,} embeddings of {embedding_size(model.network.base_model)} numbers to {options.output}")
    return None
