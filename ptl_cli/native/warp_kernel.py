"""The image warp's fast path, for many images of bytes or floats, compiled by numba.

Two neighbouring pixels fit in one 64-bit word, so a sample takes two loads. Those have a loop of
their own, which leaves the loops before and after it free to be vectorised.
"""

import threading
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numba
import numpy as np

from ptl_cli.geometry.warp_plan import FUNCTIONS, Row, Rows, plan_warp
from ptl_cli.native.bytewise import copy_bytes, word_at
from ptl_cli.native.compiling import compile_kernel, helper, share_with_kernels

_TILE = 512  # output pixels that are made at a time, so that their tables stay in the nearest cache
_MARGIN = 3  # of fill around the source: a pixel before it, and two after
_LONGEST_SIDE = 2**13  # over which float32 places a sample to a thousandth of a pixel
_X, _Y, _ACROSS, _DOWN, _SUMS = range(5)  # rows of the table
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_PIXELS = ("B", 1), ("B", 3), ("f", 1)  # the types and channels that a word holds two of

share_with_kernels(FUNCTIONS)


def warp(
    warped: np.ndarray, images: np.ndarray, matrices: np.ndarray, fill: np.ndarray
) -> Sequence[int]:
    """See `warp.warp_planes`. Returns the numbers of the images that it cannot warp."""
    count, planes, height, width, channels = images.shape
    if (images.dtype.char, channels) not in _PIXELS or max(height, width) > _LONGEST_SIDE:
        return range(count)
    # With a spare row at either end, for the words' spare bytes.
    padded = np.empty((planes, height + _MARGIN + 2, (width + _MARGIN) * channels), images.dtype)
    skipped = np.empty(count, np.int64)
    skipped_count = _compiled(images.dtype, channels)(
        warped.reshape(count, planes, -1),
        warped.shape[3],
        np.ascontiguousarray(images).reshape(count, planes, height, -1),
        fill,
        np.ascontiguousarray(matrices, np.float64),
        skipped,
        padded,
        *_tables(planes * channels, threading.get_ident()),
        (0,) * channels,
    )
    return skipped[:skipped_count].tolist()


@lru_cache(maxsize=512)
def _tables(sums: int, _thread: int) -> tuple[np.ndarray, ...]:
    table = np.zeros((_SUMS + sums, _TILE + 16), np.float32)
    pairs = np.zeros((2, _TILE), np.uint64)
    return table, np.zeros(_TILE, np.uint32), pairs, pairs.view(np.uint32)


@cache
def _compiled(dtype: np.dtype, channels: int) -> Callable[..., int]:
    types, pixel = numba.types, numba.from_dtype(dtype)
    output, images = (pixel[:, :, ::1], types.int64), types.Array(pixel, 4, "C", readonly=True)
    plan = (
        types.float64[:, ::1],
        types.Array(types.float64, 3, "C", readonly=True),
        types.int64[::1],
    )
    tables = map(numba.typeof, (*_tables(1, 0), (0,) * channels))
    signature = (*output, images, *plan, pixel[:, :, ::1], *tables)
    return compile_kernel(_warp_all, signature, "the warp for many images")


def _warp_all(
    warped: np.ndarray,
    width: int,
    images: np.ndarray,
    fill: np.ndarray,
    matrices: np.ndarray,
    skipped: np.ndarray,
    padded: np.ndarray,
    table: np.ndarray,
    offsets: np.ndarray,
    pairs: np.ndarray,
    halves: np.ndarray,
    channels: tuple[int, ...],
) -> int:
    """`images` are (n, planes, H, W * C). `channels` is a tuple, whose length is a constant."""
    depth, planes = len(channels), len(padded)
    pixels, size = warped.shape[2] // depth, (images.shape[3] // depth, images.shape[2])
    steps = np.int32(depth * padded.itemsize), np.int32(padded.strides[1])
    _fill_margin(padded, fill, size[1])
    skipped_count = 0
    for image in range(len(images)):
        matrix = _rows(matrices[image])
        inverse, (across, down), reduction = plan_warp(matrix, size, (width, pixels // width))
        if reduction > 1:
            skipped[skipped_count] = image
            skipped_count += 1
            continue
        _place(padded, images[image], depth)
        for first in range(0, pixels, _TILE):
            count = min(pixels - first, _TILE)
            whole = (count + 63) // 64 * 64  # vectorised loops would otherwise end in a slow tail
            _start_tile(table, first, whole, width)
            for sample in range(across * down):
                row, column = divmod(sample, across)
                shift = (column + 0.5) / across - 0.5, (row + 0.5) / down - 0.5
                _locate(table, offsets, whole, inverse, shift, size, steps)
                for plane in range(planes):
                    _fetch(pairs, padded[plane], offsets, count, steps[0])
                    _blend(table, _SUMS + plane * depth, halves, whole, padded, channels)
            for plane in range(planes):
                output = warped[image, plane, first * depth :]
                _store(output, table[_SUMS + plane * depth :], count, across * down, channels)
    return skipped_count


@helper
def _rows(matrix: np.ndarray) -> Rows:
    first, second, third = matrix[0], matrix[1], matrix[2]
    return (
        (first[0], first[1], first[2]),
        (second[0], second[1], second[2]),
        (third[0], third[1], third[2]),
    )


@helper
def _fill_margin(padded: np.ndarray, fill: np.ndarray, height: int) -> None:
    depth, length = fill.shape[1], padded.shape[2]
    for plane in range(len(padded)):
        for row in range(padded.shape[1]):
            if 2 <= row < height + 2:
                _fill(padded[plane, row, :depth], fill[plane])
                _fill(padded[plane, row, length - (_MARGIN - 1) * depth :], fill[plane])
            else:
                _fill(padded[plane, row], fill[plane])


@helper
def _fill(values: np.ndarray, pixel: np.ndarray) -> None:
    for at in range(0, len(values), len(pixel)):
        for channel in range(len(pixel)):
            values[at + channel] = pixel[channel]


@helper
def _place(padded: np.ndarray, image: np.ndarray, depth: int) -> None:
    for plane in range(len(image)):
        for row in range(image.shape[1]):
            copy_bytes(padded[plane, row + 2, depth:], image[plane, row], image.strides[1])


@helper
def _start_tile(table: np.ndarray, first: int, count: int, width: int) -> None:
    top, left, columns = np.float32(first // width), np.float32(first % width), np.float32(width)
    for t in range(count):
        place = left + np.float32(np.int32(t))
        row = np.floor((place + _HALF) / columns)
        table[_X, t], table[_Y, t] = place - row * columns, top + row
    for sums in range(_SUMS, len(table)):
        table[sums, :count].fill(0)


@helper
def _locate(
    table: np.ndarray,
    offsets: np.ndarray,
    count: int,
    inverse: Rows,
    shift: tuple[float, float],
    size: tuple[int, int],
    steps: tuple[int, int],
) -> None:
    """Where each sample lies in the padded source: at which byte, and how far past that pixel."""
    a, b, c = _shifted_row(inverse[0], shift)
    d, e, f = _shifted_row(inverse[1], shift)
    g, h, i = _shifted_row(inverse[2], shift)
    right, bottom = np.float32(size[0] + 1), np.float32(size[1] + 1)
    for t in range(count):
        x, y = table[_X, t], table[_Y, t]
        w = g * x + h * y + i
        u, v = (a * x + b * y + c) / w + _ONE, (d * x + e * y + f) / w + _ONE
        seen = (w > 0) & (u > 0) & (u < right) & (v > 0) & (v < bottom)
        u, v = u if seen else _ZERO, v if seen else _ZERO
        column, row = np.floor(u), np.floor(v)
        table[_ACROSS, t], table[_DOWN, t] = u - column, v - row
        offsets[t] = np.int32(column) * steps[0] + np.int32(row) * steps[1]


@helper
def _shifted_row(row: Row, shift: tuple[float, float]) -> tuple[Any, Any, Any]:
    constant = row[0] * shift[0] + row[1] * shift[1] + row[2]
    return np.float32(row[0]), np.float32(row[1]), np.float32(constant)


@helper
def _fetch(
    pairs: np.ndarray, plane: np.ndarray, offsets: np.ndarray, count: int, pixel: int
) -> None:
    """Each word has its left `pixel`, of that many bytes, at the end of its first half."""
    above = plane.strides[0] + pixel - 4
    below = above + plane.strides[0]
    for t in range(count):
        at = offsets[t]
        pairs[0, t], pairs[1, t] = word_at(plane, above + at), word_at(plane, below + at)


@helper
def _blend(
    table: np.ndarray,
    first_sum: int,
    halves: np.ndarray,
    count: int,
    like: np.ndarray,
    channels: tuple[int, ...],
) -> None:
    """`halves` is the pairs as 32-bit words, of which twice as many fit in a vector."""
    depth, sums = len(channels), table[first_sum:]
    for t in range(count):
        top_left, top_right = halves[0, 2 * t], halves[0, 2 * t + 1]
        bottom_left, bottom_right = halves[1, 2 * t], halves[1, 2 * t + 1]
        across, down = table[_ACROSS, t], table[_DOWN, t]
        for channel in range(depth):
            left = 4 - depth + channel
            top, bottom = _value(top_left, left, like), _value(bottom_left, left, like)
            top += (_value(top_right, channel, like) - top) * across
            bottom += (_value(bottom_right, channel, like) - bottom) * across
            sums[channel, t] += top + (bottom - top) * down


@helper
def _value(half: int, byte: int, like: np.ndarray) -> Any:
    if _holds_bytes(like):
        return np.float32(np.int32(np.uint32(half >> np.uint32(8 * byte)) & np.uint32(255)))
    return np.uint32(half).view(np.float32)


@helper
def _store(
    output: np.ndarray, sums: np.ndarray, count: int, samples: int, channels: tuple[int, ...]
) -> None:
    share, rounding = np.float32(1 / samples), _HALF if _holds_bytes(output) else _ZERO
    for t in range(count):
        for channel in range(len(channels)):
            output[t * len(channels) + channel] = sums[channel, t] * share + rounding


@helper
def _holds_bytes(array: np.ndarray) -> bool:
    """Known when compiling, which `array.itemsize` is not."""
    return array.dtype.type(0.5) == 0
