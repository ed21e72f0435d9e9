"""Which two families of lines belong to one plane."""

import math
from itertools import combinations

import numpy as np

from ptl_cli.geometry.camera import Camera
from ptl_cli.rectification.lines.segments import Segments
from ptl_cli.rectification.lines.vanishing import Family, find_families, towards

_NARROWEST = math.radians(25)  # between the two directions, in the picture
_NEAREST = 0.1  # of the diagonal, from the lines' centre to where they vanish
_USUAL_SKEW = math.radians(20)  # generous, for crops and for warps that no camera made
_LEAST_SHARE, _LEAST_SIGNIFICANCE = 0.1, 8  # of all segments' weight, and of the weaker family
_LONE_SHARE, _LONE_SIGNIFICANCE = 0.25, 15  # for rows on paper, with nothing across them


def choose_families(segments: Segments, camera: Camera, is_paper: bool) -> tuple[Family, ...]:
    """Two, or none. On paper one is enough, such as rows of handwriting."""
    families, total = find_families(segments, math.hypot(*camera.size)), segments.weight.sum()
    significant = [one for one in families if one.significance > _LEAST_SIGNIFICANCE]
    pairs = [(_merit(pair, camera), pair) for pair in combinations(significant, 2)]
    merit, pair = max(pairs, key=lambda scored: scored[0], default=(0, ()))
    if merit > _LEAST_SHARE * total:
        return pair
    return tuple(one for one in significant[:1] if is_paper and _is_enough_alone(one, total))


def centre_of(families: tuple[Family, ...]) -> np.ndarray:
    members = [family.members for family in families]
    return np.mean([np.average(one.middles, axis=0, weights=one.weight) for one in members], axis=0)


def could_be_plane(points: np.ndarray, centre: np.ndarray, camera: Camera) -> bool:
    distances = np.linalg.norm(points[:, :2] - points[:, 2:] * centre, axis=1)
    are_far = distances > _NEAREST * math.hypot(*camera.size) * np.abs(points[:, 2])
    sine = abs(np.linalg.det(towards(points, centre[None])[:, 0]))
    return bool(are_far.all() and sine > math.sin(_NARROWEST))


def _is_enough_alone(family: Family, total: float) -> bool:
    return family.support > _LONE_SHARE * total and family.significance > _LONE_SIGNIFICANCE


def _merit(pair: tuple[Family, Family], camera: Camera) -> float:
    points = np.array([family.point for family in pair])
    if not could_be_plane(points, centre_of(pair), camera):
        return 0.0
    support = math.prod(max(family.support, 0) for family in pair)
    return math.sqrt(support) / (1 + (camera.skew(points.T) / _USUAL_SKEW) ** 2)
