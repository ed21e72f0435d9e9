"""Histograms of edge directions, which hardly change when strokes bend or move a little."""

import numpy as np

from ptl_cli.parallel import slices

_DIRECTIONS, _CELLS = 8, 6  # cells along each side
_CACHED_VALUES = 2**16


def edge_histograms(images: np.ndarray) -> np.ndarray:
    """For (n, H, W, C) images: rows of length 1, or 0 for a blank image."""
    parts = slices(len(images), _CACHED_VALUES // images[0].size)
    roots = np.sqrt(np.concatenate([_pooled(images[part]) for part in parts]))
    return roots / np.maximum(np.linalg.norm(roots, axis=1, keepdims=True), np.float32(1e-12))


def squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n, m), between two sets of histograms."""
    lengths = np.vecdot(first, first)[:, None] + np.vecdot(second, second)
    return np.maximum(lengths - 2 * first @ second.T, 0)


def _pooled(images: np.ndarray) -> np.ndarray:
    """Each gradient counts for its two nearest directions, in the cells around it."""
    padded = np.pad(images.transpose(0, 3, 1, 2), ((0, 0), (0, 0), (1, 1), (1, 1)), mode="edge")
    across, down = _sobel(padded), _sobel(padded.mT).mT
    lengths, turns = np.hypot(across, down), np.arctan2(down, across) / (2 * np.pi)
    rows, columns = map(_cell_weights, lengths.shape[2:])
    sums = []
    for direction in range(_DIRECTIONS):
        apart = turns - direction / _DIRECTIONS
        shares = np.maximum(1 - np.abs(apart - np.rint(apart)) * _DIRECTIONS, 0)
        sums.append(rows @ (lengths * shares).sum(axis=1) @ columns.T)
    return np.stack(sums, axis=1).reshape(len(images), -1)


def _sobel(planes: np.ndarray) -> np.ndarray:
    slopes = planes[..., 2:] - planes[..., :-2]
    return slopes[..., 2:, :] + 2 * slopes[..., 1:-1, :] + slopes[..., :-2, :]


def _cell_weights(pixels: int) -> np.ndarray:
    """(cells, pixels): Gaussians, of half a cell."""
    apart = (np.arange(pixels) + 0.5) * _CELLS / pixels - (np.arange(_CELLS)[:, None] + 0.5)
    return np.exp(-2 * apart**2).astype(np.float32)
