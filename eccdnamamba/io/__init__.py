"""Files in, `Circle` records out; and the writers. Nothing here imports torch."""

from .atomic import atomic_directory, atomic_file
from .circle import Circle, Fragment, reverse_complement
from .labels import label_key
from .options import DEFAULT_MAX_LENGTH, ReadOptions
from .reader import read_circles
from .skips import SkipLog
from .sources import refuse_overwriting_input
from .writers import write_embeddings, write_table

__all__ = [
    "DEFAULT_MAX_LENGTH",
    "Circle",
    "Fragment",
    "ReadOptions",
    "SkipLog",
    "atomic_directory",
    "atomic_file",
    "label_key",
    "read_circles",
    "refuse_overwriting_input",
    "reverse_complement",
    "write_embeddings",
    "write_table",
]
