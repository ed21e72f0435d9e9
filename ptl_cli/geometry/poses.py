"""Random poses. A pose is where the frame's four corners go, in units of its width and height."""

import numpy as np

from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import (
    UNIT_SQUARE,
    Size,
    is_convex,
    pixels_from_unit,
    quadrilateral_from_unit,
    rescaled,
)


def check_strength(strength: float) -> None:
    if not 0 <= strength < 1:
        raise InputError(f"a strength must be at least 0 and below 1, such as 0.2; got {strength}")


def draw_poses(rng: np.random.Generator, count: int, strength: float) -> np.ndarray:
    """(count, 4, 2): each corner moves uniformly by up to `strength`, until the four are convex."""
    check_strength(strength)
    poses = np.empty((count, 4, 2))
    pending = np.arange(count)
    while len(pending):
        poses[pending] = UNIT_SQUARE + rng.uniform(-strength, strength, (len(pending), 4, 2))
        pending = pending[~is_convex(poses[pending])]
    return poses


def kept_in_frame(poses: np.ndarray) -> np.ndarray:
    """Shrink and shift each pose, no more than it takes to bring all its corners inside."""
    low, high = poses.min(axis=-2, keepdims=True), poses.max(axis=-2, keepdims=True)
    scale = 1 / np.maximum((high - low).max(axis=-1, keepdims=True), 1)
    centre, reach = (low + high) / 2, (high - low) / 2 * scale
    return (poses - centre) * scale + np.clip(centre, reach, 1 - reach)


def pose_matrices(poses: np.ndarray, size: Size) -> np.ndarray:
    """Input pixels to output pixels, for images of `size`. No move gives the exact identity."""
    frame = pixels_from_unit(size)
    change = quadrilateral_from_unit(poses) - np.eye(3)
    return rescaled(np.eye(3) + frame @ change @ np.linalg.inv(frame))
