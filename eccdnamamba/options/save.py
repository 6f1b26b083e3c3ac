"""The options of `save`."""

from typing import Literal

from ..io.options import StrPath
from ..option_base import REQUIRED, Options, option
from . import shared


class SaveOptions(Options):
    """Write the bundled classifier as an ordinary model's folder."""

    name: Literal["authentic"] = option(
        REQUIRED, "the classifier's name: authentic", flags=["name"], positional=True, metavar="NAME"
    )
    output: StrPath = shared.output(REQUIRED, "the folder for the classifier, its card and its scores", "DIR")
    force: bool = option(False, "replace a model that is in the output folder")
