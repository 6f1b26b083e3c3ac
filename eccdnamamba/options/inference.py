"""The options of the commands that run a trained model."""

from dataclasses import fields
from typing import Any, Literal

from ..errors import InputError
from ..io.options import StrPath
from ..option_base import POSITIVE, REQUIRED, at_least, option
from . import shared
from .shared import LABEL_OPTIONS, DeviceOptions, InferenceOptions, ModelInputOptions


class EmbedOptions(InferenceOptions, DeviceOptions):
    """Compute one vector for each circle."""

    without_flags = LABEL_OPTIONS

    source: Any = shared.source()
    output: StrPath | None = shared.output(None, "a .npz, .parquet, .tsv or .h5ad file", "OUT")
    model: Any = option(None, "a folder or Hub id", otherwise="the bundled model")


class PredictionOptions(InferenceOptions):
    """The keywords of a loaded model's `predict`."""

    by_sample: bool = option(False, "give one call for each sample, from the mean of its circles' predictions")


class PredictOptions(PredictionOptions, DeviceOptions):
    """Predict each circle's class or value."""

    without_flags = LABEL_OPTIONS

    source: Any = shared.source()
    output: StrPath | None = shared.output(None, "a .tsv, .csv, .parquet or .bed file", "OUT")
    model: Any = shared.classifier()
    trust_remote_code: bool = shared.trust_remote_code()


class EvaluateOptions(InferenceOptions, DeviceOptions):
    """Score a classifier on labelled circles, beside baselines."""

    source: Any = shared.source()
    output: StrPath | None = shared.output(None, "the folder for metrics.json, samples.tsv and report.html", "DIR")
    model: Any = shared.classifier(REQUIRED)
    train: Any = shared.circles(None, "fit the baselines to these", otherwise="use those saved with the model")
    trust_remote_code: bool = shared.trust_remote_code()


class AttributionOptions(InferenceOptions):
    """The keywords of a loaded model's `explain`."""

    ids: tuple[str, ...] | None = option(None, "explain only these circles", action="extend", nargs="+", metavar="ID")
    target: str | None = option(None, "the class to explain", otherwise="the predicted one", metavar="CLASS")
    steps: int | None = option(None, "steps of the integral", valid=POSITIVE, otherwise="until the attributions add up")
    baseline: Literal["neutral", "mask"] = option(
        "neutral", "compare with shuffles or random DNA on which the classifier is undecided, or with [MASK] tokens"
    )


class ExplainOptions(AttributionOptions, DeviceOptions):
    """Show which bases led to a prediction, as tables and circular plots."""

    without_flags = LABEL_OPTIONS

    source: Any = shared.source()
    output: StrPath | None = shared.output(None, "the folder for the tables, bedGraphs and plots", "DIR")
    model: Any = shared.classifier()
    plots: int | None = option(None, "draw the first N circles", valid=at_least(0), otherwise="20, or all of --ids")
    plot_format: Literal["png", "svg"] = option("png", "the format of the plots")

    def unused(self) -> dict[str, str]:
        if self.output is None:
            return dict.fromkeys(("plots", "plot_format"), "without an output")
        return {"plot_format": "with --plots 0"} if self.plots == 0 else {}


class ProfileOptions(ModelInputOptions, DeviceOptions):
    """Describe a cohort by sample and by group, as two tables and a report."""

    source: Any = shared.source()
    output: StrPath = shared.output(REQUIRED, "the folder for circles.tsv, samples.tsv and report.html", "DIR")
    model: Any = option(None, "a folder or Hub id, for the embeddings", otherwise="the bundled model")
    subsample: int = option(200, "circles of each sample to embed, and to match with controls", valid=at_least(2))
    seed: int = shared.seed("for the subsample and its controls")


class MotifsOptions(InferenceOptions, DeviceOptions):
    """Find motifs that tell two sets of circles apart, and the factors that may bind them."""

    source: Any = shared.source(None, nargs="*")
    output: StrPath | None = shared.output(None, "the folder for the tables and report.html", "DIR")
    background: Any = shared.circles(None, "the circles to compare with")
    model: Any = option(None, "instead, compare this classifier's right and wrong predictions on a labelled INPUT")
    positive: str | None = option(None, "the class of interest", otherwise="cancer, 1 or the like", metavar="CLASS")
    trust_remote_code: bool = shared.trust_remote_code()
    motifs_file: StrPath | None = option(
        None, "skip discovery and use these motifs, such as STREME's streme.txt", is_input=True, metavar="MEME"
    )
    database: StrPath | None = option(
        None, "known motifs, such as CIS-BP's", otherwise="JASPAR's vertebrates", is_input=True, metavar="MEME"
    )
    match_repeats: bool = option(False, "compare low-complexity motifs, such as poly-A, with the known ones too")
    gene_sets: StrPath | None = option(None, "run GSEA-Preranked on the ranked factors", is_input=True, metavar="GMT")
    match_gc: bool = option(True, "match the two sets in GC content", flags=["--no-match-gc"])
    threshold: float = option(0.01, "the largest E-value of a motif to keep", valid=POSITIVE, metavar="E")
    max_motifs: int = option(50, "stop after this many motifs in each contrast", valid=POSITIVE)
    seed: int = shared.seed("for the held-out circles and GSEA")

    def check(self) -> None:
        super().check()
        has_source = self.source is not None and not (isinstance(self.source, list) and not self.source)
        ways = sum(way is not None for way in (self.background, self.model, self.motifs_file))
        if ways != 1 or has_source != (self.motifs_file is None):
            raise InputError("give INPUT with --background, or labelled INPUT with --model, or --motifs-file alone")

    def unused(self) -> dict[str, str]:
        for_model = ("positive", "trust_remote_code", "cut", "device", "dtype", "batch_tokens", *LABEL_OPTIONS)
        unused = dict.fromkeys(for_model, "without --model") if self.model is None else {}
        if self.motifs_file is not None:
            reading = [option.name for option in fields(InferenceOptions) if option.name != "force"]
            discovery = ["match_gc", "threshold", "max_motifs", *["seed"] * (self.gene_sets is None)]
            unused |= dict.fromkeys(reading + discovery, "with --motifs-file")
        return unused
