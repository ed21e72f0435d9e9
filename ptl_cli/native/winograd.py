"""Moving feature maps into and out of Winograd's tiles, for `networks.convolution`.

Maps are (N, H, W, C), and tiles (side * side, N * down * across + 1, C). A tile starts every
`step` pixels, and is `matrix @ patch @ matrix.T`. A patch has zeros past the edge of its map.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from ptl_cli.native.compiling import compile_kernel, helper
from ptl_cli.native.openmp import Team, for_each_share, run_shares
from ptl_cli.native.vectors import load, store, zeros

LANES = 16  # of which the channels must be a multiple
_LANES, _LARGEST_SIDE = (0,) * LANES, 6


class Tiling(NamedTuple):
    step: int
    down: int
    across: int
    padding: int = 0  # how far the first tile starts before the map


class _Lines(NamedTuple):
    """Evenly spaced runs of numbers in an array. Only those from `first` up to `stop` exist."""

    array: np.ndarray
    start: int
    stride: int
    first: int
    stop: int


def to_tiles(maps: Tensor, matrix: Tensor, tiling: Tiling) -> Tensor:
    # With a blank one, or a tile's entries would all compete for the same cache sets.
    count = len(maps) * tiling.down * tiling.across + 1
    tiles = maps.new_empty(len(matrix) ** 2, count, maps.shape[3])
    tiles[:, -1] = 0
    _run(maps.contiguous(), tiles, matrix, tiling, fills_tiles=True)
    return tiles


def from_tiles(maps: Tensor, tiles: Tensor, matrix: Tensor, tiling: Tiling) -> None:
    """The transpose of `to_tiles`, into contiguous `maps`."""
    _run(maps, tiles.contiguous(), matrix, tiling, fills_tiles=False)


def _run(maps: Tensor, tiles: Tensor, matrix: Tensor, tiling: Tiling, fills_tiles: bool) -> None:
    shares, sides = min(torch.get_num_threads(), len(maps)), tuple(matrix.shape)
    weights = np.zeros((_LARGEST_SIDE, _LARGEST_SIDE), np.float32)
    own = matrix.numpy() if fills_tiles else matrix.numpy().T
    weights[: len(own), : own.shape[1]] = own
    bands = maps.new_empty(shares, _LARGEST_SIDE * maps[0, 0].numel()).numpy()
    arrays = maps.numpy(force=True), tiles.numpy(force=True), bands, weights
    arguments = (*arrays, sides, tiling, fills_tiles)
    run_shares(_compiled(), arguments, shares)


@cache
def _compiled() -> Callable[..., None]:
    arrays = (np.empty((0,) * axes, np.float32) for axes in (4, 3, 2, 2))
    examples = Team(0, 1), (*arrays, (0, 0), Tiling(0, 0, 0), True)
    return compile_kernel(_move, tuple(map(numba.typeof, examples)), "the convolution's kernel")


def _move(team: Team, arguments: Any) -> None:
    for_each_share(team, _move_share, arguments)


@helper
def _move_share(
    share: int,
    maps: np.ndarray,
    tiles: np.ndarray,
    bands: np.ndarray,
    weights: np.ndarray,
    sides: tuple[int, int],
    tiling: Tiling,
    fills_tiles: bool,
) -> None:
    """A row of tiles at a time, by way of a band that is transformed downwards but not across."""
    (count, height, width, channels), (side, patch) = maps.shape, sides
    length, band = width * channels, bands[share]
    band_rows = _Lines(band, 0, length, 0, side)
    for image in range(count * share // len(bands), count * (share + 1) // len(bands)):
        if not fills_tiles:
            maps[image].fill(0)
        for row in range(tiling.down):
            top = row * tiling.step - tiling.padding
            map_rows = _Lines(
                maps[image], top * length, length, max(-top, 0), min(patch, height - top)
            )
            if fills_tiles:
                _combine(band_rows, map_rows, weights, length, False)
            else:
                band.fill(0)
            for line in range(side):  # outermost, so that the prefetcher has few streams to follow
                for column in range(tiling.across):
                    left = column * tiling.step - tiling.padding
                    tile = (image * tiling.down + row) * tiling.across + column
                    start = line * length + left * channels
                    pixels = _Lines(band, start, channels, max(-left, 0), min(patch, width - left))
                    entries = _Lines(tiles[line * side], tile * channels, tiles[0].size, 0, side)
                    if fills_tiles:
                        _combine(entries, pixels, weights, channels, False)
                    else:
                        _combine(pixels, entries, weights, channels, True)
            if not fills_tiles:
                _combine(map_rows, band_rows, weights, length, True)


@helper
def _combine(target: _Lines, source: _Lines, weights: np.ndarray, length: int, adds: bool) -> None:
    """`target = weights @ source`, or add that to it."""
    for at in range(0, length, LANES):
        a, b, c = _line(source, 0, at), _line(source, 1, at), _line(source, 2, at)
        d, e, f = _line(source, 3, at), _line(source, 4, at), _line(source, 5, at)
        for row in range(target.first, target.stop):
            own, place = weights[row], target.start + row * target.stride + at
            value = load(target.array, place, _LANES) if adds else zeros(weights, _LANES)
            value += a * own[0] + b * own[1] + c * own[2] + d * own[3] + e * own[4] + f * own[5]
            store(target.array, place, value)


@helper
def _line(lines: _Lines, number: int, at: int) -> Any:
    if lines.first <= number < lines.stop:
        return load(lines.array, lines.start + number * lines.stride + at, _LANES)
    return zeros(lines.array, _LANES)
