"""Changing how much a result shows: a rim around a page, and a crop that leaves no empty wedges."""

import math
from dataclasses import replace

import numpy as np

from ptl_cli.geometry.homography import Size, affine, project
from ptl_cli.geometry.polygons import overlap
from ptl_cli.rectification.methods import resized
from ptl_cli.rectification.result import Rectified

_TRIED_ROWS = 256
_BLENDED = 1  # pixels along the picture's edge, where resampling mixes the fill in


def with_border(result: Rectified, border: float) -> Rectified:
    """Widen a page's frame on every side by `border` times its shorter side."""
    if not border or result.corners is None:
        return result
    size = result.placement[1]
    rim = math.ceil(border * min(size))
    wider = _reframed(result, -rim, -rim, Size(size.width + 2 * rim, size.height + 2 * rim))
    return resized(wider, wider.placement[1])  # which refuses a size that is past the limit


def without_wedges(result: Rectified) -> Rectified:
    """Crop a result to the largest upright rectangle that the input covers."""
    if result.was_straight or result.input_size is None:
        return result
    matrix, size = result.placement
    inner = Size(*(max(side - 2 * _BLENDED, 1) for side in result.input_size))
    matrix = matrix @ affine(1.0, np.full(2, _BLENDED))
    covered = project(matrix, overlap(inner, size, matrix))
    if len(covered) < 3:
        return result
    rows = np.linspace(covered[:, 1].min(), covered[:, 1].max(), _TRIED_ROWS)
    lefts, rights = _spans(covered, rows)
    # The region is convex, so a rectangle fits if its top and bottom sides do.
    left, right = np.maximum.outer(lefts, lefts), np.minimum.outer(rights, rights)
    areas = (right - left).clip(0) * (rows - rows[:, None])
    top, bottom = best = np.unravel_index(areas.argmax(), areas.shape)
    first = np.ceil([left[best], rows[top]]).astype(int)
    last = np.floor([right[best], rows[bottom]]).astype(int)
    return _reframed(
        result, int(first[0]), int(first[1]), Size(*np.maximum(last - first + 1, 1).tolist())
    )


def _spans(polygon: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where a convex polygon begins and ends on each of the rows, all of which meet it."""
    (x, y), (dx, dy) = polygon.T, (np.roll(polygon, -1, axis=0) - polygon).T
    along = (rows[:, None] - y) / np.where(np.abs(dy) < 1e-9, np.nan, dy)
    crossings = np.where(np.abs(along - 0.5) < 0.5 + 1e-6, x + along * dx, np.nan)
    return np.fmin.reduce(crossings, axis=1), np.fmax.reduce(crossings, axis=1)


def _reframed(result: Rectified, left: int, top: int, size: Size) -> Rectified:
    matrix = affine(1.0, np.array([-left, -top])) @ result.placement[0]
    return replace(result, matrix=matrix, size=size)
