"""The warp for image arrays: `cv2.warpPerspective`, plus what it leaves out.

It filters where the image shrinks, leaves nothing beyond the horizon, and gives alpha no fringe.
Images are (H, W, C), with alpha last if C is 2 or 4.

What lies outside the input is filled with a pixel value, or by a mode: "reflect" or "edge". The
third mode, "crop", is a zoom that must already be in the matrix, and here means the same as "edge".
Beyond the horizon there is no plane to continue, so the modes show the image's mean colour there,
which is what its ever smaller reflections tend to.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, Literal, cast

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ptl_cli import native
from ptl_cli.geometry.homography import Size, resize_matrix
from ptl_cli.geometry.warp_plan import NO_INVERSE, Row, plan_warp, shows_horizon
from ptl_cli.images.colours import Fill, FillMode, as_pixel
from ptl_cli.images.picture import Picture

# "compiled" is "bilinear" in a third of the time, to within rounding, but takes 0.3 s to load.
# "bicubic" does not filter.
Method = Literal["bilinear", "compiled", "bicubic"]

_STRIP_SAMPLES = 2**22  # made at a time, which bounds the memory that filtering needs
_IDENTITY = np.eye(3).tolist()
_BORDERS = {
    None: cv2.BORDER_CONSTANT,
    "reflect": cv2.BORDER_REFLECT,
    "edge": cv2.BORDER_REPLICATE,
    "crop": cv2.BORDER_REPLICATE,
}


def warp_image(
    image: np.ndarray,
    matrix: np.ndarray,
    size: Size | None = None,
    fill: Sequence[float] | FillMode | None = None,
) -> np.ndarray:
    """Warp an (H, W, C) image by a matrix, with w > 0 on the side that is in front.

    `size` is the output's, by default the input's. `fill` is a pixel value for what lies outside
    the input, by default zeros: black, or transparent. It may also be "reflect" or "edge".
    """
    return warp_planes(image[None, None], matrix[None], size or Size.of(image), fill)[0, 0]


def warp_planes(
    images: np.ndarray,
    matrices: np.ndarray,
    size: Size,
    fill: ArrayLike | None = None,
    method: Method = "bilinear",
    out: np.ndarray | None = None,
    may_have_alpha: bool = True,
    antialias: bool = True,
) -> np.ndarray:
    """Warp (n, planes, H, W, C) images, each by its own one of the (n, 3, 3) `matrices`.

    `fill` is a mode, or values that broadcast to (planes, C). Without `may_have_alpha`, the last of
    two or four channels is like any other. Without `antialias`, shrinking is not filtered.
    """
    count, planes, _, _, channels = images.shape
    shape = count, planes, size.height, size.width, channels
    warped = np.empty(shape, images.dtype) if out is None else out
    blank = np.zeros((planes, channels), np.float32)
    mode = cast(FillMode, fill) if isinstance(fill, str) else None
    if fill is not None and mode is None:
        blank[:] = fill
    has_alpha = may_have_alpha and channels in (2, 4)
    remaining: Sequence[int] = range(count)
    if method == "compiled" and not has_alpha and native.is_enabled():
        remaining = _kernels().warp_images(warped, images, matrices, blank, mode, antialias)
    for i in remaining:
        warp = partial(_warp, matrices[i], method, antialias and method != "bicubic", mode)
        for output, image, border in zip(warped[i], images[i], blank.tolist(), strict=True):
            if matrices[i].tolist() == _IDENTITY and output.shape == image.shape:
                output[:] = image
            elif has_alpha:
                _warp_with_alpha(warp, output, image, border)
            else:
                warp(output, image, border)
    return warped


def warp_extra_bands(
    page: Picture,
    matrix: np.ndarray,
    size: Size,
    fill: Fill | None = None,
    method: Method = "bilinear",
) -> np.ndarray | None:
    """Warp the extra bands of a TIFF's page, if it has any. A colour fills them with its grey."""
    if page.extra_bands is None:
        return None
    planes = np.ascontiguousarray(page.extra_bands.transpose(2, 0, 1))[None, ..., None]
    warped = warp_planes(planes, matrix[None], size, as_pixel(fill, planes), method)
    return warped[0, ..., 0].transpose(1, 2, 0)


def warp_mask(
    mask: np.ndarray,
    matrix: np.ndarray,
    size: Size,
    fill: ArrayLike = 0,
    mode: FillMode | None = None,
) -> np.ndarray:
    """Warp an (H, W, C) mask of any type: each output pixel is the nearest input pixel.

    `mode` is that of the mask's image, so that the mask is continued in the same way. The label
    `fill` goes beyond the horizon and, if there is no mode, everywhere outside the input.
    """
    # Only bits are moved, so OpenCV is given bytes, which it can warp at any size.
    as_bytes = np.ascontiguousarray(mask).view(np.uint8)
    border = np.full(mask.shape[2], fill, mask.dtype).view(np.uint8).tolist()
    warped = np.empty((size.height, size.width, len(border)), np.uint8)
    _resample(warped, as_bytes, matrix, cv2.INTER_NEAREST, mode, border)
    if shows_horizon(horizon := np.linalg.inv(matrix)[2], size):
        warped[_beyond(horizon, size)] = border
    return warped.view(mask.dtype)


def warp_mask_planes(
    masks: np.ndarray, matrices: np.ndarray, fill: float = 0, mode: FillMode | None = None
) -> np.ndarray:
    """Warp (n, planes, H, W) masks as `warp_mask` does, at their own size and by compiled code."""
    warped, label = np.empty(masks.shape, masks.dtype), np.array(fill, masks.dtype)
    if not (native.is_enabled() and _kernels().warp_masks(warped, masks, matrices, label, mode)):
        size = Size(masks.shape[3], masks.shape[2])
        for i, plane in np.ndindex(masks.shape[:2]):
            mask = masks[i, plane, ..., None]
            warped[i, plane] = warp_mask(mask, matrices[i], size, label, mode)[..., 0]
    return warped


@cache
def _kernels() -> Any:
    """Import the compiled warps on first use, since that loads numba."""
    from ptl_cli.native import warp_kernel

    return warp_kernel


def _warp(
    matrix: np.ndarray,
    method: Method,
    antialias: bool,
    mode: FillMode | None,
    warped: np.ndarray,
    image: np.ndarray,
    border: list[float],
) -> None:
    full, size = Size.of(image), Size.of(warped)
    inverse, samples, reduction = plan_warp(matrix.tolist(), full, size, antialias)
    if inverse == NO_INVERSE:
        warped[:] = border
    elif samples == (1, 1):
        flags = cv2.INTER_CUBIC if method == "bicubic" else cv2.INTER_LINEAR
        _resample(warped, image, matrix, flags, mode, border)
    else:
        if reduction > 1:
            reduced = Size(*(math.ceil(side / reduction) for side in full))
            image = _shrunk(image, reduced)
            matrix = matrix @ resize_matrix(reduced, full)
            _, samples, _ = plan_warp(matrix.tolist(), reduced, size, antialias)
        _average_samples(warped, image, matrix, mode, border, *samples)
    if shows_horizon(inverse[2], size):
        warped[_beyond(inverse[2], size)] = image.mean((0, 1), float) if mode else border


def _shrunk(image: np.ndarray, size: Size) -> np.ndarray:
    """Average the image down to `size`, which OpenCV does for at most four channels at a time."""
    groups = (image[..., first : first + 4] for first in range(0, image.shape[2], 4))
    return np.dstack([cv2.resize(group, size, interpolation=cv2.INTER_AREA) for group in groups])


def _resample(
    warped: np.ndarray,
    image: np.ndarray,
    matrix: np.ndarray,
    flags: int,
    mode: FillMode | None,
    border: list[float],
) -> None:
    """`cv2.warpPerspective`, for any number of channels.

    OpenCV's code for other numbers than 1, 3 and 4 is coarser, and stops at 32,767 px.
    """
    if len(border) in (1, 3, 4):
        cv2.warpPerspective(image, matrix, Size.of(warped), warped, flags, _BORDERS[mode], border)
        return
    plane = np.empty((*warped.shape[:2], 1), warped.dtype)
    for channel, value in enumerate(border):
        _resample(plane, image[..., channel, None], matrix, flags, mode, [value])
        warped[..., channel, None] = plane


def _average_samples(
    warped: np.ndarray,
    image: np.ndarray,
    matrix: np.ndarray,
    mode: FillMode | None,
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
        fine = np.empty((len(strip) * down, width * across, len(border)), image.dtype)
        _resample(fine, image, finer @ matrix, cv2.INTER_LINEAR, mode, border)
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


def _beyond(horizon: Row, size: Size) -> np.ndarray:
    """Mark the output pixels that are beyond the horizon, which is the inverse's last row."""
    across, down, constant = horizon
    return across * np.arange(size.width) + down * np.arange(size.height)[:, None] + constant <= 0
