"""Our layer: the PT layer's learned views, behind a homography that is found for each image."""

from typing import Any

import torch
from torch import Tensor, nn

from ptl_cli.geometry.sampling import Sampling
from ptl_cli.layers.perspective import PerspectiveLayer, require_positive
from ptl_cli.layers.sampler import at_least_float32, composed, from_entries, sample, shrunk

_GLIMPSE = Sampling((24, 24))
_MOST_CHANNELS = 4  # that the locator looks at
_LARGEST_STEP = 0.3  # in each entry. Any step is then invertible, and has no horizon in the frame
_SANE_CHANGE = 2  # root mean square, before the bound. Trained locators stay well below it


class AdaptivePerspectiveLayer(PerspectiveLayer):
    """A `PerspectiveLayer` that first undoes each image's own distortion.

    One small network looks at the input through the homography so far and corrects it, `steps`
    times over (Lin and Lucey's idea). It starts at the identity. The output is resampled once, from
    the input itself. Other arguments are `PerspectiveLayer`'s.
    """

    def __init__(self, in_channels: int, views: int = 4, *, steps: int = 3, **options: Any) -> None:
        super().__init__(in_channels, views, **options)
        require_positive(steps=steps)
        self.steps, seen = steps, min(in_channels, _MOST_CHANNELS)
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
        source = at_least_float32(self.narrow(shrunk(images, 2 * _GLIMPSE.size[0])))
        spread = source.std(dim=(1, 2, 3), keepdim=True, correction=0).detach()
        source = source / (spread + 1e-3)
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
