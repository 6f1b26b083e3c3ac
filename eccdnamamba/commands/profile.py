"""`profile`. It streams, and keeps only a few numbers for each circle."""

import logging
from contextlib import nullcontext
from typing import Any

import numpy as np

from ..analysis.cohort import CIRCLE_COLUMNS, Cohort, Sample
from ..analysis.comparison import Embedded, embedded, group_tests, outliers
from ..hub.files import files_in_use
from ..inference.loading import load_for
from ..inference.model import LoadedModel
from ..io import folder_output, write_table
from ..io.genome import Genome
from ..io.sample_sheet import SampleSheet
from ..io.writers import write_records
from ..options import ProfileOptions
from ..reports.cohort_report import cohort_report
from ..reports.page import rounded
from . import command

log = logging.getLogger(__name__)


@command
def profile(options: ProfileOptions) -> dict[str, list[dict[str, Any]]]:
    """It returns the rows of samples.tsv as `samples`, and the tests between groups as `tests`."""
    model, files = load_for(options), ("circles.tsv", "samples.tsv", "report.html")
    with folder_output(options, files, "profile", files_in_use(options.model)) as output:
        output.sheet = SampleSheet(options) if options.samples else None
        labelled = bool(
            options.labels
            or options.label_column
            or options.label_by_file
            or (output.sheet and output.sheet.has_labels)
        )
        with Genome(options.genome) if options.genome else nullcontext() as genome:
            cohort = Cohort(genome, options.subsample, options.seed, labelled)
            circles = output.read(options.source, options.for_model(model.config), labelled)
            count = write_table(output.path / "circles.tsv", CIRCLE_COLUMNS, cohort.rows(circles))
            cohort.add_controls()
        empty = (Sample(*item) for item in output.skipped.empty_samples.items() if item[0] not in cohort.samples)
        samples = sorted([*cohort.samples.values(), *empty], key=lambda sample: sample.label or "")
        rows, embedding = [sample.summary() for sample in samples], _embedded(model, samples)
        distances = embedding.distances if embedding else None
        tests = group_tests(samples, rows, distances)
        for row, flags in zip(rows, outliers(rows, distances), strict=True):
            row["flags"] = "; ".join(flags) or None
        write_records(
            output.path / "samples.tsv", [{name: rounded(value) for name, value in row.items()} for row in rows]
        )
        report = cohort_report(samples, rows, tests, embedding, options.subsample)
        (output.path / "report.html").write_text(report, encoding="utf-8")
    log.info(
        f"Wrote the profile of {count:,} circles in {len(rows):,} samples to {options.output}; open its report.html"
    )
    for row in rows:
        if row["flags"]:
            log.warning(f"{row['sample']} stands out: {row['flags']}")
    return {"samples": rows, "tests": tests}


def _embedded(model: LoadedModel, samples: list[Sample]) -> Embedded | None:
    circles = [circle for sample in samples for circle in sample.subsample]
    if len(circles) < 3:
        return None
    owners = np.repeat(np.arange(len(samples)), [len(sample.subsample) for sample in samples])
    return embedded(np.concatenate([vectors for _, vectors in model.vectors(circles)]), owners, len(samples))
