"""The pipelines that `config.json` names. They pack many circles into a pass, and read them as the package does."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
import transformers
from torch import Tensor

from .prediction_eccdnamamba import reason_to_abstain, weighted_logits, weighting_note
from .strands_eccdnamamba import strands_of
from .tokenization_eccdnamamba import plain_dna

# One input: "rows", its token ids on each strand that is read, and whatever else its later steps need.
Item = dict[str, Any]

_MOST_CIRCLES = 4096
_CPU_TOKENS, _GPU_TOKENS = 16_384, 131_072


class PackedPipeline(transformers.Pipeline):
    """Lays inputs end to end, up to a budget of tokens and at most `batch_size` of them. `_forward` takes a list."""

    def __init__(self, *args: Any, batch_size: int | None = None, **kwargs: Any) -> None:
        super().__init__(*args, batch_size=batch_size or _MOST_CIRCLES, **kwargs)

    def check_model_type(self, supported_models: Any) -> None:
        """transformers' lists name only its own models."""

    def run_single(self, inputs: Any, before: dict, during: dict, after: dict) -> Any:
        return next(self._results([self.preprocess(inputs, **before)], during, after))

    def get_iterator(
        self, inputs: Any, num_workers: int, batch_size: int, before: dict, during: dict, after: dict
    ) -> Iterator[Any]:
        if hasattr(inputs, "__getitem__") and hasattr(inputs, "__len__"):  # a torch data set need not iterate
            inputs = map(inputs.__getitem__, range(len(inputs)))
        for batch in self._batches(self._items(inputs, before), batch_size):
            yield from self._results(batch, during, after)

    def _items(self, inputs: Iterable[Any], before: dict) -> Iterator[Item]:
        for number, text in enumerate(inputs, 1):
            try:
                yield self.preprocess(text, **before)
            except ValueError as error:
                raise ValueError(f"input {number}: {error}") from None

    def _results(self, batch: list[Item], during: dict, after: dict) -> Iterator[Any]:
        for item, output in zip(batch, self.forward(batch, **during), strict=True):
            yield self.postprocess(item | {"output": output}, **after)

    def _batches(self, items: Iterable[Item], most: int) -> Iterator[list[Item]]:
        budget = _CPU_TOKENS if self.device.type == "cpu" else _GPU_TOKENS
        batch: list[Item] = []
        tokens = 0
        for item in items:
            batch.append(item)
            tokens += sum(map(len, item["rows"]))
            if tokens >= budget or len(batch) >= most:
                yield batch
                batch, tokens = [], 0
        if batch:
            yield batch

    def _packed(self, batch: list[Item]) -> dict[str, Tensor]:
        """The model's arguments. Pads, which a caller may have asked the tokenizer for, take no position."""
        rows = [row for item in batch for row in item["rows"]]
        positions = [(row != self.tokenizer.pad_token_id).cumsum(0) - 1 for row in rows]
        return {"input_ids": torch.cat(rows)[None], "position_ids": torch.cat(positions)[None]}

    def _text(self, text: str, **tokenizer_kwargs: Any) -> Item:
        """The text as it is given."""
        return {"rows": [torch.tensor(self.tokenizer(_one_string(text), **tokenizer_kwargs).input_ids)]}

    def _circle(self, text: str, cut: str | None, **tokenizer_kwargs: Any) -> Item:
        """A circle, on the strands and from the start that the model was trained with."""
        config, sequence = self.model.config, plain_dna(_one_string(text))
        if not sequence:
            raise ValueError("a sequence is empty")
        if cut not in (None, "known", "unknown"):
            raise ValueError(f"cut must be known or unknown, not {cut!r}")
        strands = [strand for (strand,) in strands_of([sequence], config.stranded, cut or config.cut)]
        rows = self.tokenizer(strands, **tokenizer_kwargs).input_ids
        return {"rows": [*map(torch.tensor, rows)], "sequence": sequence}


def _one_string(text: Any) -> str:
    if not isinstance(text, str):
        raise ValueError(f"each input must be one sequence, as a string, not a {type(text).__name__}")
    return text


def _strand_means(values: Tensor, batch: list[Item]) -> list[Tensor]:
    return [*values.float().unflatten(0, (len(batch), -1)).mean(1)]


class ClassificationPipeline(PackedPipeline, transformers.TextClassificationPipeline):
    """The label and probabilities of `eccdnamamba predict`. It also takes that command's `cut` and `force`.

    Classes are ranked by probability times class weight, and the first has a `note` if it is not the likeliest. A
    circle outside the training range gets a `reason`, and unless `force` is given, None as its label and score.
    """

    def _sanitize_parameters(self, force: bool | None = None, **kwargs: Any) -> tuple[dict, dict, dict]:
        before, during, after = super()._sanitize_parameters(**kwargs)
        return before, during, after | ({} if force is None else {"force": force})

    def preprocess(self, inputs: Any, cut: str | None = None, **tokenizer_kwargs: Any) -> Item:
        if isinstance(inputs, dict) and "text" in inputs:
            inputs, tokenizer_kwargs = inputs["text"], tokenizer_kwargs | {"text_pair": inputs.get("text_pair")}
        return self._circle(inputs, cut, **tokenizer_kwargs)

    def _forward(self, batch: list[Item]) -> list[Tensor]:
        return _strand_means(self.model(**self._packed(batch)).logits, batch)

    def postprocess(
        self,
        item: Item,
        function_to_apply: Any = None,
        top_k: int | None = 1,
        force: bool = False,
        _legacy: bool = True,
    ) -> Any:
        """`_legacy` is transformers' sign that `top_k` was not given, and so that one result is wanted, not a list."""
        reason = reason_to_abstain(item["sequence"], self.model.config.training_range)
        results: list[dict[str, Any]] = [{"label": None, "score": None}]
        if force or not reason:
            results = self._ranked(item["output"].double(), function_to_apply)
        if reason:
            results[0]["reason"] = reason
        return results[0] if _legacy else results[:top_k]

    def _ranked(self, logits: Tensor, function_to_apply: Any) -> list[dict[str, Any]]:
        config = self.model.config
        if not logits.isfinite().all():
            raise ValueError("the model's output is not finite")
        own = "none" if config.problem_type == "regression" or config.num_labels == 1 else "softmax"
        own = "sigmoid" if config.problem_type == "multi_label_classification" else own
        functions = {"none": logits, "sigmoid": logits.sigmoid(), "softmax": logits.softmax(0)}
        scores = functions[function_to_apply.value if function_to_apply else own].tolist()
        classes = [config.id2label[index] for index in range(config.num_labels)]
        order = (-weighted_logits(logits.numpy(), config.class_weights)).argsort(kind="stable").tolist()
        results = [{"label": classes[index], "score": scores[index]} for index in order]
        if note := weighting_note(order[0], scores, classes, config.class_weights):
            results[0]["note"] = note
        return results


class FeaturePipeline(PackedPipeline, transformers.FeatureExtractionPipeline):
    """Each token's state, for the strand that is given. With `pooled=True`, the vector of `eccdnamamba embed`."""

    def _sanitize_parameters(
        self, pooled: bool | None = None, cut: str | None = None, **kwargs: Any
    ) -> tuple[dict, dict, dict]:
        before, during, after = super()._sanitize_parameters(**kwargs)
        given = {name: value for name, value in {"pooled": pooled, "cut": cut}.items() if value is not None}
        return before | given, during, after

    def preprocess(self, inputs: Any, pooled: bool = False, cut: str | None = None, **tokenizer_kwargs: Any) -> Item:
        if cut and not pooled:
            raise ValueError("cut needs pooled=True; token states are those of the text as it is given")
        cut = cut or self.model.config.embedding_cut
        item = self._circle(inputs, cut, **tokenizer_kwargs) if pooled else self._text(inputs, **tokenizer_kwargs)
        return item | {"pooled": pooled}

    def _forward(self, batch: list[Item]) -> list[Tensor]:
        output = self.model.base_model(**self._packed(batch), pooled_only=batch[0]["pooled"])
        if batch[0]["pooled"]:
            return _strand_means(output.pooler_output, batch)
        return [*output.last_hidden_state.split([len(item["rows"][0]) for item in batch], dim=1)]

    def postprocess(self, item: Item, return_tensors: bool = False) -> Any:
        return item["output"].clone() if return_tensors else item["output"].tolist()


class MaskPipeline(PackedPipeline, transformers.FillMaskPipeline):
    """transformers' results, with logits computed for the masks alone."""

    def preprocess(self, inputs: Any, tokenizer_kwargs: dict[str, Any] | None = None) -> Item:
        item = self._text(inputs, **(tokenizer_kwargs or {}))
        self.ensure_exactly_one_mask_token({"input_ids": item["rows"]})
        return item

    def _forward(self, batch: list[Item]) -> list[Tensor]:
        inputs, mask = self._packed(batch), self.tokenizer.mask_token_id
        labels = inputs["input_ids"].where(inputs["input_ids"] == mask, -100)
        logits = self.model(**inputs, labels=labels, sparse_prediction=True).logits
        return [*logits.split([int((item["rows"][0] == mask).sum()) for item in batch])]

    def postprocess(self, item: Item, **parameters: Any) -> Any:
        (ids,), at_masks = item["rows"], item["output"]
        logits = at_masks.new_empty(1, len(ids), at_masks.shape[1])  # only the masks' rows are written or read
        logits[0, ids == self.tokenizer.mask_token_id] = at_masks
        return super().postprocess({"input_ids": ids[None], "logits": logits}, **parameters)
