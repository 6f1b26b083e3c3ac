"""The model that `load` returns."""

import hashlib
from collections import namedtuple
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

import eccdnamamba

from ..data.batching import share
from ..data.tokens import StrandEncoder, windows
from ..errors import InputError
from ..io import Circle
from ..io.reader import read
from ..io.sources import describe
from ..modeling_eccdnamamba import BiMambaForMaskedLM, BiMambaModel
from ..options.inference import AttributionOptions
from ..options.shared import InferenceOptions
from .attribution import Attributor, Explanation
from .batches import gather, run_network
from .checkpoint import NOT_A_CLASSIFIER, checksum, refuse_external
from .classes import class_index, class_names, predicted_classes
from .runtime import Runtime

Results = Iterator[tuple[list[Circle], torch.Tensor]]


class Embeddings(namedtuple("Embeddings", ["ids", "embeddings"])):
    """The circles' ids, and a (circles, width) array. `provenance` records the weights and settings that made it."""

    provenance: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class LoadedModel:
    """A network on its device, with the way that it reads circles. `load` makes one.

    Each method takes any source that `read_circles` does, with its keywords, and also `cut` and `batch_tokens`.
    """

    network: Any
    encoder: StrandEncoder
    runtime: Runtime
    name: str
    folder: Path | None = None
    hub_id: str | None = None
    baselines: bytes | None = None  # the content of a classifier's baselines.json
    batch_tokens: int | None = None

    def __repr__(self) -> str:
        return f"<{type(self.network).__name__} loaded from {self.name}, on {self.runtime.device}>"

    def embed(self, source: Any, **options: Any) -> Embeddings:
        """One vector for each circle, in the input's order."""
        settings = InferenceOptions.checked(options).for_model(self.config)
        return self.using(settings).embeddings(read(source, settings))

    def predict(self, source: Any, **options: Any) -> list[dict[str, Any]]:
        """A row for each circle: `id`, `length`, and either `label` and `p_<class>`, or a regression's `value`."""
        settings = InferenceOptions.checked(options).for_model(self.config)
        return list(self.using(settings).predictions(read(source, settings)))

    def explain(self, source: Any, **options: Any) -> list[Explanation]:
        """Each base's part in each circle's prediction. It also takes `ids`, `target` and `steps`."""
        settings = AttributionOptions.checked(options).for_model(self.config)
        return list(self.using(settings).explanations(read(source, settings), settings, describe(source)))

    @property
    def config(self) -> Any:
        return self.network.config

    @property
    def transformers_model(self) -> Any:
        """The network, without the wrapper that another architecture has."""
        return getattr(self.network, "wrapped", self.network)

    @property
    def tokenizer(self) -> Any:
        return self.encoder.tokenizer

    @property
    def is_classifier(self) -> bool:
        return not isinstance(self.network, BiMambaModel | BiMambaForMaskedLM)

    @property
    def classes(self) -> list[str]:
        """A classifier's classes, or `["value"]` for a regression model."""
        if not self.is_classifier:
            raise InputError(f"{self.name}: {NOT_A_CLASSIFIER}")
        kind = self.config.problem_type
        if kind == "multi_label_classification" or (kind == "regression" and self.config.num_labels > 1):
            raise InputError(f"{self.name}: this gives several labels or values a circle; run it through its pipeline")
        return class_names(self.config)

    @property
    def provenance(self) -> dict[str, Any]:
        """All that an embedding depends on besides its circle. It holds no path."""
        refuse_external(self.name, self.config.model_type)
        return {
            "eccdnamamba_version": eccdnamamba.__version__,
            "model": self.folder.name if self.folder else self.name,
            "weights_sha256": checksum(self.network),
            "tokenizer_sha256": hashlib.sha256(self.encoder.backend.to_str().encode()).hexdigest(),
            **{name: getattr(self.config, name) for name in ("topology", "wrap_tokens", "pooling", "stranded")},
            "cut": self.encoder.cut,
            "dtype": "bfloat16" if self.runtime.bf16 else "float32",
        }

    def using(self, options: InferenceOptions) -> "LoadedModel":
        """The same network, with these options' `cut` and `batch_tokens`."""
        return replace(self, encoder=self.encoder.with_cut(options.cut), batch_tokens=options.batch_tokens)

    def vectors(self, circles: Iterable[Circle]) -> Iterator[tuple[list[str], np.ndarray]]:
        """Batches of ids with their embeddings."""
        refuse_external(self.name, self.config.model_type)
        results = self._run(self.network.base_model, circles)
        return (([circle.id for circle in batch], values.numpy()) for batch, values in results)

    def embeddings(self, circles: Iterable[Circle]) -> Embeddings:
        ids, vectors = zip(*self.vectors(circles), strict=True)
        result = Embeddings([name for names in ids for name in names], np.concatenate(vectors))
        result.provenance = self.provenance
        return result

    def logits(self, circles: Iterable[Circle]) -> Results:
        """Batches of circles with a classifier's outputs."""
        return self._run(self.network, circles)

    @property
    def prediction_columns(self) -> list[str]:
        classes = self.classes
        return ["id", "length", *(["value"] if len(classes) == 1 else ["label", *(f"p_{name}" for name in classes)])]

    def predictions(self, circles: Iterable[Circle]) -> Iterator[dict[str, Any]]:
        classes, columns = self.classes, self.prediction_columns
        for batch, logits in self.logits(circles):
            values = logits if len(classes) == 1 else logits.double().softmax(1)
            predicted = predicted_classes(logits.numpy(), self.config.class_weights).tolist()
            for circle, index, row in zip(batch, predicted, values.tolist(), strict=True):
                label = [classes[index]] if len(classes) > 1 else []
                numbers = (float(f"{value:.7g}") for value in row)  # the digits that float32 holds
                yield dict(zip(columns, [circle.id, len(circle.sequence), *label, *numbers], strict=True))

    def explanations(self, circles: Iterable[Circle], options: AttributionOptions, place: str) -> Iterator[Explanation]:
        refuse_external(self.name, self.config.model_type)
        classes = self.classes
        target = None if options.target is None else class_index(classes, options.target, "--target")
        if options.ids is not None:
            wanted = set(options.ids)
            circles = [circle for circle in circles if circle.id in wanted]
            if absent := wanted - {circle.id for circle in circles}:
                raise InputError(f"{place}: no usable circle has the id {min(absent)!r}")
        attributor = Attributor(self.network, self.encoder, self.runtime, self.batch_tokens)
        with self.runtime.progress(" circles") as progress:
            for circle in circles:
                yield attributor.explain(circle, target, options.steps)
                progress.update()

    def _run(self, network: Any, circles: Iterable[Circle]) -> Results:
        """The outputs, averaged over the strands. Every process reads the whole input, and computes a share of it."""
        runtime = self.runtime
        with runtime.progress(" circles") as progress:
            for window in windows(circles, runtime.world_size):
                own = share([len(circle.sequence) for circle in window], runtime.rank, runtime.world_size)
                strands = self.encoder([window[index].sequence for index in own])
                values = run_network(network, [row for rows in strands for row in rows], runtime, self.batch_tokens)
                values = gather(values.unflatten(0, (len(strands), len(own))).mean(0), own, len(window), runtime)
                if not (finite := values.isfinite().all(1)).all():
                    broken = window[int(finite.int().argmin())].id
                    raise InputError(f"{self.name}: the model's output for {broken} is not finite")
                yield window, values
                progress.update(len(window))
