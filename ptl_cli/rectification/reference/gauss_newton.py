"""The fit: Gauss-Newton on a pyramid, under a robust MSE of locally normalised intensities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from ptl_cli.geometry.homography import affine, project, rescaled
from ptl_cli.geometry.jacobian import DIRECTIONS, from_parameters, jacobian_along
from ptl_cli.rectification.options import Motion
from ptl_cli.rectification.reference.overlay import Frame, Overlay, Pair, local_mean, working_frame

_ROUGH_SAMPLES, _EXACT_SAMPLES = 12_000, 60_000
_LEVEL_RATIO = 12  # at most, in area
_MOST_ROUNDS = 6  # of laying the images over each other afresh, on one level
_MOST_STEPS = 8  # in a round
_FAINTEST = 0.005
_ROW = 128  # cv2.remap takes its points as an image


@dataclass(frozen=True)
class Fit:
    image_from_reference: np.ndarray
    losses: list[list[float]] = field(default_factory=list)  # for each level, at each step
    stages: list[np.ndarray] = field(default_factory=list)  # the matrix after each trained layer


class _Samples(NamedTuple):
    points: np.ndarray  # (rows, _ROW, 2), in working pixels
    targets: np.ndarray  # the reference there
    weights: np.ndarray
    jacobian: np.ndarray  # a row for each of the 8 parameters, then for each nuisance
    image: np.ndarray


def fit(
    pairs: Sequence[Pair],
    start: Fit,
    motion: Motion,
    areas: Sequence[float],
    exact: bool = False,
    focus: np.ndarray | None = None,
) -> Fit:
    """Refine one matrix for all the `pairs`, on a level of each of those `areas` in pixels.

    If `exact`, the last level is worked to a hundredth of a pixel. Given a `focus`, a polygon in
    the reference, only that counts.
    """
    matrix, losses = start.image_from_reference, list(start.losses)
    for number, area in enumerate(areas, 1):
        last = exact and number == len(areas)
        losses.append([])
        for _ in range(_MOST_ROUNDS):
            frame = working_frame(pairs[0], matrix, area, focus)
            matrix, moved = _round(pairs, matrix, frame, motion, last, losses[-1])
            if moved < (0.5 if last else 1):
                break
    return Fit(rescaled(matrix), losses)


def level_areas(coarsest: float, finest: float) -> list[float]:
    """Evenly spaced levels after `coarsest`, up to `finest`."""
    count = max(math.ceil(math.log(finest / coarsest, _LEVEL_RATIO)), 1)
    return [coarsest * (finest / coarsest) ** (level / count) for level in range(1, count + 1)]


def _round(
    pairs: Sequence[Pair],
    matrix: np.ndarray,
    frame: Frame,
    motion: Motion,
    exact: bool,
    losses: list[float],
) -> tuple[np.ndarray, float]:
    """The improved matrix, and how far it moved the overlap's corners, in working pixels."""
    # Parameters act on the reference's own coordinates, so that a similarity stays one.
    centre = frame.corners.mean(axis=0)
    radius = float(np.abs(frame.corners - centre).max())
    from_unit, corners = affine(radius, centre), (frame.corners - centre) / radius
    working_from_unit = frame.from_reference @ from_unit
    unit_from_working = np.linalg.inv(working_from_unit)
    budget = max((_EXACT_SAMPLES if exact else _ROUGH_SAMPLES) // len(pairs), 1000)
    samples = [
        _choose_samples(Overlay(pair, matrix, frame, _FAINTEST), working_from_unit, budget, exact)
        for pair in pairs
    ]

    def distance(change: np.ndarray) -> float:
        return float(
            np.abs((project(change, corners) - corners) @ working_from_unit[:2, :2].T).max()
        )

    change = np.eye(3)
    for _ in range(_MOST_STEPS):
        shift = working_from_unit @ change @ unit_from_working
        hessians, gradients, errors = zip(
            *(_normal_equations(one, shift) for one in samples), strict=True
        )
        losses.append(sum(errors) / len(errors))
        step = _solve(np.sum(hessians, 0), np.sum(gradients, 0), DIRECTIONS[motion])
        change = change @ step
        if not distance(step) > (0.005 if exact else 0.05):
            break
    return matrix @ from_unit @ change @ np.linalg.inv(from_unit), distance(change)


def _choose_samples(
    overlay: Overlay, working_from_unit: np.ndarray, budget: int, exact: bool
) -> _Samples:
    """The pixels that say most about the fit: steep ones, where the images agree all around."""
    difference = overlay.image - overlay.reference
    trust = 1 / (local_mean(difference * difference) + np.float32(0.02))
    # The mean of both gradients makes each step second-order, and halves their noise.
    both = overlay.image + overlay.reference
    across, down = (cv2.Sobel(both, -1, *order, ksize=1, scale=0.25) for order in ((1, 0), (0, 1)))
    inner = cv2.erode(overlay.valid, np.ones((3, 3)), borderValue=0)
    chosen = _largest(((across * across + down * down) * trust * inner).ravel(), budget)

    count = len(chosen)
    chosen = np.concatenate([chosen, np.zeros(_ROW - count % _ROW, int)])
    weights = trust.take(chosen)
    weights[count:] = 0
    row, column = (axis.astype(np.float32) for axis in np.divmod(chosen, both.shape[1]))
    (a, b, left), (c, d, top), _ = np.linalg.inv(working_from_unit).tolist()
    x, y = a * column + b * row + left, c * column + d * row + top
    (a, b, _), (c, d, _), _ = working_from_unit.tolist()
    across, down = across.take(chosen), down.take(chosen)
    jacobian = jacobian_along(x, y, a * across + c * down, b * across + d * down)
    # Differences in contrast, sharpness and gamma, which the fit would else mistake for a move.
    nuisances = [both, cv2.Laplacian(both, -1), *([overlay.change_with_gamma()] if exact else [])]
    jacobian = np.vstack([jacobian, *(nuisance.take(chosen) for nuisance in nuisances)])
    points = np.stack([column, row], axis=-1).reshape(-1, _ROW, 2)
    return _Samples(points, overlay.reference.take(chosen), weights, jacobian, overlay.image)


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """Where about `count` of the largest positive values are."""
    probe = values[:: len(values) // 5000 | 1]
    rank = len(probe) - math.ceil(len(probe) * count / len(values))
    return np.flatnonzero(values > (np.partition(probe, rank)[rank] if rank > 0 else 0))


def _normal_equations(samples: _Samples, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    moved = cv2.perspectiveTransform(samples.points, shift)
    seen = cv2.remap(samples.image, moved, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    residuals = samples.targets - seen.ravel()
    squares = residuals * residuals
    weights = samples.weights / (1 + squares * samples.weights / 6)  # Cauchy's, at the local spread
    weighted = samples.jacobian * weights
    loss = float(squares @ weights) / max(float(weights.sum()), 1e-12)
    return (weighted @ samples.jacobian.T).astype(float), (weighted @ residuals).astype(float), loss


def _solve(hessian: np.ndarray, gradient: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The step along `directions`, as a matrix. The nuisances are solved for too, then dropped."""
    count, nuisances = len(directions), len(gradient) - 8
    free = np.zeros((count + nuisances, len(gradient)))
    free[:count, :8], free[count:, 8:] = directions, np.eye(nuisances)
    hessian = free @ hessian @ free.T
    # The damping holds still whatever the picture does not pin down, such as a slide along a line.
    damping = np.full(len(free), 1e-9)
    damping[:count] += 1e-6 * hessian.diagonal()[:count].sum()
    return from_parameters(
        np.linalg.solve(hessian + np.diag(damping), free @ gradient)[:count] @ directions
    )
