"""`embed` and `predict`. Both stream, so memory does not grow with the number of circles."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm.auto import tqdm
from transformers import PreTrainedModel

from .data.batching import pack, share, token_batches
from .data.tokens import StrandEncoder, windows
from .errors import InputError, require_positive
from .io import (
    Circle,
    SkipLog,
    label_key,
    read_circles,
    refuse_overwriting_input,
    write_embeddings,
    write_table,
)
from .io.options import StrPath, for_model
from .loading import is_foreign, load_model, load_tokenizer
from .modeling_eccdnamamba import BiMambaForSequenceClassification, BiMambaModel
from .runtime import Runtime

log = logging.getLogger(__name__)

Results = Iterator[tuple[list[Circle], torch.Tensor]]


class Embeddings(NamedTuple):
    ids: list[str]
    embeddings: np.ndarray


def embed(
    source: Any,
    output: StrPath | None = None,
    *,
    model: StrPath | None = None,
    cut: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    batch_tokens: int | None = None,
    **read_options: Any,
) -> Embeddings | None:
    """One vector for each circle, in the input's order: returned, or written to `output` (.npz, .parquet or .tsv).

    `source` and `read_options` are those of `read_circles`. `model` is a folder or Hub id; by default the bundled one.
    With `cut="unknown"`, the result is the same for every rotation and either strand.
    """
    runner = Runner.of(BiMambaModel, model, Runtime.choose(device, dtype, shared=output is not None), batch_tokens, cut)
    with runner.results(source, output, read_options) as results:
        batches = (([circle.id for circle in circles], vectors.numpy()) for circles, vectors in results)
        if output is None:
            ids, vectors = zip(*batches, strict=True)
            return Embeddings([name for names in ids for name in names], np.concatenate(vectors))
        if runner.runtime.is_main:
            count = write_embeddings(output, batches)
            log.info(f"Wrote {count:,} embeddings of {runner.model.config.hidden_size} numbers to {output}")
    return None


def predict(
    source: Any,
    output: StrPath | None = None,
    *,
    model: StrPath,
    cut: str | None = None,
    trust_remote_code: bool = False,
    device: str | None = None,
    dtype: str | None = None,
    batch_tokens: int | None = None,
    **read_options: Any,
) -> list[dict[str, Any]] | None:
    """A classifier's call on each circle: returned as rows, or written to `output` (.tsv, .csv or .parquet).

    The columns are `id`, `length`, `label` and one `p_<class>` for each class; for regression, `id`, `length`, `value`.
    """
    runtime = Runtime.choose(device, dtype, shared=output is not None)
    runner = Runner.classifier(model, runtime, batch_tokens, cut, trust_remote_code)
    config = runner.model.config
    classes = class_names(config)
    header = ["id", "length", *(["value"] if len(classes) == 1 else ["label", *(f"p_{name}" for name in classes)])]
    with runner.results(source, output, read_options) as results:
        rows = (
            [circle.id, len(circle.sequence), *call]
            for circles, logits in results
            for circle, call in zip(circles, _calls(logits, classes, config.class_weights), strict=True)
        )
        if output is None:
            return [dict(zip(header, row, strict=True)) for row in rows]
        if runtime.is_main:
            log.info(f"Wrote {write_table(output, header, rows):,} predictions to {output}")
    return None


def class_names(config: Any) -> list[str]:
    return [str(config.id2label[index]) for index in range(config.num_labels)]


def class_index(classes: list[str], name: str, flag: str) -> int:
    if (key := label_key(str(name))) not in (keys := [*map(label_key, classes)]):
        raise InputError(f"{flag} {name!r} is not one of the model's classes ({', '.join(classes)})")
    return keys.index(key)


def calls(logits: np.ndarray, class_weights: list[float] | None) -> np.ndarray:
    """Each circle's class: the one with the largest probability times its weight."""
    return (logits + np.log(class_weights or 1)).argmax(1)


def _calls(logits: torch.Tensor, classes: list[str], class_weights: list[float] | None) -> Iterator[list[Any]]:
    values = logits if len(classes) == 1 else logits.double().softmax(1)
    for best, row in zip(calls(logits.numpy(), class_weights).tolist(), values.tolist(), strict=True):
        numbers = [float(f"{value:.7g}") for value in row]  # the digits that float32 holds
        yield numbers if len(classes) == 1 else [classes[best], *numbers]


@torch.no_grad()
def run_model(
    model: PreTrainedModel, strands: Sequence[Sequence[np.ndarray]], runtime: Runtime, budget: int
) -> torch.Tensor:
    """A classifier's logits, or an encoder's pooled states, averaged over the strands: (circles, width), on the CPU."""
    classifies = not isinstance(model, BiMambaModel)
    rows = [row for strand in strands for row in strand]
    outputs = torch.empty(len(rows), _width(model))
    for batch in token_batches(rows, budget):
        inputs = {name: ids.to(runtime.device) for name, ids in pack([rows[index] for index in batch]).items()}
        with runtime.autocast():
            values = model(**inputs).logits if classifies else model(**inputs, pooled_only=True).pooler_output
        outputs[batch] = values.float().cpu()
    return outputs.view(len(strands), -1, _width(model)).mean(0) if rows else outputs


def _width(model: PreTrainedModel) -> int:
    return model.config.hidden_size if isinstance(model, BiMambaModel) else model.config.num_labels


def merge_shares(values: torch.Tensor, mine: list[int], count: int, runtime: Runtime) -> torch.Tensor:
    """Every process's rows, in their places."""
    whole = values.new_zeros(count, values.shape[1])
    whole[mine] = values
    return runtime.total(whole)


class Runner:
    """A model on its device, with the way that it reads circles."""

    def __init__(self, model: Any, encoder: StrandEncoder, runtime: Runtime, budget: int | None) -> None:
        require_positive(batch_tokens=budget)
        self.model, self.encoder = model.to(runtime.device).eval(), encoder
        self.runtime, self.budget = runtime, budget or runtime.inference_tokens

    @classmethod
    def of(
        cls, kind: type[PreTrainedModel], source: StrPath | None, runtime: Runtime, budget: int | None, cut: str | None
    ) -> "Runner":
        model = load_model(kind, source)
        encoder = StrandEncoder(load_tokenizer(source), model.config.stranded, cut or model.config.cut)
        return cls(model, encoder, runtime, budget)

    @classmethod
    def classifier(
        cls, source: StrPath, runtime: Runtime, budget: int | None, cut: str | None, trust_remote_code: bool = False
    ) -> "Runner":
        if is_foreign(source):
            from .foreign import Foreign, ForeignEncoder  # the AutoClasses are slow to import

            model = Foreign(str(source), trust_remote_code)
            encoder = ForeignEncoder(model.tokenizer, model.config.stranded, cut or model.config.cut, model.config)
            runner = cls(model, encoder, runtime, budget)
        else:
            runner = cls.of(BiMambaForSequenceClassification, source, runtime, budget, cut)
        kind, outputs = runner.model.config.problem_type, runner.model.config.num_labels
        if kind == "multi_label_classification" or (kind == "regression" and outputs > 1):
            raise InputError(f"{source}: this takes one label or value a circle; run the model through its pipeline")
        return runner

    def read_options(self, given: dict[str, Any]) -> dict[str, Any]:
        return for_model(getattr(self.model.config, "topology", None), given)

    @contextmanager
    def results(self, source: Any, output: StrPath | None, read_options: dict[str, Any]) -> Iterator[Results]:
        """Windows of circles with their outputs. Every process reads the whole input, and computes a share of it."""
        if output is not None:
            refuse_overwriting_input(output, source, read_options.get("genome"))
        if self.runtime.world_size > 1 and "-" in (source if isinstance(source, list) else [source]):
            raise InputError("several processes cannot share standard input; give a file")
        with SkipLog(output if self.runtime.is_main else None) as skipped:
            circles = read_circles(source, skipped=skipped, **self.read_options(read_options))
            results = self._run(circles)
            yield results
            deque(results, maxlen=0)  # the processes that write nothing do their share here

    def _run(self, circles: Iterator[Circle]) -> Results:
        runtime = self.runtime
        with tqdm(unit=" circles", delay=2, leave=False, disable=None if runtime.is_main else True) as progress:
            for window in windows(circles, runtime.world_size):
                mine = share([len(circle.sequence) for circle in window], runtime.rank, runtime.world_size)
                strands = self.encoder([window[index].sequence for index in mine])
                values = merge_shares(run_model(self.model, strands, runtime, self.budget), mine, len(window), runtime)
                if not (finite := values.isfinite().all(1)).all():
                    broken = window[int(finite.int().argmin())].id
                    raise InputError(f"{self.model.name_or_path}: the model's output for {broken} is not finite")
                yield window, values
                progress.update(len(window))
