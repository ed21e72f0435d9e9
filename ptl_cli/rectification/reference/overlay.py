"""Two images in one working frame, with their lighting taken out, so that they can be compared.

The frame is the reference's, cut to the overlap and squeezed along any direction in which the
image has less detail. Both are therefore blurred alike, whatever their zoom and tilt.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size, affine, frame_corners, local_affine
from ptl_cli.geometry.polygons import area, clipped
from ptl_cli.rectification.reference.prepared import Prepared

_SMALLEST_AREA = 64  # working pixels
_MOST_ZOOM = 1.4  # of the image: a little spares the reference a resampling
_BLUR = 0.65
_WINDOW = (11, 11)  # over which brightness and contrast are taken out

# glibc keeps freed memory for reuse only up to the size of the largest block that was freed so far.
# Without this one, a fit spends a fifth of its time faulting its arrays' pages in again.
np.empty(30 * 2**20, np.uint8)


class Pair(NamedTuple):
    image: Prepared
    reference: Prepared


class NoOverlap(Exception):
    """The matrix leaves nothing to compare."""


@dataclass(frozen=True)
class Frame:
    from_reference: np.ndarray  # affine
    size: Size
    corners: np.ndarray  # of the overlap, in the reference's pixels
    area: float  # of the overlap, in working pixels


def working_frame(
    pair: Pair,
    image_from_reference: np.ndarray,
    most_area: float = math.inf,
    focus: np.ndarray | None = None,
) -> Frame:
    """`focus` is a polygon in the reference, to which the frame is cut too."""
    if not np.isfinite(image_from_reference).all() or np.linalg.det(image_from_reference) <= 0:
        raise NoOverlap  # or none but a mirrored one
    polygon = frame_corners(pair.reference.size) if focus is None else focus
    corners = clipped(polygon, pair.image.size, image_from_reference)
    full_area = area(corners)
    if full_area < _SMALLEST_AREA:
        raise NoOverlap
    _, zooms, axes = np.linalg.svd(local_affine(image_from_reference, corners.mean(axis=0)))
    finer, coarser = np.minimum(
        zooms * _MOST_ZOOM / 2**pair.image.finest, 0.5**pair.reference.finest
    )
    if full_area * finer * coarser > most_area:  # give up the finer direction's detail first
        coarser = min(coarser, math.sqrt(most_area / full_area))
        finer = most_area / full_area / coarser
    linear = np.eye(2) * finer if math.isclose(finer, coarser) else axes.T * (finer, coarser) @ axes
    placed, working_area = corners @ linear.T, full_area * finer * coarser
    low = np.ceil(placed.min(axis=0))
    size = Size(*(np.floor(placed.max(axis=0)) - low + 1).astype(int).tolist())
    is_large = working_area >= _SMALLEST_AREA and min(size) >= 5
    if not is_large or working_area <= math.prod(size) / 50:  # a sliver
        raise NoOverlap
    return Frame(affine(linear, -low), size, corners, working_area)


class Overlay:
    """`image` and `reference` have local mean 0 and variance up to 1, and are 0 where not `valid`.

    Detail fainter than `faintest`, as a share of an image's contrast, is not stretched that far.
    """

    def __init__(
        self, pair: Pair, image_from_reference: np.ndarray, frame: Frame, faintest: float
    ) -> None:
        from_image = frame.from_reference @ np.linalg.inv(image_from_reference)
        zoom = frame.from_reference[:2, :2]
        image_zoom = zoom @ np.linalg.inv(local_affine(image_from_reference, frame.corners.mean(0)))
        image, in_image = pair.image.render(from_image, frame.size, image_zoom)
        reference, in_reference = pair.reference.render(frame.from_reference, frame.size, zoom)
        # Blurring drags in what lies outside, so a rim goes too; but a digit cannot spare much.
        rim = np.ones((3, 3) if min(frame.size) < 64 else (5, 5), np.uint8)
        self.valid = (cv2.erode(cv2.min(in_image, in_reference), rim) == 255).astype(np.float32)
        if cv2.countNonZero(self.valid) < _SMALLEST_AREA / 2:
            raise NoOverlap
        self._share = self.valid / np.maximum(local_mean(self.valid), np.float32(1e-3))
        self._grey, self._floor = reference, faintest * pair.reference.contrast
        self.image = self._normalised(image, faintest * pair.image.contrast)
        self.reference = self._normalised(reference, self._floor)

    def change_with_gamma(self) -> np.ndarray:
        """What a steeper tone curve does to `reference`: mostly, it moves edges."""
        steeper = self._grey * cv2.sqrt(cv2.sqrt(self._grey))
        return self._normalised(steeper, self._floor) - self.reference

    def _normalised(self, grey: np.ndarray, floor: float) -> np.ndarray:
        detail = cv2.GaussianBlur(grey, (5, 5), _BLUR)
        detail *= self.valid
        detail -= local_mean(detail) * self._share
        variance = np.abs(local_mean(detail * detail) * self._share)
        variance += np.float32(floor**2 + 1e-12)
        return cv2.divide(detail, cv2.sqrt(variance), detail)


def local_mean(values: np.ndarray) -> np.ndarray:
    return cv2.blur(values, _WINDOW, borderType=cv2.BORDER_CONSTANT)
