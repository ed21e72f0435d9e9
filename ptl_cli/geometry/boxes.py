"""Clipping many axis-aligned boxes at once, which is far quicker than one polygon at a time."""

from typing import NamedTuple

import numpy as np

from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.polygons import overlap

_ROUNDING = 1e-6


class Visible(NamedTuple):
    """What is left of each of n boxes."""

    bounds: np.ndarray  # (n, 4), in the target; infinite where nothing is left
    source_area: np.ndarray
    target_area: np.ndarray


def visible_parts(boxes: np.ndarray, source: Size, target: Size, matrix: np.ndarray) -> Visible:
    """Clip (n, 4) boxes to the part of the source that the target shows, and map what is left.

    Boxes are left, top, right and bottom, with pixel centres at integers, as for matrices.

    The outline of the shown part is cut wherever it crosses the line through a side of the box, and
    every point is then moved to the nearest place in the box. That gives each box a path of the
    same length, which goes round the part that is left. The path may also run along a side of the
    box and back, which adds no area, and only visits points that the target does not show.
    """
    shown = overlap(source, target, matrix)
    if len(shown) < 3:
        return Visible(np.full(boxes.shape, np.inf), np.zeros(len(boxes)), np.zeros(len(boxes)))
    steps = np.concatenate([shown[1:], shown[:1]]) - shown
    with np.errstate(all="ignore"):
        crossings = (boxes.reshape(-1, 1, 2, 2) - shown[:, None]) / steps[:, None]
        shares = np.zeros((len(boxes), len(shown), 5))  # of each edge: its start, then four cuts
        shares[..., 1:] = np.fmin(np.fmax(crossings, 0), 1).reshape(len(boxes), -1, 4)
        shares.sort()
        path = shown.T[:, None, :, None] + shares * steps.T[:, None, :, None]
        sides = boxes.T[..., None]
        path = np.minimum(np.maximum(path.reshape(2, len(boxes), -1), sides[:2]), sides[2:])
        mapped = (matrix[:, :2] @ path.reshape(2, -1) + matrix[:, 2:]).reshape(3, len(boxes), -1)
        moved = mapped[:2] / mapped[2]
        across, down = abs(moved - np.reshape(target.centre, (2, 1, 1))) * 2 - _ROUNDING
        is_shown = (mapped[2] > 0) & (across <= target.width) & (down <= target.height)
        low = np.where(is_shown, moved, np.inf).min(axis=2)
        high = np.where(is_shown, moved, -np.inf).max(axis=2)
        return Visible(np.concatenate([low, high]).T, _areas(path), _areas(moved))


def _areas(paths: np.ndarray) -> np.ndarray:
    """The areas inside (2, n, points) closed paths."""
    x, y = paths - paths[..., :1]  # with the first point at the origin, the last edge adds nothing
    return abs((x[:, :-1] * y[:, 1:] - x[:, 1:] * y[:, :-1]).sum(axis=1)) / 2
