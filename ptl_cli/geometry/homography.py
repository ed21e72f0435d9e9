"""Homographies as (..., 3, 3) arrays. x is the column, y the row; pixel centres are at integers."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

UNIT_SQUARE = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])


class Size(NamedTuple):
    width: int
    height: int

    @classmethod
    def of(cls, image: np.ndarray) -> Self:
        return cls(image.shape[1], image.shape[0])


def pixels_from_unit(size: Size) -> np.ndarray:
    """Maps the unit square onto an image's frame, which runs along its pixels' outer edges."""
    return np.array([[size.width, 0, -0.5], [0, size.height, -0.5], [0, 0, 1]])


def frame_corners(size: Size) -> np.ndarray:
    """Clockwise from the top left."""
    return UNIT_SQUARE * size - 0.5


def project(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map (..., n, 2) points. Those beyond the horizon become NaN."""
    mapped = points @ matrix[..., :2].swapaxes(-1, -2) + matrix[..., None, :, 2]
    return mapped[..., :2] / np.where(mapped[..., 2:] > 0, mapped[..., 2:], np.nan)


def quadrilateral_from_unit(corners: np.ndarray) -> np.ndarray:
    """Takes the unit square to (..., 4, 2) `corners`, with w = 1 at the first."""
    first, second, third, fourth = np.moveaxis(corners, -2, 0)
    # The far corner fixes w at its two neighbours, which are the images of the axes' unit points.
    area = _cross(second - third, fourth - third)
    second_w = _cross(first - third, fourth - third) / area
    fourth_w = _cross(second - third, first - third) / area
    origin = _homogeneous(first)
    along_x = _homogeneous(second) * second_w[..., None] - origin
    along_y = _homogeneous(fourth) * fourth_w[..., None] - origin
    return np.stack([along_x, along_y, origin], axis=-1)


def is_convex(corners: np.ndarray) -> np.ndarray:
    """Whether (..., 4, 2) corners turn clockwise at every one of them, so also are not mirrored."""
    sides = np.roll(corners, -1, axis=-2) - corners
    return np.min(_cross(sides, np.roll(sides, -1, axis=-2)), axis=-1) > 0


def rescaled(matrix: np.ndarray) -> np.ndarray:
    """With the last entry at 1 or -1. Its sign stays, since it tells which side is in front."""
    last = np.abs(matrix[..., 2:, 2:])
    return matrix / np.where(last > 1e-12, last, 1)


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def _homogeneous(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)


def local_affine(matrix: np.ndarray, point: np.ndarray) -> np.ndarray:
    """The 2x2 derivative of the mapping at one point."""
    mapped = matrix[:, :2] @ point + matrix[:, 2]
    return (matrix[:2, :2] - np.outer(mapped[:2] / mapped[2], matrix[2, :2])) / mapped[2]


def affine(linear: np.ndarray | float, shift: np.ndarray | float = 0.0) -> np.ndarray:
    """The (..., 3, 3) matrix of `linear @ point + shift`. A number is a uniform scale."""
    count = np.broadcast_shapes(np.shape(linear)[:-2], np.shape(shift)[:-1])
    matrix = np.zeros((*count, 3, 3))
    matrix[..., :2, :2] = linear if np.ndim(linear) else np.eye(2) * linear
    matrix[..., :2, 2], matrix[..., 2, 2] = shift, 1
    return matrix


def in_pixels(matrices: np.ndarray, unit: ArrayLike, origin: np.ndarray) -> np.ndarray:
    """From coordinates with that origin and unit along x and y. The identity stays exact."""
    frame = affine(np.expand_dims(unit, -1) * np.eye(2), origin)
    back = affine(np.eye(2) / np.expand_dims(unit, -1), -origin / unit)
    return rescaled(np.eye(3) + frame @ (matrices - np.eye(3)) @ back)


def rotation(radians: np.ndarray | float) -> np.ndarray:
    """(..., 2, 2), from x towards y."""
    cos, sin = np.cos(radians), np.sin(radians)
    return np.stack([np.stack([cos, -sin], axis=-1), np.stack([sin, cos], axis=-1)], axis=-2)
