"""The warp for image arrays: `cv2.warpPerspective`, plus what it leaves out.

It filters where the image shrinks, leaves nothing beyond the horizon, and gives alpha no fringe.
Images are (H, W, C), with alpha last if C is 2 or 4.
"""

import math
from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ptl_cli.geometry.homography import Size, affine
from ptl_cli.geometry.warp_plan import WarpPlan, plan_warps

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
    size = size or Size.of(image)
    plan = plan_warps(matrix[None], Size.of(image), size)
    return warp_planes(image[None, None], plan, size, fill)[0, 0]


def warp_planes(
    images: np.ndarray,
    plan: WarpPlan,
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
    if method == "compiled":
        from ptl_cli.geometry import warp_kernel

        if warp_kernel.takes(images):
            warp_kernel.warp(warped, images, plan, blank)
            remaining = (plan.reductions > 1).nonzero()[0].tolist()
    warp = _warp_with_alpha if channels in (2, 4) else _warp
    for i in remaining:
        own = plan.only(i)
        for output, image, border in zip(warped[i], images[i], blank.tolist(), strict=True):
            if own.matrices.tolist() == _IDENTITY and output.shape == image.shape:
                output[:] = image
                continue
            if own.inverses.any():
                warp(output, image, own, border, method)
            _clear_beyond_horizon(output, own.inverses, border)
    return warped


def warp_mask(mask: np.ndarray, matrix: np.ndarray, size: Size, fill: float = 0) -> np.ndarray:
    """Each output pixel is the nearest one of the (H, W, C) `mask`, or else `fill`."""
    border = [fill] * mask.shape[2]
    warped = cv2.warpPerspective(mask, matrix, size, flags=cv2.INTER_NEAREST, borderValue=border)
    warped = np.atleast_3d(warped)
    _clear_beyond_horizon(warped, np.linalg.inv(matrix), border)
    return warped


def resize_matrix(source: Size, target: Size) -> np.ndarray:
    """The matrix of `cv2.resize`."""
    scales = np.divide(target, source)
    return affine(np.diag(scales), (scales - 1) / 2)


def _warp(
    warped: np.ndarray, image: np.ndarray, plan: WarpPlan, border: list[float], method: Method
) -> None:
    """Fill `warped`, averaging several samples in each pixel if the plan says so."""
    height, width = warped.shape[:2]
    matrix, (across, down) = plan.matrices, plan.samples.tolist()
    if across == down == 1 or method == "bicubic":
        flags = cv2.INTER_CUBIC if method == "bicubic" else cv2.INTER_LINEAR
        cv2.warpPerspective(image, matrix, (width, height), warped, flags, borderValue=border)
        return
    if plan.reductions > 1:
        full = Size.of(image)
        reduced = Size(*(math.ceil(side / plan.reductions) for side in full))
        image = cv2.resize(image, reduced, interpolation=cv2.INTER_AREA)
        matrix = matrix @ resize_matrix(reduced, full)
        across, down = plan_warps(matrix[None], reduced, (width, height)).samples[0].tolist()
    rows = max(_STRIP_SAMPLES // (width * across * down), 1)
    for top in range(0, height, rows):
        strip = warped[top : top + rows]
        left, above = (across - 1) / 2, (down - 1) / 2 - top * down
        finer = np.array([[across, 0, left], [0, down, above], [0, 0, 1]])
        fine_size = width * across, len(strip) * down
        fine = cv2.warpPerspective(image, finer @ matrix, fine_size, borderValue=border)
        cv2.resize(fine, (width, len(strip)), strip, interpolation=cv2.INTER_AREA)


def _warp_with_alpha(
    warped: np.ndarray, image: np.ndarray, plan: WarpPlan, border: list[float], method: Method
) -> None:
    """Colours are weighted by their alpha, or invisible pixels would bleed into visible ones."""
    weighted = image.astype(np.float32)
    weighted[..., :-1] *= weighted[..., -1:]
    result = np.empty(warped.shape, np.float32)
    *colour, alpha = border
    _warp(result, weighted, plan, [*(value * alpha for value in colour), alpha], method)
    result[..., :-1] /= np.maximum(result[..., -1:], 1e-12)
    if warped.dtype.kind == "u":
        result = np.rint(result, out=result).clip(0, np.iinfo(warped.dtype).max, out=result)
    warped[:] = result


def _clear_beyond_horizon(warped: np.ndarray, inverse: np.ndarray, border: list[float]) -> None:
    (across, down, constant), (height, width) = inverse[2].tolist(), warped.shape[:2]
    if min(across * width, 0) + min(down * height, 0) + constant <= 0:
        w = across * np.arange(width) + down * np.arange(height)[:, None] + constant
        warped[w <= 0] = border
