"""Interpolating one plane, shaped (pixels, lanes), at a tile's taps; and the way back."""

import numpy as np

from ptl_cli.layers.fused.compiling import helper
from ptl_cli.layers.fused.taps import Taps
from ptl_cli.layers.fused.vectors import Constant, column_of, load, store, total, zeros


@helper
def interpolate(
    warped: np.ndarray, plane: np.ndarray, across: Taps, down: Taps, order: Constant, lanes: Constant
) -> None:
    for t in range(len(warped)):
        xs, x_weights = column_of(across.offset, t, order), column_of(across.weight, t, order)
        ys, y_weights = column_of(down.offset, t, order), column_of(down.weight, t, order)
        for lane in range(0, plane.shape[1], len(lanes)):
            value = zeros(plane, lanes)
            for j in range(len(order)):
                line = zeros(plane, lanes)
                for i in range(len(order)):
                    line += load(plane, ys[j] + xs[i], lane, lanes) * x_weights[i]
                value += line * y_weights[j]
            store(warped, t, lane, value)


@helper
def interpolate_and_pull(
    warped: np.ndarray,
    pull: np.ndarray,
    gradient: np.ndarray,
    plane: np.ndarray,
    across: Taps,
    down: Taps,
    order: Constant,
    lanes: Constant,
) -> None:
    """`interpolate`, and add to `pull` how `gradient` pulls on each position's column and row."""
    for t in range(len(warped)):
        xs, x_weights = column_of(across.offset, t, order), column_of(across.weight, t, order)
        ys, y_weights = column_of(down.offset, t, order), column_of(down.weight, t, order)
        x_slopes, y_slopes = column_of(across.slope, t, order), column_of(down.slope, t, order)
        x_pull = y_pull = zeros(plane, lanes)
        for lane in range(0, plane.shape[1], len(lanes)):
            value = x_change = y_change = zeros(plane, lanes)
            for j in range(len(order)):
                line = line_change = zeros(plane, lanes)
                for i in range(len(order)):
                    pixel = load(plane, ys[j] + xs[i], lane, lanes)
                    line += pixel * x_weights[i]
                    line_change += pixel * x_slopes[i]
                value += line * y_weights[j]
                x_change += line_change * y_weights[j]
                y_change += line * y_slopes[j]
            store(warped, t, lane, value)
            incoming = load(gradient, t, lane, lanes)
            x_pull += incoming * x_change
            y_pull += incoming * y_change
        pull[0, t] += total(x_pull)
        pull[1, t] += total(y_pull)


@helper
def spread(
    plane: np.ndarray, gradient: np.ndarray, across: Taps, down: Taps, order: Constant, lanes: Constant
) -> None:
    """The transpose of `interpolate`: add `gradient` to the pixels that it was sampled from."""
    for t in range(len(gradient)):
        xs, x_weights = column_of(across.offset, t, order), column_of(across.weight, t, order)
        ys, y_weights = column_of(down.offset, t, order), column_of(down.weight, t, order)
        for lane in range(0, plane.shape[1], len(lanes)):
            incoming = load(gradient, t, lane, lanes)
            for j in range(len(order)):
                line = incoming * y_weights[j]
                for i in range(len(order)):
                    pixel = ys[j] + xs[i]
                    store(plane, pixel, lane, load(plane, pixel, lane, lanes) + line * x_weights[i])
