"""Interpolating one plane at a tile's taps, and the way back."""

import numpy as np

from ptl_cli.native.compiling import helper
from ptl_cli.native.sampler.plan import TILE
from ptl_cli.native.sampler.scratch import Scratch
from ptl_cli.native.vectors import Constant, load, store, zeros


@helper
def interpolate(scratch: Scratch, plane: int, count: int, order: Constant, lanes: Constant) -> None:
    source, warped = scratch.source[plane], scratch.warped[plane]
    for t in range(count):
        value = zeros(source, lanes)
        for j in range(len(order)):
            row, row_weight, _ = _tap(
                scratch.offsets, scratch.weights, len(order) + j, t, order, lanes
            )
            line = zeros(source, lanes)
            for i in range(len(order)):
                column, weight, _ = _tap(scratch.offsets, scratch.weights, i, t, order, lanes)
                line += load(source, row + column, lanes) * weight
            value += line * row_weight
        store(warped, t * len(lanes), value)


@helper
def interpolate_and_pull(
    scratch: Scratch, plane: int, count: int, order: Constant, lanes: Constant
) -> None:
    """`interpolate`, and add to `pull` how `to_warped` pulls on each position's column and row."""
    source, warped, to_warped = (
        scratch.source[plane],
        scratch.warped[plane],
        scratch.to_warped[plane],
    )
    x_pull, y_pull = scratch.pull[0], scratch.pull[1]
    for t in range(count):
        value = x_change = y_change = zeros(source, lanes)
        for j in range(len(order)):
            row, row_weight, row_slope = _tap(
                scratch.offsets, scratch.weights, len(order) + j, t, order, lanes
            )
            line = line_change = zeros(source, lanes)
            for i in range(len(order)):
                column, weight, slope = _tap(scratch.offsets, scratch.weights, i, t, order, lanes)
                pixel = load(source, row + column, lanes)
                line += pixel * weight
                line_change += pixel * slope
            value += line * row_weight
            x_change += line_change * row_weight
            y_change += line * row_slope
        at = t * len(lanes)
        incoming = load(to_warped, at, lanes)
        store(warped, at, value)
        store(x_pull, at, load(x_pull, at, lanes) + incoming * x_change)
        store(y_pull, at, load(y_pull, at, lanes) + incoming * y_change)


@helper
def spread(scratch: Scratch, plane: int, count: int, order: Constant, lanes: Constant) -> None:
    """The transpose of `interpolate`: add `to_warped` to the pixels that it was sampled from."""
    to_source, to_warped = scratch.to_source[plane], scratch.to_warped[plane]
    for t in range(count):
        incoming = load(to_warped, t * len(lanes), lanes)
        for j in range(len(order)):
            row, row_weight, _ = _tap(
                scratch.offsets, scratch.weights, len(order) + j, t, order, lanes
            )
            line = incoming * row_weight
            for i in range(len(order)):
                column, weight, _ = _tap(scratch.offsets, scratch.weights, i, t, order, lanes)
                store(to_source, row + column, load(to_source, row + column, lanes) + line * weight)


@helper
def _tap(
    offsets: np.ndarray, weights: np.ndarray, tap: int, t: int, order: Constant, lanes: Constant
) -> tuple[int, float, float]:
    """A tap's offset, weight and slope at a tile's pixel `t`."""
    tile = TILE // len(lanes)
    at = np.uint64(tap * tile + t)  # unsigned, or numba would test for a negative index
    return offsets[at], weights[at], weights[at + np.uint64(2 * len(order) * tile)]
