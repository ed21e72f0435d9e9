"""The perspective transformation layer of Khatri et al. (arXiv 2201.05706)."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ptl_cli.errors import InputError
from ptl_cli.geometry.sampling import (
    KEYS_ALPHA,
    Backend,
    Interpolation,
    Padding,
    Sampling,
    check_choices,
)
from ptl_cli.layers.sampler import at_least_float32, sample

VIEW_SPREAD = 0.025
_MIX_LEAK = 0.02  # the share of a new layer's output that comes from views after the first


class PerspectiveLayer(nn.Module):
    """Resamples its input through learned homographies, its *views*, and mixes the results.

    Maps (N, C, H, W) to (N, C, H, W); with `mix=False`, to (N, views * C, H, W), view by view.
    A new layer's first view is the identity and the others are scattered around it. Its mix passes
    the first view on with a trace of the others, so it can go into a trained network.

    Args:
        in_channels: C.
        views: how many homographies to learn. They are the same for every image.
        mix: whether a 1x1 convolution returns to C channels.
        per_channel: give each channel its own matrix in each view.
        interpolation: "bilinear" or "bicubic".
        alpha: the bicubic kernel's free parameter.
        padding: what lies outside the frame: "zeros", "border" or "reflection".
        output_size: (height, width), or one number for both. By default, the input's.
        backend: "auto" uses the fused kernel on the CPU; "torch" never does.
        offset_scale: `theta = identity + offset_scale * offset`, and `offset` is what trains.
            At 1, ordinary SGD throws views out of the frame.
        spread: the standard deviation of each entry of a new view, around the identity.
    """

    offset_scale: Tensor
    spread = VIEW_SPREAD  # for layers that were pickled before it was an argument

    def __init__(
        self,
        in_channels: int,
        views: int = 4,
        mix: bool = True,
        per_channel: bool = False,
        interpolation: Interpolation = "bilinear",
        alpha: float = KEYS_ALPHA,
        padding: Padding = "zeros",
        output_size: int | tuple[int, int] | None = None,
        backend: Backend = "auto",
        offset_scale: float = 0.0625,
        spread: float = VIEW_SPREAD,
    ) -> None:
        super().__init__()
        require_positive(in_channels=in_channels, views=views, offset_scale=offset_scale)
        require_positive(spread=spread)
        check_choices(interpolation, backend, padding)
        self.in_channels, self.views, self.per_channel = in_channels, views, per_channel
        self.interpolation, self.alpha, self.padding = interpolation, float(alpha), padding
        self.output_size = None if output_size is None else _height_and_width(output_size)
        self.backend, self._first_scale, self.spread = backend, float(offset_scale), float(spread)
        self.offset = nn.Parameter(
            torch.empty((views, in_channels, 8) if per_channel else (views, 8))
        )
        self.register_buffer("offset_scale", torch.empty(()))
        # No bias: the first steps of SGD throw one far off, which costs the next layer accuracy.
        self.mix = nn.Conv2d(views * in_channels, in_channels, 1, bias=False) if mix else None
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.offset_scale.fill_(self._first_scale)
        # Channels start registered, and an average of views would blur: hence one exact view.
        scatter = torch.randn_like(self.offset[:, :1] if self.per_channel else self.offset)
        self.offset.copy_(scatter.clamp(-2, 2) * self.spread / self.offset_scale)
        self.offset[0] = 0
        if self.mix is not None:
            self.mix.weight.normal_(std=_MIX_LEAK / math.sqrt(self.mix.in_channels))
            nn.init.eye_(self.mix.weight[:, : self.in_channels, 0, 0])

    @property
    def matrices(self) -> Tensor:
        """The views as the sampler takes them: (1, views, 1 or C, 3, 3)."""
        offset = torch.constant_pad_nd(at_least_float32(self.offset), (0, 1))
        identity = torch.eye(3, dtype=offset.dtype, device=offset.device)
        return torch.addcmul(identity, offset.view(1, self.views, -1, 3, 3), self.offset_scale)

    @property
    def theta(self) -> Tensor:
        """The first 8 entries of each matrix, row by row: (views, 8) or (views, C, 8).

        It is computed, so change it by assignment, not in place.
        """
        return self.matrices.flatten(3)[..., :8].reshape(self.offset.shape)

    @theta.setter
    def theta(self, theta: Tensor) -> None:
        theta = torch.as_tensor(theta, dtype=torch.float64, device="cpu").detach()
        if theta.shape != self.offset.shape:
            raise InputError(f"theta must be {tuple(self.offset.shape)}, got {tuple(theta.shape)}")
        with torch.no_grad():
            self.offset.copy_((theta - torch.eye(3).flatten()[:8]) / self.offset_scale.item())

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "theta":  # nn.Module would register a Parameter, not pass it to the setter
            object.__setattr__(self, name, value)
        else:
            super().__setattr__(name, value)

    def forward(self, images: Tensor) -> Tensor:
        if (mix := self.mix) is None:
            return self.unmixed(images)
        if not _is_plain_mix(mix, self.in_channels):
            return mix(self.unmixed(images))
        return self._sampled(images, mix.weight)

    def unmixed(self, images: Tensor) -> Tensor:
        """The views themselves: (N, views * C, H, W), view by view."""
        return self._sampled(images, None)

    def homographies(self, images: Tensor) -> Tensor:
        """The first view, once for each image: (N, 3, 3), output to input, in -1..1."""
        self.check_images(images)
        return self.matrices[0, 0, 0].expand(images.shape[0], 3, 3)

    def matrices_for(self, images: Tensor) -> Tensor:
        return self.matrices

    def check_images(self, images: Tensor) -> None:
        if images.dim() != 4 or images.shape[1] != self.in_channels:
            raise InputError(f"expected (N, {self.in_channels}, H, W), got {tuple(images.shape)}")
        if not images.is_floating_point():
            raise InputError(f"expected floating-point images, got {images.dtype}")

    def _sampled(self, images: Tensor, weight: Tensor | None) -> Tensor:
        self.check_images(images)
        height, width = self.output_size or images.shape[2:]
        sampling = Sampling((height, width), self.interpolation, self.alpha, self.padding)
        return sample(images, self.matrices_for(images), sampling, weight, self.backend)

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, views={self.views}, per_channel={self.per_channel}, "
            f"interpolation={self.interpolation!r}, padding={self.padding!r}"
        )


def _is_plain_mix(mix: nn.Module, channels: int) -> bool:
    """Whether its weight says all that it does. Pruning, for one, works by hooks."""
    if type(mix) is not nn.Conv2d or mix._forward_pre_hooks or mix._forward_hooks:
        return False
    pointwise = mix.kernel_size == mix.stride == (1, 1) and mix.padding == (0, 0)
    return pointwise and mix.bias is None and mix.groups == 1 and mix.out_channels == channels


def _height_and_width(size: Any) -> tuple[int, int]:
    sides = np.atleast_1d(size)
    if sides.shape not in ((1,), (2,)) or sides.dtype.kind not in "iu" or sides.min() < 1:
        raise InputError(f"output_size must be a positive height and width, got {size}")
    return int(sides[0]), int(sides[-1])


def require_positive(**values: float) -> None:
    for name, value in values.items():
        if not value > 0:
            raise InputError(f"{name} must be positive, got {value}")
