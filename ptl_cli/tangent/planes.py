"""Images as tangent planes: a point each, and an orthonormal basis of its tangents."""

from typing import Self

import numpy as np

from ptl_cli.parallel import slices
from ptl_cli.tangent.space import Space

NEGLIGIBLE = 1e-4  # of the image's length: a shorter direction among its tangents is rounding
_JITTER = 1e-14  # of a Gram matrix's trace: with it, even a singular one has factors
_JITTER_ERROR = 1e-8  # the most that this may change any direction's squared length
_CACHED_VALUES = 2**14  # of as many images as can have their tangents in the cache at once


class Planes:
    def __init__(self, vectors: np.ndarray) -> None:
        """From (1 + tangents, n, values): the points, then the bases, padded with zeros."""
        self.vectors, self.points, self.bases = vectors, vectors[0], vectors[1:]
        self.own = np.vecdot(vectors, self.points)

    @classmethod
    def of(
        cls, images: np.ndarray, space: Space, origin: np.ndarray, tangents: bool = True
    ) -> Self:
        """In float32. Points count from `origin`: shorter ones lose fewer digits in products."""
        count = len(space.names) if tangents else 0
        vectors = np.empty((1 + count, len(images), origin.size), np.float32)
        for part in slices(len(images), _CACHED_VALUES // origin.size):
            points = space.points(images[part])
            vectors[0, part] = (points - origin).reshape(len(points), -1)
            if tangents:
                vectors[1:, part] = orthonormal(space.tangents(images[part]), points).swapaxes(0, 1)
        return cls(vectors)

    def precise(self, chosen: np.ndarray) -> "Planes":
        return Planes(self.vectors.take(chosen, axis=1).astype(np.float64))


def orthonormal(tangents: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(n, tangents, values), in float64, since the Gram matrix squares the condition number."""
    tangents, points = tangents.reshape(*tangents.shape[:2], -1), points.reshape(len(points), -1)
    grams = np.vecdot(tangents[:, :, None], tangents[:, None])
    return _whitening(grams, NEGLIGIBLE**2 * np.vecdot(points, points)) @ tangents


def _whitening(grams: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """By Cholesky's factors, or by the slower eigenvectors where a direction may have to go."""
    sizes = np.trace(grams, axis1=1, axis2=2)
    jitter = _JITTER * sizes + np.finfo(np.float32).tiny
    whitening = np.linalg.inv(
        np.linalg.cholesky(grams + np.multiply.outer(jitter, np.eye(grams.shape[1])))
    )
    shortest = 1 / np.square(whitening).sum(axis=(1, 2))  # at most the least eigenvalue
    if (thin := shortest < np.maximum(floors, jitter / _JITTER_ERROR)).any():
        squares, axes = np.linalg.eigh(grams[thin])
        lengths = np.sqrt(np.where(squares > floors[thin, None], squares, np.inf))
        whitening[thin] = (axes / lengths[:, None]).mT
    return whitening
