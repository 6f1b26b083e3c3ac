"""The reference, cut up by the genome blocks that keep train, dev and test apart."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from eccdnamamba import Circle
from eccdnamamba.io import read_circles

BLOCK = 5_000_000
_HELD_OUT = {4: "dev", 2: "test", 7: "reserved"}


def split_of(position: int) -> str:
    return _HELD_OUT.get(position // BLOCK % 10, "train")


def stretches(genome: Path, split: str, length: Callable[[], int]) -> Iterator[Circle]:
    """The split's blocks without their Ns, end to end in pieces of `length()` bases."""
    for chromosome in read_circles(genome, max_length=None):
        for low in range(0, len(chromosome.sequence), BLOCK):
            if split_of(low) != split:
                continue
            for run in re.compile("[ACGT]+").finditer(chromosome.sequence, low, low + BLOCK):
                start = run.start()
                while (end := start + length()) <= run.end():
                    yield Circle(f"{chromosome.id}:{start}-{end}", chromosome.sequence[start:end])
                    start = end
