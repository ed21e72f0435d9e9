"""RootSIFT features, from an image as it is and from simulated tilts of it."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from ptl_cli.geometry.homography import (
    Size,
    affine,
    frame_corners,
    project,
    resize_matrix,
    rotation,
)
from ptl_cli.parallel import map_or_raise
from ptl_cli.rectification.reference.prepared import Prepared

_PIXELS_A_FEATURE = 160


class Features(NamedTuple):
    points: np.ndarray  # (n, 2), in the full image's pixels
    frames: np.ndarray  # (n, 2, 2): each one's own axes, in those pixels
    descriptors: np.ndarray  # (n, 128), of unit length
    pixel: float  # the size of the pixels that they were found in

    def subset(self, chosen: np.ndarray) -> "Features":
        return Features(
            self.points[chosen], self.frames[chosen], self.descriptors[chosen], self.pixel
        )


def find_features(images: Sequence[Prepared], side: int, tilts: Sequence[float]) -> list[Features]:
    """At about `side` px, seen from each of `tilts`: 1 is head-on, and 2 halves one direction."""
    # The stronger a tilt, the less it can be turned before features stop matching.
    views = [
        (tilt, angle)
        for tilt in tilts
        for angle in np.linspace(0, np.pi, 1 if tilt == 1 else round(2.5 * tilt), endpoint=False)
    ]
    scales = [min(side * math.sqrt(0.75 / math.prod(one.size)), 0.5**one.finest) for one in images]
    jobs = [
        (one, scale, *view) for one, scale in zip(images, scales, strict=True) for view in views
    ]
    # SIFT spreads poorly over threads by itself.
    found = iter(map_or_raise(lambda job: job[0].remember(job[1:], partial(_detect, *job)), jobs))
    joined = [map(np.concatenate, zip(*islice(found, len(views)), strict=True)) for _ in images]
    return [
        Features(points, frames, descriptors, 1 / scale)
        for (points, frames, descriptors), scale in zip(joined, scales, strict=True)
    ]


def _detect(
    prepared: Prepared, scale: float, tilt: float, angle: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    turn = rotation(angle) * scale
    placed = frame_corners(prepared.size) @ turn.T
    turned = affine(turn, -0.5 - placed.min(axis=0))
    size = Size(*np.maximum(np.ptp(placed, axis=0).round(), 1).astype(int).tolist())
    grey, valid = prepared.render(turned, size, turn)
    if tilt > 1:
        narrow = Size(max(round(size.width / tilt), 1), size.height)
        grey = cv2.GaussianBlur(grey, (0, 1), 0.6 * tilt)
        grey, valid = cv2.resize(grey, narrow), cv2.resize(valid, narrow)
        turned = resize_matrix(size, narrow) @ turned
    stretched = (grey - prepared.darkest) * (255 / max(prepared.contrast, 1e-12))
    sift = cv2.SIFT.create(
        grey.size // _PIXELS_A_FEATURE + 100, contrastThreshold=0.02, enable_precise_upscale=True
    )
    inner = cv2.erode(valid, np.ones((5, 5))) == 255
    keypoints, descriptors = sift.detectAndCompute(
        stretched.clip(0, 255).astype(np.uint8), inner.view(np.uint8)
    )
    if not keypoints:
        return np.empty((0, 2)), np.empty((0, 2, 2)), np.empty((0, 128), np.float32)
    from_view = np.linalg.inv(turned)
    x, y, sizes, degrees = np.array([(*one.pt, one.size, one.angle) for one in keypoints]).T
    frames = from_view[:2, :2] @ rotation(np.radians(degrees)) * sizes[:, None, None]
    roots = np.sqrt(descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1))
    return project(from_view, np.column_stack([x, y])), frames, roots
