"""Vanishing points: where lines that are parallel on the plane meet in the picture."""

from typing import NamedTuple

import numpy as np

from ptl_cli.geometry.homography import affine, rotation
from ptl_cli.geometry.straight import line_through
from ptl_cli.rectification.lines.segments import Segments

_MOST_VOTERS, _GUESSES, _MOST_FAMILIES = 1500, 300, 4
_USUAL_CONVERGENCE = 0.3  # radians per diagonal: it decides where the lines are too close to tell


class Family(NamedTuple):
    point: np.ndarray  # homogeneous, since it may be at infinity
    members: Segments
    support: float  # their weight, beyond what chance would give
    significance: float  # the same, in standard deviations of chance


def find_families(segments: Segments, diagonal: float) -> list[Family]:
    """The strongest first. No segment is in two."""
    rng = np.random.default_rng(0)
    families: list[Family] = []
    left = segments.select(np.argsort(-segments.weight))
    by_chance = np.sqrt(segments.weight**2 @ segments.doubt)
    while len(families) < _MOST_FAMILIES and len(left.ends) > 2:
        voters = left.select(slice(_MOST_VOTERS))
        guesses = _guesses(voters, rng)
        point = guesses[support(guesses, voters).argmax()]
        for _ in range(2):
            members = left.select(np.abs(misses(point, left)) < 4 * left.doubt)
            point = refit(point, members, diagonal)
        errors = np.abs(misses(point, left)) / left.doubt
        if (errors < 2).sum() < 2:
            break
        weight = support(point[None], left)[0]
        families.append(Family(point, left.select(errors < 2), weight, weight / by_chance))
        left = left.select(errors > 3)
    return families


def towards(points: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Unit vectors from (n, 2) places to (..., 3) points, as (..., n, 2)."""
    offsets = points[..., None, :2] - points[..., None, 2:] * places
    return offsets / (np.sqrt(offsets[..., :1] ** 2 + offsets[..., 1:] ** 2) + 1e-20)


def misses(point: np.ndarray, segments: Segments) -> np.ndarray:
    """The sine of the angle by which each segment points past `point`."""
    return (towards(point, segments.middles) * _lines(segments)[:, :2]).sum(axis=-1)


def refit(point: np.ndarray, segments: Segments, diagonal: float) -> np.ndarray:
    """Robust least squares, from near the answer.

    Among lines through one point, slope is linear in intercept, even if the point is at infinity.
    """
    if len(segments.ends) < 2:
        return point
    centre = np.average(segments.middles, axis=0, weights=segments.weight)
    x, y = towards(point, centre[None])[0]
    from_local = affine(rotation(np.arctan2(y, x)) * diagonal, centre)
    local = segments.through(np.linalg.inv(from_local))
    a, b, c = _lines(local).T
    # a + b * slope + c * bend = 0 for a line through (1, slope, bend).
    design, fit = np.column_stack([b, c]), np.linalg.solve(from_local, point)
    fit = fit[1:] / max(fit[0], 1e-9)
    distance = np.linalg.norm(np.append(1, fit[0]) - fit[1] * local.middles, axis=1)
    doubt = segments.doubt * np.maximum(distance, 0.2)
    for slack in (8, 6, 4, 3, 2, 2, 2, 2):
        errors = (design @ fit + a) / (doubt * slack)
        weights = 1 / (doubt * (1 + errors**2)) ** 2
        normal = design.T * weights @ design + np.diag([1e-9, _USUAL_CONVERGENCE**-2])
        fit = np.linalg.solve(normal, -design.T @ (weights * a))
    return from_local @ np.append(1, fit)


def _lines(segments: Segments) -> np.ndarray:
    return line_through(segments.ends[:, 0], segments.ends[:, 1])


def _guesses(segments: Segments, rng: np.random.Generator) -> np.ndarray:
    """Where pairs meet, favouring heavy segments of about the same direction."""
    lines, chances = _lines(segments), segments.weight**2 / (segments.weight**2).sum()
    first, second = lines[rng.choice(len(lines), (2, 3 * _GUESSES), p=chances)]
    is_alike = np.abs((first[:, :2] * second[:, :2]).sum(axis=1)) > 0.7
    meetings = np.cross(first, second)[is_alike & (first != second).any(axis=1)][:_GUESSES]
    parallels = np.cross(first[:30], [0, 0, 1])
    points = np.vstack([meetings, parallels])
    return points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-30)


def support(points: np.ndarray, segments: Segments) -> np.ndarray:
    """Votes from opposite sides of a point cancel: those are spokes, not parallels on a plane."""
    x, y, w = points.T.astype(np.float32)[..., None]
    middles, normals = segments.middles.T.astype(np.float32), _lines(segments).T.astype(np.float32)
    across, down = x - w * middles[0], y - w * middles[1]
    inverse = 1 / np.sqrt(across * across + down * down + np.float32(1e-20))
    errors = (across * normals[0] + down * normals[1]) * inverse / np.float32(2 * segments.doubt)
    votes = np.maximum(1 - errors * errors, 0) * inverse
    pull = np.hypot(*((votes * part) @ np.float32(segments.weight) for part in (across, down)))
    by_chance = segments.weight @ segments.doubt * 8 / (3 * np.pi)
    return pull - by_chance
