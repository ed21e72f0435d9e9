"""The inner loops of the local-deformation distance, which `tangent.deformation` describes."""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np

from ptl_cli.native.compiling import compile_kernel, helper

_REACH = 2  # how many pixels away a patch may find its match
PAD = _REACH + 2  # around each image, with one pixel each for the patch and for Sobel's filter


@cache
def compiled_match() -> Callable[..., None]:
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
    stride = width + PAD
    best = scratch[0, : height * stride - PAD]
    gaps = scratch[1, : len(best) + 2 * (stride + 1)]
    for image in range(len(totals)):
        best[:] = np.inf
        for down in range(2 * _REACH + 1):
            for across in range(2 * _REACH + 1):
                start = (image * (height + PAD) + down) * stride + across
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
        row = best[y * (width + PAD) :]
        for x in range(width):
            total += row[x]
    return total
