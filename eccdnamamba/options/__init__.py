"""Each command's options, as the class `<Command>Options`. Its docstring's first line is the command's summary."""

from .inference import EmbedOptions, EvaluateOptions, ExplainOptions, MotifsOptions, PredictOptions, ProfileOptions
from .save import SaveOptions
from .scan import ScanOptions
from .tools import ControlsOptions, ConvertOptions, DemoOptions, ExtractOptions, PushOptions
from .training import FinetuneOptions, PretrainOptions

__all__ = [
    "ControlsOptions",
    "ConvertOptions",
    "DemoOptions",
    "EmbedOptions",
    "EvaluateOptions",
    "ExplainOptions",
    "ExtractOptions",
    "FinetuneOptions",
    "MotifsOptions",
    "PredictOptions",
    "PretrainOptions",
    "ProfileOptions",
    "PushOptions",
    "SaveOptions",
    "ScanOptions",
]
