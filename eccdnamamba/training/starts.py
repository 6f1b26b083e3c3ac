"""The model that fine-tuning starts from: an eccDNAMamba model, or any other architecture."""

import math
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from ..data.tokens import StrandEncoder
from ..errors import InputError
from ..evaluation.tasks import Task
from ..inference.checkpoint import (
    checksum,
    load_network,
    load_tokenizer,
    require_fitting_tokenizer,
    vocabulary_checksum,
)
from ..inference.external import ExternalClassifier, ExternalEncoder, load_external_settings
from ..io.output import file_checksum
from ..modeling_eccdnamamba import BiMambaForSequenceClassification
from ..option_base import flag
from ..options import FinetuneOptions

_NOT_FOR_EXTERNAL = ("pooling", "topology", "last_layers", "probe", "push_to_hub")


class Rates(NamedTuple):
    """The default peak learning rates. A high rate undoes pre-training, but a new head needs one."""

    pretrained: float
    lora: float
    least_for_head: float


class NativeStart:
    def __init__(self, source: str, options: FinetuneOptions) -> None:
        changes = {name: getattr(options, name) for name in ("stranded", "cut", "pooling", "topology")}
        self.backbone = load_network(
            source, **{key: value for key, value in changes.items() if value is not None}
        ).base_model
        self.config = config = self.backbone.config
        self.backbone.pooler, config.embedding_size = None, 0  # a classifier reads the final states alone
        if (options.last_layers or 0) > config.num_hidden_layers:
            raise InputError(f"--last-layers must be from 0 to {config.num_hidden_layers}, not {options.last_layers}")
        self.encoder = StrandEncoder(load_tokenizer(source), options.stranded, options.cut)
        require_fitting_tokenizer(source, self.encoder.tokenizer, config)
        self.fingerprint = checksum(self.backbone) + vocabulary_checksum(self.encoder.tokenizer)
        self.settings = {"pooling": config.pooling, "topology": config.topology}
        rate = 1e-3 * min(1.0, math.sqrt(128 / config.hidden_size))
        self.rates = Rates(rate / 2, 3 * rate, 2 * rate)

    def classifier(self, task: Task) -> Any:
        self.config.update(task.config)
        network = BiMambaForSequenceClassification(self.config)  # the head is always new
        network.backbone = deepcopy(self.backbone)  # each fold starts afresh
        return network


class ExternalStart:
    def __init__(self, source: str, options: FinetuneOptions) -> None:
        for name in _NOT_FOR_EXTERNAL:
            if (value := getattr(options, name)) is not None and value is not False:
                raise InputError(f"{source}: {flag(name)} works only with eccDNAMamba models")
        self.source, self.trusted = source, options.trust_remote_code
        self.changes = {"stranded": options.stranded, "cut": options.cut}
        self.config, tokenizer = load_external_settings(source, self.trusted)
        self.config.update(self.changes)
        self.encoder, self.rates = ExternalEncoder(tokenizer, self.config), Rates(3e-5, 3 * 3e-5, 0)
        self.settings: dict[str, Any] = {}
        weights = {path.name: file_checksum(path) for path in sorted(Path(source).glob("*.safetensors"))}
        self.fingerprint = f"{weights or source} {vocabulary_checksum(tokenizer)}"

    def classifier(self, task: Task) -> Any:
        return ExternalClassifier(self.source, self.trusted, {**task.config, **self.changes})


def output_layer(network: Any) -> nn.Linear:
    """The layer that gives the logits."""
    layers = [module for module in network.modules() if isinstance(module, nn.Linear)]
    return [layer for layer in layers if layer.out_features == network.config.num_labels][-1]
