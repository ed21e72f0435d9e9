"""Tai, Bailis and Valiant's classifier: a CNN on a log-polar resampling of the image.

A turn or a zoom about the centre is a shift there, to which a global max is blind.
"""

import math

import torch
from torch import Tensor, nn

from ptl_cli.geometry.sampling import Sampling
from ptl_cli.layers.plain import sample_plain
from ptl_cli.layers.sampler import at_least_float32
from ptl_cli.networks.dropout import Dropout
from ptl_cli.networks.specs import ModelSpec

_ANGLES = 64


class LogPolarCnn(nn.Module):
    """Maps (N, channels, H, W) to (N, classes) scores. Rows are radii, and columns angles."""

    def __init__(self, model: ModelSpec, channels: int, classes: int) -> None:
        super().__init__()
        self.radii, self.stages = model.radii, list[str]()
        for filters, stride in zip(model.filters, model.strides, strict=True):
            stage = nn.Sequential(
                _CyclicConv(channels, filters, stride, bias=False),
                nn.BatchNorm2d(filters),
                Dropout(model.dropout if len(self.stages) == len(model.filters) // 2 else 0),
                nn.ReLU(inplace=True),
            )
            self.stages.append(f"conv{len(self.stages) + 1}")
            self.add_module(self.stages[-1], stage)
            channels = filters
        self.head = _CyclicConv(channels, classes)

    def forward(self, images: Tensor) -> Tensor:
        features = self._resampled(images).contiguous(memory_format=torch.channels_last)
        for name in self.stages:
            features = getattr(self, name)(features)
        return self.head(features).amax(dim=(2, 3))

    def _resampled(self, images: Tensor) -> Tensor:
        (nearest, farthest, rows), source = self.radii, at_least_float32(images)
        # Strides leave the network blind only to some turns, so training tries those between.
        start = torch.rand(()).item() if self.training else 0.0
        angles = (torch.arange(_ANGLES).to(source) / _ANGLES + start) * math.tau
        radii = nearest * (farthest / nearest) ** (torch.arange(rows).to(source) / (rows - 1))
        grid = radii[:, None, None] * torch.stack([angles.cos(), angles.sin()], dim=1)
        identity = torch.eye(3).to(source).view(1, 1, 1, 3, 3)
        sampling = Sampling((int(rows), _ANGLES))
        return sample_plain(source, identity, sampling, None, grid.view(-1, 2))


class _CyclicConv(nn.Conv2d):
    """3x3, and the last column is next to the first."""

    def __init__(self, channels: int, filters: int, stride: int = 1, bias: bool = True) -> None:
        super().__init__(channels, filters, 3, stride, padding=(1, 0), bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(_Wrapped.apply(input))


class _Wrapped(torch.autograd.Function):
    """Through autograd's own rules, each edge's gradient would be a whole tensor, mostly zeros."""

    @staticmethod
    def forward(_: object, features: Tensor) -> Tensor:
        return torch.cat([features[..., -1:], features, features[..., :1]], dim=3)

    @staticmethod
    def backward(_: object, to_wrapped: Tensor) -> Tensor:
        to_features = to_wrapped[..., 1:-1].clone()
        to_features[..., -1] += to_wrapped[..., 0]
        to_features[..., 0] += to_wrapped[..., -1]
        return to_features
