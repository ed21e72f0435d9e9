"""The ways to rectify one image, from its (H, W, C) pixels to a result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ptl_cli.errors import InputError
from ptl_cli.geometry.camera import Camera
from ptl_cli.geometry.homography import Size, affine, local_affine, project, rescaled, resize_matrix
from ptl_cli.geometry.polygons import area, overlap
from ptl_cli.images.colours import Colour, as_pixel
from ptl_cli.images.formats import MOST_PIXELS
from ptl_cli.images.warp import warp_image
from ptl_cli.rectification.corners import rectangle_from_corners
from ptl_cli.rectification.options import Scale
from ptl_cli.rectification.reference.overlay import Pair
from ptl_cli.rectification.reference.prepared import Prepared
from ptl_cli.rectification.reference.search import Alignment
from ptl_cli.rectification.result import Rectified

_LARGEST_AUTO_AREA = 4  # times the input's, for a close-up of a small part of the reference


@dataclass(frozen=True)
class OutputOptions:
    """How results are drawn."""

    scale: Scale = 1.0
    fill: Colour | None = None
    aspect: str | float | None = None  # of a page: a paper's name, or width over height


@dataclass(frozen=True, eq=False)
class SavedFit:
    matrix: np.ndarray
    input_size: Size | None  # if known
    size: Size | None


def onto_reference(
    pixels: np.ndarray, candidates: Sequence[Pair], alignment: Alignment, look: OutputOptions
) -> Rectified:
    image, reference = candidates[alignment.choice]
    fit, verdict = alignment.fit, alignment.verdict
    result = Rectified(
        "reference",
        image.size,
        reason=verdict.reason,
        confidence=verdict.confidence,
        mse_before=_mse(image, reference, resize_matrix(image.size, reference.size)),
        reference_page=alignment.choice,
        losses=fit.losses if fit else [],
    )
    if fit is None or not verdict.aligned:
        return result
    matrix = np.linalg.inv(fit.image_from_reference)
    stages = [rescaled(np.linalg.pinv(stage)) for stage in fit.stages]
    result = replace(result, mse_after=_mse(image, reference, matrix), stages=stages)
    return drawn(result, pixels, matrix, reference.size, look)


def from_corners(
    pixels: np.ndarray, corners: np.ndarray, look: OutputOptions, focal_length: float | None = None
) -> Rectified:
    size = Size.of(pixels)
    matrix, rectangle = rectangle_from_corners(corners, Camera(size, focal_length), look.aspect)
    if not area(overlap(size, rectangle, matrix)):
        raise InputError(
            f"the corners lie outside the image, which is {size.width} x {size.height} px"
        )
    return drawn(Rectified("corners", size, corners=corners), pixels, matrix, rectangle, look)


def from_saved(pixels: np.ndarray, saved: SavedFit, look: OutputOptions) -> Rectified:
    """The same camera may save at another resolution, but not in another shape."""
    size = Size.of(pixels)
    fitted, result = saved.input_size or size, Rectified("saved", size)
    if abs(fitted.width * size.height - fitted.height * size.width) > max(*size, *fitted):
        sizes = (f"{width} x {height}" for width, height in (fitted, size))
        return replace(
            result, reason="the fit is for images of {} px, and this is {}".format(*sizes)
        )
    return drawn(
        result, pixels, saved.matrix @ resize_matrix(size, fitted), saved.size or fitted, look
    )


def drawn(
    result: Rectified, pixels: np.ndarray, matrix: np.ndarray, frame: Size, look: OutputOptions
) -> Rectified:
    scale = _detail_scale(Size.of(pixels), frame, matrix) if look.scale == "auto" else look.scale
    if math.prod(frame) * scale * scale > MOST_PIXELS:
        raise InputError(
            f"the output would pass the limit of {MOST_PIXELS // 10**6} megapixels; lower the scale"
        )
    size = Size(*(max(round(side * scale), 1) for side in frame))
    matrix = rescaled(resize_matrix(frame, size) @ matrix)
    return replace(
        result, matrix=matrix, image=warp_image(pixels, matrix, size, as_pixel(look.fill, pixels))
    )


def _detail_scale(source: Size, frame: Size, matrix: np.ndarray) -> float:
    """How much larger the frame must be for the output to have as many pixels as it shows."""
    shown = overlap(source, frame, matrix)
    if not area(shown):
        return 1.0
    most = min(_LARGEST_AUTO_AREA * math.prod(source), MOST_PIXELS * 0.99) / math.prod(frame)
    return math.sqrt(max(min(area(shown) / area(project(matrix, shown)), most), 1))


def _mse(image: Prepared, reference: Prepared, matrix: np.ndarray) -> float | None:
    """Over the pixels that both have."""
    wanted, in_reference = reference.level(reference.finest)
    to_level = affine(0.5**reference.finest) @ matrix
    shown = overlap(image.size, reference.size, matrix)
    seen, in_image = image.render(
        to_level, Size.of(wanted), local_affine(to_level, shown.mean(axis=0))
    )
    counts = ((in_image if in_reference is None else in_image & in_reference) == 255).view(np.uint8)
    count = cv2.countNonZero(counts)
    return cv2.norm(seen, wanted, cv2.NORM_L2SQR, counts) / count if count else None
