"""The differentiable sampler: the one way in which layers resample images."""

import math

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn.functional import avg_pool2d

from ptl_cli import native
from ptl_cli.errors import InputError
from ptl_cli.geometry.sampling import Backend, Sampling
from ptl_cli.layers.fused_operator import FusedSample
from ptl_cli.layers.plain import sample_plain

_MOST_PIXELS = 2**27  # that the kernels' 32-bit offsets can reach


def sample(
    images: Tensor,
    matrices: Tensor,
    sampling: Sampling,
    weight: Tensor | None = None,
    backend: Backend = "auto",
) -> Tensor:
    """Resample `images` through each view, and mix the views if given a `weight`.

    Args:
        images: (N, C, H, W).
        matrices: (1 or N, views, 1 or C, 3, 3), output to input, in -1..1.
        weight: the mix, (C, views * C, 1, 1).

    Returns:
        (N, C, *size) with a mix, else (N, views * C, *size), view by view, in the images' dtype.
    """
    _check_shapes(images, matrices, weight)
    source = at_least_float32(images)
    if weight is not None and weight.dtype != source.dtype:
        weight = weight.to(source.dtype)
    if backend == "auto" and native.is_enabled() and _can_fuse(source):
        output = FusedSample.apply(sampling, source, matrices, weight)
    else:
        output = sample_plain(source, matrices, sampling, weight)
    return output if output.dtype == images.dtype else output.to(images.dtype)


def at_least_float32(tensor: Tensor) -> Tensor:
    """bfloat16 cannot even tell apart the pixels of a 300 px row."""
    return tensor if tensor.dtype in (torch.float32, torch.float64) else tensor.float()


def from_entries(entries: Tensor) -> Tensor:
    """(N, 3, 3): the identity, with (N, 8 or fewer) numbers added to its first entries."""
    padded = torch.constant_pad_nd(entries, (0, 9 - entries.shape[1])).view(-1, 3, 3)
    return padded + torch.eye(3, dtype=entries.dtype, device=entries.device)


def composed(outer: Tensor, inner: Tensor) -> Tensor:
    """The matrices' product. Not a matmul, which autocast would round to bfloat16."""
    return (outer[..., None] * inner[..., None, :, :]).sum(dim=-2)


def shrunk(images: Tensor, most: int) -> Tensor:
    """Averaged down by whole numbers to sides of at most `most`, to sample without aliasing."""
    blocks = [math.ceil(side / most) for side in images.shape[2:]]
    return avg_pool2d(images, blocks, ceil_mode=True) if max(blocks) > 1 else images


def _check_shapes(images: Tensor, matrices: Tensor, weight: Tensor | None) -> None:
    """The kernel trusts them, and would read out of bounds."""
    (count, channels, _, _), (owners, views, groups, *matrix) = images.shape, matrices.shape
    if owners not in (1, count) or groups not in (1, channels) or matrix != [3, 3]:
        raise InputError(
            f"matrices {tuple(matrices.shape)} do not fit images {tuple(images.shape)}"
        )
    if weight is not None and weight.shape != (expected := (channels, views * channels, 1, 1)):
        raise InputError(f"the mix must be {expected}, got {tuple(weight.shape)}")


def _can_fuse(images: Tensor) -> bool:
    """Exported graphs must run without us, and the operator has rules for reverse mode alone."""
    if torch.compiler.is_exporting() or torch.jit.is_tracing():
        return False
    transformed = torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
    count, _, height, width = images.shape
    return images.is_cpu and not transformed and count > 0 and 0 < height * width < _MOST_PIXELS
