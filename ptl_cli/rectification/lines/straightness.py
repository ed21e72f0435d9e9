"""Whether a picture's lines are straight already, or only turned, as in a scan."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from ptl_cli.rectification.lines.chains import level_segments
from ptl_cli.rectification.lines.plane import Plane
from ptl_cli.rectification.lines.segments import Segments
from ptl_cli.rectification.lines.vanishing import misses, towards

STRAIGHT = math.radians(0.12)  # two pixels in a thousand
FIRM, CLEAR = 0.003, 0.02  # the doubt of a ruled line or a row, and of a letter's stem
_ONE_LINE = 3  # times its length, since it is found at each squeeze
_MOST = 0.85  # of a direction's lines
_STEM_ERROR = math.radians(2)


def ruled_axes(grey: np.ndarray) -> Iterator[bool]:
    """For each axis in turn, whether long lines run exactly along it, and few nearly so."""
    for is_upright in (False, True):
        image = cv2.transpose(grey) if is_upright else grey
        found = level_segments(image, np.full_like(image, 255))
        firm = found.select(found.doubt < FIRM)
        yield firm.weight.sum() > image.shape[1] and share_on_axis(firm, 0, slack=0) > 0.75


def share_on_axis(lines: Segments, axis: int, slack: float = 2) -> float:
    is_on = np.abs(misses(np.eye(3)[axis], lines)) < STRAIGHT + slack * lines.doubt
    return lines.weight[is_on].sum() / max(lines.weight.sum(), 1)


def without_doubtful(plane: Plane, lines: list[Segments], is_lone: bool, is_paper: bool) -> Plane:
    """By its firmer direction alone, if the other's lines may be italics, a drawing, or too few."""
    firm = [found.select(found.doubt < FIRM) for found in lines]
    for axis in (0, 1):
        if is_paper and len(lines[1 - axis].ends) and _is_drawing(plane, lines, axis):
            return _only_turned(plane, plane.points[1 - axis], lines[1 - axis])
    sure, side = int(np.argmax([one.weight.sum() for one in firm])), min(plane.camera.size)
    rows, point = firm[sure], plane.points[sure]
    if not len(rows.ends):
        return Plane.square_to(point, plane.centre, plane.camera) if is_lone else plane
    ruled = firm[1 - sure].weight.sum()
    is_ruled = ruled > max(_ONE_LINE * side, rows.weight.sum() / 8 * is_paper)
    if is_ruled and ruled > 6 * _ONE_LINE * side:  # a grid, and no drawing
        return plane
    # A few rows close together cannot show whether they converge.
    is_band = is_paper and not is_ruled and _extent(rows, 1 - sure) < side / 10
    is_band = is_band and lines[1 - sure].length(CLEAR) < 3 * side
    if is_band or _convergence(point, rows) < 2 * STRAIGHT:
        if not _leans(plane, lines[1 - sure], 1 - sure, is_ruled, is_paper):
            return _only_turned(plane, point, rows)
    elif is_lone and not is_ruled:
        return Plane.square_to(point, plane.centre, plane.camera)
    return plane


def _only_turned(plane: Plane, point: np.ndarray, rows: Segments) -> Plane:
    middle = np.average(rows.middles, axis=0, weights=rows.weight)
    parallel = np.append(towards(point, middle[None])[0], 0)
    return Plane.square_to(parallel, plane.centre, plane.camera)


def _is_drawing(plane: Plane, lines: list[Segments], axis: int) -> bool:
    """Whether that direction is only two strokes, across parallel rows, as no camera sees them."""
    own, other = (_convergence(plane.points[one], lines[one]) for one in (axis, 1 - axis))
    if not other < _STEM_ERROR < min(own, plane.camera.skew(plane.points.T)):
        return False
    slants, weights = (
        towards(plane.points[axis], lines[axis].middles)[:, 1 - axis],
        lines[axis].weight,
    )
    first, second = np.quantile(slants, [1 - _MOST, _MOST], weights=weights, method="inverted_cdf")
    gaps = np.minimum(np.abs(slants - first), np.abs(slants - second))
    return bool(np.average(gaps < (second - first) / 10, weights=weights) > _MOST)


def _leans(plane: Plane, lines: Segments, axis: int, is_ruled: bool, is_paper: bool) -> bool:
    """Parallel rows are most likely a scan's, so it takes much to show that it is not square."""
    side, convergence = min(plane.camera.size), _convergence(plane.points[axis], lines)
    if is_ruled and is_paper and _extent(lines, 1 - axis) < side / 10:  # is its one line square?
        level, upright = towards(plane.points, np.median(lines.middles, axis=0)[None])[:, 0]
        if abs(level @ upright) < 2 * STRAIGHT:
            return False
    if is_ruled and (not is_paper or convergence < _STEM_ERROR):
        return True
    if convergence < _STEM_ERROR or lines.length(CLEAR) < (3 if is_paper else 1) * side:
        return False
    is_as_camera_sees = plane.camera.skew(plane.points.T) < _STEM_ERROR
    return not is_paper or bool(is_as_camera_sees and _extent(lines, axis) > side / 4)


def _extent(lines: Segments, axis: int) -> float:
    return float(np.ptp(np.quantile(lines.ends[..., axis], [0.1, 0.9])))


def _convergence(point: np.ndarray, lines: Segments) -> float:
    """The angle between the outermost of the lines."""
    directions = towards(point, lines.middles)
    return float(np.linalg.norm(np.ptp(directions, axis=0))) if len(directions) else 0.0
