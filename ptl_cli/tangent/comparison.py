"""One pair in full: its distances, the move between them, and whether that can be believed."""

from dataclasses import dataclass

import numpy as np

from ptl_cli.geometry.homography import Size
from ptl_cli.tangent.api import in_one_space
from ptl_cli.tangent.motions import flowed, units_per_amount
from ptl_cli.tangent.options import DistanceOptions, Variant
from ptl_cli.tangent.pairwise import Metric
from ptl_cli.tangent.planes import NEGLIGIBLE, orthonormal
from ptl_cli.tangent.space import Space

_STEPS = 4
_UNSEEN_MOTION = 1e-3  # of the strongest, as is the turn of a disc
_MOST_LEFT = 0.5  # of the Euclidean distance, by a move that explains it
# Of the change that a shift by the smoothing width makes: what is too little to need explaining,
# and the most that tangents can follow.
_SLIGHT, _REACH = 0.3, 2
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Comparison:
    space: Space
    variant: Variant
    tangent: float
    euclidean: float
    move: dict[str, float]  # from the first image to the second, in each motion's unit
    within_reach: bool
    points: np.ndarray  # (2, C, h, w)
    tangents: np.ndarray  # (2, tangents, C, h, w)

    def closest_points(self) -> np.ndarray:
        """On each image's plane, to the other image."""
        bases = orthonormal(self.tangents, self.points)
        gaps = (self.points[::-1] - self.points).reshape(2, -1, 1)
        return self.points + (bases.mT @ (bases @ gaps)).reshape(self.points.shape)


def compare(first: np.ndarray, second: np.ndarray, options: DistanceOptions) -> Comparison:
    """Two (H, W, C) images. Pixels in the move are the first one's."""
    space, rows, columns = in_one_space(first[None], second[None], options)
    pair = np.concatenate([rows, columns])
    points, tangents = space.points(pair), space.tangents(pair)
    euclidean = root_mean_square(points[1] - points[0])
    per_width = max(space.smooth, 1) * _steepness(points)
    amounts, left = _real_move(space, space.detailed(first), columns)
    explained = left <= max(_MOST_LEFT * euclidean, _SLIGHT * per_width, _ROUNDING)
    if not explained:  # and then further steps only wander
        amounts, _ = _linear_move(space, pair)
    travel = root_mean_square(np.tensordot(amounts, tangents[0], 1))
    units = [units_per_amount(name, Size.of(first)) for name in space.names]
    return Comparison(
        space,
        options.variant,
        tangent=Metric(space, options.variant).matrix(rows, columns).item(),
        euclidean=euclidean,
        move=dict(zip(space.names, (amounts * units).tolist(), strict=True)),
        within_reach=explained and travel <= _REACH * per_width + _ROUNDING,
        points=points,
        tangents=tangents,
    )


def root_mean_square(values: np.ndarray) -> float:
    return float(np.linalg.norm(values) / np.sqrt(max(values.size, 1)))


def _linear_move(space: Space, pair: np.ndarray) -> tuple[np.ndarray, float]:
    """The amounts, and the distance left. Halfway, the tangents are right to second order."""
    points = space.points(pair)
    gap = (points[1] - points[0]).ravel()
    halfway = space.tangents(pair).mean(axis=0).reshape(-1, gap.size)
    axes, lengths, changes = np.linalg.svd(halfway, full_matrices=False)
    seen = lengths > max(_UNSEEN_MOTION * lengths[0], NEGLIGIBLE * np.linalg.norm(points))
    amounts = axes[:, seen] @ (changes[seen] @ gap / lengths[seen])
    return amounts, root_mean_square(gap - amounts @ halfway)


def _real_move(space: Space, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, float]:
    """One linear step overshoots. So make the move for real, and add what is still missing."""
    warps = space.directions.any(axis=1)
    amounts, least = np.zeros(len(space.names)), np.inf
    for _ in range(_STEPS):
        moved = space.fitted(flowed(start, amounts @ space.directions, space.source)[None])
        missing, left = _linear_move(space, np.concatenate(np.broadcast_arrays(moved, end)))
        if left >= least or np.abs(missing).max() > 1:  # no better, or out of the frame
            break
        amounts, least = amounts * warps + missing, left
    return amounts, least


def _steepness(points: np.ndarray) -> float:
    """The change that a shift by one pixel makes."""
    return (root_mean_square(np.diff(points, axis=2)) + root_mean_square(np.diff(points))) / 2
