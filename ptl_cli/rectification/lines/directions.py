"""Choosing a plane's two directions among the families of lines, and fitting them exactly."""

import math
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np

from ptl_cli.geometry.camera import Camera
from ptl_cli.geometry.straight import sides_of
from ptl_cli.geometry.warp import warp_image
from ptl_cli.rectification.lines.chains import level_segments
from ptl_cli.rectification.lines.plane import Plane
from ptl_cli.rectification.lines.segments import Segments, rough_segments
from ptl_cli.rectification.lines.vanishing import Family, find_families, misses, refit, towards

_NARROWEST = math.radians(25)  # between the two directions, in the picture
_USUAL_SKEW = math.radians(20)  # generous, for crops and for warps that no camera made
_FIT_PIXELS = 2_000_000
_LEAST_DOUBT = 0.001  # real lines are never exactly parallel, however long
_TRANSPOSE = np.eye(3)[[1, 0, 2]]
_LEAST_SHARE, _LEAST_SIGNIFICANCE = 0.1, 8  # of all segments' weight, and of the weaker family
_LONE_SHARE, _LONE_SIGNIFICANCE = 0.25, 15  # for rows on paper, with nothing across them
_FIRM, _CLEAR = 0.003, 0.02  # the doubt of a ruled line or a row, and of a letter's stem
_SETTLED = math.radians(0.4)
_ALONG = math.radians(3)
_STEM_ERROR = math.radians(2)
STRAIGHT = math.radians(0.12)  # two pixels in a thousand


class Directions(NamedTuple):
    plane: Plane
    lines: list[Segments]  # the level ones and the upright ones
    confidence: float  # the share of all edges that run in those directions

    @property
    def is_straight(self) -> bool:
        """Whether each direction is on its axis, or its lines are too rough to say otherwise."""
        return all(
            np.abs(self.plane.angles(axis)).max() < STRAIGHT or _share_on_axis(lines, axis) > 0.9
            for axis, lines in enumerate(self.lines)
        )

    @property
    def is_frontal(self) -> bool:
        """Whether it is at most turned, as a scan is."""
        return all(np.ptp(self.plane.angles(axis)) < STRAIGHT for axis in (0, 1))

    def goes_on_around(self, corners: np.ndarray) -> bool:
        """Whether a quadrilateral lies along these directions, and most of the lines outside it."""
        ends = np.stack([corners, np.roll(corners, -1, axis=0)], axis=1)
        own, sides = Segments(ends, np.zeros(4), np.zeros(4)), sides_of(corners)
        is_along = np.abs([misses(point, own) for point in self.plane.points]).min(axis=0) < _ALONG
        margin = 0.02 * max(self.plane.camera.size)
        for lines in self.lines:
            is_outside = (lines.middles @ sides[:, :2].T + sides[:, 2]).min(axis=1) < -margin
            if lines.weight[is_outside].sum() < 0.6 * lines.weight.sum():
                return False
        return bool(is_along.sum() >= 3)


def find_directions(grey: np.ndarray, camera: Camera, is_paper: bool) -> Directions | None:
    segments = rough_segments(grey)
    chosen = _chosen_families(segments, camera, is_paper)
    if not chosen:
        return None
    points, centre = np.array([one.point for one in chosen]), _centre(chosen)
    if len(chosen) == 2:
        plane = Plane.between(points, centre, camera)
    else:
        plane = Plane.square_to(points[0], centre, camera)
    subject = np.concatenate([one.members.middles for one in chosen])
    for _ in range(3):
        before = [plane.angles(axis) for axis in (0, 1)]
        plane, lines = _refined(grey, plane, subject)
        plane = _by_surer_direction(plane, lines, is_lone=len(chosen) == 1)
        if np.abs(np.subtract(before, [plane.angles(axis) for axis in (0, 1)])).max() < _SETTLED:
            break
    if not is_paper and min(_length(found, _CLEAR) for found in lines) < 0.3 * max(camera.size):
        return None
    support = sum(one.support for one in chosen)
    return Directions(plane, lines, float(support / segments.weight.sum()))


def ruled_axes(grey: np.ndarray) -> int:
    """Along how many of the two axes long lines run exactly, with few that run nearly so."""
    count = 0
    for image in (grey, cv2.transpose(grey)):
        found = level_segments(image, np.full_like(image, 255))
        firm = found.select(found.doubt < _FIRM)
        count += int(firm.weight.sum() > image.shape[1] and _share_on_axis(firm, 0, slack=0) > 0.75)
    return count


def _chosen_families(segments: Segments, camera: Camera, is_paper: bool) -> tuple[Family, ...]:
    """Two. On paper one is enough, such as rows of handwriting."""
    families, total = find_families(segments, math.hypot(*camera.size)), segments.weight.sum()
    significant = [one for one in families if one.significance > _LEAST_SIGNIFICANCE]
    pairs = [(_merit(pair, camera), pair) for pair in combinations(significant, 2)]
    merit, pair = max(pairs, key=lambda scored: scored[0], default=(0, ()))
    if merit > _LEAST_SHARE * total:
        return pair
    return tuple(one for one in significant[:1] if is_paper and _is_enough_alone(one, total))


def _by_surer_direction(plane: Plane, lines: list[Segments], is_lone: bool) -> Plane:
    """A scan's rows are parallel, and tell its angle better than its letters, which may lean."""
    firm = [_length(found, _FIRM) for found in lines]
    if min(firm) > 3 * min(plane.camera.size):
        return plane
    sure = int(np.argmax(firm))
    rows, stems = (_convergence(plane.points[axis], lines[axis]) for axis in (sure, 1 - sure))
    are_few = _length(lines[1 - sure], _CLEAR) < min(plane.camera.size)
    if is_lone or (rows < 2 * STRAIGHT and (stems < _STEM_ERROR or are_few)):
        return Plane.square_to(plane.points[sure], plane.centre, plane.camera)
    return plane


def _convergence(point: np.ndarray, lines: Segments) -> float:
    """The angle between the outermost of the lines."""
    directions = towards(point, lines.middles)
    return float(np.linalg.norm(np.ptp(directions, axis=0))) if len(directions) else 0.0


def _length(lines: Segments, most_doubt: float) -> float:
    return lines.weight[lines.doubt < most_doubt].sum()


def _share_on_axis(lines: Segments, axis: int, slack: float = 2) -> float:
    is_on = np.abs(misses(np.eye(3)[axis], lines)) < STRAIGHT + slack * lines.doubt
    return lines.weight[is_on].sum() / max(lines.weight.sum(), 1)


def _is_enough_alone(family: Family, total: float) -> bool:
    return family.support > _LONE_SHARE * total and family.significance > _LONE_SIGNIFICANCE


def _centre(families: tuple[Family, ...]) -> np.ndarray:
    means = [
        np.average(one.members.middles, axis=0, weights=one.members.weight) for one in families
    ]
    return np.mean(means, axis=0)


def _merit(pair: tuple[Family, Family], camera: Camera) -> float:
    points, centre = np.array([family.point for family in pair]), _centre(pair)
    if abs(np.linalg.det(towards(points, centre[None])[:, 0])) < math.sin(_NARROWEST):
        return 0.0
    support = math.prod(max(family.support, 0) for family in pair)
    return math.sqrt(support) / (1 + (float(camera.skew(points.T)) / _USUAL_SKEW) ** 2)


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
