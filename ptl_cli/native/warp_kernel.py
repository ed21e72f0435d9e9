"""The fast path of the warp for images and masks, compiled by numba. See `images/warp.py`.

The output is made a tile at a time. One loop finds where the tile's samples lie in the input, and
LLVM vectorises it. A second reads and blends them, a block of pixels at a time (`pixel_blocks.py`).
Every sample is first moved to the nearest place inside the input, so no read needs a bounds check.
What that leaves is the "edge" fill, and a colour is then mixed in by how far the sample was moved.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np

from ptl_cli.geometry.warp_plan import (
    FUNCTIONS,
    MOST_SAMPLES,
    Row,
    Rows,
    Sides,
    plan_warp,
    shows_horizon,
)
from ptl_cli.native import pixel_blocks as blocks
from ptl_cli.native.compiling import compile_kernel, helper, share_with_kernels
from ptl_cli.native.unmanaged import flat, on_stack
from ptl_cli.native.vectors import Constant

MOST_CHANNELS = 32
_LONGEST_SIDE = 2**13  # over which float32 places a sample to a thousandth of a pixel
_TILE = 256  # output pixels that are made at a time, so that their tables stay in the nearest cache
_SAMPLES = MOST_SAMPLES**2
_ROWS_AHEAD = 3  # of the input, which are fetched from memory before they are needed
_ACROSS, _DOWN, _OPACITY = range(3)  # rows of a sample's table of weights
_COLOUR, _REFLECT, _EDGE = range(3)
_BORDERS = {None: _COLOUR, "reflect": _REFLECT, "edge": _EDGE, "crop": _EDGE}
_TILE_VALUES = 4 * _TILE  # the most in a tile whose blocks have several pixels
_IDENTITY = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_NOWHERE = np.float32(np.nan)

share_with_kernels(FUNCTIONS)


def warp_images(
    warped: np.ndarray,
    images: np.ndarray,
    matrices: np.ndarray,
    fill: np.ndarray,
    mode: str | None,
    antialias: bool,
) -> Sequence[int]:
    """Warp (n, planes, H, W, C) images into `warped`, with a float32 (planes, C) `fill`.

    Returns the numbers of the images that it leaves to OpenCV: all of them if their type or size
    does not suit, and otherwise those that must first be reduced, or that need their mean colour.
    """
    count, _, height, width, channels = images.shape
    suits = images.dtype in _PIXEL_TYPES and channels <= MOST_CHANNELS
    if not (suits and 1 < height <= _LONGEST_SIDE and 1 < width <= _LONGEST_SIDE):
        return range(count)
    skipped = np.empty(count, np.int64)
    skipped_count = _image_kernel(images.dtype, channels)(
        warped,
        np.ascontiguousarray(images),
        np.ascontiguousarray(matrices, np.float64),
        fill,
        _BORDERS[mode],
        antialias,
        skipped,
        (0,) * channels,
    )
    return skipped[:skipped_count].tolist() if skipped_count else ()


def warp_masks(
    warped: np.ndarray, masks: np.ndarray, matrices: np.ndarray, fill: np.ndarray, mode: str | None
) -> bool:
    """Warp (n, planes, H, W) masks into `warped`, and return whether their type and size suit.

    `fill` is one value of the masks' type. Only bits are moved, so one kernel serves each width.
    """
    if masks.itemsize not in _WORDS or max(masks.shape[2:]) > _LONGEST_SIDE:
        return False
    word = _WORDS[masks.itemsize]
    _mask_kernel(word)(
        warped.view(word),
        np.ascontiguousarray(masks).view(word),
        np.ascontiguousarray(matrices, np.float64),
        fill.view(word).item(),
        _BORDERS[mode],
    )
    return True


_PIXEL_TYPES = {np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.float32)}
_WORDS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


@cache
def _image_kernel(dtype: np.dtype, channels: int) -> Callable[..., int]:
    types = numba.types
    options = types.float32[:, ::1], types.int64, types.boolean, types.int64[::1]
    signature = *_arrays(dtype, 5), *options, types.UniTuple(types.int64, channels)
    return compile_kernel(_warp_images, signature, "the warp for many images")


@cache
def _mask_kernel(word: np.dtype) -> Callable[..., None]:
    signature = *_arrays(word, 4), numba.from_dtype(word), numba.types.int64
    return compile_kernel(_warp_masks, signature, "the warp for masks")


def _arrays(dtype: np.dtype, axes: int) -> tuple[Any, ...]:
    """numba's types for a kernel's output, its input and its matrices."""
    array, element = numba.types.Array, numba.from_dtype(dtype)
    matrices = array(numba.types.float64, 3, "C", readonly=True)
    return array(element, axes, "C"), array(element, axes, "C", readonly=True), matrices


def _warp_images(
    warped: np.ndarray,
    images: np.ndarray,
    matrices: np.ndarray,
    fill: np.ndarray,
    border: int,
    antialias: bool,
    skipped: np.ndarray,
    channels: Constant,
) -> int:
    source, target = (images.shape[3], images.shape[2]), (warped.shape[3], warped.shape[2])
    pixels, depth, skipped_count = target[0] * target[1], len(channels), 0
    places, points = on_stack((2, _TILE), np.float32), on_stack((2, _TILE), np.float32)
    weights = on_stack((_SAMPLES, 3, _TILE), np.float32)
    offsets = on_stack((_SAMPLES, _TILE), np.uint32)
    last_tile = on_stack((_TILE_VALUES,), warped.dtype)  # whose final block may be cut short
    for number in range(len(images)):
        matrix = _rows(matrices[number])
        if matrix == _IDENTITY and source == target:
            _copy(warped[number], images[number])
            continue
        inverse, (across, down), reduction = plan_warp(matrix, source, target, antialias)
        if reduction > 1 or (border != _COLOUR and shows_horizon(inverse[2], target)):
            skipped[skipped_count] = number
            skipped_count += 1
            continue
        for first in range(0, pixels, _TILE):
            count = min(pixels - first, _TILE)
            _place_tile(places, first, count, target[0])
            for sample in range(across * down):
                row, column = divmod(sample, across)
                shift = (column + 0.5) / across - 0.5, (row + 0.5) / down - 0.5
                _project(points, places, count, inverse, shift, source, border)
                _find_neighbours(weights[sample], offsets[sample], points, count, source, depth)
            has_whole_blocks = count % blocks.block_length(channels) == 0
            for plane in range(images.shape[1]):
                output = flat(warped[number, plane])[first * depth :]
                samples = weights, offsets, across * down
                tile = output if has_whole_blocks else last_tile
                _blend(tile, count, images[number, plane], samples, fill[plane], channels)
                if not has_whole_blocks:
                    _copy(output, last_tile[: len(output)])
    return skipped_count


def _warp_masks(
    warped: np.ndarray, masks: np.ndarray, matrices: np.ndarray, fill: int, border: int
) -> None:
    source, target = (masks.shape[3], masks.shape[2]), (warped.shape[3], warped.shape[2])
    pixels = target[0] * target[1]
    places, points = on_stack((2, _TILE), np.float32), on_stack((2, _TILE), np.float32)
    offsets, is_inside = on_stack((_TILE,), np.uint32), on_stack((_TILE,), np.uint8)
    for number in range(len(masks)):
        inverse = plan_warp(_rows(matrices[number]), source, target, False)[0]
        for first in range(0, pixels, _TILE):
            count = min(pixels - first, _TILE)
            _place_tile(places, first, count, target[0])
            _project(points, places, count, inverse, (0.0, 0.0), source, border)
            _find_nearest(offsets, is_inside, points, count, source)
            for plane in range(masks.shape[1]):
                output, mask = flat(warped[number, plane])[first:], flat(masks[number, plane])
                for t in range(count):
                    output[t] = mask[offsets[t]]
                for t in range(count):  # apart, so that neither loop has a branch
                    output[t] = output[t] if is_inside[t] else fill


@helper
def _rows(matrix: np.ndarray) -> Rows:
    first, second, third = matrix[0], matrix[1], matrix[2]
    return (
        (first[0], first[1], first[2]),
        (second[0], second[1], second[2]),
        (third[0], third[1], third[2]),
    )


@helper
def _copy(target: np.ndarray, source: np.ndarray) -> None:
    to, values = flat(target), flat(source)
    for at in range(len(values)):
        to[at] = values[at]


@helper
def _whole_vectors(count: int) -> int:
    """Round a tile's length up, because a vectorised loop would otherwise end in a slow tail."""
    return (count + 63) // 64 * 64


@helper
def _place_tile(places: np.ndarray, first: int, count: int, width: int) -> None:
    """Find x and y of the output pixels from number `first` on."""
    top, left, columns = np.float32(first // width), np.float32(first % width), np.float32(width)
    rows_a_pixel = _ONE / columns
    for t in range(_whole_vectors(count)):
        place = left + np.float32(np.int32(t))
        row = np.floor((place + _HALF) * rows_a_pixel)
        places[0, t], places[1, t] = place - row * columns, top + row


@helper
def _project(
    points: np.ndarray,
    places: np.ndarray,
    count: int,
    inverse: Rows,
    shift: tuple[float, float],
    source: Sides,
    border: int,
) -> None:
    """Find where in the input the samples lie that are `shift` away from the output's `places`.

    With a mode, they are brought inside the input. Those beyond the horizon are NaN.
    """
    a, b, c = _shifted_row(inverse[0], shift)
    d, e, f = _shifted_row(inverse[1], shift)
    g, h, i = _shifted_row(inverse[2], shift)
    for t in range(_whole_vectors(count)):
        x, y = places[0, t], places[1, t]
        w = g * x + h * y + i
        scale = _ONE / w if w > _ZERO else _NOWHERE
        points[0, t], points[1, t] = (a * x + b * y + c) * scale, (d * x + e * y + f) * scale
    if border != _COLOUR:
        for axis in range(2):
            _continue_image(points[axis], count, np.float32(source[axis]), border)


@helper
def _shifted_row(row: Row, shift: tuple[float, float]) -> tuple[Any, Any, Any]:
    constant = row[0] * shift[0] + row[1] * shift[1] + row[2]
    return np.float32(row[0]), np.float32(row[1]), np.float32(constant)


@helper
def _continue_image(coordinates: np.ndarray, count: int, side: Any, border: int) -> None:
    """Reflect coordinates into the input, or move them to its edge. NaN stays NaN."""
    period = side + side
    for t in range(_whole_vectors(count)):
        place = coordinates[t]
        if border == _REFLECT:
            from_edge = place + _HALF
            place = abs(from_edge - np.rint(from_edge / period) * period) - _HALF
        coordinates[t] = _NOWHERE if np.isnan(place) else _clamped(place, side - _ONE)


@helper
def _clamped(place: Any, last: Any) -> Any:
    """The nearest value from 0 to `last`. NaN gives 0."""
    return _at_most(place if place > _ZERO else _ZERO, last)


@helper
def _at_most(value: Any, limit: Any) -> Any:
    """Unlike `min`, this is one instruction, and turns NaN into the limit."""
    return value if value < limit else limit


@helper
def _find_neighbours(
    weights: np.ndarray,
    offsets: np.ndarray,
    points: np.ndarray,
    count: int,
    source: Sides,
    depth: int,
) -> None:
    """Tabulate what `pixel_blocks.interpolate` needs for each point, and the point's opacity.

    The opacity falls from 1 to 0 over the first pixel outside the input.
    """
    right, bottom = np.float32(source[0] - 1), np.float32(source[1] - 1)
    for t in range(_whole_vectors(count)):
        u, v = _clamped(points[0, t], right), _clamped(points[1, t], bottom)
        past_u, past_v = abs(points[0, t] - u), abs(points[1, t] - v)
        weights[_OPACITY, t] = (_ONE - _at_most(past_u, _ONE)) * (_ONE - _at_most(past_v, _ONE))
        column, row = np.int32(_at_most(u, right - _ONE)), np.int32(_at_most(v, bottom - _ONE))
        weights[_ACROSS, t], weights[_DOWN, t] = u - np.float32(column), v - np.float32(row)
        offsets[t] = (row * np.int32(source[0]) + column) * depth


@helper
def _find_nearest(
    offsets: np.ndarray, is_inside: np.ndarray, points: np.ndarray, count: int, source: Sides
) -> None:
    """Tabulate the offset of the input pixel nearest to each point, and whether it lies in that."""
    right, bottom = np.float32(source[0] - 1), np.float32(source[1] - 1)
    for t in range(_whole_vectors(count)):
        u, v = np.rint(points[0, t]), np.rint(points[1, t])
        column, row = _clamped(u, right), _clamped(v, bottom)
        offsets[t] = np.int32(row) * np.int32(source[0]) + np.int32(column)
        is_inside[t] = (column == u) & (row == v)


@helper
def _blend(
    output: np.ndarray,
    count: int,
    image: np.ndarray,
    samples: tuple[np.ndarray, np.ndarray, int],
    fill: np.ndarray,
    channels: Constant,
) -> None:
    """Write `count` pixels, rounded up to whole blocks, each as the mean of its samples."""
    weights, offsets, sample_count = samples
    depth, length = len(channels), blocks.block_length(channels)
    blank, share = blocks.repeated(fill, channels), np.float32(1 / sample_count)
    if sample_count == 1:  # most poses, which are quicker in a loop of their own
        for t in range(0, count, length):
            block = _sampled(image, weights[0], offsets[0], t, blank, channels)
            blocks.store_block(output, t * depth, block, channels)
        return
    for t in range(0, count, length):
        block = _sampled(image, weights[0], offsets[0], t, blank, channels)
        for sample in range(1, sample_count):
            block += _sampled(image, weights[sample], offsets[sample], t, blank, channels)
        blocks.store_block(output, t * depth, block * share, channels)


@helper
def _sampled(
    image: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    t: int,
    blank: Any,
    channels: Constant,
) -> Any:
    """One sample for each pixel of the block at `t`. A block that is all fill reads nothing."""
    if blocks.all_equal(weights[_OPACITY], t, _ZERO, channels):
        return blank
    blocks.prefetch(image, np.int64(offsets[np.uint32(t)]) + _ROWS_AHEAD * image[0].size)
    block = blocks.interpolate(image, offsets, weights[_ACROSS], weights[_DOWN], t, channels)
    if blocks.all_equal(weights[_OPACITY], t, _ONE, channels):
        return block
    return blocks.over(block, blank, weights[_OPACITY], t, channels)
