"""Scans, whose margin is one flat, light tone all the way round."""

import cv2
import numpy as np

from ptl_cli.images.colours import Colour
from ptl_cli.images.picture import has_alpha
from ptl_cli.rectification.photo import DARKEST_PAPER, FLAT_TOLERANCE, Photo

_NARROWEST_PICTURE = 0.06  # of the shorter side; rows of text have paper between them
_SOLID, _PICTURE_TONE = 230, 100  # of 255: how much of a picture is inked, and what it becomes


def paper_colour(photo: Photo) -> Colour | None:
    """For the corners of a scan that has been turned."""
    if photo.pixels.dtype != np.uint8 or has_alpha(photo.pixels):
        return None
    if _margin_tone(photo.grey) is not None:
        paper = _rim(photo.rgb)
    elif photo.surround().is_paper:
        paper = photo.rgb[::9, ::9].reshape(-1, 3)
    else:
        return None
    red, green, blue = np.median(paper, axis=0).astype(int).tolist()
    return red, green, blue


def without_pictures(grey: np.ndarray) -> np.ndarray | None:
    """A scan with all but the edges of its pictures painted over; None if it has none."""
    if (tone := _margin_tone(grey)) is None:
        return None
    inked = (cv2.absdiff(grey, np.full_like(grey, tone)) > FLAT_TOLERANCE) * np.uint8(255)
    side = int(_NARROWEST_PICTURE * min(grey.shape)) | 1
    if not (is_solid := cv2.blur(inked, (side, side)) > _SOLID).any():
        return None
    parts = cv2.bitwise_and(cv2.dilate(is_solid.view(np.uint8), np.ones((side, side))), inked)
    pictures = np.zeros(grey.shape, np.float32)
    for contour in cv2.findContours(parts, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        cv2.fillConvexPoly(pictures, cv2.convexHull(contour), 1)
    weights = cv2.GaussianBlur(cv2.erode(pictures, np.ones((9, 9), np.uint8)), (0, 0), 1.5)
    return cv2.blendLinear(np.full_like(grey, _PICTURE_TONE), grey, weights, 1 - weights)


def _margin_tone(grey: np.ndarray) -> int | None:
    tone = int(np.median(rim := _rim(grey)))
    is_flat = (np.abs(rim.astype(int) - tone) <= FLAT_TOLERANCE).mean() > 0.9
    return tone if is_flat and tone > DARKEST_PAPER else None


def _rim(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
