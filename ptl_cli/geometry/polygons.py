"""Polygons, as (n, 2) corners."""

import numpy as np

from ptl_cli.geometry.homography import Size, cross, frame_corners


def overlap(source: Size, target: Size, target_from_source: np.ndarray) -> np.ndarray:
    """The part of the source's frame that lands inside the target's, in the source's pixels."""
    return clipped(frame_corners(source), target, target_from_source)


def clipped(polygon: np.ndarray, target: Size, target_from_source: np.ndarray) -> np.ndarray:
    """The part of `polygon` that lands inside the target's frame."""
    x, y, w = target_from_source
    # Each edge of the target is a half-plane in the source. Together they exclude w < 0 too.
    edges = np.array(
        [x + w / 2, y + w / 2, (target.width - 0.5) * w - x, (target.height - 0.5) * w - y]
    )
    return within(polygon, edges)


def within(polygon: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """The part of `polygon` where a x + b y + c >= 0 for each row (a, b, c) of `lines`."""
    corners = polygon.tolist()
    for a, b, c in lines.tolist():
        kept = []
        for (x0, y0), (x1, y1) in zip(corners, corners[1:] + corners[:1], strict=True):
            here, there = a * x0 + b * y0 + c, a * x1 + b * y1 + c
            if here >= 0:
                kept.append([x0, y0])
            if here * there < 0:
                share = here / (here - there)
                kept.append([x0 + share * (x1 - x0), y0 + share * (y1 - y0)])
        corners = kept
    return np.array(corners).reshape(-1, 2)


def area(corners: np.ndarray) -> float:
    (x, y), (next_x, next_y) = corners.T, np.concatenate([corners[1:], corners[:1]]).T
    return float(abs(x @ next_y - y @ next_x)) / 2


def without_spikes(polygon: np.ndarray) -> np.ndarray:
    """Clipping a concave polygon can leave a path that runs along the cut and back again."""
    while len(polygon) >= 3:
        before, after = (np.roll(polygon, step, axis=0) - polygon for step in (1, -1))
        is_straight = abs(cross(before, after)) < 1e-6
        is_spike = is_straight & ((before * after).sum(axis=1) > -1e-9)
        if not is_spike.any():
            return polygon
        polygon = np.delete(polygon, is_spike.argmax(), axis=0)
    return polygon[:0]
