"""Standing a building upright: finding where its verticals meet, and levelling the camera."""

import math
from typing import NamedTuple

import numpy as np

from ptl_cli.geometry.camera import Camera
from ptl_cli.rectification.lines.plane import Plane
from ptl_cli.rectification.lines.segments import Segments, rough_segments
from ptl_cli.rectification.lines.vanishing import misses, refit, support

_MOST_LEAN = math.radians(40)  # of a segment that may be a vertical
_MOST_VOTERS, _GUESSES = 800, 600
_USUAL_ROLL, _USUAL_PITCH = math.radians(10), math.radians(35)  # larger ones need more support
_LEAST_SIGNIFICANCE = 6  # in standard deviations of the support that chance gives


class Verticals(NamedTuple):
    point: np.ndarray  # homogeneous: where they meet
    lines: Segments
    confidence: float  # their share of all the edges that are anywhere near upright

    def plane(self, camera: Camera) -> Plane:
        """Return the upright plane that the camera faces.

        Viewing it from straight ahead undoes the camera's pitch and roll, and keeps its heading.
        """
        return Plane.square_to(self.point, np.array(camera.size.centre), camera)


def find_verticals(grey: np.ndarray, camera: Camera) -> Verticals | None:
    """Return the best supported family of lines that a hand-held camera could see as verticals."""
    segments = rough_segments(grey)
    segments = segments.select(np.abs(misses(np.eye(3)[1], segments)) < math.sin(_MOST_LEAN))
    if len(segments.ends) < 2:
        return None
    voters = segments.select(np.argsort(-segments.weight)[:_MOST_VOTERS])
    guesses = _meeting_points(voters)
    point = guesses[(support(guesses, voters) * _plausibility(guesses, camera)).argmax()]
    for _ in range(3):
        members = segments.select(np.abs(misses(point, segments)) < 4 * segments.doubt)
        point = refit(point, members, math.hypot(*camera.size))
    weight = float(support(point[None], segments)[0])
    if weight < _LEAST_SIGNIFICANCE * np.sqrt(segments.weight**2 @ segments.doubt):
        return None
    lines = segments.select(np.abs(misses(point, segments)) < 2 * segments.doubt)
    return Verticals(point, lines, weight / float(segments.weight.sum()))


def _meeting_points(segments: Segments) -> np.ndarray:
    """Return where random pairs of the segments meet, and the point of exactly upright lines."""
    ends = np.concatenate([segments.ends, np.ones((len(segments.ends), 2, 1))], axis=2)
    lines, chances = np.cross(ends[:, 0], ends[:, 1]), segments.weight / segments.weight.sum()
    first, second = np.random.default_rng(0).choice(len(lines), (2, _GUESSES), p=chances)
    points = np.vstack([np.cross(lines[first], lines[second])[first != second], (0, 1, 0)])
    return points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-30)


def _plausibility(points: np.ndarray, camera: Camera) -> np.ndarray:
    """Return 1 for the zenith of a level camera, and less the more it would roll or pitch."""
    offsets = np.abs(points[:, :2] - points[:, 2:] * camera.size.centre)
    roll = np.arctan2(*offsets.T)
    pitch = np.arctan2(np.abs(points[:, 2]) * max(camera.size), np.hypot(*offsets.T))
    return 1 / (1 + (roll / _USUAL_ROLL) ** 2 + (pitch / _USUAL_PITCH) ** 4)
