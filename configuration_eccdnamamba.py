"""The configuration of BiMamba models, and its presets."""

from typing import TYPE_CHECKING, Any

from transformers import PreTrainedConfig

if TYPE_CHECKING:  # never run, but `save_pretrained` copies each file that it finds imported here
    from .pipelines_eccdnamamba import PackedPipeline  # noqa: F401

FORMAT_VERSION = 1
CHECKSUM_KEY = "weights_sha256"

PRESETS: dict[str, dict[str, Any]] = {
    "tiny": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 16, "head_dim": 16, "pooling": "mean"},
    "small": {
        "hidden_size": 128,
        "num_hidden_layers": 4,
        "state_size": 32,
        "head_dim": 32,
        "pooling": "mean",
        "fusion": "linear",
    },
    "paper": {
        "hidden_size": 768,
        "num_hidden_layers": 24,
        "state_size": 128,
        "head_dim": 64,
        "intermediate_size": 3072,
        "fusion": "linear",
        "classifier_dropout": 0.2,
    },
}

_PIPELINES = {
    "text-classification": ("ClassificationPipeline", "AutoModelForSequenceClassification"),
    "feature-extraction": ("FeaturePipeline", "AutoModel"),
    "fill-mask": ("MaskPipeline", "AutoModelForMaskedLM"),
}
_CHOICES = {
    "topology": ("wrap", "ring", "linear"),
    "pooling": ("cls", "mean", "wrapped_mean"),
    "fusion": ("mlp", "linear"),
    "cut": ("known", "unknown"),
}
_MINIMUMS = {
    **dict.fromkeys(("vocab_size", "hidden_size", "num_hidden_layers", "state_size", "head_dim"), 1),
    **dict.fromkeys(("expand", "conv_kernel", "format_version"), 1),
    **dict.fromkeys(("intermediate_size", "wrap_tokens", "embedding_size"), 0),
}


class BiMambaConfig(PreTrainedConfig):
    """Two Mamba-2 stacks that read a DNA sequence in opposite directions. Shapes take transformers' Mamba2 names.

    Args:
        num_hidden_layers: Blocks in each direction.
        intermediate_size: Width of the gated MLP in each block; 0 for none.
        topology: `wrap` reads the first `wrap_tokens` tokens again after the last; `ring` is a true circle, with no
            first or last token; `linear` reads the tokens alone.
        pooling: `cls` takes the first token's state; `mean` averages the states of the others, or in a ring of all;
            `wrapped_mean` counts the wrapped tail's too, as the classifiers of the paper's authors do.
        fusion: How the two directions are joined: a two-layer `mlp`, or one `linear` layer.
        embedding_size: The width of `pooler_output`, if the model has a pooler; with 0, that is the pooled final
            states. Classifiers have no pooler.
        stranded: Whether the strand matters. If not, `embed`, `predict` and the classification pipeline average a
            sequence and its reverse complement. `forward` always reads just the tokens that it is given.
        cut: What they assume by default: that a sequence starts at the circle's junction (`known`),
            or anywhere (`unknown`).
        invariant_embeddings: Whether `embed` assumes an unknown cut whatever `cut` says, and so gives a molecule one
            vector. A stranded or `linear` model does not.
        class_weights: `predict` chooses the class with the largest probability times its weight, so that no class is
            neglected. None weighs all alike.
        training_range: The least and greatest `length`, `gc` and `ambiguous` fraction of a classifier's training
            circles. `predict` gives no prediction for a circle far outside them.
    """

    model_type = "eccdnamamba"

    vocab_size: int = 4096
    hidden_size: int = 128
    num_hidden_layers: int = 4
    state_size: int = 32
    head_dim: int = 32
    expand: int = 2
    conv_kernel: int = 4
    intermediate_size: int = 0
    topology: str = "wrap"
    wrap_tokens: int = 64
    pooling: str = "cls"
    fusion: str = "mlp"
    embedding_size: int = 0
    stranded: bool = False
    cut: str = "known"
    invariant_embeddings: bool = False
    class_weights: list[float] | None = None
    training_range: dict[str, list[float]] | None = None
    classifier_dropout: float = 0.0
    layer_norm_epsilon: float = 1e-5
    initializer_range: float = 0.02
    pad_token_id: int | None = 0
    tie_word_embeddings: bool = True
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        kwargs.pop(CHECKSUM_KEY, None)  # it describes the saved weights, and would be wrong after any more training
        kwargs.pop("custom_pipelines", None)
        super().__post_init__(**kwargs)
        # Saving a model records only its own class, which would leave the other AutoClasses unable to load it.
        self.auto_map = {
            "AutoConfig": "configuration_eccdnamamba.BiMambaConfig",
            "AutoModel": "modeling_eccdnamamba.BiMambaModel",
            "AutoModelForMaskedLM": "modeling_eccdnamamba.BiMambaForMaskedLM",
            "AutoModelForSequenceClassification": "modeling_eccdnamamba.BiMambaForSequenceClassification",
            "AutoModelForTokenClassification": "modeling_eccdnamamba.BiMambaForTokenClassification",
        }
        self.check()

    @classmethod
    def from_preset(cls, name: str, **overrides: Any) -> "BiMambaConfig":
        if name not in PRESETS:
            raise ValueError(f"unknown preset {name!r}; choose from {', '.join(PRESETS)}")
        return cls(**{**PRESETS[name], **overrides})

    @property
    def custom_pipelines(self) -> dict[str, dict[str, Any]]:
        """Made anew each time, as `pipeline` writes classes into it, after which the config could not be saved."""
        return {
            task: {"impl": f"pipelines_eccdnamamba.{own}", "pt": [auto]} for task, (own, auto) in _PIPELINES.items()
        }

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"custom_pipelines": self.custom_pipelines}

    @property
    def inner_size(self) -> int:
        return self.expand * self.hidden_size

    @property
    def num_heads(self) -> int:
        return self.inner_size // self.head_dim

    @property
    def embedding_cut(self) -> str:
        """The cut that `embed` assumes by default."""
        return "unknown" if self.invariant_embeddings and not self.stranded and self.topology != "linear" else self.cut

    def check(self) -> None:
        """Raise a `ValueError` that names the first impossible setting."""
        for name, minimum in _MINIMUMS.items():
            value = getattr(self, name)
            if type(value) is not int or value < minimum:
                raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        if self.inner_size % self.head_dim:
            raise ValueError(f"head_dim ({self.head_dim}) must divide expand * hidden_size ({self.inner_size})")
        if not 0 <= self.classifier_dropout < 1:
            raise ValueError(f"classifier_dropout must be at least 0 and under 1, not {self.classifier_dropout!r}")
        if not self.layer_norm_epsilon > 0:
            raise ValueError(f"layer_norm_epsilon must be above 0, not {self.layer_norm_epsilon!r}")
        if self.pad_token_id is not None and not 0 <= self.pad_token_id < self.vocab_size:
            raise ValueError(f"pad_token_id ({self.pad_token_id}) is outside the vocabulary ({self.vocab_size})")
        if self.format_version > FORMAT_VERSION:
            raise ValueError(f"format_version {self.format_version} is newer than this code; upgrade eccdnamamba")


BiMambaConfig.register_for_auto_class()
