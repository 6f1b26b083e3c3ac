"""Other architectures' sequence classifiers, behind this package's packed batches."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer
from transformers.modeling_outputs import SequenceClassifierOutput

from ..data.tokens import StrandEncoder
from ..errors import InputError
from .checkpoint import reading, require_fitting_tokenizer, stated_config

_PACKAGE_SETTINGS = {"stranded": False, "cut": "known", "class_weights": None, "training_range": None}


class ExternalClassifier(nn.Module):
    """`source` is a folder or Hub id. With `labels`, its config's entries for a new task, the head may be new."""

    def __init__(self, source: str, trust_remote_code: bool, labels: dict[str, Any] | None = None) -> None:
        super().__init__()
        self.config, self.tokenizer = load_external_settings(source, trust_remote_code)
        self.config.update(labels or {})
        with reading(source):
            self.model, report = AutoModelForSequenceClassification.from_pretrained(
                source,
                config=self.config,
                dtype=torch.float32,
                trust_remote_code=trust_remote_code,
                use_safetensors=None if trust_remote_code else True,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
            )
        self.config = self.model.config
        if labels is None and report["missing_keys"]:
            raise InputError(
                f"{source}: this is a model of type {self.config.model_type!r}, not an eccDNAMamba model, "
                "nor a classifier; train one from it with `eccdnamamba finetune`"
            )
        layers = [key for key in report["unexpected_keys"] if re.search(r"\.\d+\.", key)]  # a spare head is usual
        if labels is None and (misfits := [*layers, *(key for key, *_ in report["mismatched_keys"])]):
            raise InputError(
                f"{source}: the weights do not fit this model; config.json has no place for {min(misfits)}"
            )
        if self.config.pad_token_id is None:  # decoders find each row's last token by it
            self.config.pad_token_id = self.tokenizer.pad_token_id
        masks = "attention_mask" in inspect.signature(self.model.forward).parameters
        self.pads = masks and self.config.pad_token_id is not None

    @property
    def wrapped(self) -> nn.Module:
        return self.model

    @property
    def base_model(self) -> nn.Module:
        return self.model.base_model

    def forward(self, input_ids: Tensor, position_ids: Tensor) -> SequenceClassifierOutput:
        rows = input_ids[0].tensor_split((position_ids[0] == 0).nonzero()[1:, 0].tolist())
        groups, parts = list(self._groups([len(row) for row in rows])), []
        for group in groups:
            ids = pad_sequence([rows[i] for i in group], batch_first=True, padding_value=self.config.pad_token_id or 0)
            mask = pad_sequence([torch.ones_like(rows[i]) for i in group], batch_first=True)
            parts.append(self.model(input_ids=ids, **({"attention_mask": mask} if self.pads else {})).logits)
        return SequenceClassifierOutput(logits=torch.cat(parts)[np.argsort(np.concatenate(groups))])

    def _groups(self, lengths: list[int]) -> Iterator[list[int]]:
        """Rows of similar length. A model that takes no mask would read the pads, so it gets one row at a time."""
        group: list[int] = []
        for index in sorted(range(len(lengths)), key=lengths.__getitem__):
            if group and not (self.pads and lengths[index] <= 1.25 * lengths[group[0]]):
                yield group
                group = []
            group.append(index)
        yield group


def load_external_settings(source: str, trust_remote_code: bool) -> tuple[Any, Any]:
    """The model's config, with this package's settings, and its tokenizer."""
    if "auto_map" in stated_config(source) and not trust_remote_code:
        raise InputError(f"{source}: this model runs code of its own; if you trust it, add --trust-remote-code")
    with reading(source):
        config = AutoConfig.from_pretrained(source, trust_remote_code=trust_remote_code)
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=trust_remote_code)
    config.update({name: getattr(config, name, default) for name, default in _PACKAGE_SETTINGS.items()})
    config.pad_token_id, config.use_cache = getattr(config, "pad_token_id", None), False
    require_fitting_tokenizer(source, tokenizer, config)
    return config, tokenizer


class ExternalEncoder(StrandEncoder):
    """Refuses what the model could not read whole, where its own tokenizer would cut it short or blank it out."""

    def __init__(self, tokenizer: Any, config: Any) -> None:
        self.tokenizer, self.stranded, self.cut = tokenizer, config.stranded, config.cut
        self._name, settings = config.name_or_path, config.to_dict()
        stated = settings.get("max_seq_len") or getattr(config, "max_position_embeddings", None)
        unbounded = not stated or any("alibi" in name for name in settings)  # ALiBi extends to any length
        self._limit: float = np.inf if unbounded else min(stated or 0, tokenizer.model_max_length)

    def _ids(self, texts: list[str]) -> list[list[int]]:
        rows = self.tokenizer(texts, truncation=False, verbose=False)["input_ids"] if texts else []
        for text, row in zip(texts, rows, strict=True):
            if len(row) > self._limit:
                raise InputError(
                    f"{self._name}: a circle of {len(text):,} bases is {len(row):,} tokens, and this model reads at "
                    f"most {self._limit:,}; leave such circles out with --max-length"
                )
            if not row or (
                self.tokenizer.unk_token_id in row and (set(text) <= set("ACGT") or len(row) < len(text) / 50)
            ):
                raise InputError(f"{self._name}: its tokenizer does not read plain DNA such as {text[:20]}")
        return rows
