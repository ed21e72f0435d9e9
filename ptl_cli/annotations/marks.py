"""One object's label, whatever file it came from, and how it moves."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size, rotation
from ptl_cli.geometry.shapes import Move, bounds, box_corners, with_four_corners
from ptl_cli.images.warp import warp_mask

_TIGHT = 1.5  # pixels by which a box that was made from its outline may miss it


class Bitmap(NamedTuple):
    """The pixels of one object, cropped to their bounds."""

    left: int
    top: int
    pixels: np.ndarray  # (H, W) zeros and ones

    @classmethod
    def cropped(cls, pixels: np.ndarray, left: int = 0, top: int = 0) -> "Bitmap | None":
        """Crop `pixels`, whose first is at (left, top) in the image. None if they are all zero."""
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(pixels))
        return (
            cls(left + x, top + y, pixels[y : y + height, x : x + width].copy()) if width else None
        )

    @property
    def box(self) -> np.ndarray:
        height, width = self.pixels.shape
        return np.array([self.left, self.top, self.left + width, self.top + height], float)

    def outlines(self) -> list[np.ndarray]:
        contours, _ = cv2.findContours(self.pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        return [contour[:, 0] + self.box[:2] + 0.5 for contour in contours]

    def moved(self, move: Move) -> "Bitmap | None":
        """The warped pixels, or None if too few are left. Only the object's window is warped."""
        if (window := replace(move, min_visible=0).box(self.box)) is None:
            return None
        low, high = np.floor(window[:2]).astype(int), np.ceil(window[2:]).astype(int)
        matrix = _shift(-low) @ move.matrix @ _shift(self.box[:2])
        size = Size(*np.maximum(high - low, 1).tolist())
        warped = warp_mask(self.pixels[..., None], matrix, size)[..., 0]
        is_inside = move.points(np.argwhere(self.pixels)[:, ::-1] + self.box[:2] + 0.5)[1]
        is_enough = move.is_enough(is_inside.mean(), int(np.count_nonzero(warped)))
        return Bitmap.cropped(warped, *low.tolist()) if is_enough else None


@dataclass(frozen=True)
class Mark:
    """The shapes of one object, in pixels that count from the image's top left edge."""

    category: object
    box: np.ndarray | None = None  # left, top, right, bottom
    polygons: list[np.ndarray] = field(default_factory=list)
    keypoints: np.ndarray | None = None  # rows of x, y and a visibility, which is 0 for none
    lines: list[np.ndarray] = field(default_factory=list)  # open ones
    bitmap: Bitmap | None = None
    is_oriented_box: bool = False  # then its one polygon keeps four corners

    def moved(self, move: Move) -> Self | None:
        """The object after the warp, or None if too little of it is left."""
        if move.is_identity:
            return self
        polygons = move.polygons(self.polygons)
        lines = [piece for line in self.lines for piece in move.polyline(line)]
        bitmap = self.bitmap and self.bitmap.moved(move)
        if (self.polygons or self.lines or self.bitmap) and not (polygons or lines or bitmap):
            return None
        box = keypoints = None
        if self.box is not None:
            # The box around a moved outline is tighter than the box around a moved box.
            before, after = _outlines(self.polygons, self.bitmap), _outlines(polygons, bitmap)
            is_tight = before and abs(bounds(before) - self.box).max() <= _TIGHT
            if (box := bounds(after) if is_tight else move.box(self.box)) is None:
                return None
        if self.keypoints is not None:
            keypoints = moved_keypoints(self.keypoints, move)
            if self.keypoints.any() and not (keypoints.any() or polygons or bitmap) and box is None:
                return None
        if self.is_oriented_box:
            polygons = [with_four_corners(polygons[0])]
        return replace(
            self, box=box, polygons=polygons, keypoints=keypoints, lines=lines, bitmap=bitmap
        )

    def points(self) -> list[np.ndarray]:
        """(n, 2) arrays of points that span everything the object covers."""
        parts = [*_outlines(self.polygons, self.bitmap), *self.lines]
        if self.box is not None:
            parts.append(self.box.reshape(2, 2))
        if self.keypoints is not None:
            parts.append(self.keypoints[self.keypoints[:, 2] > 0, :2])
        return parts


def moved_keypoints(keypoints: np.ndarray, move: Move) -> np.ndarray:
    """Move rows of x, y and visibility. Those that are absent or leave the frame become zeros."""
    points, is_inside = move.points(keypoints[:, :2])
    is_seen = is_inside & (keypoints[:, 2] > 0)
    return np.where(is_seen[:, None], np.c_[points.clip(0, move.target), keypoints[:, 2]], 0)


def turned_box(box: np.ndarray, degrees: float) -> np.ndarray:
    """The corners of a box that is turned clockwise about its centre, as CVAT's `rotation` is."""
    centre = (box[:2] + box[2:]) / 2
    return (box_corners(box) - centre) @ rotation(np.radians(degrees)).T + centre


def finite(values: object) -> np.ndarray:
    """Coordinates as an array of floats. Raises ValueError for anything else, NaN included."""
    numbers = np.array(values, float)
    if not np.isfinite(numbers).all():
        raise ValueError("a coordinate is not a number")
    return numbers


def _outlines(polygons: list[np.ndarray], bitmap: Bitmap | None) -> list[np.ndarray]:
    return [*polygons, box_corners(bitmap.box)] if bitmap else polygons


def _shift(offset: np.ndarray) -> np.ndarray:
    return np.array([[1, 0, offset[0]], [0, 1, offset[1]], [0, 0, 1]], float)
