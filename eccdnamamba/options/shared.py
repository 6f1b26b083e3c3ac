"""The options that several commands have."""

from dataclasses import fields, replace
from typing import Any, Literal, Self

from ..io.options import LabelOptions, ReadOptions
from ..option_base import POSITIVE, REQUIRED, SEED, Options, inherited, option

LABEL_OPTIONS = tuple(option.name for option in fields(LabelOptions))
INPUT = "files, folders, a Hub data set, a sequence, a region such as chr20:101-500, or - for standard input"


class _BundledName(str):
    """As a default, it can be told from the same text given by a user, which may name a folder."""


AUTHENTIC: str = _BundledName("authentic")


def circles(default: Any, help: str, **details: Any) -> Any:
    """An option that takes any source of circles."""
    return option(
        default,
        help,
        **{"is_input": True, "has_circles": True, "action": "extend", "nargs": "+", "metavar": "INPUT", **details},
    )


def source(default: Any = REQUIRED, **details: Any) -> Any:
    return circles(default, INPUT, flags=["source"], positional=True, **details)


def output(default: Any, help: str, metavar: str) -> Any:
    """The command line always needs an output. In Python, a default of None returns the results instead."""
    return option(default, help, flags=["-o", "--output"], positional=True, required=True, metavar=metavar)


def classifier(default: Any = AUTHENTIC) -> Any:
    bundled = f"{AUTHENTIC}, the bundled one, which tells eccDNA calls from GC-matched stretches of the genome"
    return option(default, f"a classifier's folder or Hub id, such as the output of finetune; or {bundled}")


def seed(help: str) -> Any:
    return option(0, help, valid=SEED, setting=True)


def trust_remote_code() -> Any:
    return option(False, "let a model of another architecture run its own code")


class DeviceOptions(Options):
    section = "hardware"

    device: str | None = option(None, "cpu, cuda, cuda:1 or mps", otherwise="a GPU if there is one, except on a Mac")
    dtype: Literal["float32", "bfloat16"] | None = option(
        None, "the precision", otherwise="bfloat16 on a CUDA GPU that has it, else float32"
    )


class ModelInputOptions(ReadOptions):
    """How circles are read for a model."""

    section = "hardware"

    max_length: int | None = inherited(ReadOptions, "max_length", 10_000_000)
    batch_tokens: int | None = option(None, "tokens in one pass; changes memory and speed, not results", valid=POSITIVE)

    def for_model(self, config: Any) -> Self:
        """A model with the `linear` topology takes linear DNA too."""
        is_linear = getattr(config, "topology", None) == "linear"
        return replace(self, keep_linear=is_linear) if self.keep_linear is None else self


class InferenceOptions(ModelInputOptions):
    """The keywords of a loaded model's methods."""

    cut: Literal["known", "unknown"] | None = option(
        None, "unknown: the start and strand are arbitrary, and do not affect the result", otherwise="the model's"
    )
