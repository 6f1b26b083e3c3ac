"""Batches without padding: rows are laid end to end and cut into tiles, for each direction.

A tile holds either whole rows or one piece of a longer row, so the work on a tile needs bounded memory. No layer ever
sees a pad, which is why padding cannot change a result.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor


def _spread(counts: Tensor) -> tuple[Tensor, Tensor]:
    """For groups of the given sizes laid end to end: each element's group, and its position within it."""
    group = torch.repeat_interleave(counts)
    return group, torch.arange(len(group)) - (counts.cumsum(0) - counts)[group]


@dataclass
class Tile:
    """The rows of one tile. `continues` says that its one row goes on in the next tile."""

    lengths: list[int]
    device: torch.device
    continues: bool = False

    @cached_property
    def offsets(self) -> Tensor:
        """Where each row starts, and the last ends: (rows + 1,), on the CPU."""
        return torch.tensor([0, *accumulate(self.lengths)])

    @cached_property
    def places(self) -> tuple[Tensor, Tensor]:
        """Each token's row, and its position in that row."""
        row, position = _spread(torch.tensor(self.lengths))
        return row.to(self.device), position.to(self.device)

    def closing(self, count: int) -> Tensor:
        """The `count` tokens that precede each row's first when the row is a circle: (rows * count,)."""
        places = self.offsets[:-1, None] + torch.arange(-count, 0) % self.offsets.diff()[:, None]
        return places.flatten().to(self.device)


def runs(tiles: list[Tile]) -> Iterator[slice]:
    """The shortest runs of tiles that hold whole rows: one tile, or all those of one long row."""
    start = 0
    for end, tile in enumerate(tiles, start=1):
        if not tile.continues:
            yield slice(start, end)
            start = end


def plan_tiles(lengths: list[int], tile_tokens: int, device: torch.device) -> list[Tile]:
    """Tiles of at most `tile_tokens` that cover the rows in order. Empty rows are left out."""
    tiles: list[Tile] = []
    room = 0
    for length in filter(None, lengths):
        if length > tile_tokens:
            for start in range(0, length, tile_tokens):
                tiles.append(Tile([min(tile_tokens, length - start)], device, start + tile_tokens < length))
            room = 0
            continue
        if length > room:
            tiles.append(Tile([], device))
            room = tile_tokens
        tiles[-1].lengths.append(length)
        room -= length
    return tiles


class Packing:
    """How one batch maps to tiles and back.

    The backward direction takes the same tiles last to first, each turned round. Under `wrap` each row's tail (the
    tokens after `[CLS]`, again) joins the tile in which the row ends. The forward direction is causal, so a tail would
    change none of its outputs, and it gets none.

    Args:
        mask: (batch, length), true for real tokens.
        position_ids: If given, a 0 starts a new row, as in transformers' flattened batches.
        pool_tails: Make the tails part of their rows, in both directions, so that `pool` counts them.
    """

    def __init__(
        self, mask: Tensor, position_ids: Tensor | None, wrap_tokens: int, tile_tokens: int, pool_tails: bool = False
    ) -> None:
        self.shape, self.device = mask.shape, mask.device
        mask = mask.cpu()
        real = mask.flatten().nonzero()[:, 0]
        if not len(real):
            raise ValueError("the batch has no tokens")
        self.real = None if len(real) == mask.numel() else real.to(self.device)
        self.lengths = mask.sum(1)
        if position_ids is not None:
            starts = ((position_ids.cpu() == 0) | (mask.cumsum(1) == 1))[mask].nonzero()[:, 0]
            self.lengths = starts.diff(append=torch.tensor([len(real)]))
        starts = self.lengths.cumsum(0) - self.lengths
        tails = (self.lengths - 1).clamp(0, wrap_tokens)
        self._taken, self._kept = self.real, None
        if pool_tails:
            row, position = _spread(self.lengths + tails)
            own = position < self.lengths[row]
            self._taken = real[starts[row] + torch.where(own, position, position - self.lengths[row] + 1)].to(
                self.device
            )
            self._kept = own.nonzero()[:, 0].to(self.device)
            self.lengths, tails = self.lengths + tails, torch.zeros_like(tails)
        self.tiles = plan_tiles(self.lengths.tolist(), tile_tokens, self.device)
        self.sizes = [sum(tile.lengths) for tile in self.tiles]
        row, position = _spread(tails)
        self._tail_tokens = (starts[row] + 1 + position).to(self.device)
        self._plan_backward(tails[self.lengths > 0].tolist())

    def _plan_backward(self, row_tails: list[int]) -> None:
        self.backward_tiles: list[Tile] = []
        self._tail_sizes: list[int] = []
        self._orders: list[Tensor] = []  # for each backward token, its place in cat(tile, tails)
        self._returns: list[Tensor] = []  # for each token of the tile, its backward place
        remaining = iter(row_tails)
        continued = False
        for tile, size in zip(self.tiles, self.sizes, strict=True):
            own = torch.tensor(tile.lengths)
            tails = torch.tensor([0 if tile.continues else next(remaining) for _ in tile.lengths])
            rows = torch.cat([torch.repeat_interleave(own), torch.repeat_interleave(tails)])
            order = rows.argsort(stable=True).flip(0)
            places = torch.empty_like(order).scatter_(0, order, torch.arange(len(order)))
            self._orders.append(order.to(self.device))
            self._returns.append(places[:size].to(self.device))
            self._tail_sizes.append(len(order) - size)
            self.backward_tiles.append(Tile((own + tails).flip(0).tolist(), self.device, continued))
            continued = tile.continues
        self.backward_tiles.reverse()

    def pack(self, padded: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """(batch, length, ...) as the forward tiles' inputs, and each tile's tails.

        The tiles are copies, so that a long row's memory can be freed tile by tile.
        """
        tokens = padded.flatten(0, 1)
        if self._taken is not None:
            tokens = tokens.index_select(0, self._taken)
        tails = tokens.index_select(0, self._tail_tokens).split(self._tail_sizes)
        return [piece.clone() for piece in tokens.split(self.sizes)], list(tails)

    def reverse(self, pieces: list[Tensor], tails: list[Tensor]) -> list[Tensor]:
        """The backward tiles' inputs."""
        parts = zip(pieces, tails, self._orders, strict=True)
        return [torch.cat([piece, tail]).index_select(0, order) for piece, tail, order in parts][::-1]

    def align(self, backward: list[Tensor], index: int) -> Tensor:
        """The backward states of the tokens of forward tile `index`."""
        return backward[-1 - index].index_select(0, self._returns[index])

    def unpack(self, pieces: list[Tensor]) -> Tensor:
        """Forward tiles as (batch, length, width), with zeros for pads."""
        tokens = torch.cat(pieces)
        if self._kept is not None:
            tokens = tokens.index_select(0, self._kept)
        if self.real is not None:
            tokens = tokens.new_zeros(self.shape.numel(), tokens.shape[1]).index_copy_(0, self.real, tokens)
        return tokens.unflatten(0, self.shape)

    def pool(self, pieces: list[Tensor], how: str) -> Tensor:
        """(rows, width): each row's first state (`cls`), or the mean of `all` its states, or else of the others."""
        row, position = _spread(self.lengths)
        first = int(how != "all")
        means = (position >= first) / (self.lengths[row] - first).clamp(min=1).double()
        weight = (position == 0) if how == "cls" else means
        dtype = torch.promote_types(pieces[0].dtype, torch.float32)
        weights = weight.to(dtype).to(self.device).split(self.sizes)
        # Summing each tile apart keeps the rounding error of a long row small.
        sums = [
            piece.new_zeros(len(tile.lengths), piece.shape[1], dtype=dtype).index_add_(
                0, tile.places[0], piece * weight[:, None]
            )
            for piece, weight, tile in zip(pieces, weights, self.tiles, strict=True)
        ]
        owners = torch.cat(
            [rows[tile.offsets[:-1]] for rows, tile in zip(row.split(self.sizes), self.tiles, strict=True)]
        )
        pooled = sums[0].new_zeros(len(self.lengths), sums[0].shape[1])
        return pooled.index_add_(0, owners.to(self.device), torch.cat(sums)).to(pieces[0].dtype)
