"""From what was found in a photo to a matrix, and the frame that the result fills."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ptl_cli.geometry.homography import (
    Size,
    frame_corners,
    pixels_from_unit,
    project,
    quadrilateral_from_unit,
)
from ptl_cli.geometry.straight import frame_sides
from ptl_cli.images.colours import Colour
from ptl_cli.images.formats import MOST_PIXELS
from ptl_cli.rectification.corners import rectangle_from_corners
from ptl_cli.rectification.lines.directions import Directions
from ptl_cli.rectification.lines.plane import Plane
from ptl_cli.rectification.lines.segments import Segments
from ptl_cli.rectification.lines.straightness import STRAIGHT
from ptl_cli.rectification.lines.verticals import Verticals
from ptl_cli.rectification.page.outline import Outline
from ptl_cli.rectification.photo import Photo
from ptl_cli.rectification.result import Method, Rectified
from ptl_cli.rectification.scans import paper_colour

_LARGEST_PLANE, _LARGEST_PAGE = 2, 20  # times the input's area


class Found(NamedTuple):
    result: Rectified  # not drawn yet
    matrix: np.ndarray
    frame: Size
    paper: Colour | None = None  # for the corners of a scan that has been turned


def unchanged(photo: Photo, method: Method) -> Found:
    return Found(Rectified(method, was_straight=True), np.eye(3), photo.camera.size)


def by_outline(photo: Photo, outline: Outline, aspect: str | float | None) -> Found | None:
    size, corners = photo.camera.size, outline.corners
    result = Rectified("page", confidence=outline.confidence, corners=corners)
    if aspect is None and _is_warped_frame(photo, corners):
        return Found(
            result, pixels_from_unit(size) @ np.linalg.inv(quadrilateral_from_unit(corners)), size
        )
    matrix, frame = rectangle_from_corners(corners, photo.camera, aspect, outline.doubt)
    is_edge_on = aspect is None and math.prod(frame) > _LARGEST_PAGE * math.prod(size)
    return None if is_edge_on else Found(result, matrix, frame)


def by_lines(photo: Photo, directions: Directions) -> Found:
    if directions.is_straight:
        return unchanged(photo, "lines")
    result = Rectified("lines", confidence=directions.confidence)
    return _facing(photo, directions.plane, directions.lines, result)


def by_verticals(photo: Photo, verticals: Verticals) -> Found:
    plane = verticals.plane(photo.small_camera)
    if np.abs(plane.angles(1)).max() < STRAIGHT:
        return unchanged(photo, "verticals")
    no_level_lines = verticals.lines.select(slice(0))
    result = Rectified("verticals", confidence=verticals.confidence)
    return _facing(photo, plane, [no_level_lines, verticals.lines], result)


def _facing(photo: Photo, plane: Plane, segments: list[Segments], result: Rectified) -> Found:
    """View a plane that was found in the photo's small copy from straight ahead."""
    to_full = photo.full_from_small
    lines = tuple(found.through(to_full).ends for found in segments)
    centre = project(to_full, plane.centre[None])[0]
    plane = replace(plane, points=plane.points @ to_full.T, centre=centre, camera=photo.camera)
    most_pixels = min(_LARGEST_PLANE * math.prod(photo.camera.size), 0.99 * MOST_PIXELS)
    matrix, frame = plane.framed(most_pixels, np.concatenate(lines).reshape(-1, 2))
    return Found(replace(result, lines=lines), matrix, frame, paper_colour(photo))


def _is_warped_frame(photo: Photo, corners: np.ndarray) -> bool:
    """Whether software warped an image inside its own frame, which so has its proportions."""
    size = photo.camera.size
    if np.abs((corners - frame_corners(size)) / size).max() > 0.45:
        return False
    gaps = (frame_sides(size) @ np.column_stack([corners, np.ones(4)]).T).min(axis=1)
    is_pushed_inside = gaps.min() > -1 and 1 <= (gaps < 1).sum() <= 3  # all four is a fitted canvas
    is_no_photo = photo.camera.skew(quadrilateral_from_unit(corners)[:, :2]) > math.radians(1)
    return bool(is_pushed_inside or is_no_photo) and photo.surround(corners).is_one_colour
