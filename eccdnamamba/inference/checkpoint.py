"""Checked weights from a folder or the Hub. They load through this package's classes, so no remote code runs."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers.utils import cached_file
from transformers.utils import logging as transformers_logging

from ..configuration_eccdnamamba import CHECKSUM_KEY, BiMambaConfig
from ..errors import InputError
from ..io.options import StrPath
from ..modeling_eccdnamamba import BiMambaForMaskedLM, BiMambaForSequenceClassification, BiMambaModel
from ..tokenization_eccdnamamba import EccDNATokenizer

BUNDLED = Path(__file__).parent.parent
BASELINES_FILE, RECORD_FILE = "baselines.json", "training_record.npz"
NOT_A_CLASSIFIER = "this model is not a classifier; train one from it with `eccdnamamba finetune`"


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
            f"{name}: no such folder, nor a model with a {filename} that can be reached on the Hub; "
            "for a private one, set HF_TOKEN or run `hf auth login`"
        ) from None


def stated_config(name: str) -> dict[str, Any]:
    with reading(name):
        stated = json.loads(model_file(name, "config.json").read_bytes())
    model_type = str(stated.get("model_type") or "mamba").lower()
    is_authors = ("d_model" in stated and "mamba" in model_type) or "BiMamba" in str(stated.get("architectures"))
    if is_authors and model_type != BiMambaConfig.model_type:
        raise InputError(f"{name}: this is in the format of the paper's authors; run `eccdnamamba convert` on it first")
    return stated


def is_external(name: str) -> bool:
    """Whether the model is of another architecture."""
    return stated_config(name).get("model_type") != BiMambaConfig.model_type


def refuse_external(name: str, model_type: Any) -> None:
    if model_type != BiMambaConfig.model_type:
        raise InputError(f"{name}: this is a model of type {model_type!r}, not an eccDNAMamba model")


def checksum(network: torch.nn.Module) -> str:
    """SHA-256 of the tensors' names and values, which does not depend on how a file stores them."""
    digest = hashlib.sha256()
    for name, tensor in sorted(network.state_dict().items()):
        digest.update(name.encode())
        digest.update(tensor.to("cpu", torch.float32).contiguous().numpy())
    return digest.hexdigest()


def vocabulary_checksum(tokenizer: Any) -> str:
    return hashlib.sha256(json.dumps(sorted(tokenizer.get_vocab().items())).encode()).hexdigest()


def require_fitting_tokenizer(name: str, tokenizer: Any, config: Any) -> None:
    """A model's vocabulary may be padded to a round size, but not by much."""
    size, padding = (
        getattr(config, "vocab_size", len(tokenizer)),
        128 if config.model_type == BiMambaConfig.model_type else inf,
    )
    if not 0 <= size - len(tokenizer) < padding:
        raise InputError(
            f"{name}: the tokenizer has {len(tokenizer):,} tokens and the model {size:,}, so it is another model's"
        )


def load_tokenizer(source: StrPath | None) -> EccDNATokenizer:
    name = str(source or BUNDLED)
    with reading(name):
        model_file(name, "tokenizer.json")
        if Path(name, "config.json").exists():
            refuse_external(name, stated_config(name).get("model_type"))
        return EccDNATokenizer.from_pretrained(name)


def load_network(source: StrPath | None, **changes: Any) -> Any:
    """The network at `source`, or the bundled one, in float32 and with the head that it was saved with.

    `changes` are made to its config.
    """
    name = str(source or BUNDLED)
    stated = stated_config(name)
    refuse_external(name, stated.get("model_type"))
    heads = (BiMambaForMaskedLM, BiMambaForSequenceClassification)
    kind = next((head for head in heads if head.__name__ in (stated.get("architectures") or [])), BiMambaModel)
    with reading(name):
        config = BiMambaConfig.from_pretrained(name)
        config.update(changes)
        checks = {"use_safetensors": True, "ignore_mismatched_sizes": True, "output_loading_info": True}
        network, report = kind.from_pretrained(name, config=config, dtype=torch.float32, **checks)
    if absent := [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]:
        raise InputError(f"{name}: the weights do not fit this model; {min(absent)} is missing or has another shape")
    if unused := report["unexpected_keys"]:
        raise InputError(f"{name}: the weights do not fit this model; config.json has no place for {min(unused)}")
    if CHECKSUM_KEY in stated and stated[CHECKSUM_KEY] != checksum(network):
        raise InputError(
            f"{name}: the weights do not match the checksum in config.json, so they are damaged or another model's; "
            f"copy the model again, or if you changed them on purpose, delete {CHECKSUM_KEY} from config.json"
        )
    return network
