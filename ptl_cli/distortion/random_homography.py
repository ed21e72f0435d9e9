"""`RandomHomography`: the poses of `ptl distort`, as a torchvision transform."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils._pytree import (
    KeyPath,
    SequenceKey,
    key_get,
    tree_flatten,
    tree_flatten_with_path,
    tree_unflatten,
)
from torchvision import tv_tensors
from torchvision.transforms import v2

from ptl_cli.distortion.tensors import warp_masks, warp_pil, warp_tensor
from ptl_cli.errors import InputError
from ptl_cli.geometry import poses as kinds
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.shapes import MIN_VISIBLE, Move

_LABELS = (tv_tensors.BoundingBoxes, tv_tensors.Mask, tv_tensors.KeyPoints)
_NOWHERE = -1.0  # where a keypoint beyond the horizon goes


class RandomHomography(v2.Transform):
    """Warps images, videos, masks, boxes and keypoints. Each image of a batch has its own pose.

    With a batch, give each kind of label as a list with one for each image, or stack masks or
    keypoints along a first axis. A box with too little left becomes empty, which
    `v2.SanitizeBoundingBoxes` removes. Keypoints may leave the frame, and are never clamped.

    Args:
        strength: how far each corner may move, as a share of the side. By default 0.2.
        tilt, pan, roll, fov: or else a camera's, in degrees: a number, or a (low, high) range.
        p: the chance that an image is warped.
        keep_in_frame: shrink and shift the result until nothing is cut off.
        fill: for what lies outside the input: a pixel value, or one for each channel.
        mask_fill: the same for masks.
        min_visible: the share of a box that must be left.

    Attributes:
        matrices: those of the latest call, from input to output pixels: (3, 3), or (N, 3, 3).
    """

    def __init__(
        self,
        strength: float | None = None,
        *,
        tilt: kinds.Degrees | None = None,
        pan: kinds.Degrees | None = None,
        roll: kinds.Degrees | None = None,
        fov: kinds.Degrees | None = None,
        p: float = 1.0,
        keep_in_frame: bool = False,
        fill: float | Sequence[float] | None = 0,
        mask_fill: int = 0,
        min_visible: float = MIN_VISIBLE,
    ) -> None:
        super().__init__()
        camera = kinds.camera_ranges(tilt=tilt, pan=pan, roll=roll, fov=fov)
        if camera and strength is not None:
            raise InputError("give a strength or a camera's angles, not both")
        if isinstance(fill, dict) or isinstance(strength, Sequence):
            raise InputError("strength is one number, and fill is for images; masks have mask_fill")
        if not (0 <= p <= 1 and 0 <= min_visible <= 1):
            raise InputError(f"p and min_visible must be from 0 to 1, got {p} and {min_visible}")
        moves = kinds.CornerMoves(kinds.DEFAULT_STRENGTH if strength is None else strength)
        self.poses = kinds.Framed(
            kinds.CameraTurns(camera) if camera else moves, None, keep_in_frame
        )
        self.p, self.keep_in_frame, self.min_visible = p, keep_in_frame, min_visible
        self.fill, self.mask_fill = np.asarray(0 if fill is None else fill).tolist(), mask_fill
        self.matrices: Tensor | None = None

    def forward(self, *inputs: Any) -> Any:
        sample: Any = inputs if len(inputs) > 1 else inputs[0]
        if type(sample) in (Tensor, tv_tensors.Image) and sample.dim() >= 3:  # spares the search
            *batch, _, height, width = sample.shape
            size = Size(width, height)
            return self._moved(sample, self._drawn(tuple(batch), size), size, follows_image=False)
        return self._moved_together(sample)

    def _moved_together(self, sample: Any) -> Any:
        leaves, structure = tree_flatten(sample)
        chosen = list(compress(range(len(leaves)), self._needs_transform_list(leaves)))
        size = Size(*v2.query_size([leaves[number] for number in chosen])[::-1])
        images = [number for number in chosen if not isinstance(leaves[number], _LABELS)]
        batch = _batch_shape([leaves[number] for number in images])
        matrices = self._drawn(batch, size)
        # A dict's order means nothing, so there a colour image leads.
        colours = [one for one in images if isinstance(sample, dict) and not _is_grey(leaves[one])]
        photo = next(iter(colours or images), None)
        paths = [path for path, _ in tree_flatten_with_path(sample)[0]] if batch else []
        for number in chosen:
            own = matrices
            if batch and number not in images:
                own = _own_matrices(matrices, sample, paths[number], paths[images[0]])
            leaves[number] = self._moved(leaves[number], own, size, number != photo)
        return tree_unflatten(leaves, structure)

    def _drawn(self, batch: tuple[int, ...], size: Size) -> np.ndarray:
        """(n, 3, 3), which become the latest `matrices`."""
        rng, count = _TorchRandom(), math.prod(batch)
        poses = self.poses.draw(rng, count)
        if self.p < 1:
            poses[rng.uniform(0, 1, (count,)) >= self.p] = self.poses.rest()
        matrices = self.poses.matrices(poses if batch else poses[0], size)
        # Past nn.Module's own setter, which takes as long as the warp of a digit.
        self.__dict__["matrices"] = torch.from_numpy(matrices.reshape(*batch, 3, 3))
        return matrices.reshape(count, 3, 3)

    def _moved(self, item: Any, matrices: np.ndarray, size: Size, follows_image: bool) -> Any:
        if isinstance(item, Image.Image):
            is_mask = item.mode in ("P", "1") or (follows_image and _is_grey(item))
            return warp_pil(item, matrices, self.mask_fill if is_mask else self.fill, is_mask)
        plain = item if type(item) is Tensor else item.as_subclass(Tensor)
        if isinstance(item, tv_tensors.Mask):
            moved = warp_masks(plain, matrices, self.mask_fill)
        elif isinstance(item, tv_tensors.BoundingBoxes):
            moved = _moved_boxes(item, Move(matrices[0], size, size, self.min_visible))
        elif isinstance(item, tv_tensors.KeyPoints):
            moved = _moved_points(plain, Move(matrices, size, size))
        else:
            moved = warp_tensor(plain, matrices, self.fill)
        return tv_tensors.wrap(moved, like=item) if isinstance(item, tv_tensors.TVTensor) else moved

    def extra_repr(self) -> str:
        return f"{self.poses}, p={self.p}, keep_in_frame={self.keep_in_frame}, fill={self.fill}"


class _TorchRandom:
    """torch's generator, which DataLoader seeds anew for each worker and epoch."""

    def uniform(self, low: float, high: float, size: tuple[int, ...]) -> np.ndarray:
        return torch.empty(size, dtype=torch.float64, device="cpu").uniform_(low, high).numpy()


def _is_grey(image: Any) -> bool:
    return v2.functional.get_num_channels(image) == 1


def _batch_shape(images: list[Any]) -> tuple[int, ...]:
    if len(shapes := set(map(_leading_axes, images))) > 1:
        raise InputError(f"the images' batches differ: {' and '.join(map(str, sorted(shapes)))}")
    return shapes.pop() if shapes else ()


def _leading_axes(image: Any) -> tuple[int, ...]:
    """A video's frames share a pose."""
    if isinstance(image, Image.Image):
        return ()
    return tuple(image.shape[: -4 if isinstance(image, tv_tensors.Video) else -3])


def _own_matrices(matrices: np.ndarray, inputs: Any, path: KeyPath, image: KeyPath) -> np.ndarray:
    """A label is one image's if it is in a list as long as the batch, but apart from that."""
    count, label = len(matrices), key_get(inputs, path)
    for depth, key in enumerate(path):
        if isinstance(key, SequenceKey) and path[:depth] != image[:depth]:
            holder = key_get(inputs, path[:depth])
            if len(holder) == count and len(set(map(type, holder))) == 1:
                return matrices[key.idx, None]
    if count == 1 or (label.dim() > 2 and len(label) == count):
        return matrices
    raise InputError(f"a batch of {count} images needs a list of {count} {type(label).__name__}")


def _moved_points(points: Tensor, move: Move) -> Tensor:
    """Those outside the input stand for no point, and stay."""
    given = points.numpy(force=True).reshape(
        len(move.matrix), points.numel() // 2 // len(move.matrix), 2
    )
    moved = np.nan_to_num(move.points(given)[0], nan=_NOWHERE)
    is_outside = ((given < 0) | (given > move.source)).any(axis=2, keepdims=True)
    return _like(np.where(is_outside, given, moved), points)


def _moved_boxes(boxes: Any, move: Move) -> Tensor:
    if tv_tensors.is_rotated_bounding_format(boxes.format):
        raise InputError("a rotated box is no rectangle after a homography; give it as KeyPoints")
    convert, plain = v2.functional.convert_bounding_box_format, boxes.as_subclass(Tensor)
    corners = convert(plain.cpu().double(), boxes.format, "XYXY").numpy(force=True)
    own = convert(torch.from_numpy(move.boxes(corners)), "XYXY", boxes.format)
    return _like(own.numpy(), plain)


def _like(values: np.ndarray, tensor: Tensor) -> Tensor:
    rounded = values if tensor.is_floating_point() else np.rint(values)
    return torch.from_numpy(rounded).to(tensor).reshape(tensor.shape)
