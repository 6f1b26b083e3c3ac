"""Every format that the reader knows. To add one, write its record in the module of its family.

`--format`'s choices and the table in docs/formats.md follow from the records. A file has the first format that
recognises it, so the general ones come last.
"""

from . import amplicon_suite, assemblers, circleseeker, databases, general, long_reads, sequences, short_reads
from .record import Format, TableFormat, TextFormat

_FAMILIES = (amplicon_suite, circleseeker, long_reads, short_reads, databases, assemblers, sequences, general)

FORMATS: dict[str, Format] = {format.name: format for family in _FAMILIES for format in family.FORMATS}
TEXT_FORMATS = [format for format in FORMATS.values() if isinstance(format, TextFormat)]
TABLE_FORMATS = [format for format in FORMATS.values() if isinstance(format, TableFormat)]

__all__ = ["FORMATS", "TABLE_FORMATS", "TEXT_FORMATS", "Format", "TableFormat", "TextFormat", "markdown_table"]


def markdown_table() -> str:
    """The table in docs/formats.md."""
    lines = ["| `--format` | files, and how they are recognised | coordinates |", "|---|---|---|"]
    for name, format in FORMATS.items():
        description = format.description.replace("|", "\\|")
        if isinstance(format, TableFormat) and isinstance(format.columns, tuple) and format.columns:
            description += f" Without a header, the columns are called `{'`, `'.join(format.columns)}`."
        lines.append(f"| `{name}` | {description} | {format.convention or ''} |")
    return "\n".join(lines)
