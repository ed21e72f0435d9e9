"""What the paper compares the PT layer with: layers that predict one matrix for each image."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ptl_cli.errors import require_choice
from ptl_cli.geometry.sampling import Backend, Interpolation, Sampling, check_choices
from ptl_cli.layers.canonical import STAGES, Stage
from ptl_cli.layers.plain import sample_plain
from ptl_cli.layers.sampler import at_least_float32, composed, from_entries, sample, shrunk

_LARGEST_GRID = 64  # pixels along a side, for an ETN's predictors
_WIDTH = 32


class OneViewLayer(nn.Module, ABC):
    """Maps (N, C, H, W) to the same shape, and starts at the identity."""

    views, per_channel = 1, False

    def __init__(self, interpolation: Interpolation, backend: Backend) -> None:
        super().__init__()
        check_choices(interpolation, backend)
        self.interpolation, self.backend = interpolation, backend

    @abstractmethod
    def homographies(self, images: Tensor) -> Tensor:
        """(N, 3, 3), output to input, in -1..1."""

    def matrices_for(self, images: Tensor) -> Tensor:
        return self.homographies(images)[:, None, None]

    def forward(self, images: Tensor) -> Tensor:
        sampling = Sampling((images.shape[2], images.shape[3]), self.interpolation)
        return sample(images, self.matrices_for(images), sampling, backend=self.backend)

    unmixed = forward


class SpatialTransformer(OneViewLayer):
    """Jaderberg et al. (2015): an affine matrix, from two convolutions and two dense layers."""

    def __init__(
        self, in_channels: int, interpolation: Interpolation = "bilinear", backend: Backend = "auto"
    ) -> None:
        super().__init__(interpolation, backend)
        self.locator = nn.Sequential(
            nn.Conv2d(in_channels, 8, 5, padding=2),
            nn.MaxPool2d(2, ceil_mode=True),
            nn.ReLU(inplace=True),
            nn.Conv2d(8, 16, 5, padding=2),
            nn.ReLU(inplace=True),
            nn.AdaptiveAvgPool2d(4),
            nn.Flatten(),
            nn.Linear(256, 124),
            nn.ReLU(inplace=True),
        )
        self.correction = nn.Linear(124, 6)
        for parameter in self.correction.parameters():
            nn.init.zeros_(parameter)

    def homographies(self, images: Tensor) -> Tensor:
        return from_entries(at_least_float32(self.correction(self.locator(images))))


class EquivariantTransformer(OneViewLayer):
    """Tai, Bailis and Valiant (2019). Each stage resamples the input onto coordinates in which its
    transformation is a shift, and finds that shift. The default stages are the PT paper's."""

    def __init__(
        self,
        in_channels: int,
        stages: Sequence[str] = ("translation", "x-perspective", "y-perspective", "x-scale"),
        interpolation: Interpolation = "bilinear",
        backend: Backend = "auto",
    ) -> None:
        super().__init__(interpolation, backend)
        for name in stages:
            require_choice("a stage", name, STAGES)
        self.stages = tuple(stages)  # by name, since their lambdas cannot be pickled
        self.predictors = nn.ModuleList(
            _ShiftPredictor(in_channels, STAGES[name]) for name in stages
        )

    def homographies(self, images: Tensor) -> Tensor:
        source = at_least_float32(shrunk(images, 2 * _LARGEST_GRID))
        side = 2 * min(max(math.ceil(max(source.shape[2:]) / 2), 4), _LARGEST_GRID // 2)
        matrices = from_entries(source.new_zeros(source.shape[0], 8))
        for name, predictor in zip(self.stages, self.predictors, strict=True):
            stage = STAGES[name]
            grid = stage.grid(side).to(source)
            seen = sample_plain(source, matrices[:, None, None], Sampling((side, side)), None, grid)
            matrices = composed(matrices, stage.matrix(predictor(seen.to(images.dtype))))
        return matrices


class _ShiftPredictor(nn.Module):
    """The centroid of a heat map along the columns, and for translation also along the rows."""

    def __init__(self, channels: int, stage: Stage) -> None:
        super().__init__()
        self.half_range, self.features = stage.half_range, nn.Sequential()
        for before in (channels, _WIDTH):
            self.features.append(nn.Conv2d(before, _WIDTH, 3, padding=1, bias=False))
            self.features.extend([nn.BatchNorm2d(_WIDTH), nn.LeakyReLU(inplace=True)])
        self.heat = nn.ModuleList(
            nn.Conv1d(_WIDTH, 1, 3, padding=1, bias=False) for _ in range(stage.shifts)
        )
        self.bias = nn.Parameter(torch.zeros(stage.shifts))
        for parameter in self.heat.parameters():
            nn.init.zeros_(parameter)

    def forward(self, images: Tensor) -> Tensor:
        features, centroids = self.features(images), []
        for other_axis, heat in enumerate(self.heat, 2):
            shares = at_least_float32(heat(features.amax(dim=other_axis))[:, 0]).softmax(dim=1)
            count = shares.shape[1]
            places = (torch.arange(count, device=shares.device) * 2 + 1 - count).to(shares) / count
            centroids.append((shares * places).sum(dim=1))
        return (torch.stack(centroids, dim=1) + torch.tanh(self.bias)) * self.half_range
