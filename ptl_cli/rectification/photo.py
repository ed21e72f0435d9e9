"""An image made ready for finding its outline and its lines."""

import math
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from ptl_cli.geometry.camera import Camera
from ptl_cli.geometry.homography import Size, affine
from ptl_cli.images.picture import has_alpha, to_depth, to_unit, with_channels

_WORKING_AREA = 2_200_000
FLAT_TOLERANCE = 5  # of 255: what JPEG and a scanner's noise leave of one flat colour
DARKEST_PAPER = 210


class Surround(NamedTuple):
    """Scanners and software leave one flat tone, which a camera does not."""

    is_one_colour: bool
    is_paper: bool
    has_marks: bool


class Photo:
    def __init__(self, pixels: np.ndarray, focal_length: float | None = None) -> None:
        """From (H, W, C) pixels, and the focal length in 35 mm terms if it is known."""
        self.pixels, self.camera = pixels, Camera(Size.of(pixels), focal_length)
        self.shrink = min(
            math.ceil(math.sqrt(pixels[..., 0].size / _WORKING_AREA)), *pixels.shape[:2]
        )
        self.full_from_small = affine(float(self.shrink), (self.shrink - 1) / 2)
        self.rgb = _as_rgb(_shrunk(pixels, self.shrink))
        self.small_camera = Camera(Size.of(self.rgb), focal_length)

    @cached_property
    def grey(self) -> np.ndarray:
        grey = cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)
        # In pure black and white, a slanted line is a staircase, whose steps are exactly level.
        is_bilevel = len(np.unique(self.pixels[::17, ::13])) == 2
        return cv2.GaussianBlur(grey, (0, 0), 4 / self.shrink) if is_bilevel else grey

    def surround(self, outline: np.ndarray | None = None) -> Surround:
        """Of an `outline` in the full image; without one, the whole picture."""
        counted = np.ones_like(self.grey)
        if outline is not None:
            cv2.fillConvexPoly(counted, np.rint(outline / self.shrink).astype(np.int32), 0)
            counted = cv2.erode(counted, np.ones((9, 9)))
        counts = cv2.calcHist([self.grey], [0], counted, [256], [0, 256]).ravel()
        shares, tone = counts / max(counts.sum(), 1), int(counts.argmax())
        differences = np.abs(np.arange(256) - tone)
        flat = shares[differences <= FLAT_TOLERANCE].sum()
        has_marks = shares[differences > 60].sum() > 0.001
        return Surround(flat > 0.97, flat > 0.55 and tone > DARKEST_PAPER, has_marks)


def _shrunk(pixels: np.ndarray, times: int) -> np.ndarray:
    """By a whole number, which OpenCV does several times as fast as any other."""
    if times == 1:
        return pixels
    height, width = (side // times for side in pixels.shape[:2])
    whole = pixels[: height * times, : width * times]
    return np.atleast_3d(cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA))


def _as_rgb(pixels: np.ndarray) -> np.ndarray:
    if has_alpha(pixels):
        colour, alpha = np.split(to_unit(pixels), [-1], axis=2)
        is_dark = (colour.mean(axis=2, keepdims=True) * alpha).sum() < alpha.sum() / 2
        shown = colour * alpha + (1 - alpha) * is_dark  # on whichever ground it stands out from
    else:
        shown = pixels if pixels.dtype == np.uint8 else to_unit(pixels)
    if pixels.dtype != np.uint8:  # which often use a small part of their range
        shown = shown / max(shown.max(), 1e-30)
    return with_channels(to_depth(shown, np.uint8), 3)
