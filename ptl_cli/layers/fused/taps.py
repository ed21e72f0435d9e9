"""Where a tile of output pixels samples the input, and with what weights.

Positions are float64 for any data: in float32, a few in a thousand cross a pixel centre at 224 px,
where the bilinear slope jumps, and the matrix gradient is then off by up to a percent.
"""

from typing import NamedTuple

import numpy as np

from ptl_cli.layers.fused.compiling import helper, summing_helper
from ptl_cli.layers.sampling import FARTHEST, HORIZON, PADDINGS

_ZEROS, _REFLECTION = PADDINGS.index("zeros"), PADDINGS.index("reflection")


class Geometry(NamedTuple):
    height: int
    width: int
    output_height: int
    output_width: int
    padding: int  # an index into PADDINGS
    alpha: float


class Taps(NamedTuple):
    """One axis of the interpolation. Each array is (2 or 4 taps, positions)."""

    offset: np.ndarray  # a row's and a column's offsets add up to a pixel's number
    weight: np.ndarray
    slope: np.ndarray  # d(weight) / d(position in pixels)


@helper
def new_taps(order: int, positions: int, like: np.ndarray) -> Taps:
    shape = (order, positions)
    return Taps(np.empty(shape, np.uint32), np.empty(shape, like.dtype), np.empty(shape, like.dtype))


@helper
def output_points(first: int, count: int, geometry: Geometry, points: np.ndarray) -> None:
    """Fill `points` with x and y, in -1..1, of `count` output pixels from number `first` on."""
    row, column = divmod(first, geometry.output_width)
    x_step, y_step = 2 / geometry.output_width, 2 / geometry.output_height
    for t in range(count):
        points[0, t] = (column + 0.5) * x_step - 1
        points[1, t] = (row + 0.5) * y_step - 1
        column += 1
        if column == geometry.output_width:
            row, column = row + 1, 0


@helper
def project(matrix: np.ndarray, points: np.ndarray, count: int, sources: np.ndarray) -> None:
    """Fill `sources` with u, v and 1 / w. All three are 0 where a point has no source."""
    a, b, c = matrix[0, 0], matrix[0, 1], matrix[0, 2]
    d, e, f = matrix[1, 0], matrix[1, 1], matrix[1, 2]
    g, h, i = matrix[2, 0], matrix[2, 1], matrix[2, 2]
    for t in range(count):
        x, y = points[0, t], points[1, t]
        w = g * x + h * y + i
        inverse_w = 1 / w
        u, v = (a * x + b * y + c) * inverse_w, (d * x + e * y + f) * inverse_w
        seen = (w > HORIZON) & (abs(u) < FARTHEST) & (abs(v) < FARTHEST)  # false for NaN too
        sources[0, t] = u if seen else 0.0
        sources[1, t] = v if seen else 0.0
        sources[2, t] = inverse_w if seen else 0.0


@helper
def find_taps(sources: np.ndarray, axis: int, count: int, geometry: Geometry, taps: Taps) -> None:
    """Fill `taps` for the columns (axis 0) or the rows (axis 1) around each source position."""
    size = geometry.height if axis else geometry.width
    stride = geometry.width if axis else 1
    order = len(taps.offset)
    reflects, fades = geometry.padding == _REFLECTION, geometry.padding == _ZEROS
    period, frequency = 2.0 * size, 0.5 / size
    for tap in range(order):
        step = tap + 1 - order // 2  # from the pixel at or before the position
        sign = 1.0 if step <= 0 else -1.0
        cubic, square, linear, constant = _kernel_piece(order, step, geometry.alpha)
        offsets, weights, slopes = taps.offset[tap], taps.weight[tap], taps.slope[tap]
        for t in range(count):
            position = ((sources[axis, t] + 1) * size - 1) * 0.5
            pixel = np.floor(position) + step
            distance = (position - pixel) * sign
            if reflects:
                pixel -= period * np.floor((pixel + 0.5) * frequency)
                pixel = min(pixel, period - 1 - pixel)
            inside = min(max(pixel, 0.0), size - 1.0)
            counts = (sources[2, t] != 0) & ((inside == pixel) | (not fades))
            weight = ((cubic * distance + square) * distance + linear) * distance + constant
            slope = ((3 * cubic * distance + 2 * square) * distance + linear) * sign
            offsets[t] = np.int32(inside * stride)
            weights[t] = weight if counts else 0.0
            slopes[t] = slope if counts else 0.0


@helper
def _kernel_piece(order: int, step: int, alpha: float) -> tuple[float, float, float, float]:
    """The interpolation kernel at one tap, as a cubic in the distance to it."""
    if order == 2:
        return 0.0, 0.0, -1.0, 1.0
    if step == 0 or step == 1:
        return alpha + 2, -(alpha + 3), 0.0, 1.0
    return alpha, -5 * alpha, 8 * alpha, -4 * alpha


@summing_helper
def add_matrix_gradient(
    gradient: np.ndarray,
    pull: np.ndarray,
    points: np.ndarray,
    sources: np.ndarray,
    count: int,
    geometry: Geometry,
) -> None:
    """Carry `pull`, the gradient to each position's column and row, back through `project`."""
    for row in range(3):
        along_x = along_y = constant = 0.0
        for t in range(count):
            to_u, to_v = pull[0, t] * (geometry.width / 2), pull[1, t] * (geometry.height / 2)
            to_w = -(to_u * sources[0, t] + to_v * sources[1, t])
            share = (to_u if row == 0 else to_v if row == 1 else to_w) * sources[2, t]
            along_x += share * points[0, t]
            along_y += share * points[1, t]
            constant += share
        gradient[row, 0] += along_x
        gradient[row, 1] += along_y
        gradient[row, 2] += constant
