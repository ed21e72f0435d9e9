"""Boxes, polygons and points that follow their image through a warp.

They count from pixel edges, as COCO, YOLO and torchvision do: a frame runs from 0 to its width.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ptl_cli.geometry.boxes import visible_parts
from ptl_cli.geometry.homography import UNIT_SQUARE, Size, project
from ptl_cli.geometry.polygons import area, clipped, without_spikes

MIN_VISIBLE = 0.2
_CENTRE = 0.5  # of the first pixel, which matrices call 0
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Move:
    """A warp from a `source` frame to a `target` frame, applied to shapes.

    A shape is clipped to the target, and dropped if less than `min_visible` of it is left.
    """

    matrix: np.ndarray
    source: Size
    target: Size
    min_visible: float = MIN_VISIBLE

    @cached_property
    def is_identity(self) -> bool:
        """Whether the frame keeps its size and every point in it stays where it is."""
        corners = UNIT_SQUARE * self.source
        is_still = abs(self.points(corners)[0] - corners).max() < _ROUNDING
        return self.source == self.target and bool(is_still)

    def after(self, first: "Move") -> Self:
        """The move that applies `first`, and then this one."""
        return replace(self, matrix=self.matrix @ first.matrix, source=first.source)

    def points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where (..., n, 2) points go, NaN beyond the horizon; and which are in both frames."""
        moved = project(self.matrix, points - _CENTRE) + _CENTRE
        return moved, _is_inside(points, self.source) & _is_inside(moved, self.target)

    def polygons(self, parts: Sequence[np.ndarray]) -> list[np.ndarray]:
        """What is left of one object's (n, 2) parts, or nothing if that is too little."""
        moved = [self.points(part) for part in parts]
        if all(is_inside.all() for _, is_inside in moved):
            return [points.clip(0, self.target) for points, _ in moved]
        whole = [clipped(part - _CENTRE, self.source, np.eye(3)) for part in parts]
        left = [without_spikes(clipped(part, self.target, self.matrix)) for part in whole]
        kept = [self.points(part + _CENTRE)[0].clip(0, self.target) for part in left if len(part)]
        before, seen, after = (sum(map(area, some)) for some in (whole, left, kept))
        return kept if self.is_enough(seen / (before or 1), after) else []

    def polyline(self, points: np.ndarray) -> list[np.ndarray]:
        """The pieces of an open line that are left. It has several if it leaves and comes back."""
        moved, is_inside = self.points(points)
        if is_inside.all():
            return [moved.clip(0, self.target)]
        pieces: list[np.ndarray] = []
        for ends in pairwise(points - _CENTRE):
            # A segment is clipped as a polygon with two corners, whose outermost points are kept.
            left = clipped(
                clipped(np.array(ends), self.source, np.eye(3)), self.target, self.matrix
            )
            if len(left):
                along = left @ (ends[1] - ends[0])
                segment = left[[along.argmin(), along.argmax()]] + _CENTRE
                if pieces and abs(pieces[-1][-1] - segment[0]).max() < _ROUNDING:
                    pieces[-1] = np.vstack([pieces[-1], segment[1]])
                else:
                    pieces.append(segment)
        if sum(map(_length, pieces)) < self.min_visible * _length(points):
            return []
        return [self.points(piece)[0].clip(0, self.target) for piece in pieces]

    def box(self, box: ArrayLike) -> np.ndarray | None:
        """The bounds of what is left of a box. Both are left, top, right and bottom."""
        parts = self.polygons([box_corners(box)])
        return bounds(parts) if parts else None

    def boxes(self, boxes: np.ndarray) -> np.ndarray:
        """The same for (n, 4) boxes, with zeros for those that are dropped."""
        corners, is_inside = self.points(box_corners(boxes))
        moved = np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)
        if (is_cut := ~is_inside.all(axis=1)).any():
            whole = boxes[is_cut].clip(0, self.source * 2)
            left, seen, after = visible_parts(
                whole - _CENTRE, self.source, self.target, self.matrix
            )
            before = abs((whole[:, 2] - whole[:, 0]) * (whole[:, 3] - whole[:, 1]))
            is_kept = (seen > _ROUNDING) & self.is_enough(
                seen / np.maximum(before, _ROUNDING), after
            )
            moved[is_cut] = np.where(is_kept[:, None], left + _CENTRE, 0)
        return moved.clip(0, self.target * 2)

    def is_enough(self, share: Any, pixels: Any) -> Any:
        """Of an object. One that a zoom has made fill the frame may have a small share left."""
        return np.fmax(share, pixels / (self.target.width * self.target.height)) >= self.min_visible


def box_corners(box: ArrayLike) -> np.ndarray:
    low, high = np.asarray(box)[..., None, :2], np.asarray(box)[..., None, 2:]
    return low + UNIT_SQUARE * (high - low)


def bounds(parts: Sequence[np.ndarray]) -> np.ndarray:
    points = np.concatenate(parts)
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def with_four_corners(polygon: np.ndarray) -> np.ndarray:
    """The largest quadrilateral inside a convex polygon, such as a clipped oriented box."""
    if len(polygon) == 3:
        following = np.roll(polygon, -1, axis=0)
        longest = np.linalg.norm(following - polygon, axis=1).argmax()
        return np.insert(polygon, longest + 1, (polygon[longest] + following[longest]) / 2, axis=0)
    return max((np.array(corners) for corners in combinations(polygon, 4)), key=area)


def _length(line: np.ndarray) -> float:
    return float(np.linalg.norm(np.diff(line, axis=0), axis=1).sum())


def _is_inside(points: np.ndarray, size: Size) -> np.ndarray:
    is_within = (points >= -_ROUNDING) & (points <= np.add(size, _ROUNDING))
    return is_within[..., 0] & is_within[..., 1]
