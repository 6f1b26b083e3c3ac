"""BiMamba: a bidirectional Mamba-2 encoder for circular DNA, with heads for masked tokens and for classification."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers import initialization as init
from transformers.modeling_outputs import BaseModelOutputWithPooling, MaskedLMOutput, SequenceClassifierOutput
from transformers.utils import can_return_tuple

from .configuration_eccdnamamba import BiMambaConfig
from .layers_eccdnamamba import Mixer, Projection, ResidualProjection, RMSNorm, Stack
from .packing_eccdnamamba import Packing
from .scan_eccdnamamba import at_least_float32, choose_backend, tile_tokens

# Above this, inference embeds tile by tile, which saves a third of the memory of a megabase circle.
_MANY_TOKENS = 2**18


class BiMambaPreTrainedModel(PreTrainedModel):
    config_class = BiMambaConfig
    base_model_prefix = "backbone"
    supports_gradient_checkpointing = True
    _no_split_modules = ["BiMambaModel"]  # noqa: RUF012
    _keep_in_fp32_modules_strict = ["A_log", "dt_bias", "mixer.D"]  # noqa: RUF012
    _keys_to_ignore_on_load_unexpected = ["lm_head", "classifier"]  # noqa: RUF012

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
            pooled_only: Return no `last_hidden_state`, which saves memory, and half the work of `cls` pooling on a
                line.

        Returns:
            `last_hidden_state`, (batch, length, width), zero at pads; `pooler_output`, (sequences, width).
        """
        config = self.config
        keep_layers = config.output_hidden_states if output_hidden_states is None else output_hidden_states
        mask = self._mask(input_ids, inputs_embeds, attention_mask)
        backend = choose_backend(config, mask.device, self.forward_stack.norm_f.weight.dtype)
        wrap_tokens, ring = config.wrap_tokens if config.topology == "wrap" else 0, config.topology == "ring"
        tokens_a_tile = tile_tokens(config, mask.device, backend)
        packing = Packing(mask, position_ids, wrap_tokens, tokens_a_tile, config.pooling == "wrapped_mean")
        if input_ids is not None and mask.numel() > _MANY_TOKENS and not torch.is_grad_enabled():
            forward, tails = ([self.embeddings(ids) for ids in part] for part in packing.pack(input_ids))
        else:
            forward, tails = packing.pack(self.embeddings(input_ids) if inputs_embeds is None else inputs_embeds)
        hidden_states = [packing.unpack(forward)] if keep_layers else []
        backward = packing.reverse(forward, tails)
        backward_layers = self.backward_stack(backward, packing.backward_tiles, backend, ring, keep_layers)

        if pooled_only and config.pooling == "cls" and not (ring or keep_layers):
            # At [CLS] the forward stack has seen nothing else, so each row is cut down to that token.
            firsts = Packing(packing.lengths.to(mask.device)[:, None] > 0, None, 0, tokens_a_tile)
            aligned = [packing.align(backward, index) for index in range(len(forward))]
            forward, tails = firsts.pack(packing.pool(forward, "cls")[:, None])
            backward = firsts.reverse(*firsts.pack(packing.pool(aligned, "cls")[:, None]))
            packing = firsts

        forward_layers = self.forward_stack(forward, packing.tiles, backend, ring, keep_layers)
        for ahead, behind in zip(forward_layers[:-1], backward_layers[:-1], strict=True):
            means = [(piece + packing.align(behind, index)) / 2 for index, piece in enumerate(ahead)]
            hidden_states.append(packing.unpack(means).to(hidden_states[0].dtype))
        for index in range(len(forward)):
            forward[index] = self.fusion(torch.cat([forward[index], packing.align(backward, index)], dim=1))
        del backward

        fused = packing.unpack(forward) if keep_layers or not pooled_only else None
        return BaseModelOutputWithPooling(
            last_hidden_state=None if pooled_only else fused,
            pooler_output=packing.pool(forward, "all" if ring and config.pooling != "cls" else config.pooling),
            hidden_states=(*hidden_states, fused) if keep_layers else None,
        )

    def _mask(self, input_ids: Tensor | None, embeds: Tensor | None, mask: Tensor | None) -> Tensor:
        """Which positions hold real tokens: (batch, length)."""
        if input_ids is not None and embeds is None:
            present = input_ids != (-1 if self.config.pad_token_id is None else self.config.pad_token_id)
        elif embeds is not None and input_ids is None:
            present = embeds.new_ones(embeds.shape[:-1], dtype=torch.bool)
        else:
            raise ValueError("give exactly one of input_ids and inputs_embeds")
        if present.ndim != 2:
            raise ValueError("the input must have a batch dimension: (batch, length)")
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
            if kwargs.get("num_items_in_batch") is None:
                kwargs["num_items_in_batch"] = (labels != -100).sum()
            # A batch with nothing masked has a loss of 0, not NaN.
            count = torch.as_tensor(kwargs["num_items_in_batch"]).clamp(min=1)
            loss = self.loss_function(logits, labels.contiguous(), self.config.vocab_size, num_items_in_batch=count)
        return MaskedLMOutput(loss=loss, logits=logits, hidden_states=outputs.hidden_states)


class BiMambaForSequenceClassification(BiMambaPreTrainedModel):
    """A two-layer MLP on the pooled state: binary, multi-class or multi-label, or regression if `num_labels` is 1."""

    accepts_loss_kwargs = False  # the loss is a plain mean, which Trainer must scale under gradient accumulation

    def __init__(self, config: BiMambaConfig) -> None:
        super().__init__(config)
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


BiMambaModel.register_for_auto_class("AutoModel")
BiMambaForMaskedLM.register_for_auto_class("AutoModelForMaskedLM")
BiMambaForSequenceClassification.register_for_auto_class("AutoModelForSequenceClassification")
