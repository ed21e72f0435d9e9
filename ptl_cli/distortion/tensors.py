"""The image warp, for torchvision's kinds of image. There is a matrix for each of a batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.sampling import Sampling
from ptl_cli.geometry.theta import theta_from_matrix
from ptl_cli.images.warp import warp_image, warp_mask, warp_planes
from ptl_cli.layers.sampler import at_least_float32, sample
from ptl_cli.parallel import map_or_raise, slices

Fill = float | Sequence[float]
_WORDS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int32}  # by a pixel's bytes
_SHARE_VALUES = 2**20  # that repay another thread


def warp_tensor(images: Tensor, matrices: np.ndarray, fill: Fill) -> Tensor:
    """(..., C, H, W), of any type."""
    if images.dim() < 3 or (isinstance(fill, Sequence) and len(fill) not in (1, images.shape[-3])):
        raise InputError(f"expected (..., C, H, W) and 1 or C fills, got {tuple(images.shape)}")
    if not images.numel():
        return images
    is_plain = images.is_cpu and not images.requires_grad
    if is_plain and images.dtype in (torch.uint8, torch.float32):
        source = images if images.dtype == torch.uint8 else images.contiguous()  # faster than NumPy
        return torch.from_numpy(_warp_array(source.numpy(), matrices, fill))
    if is_plain:
        warped = warp_tensor(images.float(), matrices, fill)
    else:
        warped = _warp_differentiably(at_least_float32(images), matrices, fill)
    return (warped if images.is_floating_point() else warped.round()).to(images.dtype)


def warp_masks(masks: Tensor, matrices: np.ndarray, fill: int) -> Tensor:
    """(..., H, W), of any type: it is their bits that are moved, as words that OpenCV knows."""
    if masks.dtype == torch.bool:
        fill = 0  # an ignore index is in no object
    elif not masks.is_floating_point():
        limits = torch.iinfo(masks.dtype)
        if not limits.min <= fill <= limits.max:
            raise InputError(f"a mask of {masks.dtype} cannot hold the fill {fill}")
    if not masks.numel():
        return masks
    size, word = Size(masks.shape[-1], masks.shape[-2]), _WORDS[masks.element_size()]
    blank = torch.tensor([fill], dtype=masks.dtype, device="cpu").view(word).tolist()
    words = masks.detach().cpu().contiguous().view(-1).view(word)
    planes = words.view(len(matrices), -1, size.height, size.width, len(blank))
    warped = [
        [warp_mask(plane, matrix, size, blank) for plane in own]
        for own, matrix in zip(planes.numpy(), matrices, strict=True)
    ]
    return torch.from_numpy(np.array(warped)).view(masks.dtype).view(masks.shape).to(masks.device)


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


def _warp_differentiably(images: Tensor, matrices: np.ndarray, fill: Fill) -> Tensor:
    size = Size(images.shape[-1], images.shape[-2])
    theta = torch.from_numpy(theta_from_matrix(matrices, size, size)).to(images)
    blank = torch.as_tensor(fill).to(images).view(-1, 1, 1)
    planes = (images - blank).reshape(len(matrices), -1, *images.shape[-2:])
    return sample(planes, theta[:, None, None], Sampling(size[::-1])).reshape(images.shape) + blank


def _warp_array(images: np.ndarray, matrices: np.ndarray, fill: Fill) -> np.ndarray:
    """(..., C, H, W). Interleaved bytes, as decoders give them, stay so."""
    planes = images.reshape(len(matrices), -1, *images.shape[-2:])
    count, channels, height, width = planes.shape
    holds_bytes = planes.dtype == np.uint8
    is_interleaved = holds_bytes and channels == 3 and planes.strides[1] == 1
    source = planes.transpose(0, 2, 3, 1)[:, None] if is_interleaved else planes[..., None]
    warped, size, blank = np.empty(source.shape, source.dtype), Size(width, height), None
    if isinstance(fill, Sequence) or fill:
        blank = np.resize(np.asarray(fill, float), (source.shape[1], source.shape[4]))
        blank = blank.round().clip(0, 255) if holds_bytes else blank

    def warp_chunk(chunk: slice) -> None:
        warp_planes(source[chunk], matrices[chunk], size, blank, "compiled", out=warped[chunk])

    workers = min(torch.get_num_threads(), planes.size // _SHARE_VALUES, count)
    if workers > 1:
        list(map_or_raise(warp_chunk, slices(count, -(-count // workers)), workers=workers))
    else:
        warp_chunk(slice(None))
    return (warped[:, 0].transpose(0, 3, 1, 2) if is_interleaved else warped).reshape(images.shape)
