"""Straightening with no reference: by a page's outline, or by the lines on a plane."""

import math
from dataclasses import replace

import numpy as np

from ptl_cli.geometry.homography import (
    Size,
    frame_corners,
    pixels_from_unit,
    project,
    quadrilateral_from_unit,
)
from ptl_cli.geometry.polygons import area
from ptl_cli.geometry.straight import frame_sides
from ptl_cli.images.read import MOST_PIXELS
from ptl_cli.rectification.corners import rectangle_from_corners
from ptl_cli.rectification.lines.directions import (
    STRAIGHT,
    Directions,
    find_directions,
    ruled_axes,
)
from ptl_cli.rectification.methods import Look, drawn
from ptl_cli.rectification.options import Search
from ptl_cli.rectification.page.outline import Outline, fit_outline
from ptl_cli.rectification.page.proposal import propose
from ptl_cli.rectification.page.silhouette import silhouette
from ptl_cli.rectification.photo import Photo
from ptl_cli.rectification.result import Rectified
from ptl_cli.rectification.threads import one_blas_thread

_SHORTEST_SIDE = 32
_LARGEST_AREA = 2  # times the input's
_MOSTLY_PAPER, _SURE = 0.7, 0.65
_NOTHING = {
    "auto": "no page and no straight lines",
    "page": "no page",
    "lines": "no straight lines",
}


def straighten(
    pixels: np.ndarray, method: Search, look: Look, focal_length: float | None = None
) -> Rectified:
    size = Size.of(pixels)
    if min(size) >= _SHORTEST_SIDE:
        with one_blas_thread():
            if result := _search(Photo(pixels, focal_length), method, look):
                return result
    why = f"found {_NOTHING[method]}" if min(size) >= _SHORTEST_SIDE else "too small to search"
    reason = f"{why}; give --corners, or a straight picture of it as --reference"
    return Rectified("lines" if method == "lines" else "page", size, reason=reason)


def _search(photo: Photo, method: Search, look: Look) -> Rectified | None:
    proposal, paper = propose(photo.rgb)
    outline = None
    if method != "lines" and (proposal := silhouette(photo.rgb) or proposal):
        outline = fit_outline(photo, proposal)
    if outline is None:
        return _without_outline(photo, method, paper > _MOSTLY_PAPER, look)
    whole = _as_part(photo, outline, look) if method == "auto" else None
    return whole or _by_outline(photo, outline, look)


def _without_outline(photo: Photo, method: Search, is_paper: bool, look: Look) -> Rectified | None:
    if (ruled := ruled_axes(photo.grey)) == 2:
        return _unchanged(photo, Rectified("lines"), look)
    is_scan = photo.surround().is_paper
    directions = find_directions(photo.grey, photo.small_camera, is_scan or is_paper)
    if directions is None:
        return _unchanged(photo, Rectified("lines"), look) if is_scan or ruled else None
    return (
        _by_lines(photo, directions, look) if method != "page" or directions.is_straight else None
    )


def _as_part(photo: Photo, outline: Outline, look: Look) -> Rectified | None:
    """The whole picture, if the outline is only a table in a scan, or a window in a wall."""
    sides = np.abs(outline.corners - np.roll(outline.corners, 1, axis=0))
    if (sides.min(axis=1) < np.maximum(STRAIGHT * sides.max(axis=1), 0.7)).all():
        # No camera is held this straight.
        return _unchanged(photo, Rectified("page", confidence=outline.confidence), look)
    surround = photo.surround(outline.corners)
    is_printed_on = surround.is_paper and surround.has_marks
    if (is_printed_on or outline.is_cut_off) and ruled_axes(photo.grey) == 2:
        return _unchanged(photo, Rectified("lines"), look)
    is_doubtful = (
        outline.confidence < _SURE and area(outline.corners) < math.prod(photo.camera.size) / 4
    )
    if not (is_printed_on or is_doubtful):
        return None
    directions = find_directions(photo.grey, photo.small_camera, is_printed_on)
    if directions is None:
        return None
    is_scan = is_printed_on and (directions.is_frontal or directions.is_straight)
    corners = outline.corners / photo.shrink
    is_whole = is_scan or (is_doubtful and directions.goes_on_around(corners))
    return _by_lines(photo, directions, look) if is_whole else None


def _by_outline(photo: Photo, outline: Outline, look: Look) -> Rectified:
    size, corners = photo.camera.size, outline.corners
    if look.aspect is None and _is_warped_frame(photo, corners):
        matrix = pixels_from_unit(size) @ np.linalg.inv(quadrilateral_from_unit(corners))
        rectangle = size
    else:
        matrix, rectangle = rectangle_from_corners(
            corners, photo.camera, look.aspect, outline.doubt
        )
    result = Rectified("page", size, confidence=outline.confidence, corners=corners)
    return drawn(result, photo.pixels, matrix, rectangle, look)


def _is_warped_frame(photo: Photo, corners: np.ndarray) -> bool:
    """Whether software warped an image inside its own frame, which so has its proportions."""
    size = photo.camera.size
    if np.abs((corners - frame_corners(size)) / size).max() > 0.45:
        return False
    gaps = (frame_sides(size) @ np.column_stack([corners, np.ones(4)]).T).min(axis=1)
    is_pushed_inside = gaps.min() > -1 and 1 <= (gaps < 1).sum() <= 3  # all four is a fitted canvas
    is_no_photo = photo.camera.skew(quadrilateral_from_unit(corners)[:, :2]) > math.radians(1)
    return bool(is_pushed_inside or is_no_photo) and photo.surround(corners).is_one_colour


def _by_lines(photo: Photo, directions: Directions, look: Look) -> Rectified:
    size, to_full = photo.camera.size, photo.full_from_small
    lines = tuple(found.through(to_full).ends for found in directions.lines)
    result = Rectified("lines", size, confidence=directions.confidence, lines=lines)
    if directions.is_straight:
        return _unchanged(photo, result, look)
    plane = directions.plane
    centre = project(to_full, plane.centre[None])[0]
    plane = replace(plane, points=plane.points @ to_full.T, centre=centre, camera=photo.camera)
    most_pixels = min(_LARGEST_AREA * math.prod(size), 0.99 * MOST_PIXELS)
    matrix, frame = plane.framed(most_pixels, np.concatenate(lines).reshape(-1, 2))
    return drawn(result, photo.pixels, matrix, frame, look)


def _unchanged(photo: Photo, result: Rectified, look: Look) -> Rectified:
    size = photo.camera.size
    return drawn(
        replace(result, input_size=size, was_straight=True), photo.pixels, np.eye(3), size, look
    )
