"""Where distances are taken: images, smoothed and without their margin, as points with tangents."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median_low
from typing import Self

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.jacobian import jacobian_along
from ptl_cli.tangent.arrays import as_unit, unit_rows
from ptl_cli.tangent.motions import MOTIONS, moved
from ptl_cli.tangent.options import DEFAULT_SIZE, Derivative, DistanceOptions, tangent_names

_OVERSAMPLING = 4
_PHOTO_MARGIN = 0.1  # what enters and leaves at the edges, no tangent can explain


@dataclass(frozen=True)
class Space:
    source: Size  # of the images as they came, which sets the true proportions and the units
    frame: Size  # the working size, which they are stretched to
    smooth: float
    margin: float
    names: tuple[str, ...]  # of the tangents
    derivative: Derivative

    @classmethod
    def for_sizes(cls, sizes: Sequence[Size], options: DistanceOptions) -> Self:
        source = Size(*map(median_low, zip(*sizes, strict=True)))
        frame = limited(source, options.most_side)
        smooth, margin = options.smooth, options.margin
        if smooth is None:
            smooth = round(math.sqrt(max(frame) / DEFAULT_SIZE), 2)
        if margin is None:
            margin = _PHOTO_MARGIN if max(source) > DEFAULT_SIZE else 0
        names = tangent_names(options.tangents)
        return cls(source, frame, float(smooth), float(margin), names, options.derivative)

    @property
    def summary(self) -> str:
        margin = f", without the outer {self.margin:.0%}" if self.margin else ""
        return f"at {self.frame.width} x {self.frame.height} px, sigma {self.smooth:g}{margin}"

    def fitted(self, images: np.ndarray) -> np.ndarray:
        """(n, H, W, C) images at the working size, as opaque float32."""
        if Size.of(images[0]) == self.frame:
            return as_unit(images)
        return np.stack([resized(image, self.frame) for image in images])

    def points(self, images: np.ndarray) -> np.ndarray:
        """Fitted images as (n, C, h, w), in float64."""
        across, down = self._axes
        return down.smoothing @ _channels_first(images) @ across.smoothing.T

    def tangents(self, images: np.ndarray) -> np.ndarray:
        """(n, tangents, C, h, w): how the points change for a unit of each motion."""
        if self.derivative == "difference":
            return np.stack([self._difference(images, name) for name in self.names], axis=1)
        across, down = self._axes
        planar = _channels_first(images)
        slopes = np.empty((2, *planar.shape[:2], len(down.positions), len(across.positions)))
        np.matmul(down.smoothing @ planar, across.slope.T, out=slopes[0])
        np.matmul(down.slope @ planar, across.smoothing.T, out=slopes[1])
        tangents = np.einsum("ancyx,akyx->nkcyx", slopes, self._flows)
        if "thickness" in self.names:
            tangents[:, self.names.index("thickness")] = np.sqrt(np.square(slopes).sum(axis=0))
        return tangents

    def detailed(self, image: np.ndarray) -> np.ndarray:
        """An image that is cheap to move, but fine enough that the move's own blur is lost."""
        return resized(image, limited(Size.of(image), _OVERSAMPLING * max(self.frame)))

    def moved(self, images: np.ndarray, name: str, amount: float) -> np.ndarray:
        """Images of any size after a true motion, fitted."""
        return self.fitted(np.stack([moved(image, name, amount, self.source) for image in images]))

    def _difference(self, images: np.ndarray, name: str) -> np.ndarray:
        step = MOTIONS[name].extent / 2
        ahead, behind = (self.moved(images, name, amount) for amount in (step, -step))
        return self.points(ahead - behind) / (2 * step)

    @cached_property
    def directions(self) -> np.ndarray:
        """(tangents, 8), among a homography's parameters."""
        return np.array([MOTIONS[name].direction for name in self.names])

    @cached_property
    def _axes(self) -> list["_Axis"]:
        return [
            _Axis(pixels, side / max(self.source), self.smooth, self.margin)
            for pixels, side in zip(self.frame, self.source, strict=True)
        ]

    @cached_property
    def _flows(self) -> np.ndarray:
        """(2, tangents, h, w): where, across and down, each motion fetches a point's value from."""
        x, y = np.meshgrid(*(axis.positions for axis in self._axes))
        ones, zeros = np.ones_like(x), np.zeros_like(x)
        jacobian = np.stack([jacobian_along(x, y, ones, zeros), jacobian_along(x, y, zeros, ones)])
        return -np.einsum("kp,apyx->akyx", self.directions, jacobian)


class _Axis:
    """Filters along one axis, as matrices: on small images, far faster than a call for each.

    Positions are centred, and run from `-reach` to `reach`.
    """

    def __init__(self, pixels: int, reach: float, sigma: float, margin: float) -> None:
        step, cut = 2 * reach / pixels, min(round(margin * pixels), (pixels - 1) // 2)
        kept = slice(cut, pixels - cut)
        kernel = cv2.getGaussianKernel(2 * int(4 * sigma + 0.5) + 1, sigma)
        blur = cv2.filter2D(np.eye(pixels), -1, kernel, borderType=cv2.BORDER_REPLICATE)
        padded = np.pad(blur, ((1, 1), (0, 0)), mode="edge")
        self.smoothing = blur[kept]
        self.slope = (padded[2:] - padded[:-2])[kept] / (2 * step)
        self.positions = ((np.arange(pixels) + 0.5) * step - reach)[kept]


def limited(size: Size, most: int) -> Size:
    return Size(min(size.width, most), min(size.height, most))


def resized(image: np.ndarray, size: Size) -> np.ndarray:
    """One (H, W, C) image, `as_unit`. OpenCV averages only if no axis grows, so those go second."""
    image = unit_rows(image, size.height)
    shrunk = Size(*map(min, Size.of(image), size))
    averaged = cv2.resize(image, shrunk, interpolation=cv2.INTER_AREA)
    return np.atleast_3d(cv2.resize(averaged, size, interpolation=cv2.INTER_LINEAR))


def _channels_first(images: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(images.transpose(0, 3, 1, 2), np.float64)
