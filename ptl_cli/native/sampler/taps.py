"""Where a tile of output pixels samples the input, and with what weights.

Positions are float64 for any data. In float32 a few would land on the wrong side of a pixel
centre, where the bilinear slope jumps, and at 224 px that is enough to skew the matrix gradient.
"""

import numpy as np

from ptl_cli.geometry.sampling import FARTHEST, HORIZON, PADDINGS
from ptl_cli.native.compiling import helper
from ptl_cli.native.sampler.plan import POINT_ROWS, TILE, Job
from ptl_cli.native.vectors import Constant, load, store, total, zeros

_ZEROS, _REFLECTION = PADDINGS.index("zeros"), PADDINGS.index("reflection")
_UNSEEN = -np.inf
_X, _Y, _U, _V, _INVERSE_W = range(POINT_ROWS)


@helper
def place_tile(points: np.ndarray, first: int, job: Job, lanes: Constant) -> None:
    """Find x and y, in -1..1, of the output pixels from number `first` on."""
    tile = TILE // len(lanes)
    x_step, y_step = 2 / job.output_width, 2 / job.output_height
    for t in range(tile):
        pixel = float(first) + t + 0.5
        row = np.floor(pixel / job.output_width)
        points[_X * tile + t] = (pixel - row * job.output_width) * x_step - 1
        points[_Y * tile + t] = (min(row, job.output_height - 1) + 0.5) * y_step - 1


@helper
def project(points: np.ndarray, matrix: np.ndarray, lanes: Constant) -> None:
    """Find u, v and 1 / w. All three are 0 where a pixel has no source."""
    tile = TILE // len(lanes)
    a, b, c = matrix[0, 0], matrix[0, 1], matrix[0, 2]
    d, e, f = matrix[1, 0], matrix[1, 1], matrix[1, 2]
    g, h, i = matrix[2, 0], matrix[2, 1], matrix[2, 2]
    for t in range(tile):
        x, y = points[_X * tile + t], points[_Y * tile + t]
        w = g * x + h * y + i
        inverse_w = 1 / w
        u, v = (a * x + b * y + c) * inverse_w, (d * x + e * y + f) * inverse_w
        seen = (w > HORIZON) & (abs(u) < FARTHEST) & (abs(v) < FARTHEST)  # false for NaN too
        points[_U * tile + t] = u if seen else 0.0
        points[_V * tile + t] = v if seen else 0.0
        points[_INVERSE_W * tile + t] = inverse_w if seen else 0.0


@helper
def find_taps(
    offsets: np.ndarray,
    weights: np.ndarray,
    points: np.ndarray,
    axis: int,
    job: Job,
    order: Constant,
    lanes: Constant,
) -> None:
    """Tabulate the columns (axis 0) or the rows (axis 1) around each source position."""
    tile, taps, real = TILE // len(lanes), len(order), weights.dtype.type
    size, stride = (job.height, job.width * len(lanes)) if axis else (job.width, len(lanes))
    coordinates = points[(_U + axis) * tile :]
    offsets, weights = offsets[axis * taps * tile :], weights[axis * taps * tile :]
    reflects, extends = job.padding == _REFLECTION, job.padding != _ZEROS
    zero, one, last, period = real(0), real(1), real(size - 1), real(2 * size)
    frequency = 0.5 / size if reflects else 0.0
    for t in range(tile):
        position = ((coordinates[t] + 1) * size - 1) * 0.5
        before = np.floor(position)
        weights[t] = position - before
        start = before - 2 * size * np.floor((before + 0.5) * frequency)
        weights[tile + t] = start if points[_INVERSE_W * tile + t] != 0 else _UNSEEN
    # A loop of its own, since without float64 twice as many positions fit in a vector.
    for t in range(tile):
        fraction, start = weights[t], weights[tile + t]
        seen = start != real(_UNSEEN)
        # Taps on one pixel have slopes that cancel, but the horizon would magnify their rounding.
        varies = (size > 1) & (reflects | ((start >= -one) & (start <= last))) | (not extends)
        for tap in range(taps):
            step = tap + 1 - taps // 2
            pixel = start + real(step)
            if reflects:
                pixel = min(pixel, period - one - pixel)
                pixel = max(pixel, -one - pixel)
            inside = min(max(pixel, zero), last)
            counts = seen & (extends | (inside == pixel))
            weight, slope = _kernel(fraction, step, real(job.alpha), order)
            offsets[tap * tile + t] = np.int32(inside) * np.int32(stride)
            weights[tap * tile + t] = weight if counts else zero
            weights[(2 * taps + tap) * tile + t] = slope if counts & varies else zero


@helper
def _kernel(fraction: float, step: int, alpha: float, order: Constant) -> tuple[float, float]:
    """The weight of the pixel `step` past the one before the position, and its slope there."""
    real = type(fraction)
    one, two, three = real(1), real(2), real(3)
    sign = one if step <= 0 else -one
    distance = (fraction - real(step)) * sign
    if len(order) == 2:
        return one - distance, -sign
    if step == 0 or step == 1:  # Keys' cubic, within one pixel and beyond
        weight = ((alpha + two) * distance - (alpha + three)) * distance * distance + one
        return weight, (three * (alpha + two) * distance - two * (alpha + three)) * distance * sign
    beyond = distance - two
    weight = alpha * (distance - one) * beyond * beyond
    return weight, alpha * beyond * (three * beyond + two) * sign


@helper
def add_matrix_gradient(
    gradient: np.ndarray,
    pull: np.ndarray,
    points: np.ndarray,
    count: int,
    job: Job,
    lanes: Constant,
) -> None:
    """Carry `pull` back through `project`, and clear it."""
    tile = TILE // len(lanes)
    for axis in range(2):  # each pixel's total goes to the front, over lanes already read
        for t in range(count):
            summed = total(load(pull[axis], t * len(lanes), lanes))
            store(pull[axis], t * len(lanes), zeros(pull, lanes))
            pull[axis, t] = summed
    a = b = c = d = e = f = g = h = i = 0.0
    for t in range(tile):
        x, y, inverse_w = (
            points[_X * tile + t],
            points[_Y * tile + t],
            points[_INVERSE_W * tile + t],
        )
        to_u = pull[0, t] * (job.width / 2) * inverse_w
        to_v = pull[1, t] * (job.height / 2) * inverse_w
        to_w = -(to_u * points[_U * tile + t] + to_v * points[_V * tile + t])
        a, b, c = a + to_u * x, b + to_u * y, c + to_u
        d, e, f = d + to_v * x, e + to_v * y, f + to_v
        g, h, i = g + to_w * x, h + to_w * y, i + to_w
    for t in range(tile):
        pull[0, t] = pull[1, t] = 0
    for entry, value in enumerate((a, b, c, d, e, f, g, h, i)):
        gradient[entry // 3, entry % 3] += value
