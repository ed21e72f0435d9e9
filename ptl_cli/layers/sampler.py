"""The differentiable sampler: the one way in which layers resample images."""

import torch
from torch import Tensor
from torch.autograd import forward_ad

import ptl_cli.layers.fused.operator  # noqa: F401  (registers torch.ops.ptl)
from ptl_cli.layers.plain import sample_plain
from ptl_cli.layers.sampling import Backend, Sampling


def sample(
    images: Tensor,
    matrices: Tensor,
    sampling: Sampling,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    backend: Backend = "auto",
) -> Tensor:
    """Resample `images` through each view, and mix the views if given a `weight`.

    Args:
        images: (N, C, H, W).
        matrices: (1 or N, views, 1 or C, 3, 3), output to input, in -1..1.
        weight, bias: the mix, (C, views * C) and (C,).

    Returns:
        (N, C, *size) with a mix, else (N, views * C, *size), view by view, in the images' dtype.
    """
    # Half precision cannot even tell the pixels of a 300 px row apart.
    dtype = torch.promote_types(images.dtype, torch.float32)
    mix = [None if tensor is None else tensor.to(dtype) for tensor in (weight, bias)]
    if backend == "auto" and _can_fuse(images):
        output = torch.ops.ptl.sample(images.to(dtype), matrices, *mix, *sampling)
    else:
        output = sample_plain(images.to(dtype), matrices, mix[0], mix[1], sampling)
    return output.to(images.dtype)


def _can_fuse(images: Tensor) -> bool:
    """Exported graphs must run without us, and the operator has rules for reverse mode alone."""
    if torch.compiler.is_exporting() or torch.jit.is_tracing():
        return False
    transformed = torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
    return images.device.type == "cpu" and images.numel() > 0 and not transformed
