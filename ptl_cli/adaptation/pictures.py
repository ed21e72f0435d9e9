"""The images that `adapt` is given, in whatever form, as one tensor of small squares."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ptl_cli.errors import InputError
from ptl_cli.images.picture import Picture, with_channels
from ptl_cli.images.read import read_pages
from ptl_cli.inputs.collection import open_collection

Images = Tensor | np.ndarray | str | os.PathLike[str] | Iterable[Any]
MOST_IMAGES = 20_000  # that are kept. Training shows each only a few times even then
_MOST_CHANNELS = 16


@dataclass(frozen=True)
class Pictures:
    pixels: Tensor  # (N, side, side, C) bytes. Each image is squashed to a square
    aspects: np.ndarray  # (N,): each one's width over its height, before that

    def __len__(self) -> int:
        return len(self.pixels)

    @property
    def channels(self) -> int:
        return self.pixels.shape[3]

    def batch(self, chosen: np.ndarray | slice, device: torch.device) -> Tensor:
        """(n, C, side, side), in 0..1."""
        return self.pixels[chosen].to(device).permute(0, 3, 1, 2) / 255


def gather(images: Images, side: int, name: str) -> Pictures:
    """Shrink each of `images` to `side` pixels square. Errors call the argument `name`."""
    squares, aspects = [], []
    for item in _thinned(_items(images, name)):
        pixels = _as_array(item, name)
        aspects.append(pixels.shape[1] / pixels.shape[0])
        squares.append(_as_square(pixels, side))
    if not squares:
        raise InputError(f"{name} holds no images")
    counts = {square.shape[2] for square in squares}
    if len(counts) > 1 and counts != {1, 3}:
        raise InputError(f"{name} mixes images of {min(counts)} and {max(counts)} channels")
    stacked = np.stack([with_channels(square, max(counts)) for square in squares])
    return Pictures(torch.from_numpy(stacked), np.array(aspects))


def _items(images: Any, name: str) -> Any:
    if isinstance(images, str | os.PathLike):
        if not (root := Path(images)).is_dir():
            raise InputError(f"{root} is not a folder; give {name} as a folder or a list of files")
        return [root / file for file in open_collection(str(root)).images]
    if isinstance(images, Tensor | np.ndarray) and images.dtype != object:
        # (H, W, 3) or (3, H, W) is more likely one colour image than a batch of grey ones.
        is_one = images.ndim == 3 and 3 in (images.shape[0], images.shape[2])
        if images.ndim not in (3, 4) or is_one:
            raise InputError(f"{name} must be a batch of images, got {tuple(images.shape)}")
    elif not hasattr(images, "__iter__") and not hasattr(images, "__getitem__"):
        raise InputError(f"{name} must be many images, got {type(images).__name__}")
    return images


def _thinned(items: Any) -> Iterator[Any]:
    """At most `MOST_IMAGES` single images: evenly spread if `items` can be indexed."""
    if hasattr(items, "__getitem__") and hasattr(items, "__len__"):
        numbers = np.linspace(0, len(items) - 1, min(len(items), MOST_IMAGES)).round()
        items = map(items.__getitem__, numbers.astype(int).tolist())
    singles = (single for item in items for single in _singles(item))
    return (single for single, _ in zip(singles, range(MOST_IMAGES), strict=False))


def _singles(item: Any) -> Iterable[Any]:
    """A data set yields (image, label), and a data loader (images, labels)."""
    if isinstance(item, tuple | list) and item:
        item = item[0]
    return item if getattr(item, "ndim", None) == 4 else [item]


def _as_array(item: Any, name: str) -> np.ndarray:
    """(H, W, C) float32, in any range."""
    if isinstance(item, str | os.PathLike):
        return read_pages(Path(item))[0].shown()
    if isinstance(item, Image.Image):
        if len(item.getbands()) == 1 and item.mode != "P":
            return np.asarray(item, np.float32)[..., None]
        mode = "RGBA" if item.has_transparency_data else "RGB"
        return Picture(np.asarray(item.convert(mode))).shown()
    if not isinstance(item, Tensor | np.ndarray) or item.ndim not in (2, 3) or 0 in item.shape:
        found = tuple(item.shape) if hasattr(item, "shape") else type(item).__name__
        raise InputError(f"{name} must hold images as tensors, arrays or paths, got {found}")
    is_tensor = isinstance(item, Tensor)
    pixels = np.atleast_3d(item.float().numpy(force=True) if isinstance(item, Tensor) else item)
    first, _, last = pixels.shape
    if first < last or (first == last and is_tensor):  # there are fewer channels than pixels
        pixels = pixels.transpose(1, 2, 0)
    if pixels.shape[2] > _MOST_CHANNELS:
        cause = f"an image of shape {tuple(item.shape)} has over {_MOST_CHANNELS} channels"
        raise InputError(f"{name}: {cause}")
    if not np.isfinite(pixels).all():
        raise InputError(f"{name} holds an image with NaN or infinite values")
    return pixels.astype(np.float32)


def _as_square(pixels: np.ndarray, side: int) -> np.ndarray:
    """As bytes that span each channel's own range. The locator standardises channels anyway."""
    method = cv2.INTER_AREA if min(pixels.shape[:2]) > side else cv2.INTER_LINEAR
    planes = np.stack(
        [cv2.resize(one, (side, side), interpolation=method) for one in pixels.transpose(2, 0, 1)]
    )
    planes -= planes.min(axis=(1, 2), keepdims=True)
    planes *= 255 / np.maximum(planes.max(axis=(1, 2), keepdims=True), 1e-20)
    return planes.round().astype(np.uint8).transpose(1, 2, 0)
