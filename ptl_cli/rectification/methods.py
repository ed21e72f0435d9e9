"""The ways to rectify one image, from its (H, W, C) pixels to a matrix and a frame."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import cv2
import numpy as np

from ptl_cli.errors import InputError, require_choice
from ptl_cli.geometry.camera import Camera
from ptl_cli.geometry.homography import Size, affine, local_affine, project, rescaled, resize_matrix
from ptl_cli.geometry.polygons import area, overlap
from ptl_cli.images.colours import Fill, parse_fill
from ptl_cli.images.formats import MOST_PIXELS
from ptl_cli.rectification.corners import PAPERS, check_aspect, rectangle_from_corners
from ptl_cli.rectification.options import Scale, parse_rotation, parse_scale
from ptl_cli.rectification.reference.overlay import Pair
from ptl_cli.rectification.reference.prepared import Prepared
from ptl_cli.rectification.reference.search import Alignment
from ptl_cli.rectification.result import Rectified

_LARGEST_AUTO_AREA = 4  # times the input's, for a close-up of a small part of the reference
_MOST_DPI = 10_000


@dataclass(frozen=True)
class OutputOptions:
    """How results are drawn."""

    scale: Scale = 1.0
    fill: Fill | None = None
    aspect: str | float | None = None  # of a page: a paper's name, or width over height
    rotate: int | Literal["auto"] = 0  # in degrees, clockwise
    paper: str | None = None
    dpi: float | None = None
    border: float = 0.0  # the rim around a page, as a share of its shorter side
    keeps_frame: bool = False  # whether a turned scan keeps its page size, as one in a PDF should

    @classmethod
    def parse(
        cls,
        scale: str | float,
        fill: str | None,
        aspect: str | float | None,
        rotate: str | int,
        paper: str | None,
        dpi: float | None,
        border: float = 0.0,
    ) -> Self:
        """Check what the user gave."""
        if paper is not None:
            require_choice("paper", paper, PAPERS)
        if dpi is not None and not 1 < dpi <= _MOST_DPI:
            raise InputError(f"the dpi must be above 1 and at most {_MOST_DPI:,}, got {dpi!r}")
        if not 0 <= border <= 1:
            raise InputError(f"the border is a share of the page, from 0 to 1; got {border!r}")
        return cls(
            parse_scale(scale),
            None if fill is None else parse_fill(fill),
            None if aspect is None else check_aspect(aspect),
            parse_rotation(rotate),
            paper,
            dpi,
            border,
        )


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
    return placed(result, pixels, matrix, reference.size, look)


def from_corners(
    pixels: np.ndarray, corners: np.ndarray, look: OutputOptions, focal_length: float | None = None
) -> Rectified:
    size = Size.of(pixels)
    matrix, rectangle = rectangle_from_corners(corners, Camera(size, focal_length), look.aspect)
    if not area(overlap(size, rectangle, matrix)):
        raise InputError(
            f"the corners lie outside the image, which is {size.width} x {size.height} px"
        )
    return placed(Rectified("corners", size, corners=corners), pixels, matrix, rectangle, look)


def from_saved(pixels: np.ndarray, saved: SavedFit, look: OutputOptions) -> Rectified:
    """The same camera may save at another resolution, but not in another shape."""
    size = Size.of(pixels)
    fitted, result = saved.input_size or size, Rectified("saved", size)
    if abs(fitted.width * size.height - fitted.height * size.width) > max(*size, *fitted):
        sizes = (f"{width} x {height}" for width, height in (fitted, size))
        return replace(
            result, reason="the fit is for images of {} px, and this is {}".format(*sizes)
        )
    return placed(
        result, pixels, saved.matrix @ resize_matrix(size, fitted), saved.size or fitted, look
    )


def placed(
    result: Rectified, pixels: np.ndarray, matrix: np.ndarray, frame: Size, look: OutputOptions
) -> Rectified:
    """Give the result its matrix and frame. `finishing` draws it, once nothing more will change."""
    size = Size.of(pixels)
    return replace(result, input_size=size, matrix=rescaled(matrix), size=frame, fill=look.fill)


def scaled(result: Rectified, scale: Scale) -> Rectified:
    matrix, frame = result.placement
    if scale == "auto":
        assert result.input_size is not None
        scale = _detail_scale(result.input_size, frame, matrix)
    scale = min(scale, MOST_PIXELS)  # which is still too much, but no longer overflows
    return resized(result, Size(*(max(round(side * scale), 1) for side in frame)))


def resized(result: Rectified, size: Size) -> Rectified:
    """Stretch the result's frame to `size`."""
    matrix, frame = result.placement
    if math.prod(size) > MOST_PIXELS:
        limit = f"the limit of {MOST_PIXELS // 10**6} megapixels"
        raise InputError(f"the output would pass {limit}; lower the scale or the dpi")
    if size == frame:
        return result
    matrix = rescaled(resize_matrix(frame, size) @ matrix)
    return replace(result, matrix=matrix, size=size, was_straight=False)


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
