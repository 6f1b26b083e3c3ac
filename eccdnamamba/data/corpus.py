"""A tokenized data set on disk, memory-mapped through `datasets`, so that its size is not limited by memory."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset, concatenate_datasets

from ..io import Circle
from .tokens import WINDOW_CIRCLES, StrandEncoder, windows

_STRANDS = ("forward", "reverse")


def write_sequences(path: Path, circles: Iterable[Circle]) -> str:
    """Write the circles' ids, sequences and labels to an Arrow file. Returns a digest of the content."""
    digest = hashlib.sha256()
    schema = pa.schema(dict.fromkeys(("id", "sequence", "label"), pa.string()))
    with pa.ipc.new_stream(str(path), schema) as writer:
        for window in windows(circles):
            writer.write_table(pa.table([[getattr(c, name) for c in window] for name in schema.names], schema=schema))
            digest.update("".join(f"{circle.sequence}\t{circle.label}\n" for circle in window).encode())
    return digest.hexdigest()


def read_sequences(path: Path) -> Iterable[list[str]]:
    """The sequences that `write_sequences` wrote, a window at a time."""
    for batch in Dataset.from_file(str(path)).data.to_batches():
        yield batch["sequence"].to_pylist()


def write_tokens(folder: Path, splits: Iterable[str], encoder: StrandEncoder) -> None:
    """Write `<split>.tokens` from each `<split>.sequences`."""
    schema = pa.schema(dict.fromkeys(_STRANDS[: encoder.strands], pa.list_(pa.int32())))
    for split in splits:
        with pa.ipc.new_stream(str(folder / f"{split}.tokens"), schema) as writer:
            for sequences in read_sequences(folder / f"{split}.sequences"):
                writer.write_table(pa.table(encoder(sequences), schema=schema))


class Corpus:
    """Files that `write_tokens` wrote, end to end."""

    def __init__(self, *paths: Path) -> None:
        parts = [Dataset.from_file(str(path)) for path in paths]
        self.dataset = concatenate_datasets(parts) if parts[1:] else parts[0]
        self.strands = self.dataset.num_columns

    def __len__(self) -> int:
        return len(self.dataset)

    def rows(self, indices: Sequence[int], strands: Sequence[int]) -> list[np.ndarray]:
        table = self.dataset.data.fast_gather(indices)
        return [table[strand][place].values.to_numpy() for place, strand in enumerate(strands)]

    def strand(self, strand: int, indices: np.ndarray) -> list[np.ndarray]:
        """Rows of one strand, as views of the files."""
        blocks = (indices[start : start + WINDOW_CIRCLES].tolist() for start in range(0, len(indices), WINDOW_CIRCLES))
        return [row for block in blocks for row in self.rows(block, [strand] * len(block))]

    @cached_property
    def tokens(self) -> int:
        return pc.sum(pc.list_value_length(self.dataset.data.column(0))).as_py()

    def token_counts(self, vocab_size: int) -> np.ndarray:
        chunks = (chunk for column in self.dataset.data.columns for chunk in column.chunks)
        return np.sum([np.bincount(chunk.flatten().to_numpy(), minlength=vocab_size) for chunk in chunks], axis=0)
