"""Embeddings and classifiers for circular DNA. Names load on first use, so that importing the package is instant."""

from importlib import import_module
from typing import Any

__version__ = "0.6.0"

COMMANDS = (
    *("profile", "embed", "predict", "finetune", "evaluate", "pretrain", "explain", "motifs", "scan"),
    *("extract", "controls", "save", "push", "convert", "demo"),
)
_MODULES = {
    "BiMambaConfig": "configuration_eccdnamamba",
    "BiMambaModel": "modeling_eccdnamamba",
    "BiMambaForMaskedLM": "modeling_eccdnamamba",
    "BiMambaForSequenceClassification": "modeling_eccdnamamba",
    "BiMambaForTokenClassification": "modeling_eccdnamamba",
    "EccDNATokenizer": "tokenization_eccdnamamba",
    "Circle": "io",
    "InputError": "errors",
    "read_circles": "io",
    "load": "inference.loading",
    "LoadedModel": "inference.model",
    **{name: f"commands.{name}" for name in COMMANDS},
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
