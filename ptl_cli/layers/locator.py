"""The pose locator: a network that estimates the homography between a picture and its upright self.

`adapt` trains it on known poses. All its matrices map output to input, in -1..1.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from ptl_cli.errors import InputError
from ptl_cli.geometry.sampling import Backend, Sampling
from ptl_cli.layers.sampler import at_least_float32, composed, from_entries, sample, shrunk

_LAST_SIDE = 4  # of the feature map that the dense layers read
_LARGEST_CHANGE = 1.5  # of any of a correction's eight numbers, so that it stays finite


@dataclass(frozen=True)
class LocatorSpec:
    """The shape of a `PoseLocator`, as plain values that a run can store.

    Args:
        glimpse: the side, in pixels, of the square picture that the network looks at.
        widths: the channels of each stage. Every stage halves the side, and the last must leave 4.
        hidden: the width of the dense layers.
    """

    glimpse: int = 64
    widths: tuple[int, ...] = (32, 48, 96, 128)
    hidden: int = 192

    def __post_init__(self) -> None:
        object.__setattr__(self, "widths", tuple(self.widths))  # JSON gives a list
        if self.glimpse != (side := _LAST_SIDE * 2 ** len(self.widths)):
            raise InputError(f"{len(self.widths)} stages need a glimpse of {side} px")

    @property
    def source_side(self) -> int:
        """The side of the copy that glimpses are cut from. A correction stretches it."""
        return self.glimpse * 3 // 2


class PoseLocator(nn.Module):
    """Looks at a picture through the estimate so far, and returns a better estimate.

    It has no batch norm or dropout, so it behaves alike in training and evaluation mode.
    """

    def __init__(self, channels: int, spec: LocatorSpec) -> None:
        super().__init__()
        self.spec, (first, *middle, last) = spec, spec.widths
        convolutions = [nn.Conv2d(channels, first, 4, stride=2, padding=1)]
        for before, width in zip(spec.widths, middle, strict=False):
            convolutions.append(nn.Conv2d(before, width, 3, stride=2, padding=1))
            convolutions.append(nn.Conv2d(width, width, 3, padding=1))
        convolutions.append(nn.Conv2d(spec.widths[-2], last, 3, stride=2, padding=1))
        convolutions.append(nn.Conv2d(last, spec.hidden, _LAST_SIDE))
        self.features = nn.Sequential(
            *(part for one in convolutions for part in (one, nn.ReLU(inplace=True))), nn.Flatten()
        )
        self.prior = nn.Linear(9, spec.hidden)
        self.hidden = nn.Linear(spec.hidden, spec.hidden)
        self.output = nn.Linear(spec.hidden, 9)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def source(self, images: Tensor) -> Tensor:
        """The small, square copy of (N, C, H, W) images that `forward` takes.

        Each channel is standardised, so it makes no difference how the images were normalised.
        """
        side = self.spec.source_side
        small = shrunk(at_least_float32(images), 2 * side)
        if small.shape[2:] != (side, side):
            small = interpolate(small, (side, side), mode="bilinear")
        centred = small - small.mean(dim=(2, 3), keepdim=True)
        return centred * (centred.square().mean(dim=(2, 3), keepdim=True) + 1e-8).rsqrt()

    def forward(
        self, source: Tensor, estimates: Tensor, backend: Backend = "auto"
    ) -> tuple[Tensor, Tensor]:
        """The improved (N, 3, 3) `estimates`, and the (N,) log odds that each picture is angled."""
        side, dtype = self.spec.glimpse, self.output.weight.dtype
        glimpses = sample(source, estimates[:, None, None], Sampling((side, side)), backend=backend)
        seen = self.features(glimpses.to(dtype).contiguous(memory_format=torch.channels_last))
        # Knowing how far it has already gone keeps the network from stretching a picture for ever.
        moved = (estimates - torch.eye(3, device=estimates.device)).flatten(1).to(dtype)
        answer = at_least_float32(self.output((self.hidden(seen) + self.prior(moved)).relu()))
        return composed(estimates, _correction(answer[:, :8])), answer[:, 8]

    def locate(self, images: Tensor, steps: int, backend: Backend = "auto") -> Tensor:
        """Each image's (N, 3, 3) homography: exactly the identity, unless it looks angled."""
        source = self.source(images)
        estimates = identity = from_entries(source.new_zeros(source.shape[0], 8))
        for _ in range(steps):
            estimates, log_odds = self(source, estimates, backend)
        # A ramp and not a threshold, so that rounding cannot make the output jump.
        return identity + log_odds.clamp(0, 1)[:, None, None] * (estimates - identity)


def _correction(numbers: Tensor) -> Tensor:
    """(N, 3, 3) matrices from (N, 8) numbers. Zeros give the identity, and none gives a mirror."""
    bounded = torch.tanh(numbers / _LARGEST_CHANGE) * _LARGEST_CHANGE
    turn, log_width, log_height, shear, right, down, keystone_x, keystone_y = bounded.unbind(1)
    cos, sin, width, height = turn.cos(), turn.sin(), log_width.exp(), log_height.exp()
    zero, one = torch.zeros_like(turn), torch.ones_like(turn)
    affine = (
        (cos * width, cos * shear - sin * height, right),
        (sin * width, sin * shear + cos * height, down),
        (zero, zero, one),
    )
    keystone = ((one, zero, zero), (zero, one, zero), (keystone_x, keystone_y, one))
    return composed(_stacked(affine), _stacked(keystone))


def _stacked(rows: tuple[tuple[Tensor, ...], ...]) -> Tensor:
    return torch.stack([entry for row in rows for entry in row], dim=1).view(-1, 3, 3)
