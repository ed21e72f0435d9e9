"""Distances between two sets of fitted images: on all cores, and in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ptl_cli.parallel import map_matrix_work, slices
from ptl_cli.progress import OnProgress, Progress, ignore_progress
from ptl_cli.tangent.distances import between_all, between_listed
from ptl_cli.tangent.options import Variant
from ptl_cli.tangent.planes import Planes
from ptl_cli.tangent.space import Space

_TILE_SIDE = {"one-sided": 256, "mean": 256, "two-sided": 128}  # so that products stay in the cache
_TILE_BYTES, _HELD_BYTES = 2**25, 2**28  # of planes: along a tile's side, and kept for reuse
_MOST_HELD_TILES = 64


class Neighbours(NamedTuple):
    """Both are (n, count), the nearest first."""

    indices: np.ndarray
    distances: np.ndarray

    def best(self, count: int) -> "Neighbours":
        order = np.lexsort(self)[:, :count]
        return Neighbours(*(np.take_along_axis(array, order, axis=1) for array in self))


class _Tiling(NamedTuple):
    side: int  # images along a tile's side
    held: int  # images whose planes are in memory at a time


@dataclass(frozen=True)
class Metric:
    """Root mean square distances. One-sided ones use the rows' tangents."""

    space: Space
    variant: Variant

    def matrix(
        self, rows: np.ndarray, columns: np.ndarray, on_progress: OnProgress = ignore_progress
    ) -> np.ndarray:
        distances = np.empty((len(rows), len(columns)), np.float32)
        for down, across, strip in self._strips(rows, columns, on_progress):
            distances[down, across] = strip
        return distances

    def nearest(
        self,
        rows: np.ndarray,
        columns: np.ndarray,
        count: int,
        on_progress: OnProgress = ignore_progress,
    ) -> Neighbours:
        count = min(count, len(columns))
        shape = len(rows), count
        found = Neighbours(np.zeros(shape, np.intp), np.full(shape, np.inf, np.float32))
        for down, across, strip in self._strips(rows, columns, on_progress):
            picks = np.argpartition(strip, min(count, strip.shape[1]) - 1)[:, :count]
            indices = np.hstack([found.indices[down], picks + across.start])
            distances = np.hstack([found.distances[down], np.take_along_axis(strip, picks, 1)])
            found.indices[down], found.distances[down] = Neighbours(indices, distances).best(count)
        return found

    def listed(self, rows: np.ndarray, columns: np.ndarray, picks: np.ndarray) -> np.ndarray:
        """From each row to the columns that (n, count) `picks` has for it."""
        origin = self._origin(columns)
        bands = slices(len(rows), self._tiling(origin).held)
        squares = [self._picked(rows[band], columns, picks[band], origin) for band in bands]
        return np.sqrt(np.concatenate(squares) / origin.size)

    def _picked(
        self, rows: np.ndarray, columns: np.ndarray, picks: np.ndarray, origin: np.ndarray
    ) -> np.ndarray:
        """By tiles of columns, so that each one's plane is made once."""
        first = Planes.of(rows, self.space, origin)
        needed, places = np.unique(picks.ravel(), return_inverse=True)
        squares = np.empty(picks.size, np.float32)

        def measure(tile: slice) -> None:
            pairs = np.flatnonzero((places >= tile.start) & (places < tile.stop))
            second = self._column_planes(columns[needed[tile]], origin)
            ends = pairs // picks.shape[1], places[pairs] - tile.start
            squares[pairs] = between_listed(first, second, *ends, self.variant)

        list(map_matrix_work(measure, slices(len(needed), self._tiling(origin).side)))
        return squares.reshape(picks.shape)

    def _strips(
        self, rows: np.ndarray, columns: np.ndarray, on_progress: OnProgress
    ) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """Parts of the matrix, with their places. Of a symmetric one, only half is computed."""
        origin, done, total = self._origin(columns), 0, len(rows) * len(columns)
        side, held = self._tiling(origin)
        mirrors = rows is columns and self.variant != "one-sided"

        def strip_of(tiles: list[Planes], start: int, down: slice) -> np.ndarray:
            skipped = max(down.start - start, 0) // side if mirrors else 0
            first = Planes.of(rows[down], self.space, origin)
            strip = np.hstack([between_all(first, tile, self.variant) for tile in tiles[skipped:]])
            return np.sqrt(np.divide(strip, origin.size, out=strip), out=strip)

        for band in slices(len(columns), held):
            parts = [columns[band][tile] for tile in slices(band.stop - band.start, side)]
            tiles = list(map_matrix_work(partial(self._column_planes, origin=origin), parts))
            downs = slices(band.stop if mirrors else len(rows), side)
            strips = map_matrix_work(partial(strip_of, tiles, band.start), downs)
            for strip, down in zip(strips, downs, strict=True):
                yield down, slice(band.stop - strip.shape[1], band.stop), strip
                done += strip.size
                if mirrors and (beyond := band.stop - max(down.stop, band.start)):
                    yield slice(band.stop - beyond, band.stop), down, strip[:, -beyond:].T
                    done += beyond * len(strip)
                on_progress(Progress(done, total, f"{done:,} of {total:,} pairs"))
            tiles.clear()

    def _column_planes(self, images: np.ndarray, origin: np.ndarray) -> Planes:
        return Planes.of(images, self.space, origin, tangents=self.variant != "one-sided")

    def _origin(self, images: np.ndarray) -> np.ndarray:
        sample = images[:: max(len(images) // 256, 1)]
        return self.space.points(sample.mean(axis=0, keepdims=True))

    def _tiling(self, origin: np.ndarray) -> _Tiling:
        plane_bytes = 4 * origin.size * (1 + len(self.space.names))
        side = min(max(_TILE_BYTES // plane_bytes, 1), _TILE_SIDE[self.variant])
        return _Tiling(side, side * min(_HELD_BYTES // (side * plane_bytes), _MOST_HELD_TILES))
