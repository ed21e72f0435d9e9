"""Our layer: the PT layer's learned views, behind a homography that is found for each image."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ptl_cli.geometry.sampling import Sampling
from ptl_cli.layers.locator import LocatorSpec, PoseLocator
from ptl_cli.layers.perspective import PerspectiveLayer, require_positive
from ptl_cli.layers.sampler import at_least_float32, composed, from_entries, sample, shrunk

_GLIMPSE = Sampling((24, 24))
_MOST_CHANNELS = 4  # that the locator looks at
_LARGEST_STEP = 0.3  # in each entry. Any step is then invertible, and has no horizon in the frame
_SANE_CHANGE = 2  # root mean square, before the bound. Trained locators stay well below it


class AdaptivePerspectiveLayer(PerspectiveLayer):
    """A `PerspectiveLayer` that first undoes each image's own distortion.

    A network, the *locator*, looks at the input through the homography so far and corrects it,
    several times over (Lin and Lucey's idea). It starts at the identity. The output is resampled
    once, from the input itself.

    Args:
        in_channels: the input's channels.
        views: how many learned views follow each image's own homography.
        steps: how often the locator looks and corrects.
        locator: by default a tiny network that takes small steps, and learns along with the
            classifier behind it. A `LocatorSpec`, or its fields as a mapping, gives the larger
            network that `adapt` trains on known poses.
        options: the other arguments of `PerspectiveLayer`.
    """

    locator: nn.Module

    def __init__(
        self,
        in_channels: int,
        views: int = 4,
        *,
        steps: int = 3,
        locator: LocatorSpec | Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(in_channels, views, **options)
        require_positive(steps=steps)
        self.steps = steps
        if locator is None:
            self._add_tiny_locator(in_channels)
        else:
            spec = locator if isinstance(locator, LocatorSpec) else LocatorSpec(**locator)
            self.locator = PoseLocator(in_channels, spec)

    def _add_tiny_locator(self, in_channels: int) -> None:
        seen = min(in_channels, _MOST_CHANNELS)
        self.narrow = nn.Conv2d(in_channels, seen, 1) if in_channels > seen else nn.Identity()
        # No batch norm: the steps share this network, and each sees differently aligned images.
        self.locator = nn.Sequential(
            nn.Conv2d(seen, 16, 4, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(16, 32, 4, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 96, 6),
            nn.ReLU(inplace=True),
            nn.Flatten(),
        )
        self.correction = nn.Linear(96, 8, bias=False)
        nn.init.zeros_(self.correction.weight)

    def homographies(self, images: Tensor) -> Tensor:
        """What is undone in each image: (N, 3, 3), output to input, in -1..1."""
        self.check_images(images)
        if isinstance(self.locator, PoseLocator):
            return self.locator.locate(images, self.steps, self.backend)
        source = at_least_float32(self.narrow(shrunk(images, 2 * _GLIMPSE.size[0])))
        centred = (source - source.mean(dim=(1, 2, 3), keepdim=True)).detach()
        source = source / (centred.square().mean(dim=(1, 2, 3), keepdim=True).sqrt() + 1e-3)
        matrices = from_entries(source.new_zeros(source.shape[0], 8))
        for _ in range(self.steps):
            glimpse = sample(source, matrices[:, None, None], _GLIMPSE, backend=self.backend)
            change = self.correction(self.locator(glimpse.to(self.correction.weight.dtype)))
            step = _bounded(at_least_float32(change) * self.offset_scale)
            matrices = composed(matrices, from_entries(step))
        return matrices

    def matrices_for(self, images: Tensor) -> Tensor:
        return composed(self.homographies(images)[:, None, None], self.matrices)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, steps={self.steps}"


def _bounded(change: Tensor) -> Tensor:
    """A spike in the loss can blow the locator's weights up. Under tanh alone, every image would
    then get the same extreme step, and no gradient. So the step fades as the change grows wild."""
    excess = (change.square().mean(dim=1, keepdim=True) / _SANE_CHANGE**2).clamp(min=1)
    return torch.tanh(change / excess) * _LARGEST_STEP
