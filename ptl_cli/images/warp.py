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
from functools import partial
from typing import Literal, cast

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ptl_cli import native
from ptl_cli.geometry.homography import Size, resize_matrix
from ptl_cli.geometry.warp_plan import NO_INVERSE, Row, plan_warp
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
) -> np.ndarray:
    """The same for (n, planes, H, W, C) images. `fill` broadcasts to (planes, C)."""
    count, planes, _, _, channels = images.shape
    shape = count, planes, size.height, size.width, channels
    warped = np.empty(shape, images.dtype) if out is None else out
    blank = np.zeros((planes, channels))
    mode = cast(FillMode, fill) if isinstance(fill, str) else None
    if fill is not None and mode is None:
        blank[:] = fill
    remaining: Sequence[int] = range(count)
    if method == "compiled" and native.is_enabled() and mode is None:
        from ptl_cli.native import warp_kernel

        remaining = warp_kernel.warp(warped, images, matrices, blank)
    for i in remaining:
        warp = partial(_warp, matrices[i], method == "bicubic", mode)
        for output, image, border in zip(warped[i], images[i], blank.tolist(), strict=True):
            if matrices[i].tolist() == _IDENTITY and output.shape == image.shape:
                output[:] = image
            elif channels in (2, 4):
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
    """Warp an (H, W, C) mask: each output pixel is the nearest input pixel, never a blend.

    `mode` is that of the mask's image, so that the mask is continued in the same way. The label
    `fill` goes beyond the horizon and, if there is no mode, everywhere outside the input.
    """
    border = np.full(mask.shape[2], fill).tolist()
    warped = cv2.warpPerspective(
        mask, matrix, size, None, cv2.INTER_NEAREST, _BORDERS[mode], border
    )
    warped = np.atleast_3d(warped)
    if (beyond := _beyond_horizon(np.linalg.inv(matrix)[2], size)) is not None:
        warped[beyond] = border
    return warped


def _warp(
    matrix: np.ndarray,
    bicubic: bool,
    mode: FillMode | None,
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
        cv2.warpPerspective(image, matrix, size, warped, flags, _BORDERS[mode], border)
    else:
        if reduction > 1:
            reduced = Size(*(math.ceil(side / reduction) for side in full))
            image = cv2.resize(image, reduced, interpolation=cv2.INTER_AREA)
            matrix = matrix @ resize_matrix(reduced, full)
            _, samples, _ = plan_warp(matrix.tolist(), reduced, size)
        _average_samples(warped, image, matrix, mode, border, *samples)
    if (beyond := _beyond_horizon(inverse[2], size)) is not None:
        warped[beyond] = image.mean(axis=(0, 1)) if mode else border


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
        fine_size = width * across, len(strip) * down
        fine = cv2.warpPerspective(
            image, finer @ matrix, fine_size, None, cv2.INTER_LINEAR, _BORDERS[mode], border
        )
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


def _beyond_horizon(horizon: Row, size: Size) -> np.ndarray | None:
    """Mark the output pixels beyond `horizon`, the inverse's last row; None if none can be."""
    (across, down, constant), (width, height) = horizon, size
    if min(across * width, 0) + min(down * height, 0) + constant > 0:
        return None
    return across * np.arange(width) + down * np.arange(height)[:, None] + constant <= 0
