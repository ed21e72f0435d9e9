"""What a pinhole camera that looks at the image's centre implies about a rectangle (Zhang and He).

A view's `axes` are a (3, 2) array: the plane's two directions, as homogeneous pixel positions.
"""

import math
from dataclasses import dataclass

import numpy as np

from ptl_cli.geometry.homography import Size

_FILM_DIAGONAL = math.hypot(36, 24)
_USUAL_FOCAL_LENGTH = 30  # as on a phone's main camera
_USUAL_SPREAD, _STATED_SPREAD = 0.35, 0.08  # of its logarithm: unknown, and as EXIF states it
_TRIALS = np.linspace(-4, 4, 161)  # focal lengths, in spreads from the expected one
_LIKELY = np.linspace(-2, 2, 5)


@dataclass(frozen=True)
class Camera:
    size: Size
    focal_length: float | None = None  # in 35 mm terms, if known

    def lengths(self, axes: np.ndarray, doubt: float) -> np.ndarray:
        """The true lengths of both axes, at the focal length that best makes them perpendicular.

        `doubt` is how far from that they may be, in radians. Solving for it outright fails whenever
        one pair of sides is nearly parallel, so the expected focal length has a say.
        """
        rays = self._to_rays(_TRIALS) @ axes
        # Heavy tails, for a cropped photo or a thing that is no rectangle.
        surprise = 3 * np.log1p((_skew(rays) / doubt) ** 2 / 3) + _TRIALS**2
        return np.linalg.norm(rays[surprise.argmin()], axis=0)

    def skew(self, axes: np.ndarray) -> float:
        """The least by which the axes miss a right angle with a likely lens, in radians."""
        skews = _skew(self._to_rays(_LIKELY) @ axes)
        # Between two lenses that err either way, there is one that is exact.
        return float(max(skews.min(), -skews.max(), 0))

    def perpendicular(self, direction: np.ndarray, line: np.ndarray) -> np.ndarray:
        """The direction of an image `line`, given that it is at right angles to `direction`."""
        to_ray = self._to_rays(np.zeros(1))[0]
        return np.cross(to_ray.T @ to_ray @ direction, line)

    def _to_rays(self, trials: np.ndarray) -> np.ndarray:
        spread = _STATED_SPREAD if self.focal_length else _USUAL_SPREAD
        expected = (self.focal_length or _USUAL_FOCAL_LENGTH) / _FILM_DIAGONAL
        focals = expected * math.hypot(*self.size) * np.exp(trials * spread)
        x, y = self.size.centre
        matrices = np.tile([[1, 0, -x], [0, 1, -y], [0, 0, 0]], (len(trials), 1, 1))
        matrices[:, 2, 2] = focals
        return matrices


def _skew(rays: np.ndarray) -> np.ndarray:
    cosine = rays.prod(axis=-1).sum(axis=-1) / np.linalg.norm(rays, axis=-2).prod(axis=-1)
    return np.arcsin(cosine.clip(-1, 1))
