"""The options of `pretrain` and `finetune`."""

from functools import partial
from typing import Any, Literal

from ..errors import InputError
from ..io.options import StrPath
from ..option_base import POSITIVE, REQUIRED, Range, at_least, inherited, option
from . import shared
from .shared import INPUT, LABEL_OPTIONS, DeviceOptions, InferenceOptions, ModelInputOptions

setting = partial(option, setting=True)


class TrainingOptions(ModelInputOptions, DeviceOptions):
    section = "training"

    topology: Literal["wrap", "ring", "linear"] | None = setting(
        None, "how the sequence's ends meet, if at all", otherwise="the model's"
    )
    stranded: bool = setting(False, "the strand matters: read only the one that is given")
    epochs: float | None = setting(None, "passes over the training set", valid=POSITIVE)
    max_steps: int | None = setting(None, "train for this many steps instead", valid=POSITIVE)
    batch_size: int = setting(32, "circles in a step, over all processes", valid=POSITIVE)
    learning_rate: float | None = setting(None, "the peak learning rate", valid=POSITIVE)
    seed: int = shared.seed("for the splits, the new weights and the order of the circles")
    save_steps: int | None = option(None, "steps between checkpoints", valid=POSITIVE, otherwise="every five minutes")
    resume: bool = option(False, "fail unless there is a run to resume; one is resumed in any case")
    push_to_hub: str | None = option(None, "upload the result; access is checked before training", metavar="REPO_ID")
    public: bool = option(False, "make a new repo public, or write to a public one")

    def unused(self) -> dict[str, str]:
        unused = {"epochs": "with --max-steps"} if self.max_steps else {}
        return unused | ({} if self.push_to_hub else {"public": "without --push-to-hub"})


class FinetuneOptions(TrainingOptions):
    """Train a classifier on labelled circles."""

    train: Any = shared.circles(REQUIRED, INPUT, positional=True)
    output: StrPath = shared.output(REQUIRED, "the folder for the classifier and its report", "DIR")
    dev: Any = shared.circles(None, "circles for choosing the model", otherwise="a tenth of --train")
    test: Any = shared.circles(None, "circles for the final score", otherwise="without --dev, a tenth of --train")
    model: Any = option(None, "a folder or Hub id to start from, of any architecture", otherwise="the bundled model")
    trust_remote_code: bool = shared.trust_remote_code()
    folds: int | None = setting(
        None,
        "cross-validate in K folds",
        valid=at_least(2),
        otherwise="5, if the label belongs to the sample",
        metavar="K",
    )
    regression: bool = setting(False, "the labels are quantities, not classes")
    cut: Literal["known", "unknown"] = inherited(InferenceOptions, "cut", "known", otherwise="known", setting=True)
    pooling: Literal["cls", "mean"] | None = setting(None, "how tokens are summarised", otherwise="the model's")
    last_layers: int | None = setting(
        None, "train only the last K layers of each stack, and what follows them", valid=at_least(0), metavar="K"
    )
    lora: int | None = setting(
        None,
        "train low-rank updates, of rank 8 unless given, and the head",
        valid=POSITIVE,
        nargs="?",
        const=8,
        metavar="RANK",
    )
    probe: bool = setting(False, "train only the head, on states that are computed once")
    patience: int = setting(4, "stop after this many dev scores with no new best", valid=POSITIVE)
    epochs: float | None = inherited(TrainingOptions, "epochs", None, otherwise="3, or more for a small set")
    learning_rate: float | None = inherited(TrainingOptions, "learning_rate", None, otherwise="by model and mode")

    def check(self) -> None:
        super().check()
        if (self.last_layers is not None) + (self.lora is not None) + self.probe > 1:
            raise InputError("give at most one of --last-layers, --lora and --probe")
        if self.stranded and self.cut == "unknown":
            raise InputError("--cut unknown means that the strand is unknown too, so it cannot go with --stranded")

    def unused(self) -> dict[str, str]:
        by_probe = ("epochs", "max_steps", "batch_size", "patience", "save_steps", "resume")
        unused = super().unused() | (dict.fromkeys(by_probe, "with --probe") if self.probe else {})
        return unused | ({} if self.dev is None and self.test is None else {"folds": "with --dev or --test"})


class PretrainOptions(TrainingOptions):
    """Train a masked language model and its tokenizer."""

    without_flags = LABEL_OPTIONS

    source: Any = shared.source()
    output: StrPath = shared.output(REQUIRED, "the folder for the model and metrics.json", "DIR")
    dev: Any = shared.circles(None, "held-out circles", otherwise="5% of the input, 2,000 at most")
    model: Any = option(None, "continue from this folder or Hub id", otherwise="a new model")
    preset: Literal["tiny", "small", "paper"] = setting("small", "the shape of a new model")
    width: int | None = setting(None, "the hidden size", valid=POSITIVE, otherwise="the preset's")
    depth: int | None = setting(None, "layers in each direction", valid=POSITIVE, otherwise="the preset's")
    tokenizer: StrPath | None = option(None, "use the tokenizer of this folder or Hub id", otherwise="train one")
    vocab_size: int = setting(4096, "tokens in a new tokenizer", valid=at_least(9))
    mask_rate: float = setting(
        0.15, "the fraction of tokens to predict", valid=Range("between 0 and 1", lambda rate: 0 < rate < 1)
    )
    mean_span: float = setting(3.0, "the mean number of tokens in a masked span", valid=at_least(1))
    structure: float | None = setting(None, "the weight of a loss on hairpins and composition; try 4", valid=POSITIVE)
    folding: float | None = setting(None, "the weight of a loss on folding energy; try 3", valid=POSITIVE)
    ramp: float | None = setting(
        None,
        "the share of the run over which those two weights rise from 0",
        valid=Range("above 0 and at most 1", lambda share: 0 < share <= 1),
    )
    optimizer: Literal["adamw", "muon"] = setting("adamw", "muon learns more from each step; try it at a rate of 0.005")
    pooler: bool = option(False, "fit a pooler, whose embeddings keep short motifs; implied if --model has one")
    spelling: bool = setting(True, "add a term from each token's spelling to its embedding", flags=["--no-spelling"])
    epochs: float = inherited(TrainingOptions, "epochs", 3)
    batch_size: int = inherited(TrainingOptions, "batch_size", 144)
    learning_rate: float = inherited(TrainingOptions, "learning_rate", 5e-4)
    max_length: int | None = inherited(TrainingOptions, "max_length", 10_000, setting=True)  # the paper's filter

    def unused(self) -> dict[str, str]:
        unused = super().unused() | ({} if self.tokenizer is None else {"vocab_size": "with --tokenizer"})
        unused |= {} if self.structure or self.folding else {"ramp": "without --structure or --folding"}
        by_model = ("preset", "width", "depth", "tokenizer", "vocab_size")
        return unused | ({} if self.model is None else dict.fromkeys(by_model, "with --model, which has its own"))
