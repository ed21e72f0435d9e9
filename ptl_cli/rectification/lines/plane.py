"""The view that makes two families of lines level and upright, and the frame that shows it."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ptl_cli.geometry.camera import Camera
from ptl_cli.geometry.homography import (
    UNIT_SQUARE,
    Size,
    affine,
    frame_corners,
    local_affine,
    project,
)
from ptl_cli.geometry.polygons import within
from ptl_cli.rectification.lines.vanishing import towards

# In multiples of the distance to the lines' centre: all of the first is kept, none past the second.
_NEAR, _FARTHEST = 1.4, 3
_MARGIN = 0.15  # around the lines
_LONGEST_SIDE = 30_000
_DOUBT = 0.01  # of the right angle between the two directions


@dataclass(frozen=True, eq=False)
class Plane:
    # (2, 3): where its level lines vanish, to the right, and its upright ones, below.
    points: np.ndarray
    centre: np.ndarray  # of those lines, in pixels
    camera: Camera

    @classmethod
    def between(cls, points: np.ndarray, centre: np.ndarray, camera: Camera) -> Self:
        """The flatter direction becomes the level one, so nothing is turned or mirrored."""
        directions = towards(points, centre[None])[:, 0]
        order = np.argsort(-np.abs(directions[:, 0]))
        signs = np.where(np.diag(directions[order]) < 0, -1, 1)
        return cls(points[order] * signs[:, None], centre, camera)

    @classmethod
    def square_to(cls, point: np.ndarray, centre: np.ndarray, camera: Camera) -> Self:
        """From one direction alone: the other crosses it at a right angle, at the centre."""
        along = towards(point, centre[None])[0]
        other = camera.perpendicular(point, np.append(along, -along @ centre))
        return cls.between(np.array([point, other]), centre, camera)

    def matrix(self) -> np.ndarray:
        """From pixels to the plane, in true proportions, keeping the centre's detail."""
        axes = self.points.T / self.camera.lengths(self.points.T, _DOUBT)
        to_plane = np.linalg.inv(np.column_stack([axes, np.append(self.centre, 1)]))
        most, least = np.linalg.svdvals(local_affine(to_plane, self.centre))
        return affine(1 / max(least, most / 2)) @ to_plane

    def framed(self, most_pixels: float, subject: np.ndarray) -> tuple[np.ndarray, Size]:
        """The matrix and size of the picture, except where it stretches far off the `subject`.

        That is (n, 2) points on the plane. What stretches is sky or floor, near the horizon.
        """
        matrix = self.matrix()
        near, far = (self._bounds(matrix, distance) for distance in (_NEAR, _FARTHEST))
        shown = np.vstack([project(matrix, subject), np.zeros(2)])
        ends = np.nanquantile(shown, [0.005, 0.995], axis=0)
        padded = ends + np.outer([-_MARGIN, _MARGIN], ends[1] - ends[0])
        low = np.maximum(np.minimum(near[0], padded[0]), far[0])
        span = np.minimum(np.maximum(near[1], padded[1]), far[1]) - low
        scale = min(1, math.sqrt(most_pixels / span.prod()), _LONGEST_SIDE / span.max())
        size = Size(*np.maximum(np.rint(span * scale), 1).astype(int).tolist())
        return affine(scale, -low * scale - 0.5) @ matrix, size

    def angles(self, axis: int) -> np.ndarray:
        """By which that direction misses its axis at the centre, and at four points around it."""
        places = self.centre + np.vstack([np.zeros(2), UNIT_SQUARE - 0.5]) * self.camera.size / 2
        return np.arcsin(towards(self.points[axis], places)[:, 1 - axis])

    def _bounds(self, matrix: np.ndarray, distance: float) -> np.ndarray:
        # w is 1 at the centre, and falls to 0 at the horizon.
        nearer = within(frame_corners(self.camera.size), matrix[2:] - [0, 0, 1 / distance])
        return np.quantile(project(matrix, nearer), [0, 1], axis=0)
