"""The local-deformation distance: Keysers' image distortion model.

Each pixel's 3x3 patch of Sobel gradients takes its best match nearby in the other image. Images are
padded and then flattened, so that a neighbour is an offset and each step is one plain loop.
"""

import numpy as np

from ptl_cli.native.deformation_kernel import PAD, compiled_match
from ptl_cli.parallel import map_matrix_work, slices

_CACHED_VALUES = 2**15
_ROWS_AT_A_TIME = 16


def deformation_distances(
    rows: np.ndarray, columns: np.ndarray, picks: np.ndarray, background: np.ndarray
) -> np.ndarray:
    """From each (H, W, C) row to the columns that (n, count) `picks` has for it.

    Beyond their edges the images are taken to be `background`.
    """
    _, height, width, _ = rows.shape
    match, squares = compiled_match(), np.empty(picks.shape, np.float32)

    def measure(band: slice) -> None:
        for row in range(band.start, band.stop):
            ours = _gradients(rows[row, None] - background)
            scratch = np.empty((3, ours.shape[1]), np.float32)
            for part in slices(picks.shape[1], _CACHED_VALUES // rows[0].size):
                theirs = _gradients(columns[picks[row, part]] - background)
                match(ours, theirs, height, width, scratch, squares[row, part])

    list(map_matrix_work(measure, slices(len(rows), _ROWS_AT_A_TIME)))
    return np.sqrt(squares / rows[0].size)


def _gradients(images: np.ndarray) -> np.ndarray:
    """(2 C, positions). Neighbouring images share the padding between them, as rows do."""
    count, height, width, channels = images.shape
    stride, block = width + PAD, height + PAD
    flat = np.zeros((channels, (count * block + PAD) * stride + PAD), np.float32)
    blocks = flat[:, : count * block * stride].reshape(channels, count, block, stride)
    blocks[..., PAD:, PAD:] = images.transpose(3, 0, 1, 2)
    across, down = flat[:, 2:] - flat[:, :-2], flat[:, 2 * stride :] - flat[:, : -2 * stride]
    return np.concatenate([_blurred(across, stride), _blurred(down, 1)])


def _blurred(values: np.ndarray, step: int) -> np.ndarray:
    pairs = values[:, step:] + values[:, :-step]
    return pairs[:, step:] + pairs[:, :-step]
