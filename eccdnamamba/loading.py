"""Models from a folder or the Hub. They load through this package's classes, so no remote code runs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import PreTrainedModel
from transformers.utils import cached_file
from transformers.utils import logging as transformers_logging

from .configuration_eccdnamamba import BiMambaConfig
from .errors import InputError
from .io.options import StrPath
from .modeling_eccdnamamba import BiMambaForMaskedLM, BiMambaForSequenceClassification, BiMambaModel
from .tokenization_eccdnamamba import EccDNATokenizer

BUNDLED = Path(__file__).parent


@contextmanager
def quiet() -> Iterator[None]:
    """No bars or logs from transformers: loading is checked here, and pipelines call our classes unsupported."""
    verbosity, bars = transformers_logging.get_verbosity(), transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity(transformers_logging.CRITICAL)
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if bars:
            transformers_logging.enable_progress_bar()


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        with quiet():
            yield
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError, ImportError, SafetensorError) as error:
        raise InputError(f"{name}: the model cannot be loaded: {str(error).splitlines()[0]}") from None


def model_file(name: str, filename: str) -> Path:
    if Path(name).exists() and not (Path(name) / filename).is_file():
        raise InputError(f"{name}: not a model's folder, as there is no {filename} in it")
    try:
        return Path(str(cached_file(name, filename)))
    except (OSError, ValueError):
        raise InputError(
            f"{name}: no such folder, nor a model with a {filename} that can be reached on the Hub"
        ) from None


def stated_config(name: str) -> dict[str, Any]:
    with reading(name):
        stated = json.loads(model_file(name, "config.json").read_bytes())
    model_type = str(stated.get("model_type") or "mamba").lower()
    theirs = ("d_model" in stated and "mamba" in model_type) or "BiMamba" in str(stated.get("architectures"))
    if theirs and model_type != BiMambaConfig.model_type:
        raise InputError(f"{name}: this is in the format of the paper's authors; run `eccdnamamba convert` on it first")
    return stated


def is_foreign(source: StrPath | None) -> bool:
    return stated_config(str(source or BUNDLED)).get("model_type") != BiMambaConfig.model_type


def require_ours(name: str) -> dict[str, Any]:
    stated = stated_config(name)
    if (model_type := stated.get("model_type")) != BiMambaConfig.model_type:
        raise InputError(f"{name}: this is a model of type {model_type!r}, not an eccDNAMamba model")
    return stated


def load_tokenizer(source: StrPath | None) -> EccDNATokenizer:
    name = str(source or BUNDLED)
    with reading(name):
        model_file(name, "tokenizer.json")
        if Path(name, "config.json").exists():
            require_ours(name)
        return EccDNATokenizer.from_pretrained(name)


def load_model(kind: type[PreTrainedModel], source: StrPath | None, **settings: Any) -> Any:
    """The model at `source`, or the bundled one, in float32. `settings` change its config."""
    name = str(source or BUNDLED)
    with reading(name):
        require_ours(name)
        config = BiMambaConfig.from_pretrained(name)
        config.update(settings)
        model, report = kind.from_pretrained(
            name,
            config=config,
            dtype=torch.float32,
            use_safetensors=True,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    absent = sorted([*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])])
    if body := [key for key in absent if not key.startswith("classifier.")]:
        raise InputError(f"{name}: the weights do not fit this model; {body[0]} is missing or has another shape")
    if unused := sorted(key for key in report["unexpected_keys"] if not key.startswith(("lm_head.", "classifier."))):
        raise InputError(f"{name}: the weights do not fit this model; config.json has no place for {unused[0]}")
    if absent:
        raise InputError(f"{name}: this model is not a classifier; train one from it with `eccdnamamba finetune`")
    return model


def load_as_saved(source: StrPath | None) -> Any:
    """The model with whichever head it was saved with."""
    name = str(source or BUNDLED)
    with reading(name):
        saved = require_ours(name).get("architectures") or []
    heads = [kind for kind in (BiMambaForMaskedLM, BiMambaForSequenceClassification) if kind.__name__ in saved]
    return load_model(heads[0] if heads else BiMambaModel, source)
