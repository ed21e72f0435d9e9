"""Straight lines, as (..., 3) arrays (a, b, c): a x + b y + c is a point's signed distance."""

import numpy as np

from ptl_cli.geometry.homography import Size, frame_corners


def line_through(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Positive on the right of the way from `first` to `second`: inside a clockwise polygon."""
    along = second - first
    normal = along[..., ::-1] * (-1, 1) / np.linalg.norm(along, axis=-1, keepdims=True)
    return np.concatenate([normal, -(normal * first).sum(axis=-1, keepdims=True)], axis=-1)


def sides_of(corners: np.ndarray) -> np.ndarray:
    """From each corner to the next."""
    return line_through(corners, np.roll(corners, -1, axis=-2))


def frame_sides(size: Size) -> np.ndarray:
    return sides_of(frame_corners(size))


def corners_between(sides: np.ndarray) -> np.ndarray:
    """The inverse of `sides_of`. Where two sides are parallel, their corner is very far off."""
    meetings = np.cross(np.roll(sides, 1, axis=-2), sides)
    w = meetings[..., 2:]
    return meetings[..., :2] / np.where(np.abs(w) < 1e-12, 1e-12, w)


def fit_line(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """With the least weighted sum of squared distances."""
    centre = weights @ points / weights.sum()
    offsets = points - centre
    normal = np.linalg.eigh(offsets.T * weights @ offsets)[1][:, 0]
    return np.append(normal, -normal @ centre)
