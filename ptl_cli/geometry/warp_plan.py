"""How much each of many warps shrinks its image, and so how it must be filtered.

All are planned at once, with the matrices along the last axis: NumPy's overhead for one is a
hundred times the warp of a digit.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_UNFILTERED_SHRINK = 1.5  # bilinear taps still touch every pixel, and a filter would only blur
_MOST_SAMPLES = 4  # along each side of an output pixel
_PROBES = np.reshape(np.meshgrid(*[[0.15, 0.5, 0.85]] * 2), (2, -1, 1))
_NEXT, _LAST = [1, 2, 0], [2, 0, 1]


class WarpPlan(NamedTuple):
    matrices: np.ndarray
    inverses: np.ndarray  # zeros where there is none, so that nothing is in front
    samples: np.ndarray  # across and down each output pixel: enough to skip no input pixel
    reductions: np.ndarray  # how many times smaller the image has to be made first

    def only(self, part: slice | int) -> "WarpPlan":
        matrices, inverses, samples, reductions = self
        return WarpPlan(matrices[part], inverses[part], samples[part], reductions[part])


def plan_warps(
    matrices: np.ndarray, sources: ArrayLike, targets: ArrayLike, evenly: bool = False
) -> WarpPlan:
    """For (n, 3, 3) matrices. The sizes are one width and height, or one for each.

    `evenly` filters along both axes as much as the most shrunken direction needs.
    """
    source, target = (np.reshape(sizes, (-1, 2)).T[:, None] for sizes in (sources, targets))
    with np.errstate(all="ignore"):
        forward = np.ascontiguousarray(matrices.transpose(1, 2, 0), np.float64)
        backward = _inverse(forward)
        across, down, is_shown = _pixel_sides(forward, backward, source, target)
        squares = np.stack([side[0] ** 2 + side[1] ** 2 for side in (across, down)])
        areas = across[0] * down[1] - across[1] * down[0]
        squared_widths = np.where(is_shown, areas**2 / np.maximum(*squares), np.inf)
        least = np.sqrt(np.fmin.reduce(squared_widths))
        if evenly:  # the square of the larger singular value
            squares[:] = squares.mean(axis=0) + np.sqrt(abs(squares.mean(axis=0) ** 2 - areas**2))
        spans = np.sqrt(np.fmax.reduce(squares * is_shown, axis=1, initial=1))
    samples = np.where(spans > _UNFILTERED_SHRINK, np.ceil(spans - 1e-6), 1).clip(max=_MOST_SAMPLES)
    most = np.maximum(*spans)
    reduces = (most > _MOST_SAMPLES) & (least > _UNFILTERED_SHRINK)
    reductions = np.where(reduces, np.fmin(least, most / 2), 1)
    inverses = backward.transpose(2, 0, 1).copy()
    return WarpPlan(matrices, inverses, samples.T.astype(np.int64, order="C"), reductions)


def _pixel_sides(
    forward: np.ndarray, backward: np.ndarray, source: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An output pixel is a parallelogram in the input. These are its (2, probes, n) sides at points
    spread over both frames, and whether there is content at each."""
    count = _PROBES.shape[1]
    probes = np.empty((2, 2 * count, forward.shape[2]))
    probes[:, :count] = _PROBES * target - 0.5
    probes[:, count:] = _divided(_mapped(forward, _PROBES * source - 0.5))
    mapped = _mapped(backward, probes)
    origins = _divided(mapped)
    across, down = (_divided(mapped + backward[:, axis, None]) - origins for axis in (0, 1))
    is_shown = _inside(probes, target) & _inside(origins, source)
    return across, down, is_shown & np.isfinite(across[0] + down[0])


def _inverse(matrices: np.ndarray) -> np.ndarray:
    following, last = matrices[_NEXT], matrices[_LAST]
    cofactors = following[:, _NEXT] * last[:, _LAST] - following[:, _LAST] * last[:, _NEXT]
    inverses = cofactors.swapaxes(0, 1) / (matrices[0] * cofactors[0]).sum(axis=0)
    return np.where(np.isfinite(inverses).all(axis=(0, 1)), inverses, 0)


def _mapped(matrices: np.ndarray, points: np.ndarray) -> np.ndarray:
    return (
        matrices[:, 0, None] * points[0] + matrices[:, 1, None] * points[1] + matrices[:, 2, None]
    )


def _divided(mapped: np.ndarray) -> np.ndarray:
    """Not finite beyond the horizon."""
    return mapped[:2] / np.maximum(mapped[2], 0)


def _inside(points: np.ndarray, size: np.ndarray) -> np.ndarray:
    is_within = (points >= -0.5) & (points <= size - 0.5)
    return is_within[0] & is_within[1]
