"""The local-deformation distance: Keysers' image distortion model.

Each pixel's 3x3 patch of Sobel gradients takes its best match nearby in the other image. Images are
padded and then flattened, so that a neighbour is an offset and each step is one plain loop.
"""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np

from ptl_cli.batch import slices
from ptl_cli.compiling import compile_kernel, helper
from ptl_cli.tangent.parallel import in_parallel

_REACH = 2  # pixels
_PAD = _REACH + 2  # with one each for the patch and for Sobel's filter
_CACHED_VALUES = 2**15
_ROWS_AT_A_TIME = 16


def deformation_distances(
    rows: np.ndarray, columns: np.ndarray, picks: np.ndarray, background: np.ndarray
) -> np.ndarray:
    """From each (H, W, C) row to the columns that (n, count) `picks` has for it.

    Beyond their edges the images are taken to be `background`.
    """
    _, height, width, _ = rows.shape
    match, squares = _compiled(), np.empty(picks.shape, np.float32)

    def measure(band: slice) -> None:
        for row in range(band.start, band.stop):
            ours = _gradients(rows[row, None] - background)
            scratch = np.empty((3, ours.shape[1]), np.float32)
            for part in slices(picks.shape[1], _CACHED_VALUES // rows[0].size):
                theirs = _gradients(columns[picks[row, part]] - background)
                match(ours, theirs, height, width, scratch, squares[row, part])

    list(in_parallel(measure, slices(len(rows), _ROWS_AT_A_TIME)))
    return np.sqrt(squares / rows[0].size)


def _gradients(images: np.ndarray) -> np.ndarray:
    """(2 C, positions). Neighbouring images share the padding between them, as rows do."""
    count, height, width, channels = images.shape
    stride, block = width + _PAD, height + _PAD
    flat = np.zeros((channels, (count * block + _PAD) * stride + _PAD), np.float32)
    blocks = flat[:, : count * block * stride].reshape(channels, count, block, stride)
    blocks[..., _PAD:, _PAD:] = images.transpose(3, 0, 1, 2)
    across, down = flat[:, 2:] - flat[:, :-2], flat[:, 2 * stride :] - flat[:, : -2 * stride]
    return np.concatenate([_blurred(across, stride), _blurred(down, 1)])


def _blurred(values: np.ndarray, step: int) -> np.ndarray:
    pairs = values[:, step:] + values[:, :-step]
    return pairs[:, step:] + pairs[:, :-step]


@cache
def _compiled() -> Callable[..., None]:
    table, number = numba.float32[:, ::1], numba.intp
    signature = table, table, number, number, table, numba.float32[::1]
    return compile_kernel(_match, signature, "the local-deformation distance")


def _match(
    ours: np.ndarray,
    theirs: np.ndarray,
    height: int,
    width: int,
    scratch: np.ndarray,
    totals: np.ndarray,
) -> None:
    """For each of their images, the sum over our pixels of the cheapest match."""
    stride = width + _PAD
    best = scratch[0, : height * stride - _PAD]
    gaps = scratch[1, : len(best) + 2 * (stride + 1)]
    for image in range(len(totals)):
        best[:] = np.inf
        for down in range(2 * _REACH + 1):
            for across in range(2 * _REACH + 1):
                start = (image * (height + _PAD) + down) * stride + across
                _square_gaps(ours, _REACH * (stride + 1), theirs, start, gaps)
                _keep_cheaper_patches(gaps, stride, scratch[2], best)
        totals[image] = _total(best, height, width)


@helper
def _square_gaps(ours: np.ndarray, at: int, theirs: np.ndarray, to: int, gaps: np.ndarray) -> None:
    channels = len(ours) // 2
    for channel in range(channels):
        our_x, our_y = ours[channel, at:], ours[channels + channel, at:]
        their_x, their_y = theirs[channel, to:], theirs[channels + channel, to:]
        for i in range(len(gaps)):
            x, y = our_x[i] - their_x[i], our_y[i] - their_y[i]
            gaps[i] = x * x + y * y + (gaps[i] if channel else np.float32(0))


@helper
def _keep_cheaper_patches(
    gaps: np.ndarray, stride: int, columns: np.ndarray, best: np.ndarray
) -> None:
    middle, bottom = gaps[stride:], gaps[2 * stride :]
    for i in range(len(best) + 2):
        columns[i] = gaps[i] + middle[i] + bottom[i]
    for i in range(len(best)):
        best[i] = min(best[i], columns[i] + columns[i + 1] + columns[i + 2])


@helper
def _total(best: np.ndarray, height: int, width: int) -> np.float32:
    total = np.float32(0)
    for y in range(height):
        row = best[y * (width + _PAD) :]
        for x in range(width):
            total += row[x]
    return total
