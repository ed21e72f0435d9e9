"""Straight pieces of edge: rough ones, in any direction."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size, project, resize_matrix
from ptl_cli.geometry.straight import frame_sides

_ROUGH_AREA = 600_000
_SHORTEST = 7  # pixels, at the size where a segment is found


class Segments(NamedTuple):
    ends: np.ndarray  # (n, 2, 2)
    doubt: np.ndarray  # of each one's direction, in radians
    weight: np.ndarray  # as evidence

    @property
    def middles(self) -> np.ndarray:
        return self.ends.mean(axis=1)

    def length(self, most_doubt: float) -> float:
        return float(self.weight[self.doubt < most_doubt].sum())

    def select(self, chosen: np.ndarray | slice) -> Self:
        return type(self)(*(part[chosen] for part in self))

    def through(self, matrix: np.ndarray) -> Self:
        return self._replace(ends=project(matrix, self.ends.reshape(-1, 2)).reshape(-1, 2, 2))

    @classmethod
    def joined(cls, groups: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*groups, strict=True)))


def rough_segments(grey: np.ndarray) -> Segments:
    """At every size down to a thumbnail, since a row of text is a line only once it blurs."""
    size, detector = Size.of(grey), cv2.createLineSegmentDetector(cv2.LSD_REFINE_STD, 1)
    first = min(math.sqrt(_ROUGH_AREA / grey.size), 1)
    level, groups = grey, []
    for halvings in range(5):
        smaller = Size(*(max(round(side * first / 2**halvings), 1) for side in size))
        if halvings and min(smaller) < 24:
            break
        level = cv2.resize(level, smaller, interpolation=cv2.INTER_AREA)
        found = detector.detect(_heightened(level))[0]
        ends = np.empty((0, 2, 2)) if found is None else found.reshape(-1, 2, 2).astype(float)
        lengths = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
        # Borders and letterboxes run along the frame, and say nothing about the scene.
        sides = frame_sides(smaller)
        on_frame = (
            (ends @ sides[:, :2].T + sides[:, 2] < 2 + 0.01 * max(smaller)).all(axis=1).any(axis=1)
        )
        segments = Segments(ends, 0.5 / lengths + 0.006, lengths * 2 ** (halvings / 2))
        kept = segments.select((lengths >= _SHORTEST) & ~on_frame)
        groups.append(kept.through(resize_matrix(smaller, size)))
    return Segments.joined(groups)


def _heightened(grey: np.ndarray) -> np.ndarray:
    """The detector has a fixed threshold, which faint print and blurred rows would miss."""
    values = grey.astype(np.float32)
    detail = cv2.GaussianBlur(values, (5, 5), 0.7) - cv2.blur(values, (25, 25))
    return cv2.convertScaleAbs(detail, None, min(22 / (detail.std() + 1e-6), 5), 128)
