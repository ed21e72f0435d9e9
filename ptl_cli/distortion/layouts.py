"""Where the sides and channels are in an image: tensors have channels first, and arrays last."""

from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size

_MOST_COLOURS = 4  # channels of an ordinary image, with alpha


class Frame(NamedTuple):
    """The size of an image, and the leading axes along which each has a pose of its own."""

    size: Size
    batch: tuple[int, ...]

    def __str__(self) -> str:
        batch = f" in a batch of {self.batch}" if self.batch else ""
        return f"{self.size.width} x {self.size.height} px{batch}"


def frame_of(image: Any, is_video: bool = False) -> Frame:
    """The frame of an image, a batch or a video. Channels at the wrong end are refused."""
    if isinstance(image, np.ndarray) and image.ndim >= 2:
        shape = image.shape if image.ndim > 2 else (*image.shape, 1)
        height, width, channels = shape[-3:]
        is_grey_stack = _MOST_COLOURS < channels == width != height
        if is_grey_stack or _is_back_to_front(channels, width, height):
            wanted = "an array is (H, W), (H, W, C) or (N, H, W, C), with its channels last"
            raise InputError(f"{wanted}; got {image.shape}")
        return Frame(Size(width, height), shape[:-3])
    if isinstance(image, Tensor) and len(shape := tuple(image.shape)) >= 3:
        channels, height, width = shape[-3:]
        if _is_back_to_front(channels, height, width):
            wanted = "a tensor is (..., C, H, W), with its channels first"
            raise InputError(f"{wanted}; got {shape}. Use movedim(-1, -3), or pass a NumPy array")
        return Frame(Size(width, height), shape[: -4 if is_video else -3])
    if isinstance(image, Image.Image):
        return Frame(Size(*image.size), ())
    got = tuple(image.shape) if hasattr(image, "shape") else type(image).__name__
    raise InputError(f"an image is a (..., C, H, W) tensor, an array or a PIL image; got {got}")


def channels_of(image: Any) -> int:
    if isinstance(image, Image.Image):
        return len(image.getbands())
    return 1 if image.ndim < 3 else image.shape[-3 if isinstance(image, Tensor) else -1]


def has_size(mask: Any, size: Size) -> bool:
    """Whether a value has the shape of one or more masks for images of that size."""
    if isinstance(mask, np.ndarray):
        return mask.shape[-2:] == size[::-1] or has_channels_last(mask, size, 1)
    if isinstance(mask, Tensor):
        return mask.shape[-2:] == size[::-1]
    return isinstance(mask, Image.Image) and mask.size == size


def has_channels_last(mask: np.ndarray, size: Size, count: int) -> bool:
    """Whether the array that masks `count` images is (..., H, W, K), and not (..., H, W)."""
    return mask.ndim > 2 + (count > 1) and mask.shape[-3:-1] == size[::-1]


def _is_back_to_front(channels: int, middle: int, far_side: int) -> bool:
    """Whether the side at the other end of a shape is the more plausible number of channels."""
    if channels <= _MOST_COLOURS or middle <= _MOST_COLOURS:
        return False
    return far_side <= _MOST_COLOURS or 4 * far_side <= min(channels, middle)
