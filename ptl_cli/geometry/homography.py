"""Homographies as (..., 3, 3) arrays. x is the column, y the row; pixel centres are at integers."""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

Point = tuple[float, float]
UNIT_SQUARE = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])
_IDENTITY, _NEXT_CORNER = np.eye(3), np.array([1, 2, 3, 0])


class Size(NamedTuple):
    width: int
    height: int

    @classmethod
    def of(cls, image: np.ndarray) -> Self:
        return cls(image.shape[1], image.shape[0])

    @property
    def centre(self) -> Point:
        return (self.width - 1) / 2, (self.height - 1) / 2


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
    # One pose is unpacked into plain numbers, which are far quicker than arrays.
    (x0, x1, x2, x3), (y0, y1, y2, y3) = corners.T.tolist() if corners.ndim == 2 else corners.T
    # The far corner fixes w at its two neighbours, which are the images of the axes' unit points.
    area = (x1 - x2) * (y3 - y2) - (y1 - y2) * (x3 - x2)
    if isinstance(area, float) and not area:
        area = np.float64(0)  # for which a division gives infinities, as with arrays
    w1 = ((x0 - x2) * (y3 - y2) - (y0 - y2) * (x3 - x2)) / area
    w3 = ((x1 - x2) * (y0 - y2) - (y1 - y2) * (x0 - x2)) / area
    across, down = (x1 * w1 - x0, y1 * w1 - y0, w1 - 1), (x3 * w3 - x0, y3 * w3 - y0, w3 - 1)
    return np.array([across, down, (x0, y0, area**0)]).T


def is_convex(corners: np.ndarray) -> np.ndarray:
    """Whether (..., 4, 2) corners turn clockwise at every one of them, so also are not mirrored."""
    sides = corners.take(_NEXT_CORNER, axis=-2) - corners
    return cross(sides, sides.take(_NEXT_CORNER, axis=-2)).min(axis=-1) > 0


def rescaled(matrix: np.ndarray) -> np.ndarray:
    """With the last entry at 1 or -1. Its sign stays, since it tells which side is in front."""
    if matrix.ndim == 2:  # plain numbers are far quicker than arrays
        return matrix / (last if (last := abs(matrix.item(8))) > 1e-12 else 1)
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


def in_pixels(matrices: np.ndarray, unit: Point, origin: Point) -> np.ndarray:
    """From coordinates with that origin and unit along x and y. The identity stays exact."""
    frame, back = _frame_and_back(unit, origin)
    change = matrices - _IDENTITY
    # For one matrix, `dot` has half the overhead of `@`.
    change = frame.dot(change).dot(back) if change.ndim == 2 else frame @ change @ back
    return rescaled(_IDENTITY + change)


@lru_cache
def _frame_and_back(unit: Point, origin: Point) -> tuple[np.ndarray, np.ndarray]:
    (width, height), (left, top) = unit, origin
    back = [[1 / width, 0, -left / width], [0, 1 / height, -top / height], [0, 0, 1]]
    return np.array([[width, 0, left], [0, height, top], [0, 0, 1]], float), np.array(back)


def rotation(radians: np.ndarray | float) -> np.ndarray:
    """(..., 2, 2), from x towards y."""
    cos, sin = np.cos(radians), np.sin(radians)
    return np.stack([np.stack([cos, -sin], axis=-1), np.stack([sin, cos], axis=-1)], axis=-2)


def unit_turns(count: int) -> np.ndarray:
    """The matrix that turns the unit square clockwise onto itself, by so many quarters."""
    return np.linalg.matrix_power(np.array([[0.0, -1, 1], [1, 0, 0], [0, 0, 1]]), count % 4)


def resize_matrix(source: Size, target: Size) -> np.ndarray:
    """The matrix of `cv2.resize`."""
    scales = np.divide(target, source)
    return affine(np.diag(scales), (scales - 1) / 2)
