"""Batches by token budget, with no padding, shared evenly among processes."""

import heapq
from collections.abc import Iterator, Sequence

import numpy as np
import torch


def share(lengths: Sequence[int], rank: int, world_size: int) -> list[int]:
    """The indices that fall to one process when each row, longest first, goes to the one with the fewest tokens."""
    if world_size == 1:
        return list(range(len(lengths)))
    loads = [(0, process) for process in range(world_size)]
    own = []
    for index in sorted(range(len(lengths)), key=lambda i: -lengths[i]):
        load, process = loads[0]
        heapq.heapreplace(loads, (load + lengths[index], process))
        if process == rank:
            own.append(index)
    return sorted(own)


def token_batches(rows: Sequence[np.ndarray], budget: int, rank: int = 0, world_size: int = 1) -> Iterator[list[int]]:
    """This process's rows, as lists of indices of at most `budget` tokens. A longer row is a batch by itself."""
    batch: list[int] = []
    tokens = 0
    for index in share([len(row) for row in rows], rank, world_size):
        if batch and tokens + len(rows[index]) > budget:
            yield batch
            batch, tokens = [], 0
        batch.append(index)
        tokens += len(rows[index])
    if batch:
        yield batch


def join(rows: Sequence[np.ndarray]) -> torch.Tensor:
    """Rows end to end: (1, tokens)."""
    return torch.from_numpy(np.concatenate(rows, dtype=np.int64))[None]


def pack(rows: Sequence[np.ndarray]) -> dict[str, torch.Tensor]:
    """The model's arguments for rows laid end to end."""
    return {"input_ids": join(rows), "position_ids": join([np.arange(len(row)) for row in rows])}
