"""The downloads of eccDNA databases."""

from .record import TableFormat

FORMATS = (
    TableFormat(
        name="circlebase",
        description="CircleBase, by `eccid` with `start_hg19` or `start_hg38`.",
        convention="1-based",
        headers=("eccid starthg19", "eccid starthg38", "eccdnaid starthg19", "eccdnaid starthg38"),
        rows="circles",
    ),
    TableFormat(
        name="eccdna-atlas",
        description="eccDNA Atlas, by `Chr`, `Start`, `End` and `eccDNA type`.",
        convention="1-based",
        assumes_convention=True,
        headers=("chr start end eccdnatype",),
    ),
)
