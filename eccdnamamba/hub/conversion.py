"""The authors' checkpoints in this format. Only tensors and JSON are read; none of their code runs."""

import json
import re
from typing import Any

import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer

from ..configuration_eccdnamamba import PRESETS, BiMambaConfig
from ..errors import InputError
from ..inference.checkpoint import model_file, reading
from ..modeling_eccdnamamba import BiMambaForMaskedLM, BiMambaForSequenceClassification
from ..tokenization_eccdnamamba import SPECIAL_TOKENS, EccDNATokenizer

Tensors = dict[str, torch.Tensor]

_RENAMED = {
    "token_embedding.": "backbone.embeddings.",
    "lm_head_proj.": "backbone.fusion.0.",
    "mamba_forward.backbone.": "backbone.forward_stack.",
    "mamba_backward.backbone.": "backbone.backward_stack.",
}
_NEVER_USED = re.compile(r"mamba_(forward|backward)\.(backbone\.embedding|lm_head)\.weight")
ORIGIN = (
    "The weights and vocabulary are the paper's authors', who publish them as eccDNAMamba/eccDNAMamba-1M and its "
    "classifiers under Apache-2.0. They were converted to this format with their values unchanged."
)


def converted(name: str, tokenizer_source: str) -> tuple[Any, EccDNATokenizer]:
    """The authors' masked language model or classifier, from a folder or Hub id, with its tokenizer."""
    with reading(name):
        original = load_file(model_file(name, "model.safetensors"))
        stated = json.loads(model_file(name, "config.json").read_bytes())
    if stated.get("model_type") == BiMambaConfig.model_type:
        raise InputError(f"{name}: this model needs no conversion")
    # A classifier holds the masked LM under `backbone.`.
    original = {key.removeprefix("backbone."): tensor for key, tensor in original.items()}
    original = {key: tensor.float() for key, tensor in original.items() if not _NEVER_USED.fullmatch(key)}
    try:
        config = _config(original, stated)
    except KeyError as error:
        raise InputError(
            f"{name}: the tensor {error.args[0]} is missing; is this one of the authors' models?"
        ) from None
    except (ValueError, IndexError, ZeroDivisionError) as error:
        raise InputError(f"{name}: the tensors' shapes fit no model: {error}") from None
    classifies = config.problem_type is not None
    with torch.device("meta"):
        model = (BiMambaForSequenceClassification if classifies else BiMambaForMaskedLM)(config)
    weights = _renamed(original, model.state_dict(), name)
    if not classifies:
        weights |= {
            "lm_head.weight": original["token_embedding.weight"],
            "lm_head.bias": torch.zeros(config.vocab_size),
        }
    model.load_state_dict(weights, assign=True)
    model.tie_weights()
    return model, _tokenizer(tokenizer_source, config)


def _config(tensors: Tensors, stated: dict[str, Any]) -> BiMambaConfig:
    """From the tensors: most sizes in their config.json are not those of the model."""
    layer = "mamba_forward.backbone.layers.0."
    vocab_size, width = tensors["token_embedding.weight"].shape
    channels, _, taps = tensors[f"{layer}mixer.conv1d.weight"].shape
    inner, heads = len(tensors[f"{layer}mixer.norm.weight"]), len(tensors[f"{layer}mixer.A_log"])
    depths = [int(found[1]) for key in tensors if (found := re.search(r"\.layers\.(\d{1,3})\.", key))]
    settings: dict[str, Any] = {"pooling": "mean"}
    if any(key.startswith("classifier.") for key in tensors):
        classes = len(tensors["classifier.3.weight"])
        names = stated.get("id2label") or {}
        names = [str(names.get(str(index), index) if len(names) == classes else index) for index in range(classes)]
        settings = {
            "pooling": "wrapped_mean",
            "problem_type": "single_label_classification",
            "id2label": dict(enumerate(names)),
            "label2id": {label: index for index, label in enumerate(names)},
        }
    return BiMambaConfig(
        vocab_size=vocab_size,
        hidden_size=width,
        num_hidden_layers=max(depths) + 1,
        state_size=(channels - inner) // 2,
        head_dim=inner // heads,
        expand=inner // width,
        conv_kernel=taps,
        intermediate_size=tensors[f"{layer}mlp.fc2.weight"].shape[1] if any(".mlp." in key for key in tensors) else 0,
        layer_norm_epsilon=stated.get("layer_norm_epsilon", 1e-5),
        fusion="linear",
        classifier_dropout=PRESETS["paper"]["classifier_dropout"],
        stranded=True,  # they read one strand
        **settings,
    )


def _renamed(original: Tensors, expected: Tensors, source: str) -> Tensors:
    renamed = {}
    for key, like in expected.items():
        if key.startswith("lm_head."):
            continue
        old = next((old + key.removeprefix(new) for old, new in _RENAMED.items() if key.startswith(new)), key)
        if old not in original:
            raise InputError(f"{source}: the tensor {old} is missing")
        if original[old].shape != like.shape:
            raise InputError(
                f"{source}: the tensor {old} has shape {list(original[old].shape)}, not {list(like.shape)}"
            )
        renamed[old] = key
    if unknown := original.keys() - renamed.keys():
        raise InputError(
            f"{source}: the tensor {min(unknown)} is unknown, so the result might differ from the authors'"
        )
    return {key: original[old] for old, key in renamed.items()}


def _tokenizer(source: str, config: BiMambaConfig) -> EccDNATokenizer:
    """Their ids and merges, with case handling added. They have no `N` token, so ambiguous bases stay `[UNK]`."""
    try:
        path = model_file(source, "tokenizer.json")
    except InputError:
        raise InputError(f"{source}: there is no tokenizer.json; name the masked LM with --tokenizer") from None
    try:
        backend = Tokenizer.from_file(str(path))
    except Exception as error:  # tokenizers raises no narrower type
        raise InputError(f"{source}: tokenizer.json cannot be read: {error}") from None
    ids = [backend.token_to_id(token) for token in SPECIAL_TOKENS.values()]
    if ids != list(range(len(ids))) or backend.get_vocab_size() > config.vocab_size:
        raise InputError(f"{source}: tokenizer.json does not fit the model's vocabulary of {config.vocab_size}")
    return EccDNATokenizer.from_backend(backend)
