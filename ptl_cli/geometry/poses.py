"""Kinds of random pose. A pose is a few numbers, which give a matrix for an image of any size.

Matrices map input pixels to output pixels. They are made for one pose or for many.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import (
    UNIT_SQUARE,
    Size,
    affine,
    frame_corners,
    in_pixels,
    is_convex,
    project,
    quadrilateral_from_unit,
    rescaled,
    rotation,
)

Degrees = float | Sequence[float]  # one angle, or the lowest and the highest
DEFAULT_STRENGTH, DEFAULT_FOV = 0.2, 60.0
_ALWAYS_CONVEX = 0.25  # below this strength, no corner can reach the diagonal
_MOST_ZOOM = 100
_ANGLE_LIMITS = {"tilt": (-90, 90), "pan": (-90, 90), "roll": (-361, 361), "fov": (0, 180)}


class Random(Protocol):
    def uniform(self, low: float, high: float, size: tuple[int, ...], /) -> np.ndarray: ...


class Poses(ABC):
    @abstractmethod
    def draw(self, rng: Random, count: int) -> np.ndarray: ...

    @abstractmethod
    def rest(self) -> ArrayLike:
        """The pose whose matrix is exactly the identity."""

    @abstractmethod
    def matrices(self, poses: np.ndarray, size: Size) -> np.ndarray: ...

    def output_size(self, size: Size) -> Size:
        return size

    def may_show_horizon(self) -> bool:
        return False


@dataclass(frozen=True)
class CornerMoves(Poses):
    """Each corner moves uniformly by up to `strength` times the sides, until they are convex."""

    strength: float

    def __post_init__(self) -> None:
        check_strength(self.strength)

    def draw(self, rng: Random, count: int) -> np.ndarray:
        if self.strength < _ALWAYS_CONVEX:
            return UNIT_SQUARE + rng.uniform(-self.strength, self.strength, (count, 4, 2))
        poses, pending = np.empty((count, 4, 2)), np.arange(count)
        while len(pending):
            moves = rng.uniform(-self.strength, self.strength, (len(pending), 4, 2))
            poses[pending] = moved = UNIT_SQUARE + moves
            pending = pending[~is_convex(moved)]
        return poses

    def rest(self) -> ArrayLike:
        return UNIT_SQUARE

    def matrices(self, poses: np.ndarray, size: Size) -> np.ndarray:
        return in_pixels(quadrilateral_from_unit(poses), size, (-0.5, -0.5))


@dataclass(frozen=True)
class CameraTurns(Poses):
    """A pinhole camera circles the picture's centre, at the distance from which it fills the frame.

    Positive angles move the top away (tilt), the right side away (pan), and turn anticlockwise
    (roll). The field of view spans the longer side.
    """

    ranges: Sequence[Sequence[float]]  # the lowest and highest tilt, pan, roll and fov, in degrees

    def __post_init__(self) -> None:
        for (name, (low, high)), span in zip(_ANGLE_LIMITS.items(), self.ranges, strict=True):
            if not low < span[0] <= span[1] < high:
                wanted = f"{name} must lie between {low} and {high} degrees, the lower end first"
                raise InputError(f"{wanted}; got {span[0]:g}:{span[1]:g}")

    def draw(self, rng: Random, count: int) -> np.ndarray:
        low, high = np.radians(self.ranges).T
        return low + (high - low) * rng.uniform(0, 1, (count, 4))

    def rest(self) -> ArrayLike:
        return 0, 0, 0, 1

    def may_show_horizon(self) -> bool:
        """In a square image, whose corners are the farthest from its centre."""
        tilt, pan, _, fov = np.radians(np.abs(self.ranges).max(axis=1))
        tilts = np.linspace(0, tilt)
        return bool((np.sin(pan) * np.cos(tilts) + np.sin(tilts)).max() * np.tan(fov / 2) >= 0.999)

    def matrices(self, poses: np.ndarray, size: Size) -> np.ndarray:
        cos_tilt, cos_pan, cos_roll, _ = np.cos(poses.T)
        sin_tilt, sin_pan, sin_roll, _ = np.sin(poses.T)
        depth = np.tan(poses.T[3] / 2)  # of a unit step, over the camera's distance
        x, y = cos_pan, sin_pan * sin_tilt
        across = (
            x * cos_roll + y * sin_roll,
            y * cos_roll - x * sin_roll,
            sin_pan * cos_tilt * depth,
        )
        down = cos_tilt * sin_roll, cos_tilt * cos_roll, -sin_tilt * depth
        zero = np.zeros_like(depth)
        turned = np.array([across, down, (zero, zero, zero + 1)]).T
        return in_pixels(turned, (max(size) / 2,) * 2, size.centre)


@dataclass(frozen=True)
class GivenMatrix(Poses):
    matrix: Sequence[Sequence[float]]

    def __post_init__(self) -> None:
        matrix = np.array(self.matrix, float)
        if matrix.shape != (3, 3) or not np.isfinite(matrix).all():
            raise InputError("a matrix must be 3x3 finite numbers")
        if np.linalg.matrix_rank(matrix) < 3:
            raise InputError("the matrix has no inverse, so it would leave nothing of an image")

    def draw(self, rng: Random, count: int) -> np.ndarray:
        return np.tile(np.array(self.matrix, float), (count, 1, 1))

    def rest(self) -> ArrayLike:
        return np.eye(3)

    def matrices(self, poses: np.ndarray, size: Size) -> np.ndarray:
        """With the sign that puts in front what is at the output's centre, or else the input's."""
        centre = np.array([*size.centre, 1])
        shown = np.linalg.inv(poses) @ centre
        with np.errstate(all="ignore"):
            places = shown[..., :2] / shown[..., 2:]
        is_inside = ((places >= 0) & (places <= 2 * centre[:2])).all(axis=-1)
        w = np.where(is_inside, shown[..., 2], poses[..., 2, :] @ centre)
        return rescaled(poses * np.where(w < 0, -1, 1)[..., None, None])


class ProjectiveMnist(Poses):
    """Tai, Bailis and Valiant's poses, about the centre of a canvas of 64 px for each 28."""

    _CANVAS = 64 / 28

    def draw(self, rng: Random, count: int) -> np.ndarray:
        turn, shear, scale, aspect, b, c = rng.uniform(-1, 1, (count, 6)).T
        scale, aspect = 2 ** ((scale + 1) / 2), 1.5**aspect
        poses = np.tile(np.eye(3), (count, 1, 1))
        poses[:, 0, 1] = 1.5 * shear
        poses[:, :2, :2] *= np.c_[scale * aspect, scale / aspect][:, None]
        poses[:, :2] = rotation(np.pi * turn) @ poses[:, :2]
        poses[:, 2, :2] = 0.8 * self._CANVAS * np.c_[b, c * (1 - abs(b))]
        return poses

    def rest(self) -> ArrayLike:
        return np.eye(3)

    def matrices(self, poses: np.ndarray, size: Size) -> np.ndarray:
        canvas = self.output_size(size)
        centred = affine(1, np.subtract(canvas, size) // 2)
        unit = canvas.width / 2, canvas.height / 2
        return rescaled(in_pixels(poses, unit, canvas.centre) @ centred)

    def output_size(self, size: Size) -> Size:
        return Size(*(round(side * self._CANVAS) for side in size))


@dataclass(frozen=True)
class Framed(Poses):
    """Poses of another kind, followed by a random zoom and then by a fit to the output's frame.

    A pose is the other kind's, flattened, with the zoom as one more number. Without a zoom, the
    same random numbers are drawn as by the other kind alone.
    """

    kind: Poses
    zoom: Sequence[float] | None = None  # the lowest and highest factor, about the output's centre
    keep_in_frame: bool = False  # shrink and shift until nothing is cut off
    crop: bool = False  # zoom in until no border shows

    def __post_init__(self) -> None:
        if self.keep_in_frame and self.crop:
            raise InputError("the crop fill cuts an image off, so it cannot also be kept in frame")
        if self.keep_in_frame and self.kind.may_show_horizon():
            cause = (
                "at these angles the horizon may cross an image, which cannot be kept in the frame"
            )
            raise InputError(f"{cause}; lower the fov, or do not keep it in frame")
        if self.zoom and not 1 / _MOST_ZOOM <= self.zoom[0] <= self.zoom[1] <= _MOST_ZOOM:
            wanted = f"zoom must lie from {1 / _MOST_ZOOM} to {_MOST_ZOOM}, the lower end first"
            raise InputError(f"{wanted}; got {self.zoom[0]:g}:{self.zoom[1]:g}")

    def draw(self, rng: Random, count: int) -> np.ndarray:
        poses = self.kind.draw(rng, count)
        if self.zoom is None:
            return poses
        flat = poses.reshape(count, np.size(self.kind.rest()))
        return np.hstack([flat, rng.uniform(self.zoom[0], self.zoom[1], (count, 1))])

    def rest(self) -> ArrayLike:
        return self.kind.rest() if self.zoom is None else np.append(self.kind.rest(), 1)

    def matrices(self, poses: np.ndarray, size: Size) -> np.ndarray:
        target = self.output_size(size)
        if self.zoom is None:
            matrices = self.kind.matrices(poses, size)
        else:
            own = poses[..., :-1].reshape(*poses.shape[:-1], *np.shape(self.kind.rest()))
            matrices = _zoom_about(target.centre, poses[..., -1:]) @ self.kind.matrices(own, size)
        if self.keep_in_frame:
            return kept_in_frame(matrices, size, target)
        return cropped(matrices, size, target) if self.crop else matrices

    def output_size(self, size: Size) -> Size:
        return self.kind.output_size(size)

    def may_show_horizon(self) -> bool:
        return self.kind.may_show_horizon()


def check_strength(strength: float) -> None:
    if not 0 <= strength < 1:
        raise InputError(f"a strength must be at least 0 and below 1, such as 0.2; got {strength}")


def camera_ranges(**angles: Degrees | None) -> list[list[float]] | None:
    """For `CameraTurns`, from any of tilt, pan, roll and fov; None if none is given."""
    if not (given := {name: one for name, one in angles.items() if one is not None}):
        return None
    if list(given) == ["fov"]:
        raise InputError("a field of view alone moves nothing; give a tilt or a pan too")
    chosen = dict.fromkeys(_ANGLE_LIMITS, 0.0) | {"fov": DEFAULT_FOV} | given
    if wrong := [name for name, one in chosen.items() if np.shape(one) not in ((), (1,), (2,))]:
        raise InputError(f"{wrong[0]} must be one angle, or the two ends of a range")
    return [np.resize(one, 2).astype(float).tolist() for one in chosen.values()]


def parse_camera(**angles: str) -> list[list[float]] | None:
    """Checked `camera_ranges`, from the texts of flags such as `tilt="-30:30"`."""
    ranges = camera_ranges(**{name: parse_range(text, name) for name, text in angles.items()})
    if ranges:
        CameraTurns(ranges)
    return ranges


def parse_range(text: str, name: str) -> list[float]:
    """The one or two numbers in the text of the flag `name`, which is an angle or the zoom."""
    try:
        return [float(part) for part in text.split(":")]
    except ValueError:
        one, span = ("a factor, such as 1.1", "0.8:1.2")
        if name in _ANGLE_LIMITS:
            one, span = "degrees, such as 30", "-30:30"
        raise InputError(
            f"--{name} takes {one}, or a range, such as {span}; got {text!r}"
        ) from None


def zoom_range(zoom: float | Sequence[float] | None) -> list[float] | None:
    """The lowest and highest zoom for `Framed`, from one factor or from two."""
    if zoom is None:
        return None
    if np.shape(zoom) not in ((), (1,), (2,)):
        raise InputError("zoom must be one factor, or the two ends of a range")
    return np.resize(zoom, 2).astype(float).tolist()


def kept_in_frame(matrices: np.ndarray, source: Size, target: Size) -> np.ndarray:
    """Shrink and shift each, no more than it takes to bring all its image's corners inside."""
    corners = project(matrices, frame_corners(source)) + 0.5
    if not np.isfinite(corners).all():
        raise InputError("the horizon crosses the image, so it cannot be kept in the frame")
    low, high = corners.min(axis=-2), corners.max(axis=-2)
    scale = 1 / np.maximum(((high - low) / target).max(axis=-1, keepdims=True), 1)
    centre, reach = (low + high) / 2, (high - low) / 2 * scale
    shift = np.clip(centre, reach, target - reach) - centre * scale + (scale - 1) / 2
    return affine(scale[..., None] * np.eye(2), shift) @ matrices


def cropped(matrices: np.ndarray, source: Size, target: Size) -> np.ndarray:
    """Zoom each matrix in, no more than it takes for its image to cover the whole output.

    The zoom is about the place where the image's centre lands, so the subject stays where it was.
    This also removes the horizon, since all that is left in view is part of the image.
    """
    centre = project(matrices, np.array([source.centre]))
    if not np.isfinite(centre).all():
        raise InputError("the image's centre is beyond the horizon, so it cannot be cropped")
    # The image's four sides, as lines in the output that are positive towards the inside.
    right, bottom = np.subtract(source, 0.5)
    sides = [[1, 0, 0.5], [-1, 0, right], [0, 1, 0.5], [0, -1, bottom]] @ np.linalg.inv(matrices)
    normals = sides[..., :2].swapaxes(-1, -2)
    room = centre @ normals + sides[..., None, :, 2]
    reach = (centre - frame_corners(target)) @ normals
    zoom = (reach / room).max(axis=(-1, -2))[..., None]
    return _zoom_about(centre[..., 0, :], np.where(zoom > 1 + 1e-9, zoom, 1)) @ matrices


def _zoom_about(point: ArrayLike, factors: np.ndarray) -> np.ndarray:
    """The matrices that scale by (..., 1) `factors` and leave `point` where it is."""
    return affine(factors[..., None] * np.eye(2), (1 - factors) * np.asarray(point))
