"""BiMamba: a bidirectional Mamba-2 encoder for circular DNA, with heads for masked tokens, sequences and tokens."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from copy import deepcopy
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers import initialization as init
from transformers.modeling_outputs import (
    BaseModelOutputWithPooling,
    MaskedLMOutput,
    SequenceClassifierOutput,
    TokenClassifierOutput,
)
from transformers.utils import can_return_tuple

from .backends_eccdnamamba import Backend, choose_backend, tile_sizes
from .configuration_eccdnamamba import BiMambaConfig
from .layers_eccdnamamba import Mixer, Projection, ResidualProjection, RMSNorm, Stack
from .packing_eccdnamamba import Direction, Packing, is_exporting
from .scan_eccdnamamba import at_least_float32

_MANY_TOKENS = 2**18  # a larger batch is embedded tile by tile, which halves its memory


class BiMambaPreTrainedModel(PreTrainedModel):
    config_class = BiMambaConfig
    base_model_prefix = "backbone"
    supports_gradient_checkpointing = True
    _no_split_modules = ["BiMambaModel"]  # noqa: RUF012
    _keep_in_fp32_modules_strict = ["A_log", "dt_bias", "mixer.D"]  # noqa: RUF012
    _keys_to_ignore_on_load_unexpected = ["lm_head", "classifier", "pooler"]  # noqa: RUF012

    def __init__(self, config: BiMambaConfig) -> None:
        config.check()  # `from_pretrained` sets its overrides after the config is built
        super().__init__(config)

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, Mixer):
            # As in Mamba-2: steps log-uniform in [0.001, 0.1], stored through the inverse of softplus.
            dt = torch.empty_like(module.dt_bias, dtype=torch.float32).uniform_(math.log(1e-3), math.log(0.1)).exp()
            init.copy_(module.dt_bias, dt.expm1().log())
            init.copy_(module.A_log, torch.empty_like(dt).uniform_(1, 16).log())
            init.ones_(module.D)
        elif isinstance(module, nn.Linear | nn.Conv1d):
            bound = module.weight[0].numel() ** -0.5
            if isinstance(module, ResidualProjection):
                bound /= math.sqrt(self.config.num_hidden_layers * (2 if self.config.intermediate_size else 1))
            init.uniform_(module.weight, -bound, bound)
            if module.bias is not None:
                init.zeros_(module.bias)
        elif isinstance(module, RMSNorm):
            init.ones_(module.weight)
        else:
            super()._init_weights(module)


class Pooler(nn.Linear):
    """Projects the pooled states. It magnifies small differences among them, so autocast must not round them."""

    def forward(self, pooled: Tensor) -> Tensor:
        with torch.autocast(pooled.device.type, enabled=False) if pooled.is_cpu or pooled.is_cuda else nullcontext():
            return super().forward(pooled.to(self.weight.dtype))


class _Reading(NamedTuple):
    """One stack's final states, its states after each block but the last, and each block's pooled states."""

    final: Tensor
    layers: list[Tensor]
    pooled_layers: list[Tensor]


class BiMambaModel(BiMambaPreTrainedModel):
    """Two Mamba-2 stacks, one for each direction, aligned and fused into one state a token."""

    def __init__(self, config: BiMambaConfig) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.embeddings = nn.Embedding(config.vocab_size, width, config.pad_token_id)
        self.forward_stack = Stack(config)
        self.backward_stack = Stack(config)
        if config.fusion == "mlp":
            self.fusion = nn.Sequential(Projection(2 * width, width), nn.GELU(), Projection(width, width))
        else:
            self.fusion = nn.Sequential(Projection(2 * width, width, bias=False))
        self.pooler: nn.Module | None = None
        if config.embedding_size:
            self.pooler = Pooler(config.summary_size, config.embedding_size)
        self.post_init()

    def get_input_embeddings(self) -> nn.Embedding:
        return self.embeddings

    def set_input_embeddings(self, value: nn.Embedding) -> None:
        self.embeddings = value

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        output_hidden_states: bool | None = None,
        pooled_only: bool = False,
        **kwargs: Any,
    ) -> BaseModelOutputWithPooling:
        """Each sequence starts with `[CLS]`. The topology is applied here, and outputs have the input's length.

        Args:
            attention_mask: 1 for tokens and 0 for pads, on either side. By default, `[PAD]` tokens are the pads.
            position_ids: For sequences laid end to end in a row: each 0 starts one. Other values are not used.
            output_hidden_states: Also return the embeddings, the mean of the two directions after each block but the
                last, and the fused states.
            pooled_only: Return no `last_hidden_state`, which saves memory. The directions are then pooled before
                they are fused, where that gives the same result.

        Returns:
            `last_hidden_state`, (batch, length, width), zero at pads; `pooler_output`, one vector a sequence.
        """
        config = self.config
        keep_layers = config.output_hidden_states if output_hidden_states is None else output_hidden_states
        pool_first = pooled_only and not keep_layers and (config.pooling == "cls" or config.fusion == "linear")
        mask = self._mask(input_ids, inputs_embeds, attention_mask, position_ids)
        backend = choose_backend(config, mask.device, self.forward_stack.norm_f.weight.dtype)
        packing = Packing(config, mask, position_ids, tile_sizes(config, mask.device, backend), pool_first)

        def read(stack: Stack, direction: Direction) -> _Reading:
            inputs = map(self.embeddings, direction.take(input_ids)) if by_tile else direction.take(embeds)
            return self._read(stack, inputs, direction, backend, keep_layers, pool_first)

        by_tile = pool_first and inputs_embeds is None and not is_exporting() and mask.numel() > _MANY_TOKENS
        embeds: Any = self.embeddings(input_ids) if inputs_embeds is None and not by_tile else inputs_embeds
        forward, backward = read(self.forward_stack, packing.forward), read(self.backward_stack, packing.backward)
        fused = self.fusion(torch.cat([forward.final, backward.final], dim=1))
        pooled = fused if pool_first else packing.forward.pool(list(fused.split(packing.forward.sizes)))
        if self.pooler:
            pooled = self.pooler(torch.cat([pooled, *forward.pooled_layers, *backward.pooled_layers], dim=1))

        hidden_states = None
        if keep_layers:
            means = ((a + b).to(embeds.dtype) / 2 for a, b in zip(forward.layers, backward.layers, strict=True))
            hidden_states = (embeds.masked_fill(~mask[..., None], 0), *map(packing.unpack, [*means, fused]))
        return BaseModelOutputWithPooling(
            last_hidden_state=None if pooled_only else packing.unpack(fused),
            pooler_output=packing.unpack_rows(pooled),
            hidden_states=hidden_states,
        )

    def _read(
        self, stack: Stack, inputs: Iterator[Tensor], direction: Direction, backend: Backend, keep: bool, pool: bool
    ) -> _Reading:
        """`keep` asks for the states after each block, and `pool` for pooled final states."""
        kept: list[list[Tensor]] = [[] for _ in range(len(stack.layers) - 1) if keep]
        sums: list[list[Tensor]] = [[] for _ in stack.layers if self.pooler]

        def after_block(run: int, depth: int, pieces: list[Tensor]) -> None:
            if depth < len(kept):
                kept[depth] += pieces
            if sums:
                sums[depth].append(direction.sums(run, pieces))

        final = stack(inputs, direction.runs, backend, self.config.topology == "ring", after_block)
        final = direction.pool(final) if pool else direction.align(final)
        return _Reading(final, [*map(direction.align, kept)], [direction.means(torch.cat(runs)) for runs in sums])

    def _mask(
        self, input_ids: Tensor | None, embeds: Tensor | None, mask: Tensor | None, position_ids: Tensor | None
    ) -> Tensor:
        """Which positions hold real tokens: (batch, length)."""
        if input_ids is not None and embeds is None:
            present = input_ids != (-1 if self.config.pad_token_id is None else self.config.pad_token_id)
        elif embeds is not None and input_ids is None:
            present = embeds.new_ones(embeds.shape[:-1], dtype=torch.bool)
        else:
            raise ValueError("give exactly one of input_ids and inputs_embeds")
        if present.ndim != 2:
            raise ValueError("the input must have a batch dimension: (batch, length)")
        if is_exporting() and (present.shape[0] != 1 or mask is not None or position_ids is not None):
            raise ValueError("an exported model reads one sequence with no padding; give it input_ids alone")
        if mask is not None and mask.shape != present.shape:
            raise ValueError(f"attention_mask has shape {tuple(mask.shape)}, but the input {tuple(present.shape)}")
        return present if mask is None else mask.bool()


class BiMambaForMaskedLM(BiMambaPreTrainedModel):
    """Predicts masked tokens, with the embedding table as the output matrix."""

    _tied_weights_keys = {"lm_head.weight": "backbone.embeddings.weight"}  # noqa: RUF012

    def __init__(self, config: BiMambaConfig) -> None:
        super().__init__(config)
        self.backbone = BiMambaModel(config)
        self.lm_head = Projection(config.hidden_size, config.vocab_size)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        output_hidden_states: bool | None = None,
        sparse_prediction: bool = False,
        **kwargs: Any,
    ) -> MaskedLMOutput:
        """As `BiMambaModel.forward`. `labels` is -100 where there is nothing to predict.

        With `sparse_prediction`, logits are computed for the labelled tokens alone: (labelled, vocabulary).
        """
        outputs = self.backbone(
            input_ids, attention_mask, position_ids, inputs_embeds, output_hidden_states, return_dict=True
        )
        states, loss = outputs.last_hidden_state, None
        if sparse_prediction and labels is not None:
            labels = labels.view(states.shape[:2])
            states, labels = states[labels != -100], labels[labels != -100]
        logits = self.lm_head(states)
        if labels is not None:
            loss = _token_loss(logits, labels, kwargs.get("num_items_in_batch"))
        return MaskedLMOutput(loss=loss, logits=logits, hidden_states=outputs.hidden_states)


class BiMambaForSequenceClassification(BiMambaPreTrainedModel):
    """A two-layer MLP on the pooled state: binary, multi-class or multi-label, or regression if `num_labels` is 1."""

    accepts_loss_kwargs = False  # the loss is a plain mean, which Trainer must scale under gradient accumulation

    def __init__(self, config: BiMambaConfig) -> None:
        super().__init__(config := _without_pooler(config))
        self.backbone = BiMambaModel(config)
        self.classifier = nn.Sequential(
            nn.Linear(config.hidden_size, config.hidden_size),
            nn.ReLU(),
            nn.Dropout(config.classifier_dropout),
            nn.Linear(config.hidden_size, config.num_labels),
        )
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        output_hidden_states: bool | None = None,
        **kwargs: Any,
    ) -> SequenceClassifierOutput:
        """As `BiMambaModel.forward`, with one row of logits, and one label, for each sequence."""
        outputs = self.backbone(
            input_ids, attention_mask, position_ids, inputs_embeds, output_hidden_states, True, return_dict=True
        )
        logits, loss = self.classifier(outputs.pooler_output), None
        if labels is not None:
            scores = at_least_float32(logits)
            if self.config.num_labels == 1:
                labels = labels.to(scores.dtype)
            loss = self.loss_function(labels, scores, self.config)
        return SequenceClassifierOutput(loss=loss, logits=logits, hidden_states=outputs.hidden_states)


class BiMambaForTokenClassification(BiMambaPreTrainedModel):
    """A linear layer on each token's state."""

    def __init__(self, config: BiMambaConfig) -> None:
        super().__init__(config := _without_pooler(config))
        self.backbone = BiMambaModel(config)
        self.dropout = nn.Dropout(config.classifier_dropout)
        self.classifier = nn.Linear(config.hidden_size, config.num_labels)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        output_hidden_states: bool | None = None,
        **kwargs: Any,
    ) -> TokenClassifierOutput:
        """As `BiMambaModel.forward`. `labels` has a class for each token, or -100 for `[CLS]` and pads."""
        outputs = self.backbone(
            input_ids, attention_mask, position_ids, inputs_embeds, output_hidden_states, return_dict=True
        )
        logits, loss = self.classifier(self.dropout(outputs.last_hidden_state)), None
        if labels is not None:
            loss = _token_loss(logits, labels, kwargs.get("num_items_in_batch"))
        return TokenClassifierOutput(loss=loss, logits=logits, hidden_states=outputs.hidden_states)


def _without_pooler(config: BiMambaConfig) -> BiMambaConfig:
    """The pooler fits the pre-trained states, and fine-tuning would leave it out of date."""
    if config.embedding_size:
        config = deepcopy(config)
        config.embedding_size = 0
    return config


def _token_loss(logits: Tensor, labels: Tensor, count: Tensor | int | None) -> Tensor:
    """The mean cross-entropy. Trainer gives the `count` of labels in a whole step. With none, it is 0 and not NaN."""
    total = F.cross_entropy(logits.flatten(0, -2).float(), labels.flatten().to(logits.device), reduction="sum")
    return total / torch.as_tensor((labels != -100).sum() if count is None else count).to(total).clamp(min=1)


BiMambaModel.register_for_auto_class("AutoModel")
BiMambaForMaskedLM.register_for_auto_class("AutoModelForMaskedLM")
BiMambaForSequenceClassification.register_for_auto_class("AutoModelForSequenceClassification")
BiMambaForTokenClassification.register_for_auto_class("AutoModelForTokenClassification")
