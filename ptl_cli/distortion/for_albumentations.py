"""`RandomHomography` as an Albumentations transform. Only this module imports that package."""

from typing import Any

import albumentations
import numpy as np
from albumentations.core.type_definitions import ALL_TARGETS

from ptl_cli.distortion.random_homography import RandomHomography
from ptl_cli.distortion.samples import Part, Role
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size, cross, project

# Albumentations' kinds of target, each with its role and its number of leading axes.
_TARGETS: dict[str, tuple[Role, int]] = {
    "image": ("image", 0),
    "images": ("image", 1),
    "volume": ("image", 1),
    "volumes": ("image", 2),
    "mask": ("mask", 0),
    "masks": ("mask", 1),
    "mask3d": ("mask", 1),
    "masks3d": ("mask", 2),
    "bboxes": ("boxes", 0),
    "keypoints": ("keypoints", 0),
}
_ANGLE, _SCALE = 3, 4  # columns of a keypoint, after x, y and z
_STEP = 1e-3  # pixels, over which the warp is measured around a keypoint
_TURN = np.array([[0, 1], [-1, 0]])  # by a right angle


class AlbumentationsHomography(albumentations.DualTransform):
    """What `RandomHomography.to_albumentations` returns. All of a call's targets share one pose.

    Args:
        settings: keyword arguments for `RandomHomography`.
        p: the chance that the transform is applied.
    """

    _targets = ALL_TARGETS

    def __init__(self, settings: dict[str, Any], p: float = 1.0) -> None:
        super().__init__(p=p)
        self.settings = settings
        self._warp = RandomHomography(**settings, bbox_format="albumentations")

    def get_params_dependent_on_data(self, params: dict[str, Any], data: Any) -> dict[str, Any]:
        return {"pose": self._warp.poses.draw(self.random_generator, 1)[0]}

    def apply_with_params(self, params: dict[str, Any], *_: Any, **data: Any) -> dict[str, Any]:
        """Move all the targets together, since a box may be fitted to its mask."""
        kinds = {name: self._additional_targets.get(name, name) for name in data}
        pieces = {
            name: _pieces(data[name], *_TARGETS[kind])
            for name, kind in kinds.items()
            if kind in _TARGETS and data[name] is not None and len(data[name])
        }
        parts = [part for own in pieces.values() for part in own]
        sizes = {Size.of(part.value) for part in parts if part.role in ("image", "mask")}
        if len(sizes) != 1:
            raise InputError(f"the images and masks must have one size, got {sorted(sizes)}")
        size = sizes.pop()
        matrix = self._warp.poses.matrices(np.asarray(params["pose"]), size)
        self._warp.move_parts(parts, size, matrix[None])
        result = dict(data)
        for name, own in pieces.items():
            values, (role, axes) = [part.value for part in own], _TARGETS[kinds[name]]
            if role == "boxes":  # whose label fields are further columns, and go with them
                result[name] = values[0][values[0][:, :4].any(axis=1)]
            elif role == "keypoints":
                result[name] = _with_angles_and_scales(values[0], data[name], matrix)
            elif axes:
                result[name] = np.stack(values).reshape(np.shape(data[name]))
            else:
                result[name] = np.ascontiguousarray(values[0])
        return result


def _pieces(value: Any, role: Role, axes: int) -> list[Part]:
    """Split a target along its leading axes, into single images or masks."""
    if not axes:
        return [Part(np.asarray(value), role)]
    return [part for one in value for part in _pieces(one, role, axes - 1)]


def _with_angles_and_scales(moved: np.ndarray, given: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Turn and scale each keypoint as the warp does around it. Angles are anticlockwise."""
    if moved.shape[1] <= _SCALE:
        return moved
    points, angles = given[:, :2].astype(float), given[:, _ANGLE]
    step = _STEP * np.column_stack([np.cos(angles), -np.sin(angles)])
    here, ahead, aside = project(matrix, np.stack([points, points + step, points + step @ _TURN]))
    along, across = np.nan_to_num([ahead - here, aside - here]) / _STEP
    turned = np.float32(np.arctan2(-along[:, 1], along[:, 0]) % (2 * np.pi))
    moved[:, _ANGLE] = turned % np.float32(2 * np.pi)  # in case it was rounded up to a full turn
    moved[:, _SCALE] *= np.sqrt(abs(cross(along, across)))
    return moved
