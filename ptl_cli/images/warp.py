"""The warp for image arrays: `cv2.warpPerspective`, plus what it leaves out.

It filters where the image shrinks, leaves nothing beyond the horizon, and gives alpha no fringe.
Images are (H, W, C), with alpha last if C is 2 or 4.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ptl_cli import native
from ptl_cli.geometry.homography import Size, resize_matrix
from ptl_cli.geometry.warp_plan import NO_INVERSE, Row, plan_warp

# "compiled" is "bilinear" in a third of the time, to within rounding, but takes 0.3 s to load.
# "bicubic" does not filter.
Method = Literal["bilinear", "compiled", "bicubic"]

_STRIP_SAMPLES = 2**22  # made at a time, which bounds the memory that filtering needs
_IDENTITY = np.eye(3).tolist()


def warp_image(
    image: np.ndarray,
    matrix: np.ndarray,
    size: Size | None = None,
    fill: Sequence[float] | None = None,
) -> np.ndarray:
    """Warp an (H, W, C) image by a matrix, with w > 0 on the side that is in front.

    `size` is the output's, by default the input's. `fill` is a pixel value for what lies outside
    the input, by default zeros: black, or transparent.
    """
    return warp_planes(image[None, None], matrix[None], size or Size.of(image), fill)[0, 0]


def warp_planes(
    images: np.ndarray,
    matrices: np.ndarray,
    size: Size,
    fill: ArrayLike | None = None,
    method: Method = "bilinear",
    out: np.ndarray | None = None,
) -> np.ndarray:
    """The same for (n, planes, H, W, C) images. `fill` broadcasts to (planes, C)."""
    count, planes, _, _, channels = images.shape
    shape = count, planes, size.height, size.width, channels
    warped = np.empty(shape, images.dtype) if out is None else out
    blank = np.zeros((planes, channels))
    if fill is not None:
        blank[:] = fill
    remaining: Sequence[int] = range(count)
    if method == "compiled" and native.is_enabled():
        from ptl_cli.native import warp_kernel

        remaining = warp_kernel.warp(warped, images, matrices, blank)
    for i in remaining:
        warp = partial(_warp, matrices[i], method == "bicubic")
        for output, image, border in zip(warped[i], images[i], blank.tolist(), strict=True):
            if matrices[i].tolist() == _IDENTITY and output.shape == image.shape:
                output[:] = image
            elif channels in (2, 4):
                _warp_with_alpha(warp, output, image, border)
            else:
                warp(output, image, border)
    return warped


def warp_mask(mask: np.ndarray, matrix: np.ndarray, size: Size, fill: ArrayLike = 0) -> np.ndarray:
    """Each output pixel is the nearest one of the (H, W, C) `mask`, or else `fill`."""
    border = np.full(mask.shape[2], fill).tolist()
    warped = cv2.warpPerspective(mask, matrix, size, flags=cv2.INTER_NEAREST, borderValue=border)
    warped = np.atleast_3d(warped)
    _clear_beyond_horizon(warped, np.linalg.inv(matrix)[2], border)
    return warped


def _warp(
    matrix: np.ndarray,
    bicubic: bool,
    warped: np.ndarray,
    image: np.ndarray,
    border: list[float],
) -> None:
    full, size = Size.of(image), Size.of(warped)
    inverse, samples, reduction = plan_warp(matrix.tolist(), full, size)
    if inverse == NO_INVERSE:
        warped[:] = border
    elif samples == (1, 1) or bicubic:
        flags = cv2.INTER_CUBIC if bicubic else cv2.INTER_LINEAR
        cv2.warpPerspective(image, matrix, size, warped, flags, borderValue=border)
    else:
        if reduction > 1:
            reduced = Size(*(math.ceil(side / reduction) for side in full))
            image = cv2.resize(image, reduced, interpolation=cv2.INTER_AREA)
            matrix = matrix @ resize_matrix(reduced, full)
            _, samples, _ = plan_warp(matrix.tolist(), reduced, size)
        _average_samples(warped, image, matrix, border, *samples)
    _clear_beyond_horizon(warped, inverse[2], border)


def _average_samples(
    warped: np.ndarray,
    image: np.ndarray,
    matrix: np.ndarray,
    border: list[float],
    across: int,
    down: int,
) -> None:
    height, width = warped.shape[:2]
    rows = max(_STRIP_SAMPLES // (width * across * down), 1)
    for top in range(0, height, rows):
        strip = warped[top : top + rows]
        left, above = (across - 1) / 2, (down - 1) / 2 - top * down
        finer = np.array([[across, 0, left], [0, down, above], [0, 0, 1]])
        fine_size = width * across, len(strip) * down
        fine = cv2.warpPerspective(image, finer @ matrix, fine_size, borderValue=border)
        cv2.resize(fine, (width, len(strip)), strip, interpolation=cv2.INTER_AREA)


def _warp_with_alpha(
    warp: Callable[..., None], warped: np.ndarray, image: np.ndarray, border: list[float]
) -> None:
    """Colours are weighted by their alpha, or invisible pixels would bleed into visible ones."""
    weighted = image.astype(np.float32)
    weighted[..., :-1] *= weighted[..., -1:]
    result = np.empty(warped.shape, np.float32)
    *colour, alpha = border
    warp(result, weighted, [*(value * alpha for value in colour), alpha])
    result[..., :-1] /= np.maximum(result[..., -1:], 1e-12)
    if warped.dtype.kind == "u":
        result = np.rint(result, out=result).clip(0, np.iinfo(warped.dtype).max, out=result)
    warped[:] = result


def _clear_beyond_horizon(warped: np.ndarray, horizon: Row, border: list[float]) -> None:
    """`horizon` is the inverse's last row."""
    (across, down, constant), (height, width) = horizon, warped.shape[:2]
    if min(across * width, 0) + min(down * height, 0) + constant <= 0:
        w = across * np.arange(width) + down * np.arange(height)[:, None] + constant
        warped[w <= 0] = border
