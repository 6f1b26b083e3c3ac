"""`finetune`."""

from typing import Any

from ..options import FinetuneOptions
from ..training.finetuning import Finetuning
from . import command


@command
def finetune(options: FinetuneOptions) -> dict[str, Any]:
    """The classifier is written to `output`, and its metrics are returned. An unfinished run there is resumed."""
    return Finetuning.run(options)
