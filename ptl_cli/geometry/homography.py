"""Homographies as (..., 3, 3) arrays. x is the column, y the row; pixel centres are at integers."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

UNIT_SQUARE = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])
_IDENTITY, _AXES, _NEXT_CORNER = np.eye(3), np.eye(2), np.array([1, 2, 3, 0])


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
    first, second, third, fourth = (corners[..., number, :] for number in range(4))
    # The far corner fixes w at its two neighbours, which are the images of the axes' unit points.
    to_first, to_second, to_fourth = first - third, second - third, fourth - third
    area = cross(to_second, to_fourth)
    second_w, fourth_w = cross(to_first, to_fourth) / area, cross(to_second, to_first) / area
    matrices = np.empty((*area.shape, 3, 3))
    matrices[..., :2, 0] = second * second_w[..., None] - first
    matrices[..., :2, 1] = fourth * fourth_w[..., None] - first
    matrices[..., :2, 2] = first
    matrices[..., 2, 0], matrices[..., 2, 1], matrices[..., 2, 2] = second_w - 1, fourth_w - 1, 1
    return matrices


def is_convex(corners: np.ndarray) -> np.ndarray:
    """Whether (..., 4, 2) corners turn clockwise at every one of them, so also are not mirrored."""
    sides = corners.take(_NEXT_CORNER, axis=-2) - corners
    return cross(sides, sides.take(_NEXT_CORNER, axis=-2)).min(axis=-1) > 0


def rescaled(matrix: np.ndarray) -> np.ndarray:
    """With the last entry at 1 or -1. Its sign stays, since it tells which side is in front."""
    last = np.abs(matrix[..., 2:, 2:])
    return matrix / np.where(last > 1e-12, last, 1)


def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def local_affine(matrix: np.ndarray, point: np.ndarray) -> np.ndarray:
    """The 2x2 derivative of the mapping at one point."""
    mapped = matrix[:, :2] @ point + matrix[:, 2]
    return (matrix[:2, :2] - np.outer(mapped[:2] / mapped[2], matrix[2, :2])) / mapped[2]


def affine(linear: np.ndarray | float, shift: np.ndarray | float = 0.0) -> np.ndarray:
    """The (..., 3, 3) matrix of `linear @ point + shift`. A number is a uniform scale."""
    count = np.shape(linear)[:-2] or np.shape(shift)[:-1]
    matrix = np.zeros((*count, 3, 3))
    matrix[..., :2, :2] = linear if np.ndim(linear) else np.eye(2) * linear
    matrix[..., :2, 2], matrix[..., 2, 2] = shift, 1
    return matrix


def in_pixels(matrices: np.ndarray, unit: ArrayLike, origin: np.ndarray) -> np.ndarray:
    """From coordinates with that origin and unit along x and y. The identity stays exact."""
    scales = np.asarray(unit)[..., None]
    frame, back = affine(_AXES * scales, origin), affine(_AXES / scales, -origin / unit)
    return rescaled(_IDENTITY + frame @ (matrices - _IDENTITY) @ back)


def rotation(radians: np.ndarray | float) -> np.ndarray:
    """(..., 2, 2), from x towards y."""
    cos, sin = np.cos(radians), np.sin(radians)
    return np.stack([np.stack([cos, -sin], axis=-1), np.stack([sin, cos], axis=-1)], axis=-2)
