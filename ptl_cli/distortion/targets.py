"""Boxes and keypoints in a pipeline: reading each container and format, and moving them."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torchvision import tv_tensors

from ptl_cli.distortion.layouts import has_channels_last
from ptl_cli.distortion.samples import Part
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size, project
from ptl_cli.geometry.shapes import Move
from ptl_cli.images.warp import warp_mask_planes

# A row of each layout, times its matrix, is the box's left, top, right and bottom.
_CORNERS_FROM: dict[str, np.ndarray] = {
    "XYXY": np.eye(4),
    "XYWH": np.kron([[1, 1], [0, 1]], np.eye(2)),
    "CXCYWH": np.kron([[1, 1], [-0.5, 0.5]], np.eye(2)),
}
_FROM_CORNERS = {layout: np.linalg.inv(matrix) for layout, matrix in _CORNERS_FROM.items()}
# Albumentations' names, each with its layout and whether it counts in shares of the sides.
BOX_FORMATS = {
    "pascal_voc": ("XYXY", False),
    "coco": ("XYWH", False),
    "yolo": ("CXCYWH", True),
    "albumentations": ("XYXY", True),
}
_NOWHERE = -1.0  # where a keypoint beyond the horizon goes
_SLACK_PIXELS, _SLACK_SHARE = 2, 0.1  # by which a box may miss its mask, and stand off from it
_IDENTITY = np.eye(3).tolist()


def moved_boxes(
    boxes: Part, move: Move, masks: Sequence[np.ndarray], box_format: str | None
) -> Any:
    """Move `BoundingBoxes`, or rows in `box_format`. A box with too little left becomes zeros.

    `masks` are (H, W) arrays, of which each may be the mask of one of the boxes.
    """
    if boxes.wrapper is not None:
        if tv_tensors.is_rotated_bounding_format(boxes.wrapper.format):
            cause = "a rotated box is no rectangle after a homography"
            raise InputError(f"{cause}; give it as KeyPoints")
        layout, is_relative, is_stated = boxes.wrapper.format.name, False, True
    else:
        layout, is_relative = BOX_FORMATS[box_format or "pascal_voc"]
        is_stated = box_format is not None
    unit = np.array(move.source * 2) if is_relative else 1

    def move_rows(rows: np.ndarray) -> np.ndarray:
        corners = (rows * unit) @ _CORNERS_FROM[layout]
        if not is_stated and (0 < corners.max() <= 1 or (corners[:, 2:] < corners[:, :2]).any()):
            cause = "these bboxes are not x_min, y_min, x_max, y_max in pixels"
            raise InputError(f"{cause}; give bbox_format, one of {', '.join(BOX_FORMATS)}")
        if move.matrix.tolist() == _IDENTITY:
            return rows
        moved = move.boxes(corners)
        if len(masks) >= len(moved):
            _fit_to_masks(moved, corners, masks, move)
        return moved @ _FROM_CORNERS[layout] / unit

    return _with_columns_moved(boxes.value, 4, move_rows)


def moved_keypoints(keypoints: Any, matrices: np.ndarray, size: Size) -> Any:
    """Move `KeyPoints`, or rows that start with x and y, by one matrix or by one for each image.

    Pixel centres are at integers, as in the flips of torchvision and Albumentations. A point that
    starts outside the input stands for no point, and stays where it is.
    """

    def move_rows(rows: np.ndarray) -> np.ndarray:
        points = rows.reshape(len(matrices), -1, 2)
        moved = project(matrices, points)
        moved[np.isnan(moved)] = _NOWHERE
        is_inside = ((points >= -0.5) & (points <= size)).all(axis=2, keepdims=True)
        return np.where(is_inside, moved, points).reshape(-1, 2)

    return _with_columns_moved(keypoints, 2, move_rows)


def mask_planes(masks: Any, size: Size, count: int = 1) -> np.ndarray:
    """Any kind of mask for `count` images, as a (count, planes, H, W) array."""
    if isinstance(masks, Tensor):
        planes = (masks != 0).numpy(force=True)
    elif has_channels_last(planes := np.asarray(masks), size, count):
        planes = np.moveaxis(planes, -1, -3)
    return planes.reshape(count, planes.size // (count * size.width * size.height), *size[::-1])


def _with_columns_moved(table: Any, columns: int, move: Callable[[np.ndarray], np.ndarray]) -> Any:
    """Replace the first columns of a tensor, an array or a list of rows, and keep the others."""
    if isinstance(table, Tensor):
        values = _with_columns_moved(table.cpu().double().numpy(force=True), columns, move)
        return torch.from_numpy(values if table.is_floating_point() else values.round()).to(table)
    if not len(table):
        return table
    if not isinstance(table, np.ndarray):
        rows = _with_columns_moved(_numbers(table, columns), columns, move).tolist()
        return [[*new, *old[columns:]] for new, old in zip(rows, table, strict=True)]
    if table.shape[-1] < columns or (columns == 4 and table.ndim != 2):
        raise InputError(f"expected rows of {columns} or more numbers, got the shape {table.shape}")
    result = table.astype(float if table.dtype.kind in "iu" else table.dtype)
    if result.size:
        leading = result[..., :columns]
        leading[:] = move(leading.astype(float).reshape(-1, columns)).reshape(leading.shape)
    return result


def _numbers(rows: Sequence[Any], columns: int) -> np.ndarray:
    try:
        return np.array([row[:columns] for row in rows], float).reshape(len(rows), columns)
    except (TypeError, ValueError, IndexError, KeyError):
        raise InputError(f"expected a list of rows that start with {columns} numbers") from None


def _fit_to_masks(
    moved: np.ndarray, boxes: np.ndarray, masks: Sequence[np.ndarray], move: Move
) -> None:
    """Shrink each of the `moved` boxes to its warped mask, if it has one.

    The bounds of a box's warped corners are looser than those of the object in it. A mask belongs
    to the box that fitted it before the warp, so a mask of classes, or of only the visible part of
    an object, changes nothing.
    """
    objects = [np.ascontiguousarray(mask != 0).view(np.uint8) for mask in masks]
    margins = (np.array(list(map(_bounds, objects))) - boxes[:, None]) * (1, 1, -1, -1)
    most = _SLACK_PIXELS + _SLACK_SHARE * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    fits = ((margins >= -_SLACK_PIXELS) & (margins <= most[:, None])).all(axis=2)
    for number in np.flatnonzero(fits.any(axis=1) & moved.any(axis=1)):
        misfit = np.where(fits[number], abs(margins[number]).sum(axis=1), np.inf)
        own = objects[number if fits[number, number] else misfit.argmin()]
        moved[number] = _bounds(warp_mask_planes(own[None, None], move.matrix[None])[0, 0])


def _bounds(mask: np.ndarray) -> tuple[int, int, int, int]:
    left, top, width, height = cv2.boundingRect(mask)
    return left, top, left + width, top + height
