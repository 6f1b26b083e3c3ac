"""Which files of a folder are inputs."""

import logging
import re
from pathlib import Path

from ..errors import InputError
from .formats import FORMATS
from .options import ReadOptions, StrPath
from .skips import SKIPPED_SUFFIX

log = logging.getLogger(__name__)

_PACKED = r"(\.(b?gz|bz2|xz|zip))?$"
_USUAL = r"\.(fa|fasta|fna|fas|seq|fq|fastq|gb|gbk|gbff|genbank|txt|csv|tsv|tab|bed|xlsx|parquet)"
_RARER = "|".join(re.escape(suffix) for format in FORMATS.values() for suffix in format.suffixes)
_USUAL_SUFFIX = re.compile(_USUAL + _PACKED, re.I)
SUFFIX = re.compile(f"({_USUAL}|{_RARER}){_PACKED}", re.I)
_NOT_INPUT = (".", "~$", "readme", "license")


def file_stem(path: StrPath) -> str:
    return SUFFIX.sub("", Path(path).name) or Path(path).name


def candidates(folder: Path) -> list[Path]:
    """Every file that may be read."""
    return [
        path
        for path in sorted(folder.iterdir())
        if path.is_file()
        and SUFFIX.search(path.name)
        and not path.name.lower().startswith(_NOT_INPUT)
        and not path.name.endswith(SKIPPED_SUFFIX)
    ]


def folder_files(folder: Path, options: ReadOptions) -> list[Path]:
    aside = {Path(other).resolve() for other in (options.genome, options.labels, options.samples) if other}
    files = [file for file in candidates(folder) if file.resolve() not in aside]
    for format in FORMATS.values():
        if format.main_file and any(format.main_file in file.name for file in files):
            files = [file for file in files if not file.name.endswith(format.companions)]
    # Beside other inputs, these are usually their annotation, or the same circles in another form.
    files = [file for file in files if _USUAL_SUFFIX.search(file.name)] or files
    if not files:
        raise InputError(f"{folder}: the folder holds no sequence, table or BED file (subfolders are not searched)")
    if others := sorted(item.name for item in set(folder.iterdir()) - set(files) if not item.name.startswith(".")):
        shown = f"{', '.join(others[:5])}{', ...' * (len(others) > 5)}"
        log.info(f"{folder}: reading {len(files):,} of its files, and not {shown}")
    return files


def class_folders(folder: Path) -> list[Path]:
    """The subfolders of a folder that holds no input itself."""
    if candidates(folder):
        return []
    return [path for path in sorted(folder.iterdir()) if path.is_dir() and not path.name.startswith(".")]
