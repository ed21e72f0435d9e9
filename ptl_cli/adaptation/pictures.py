"""The images that `adapt` is given, in whatever form, as one tensor of small squares."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import median_high
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ptl_cli.errors import InputError
from ptl_cli.images.picture import Picture
from ptl_cli.inputs.collection import Item, load_pages, open_collection
from ptl_cli.parallel import slices

Images = Tensor | np.ndarray | str | os.PathLike[str] | Iterable[Any]
MOST_IMAGES = 10_000  # that are kept: up to 770 MB of colour photos
_LARGEST_SIDE = 160
_MOST_CHANNELS = 16


@dataclass(frozen=True)
class Pictures:
    pixels: Tensor  # (N, side, side, C) bytes. Each image is squashed to a square
    aspects: np.ndarray  # (N,): each one's width over its height, before that

    def __len__(self) -> int:
        return len(self.pixels)

    @property
    def side(self) -> int:
        return self.pixels.shape[1]

    @property
    def channels(self) -> int:
        return self.pixels.shape[3]

    def batch(self, chosen: np.ndarray | slice, device: torch.device) -> Tensor:
        """(n, C, side, side), in 0..1."""
        return self.pixels[chosen].to(device).permute(0, 3, 1, 2) / 255


def gather(images: Images, name: str) -> Pictures:
    """Squash all of `images` to squares of their usual side. Errors call the argument `name`."""
    squares, aspects = [], []
    for image in _thinned(_indexable(images, name)):
        pixels = _as_array(image, name)
        aspects.append(pixels.shape[1] / pixels.shape[0])
        squares.append(_as_bytes(_resized(pixels, min(max(pixels.shape[:2]), _LARGEST_SIDE))))
    if not squares:
        raise InputError(f"{name} holds no images")
    counts = {square.shape[2] for square in squares}
    if len(counts) > 1 and counts != {1, 3}:
        raise InputError(f"{name} mixes images of {min(counts)} and {max(counts)} channels")
    side, channels = median_high(map(len, squares)), max(counts)
    stacked = np.empty((len(squares), side, side, channels), np.uint8)
    for place, square in zip(stacked, squares, strict=True):
        place[:] = _resized(square, side)  # grey is repeated, if others have colour
    return Pictures(torch.from_numpy(stacked), np.array(aspects))


def _indexable(images: Any, name: str) -> Any:
    """The images as something to index, or else to iterate over. No file is read yet."""
    if isinstance(images, str | os.PathLike):
        return list(open_collection(os.fspath(images)).items())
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
        item = load_pages(os.fspath(item))[0]
    elif isinstance(item, Item):
        item = item.pages()[0]
    if isinstance(item, Picture):
        return item.shown()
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


def _resized(pixels: np.ndarray, side: int) -> np.ndarray:
    """To a square. OpenCV averages at most four channels at a time."""
    method = cv2.INTER_AREA if max(pixels.shape[:2]) > side else cv2.INTER_LINEAR
    groups = (pixels[..., group] for group in slices(pixels.shape[2], 4))
    return np.dstack([cv2.resize(one, (side, side), interpolation=method) for one in groups])


def _as_bytes(pixels: np.ndarray) -> np.ndarray:
    """Each channel stretched over 0..255. The locator standardises each anyway."""
    planes = np.ascontiguousarray(pixels.transpose(2, 0, 1))
    planes -= planes.min(axis=(1, 2), keepdims=True)
    planes *= 255 / np.maximum(planes.max(axis=(1, 2), keepdims=True), 1e-20)
    return planes.round().astype(np.uint8).transpose(1, 2, 0)
