"""The options of the commands that prepare data, and that publish, convert and show models."""

from typing import Any, Literal

from ..errors import InputError
from ..io.options import LONGEST_RECORD, ReadOptions, StrPath
from ..option_base import REQUIRED, Options, Range, at_least, inherited, option
from . import shared


class CircleFileOptions(ReadOptions):
    source: Any = shared.source()
    output: StrPath | None = shared.output(None, "a .fa, .tsv or .csv file (each also as .gz), or .parquet", "OUT")
    max_length: int | None = inherited(ReadOptions, "max_length", None, otherwise=f"{LONGEST_RECORD:,}")


class ExtractOptions(CircleFileOptions):
    """Write the sequences of circles, from coordinates or any other input."""

    sample: int | None = option(None, "keep N circles, drawn at random", valid=at_least(1))
    seed: int = shared.seed("for --sample")

    def unused(self) -> dict[str, str]:
        return {"seed": "without --sample"} if self.sample is None else {}


class ControlsOptions(CircleFileOptions):
    """Pair each circle with a pseudo-circle from the genome, for finetune."""

    without_flags = ("label_column", "labels", "label_by_file")

    match: Literal["gc", "length"] = option("gc", "match length and GC content, or length alone as in the paper")
    exclude: Any = shared.circles(
        None, "further circles or regions that no control may overlap", metavar="FILE", has_circles=False
    )
    seed: int = shared.seed("for drawing the controls")

    def check(self) -> None:
        super().check()
        if self.genome is None:
            raise InputError("controls are cut from the reference; give it with --genome FASTA")


class PushOptions(Options):
    """Upload a model to the Hugging Face Hub."""

    folder: StrPath = option(
        REQUIRED,
        "a model's folder; authentic; or bundled, for the bundled model and, as REPO_ID-authentic, its classifier",
        flags=["folder"],
        positional=True,
        metavar="DIR",
    )
    repo_id: str = option(REQUIRED, "OWNER/NAME", flags=["repo_id"], positional=True, metavar="REPO_ID")
    public: bool = option(False, "make a new repo public, or write to a public one")
    force: bool = option(False, "replace a model card that was edited on the Hub")


class ConvertOptions(Options):
    """Convert a checkpoint of the paper's authors to this package's format."""

    source: StrPath = option(REQUIRED, "a folder or Hub id", flags=["source"], positional=True, metavar="SOURCE")
    output: StrPath = shared.output(REQUIRED, "the folder for the converted model", "DIR")
    tokenizer: StrPath | None = option(None, "a folder or Hub id with their tokenizer.json, if SOURCE has none")
    force: bool = option(False, "replace a model that is in the output folder")


class DemoOptions(Options):
    """Serve a small web app to classify, explain and embed circles."""

    model: Any = option(None, "a folder or Hub id", otherwise="the bundled model")
    classifier: Any = option(None, "a classifier's folder or Hub id", otherwise="authentic, the bundled one")
    host: str = option("127.0.0.1", "the address to listen on")
    port: int | None = option(
        None,
        "the port to listen on",
        valid=Range("from 1 to 65535", lambda port: 0 < port < 2**16),
        otherwise="the first free one from 7860",
    )
    space: StrPath | None = option(None, "instead of serving, write a folder for a Hugging Face Space", metavar="DIR")

    @property
    def output(self) -> StrPath | None:
        return self.space

    def unused(self) -> dict[str, str]:
        return {} if self.space is None else dict.fromkeys(("host", "port"), "with --space")
