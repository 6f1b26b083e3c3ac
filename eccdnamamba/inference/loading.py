"""`load`, and what a `model` argument stands for: a name, a folder, a Hub id or a model in memory."""

import json
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel

from ..configuration_eccdnamamba import BiMambaConfig
from ..data.tokens import StrandEncoder
from ..errors import InputError
from ..options.shared import AUTHENTIC, DeviceOptions
from .bundled_classifier import FOLDER, assemble, description, is_bundled_classifier
from .checkpoint import (
    BASELINES_FILE,
    BUNDLED,
    RECORD_FILE,
    is_external,
    load_network,
    load_tokenizer,
    model_file,
    quiet,
    reading,
    refuse_external,
    require_fitting_tokenizer,
    stated_config,
)
from .model import LoadedModel
from .runtime import Runtime

log = logging.getLogger(__name__)


def load(
    model: Any = None,
    *,
    device: str | None = None,
    dtype: str | None = None,
    tokenizer: Any = None,
    trust_remote_code: bool = False,
) -> LoadedModel:
    """Load a model once, to call its `embed`, `predict` and `explain`, or to pass as any function's `model`.

    Args:
        model: A folder, a Hub id, a loaded model, or a transformers model, which is copied. The default is the
            bundled model, and "authentic" is the bundled classifier, unless a model's folder here has that name.
        device: "cpu", "cuda", "cuda:1" or "mps". By default, a GPU if there is one, but the CPU on a Mac.
        dtype: "float32" or "bfloat16". By default, bfloat16 on a CUDA GPU that has it.
        tokenizer: A transformers model's tokenizer. By default, the one in the folder or repo that it came from.
        trust_remote_code: Let a classifier of another architecture run its own code.
    """
    hardware = DeviceOptions.checked(
        {"device": device and str(device), "dtype": dtype and str(dtype).removeprefix("torch.")}
    )
    if tokenizer is not None and isinstance(model, str | PathLike | LoadedModel | None):
        raise InputError("a tokenizer can be given only with a transformers model; any other has its own")
    if isinstance(model, LoadedModel):
        runtime = Runtime.choose(hardware.device or str(model.runtime.device), hardware.dtype or model.runtime.dtype)
        if runtime.device == model.runtime.device:
            return replace(model, runtime=runtime)
        with located(model) as path:
            return replace(model, network=_read(path, runtime, trust_remote_code)[0], runtime=runtime)
    runtime, name = Runtime.choose(hardware.device, hardware.dtype), name_of(model)
    with located(model, tokenizer, trust_remote_code) as path:
        loaded = LoadedModel(
            *_read(path, runtime, trust_remote_code), runtime, name, folder_of(model), hub_id_of(model)
        )
    if is_bundled_classifier(model):
        loaded.network.name_or_path = loaded.config.name_or_path = str(BUNDLED)  # where its tokenizer stays
    # A transformers model may have been trained further, but the record still lists circles that it has seen.
    source = str(loaded.folder or loaded.hub_id)
    names = (RECORD_FILE,) if isinstance(model, PreTrainedModel) else (BASELINES_FILE, RECORD_FILE)
    for filename in names if loaded.is_classifier and (loaded.folder or loaded.hub_id) else ():
        with suppress(InputError):  # it was saved without this file
            loaded.files[filename] = model_file(source, filename).read_bytes()
    return loaded


def _read(path: str, runtime: Runtime, trust_remote_code: bool) -> tuple[Any, StrandEncoder]:
    encoder: StrandEncoder
    if is_external(path):
        from .external import ExternalClassifier, ExternalEncoder  # the AutoClasses are slow to import

        network = ExternalClassifier(path, trust_remote_code)
        encoder = ExternalEncoder(network.tokenizer, network.config)
    else:
        network = load_network(path)
        encoder = StrandEncoder(load_tokenizer(path), network.config.stranded, network.config.cut)
        require_fitting_tokenizer(path, encoder.tokenizer, network.config)
    return network.to(runtime.device).eval().requires_grad_(False), encoder


def name_of(model: Any) -> str:
    """What messages call a model."""
    if isinstance(model, LoadedModel):
        return model.name
    if isinstance(model, PreTrainedModel):
        return f"the given {type(model).__name__}"
    return "the bundled model" if model is None else str(model)


def folder_of(model: Any) -> Path | None:
    if isinstance(model, LoadedModel):
        return model.folder
    if isinstance(model, PreTrainedModel):
        return folder_of(model.name_or_path or None)
    if is_bundled_classifier(model):
        return FOLDER
    return Path(model).resolve() if isinstance(model, str | PathLike) and Path(model).is_dir() else None


def hub_id_of(model: Any) -> str | None:
    if isinstance(model, LoadedModel):
        return model.hub_id
    return str(model) if _is_path(model) and not Path(model).exists() else None


def _is_path(model: Any) -> bool:
    """Whether it is a folder or a Hub id."""
    return isinstance(model, str | PathLike) and not is_bundled_classifier(model)


@contextmanager
def located(model: Any, tokenizer: Any = None, trust_remote_code: bool = False) -> Iterator[str]:
    """A folder or Hub id for the model. Any other gets a temporary copy, so that all load and are checked alike."""
    if model is None or _is_path(model):
        yield str(model or BUNDLED)
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if is_bundled_classifier(model):
            assemble(Path(folder))
        else:
            _save(Path(folder), model, tokenizer, trust_remote_code)
        with named(folder, name_of(model)):
            yield folder


@contextmanager
def named(folder: str, name: str) -> Iterator[None]:
    """Errors give a model's name in place of its temporary folder."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace(folder, name)) from None


def _save(folder: Path, model: Any, tokenizer: Any, trust_remote_code: bool) -> None:
    if isinstance(model, LoadedModel):
        network, tokenizer = model.transformers_model, model.tokenizer
    elif isinstance(model, PreTrainedModel):
        if getattr(model, "peft_config", None):
            raise InputError(f"{name_of(model)} has adapters; merge them into its weights first")
        network = model
        if tokenizer is None or isinstance(tokenizer, str | PathLike):
            tokenizer = _tokenizer_of(model, str(tokenizer or model.name_or_path), trust_remote_code)
    else:
        advice = "; call its merge_and_unload() first" * hasattr(model, "merge_and_unload")
        kinds = "a folder, a Hub id, a loaded model or a transformers model"
        raise TypeError(f"model must be {kinds}, not a {type(model).__name__}{advice}")
    with quiet():
        network.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    _name_the_head(folder / "config.json", network)


def _name_the_head(path: Path, network: PreTrainedModel) -> None:
    """A subclass is saved under its own name, by which its head would not be known."""
    if bases := [kind.__name__ for kind in type(network).mro() if kind.__name__.startswith("BiMambaFor")]:
        path.write_text(json.dumps(json.loads(path.read_bytes()) | {"architectures": bases[-1:]}))


def _tokenizer_of(model: PreTrainedModel, source: str, trust_remote_code: bool) -> Any:
    is_external = model.config.model_type != BiMambaConfig.model_type
    if not source:
        other_way = "save it and its tokenizer to one" if is_external else "use eccdnamamba.load(model, tokenizer=...)"
        raise InputError(f"{name_of(model)} came from no folder, so {other_way}")
    if not is_external:
        return load_tokenizer(source)
    from transformers import AutoTokenizer

    with reading(source):
        return AutoTokenizer.from_pretrained(source, trust_remote_code=trust_remote_code)


def load_for(options: Any, distributed: bool = False) -> LoadedModel:
    """The model of a command's options. If `distributed`, it shares the work with any processes started beside it."""
    trusted = getattr(options, "trust_remote_code", None)
    if trusted is None and _is_path(options.model):  # the command takes no other architecture
        refuse_external(str(options.model), stated_config(str(options.model)).get("model_type"))
    model = load(options.model, device=options.device, dtype=options.dtype, trust_remote_code=bool(trusted)).using(
        options
    )
    if is_bundled_classifier(options.model):
        log.info(description())
    elif options.model == AUTHENTIC:
        log.info(f"Using the model in the folder ./{AUTHENTIC}, not the bundled classifier of that name")
    if not distributed:
        return model
    runtime = model.runtime.distributed()
    if runtime.world_size > 1 and "-" in (options.source if isinstance(options.source, list) else [options.source]):
        raise InputError("several processes cannot share standard input; give a file")
    return replace(model, runtime=runtime)
