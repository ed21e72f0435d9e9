"""The image warp, for torchvision's kinds of image. There is a matrix for each of a batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ptl_cli.batch import map_or_raise, slices
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.theta import theta_from_matrix
from ptl_cli.geometry.warp import warp_image, warp_mask, warp_planes
from ptl_cli.geometry.warp_plan import plan_warps
from ptl_cli.layers.sampler import at_least_float32, sample
from ptl_cli.layers.sampling import Sampling

Fill = float | Sequence[float]
_CHUNK_IMAGES = 1024  # whose plan fits in the cache
_SHARE_VALUES = 2**20  # that repay another thread


def warp_tensor(images: Tensor, matrices: np.ndarray, fill: Fill) -> Tensor:
    """(..., C, H, W), of any type."""
    if images.dim() < 3 or np.size(fill) not in (1, images.shape[-3]):
        raise InputError(f"expected (..., C, H, W) and 1 or C fills, got {tuple(images.shape)}")
    if not images.numel():
        return images
    planes = images.reshape(len(matrices), -1, *images.shape[-2:])
    fills = np.resize(np.asarray(fill, float), planes.shape[1])
    if images.is_cpu and not images.requires_grad:
        source = planes if planes.dtype == torch.uint8 else planes.float()
        warped = torch.from_numpy(_warp_array(source.numpy(), matrices, fills))
    else:
        warped = _warp_differentiably(at_least_float32(planes), matrices, fills)
    if warped.is_floating_point() and not images.is_floating_point():
        warped = warped.round()
    return warped.to(images.dtype).reshape(images.shape)


def warp_masks(masks: Tensor, matrices: np.ndarray, fill: int) -> Tensor:
    """(..., H, W), of any type: it is their pixels' numbers that are warped."""
    size = Size(masks.shape[-1], masks.shape[-2])
    pixels = size.width * size.height
    numbers = np.arange(pixels, dtype=np.int32).reshape(size.height, size.width, 1)
    places = np.array([warp_mask(numbers, matrix, size, -1) for matrix in matrices], np.int64)
    index = torch.from_numpy(places).to(masks.device).view(len(matrices), 1, pixels)
    if masks.dtype == torch.bool:
        fill = 0  # an ignore index is in no object
    elif not masks.is_floating_point():
        limits = torch.iinfo(masks.dtype)
        if not limits.min <= fill <= limits.max:
            raise InputError(f"a mask of {masks.dtype} cannot hold the fill {fill}")
    flat = masks.reshape(len(matrices), masks.numel() // len(matrices) // pixels, pixels)
    if flat.dtype in (torch.uint16, torch.uint32):  # which torch cannot gather
        flat = flat.long()
    taken = flat.gather(2, index.clamp(min=0).expand_as(flat))
    return taken.masked_fill_(index < 0, fill).view(masks.shape).to(masks.dtype)


def warp_pil(image: Image.Image, matrices: np.ndarray, fill: Any, is_mask: bool) -> Image.Image:
    pixels = np.atleast_3d(np.array(image))
    if image.mode in ("LA", "RGBA"):
        warped = warp_image(pixels, matrices[0], fill=np.resize(fill, pixels.shape[2]).tolist())
    else:
        planes = torch.from_numpy(pixels).permute(2, 0, 1)
        own = (warp_masks if is_mask else warp_tensor)(planes, matrices, fill)
        warped = own.permute(1, 2, 0).numpy()
    result = image.copy()
    result.frombytes(warped.tobytes(), "raw", "1;8" if image.mode == "1" else image.mode)
    return result


def _warp_differentiably(planes: Tensor, matrices: np.ndarray, fills: np.ndarray) -> Tensor:
    size = Size(planes.shape[3], planes.shape[2])
    theta = torch.from_numpy(theta_from_matrix(matrices, size, size)).to(planes)
    blank = torch.from_numpy(fills).to(planes)[:, None, None]
    return sample(planes - blank, theta[:, None, None], Sampling(size[::-1])) + blank


def _warp_array(planes: np.ndarray, matrices: np.ndarray, fills: np.ndarray) -> np.ndarray:
    """(n, C, H, W). Interleaved colours, as decoders give them, stay so."""
    count, channels, height, width = planes.shape
    is_interleaved = planes.dtype == np.uint8 and channels == 3 and planes.strides[1] == 1
    source = planes.transpose(0, 2, 3, 1)[:, None] if is_interleaved else planes[..., None]
    warped, size = np.empty(source.shape, source.dtype), Size(width, height)
    blank = fills.reshape(source.shape[1], source.shape[4])
    blank = blank.round().clip(0, 255) if source.dtype == np.uint8 else blank

    def warp_chunk(chunk: slice) -> None:
        plan = plan_warps(matrices[chunk], size, size)
        warp_planes(source[chunk], plan, size, blank, "compiled", out=warped[chunk])

    workers = max(min(torch.get_num_threads(), planes.size // _SHARE_VALUES), 1)
    chunks = slices(count, min(-(-count // workers), _CHUNK_IMAGES))
    list(map_or_raise(warp_chunk, chunks, workers=workers))
    return warped[:, 0].transpose(0, 3, 1, 2) if is_interleaved else warped[..., 0]
