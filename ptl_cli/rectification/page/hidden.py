"""Standing in for the ends of a page that run out of the frame."""

import math

import cv2
import numpy as np

from ptl_cli.geometry.polygons import clipped
from ptl_cli.geometry.straight import corners_between
from ptl_cli.rectification.lines.directions import find_directions
from ptl_cli.rectification.lines.plane import Plane
from ptl_cli.rectification.lines.vanishing import towards
from ptl_cli.rectification.photo import Photo

_ALIKE = math.sin(math.radians(3))


def with_hidden_sides(photo: Photo, sides: np.ndarray, is_open: np.ndarray) -> np.ndarray:
    """Each open side runs as the true one would, just beyond all that shows of the page."""
    shown = clipped(corners_between(sides), photo.small_camera.size, np.eye(3))
    _, after, opposite, before = np.roll(sides, -is_open.argmax(), axis=0)
    end = None if is_open.sum() > 1 else opposite
    direction = _across(photo, shown, np.cross(before, after), end)
    points, sides = np.column_stack([shown, np.ones(len(shown))]), sides.copy()
    for hidden in np.flatnonzero(is_open):
        candidates = np.cross(direction, points)
        candidates /= np.linalg.norm(candidates[:, :2], axis=1, keepdims=True)
        candidates *= np.sign(candidates[:, :2] @ sides[hidden, :2])[:, None]
        sides[hidden] = candidates[(candidates @ points.T).min(axis=1).argmax()]
    return sides


def _across(
    photo: Photo, shown: np.ndarray, along: np.ndarray, end: np.ndarray | None
) -> np.ndarray:
    """The vanishing point of the page's print, or failing that, of a right angle to `along`."""
    camera, centre = photo.small_camera, shown.mean(axis=0)
    inside = cv2.fillConvexPoly(np.zeros_like(photo.grey), np.rint(shown).astype(np.int32), 1)
    directions = find_directions(photo.grey * inside, camera, is_paper=True)
    plane = directions.plane if directions else Plane.square_to(along, centre, camera)
    x, y = towards(along, centre[None])[0]
    sines = np.abs(towards(plane.points, centre[None])[:, 0] @ (y, -x))
    if end is None or (directions and sines.min() < _ALIKE):
        return plane.points[sines.argmax()]
    return camera.perpendicular(along, end)
