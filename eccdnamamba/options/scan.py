"""The options of `scan`."""

from typing import Any

from ..io.options import StrPath, bases
from ..option_base import POSITIVE, REQUIRED, inherited, option
from . import shared
from .shared import DeviceOptions, ModelInputOptions


class ScanOptions(DeviceOptions):
    """Score windows along a genome with a classifier, as a track for a genome browser."""

    genome: StrPath = option(REQUIRED, "the sequences to scan", is_input=True, positional=True, metavar="FASTA")
    output: StrPath | None = shared.output(None, "a .bedgraph file; GC content goes to NAME.gc.bedgraph", "OUT")
    region: tuple[str, ...] | None = option(
        None,
        "chromosomes, or 1-based regions such as chr20:10,000,001-10,100,000",
        otherwise="the whole genome",
        action="extend",
        nargs="+",
        metavar="REGION",
    )
    model: Any = shared.classifier()
    positive: str | None = option(
        None, "the class whose probability is the score", otherwise="eccdna, cancer, 1 or the like", metavar="CLASS"
    )
    window: int = option(300, "the length of a window", valid=POSITIVE, type=bases, metavar="BP")
    step: int | None = option(
        None, "the distance between windows", valid=POSITIVE, otherwise="the window's length", type=bases, metavar="BP"
    )
    trust_remote_code: bool = shared.trust_remote_code()
    batch_tokens: int | None = inherited(ModelInputOptions, "batch_tokens", None)
    force: bool = option(False, "score windows outside the training range too, and replace a file that would be kept")
