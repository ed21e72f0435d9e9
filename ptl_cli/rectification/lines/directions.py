"""Choosing a plane's two directions among the families of lines, and fitting them exactly."""

import math
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np

from ptl_cli.geometry.camera import Camera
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
_FIRM = 0.003  # the doubt of a ruled line or a row; a letter's stem has more
_STEM_ERROR = math.radians(1)
STRAIGHT = math.radians(0.12)  # two pixels in a thousand


class Directions(NamedTuple):
    plane: Plane
    lines: list[Segments]  # the level ones and the upright ones
    confidence: float  # the share of all edges that run in those directions

    @property
    def is_straight(self) -> bool:
        return all(np.abs(self.plane.angles(axis)).max() < STRAIGHT for axis in (0, 1))

    @property
    def is_frontal(self) -> bool:
        """Whether it is at most turned, as a scan is."""
        return all(np.ptp(self.plane.angles(axis)) < STRAIGHT for axis in (0, 1))


def find_directions(grey: np.ndarray, camera: Camera, is_paper: bool) -> Directions | None:
    """On paper one family is enough, such as rows of handwriting."""
    segments = rough_segments(grey)
    families, total = find_families(segments, math.hypot(*camera.size)), segments.weight.sum()
    pairs = [(_merit(pair, camera), pair) for pair in combinations(families, 2)]
    merit, chosen = max(pairs, key=lambda scored: scored[0], default=(0, ()))
    if (
        merit > _LEAST_SHARE * total
        and min(one.significance for one in chosen) > _LEAST_SIGNIFICANCE
    ):
        plane = Plane.between(np.array([one.point for one in chosen]), _centre(chosen), camera)
    elif is_paper and families and _is_enough_alone(families[0], total):
        chosen = (families[0],)
        plane = Plane.square_to(families[0].point, _centre(chosen), camera)
    else:
        return None

    subject = np.concatenate([one.members.middles for one in chosen])
    for _ in range(2):
        plane, lines = _refined(grey, plane, subject)
        firm = [found.weight[found.doubt < _FIRM].sum() / min(camera.size) for found in lines]
        sure = int(np.argmax(firm))
        # A scan's rows are parallel, and they tell its angle better than its stems, which may lean.
        spreads = [np.ptp(plane.angles(axis)) for axis in (sure, 1 - sure)]
        is_scan = spreads[0] < STRAIGHT and spreads[1] < _STEM_ERROR and min(firm) < 1
        if is_scan or (len(chosen) == 1 and min(firm) < 1):
            plane = Plane.square_to(plane.points[sure], plane.centre, camera)
    if len(chosen) == 2 and min(_clear_length(found) for found in lines) < 0.3 * max(camera.size):
        if not is_paper:
            return None
    return Directions(plane, lines, float(sum(one.support for one in chosen) / total))


def _clear_length(lines: Segments) -> float:
    return lines.weight[lines.doubt < 0.02].sum()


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
    return math.sqrt(support) / (1 + (camera.skew(points.T) / _USUAL_SKEW) ** 2)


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
