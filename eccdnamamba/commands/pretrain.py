"""`pretrain`."""

from typing import Any

from ..options import PretrainOptions
from ..training.pretraining import Pretraining
from . import command


@command
def pretrain(options: PretrainOptions) -> dict[str, Any]:
    """The model is written to `output`, and its metrics are returned. An unfinished run there is resumed."""
    return Pretraining.run(options)
