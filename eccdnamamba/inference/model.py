"""The model that `load` returns."""

from collections import namedtuple
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

import eccdnamamba

from ..data.batching import share
from ..data.selection import with_ids
from ..data.tokens import StrandEncoder, windows
from ..errors import InputError
from ..io import Circle, SkipLog
from ..io.embedding_writers import identity
from ..io.reader import read
from ..io.regions import format_location
from ..io.skips import Problem, Reason
from ..io.sources import describe
from ..modeling_eccdnamamba import BiMambaForMaskedLM, BiMambaModel
from ..options.inference import AttributionOptions, PredictionOptions
from ..options.shared import InferenceOptions, ModelInputOptions
from ..prediction_eccdnamamba import reason_to_abstain
from .attribution import Attributor, Explanation
from .batches import gather, run_network
from .checkpoint import NOT_A_CLASSIFIER, checksum, refuse_external, vocabulary_checksum
from .classes import class_index, class_names, note_cell, prediction_cells, prediction_columns, sample_rows
from .runtime import Runtime

Results = Iterator[tuple[list[Circle], torch.Tensor]]


class Embeddings(namedtuple("Embeddings", ["ids", "embeddings"])):
    """The circles' ids, and a (circles, width) array. `provenance` records the weights and settings that made it."""

    samples: list[str]  # blank where unknown, like `locations`
    locations: list[str]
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
    files: dict[str, bytes] = field(default_factory=dict)  # a classifier's baselines and training record
    cut: str | None = None  # if the user has chosen one
    batch_tokens: int | None = None
    force: bool = False  # predict circles outside the training range too

    def __repr__(self) -> str:
        return f"<{type(self.network).__name__} loaded from {self.name}, on {self.runtime.device}>"

    def embed(self, source: Any, **options: Any) -> Embeddings:
        """One vector for each circle, in the input's order."""
        settings = InferenceOptions.checked(options).for_model(self.config)
        return self.using(settings).embeddings(read(source, settings))

    def predict(self, source: Any, **options: Any) -> list[dict[str, Any]]:
        """The rows of `eccdnamamba.predict`: one for each circle, or with `by_sample`, for each sample."""
        settings = PredictionOptions.checked(options).for_model(self.config)
        with SkipLog() as skipped:
            model, circles = self.using(settings), read(source, settings, skipped=skipped)
            return (
                model.sample_calls(circles, skipped)
                if settings.by_sample
                else [row for _, row in model.predictions(circles)]
            )

    def explain(self, source: Any, **options: Any) -> list[Explanation]:
        """Each base's part in each circle's prediction. It also takes `ids`, `target`, `steps` and `baseline`."""
        settings = AttributionOptions.checked(options).for_model(self.config)
        with SkipLog() as skipped:
            circles = read(source, settings, skipped=skipped)
            return list(self.using(settings).explanations(circles, settings, describe(source), skipped))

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
            "tokenizer_sha256": vocabulary_checksum(self.tokenizer),
            **{name: getattr(self.config, name) for name in ("topology", "wrap_tokens", "pooling", "stranded")},
            "cut": self.cut or self.config.embedding_cut,
            "dtype": "bfloat16" if self.runtime.bf16 else "float32",
        }

    def using(self, options: ModelInputOptions) -> "LoadedModel":
        """The same network, with these options' `cut`, `batch_tokens` and `force`."""
        cut = getattr(options, "cut", None) or self.cut
        encoder = self.encoder.with_cut(cut)
        return replace(self, encoder=encoder, cut=cut, batch_tokens=options.batch_tokens, force=options.force)

    def vectors(self, circles: Iterable[Circle]) -> Iterator[tuple[list[Circle], np.ndarray]]:
        """Batches of circles with their embeddings."""
        refuse_external(self.name, self.config.model_type)
        model = replace(self, encoder=self.encoder.with_cut(self.cut or self.config.embedding_cut))
        return ((batch, values.numpy()) for batch, values in model._run(self.network.base_model, circles))

    def embeddings(self, circles: Iterable[Circle]) -> Embeddings:
        parts = [([*map(identity, batch)], values) for batch, values in self.vectors(circles)]
        ids, samples, locations = map(list, zip(*(row for rows, _ in parts for row in rows), strict=True))
        result = Embeddings(ids, np.concatenate([values for _, values in parts]))
        result.samples, result.locations, result.provenance = samples, locations, self.provenance
        return result

    def logits(self, circles: Iterable[Circle]) -> Results:
        """Batches of circles with a classifier's outputs."""
        return self._run(self.network, circles)

    def _predicted(self, circles: Iterable[Circle]) -> Iterator[tuple[list[Circle], np.ndarray]]:
        """Batches of circles with their probabilities, or a regression's values."""
        classifies = len(self.classes) > 1
        for batch, logits in self.logits(circles):
            yield batch, (logits.double().softmax(1) if classifies else logits).numpy()

    @property
    def prediction_columns(self) -> list[str]:
        note = ["note"] if self.config.class_weights else []
        return ["id", "length", *prediction_columns(self.classes), "sample", "location", "reason", *note]

    def predictions(self, circles: Iterable[Circle]) -> Iterator[tuple[Circle, dict[str, Any]]]:
        columns, classes, weights = self.prediction_columns, self.classes, self.config.class_weights
        for batch, values in self._predicted(circles):
            for circle, cells in zip(batch, prediction_cells(values, classes, weights), strict=True):
                reason = reason_to_abstain(circle.sequence, self.config.training_range)
                cells = [None] * len(cells) if reason and not self.force else cells
                origin = circle.sample, format_location(circle.fragments) or None
                note = note_cell(cells, classes, weights).values()
                row = [circle.id, len(circle.sequence), *cells, *origin, reason, *note]
                yield circle, dict(zip(columns, row, strict=True))

    def sample_calls(self, circles: Iterable[Circle], skipped: SkipLog) -> list[dict[str, Any]]:
        """Circles outside the training range are skipped, and a sample that has no others gets no call."""
        sums: dict[str, np.ndarray] = {}

        def noted() -> Iterator[Circle]:
            for circle in circles:
                if circle.sample is None:
                    raise InputError(f"--by-sample needs each circle's sample, and that of {circle.id} is unknown")
                sums.setdefault(circle.sample, np.zeros(1 + len(self.classes)))
                yield circle

        for batch, values in self._predicted(self.within_range(noted(), skipped)):
            for circle, row in zip(batch, np.c_[np.ones(len(batch)), values], strict=True):
                sums[str(circle.sample)] += row
        for name in skipped.empty_samples:
            sums.setdefault(name, np.zeros(1 + len(self.classes)))
        totals = np.array([*sums.values()])
        sizes, means = totals[:, 0].astype(int).tolist(), totals[:, 1:] / totals[:, :1].clip(1)
        return sample_rows([*sums], sizes, means, self.classes, self.config.class_weights)

    def within_range(self, circles: Iterable[Circle], skipped: SkipLog) -> Iterator[Circle]:
        """The circles that a prediction can be made for. The others are skipped."""
        kept, reason = 0, None
        for circle in circles:
            if not self.force and (reason := reason_to_abstain(circle.sequence, self.config.training_range)):
                skipped.add(circle.source_file or "", None, circle.id, Problem(Reason.OUT_OF_RANGE, reason))
            else:
                kept += 1
                yield circle
        if not kept:
            raise InputError(
                f"{self.name}: every circle is {Reason.OUT_OF_RANGE.text} ({reason}); {Reason.OUT_OF_RANGE.advice}"
            )

    def explanations(
        self, circles: Iterable[Circle], options: AttributionOptions, place: str, skipped: SkipLog
    ) -> Iterator[Explanation]:
        refuse_external(self.name, self.config.model_type)
        classes = self.classes
        target = None if options.target is None else class_index(classes, options.target, "--target")
        circles = self.within_range(with_ids(circles, options.ids, place), skipped)
        attributor = Attributor(self.network, self.encoder, self.runtime, self.batch_tokens, options.baseline)
        with self.runtime.progress(" circles") as progress:
            for explanation in attributor.explanations(circles, target, options.steps):
                yield explanation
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
