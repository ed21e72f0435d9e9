"""`RandomHomography`: the poses of `ptl distort`, as a transform for training pipelines."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from ptl_cli.distortion import targets
from ptl_cli.distortion.layouts import Frame
from ptl_cli.distortion.samples import Part, Sample, part_of
from ptl_cli.distortion.tensors import Rendering, warp_images, warp_masks
from ptl_cli.errors import InputError, require_choice
from ptl_cli.geometry import poses as kinds
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.shapes import MIN_VISIBLE, Move
from ptl_cli.images.colours import parse_fill

if TYPE_CHECKING:
    from ptl_cli.distortion.for_albumentations import AlbumentationsHomography

_PLAIN_IMAGES = (Tensor, np.ndarray, tv_tensors.Image)


class RandomHomography(v2.Transform):
    """Warp images by random homographies, together with their masks, boxes and keypoints.

    Call it like a torchvision v2 transform, with tensors, `tv_tensors`, NumPy arrays or PIL images
    in any nesting. Or call it with Albumentations' keywords, `image`, `mask`, `masks`, `bboxes` and
    `keypoints`, and get a dict. Tensors have their channels first, and arrays last. Each image of a
    batch has its own pose, from torch's random generator.

    Every label moves with its image, or the call raises. A box with too little left becomes zeros,
    so that it stays in line with its class. A box that comes with its mask is fitted to the warped
    mask. Keypoints have pixel centres at integers. They may leave the frame, and are never clamped.

    Args:
        strength: how far each corner may move, as a share of the side. By default 0.2.
        tilt, pan, roll, fov: or else a camera's, in degrees: a number, or a (low, high) range.
        zoom: a further scale about the centre: a factor, or a (low, high) range.
        p: the chance that an image is warped.
        keep_in_frame: shrink and shift the result until nothing is cut off.
        fill: for what lies outside the input: a pixel value, one for each channel, a colour's name,
            "reflect", "edge", or "crop" to zoom in until no border shows.
        mask_fill: the label that masks get where the image gets a pixel value or a colour.
        min_visible: the share of a box that must be left.
        bbox_format: that of `bboxes=`: "pascal_voc" (the default), "coco", "yolo" or
            "albumentations".
        antialias: filter the image wherever a pose shrinks it by more than 1.5 times.

    Example:
        >>> warp = RandomHomography(tilt=(0, 40), pan=(-30, 30), fill="crop")
        >>> batch = warp(torch.rand(64, 3, 32, 32))
        >>> result = warp(image=np.zeros((48, 80, 3), np.uint8), bboxes=[[20, 10, 60, 40]])
    """

    def __init__(
        self,
        strength: float | None = None,
        *,
        tilt: kinds.Degrees | None = None,
        pan: kinds.Degrees | None = None,
        roll: kinds.Degrees | None = None,
        fov: kinds.Degrees | None = None,
        zoom: float | Sequence[float] | None = None,
        p: float = 1.0,
        keep_in_frame: bool = False,
        fill: float | Sequence[float] | str | None = 0,
        mask_fill: int = 0,
        min_visible: float = MIN_VISIBLE,
        bbox_format: str | None = None,
        antialias: bool = True,
    ) -> None:
        super().__init__()
        angles = {"tilt": tilt, "pan": pan, "roll": roll, "fov": fov}
        camera = kinds.camera_ranges(**angles)
        if camera and strength is not None:
            raise InputError("give a strength or a camera's angles, not both")
        if isinstance(fill, dict) or isinstance(strength, Sequence):
            raise InputError("strength is one number, and fill is for images; masks have mask_fill")
        if not (0 <= p <= 1 and 0 <= min_visible <= 1):
            raise InputError(f"p and min_visible must be from 0 to 1, got {p} and {min_visible}")
        require_choice("bbox_format", bbox_format or "pascal_voc", targets.BOX_FORMATS)
        self.rendering = _rendering(fill)._replace(mask_fill=mask_fill, antialias=antialias)
        moves = kinds.CornerMoves(kinds.DEFAULT_STRENGTH if strength is None else strength)
        self.poses = kinds.Framed(
            kinds.CameraTurns(camera) if camera else moves,
            kinds.zoom_range(zoom),
            keep_in_frame,
            crop=self.rendering.mode == "crop",
        )
        self.p, self.min_visible, self.bbox_format = p, min_visible, bbox_format
        given = {
            "strength": strength,
            **angles,
            "zoom": zoom,
            "keep_in_frame": keep_in_frame,
            "fill": fill,
            "mask_fill": mask_fill,
            "min_visible": min_visible,
            "antialias": antialias,
        }
        # As plain values, which Albumentations can save with a pipeline.
        self._settings = {
            name: np.asarray(one).tolist() for name, one in given.items() if one is not None
        }
        self._latest: tuple[np.ndarray, tuple[int, ...]] | None = None

    @property
    def matrices(self) -> Tensor | None:
        """Those of the latest call, from input to output pixels: (3, 3), or (N, 3, 3)."""
        if self._latest is None:
            return None
        matrices, batch = self._latest
        return torch.from_numpy(matrices.reshape(*batch, 3, 3))

    def to_albumentations(self) -> "AlbumentationsHomography":
        """Return a transform with these settings for `albumentations.Compose`.

        There, the pipeline's own seed, `bbox_params` and `keypoint_params` apply.
        """
        try:
            from ptl_cli.distortion.for_albumentations import AlbumentationsHomography
        except ModuleNotFoundError as error:
            raise InputError("this needs Albumentations 2: pip install albumentations") from error
        return AlbumentationsHomography(self._settings, self.p)

    def __getattr__(self, name: str) -> Any:
        if name == "available_keys":  # the first thing that Albumentations asks a transform for
            raise AttributeError("give A.Compose RandomHomography(...).to_albumentations()")
        return super().__getattr__(name)

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        if bool(inputs) == bool(keywords):
            raise InputError("give the image and its labels either all in order or all as keywords")
        only = inputs[0] if inputs else keywords.get("image")
        if len(inputs or keywords) == 1 and type(only) in _PLAIN_IMAGES:  # which spares the search
            image = part_of(only)
            image.value = warp_images(image.value, self._draw(image.frame()), self.rendering)
            return image.result() if inputs else {"image": image.result()}
        sample = Sample(keywords or (inputs if len(inputs) > 1 else only), bool(keywords))
        self.move_parts(sample.parts, sample.frame.size, self._draw(sample.frame))
        return sample.rebuilt()

    def move_parts(self, parts: list[Part], size: Size, matrices: np.ndarray) -> None:
        """Move the parts of a sample by (n, 3, 3) matrices, one for each image of the batch."""
        # Boxes go first, because they look at the masks as they were.
        for part in sorted(parts, key=lambda part: part.role != "boxes"):
            own = matrices if part.owner is None else matrices[part.owner, None]
            if part.role == "image":
                part.value = warp_images(part.value, own, self.rendering)
            elif part.role == "mask":
                part.value = warp_masks(part.value, own, size, self.rendering)
            elif part.role and self.rendering.mode == "reflect":
                cause = 'fill="reflect" repeats objects, and their copies would have no labels'
                raise InputError(f'{cause}; with {part.role}, use "crop", "edge" or a colour')
            elif part.role == "keypoints":
                part.value = targets.moved_keypoints(part.value, own, size)
            elif part.role == "boxes":
                move = Move(own[0], size, size, self.min_visible)
                masks = _masks_beside(part, parts, size, len(matrices))
                part.value = targets.moved_boxes(part, move, masks, self.bbox_format)

    def _draw(self, frame: Frame) -> np.ndarray:
        """Draw (n, 3, 3) matrices, which become the latest `matrices`."""
        count = math.prod(frame.batch)
        poses = self.poses.draw(_TORCH_RANDOM, count)
        if self.p < 1:
            poses[_TORCH_RANDOM.uniform(0, 1, (count,)) >= self.p] = self.poses.rest()
        if frame.batch:
            matrices = self.poses.matrices(poses, frame.size)
        else:
            matrices = self.poses.matrices(poses[0], frame.size)[None]
        # Past nn.Module's own setter, which takes as long as the warp of a digit.
        self.__dict__["_latest"] = matrices, frame.batch
        return matrices

    def extra_repr(self) -> str:
        return ", ".join(
            f"{name}={one!r}" for name, one in (self._settings | {"p": self.p}).items()
        )


class _TorchRandom:
    """torch's generator, which DataLoader seeds anew for each worker and epoch."""

    def uniform(self, low: float, high: float, size: tuple[int, ...]) -> np.ndarray:
        return torch.empty(*size, dtype=torch.float64, device=_CPU).uniform_(low, high).numpy()


_TORCH_RANDOM, _CPU = _TorchRandom(), torch.device("cpu")


def _rendering(fill: Any) -> Rendering:
    if isinstance(fill, str):
        named = parse_fill(fill)
        return Rendering(mode=named) if isinstance(named, str) else Rendering(colour=named)
    values = np.asarray(0 if fill is None else fill, float).ravel().tolist()
    return Rendering(None if values == [0] else values)


def _masks_beside(boxes: Part, parts: list[Part], size: Size, count: int) -> list[np.ndarray]:
    """The (H, W) masks of the image that `boxes` belongs to, in a batch of `count`."""
    masks: list[np.ndarray] = []
    for part in parts:
        if part.role == "mask" and part.owner is None:
            masks.extend(targets.mask_planes(part.value, size, count)[boxes.owner or 0])
        elif part.role == "mask" and part.owner == (boxes.owner or 0):
            masks.extend(targets.mask_planes(part.value, size)[0])
    return masks
