"""The matrix that makes four given corners a rectangle, in its true proportions."""

import math
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from ptl_cli.errors import InputError
from ptl_cli.geometry.camera import Camera
from ptl_cli.geometry.homography import (
    Size,
    is_convex,
    pixels_from_unit,
    quadrilateral_from_unit,
    rescaled,
)
from ptl_cli.geometry.polygons import area

PAPERS = {"a4": (210, 297), "letter": (215.9, 279.4)}  # millimetres
_CLICKED_DOUBT = 0.02  # of the right angles, in radians, when a person placed the corners


def check_corners(points: ArrayLike) -> np.ndarray:
    """As (4, 2), clockwise from the first, in whatever order the other three came."""
    try:
        corners = np.array(points, float).reshape(4, 2)
    except ValueError:
        raise InputError(
            f"corners must be eight numbers, x,y,x,y,x,y,x,y; got {points!r}"
        ) from None
    if not (np.abs(corners) < 1e7).all():
        raise InputError(f"corners must be finite pixel positions; got {_named(corners)}")
    for two in combinations(corners, 2):
        if math.dist(*two) < 1:
            raise InputError(f"the corners {_named(np.array(two))} are the same point")
    for three in map(np.array, combinations(corners, 3)):
        if area(three) < np.ptp(three, axis=0).max() / 2:
            raise InputError(f"the corners {_named(three)} lie on one line")
    x, y = (corners - corners.mean(axis=0)).T
    angles = np.arctan2(y, x)
    corners = corners[np.argsort((angles - angles[0]) % (2 * np.pi))]
    if not is_convex(corners):
        raise InputError(
            f"the corners {_named(corners)} are no view of a rectangle: one lies between the others"
        )
    return corners


def check_aspect(aspect: str | float) -> str | float:
    """A paper's name, or width over height."""
    if str(aspect).lower() in PAPERS:
        return str(aspect).lower()
    try:
        width, _, height = str(aspect).partition(":")
        if 1e-3 < (ratio := float(width) / float(height or 1)) < 1e3:
            return ratio
    except (ValueError, ZeroDivisionError):
        pass
    raise InputError(f"the aspect must be a4, letter or W:H, such as 4:3; got {aspect!r}")


def rectangle_from_corners(
    corners: np.ndarray, camera: Camera, aspect: str | float | None, doubt: float = _CLICKED_DOUBT
) -> tuple[np.ndarray, Size]:
    """The matrix from the camera's image, and a rectangle's size that loses no detail."""
    from_unit = quadrilateral_from_unit(corners)
    ratio = float(np.divide(*camera.lengths(from_unit[:, :2], doubt)))
    if isinstance(aspect, str):
        short, long = PAPERS[aspect]
        ratio = short / long if ratio < 1 else long / short
    elif aspect is not None:
        ratio = aspect
    top, right, bottom, left = np.linalg.norm(np.roll(corners, -1, axis=0) - corners, axis=1)
    width = max(top, bottom, right * ratio, left * ratio)
    rectangle = Size(max(round(width), 1), max(round(width / ratio), 1))
    return rescaled(pixels_from_unit(rectangle) @ np.linalg.inv(from_unit)), rectangle


def _named(points: np.ndarray) -> str:
    return ", ".join(f"({x:g}, {y:g})" for x, y in points)
