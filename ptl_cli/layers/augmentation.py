"""`RandomHomography`: the poses of `ptl distort`, as a torchvision transform."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from ptl_cli.errors import InputError
from ptl_cli.geometry import poses as kinds
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.shapes import MIN_VISIBLE, Move
from ptl_cli.layers.tensors import warp_masks, warp_pil, warp_tensor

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
        fill: float | Sequence[float] = 0,
        mask_fill: int = 0,
        min_visible: float = MIN_VISIBLE,
    ) -> None:
        super().__init__()
        camera = kinds.camera_ranges(tilt=tilt, pan=pan, roll=roll, fov=fov)
        if camera and strength is not None:
            raise InputError("give a strength or a camera's angles, not both")
        if not (0 <= p <= 1 and 0 <= min_visible <= 1):
            raise InputError(f"p and min_visible must be from 0 to 1, got {p} and {min_visible}")
        moves = kinds.CornerMoves(kinds.DEFAULT_STRENGTH if strength is None else strength)
        self.poses = kinds.CameraTurns(camera) if camera else moves
        self.p, self.keep_in_frame, self.min_visible = p, keep_in_frame, min_visible
        self.fill, self.mask_fill = fill, mask_fill
        self.matrices: Tensor | None = None

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        size, batch = Size(*v2.query_size(flat_inputs)[::-1]), _batch_shape(flat_inputs)
        # From torch's generator, which DataLoader seeds anew for each worker and epoch.
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        poses = self.poses.draw(rng, math.prod(batch))
        if self.p < 1:
            poses[rng.random(len(poses)) >= self.p] = self.poses.rest()
        matrices = self.poses.matrices(poses, size)
        if self.keep_in_frame:
            matrices = kinds.kept_in_frame(matrices, size, size)
        self.matrices = torch.from_numpy(matrices).view(*batch, 3, 3)
        return {"size": size, "matrices": _shared_out(matrices, flat_inputs)}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        matrices, size = next(params["matrices"]), params["size"]
        if isinstance(inpt, Image.Image):
            return warp_pil(inpt, matrices, self.fill, self.mask_fill)
        plain = inpt.as_subclass(Tensor)
        if isinstance(inpt, tv_tensors.Mask):
            moved = warp_masks(plain, matrices, self.mask_fill)
        elif isinstance(inpt, tv_tensors.BoundingBoxes):
            moved = _moved_boxes(inpt, Move(matrices[0], size, size, self.min_visible))
        elif isinstance(inpt, tv_tensors.KeyPoints):
            points = plain.numpy(force=True).reshape(
                len(matrices), plain.numel() // 2 // len(matrices), 2
            )
            moved = _like(
                np.nan_to_num(Move(matrices, size, size).points(points)[0], nan=_NOWHERE), plain
            )
        else:
            moved = warp_tensor(plain, matrices, self.fill)
        return tv_tensors.wrap(moved, like=inpt) if isinstance(inpt, tv_tensors.TVTensor) else moved

    def extra_repr(self) -> str:
        return f"{self.poses}, p={self.p}, keep_in_frame={self.keep_in_frame}, fill={self.fill}"


def _batch_shape(inputs: list[Any]) -> tuple[int, ...]:
    """A video's frames share a pose."""
    shapes = {
        ()
        if isinstance(one, Image.Image)
        else tuple(one.shape[: -4 if isinstance(one, tv_tensors.Video) else -3])
        for one in inputs
        if not isinstance(one, _LABELS)
    }
    if len(shapes) > 1:
        raise InputError(f"the images' batches differ: {' and '.join(map(str, sorted(shapes)))}")
    return shapes.pop() if shapes else ()


def _shared_out(matrices: np.ndarray, inputs: list[Any]) -> Iterator[np.ndarray]:
    """For each input in turn, the matrices of the images that it belongs to."""
    totals, seen = Counter(map(type, inputs)), Counter[type]()
    for one in inputs:
        kind, count = type(one), len(matrices)
        if count == 1 or not isinstance(one, _LABELS):
            yield matrices
        elif totals[kind] == count:
            yield matrices[seen[kind], None]
        elif totals[kind] == 1 and one.dim() > 2 and len(one) == count:
            yield matrices
        else:
            raise InputError(f"a batch of {count} images needs a list of {count} {kind.__name__}")
        seen[kind] += 1


def _moved_boxes(boxes: Any, move: Move) -> Tensor:
    if tv_tensors.is_rotated_bounding_format(boxes.format):
        raise InputError("a rotated box is no rectangle after a homography; give it as KeyPoints")
    convert, plain = v2.functional.convert_bounding_box_format, boxes.as_subclass(Tensor)
    corners = convert(plain.cpu().double(), boxes.format, "XYXY").numpy(force=True)
    moved = [np.zeros(4) if (one := move.box(box)) is None else one for box in corners]
    own = convert(torch.from_numpy(np.reshape(moved, (-1, 4))), "XYXY", boxes.format)
    return _like(own.numpy(), plain)


def _like(values: np.ndarray, tensor: Tensor) -> Tensor:
    rounded = values if tensor.is_floating_point() else np.rint(values)
    return torch.from_numpy(rounded).to(tensor).reshape(tensor.shape)
