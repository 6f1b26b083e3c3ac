"""Batches without padding: rows are laid end to end and cut into tiles, for each direction.

A tile holds either whole rows or one piece of a longer row, so the work on a tile needs bounded memory. No layer ever
sees a pad, which is why padding cannot change a result. All that a device needs is sent to it here, before the layers.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .configuration_eccdnamamba import BiMambaConfig

EXPORTED_TOKENS = 2**19  # an exported graph has enough steps for a row of this length


def is_exporting() -> bool:
    return getattr(torch.compiler, "is_exporting", bool)()  # torch 2.6 lacks it


@dataclass
class Tile:
    """Rows laid end to end, none of them empty.

    Args:
        offsets: Where each row starts, and the last ends: (rows + 1,), on the device.
        circular: Each row is a whole ring.
        continues: The one row goes on in the next tile.
    """

    lengths: list[int]
    offsets: Tensor
    circular: bool = False
    continues: bool = False
    _closings: dict[int, Tensor] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, lengths: list[int], device: Any, circular: bool = False, continues: bool = False) -> "Tile":
        return cls(lengths, torch.tensor([0, *accumulate(lengths)], device=device), circular, continues)

    @cached_property
    def size(self) -> int:
        return sum(self.lengths)

    @cached_property
    def longest(self) -> int:
        return 2 * EXPORTED_TOKENS if is_exporting() else max(self.lengths)

    @cached_property
    def tokens(self) -> Tensor:
        return torch.arange(self.size, device=self.offsets.device)

    @cached_property
    def rows(self) -> Tensor:
        """Each token's row."""
        return torch.zeros_like(self.tokens).scatter(0, self.offsets[:-1], 1).cumsum(0) - 1

    @cached_property
    def positions(self) -> Tensor:
        """Each token's position in its row."""
        return self.tokens - self.offsets[self.rows]

    @cached_property
    def counts(self) -> Tensor:
        """`lengths`, on the device."""
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def twice(self) -> "Tile":
        """The same rows as lines that go round twice."""
        return Tile([2 * length for length in self.lengths], 2 * self.offsets)

    def closing(self, count: int) -> Tensor:
        """The `count` tokens that precede each row's first when the row is a circle: (rows * count,)."""
        if count not in self._closings:
            before = torch.arange(-count, 0, device=self.offsets.device)
            self._closings[count] = (self.offsets[:-1, None] + before % self.counts[:, None]).flatten()
        return self._closings[count]

    def sums(self, values: Tensor) -> Tensor:
        """Each row's sum of (tokens, width) values."""
        if len(self.lengths) == 1:  # `sum` keeps the rounding error of a long row small
            return values.sum(0, keepdim=True)
        return values.new_zeros(len(self.lengths), values.shape[1]).index_add(0, self.rows, values)


class TileSizes(NamedTuple):
    """Short rows are gathered up to `usual` tokens. A row of more than `most` is cut into pieces of the usual size."""

    usual: int
    most: int


def plan_tiles(lengths: list[int], sizes: TileSizes, device: Any, circular: bool) -> list[list[Tile]]:
    """Tiles that cover the rows in order, in the shortest runs that hold whole rows: one tile, or a long row's."""
    if is_exporting():
        return [[Tile.of(lengths, device, circular)]]
    groups: list[list[int]] = []
    room = 0
    for length in lengths:
        if length > room:
            groups.append([])
            room = sizes.usual
        groups[-1].append(length)
        room -= length

    def cut(length: int) -> list[Tile]:
        whole, rest = divmod(length - 1, sizes.usual)
        return [Tile.of([sizes.usual], device, continues=True)] * whole + [Tile.of([rest + 1], device)]

    return [cut(group[0]) if group[0] > sizes.most else [Tile.of(group, device, circular)] for group in groups]


class Direction:
    """What one stack reads: `read` tokens of each row, from its start or back to it.

    Past a row's end, they are the tokens after `[CLS]` again. Both directions' states are lined up as `common` is.
    """

    def __init__(self, packing: "Packing", read: Tile, common: Tile, backward: bool) -> None:
        given, rows = packing.given, read.rows
        positions = read.counts[rows] - 1 - read.positions if backward else read.positions
        wrapped = torch.where(positions < given.counts[rows], positions, positions - given.counts[rows] + 1)
        self._sources = packing.places[given.offsets[rows] + wrapped]
        self._read, self._common, self._backward = read, common, backward
        self._pooled = (positions == 0) if packing.pooling == "cls" else (positions < common.counts[rows])
        if packing.pooling != "cls" and not packing.circular:
            self._pooled = self._pooled & (positions > 0)
        self._pools_all = packing.pooling != "cls" and packing.circular
        self.runs = plan_tiles(read.lengths, packing.sizes, read.offsets.device, packing.circular)
        self.sizes = [tile.size for run in self.runs for tile in run]

    def take(self, padded: Any) -> Iterator[Tensor]:
        """The tiles of (batch, length, ...) ids or states. They are made one by one, so a long row is held once."""
        return _selected(padded.flatten(0, 1), self._sources, self.sizes)

    def align(self, pieces: list[Tensor], sizes: list[int]) -> Iterator[Tensor]:
        """The states in the order that both directions share, in tiles of these sizes. `pieces` may be emptied."""
        if not self._backward:
            return iter(pieces)
        states, common = torch.cat(pieces), self._common
        pieces.clear()
        return _selected(states, self._read.offsets[common.rows + 1] - 1 - common.positions, sizes)

    def pool(self, tiles: Iterable[Sequence[Tensor]]) -> Tensor:
        """Each row's state at `[CLS]`, or its mean state, which in a ring includes that one: (rows, width).

        A tile may have several kinds of state, which are pooled side by side, in at least float32.
        """
        weights = self._pooled.float()[:, None]
        remaining = zip(tiles, weights.split(self.sizes), strict=True)

        def sums(tile: Tile) -> Tensor:
            parts, own = next(remaining)
            unweighted = self._pools_all and all(part.dtype == own.dtype for part in parts)
            return torch.cat([tile.sums(part if unweighted else part * own) for part in parts], dim=1)

        totals: list[Any] = [sum(map(sums, run)) for run in self.runs]
        return torch.cat(totals) / self._read.sums(weights).clamp(min=1)


def _selected(values: Tensor, places: Tensor, sizes: list[int]) -> Iterator[Tensor]:
    if values.requires_grad:  # each selection's gradient is as large as the whole batch
        return iter(values.index_select(0, places).split(sizes))
    return (values.index_select(0, part) for part in places.split(sizes))


class Packing:
    """How one batch maps to each direction's tiles, and back.

    Under `wrap`, the backward direction also reads each row's tail. The forward one is causal, so it reads the tail
    only if that is pooled, and only `[CLS]` if no other state is wanted.

    Args:
        mask: (batch, length), true for real tokens.
        position_ids: If given, a 0 starts a new row, as in transformers' flattened batches.
        pooled_only: Only the directions' `pool` will be used.
    """

    def __init__(
        self, config: BiMambaConfig, mask: Tensor, position_ids: Tensor | None, sizes: TileSizes, pooled_only: bool
    ) -> None:
        self.shape, self.sizes = mask.shape, sizes
        self.pooling, self.circular = config.pooling, config.topology == "ring"
        self.places, self._lengths = _rows_of(mask, position_ids)
        self.given = tailed = Tile.of([length for length in self._lengths if length], mask.device)
        if config.topology == "wrap":
            lengths: list[Any] = [n + torch.sym_min(n - 1, config.wrap_tokens) for n in self.given.lengths]
            tailed = Tile.of(lengths, mask.device)
        self._common = tailed if config.pooling == "wrapped_mean" else self.given
        if pooled_only and config.pooling == "cls" and not self.circular:
            self._common = Tile.of([1] * len(tailed.lengths), mask.device)
        self.forward = Direction(self, self._common, self._common, backward=False)
        self.backward = Direction(self, tailed, self._common, backward=True)

    def unpack(self, tiles: list[Tensor]) -> Tensor:
        """Aligned states as (batch, length, width), with zeros for pads."""
        states, given, (batch, length) = torch.cat(tiles), self.given, self.shape
        if self._common is not given:
            states = states.index_select(0, self._common.offsets[given.rows] + given.positions)
        if given.size < batch * length:
            states = states.new_zeros(batch * length, states.shape[1]).index_copy(0, self.places, states)
        return states.reshape(batch, length, -1)

    def unpack_rows(self, pooled: Tensor) -> Tensor:
        """Pooled states, with zeros for the rows that hold only pads."""
        if len(pooled) == len(self._lengths):
            return pooled
        rows = torch.tensor(self._lengths).nonzero()[:, 0].to(pooled.device)
        return pooled.new_zeros(len(self._lengths), pooled.shape[1]).index_copy(0, rows, pooled)


def _rows_of(mask: Tensor, position_ids: Tensor | None) -> tuple[Tensor, list[int]]:
    """The real tokens' places in the flattened batch, and the rows' lengths."""
    if is_exporting():
        return torch.arange(mask.shape[1], device=mask.device), [mask.shape[1]]
    device, mask = mask.device, mask.cpu()
    places, lengths = mask.flatten().nonzero()[:, 0], mask.sum(1)
    if not len(places):
        raise ValueError("the batch has no tokens")
    if position_ids is not None:
        starts = ((position_ids.cpu() == 0) | (mask.cumsum(1) == 1))[mask].nonzero()[:, 0]
        lengths = starts.diff(append=torch.tensor([len(places)]))
    return places.to(device), lengths.tolist()
