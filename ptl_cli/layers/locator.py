"""The pose locator: a network that estimates the homography between a picture and its upright self.

`adapt` trains it on known poses. All its matrices map output to input, in -1..1.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from ptl_cli.errors import InputError
from ptl_cli.geometry.sampling import Backend, Sampling
from ptl_cli.layers.sampler import at_least_float32, composed, from_entries, sample, shrunk

_SMALL_IMAGE = 96  # pixels. Up to this side, a smaller glimpse shows as much
_PROBES = [[x, y, 1.0] for x in (-0.6, 0.6) for y in (-0.6, 0.6)]
_SMALLEST_ERROR = 0.01  # rounds off the square root, whose slope at zero is infinite
_HARMLESS_DOUBT = 0.12  # in half-frames. The layer zooms in by what exceeds it
_WIDEST_MARGIN = 0.15
# The log odds from which an image is corrected, and how much a large correction adds to them.
_LEAST_ODDS, _ODDS_PER_MOVE = 1.6, 2.5
_LARGEST_CHANGE = 1.5  # of any of a correction's eight numbers, so that it stays finite


@dataclass(frozen=True)
class LocatorSpec:
    """The shape of a `PoseLocator`, as plain values that a run can store.

    Args:
        glimpse: the side, in pixels, of the square picture that the network looks at.
        widths: the channels of each stage. The first quarters the side, and the others halve it.
        hidden: the width of the dense layers.
    """

    glimpse: int = 96
    widths: tuple[int, ...] = (32, 64, 96, 128)
    hidden: int = 192

    def __post_init__(self) -> None:
        object.__setattr__(self, "widths", tuple(self.widths))  # JSON gives a list
        if self.glimpse < 1 or self.glimpse % (stride := 2 ** (len(self.widths) + 1)):
            raise InputError(f"the glimpse must be a multiple of {stride} px, got {self.glimpse}")

    @classmethod
    def for_images(cls, side: int) -> Self:
        """The usual shape for images whose longer side has that many pixels."""
        return cls() if side > _SMALL_IMAGE else cls(64, (48, 96, 128))

    @property
    def source_side(self) -> int:
        """The side of the copy that glimpses are cut from. A correction stretches it."""
        return self.glimpse * 4 // 3


class Look(NamedTuple):
    """What the locator concludes from one look at N pictures."""

    estimates: Tensor  # (N, 3, 3)
    log_odds: Tensor  # (N,): that the picture is angled at all
    doubts: Tensor  # (N,): how large it expects the estimate's `pose_errors` to be


class PoseLocator(nn.Module):
    """Looks at a picture through the estimate so far, and returns a better estimate.

    It has no batch norm or dropout, so it behaves alike in training and evaluation mode.
    """

    def __init__(self, channels: int, spec: LocatorSpec) -> None:
        super().__init__()
        self.spec, (first, *later) = spec, spec.widths
        convolutions = [nn.Conv2d(channels, first, 6, stride=4, padding=1)]
        for before, width in zip(spec.widths, later, strict=False):
            convolutions.append(nn.Conv2d(before, before, 3, padding=1))
            convolutions.append(nn.Conv2d(before, width, 3, stride=2, padding=1))
        last_side = spec.glimpse // 2 ** (len(spec.widths) + 1)
        convolutions.append(nn.Conv2d(spec.widths[-1], spec.hidden, last_side))
        self.features = nn.Sequential(
            *(part for one in convolutions for part in (one, nn.ReLU(inplace=True))), nn.Flatten()
        )
        self.prior = nn.Linear(9, spec.hidden)
        self.hidden = nn.Linear(spec.hidden, spec.hidden)
        self.output = nn.Linear(spec.hidden, 10)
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

    def forward(self, source: Tensor, estimates: Tensor, backend: Backend = "auto") -> Look:
        """Look at each `source` through its (N, 3, 3) estimate, and correct that."""
        sampling = Sampling((self.spec.glimpse, self.spec.glimpse))
        glimpses = sample(source, estimates[:, None, None], sampling, backend=backend)
        return self._judged(glimpses, estimates)

    def locate(self, images: Tensor, steps: int, backend: Backend = "auto") -> Tensor:
        """Each image's (N, 3, 3) homography: exactly the identity, unless it looks angled."""
        source = self.source(images)
        identity = from_entries(source.new_zeros(source.shape[0], 8))
        # Through the identity, a glimpse is a plain resize, which exports to a faster operator.
        look = self._judged(interpolate(source, self.spec.glimpse, mode="bilinear"), identity)
        for _ in range(steps - 1):
            look = self(source, look.estimates, backend)
        # An estimate that is a little off would show a strip of what lies beside the subject.
        margins = (look.doubts - _HARMLESS_DOUBT).clamp(0.0, _WIDEST_MARGIN)[:, None, None]
        zoomed = look.estimates * (1 - margins * identity.new_tensor([1, 1, 0]))
        # Early in training, the size of a correction shows an angle better than the odds do.
        odds = look.log_odds + _ODDS_PER_MOVE * (look.estimates - identity).flatten(1).norm(dim=1)
        # A ramp and not a threshold, so that rounding cannot make the output jump.
        trust = (odds - _LEAST_ODDS).clamp(0.0, 1.0)[:, None, None]
        return identity + trust * (zoomed - identity)

    def _judged(self, glimpses: Tensor, estimates: Tensor) -> Look:
        dtype = self.output.weight.dtype
        seen = self.features(glimpses.to(dtype).contiguous(memory_format=torch.channels_last))
        # Knowing how far it has already gone keeps the network from stretching a picture for ever.
        moved = (estimates - torch.eye(3, device=estimates.device)).flatten(1).to(dtype)
        answer = at_least_float32(self.output((self.hidden(seen) + self.prior(moved)).relu()))
        numbers, log_odds, doubts = answer.split([8, 1, 1], dim=1)
        return Look(composed(estimates, _correction(numbers)), log_odds[:, 0], doubts[:, 0])


def pose_errors(estimates: Tensor, poses: Tensor, leeway: Tensor | None = None) -> Tensor:
    """How far each of N `estimates` leaves points from where the true `poses` put them.

    It is the root mean square over four points around the centre, in half-frames. An (N,) `leeway`
    from 0 to 1 forgives that share of an error in position and scale.
    """
    probes = estimates.new_tensor(_PROBES)
    leftover = composed(torch.linalg.inv(poses), estimates)
    mapped = (leftover[:, None] * probes[:, None]).sum(dim=3)
    # A point near the horizon would have an endless error, which would drown out all others.
    least_depths = (0.3 * leftover[:, None, 2, 2:].detach()).clamp(min=0.05)
    places, wanted = mapped[..., :2] / mapped[..., 2:].maximum(least_depths), probes[:, :2]
    if leeway is not None:
        centred = places - places.mean(dim=1, keepdim=True)
        reframed = centred * (wanted.norm() / centred.norm(dim=(1, 2), keepdim=True))
        places = places.lerp(reframed, leeway[:, None, None])
    return ((places - wanted).square().sum(dim=2).mean(dim=1) + _SMALLEST_ERROR**2).sqrt()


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
