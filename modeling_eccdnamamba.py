"""BiMamba: a bidirectional Mamba-2 encoder for circular DNA, with heads for masked tokens, sequences and tokens."""

import math
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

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

from .backends_eccdnamamba import choose_backend, tile_sizes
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


class Pooler(nn.Module):
    """Pools both directions' states, and a wide layer of motif detectors on them, and projects the two together."""

    def __init__(self, config: BiMambaConfig) -> None:
        super().__init__()
        self.detectors = Projection(2 * config.hidden_size, config.embedding_size)
        self.projection = nn.Linear(2 * config.hidden_size + config.embedding_size, config.embedding_size)

    def forward(self, tiles: Iterable[Tensor], direction: Direction) -> Tensor:
        pooled = direction.pool((states, self.detectors(states).sigmoid()) for states in tiles)
        # The projection subtracts means that are far larger than what is left, so autocast must not round them.
        with torch.autocast("cuda" if pooled.is_cuda else "cpu", enabled=False):
            return self.projection(pooled.to(self.projection.weight.dtype))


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
        self.pooler = Pooler(config) if config.embedding_size else None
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
        streamed = pooled_only and not keep_layers  # no state is needed once it has been pooled
        pool_first = streamed and not self.pooler and (config.pooling == "cls" or config.fusion == "linear")
        mask = self._mask(input_ids, inputs_embeds, attention_mask, position_ids)
        backend = choose_backend(config, mask.device, dtype := self.forward_stack.norm_f.weight.dtype)
        packing = Packing(config, mask, position_ids, tile_sizes(config, mask.device, backend), pool_first)
        by_tile = streamed and inputs_embeds is None and not is_exporting() and mask.numel() > _MANY_TOKENS
        embeds: Any = self.embeddings(input_ids) if inputs_embeds is None and not by_tile else inputs_embeds

        def read(stack: Stack, direction: Direction) -> list[Iterable[Tensor]]:
            inputs = map(self.embeddings, direction.take(input_ids)) if by_tile else direction.take(embeds)
            layers = stack(inputs, direction.runs, backend, packing.circular, keep_layers)
            if pool_first:
                return [[direction.pool(zip(layers[-1])).to(dtype)]]
            return [direction.align(pieces, packing.forward.sizes) for pieces in layers]

        *backward_layers, backward = read(self.backward_stack, packing.backward)
        *forward_layers, forward = read(self.forward_stack, packing.forward)
        both: Iterable[Tensor] = (torch.cat(pair, dim=1) for pair in zip(forward, backward, strict=True))
        if self.pooler:
            both = both if streamed else [*both]
            pooled = self.pooler(both, packing.forward)
        fused = [*map(self.fusion, both)]  # none if the pooler has used the tiles up, as nothing more is wanted
        if not self.pooler:
            pooled = fused[0] if pool_first else packing.forward.pool(zip(fused)).to(fused[0].dtype)

        hidden_states = None
        if keep_layers:
            pairs = zip(forward_layers, backward_layers, strict=True)
            means = [[(a + b).to(embeds.dtype) / 2 for a, b in zip(*pair, strict=True)] for pair in pairs]
            hidden_states = (embeds.masked_fill(~mask[..., None], 0), *map(packing.unpack, [*means, fused]))
        return BaseModelOutputWithPooling(
            last_hidden_state=None if pooled_only else packing.unpack(fused),
            pooler_output=packing.unpack_rows(pooled),
            hidden_states=hidden_states,
        )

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
