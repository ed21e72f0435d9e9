"""The warp for each kind of image and mask in a pipeline: tensors, NumPy arrays and PIL images.

Tensors have their channels first, and arrays have them last. There is a matrix for each of a batch.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ptl_cli.distortion.layouts import has_channels_last
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.sampling import Sampling
from ptl_cli.geometry.theta import theta_from_matrix
from ptl_cli.images.colours import Colour, FillMode, as_pixel
from ptl_cli.images.warp import warp_mask_planes, warp_planes
from ptl_cli.layers.sampler import at_least_float32, sample
from ptl_cli.parallel import map_or_raise, slices

_WARPED_AS_THEY_ARE = {np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.float32)}
_MOST_INTERLEAVED = 16  # channels. Each number of them is compiled once, and more are split
_SHARE_VALUES = 2**20  # that repay another thread


class Rendering(NamedTuple):
    """How images and masks are drawn. At most one of `values`, `colour` and `mode` is given."""

    values: Sequence[float] | None = None  # one for all channels, or one for each
    colour: Colour | None = None
    mode: FillMode | None = None
    mask_fill: int = 0
    antialias: bool = True

    def pixel(self, dtype: np.dtype, channels: int) -> np.ndarray | None:
        """The fill as a value for each channel, or None if it is zero or a mode."""
        values = self.values
        if self.colour is not None:
            values = as_pixel(self.colour, np.zeros((1, 1, channels), dtype))
        if values is None:
            return None
        if len(values) not in (1, channels):
            raise InputError(f"an image of {channels} channels cannot take {len(values)} fills")
        pixel = np.full(channels, values, float)
        return pixel.round().clip(0, np.iinfo(dtype).max) if dtype.kind == "u" else pixel


def warp_images(images: Any, matrices: np.ndarray, rendering: Rendering) -> Any:
    """Warp a plain (..., C, H, W) tensor, an (H, W) or (..., H, W, C) array, or a PIL image."""
    if isinstance(images, Tensor):
        return _warp_tensor(images, matrices, rendering)
    if isinstance(images, Image.Image):
        pixels = np.atleast_3d(np.asarray(images))
        has_alpha = images.mode in ("LA", "RGBA")
        return _as_pil(_warp_array(pixels, matrices, rendering, has_alpha), images)
    if images.ndim == 2:
        return _warp_array(images[..., None], matrices, rendering)[..., 0]
    return _warp_array(images, matrices, rendering)


def warp_masks(masks: Any, matrices: np.ndarray, size: Size, rendering: Rendering) -> Any:
    """Warp a plain (..., H, W) tensor, an array that may also have channels, or a PIL image."""
    if isinstance(masks, Tensor):
        values = masks.float() if masks.dtype == torch.bfloat16 else masks  # which NumPy lacks
        warped = torch.from_numpy(_warp_mask_array(values.numpy(force=True), matrices, rendering))
        return warped if values is masks and masks.is_cpu else warped.to(masks)
    if isinstance(masks, Image.Image):
        return _as_pil(warp_masks(np.asarray(masks), matrices, size, rendering), masks)
    if has_channels_last(masks, size, len(matrices)):
        planes = _warp_mask_array(_channels_first(masks), matrices, rendering)
        return np.ascontiguousarray(_channels_last(planes))
    return _warp_mask_array(masks, matrices, rendering)


def _warp_mask_array(masks: np.ndarray, matrices: np.ndarray, rendering: Rendering) -> np.ndarray:
    fill = 0 if masks.dtype.kind == "b" else rendering.mask_fill  # an ignore index is in no object
    if fill and masks.dtype.kind in "iu":
        limits = np.iinfo(masks.dtype)
        if not limits.min <= fill <= limits.max:
            raise InputError(f"a mask of {masks.dtype} cannot hold the fill {fill}")
    if not masks.size:
        return masks
    planes = masks.reshape(len(matrices), -1, *masks.shape[-2:])
    return warp_mask_planes(planes, matrices, fill, rendering.mode).reshape(masks.shape)


def _as_pil(pixels: np.ndarray, like: Image.Image) -> Image.Image:
    result = like.copy()
    result.frombytes(pixels.tobytes(), "raw", "1;8" if like.mode == "1" else like.mode)
    return result


def _warp_tensor(images: Tensor, matrices: np.ndarray, rendering: Rendering) -> Tensor:
    if not images.is_cpu or images.requires_grad:
        return _warp_differentiably(images, matrices, rendering)
    if images.dtype == torch.bfloat16:  # which NumPy lacks
        return _warp_tensor(images.float(), matrices, rendering).bfloat16()
    warped = _warp_array(_channels_last(images.numpy()), matrices, rendering)
    return torch.from_numpy(_channels_first(warped))


def _channels_last(images: np.ndarray) -> np.ndarray:
    """`np.moveaxis`, in a tenth of its time."""
    return images.swapaxes(-3, -2).swapaxes(-2, -1)


def _channels_first(images: np.ndarray) -> np.ndarray:
    return images.swapaxes(-1, -2).swapaxes(-2, -3)


def _warp_differentiably(images: Tensor, matrices: np.ndarray, rendering: Rendering) -> Tensor:
    """Use the layers' sampler, which fills with zeros. The fill is therefore subtracted first."""
    if not images.numel():
        return images
    values, (channels, height, width) = at_least_float32(images), images.shape[-3:]
    size, sampling = Size(width, height), Sampling((height, width))
    if rendering.mode:
        blank = values.mean(dim=(-1, -2), keepdim=True)
        sampling = sampling._replace(
            padding="reflection" if rendering.mode == "reflect" else "border"
        )
    else:
        pixel = rendering.pixel(np.dtype("u1" if images.dtype == torch.uint8 else "f4"), channels)
        blank = torch.as_tensor(0 if pixel is None else pixel).to(values).view(-1, 1, 1)
    theta = torch.from_numpy(theta_from_matrix(matrices, size, size)).to(values)
    planes = (values - blank).reshape(len(matrices), -1, height, width)
    warped = sample(planes, theta[:, None, None], sampling).reshape(images.shape) + blank
    return (warped if images.is_floating_point() else warped.round()).to(images.dtype)


def _warp_array(
    images: np.ndarray, matrices: np.ndarray, rendering: Rendering, has_alpha: bool = False
) -> np.ndarray:
    """Warp (..., H, W, C) images. Channels that lie in separate planes in memory stay so."""
    if not images.size:
        return images
    height, width, channels = images.shape[-3:]
    pixel = rendering.pixel(images.dtype, channels)
    source = images if images.dtype in _WARPED_AS_THEY_ARE else images.astype(np.float32)
    is_planar = channels > _MOST_INTERLEAVED or (
        channels > 1 and source.strides[-1] > source.strides[-2] > 0
    )
    if is_planar:
        source = _channels_first(source)
    planes = source.reshape(len(matrices), -1, height, width, 1 if is_planar else channels)
    fill = rendering.mode if pixel is None else np.resize(pixel, (planes.shape[1], planes.shape[4]))
    warped = _warp_in_threads(planes, matrices, fill, has_alpha, rendering.antialias)
    warped = warped.reshape(source.shape)
    if is_planar:
        warped = _channels_last(warped)
    if warped.dtype == images.dtype:
        return warped
    return (warped if images.dtype.kind == "f" else warped.round()).astype(images.dtype)


def _warp_in_threads(
    planes: np.ndarray, matrices: np.ndarray, fill: Any, has_alpha: bool, antialias: bool
) -> np.ndarray:
    """Call `warp_planes`, sharing a large batch among as many threads as torch may use."""
    count, _, height, width, _ = planes.shape
    size = Size(width, height)
    workers = 1 if count == 1 else min(torch.get_num_threads(), planes.size // _SHARE_VALUES, count)
    if workers <= 1:
        return warp_planes(planes, matrices, size, fill, "compiled", None, has_alpha, antialias)
    warped = np.empty(planes.shape, planes.dtype)

    def warp_chunk(chunk: slice) -> None:
        out = warped[chunk]
        warp_planes(
            planes[chunk], matrices[chunk], size, fill, "compiled", out, has_alpha, antialias
        )

    list(map_or_raise(warp_chunk, slices(count, -(-count // workers)), workers=workers))
    return warped
