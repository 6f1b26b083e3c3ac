"""The model that fine-tuning starts from: one of ours, or any other sequence classifier."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import nn

from ..data.tokens import StrandEncoder
from ..errors import InputError
from ..foreign import Foreign, ForeignEncoder, load_foreign_settings
from ..io.options import StrPath
from ..loading import is_foreign, load_model, load_tokenizer
from ..modeling_eccdnamamba import BiMambaForSequenceClassification, BiMambaModel
from .tasks import Task


class Rates(NamedTuple):
    """The default peak learning rates. A fast rate undoes pre-training, but a new head needs one."""

    pretrained: float
    lora: float
    least_for_head: float


@dataclass
class Start:
    is_ours: bool
    encoder: StrandEncoder
    settings: dict[str, Any]
    rates: Rates
    classifier: Callable[[Task], Any]

    @property
    def tokenizer(self) -> Any:
        return self.encoder.tokenizer


def start_from(
    source: StrPath | None, trust_remote_code: bool, stranded: bool, cut: str, ours_only: dict[str, Any]
) -> Start:
    """`ours_only` holds the options that need one of our models, each None if it was not given."""
    given = {name: value for name, value in ours_only.items() if value is not None}
    reading = {"stranded": stranded, "cut": cut}
    if stranded and cut == "unknown":
        raise InputError("--cut unknown means that the strand is unknown too, so it cannot go with --stranded")
    if is_foreign(source):
        if given:
            raise InputError(f"{source}: --{next(iter(given)).replace('_', '-')} works only with eccDNAMamba models")
        config, tokenizer = load_foreign_settings(str(source), trust_remote_code)

        def foreign(task: Task) -> Foreign:
            return Foreign(str(source), trust_remote_code, {**task.config, **reading})

        rate, encoder = 3e-5, ForeignEncoder(tokenizer, stranded, cut, config)
        return Start(False, encoder, reading, Rates(rate, 3 * rate, 0), foreign)

    changes = {name: given[name] for name in ("pooling", "topology") if name in given}
    backbone = load_model(BiMambaModel, source, **reading, **changes)
    config = backbone.config
    if not 0 <= given.get("last_layers", 0) <= config.num_hidden_layers:
        raise InputError(f"--last-layers must be from 0 to {config.num_hidden_layers}, not {given['last_layers']}")

    def ours(task: Task) -> BiMambaForSequenceClassification:
        config.update(task.config)
        network = BiMambaForSequenceClassification(config)  # the head is always new
        network.backbone = backbone
        return network

    settings = {**reading, "pooling": config.pooling, "topology": config.topology}
    rate = 1e-3 * min(1.0, math.sqrt(128 / config.hidden_size))
    rates = Rates(rate / 2, 3 * rate, 2 * rate)
    return Start(True, StrandEncoder(load_tokenizer(source), stranded, cut), settings, rates, ours)


def output_layer(network: Any) -> nn.Linear:
    """The layer that gives the logits."""
    layers = [module for module in network.modules() if isinstance(module, nn.Linear)]
    return [layer for layer in layers if layer.out_features == network.config.num_labels][-1]
