"""Straightening with no reference: by a page's outline, or by the lines on a plane."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ptl_cli.geometry.homography import Size, affine
from ptl_cli.geometry.polygons import area, clipped
from ptl_cli.geometry.straight import sides_of
from ptl_cli.parallel import one_blas_thread
from ptl_cli.rectification.borders import inside_borders
from ptl_cli.rectification.framing import Found, by_lines, by_outline, by_verticals, unchanged
from ptl_cli.rectification.lines.directions import Directions, find_directions
from ptl_cli.rectification.lines.straightness import STRAIGHT, ruled_axes
from ptl_cli.rectification.lines.verticals import find_verticals
from ptl_cli.rectification.methods import OutputOptions, placed
from ptl_cli.rectification.options import Search
from ptl_cli.rectification.page.network import believe
from ptl_cli.rectification.page.outline import Outline, fit_outline
from ptl_cli.rectification.page.proposal import Proposal, propose
from ptl_cli.rectification.page.silhouette import silhouette
from ptl_cli.rectification.photo import Photo
from ptl_cli.rectification.result import Rectified
from ptl_cli.rectification.scans import without_pictures

_SHORTEST_SIDE = 32
_MOSTLY_PAPER, _NEARLY_ALL, _SMALL, _TINY = 0.7, 0.95, 1 / 4, 1 / 8  # of the frame
_NOTHING = {
    "auto": "no page and no straight lines",
    "page": "no page",
    "lines": "no straight lines",
    "verticals": "no verticals",
}


class _Window(NamedTuple):
    """When a small outline is taken for a window in a wall."""

    most_confidence: float
    lines_around: float  # the least share of each direction's lines that lie outside it


_WINDOW, _WINDOW_ASIDE = _Window(0.65, 0.6), _Window(0.7, 0.3)


def straighten(
    pixels: np.ndarray, method: Search, look: OutputOptions, focal_length: float | None = None
) -> Rectified:
    size, found = Size.of(pixels), None
    if is_searched := min(size) >= _SHORTEST_SIDE:
        with one_blas_thread():
            found = _search_inside_borders(Photo(pixels, focal_length), method, look)
    if found is None:
        why = f"found {_NOTHING[method]}" if is_searched else "too small to search"
        reason = f"{why}; give --corners, or a straight picture of it as --reference"
        return Rectified("page" if method == "auto" else method, size, reason=reason)
    look = replace(look, fill=look.fill or found.paper)
    return placed(replace(found.result, input_size=size), pixels, found.matrix, found.frame, look)


def _search_inside_borders(photo: Photo, method: Search, look: OutputOptions) -> Found | None:
    """Their edges are straight whatever the picture inside is, and would pass for its own."""
    left, top, right, bottom = box = np.array(inside_borders(photo.grey)) * photo.shrink
    is_whole = (box[2:] - box[:2] == np.multiply(photo.small_camera.size, photo.shrink)).all()
    if is_whole or min(right - left, bottom - top) < _SHORTEST_SIDE or _warped_outline(photo):
        return _search(photo, method, look)
    found = _search(Photo(photo.pixels[top:bottom, left:right]), method, look)
    if found is None:
        return unchanged(photo, "lines") if all(ruled_axes(photo.grey)) else None
    result = found.result
    if result.was_straight:
        return unchanged(photo, result.method)
    corners = None if result.corners is None else result.corners + box[:2]
    result = replace(result, corners=corners, lines=tuple(ends + box[:2] for ends in result.lines))
    return found._replace(result=result, matrix=found.matrix @ affine(1.0, -box[:2]))


def _search(photo: Photo, method: Search, look: OutputOptions) -> Found | None:
    if method == "verticals":
        verticals = find_verticals(photo.grey, photo.small_camera)
        return verticals and by_verticals(photo, verticals)
    belief, outline = believe(photo.rgb), None
    if method != "lines" and (proposal := _warped_outline(photo) or propose(photo.rgb, belief)):
        outline = fit_outline(photo, proposal)
    if outline is None:
        return _without_outline(photo, method, float(belief.inside.mean()) > _MOSTLY_PAPER)
    whole = _as_part(photo, outline) if method == "auto" else None
    return whole or by_outline(photo, outline, look.aspect)


def _warped_outline(photo: Photo) -> Proposal | None:
    """A straight silhouette is only a border or a picture's edge, with perhaps a page inside."""
    exact = silhouette(photo.rgb)
    return None if exact is None or _straight_sides(exact.corners) == 4 else exact


def _without_outline(photo: Photo, method: Search, is_paper: bool) -> Found | None:
    if all(ruled_axes(photo.grey)):
        return unchanged(photo, "lines")
    is_scan = photo.surround().is_paper
    directions = _directions(photo, method, is_scan or is_paper)
    if directions is None:
        return unchanged(photo, "lines") if is_scan or any(ruled_axes(photo.grey)) else None
    return by_lines(photo, directions) if method != "page" or directions.is_straight else None


def _as_part(photo: Photo, outline: Outline) -> Found | None:
    """The whole picture, if the outline is only a picture in a scan, or a window in a wall."""
    size, surround = photo.camera.size, photo.surround(outline.corners)
    share = area(clipped(outline.corners, size, np.eye(3))) / math.prod(size)
    is_small = share < _SMALL
    if (straight := _straight_sides(outline.corners)) == 4:
        is_clutter = is_small and not (surround.is_paper or surround.is_one_colour)
        return (is_clutter and _without_outline(photo, "auto", False)) or unchanged(photo, "page")
    is_on_paper = surround.is_paper and surround.has_marks
    if (is_on_paper or outline.is_cut_off or straight > 1) and all(ruled_axes(photo.grey)):
        return unchanged(photo, "lines")
    is_frontal = _is_frontal(outline.corners)
    is_aside = share < _TINY and (sides_of(outline.corners) @ (*size.centre, 1) < 0).any()
    window = _WINDOW_ASIDE if is_aside else _WINDOW
    is_doubtful = is_small and outline.confidence < window.most_confidence
    is_frame = outline.is_cut_off and share > _NEARLY_ALL  # whose dark rim is no side
    if not (is_on_paper or is_frontal or is_doubtful or is_frame):
        return None
    directions = _directions(photo, "auto", is_on_paper or is_frontal)
    if directions is None:
        return None
    around = directions.around(outline.corners / photo.shrink)
    is_in_scan = is_frontal and (is_on_paper or around.max() > max(photo.small_camera.size))
    is_in_wall = (
        is_doubtful
        and (around > [window.lines_around * one.weight.sum() for one in directions.lines]).all()
    )
    is_whole = is_in_scan or is_in_wall or is_frame or (is_on_paper and directions.is_straight)
    return by_lines(photo, directions) if is_whole else None


def _directions(photo: Photo, method: Search, is_paper: bool) -> Directions | None:
    """A picture that is printed on a scan has a perspective of its own."""
    if method != "lines" and (page := without_pictures(photo.grey)) is not None:
        found = find_directions(page, photo.small_camera, is_paper)
        if found and found.is_only_turned:
            return found
    return find_directions(photo.grey, photo.small_camera, is_paper)


def _straight_sides(corners: np.ndarray) -> int:
    """How many are straighter than any camera is held."""
    sides = np.abs(np.roll(corners, -1, axis=0) - corners)
    return int((sides.min(axis=1) < np.maximum(STRAIGHT * sides.max(axis=1), 0.7)).sum())


def _is_frontal(corners: np.ndarray) -> bool:
    """No camera sees opposite sides so nearly equal."""
    sides = np.roll(corners, -1, axis=0) - corners
    return math.hypot(*sides[0] + sides[2]) < max(3 * STRAIGHT * math.sqrt(area(corners)), 2)
