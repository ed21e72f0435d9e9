"""The warp for image arrays: `cv2.warpPerspective`, plus what it leaves out.

It filters where the image shrinks, leaves nothing beyond the horizon, and gives alpha no fringe.
Images are (H, W, C), with alpha last if C is 2 or 4.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size, affine, frame_corners, project

_UNFILTERED_SHRINK = 1.5  # bilinear taps still touch every pixel, and a filter would only blur
_MOST_SUBSAMPLES = 4  # along each side of an output pixel
_STRIP_SAMPLES = 2**22  # made at a time, which bounds the memory that filtering needs
_PROBES = np.stack(np.meshgrid(*[[0.15, 0.5, 0.85]] * 2), axis=-1).reshape(-1, 2)
_IDENTITY = np.eye(3)


def warp_image(
    image: np.ndarray,
    matrix: np.ndarray,
    size: Size | None = None,
    fill: Sequence[float] | None = None,
) -> np.ndarray:
    """See `warp_images`."""
    return warp_images(image[None], matrix[None], size, fill)[0]


def warp_images(
    images: np.ndarray,
    matrices: np.ndarray,
    size: Size | None = None,
    fill: Sequence[float] | None = None,
) -> np.ndarray:
    """Warp (n, H, W, C) images by (n, 3, 3) matrices, with w > 0 on the side that is in front.

    `size` is the output's, by default the input's. `fill` is a pixel value for what lies outside
    the input, by default zeros: black, or transparent.
    """
    source_size, channels = Size.of(images[0]), images.shape[3]
    size = size or source_size
    blank = np.zeros(channels) if fill is None else np.asarray(fill, float)
    warped = np.empty((len(images), size.height, size.width, channels), images.dtype)

    # Planned for all at once: NumPy's overhead per call is ten times the warp of a digit.
    usable = np.isfinite(matrices).all(axis=(1, 2))
    usable[usable] = np.linalg.det(matrices[usable]) != 0
    matrices = np.where(usable[:, None, None], matrices, _IDENTITY)
    unmoved = usable & (matrices == _IDENTITY).all(axis=(1, 2)) & (size == source_size)
    ghostly = np.isnan(project(matrices, frame_corners(source_size))).any(axis=(1, 2))
    least, most = _shrink_range(matrices, source_size, size)

    warped[~usable] = blank
    warp = _warp_with_alpha if channels in (2, 4) else _warp
    border = tuple(blank.tolist())
    for i in np.flatnonzero(usable).tolist():
        if unmoved[i]:
            warped[i] = images[i]
        else:
            warp(warped[i], images[i], matrices[i], border, least[i], most[i])
            if ghostly[i]:
                warped[i][_beyond_horizon(matrices[i], size)] = blank
    return warped


def resize_matrix(source: Size, target: Size) -> np.ndarray:
    """The matrix of `cv2.resize`."""
    scales = np.divide(target, source)
    return affine(np.diag(scales), (scales - 1) / 2)


def _shrink_range(
    matrices: np.ndarray, source: Size, target: Size
) -> tuple[list[float], list[float]]:
    """The fewest and the most input pixels that one output pixel spans, where there is content."""
    inverses = np.linalg.inv(matrices)
    in_target = np.broadcast_to(_PROBES * target - 0.5, (len(matrices), *_PROBES.shape))
    probes = np.concatenate([in_target, project(matrices, _PROBES * source - 0.5)], axis=1)
    origins = project(inverses, probes)
    across, down = (project(inverses, probes + step) - origins for step in np.eye(2))
    # The singular values of the 2x2 Jacobian, in closed form.
    turn = np.hypot(across[..., 0] + down[..., 1], across[..., 1] - down[..., 0]) / 2
    shear = np.hypot(across[..., 0] - down[..., 1], across[..., 1] + down[..., 0]) / 2
    shown = _inside(probes, target) & _inside(origins, source) & np.isfinite(turn)
    most = np.max(turn + shear, axis=1, where=shown, initial=1)
    least = np.min(np.abs(turn - shear), axis=1, where=shown, initial=np.inf)
    return np.minimum(least, most).tolist(), most.tolist()


def _inside(points: np.ndarray, size: Size) -> np.ndarray:
    x, y = points[..., 0] + 0.5, points[..., 1] + 0.5
    return (x >= 0) & (x <= size.width) & (y >= 0) & (y <= size.height)


def _warp(
    warped: np.ndarray,
    image: np.ndarray,
    matrix: np.ndarray,
    border: tuple[float, ...],
    least: float,
    most: float,
) -> None:
    """Fill `warped`, averaging as many samples as it takes to skip no input pixel."""
    height, width = warped.shape[:2]
    if most <= _UNFILTERED_SHRINK:
        cv2.warpPerspective(image, matrix, (width, height), warped, borderValue=border)
        return
    if most > _MOST_SUBSAMPLES and least > _UNFILTERED_SHRINK:
        full = Size.of(image)
        reduced = Size(*(math.ceil(side / min(least, most / 2)) for side in full))
        image = cv2.resize(image, reduced, interpolation=cv2.INTER_AREA)
        matrix, most = matrix @ resize_matrix(reduced, full), most * reduced.width / full.width
    samples = min(math.ceil(most - 1e-6), _MOST_SUBSAMPLES)
    rows = max(_STRIP_SAMPLES // (width * samples**2), 1)
    centre = (samples - 1) / 2
    for top in range(0, height, rows):
        strip = warped[top : top + rows]
        finer = np.array([[samples, 0, centre], [0, samples, centre - top * samples], [0, 0, 1]])
        fine_size = width * samples, len(strip) * samples
        fine = cv2.warpPerspective(image, finer @ matrix, fine_size, borderValue=border)
        cv2.resize(fine, (width, len(strip)), strip, interpolation=cv2.INTER_AREA)


def _warp_with_alpha(
    warped: np.ndarray,
    image: np.ndarray,
    matrix: np.ndarray,
    border: tuple[float, ...],
    *shrink: float,
) -> None:
    """Colours are weighted by their alpha, or invisible pixels would bleed into visible ones."""
    weighted = image.astype(np.float32)
    weighted[..., :-1] *= weighted[..., -1:]
    result = np.empty(warped.shape, np.float32)
    _warp(
        result,
        weighted,
        matrix,
        (*(value * border[-1] for value in border[:-1]), border[-1]),
        *shrink,
    )
    result[..., :-1] /= np.maximum(result[..., -1:], 1e-12)
    if warped.dtype.kind == "u":
        result = np.rint(result, out=result).clip(0, np.iinfo(warped.dtype).max, out=result)
    warped[:] = result


def _beyond_horizon(matrix: np.ndarray, size: Size) -> np.ndarray:
    across, down, constant = np.linalg.inv(matrix)[2]
    return across * np.arange(size.width) <= -(down * np.arange(size.height)[:, None] + constant)
