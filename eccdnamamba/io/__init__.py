"""Files in, `Circle` records out; and the outputs. Nothing here imports torch."""

from ..strands_eccdnamamba import reverse_complement
from .circle import Circle, Fragment
from .labels import label_key
from .options import ReadOptions
from .output import Output, file_output, folder_output
from .reader import read_circles
from .skips import SkipLog
from .writers import write_table

__all__ = [
    "Circle",
    "Fragment",
    "Output",
    "ReadOptions",
    "SkipLog",
    "file_output",
    "folder_output",
    "label_key",
    "read_circles",
    "reverse_complement",
    "write_table",
]
