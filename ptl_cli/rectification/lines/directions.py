"""A plane's two directions, fitted exactly."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from ptl_cli.geometry.camera import Camera
from ptl_cli.geometry.straight import sides_of
from ptl_cli.images.warp import warp_image
from ptl_cli.rectification.lines.chains import level_segments
from ptl_cli.rectification.lines.choice import centre_of, choose_families, could_be_plane
from ptl_cli.rectification.lines.plane import Plane
from ptl_cli.rectification.lines.segments import Segments, rough_segments
from ptl_cli.rectification.lines.straightness import (
    CLEAR,
    STRAIGHT,
    share_on_axis,
    without_doubtful,
)
from ptl_cli.rectification.lines.vanishing import misses, refit

_FIT_PIXELS = 2_000_000
_LEAST_DOUBT = 0.001  # real lines are never exactly parallel, however long
_TRANSPOSE = np.eye(3)[[1, 0, 2]]
_SETTLED, _ONE_TURN, _ALONG = math.radians(0.4), math.radians(0.8), math.radians(3)
_LEAST_LENGTH = 450  # pixels of exact lines; the furniture in a small photo has about that


class Directions(NamedTuple):
    plane: Plane
    lines: list[Segments]  # the level ones and the upright ones
    confidence: float  # the share of all edges that run in those directions

    @property
    def is_straight(self) -> bool:
        """Whether each direction is on its axis, or its lines are too rough to say otherwise."""
        return all(
            np.abs(self.plane.angles(axis)).max() < STRAIGHT or share_on_axis(lines, axis) > 0.9
            for axis, lines in enumerate(self.lines)
        )

    @property
    def is_only_turned(self) -> bool:
        return bool(np.ptp([self.plane.angles(0), -self.plane.angles(1)]) < _ONE_TURN)

    def around(self, corners: np.ndarray) -> np.ndarray:
        """Each direction's length of lines outside a quadrilateral that lies along them; or 0."""
        own = Segments(np.stack([corners, np.roll(corners, -1, axis=0)], axis=1), *np.zeros((2, 4)))
        is_along = np.abs([misses(point, own) for point in self.plane.points]).min(axis=0) < _ALONG
        sides, margin = sides_of(corners), 0.02 * max(self.plane.camera.size)
        depths = [(one.middles @ sides[:, :2].T + sides[:, 2]).min(axis=1) for one in self.lines]
        lengths = [
            one.weight @ (depth < -margin) for one, depth in zip(self.lines, depths, strict=True)
        ]
        return np.array(lengths) * (is_along.sum() >= 3)


def find_directions(grey: np.ndarray, camera: Camera, is_paper: bool) -> Directions | None:
    segments = rough_segments(grey)
    if not (chosen := choose_families(segments, camera, is_paper)):
        return None
    points, centre, is_lone = (
        np.array([one.point for one in chosen]),
        centre_of(chosen),
        len(chosen) == 1,
    )
    plane = (
        Plane.square_to(points[0], centre, camera)
        if is_lone
        else Plane.between(points, centre, camera)
    )
    if not could_be_plane(plane.points, centre, camera):
        return None
    subject = np.concatenate([one.members.middles for one in chosen])
    for _ in range(3):
        before = [plane.angles(axis) for axis in (0, 1)]
        plane, lines = _refined(grey, plane, subject)
        plane = without_doubtful(plane, lines, is_lone, is_paper)
        if not could_be_plane(plane.points, centre, camera):
            return None
        if np.abs(np.subtract(before, [plane.angles(axis) for axis in (0, 1)])).max() < _SETTLED:
            break
    if not _are_enough(lines, max(camera.size), is_paper):
        return None
    support = sum(one.support for one in chosen)
    return Directions(plane, lines, float(support / segments.weight.sum()))


def _are_enough(lines: list[Segments], side: int, is_paper: bool) -> bool:
    shorter, longer = sorted(found.length(CLEAR) for found in lines)
    if is_paper and longer > 2 * _LEAST_LENGTH:
        return True
    return shorter > 0.3 * side and math.sqrt(shorter * longer) > max(side, _LEAST_LENGTH)


def _refined(grey: np.ndarray, plane: Plane, subject: np.ndarray) -> tuple[Plane, list[Segments]]:
    """Measured in the straightened picture, where no edge's angle to the pixel grid can bias it."""
    matrix, size = plane.framed(_FIT_PIXELS, subject)
    straight = warp_image(grey[..., None], matrix, size)[..., 0]
    valid = cv2.warpPerspective(np.full_like(grey, 255), matrix, size)
    back, points, lines = np.linalg.inv(matrix), [], []
    for _ in range(2):
        found = level_segments(straight, valid)
        found = found._replace(doubt=np.hypot(found.doubt, _LEAST_DOUBT))
        point = refit(np.array([1.0, 0, 0]), found, math.hypot(*size))
        points.append(back @ point)
        lines.append(found.select(np.abs(misses(point, found)) < 2 * found.doubt).through(back))
        straight, valid, back = cv2.transpose(straight), cv2.transpose(valid), back @ _TRANSPOSE
    return Plane.between(np.array(points), plane.centre, plane.camera), lines
