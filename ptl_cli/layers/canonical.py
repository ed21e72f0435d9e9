"""An ETN's stages: transformations, each with the coordinates in which it is a shift."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ptl_cli.layers.sampler import from_entries

Range = tuple[float, float]


@dataclass(frozen=True)
class Stage:
    """A transformation by t moves `along` by t, and leaves `across` as it is."""

    position: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]  # (x, y) from `along` and `across`
    along: Range
    across: Range
    entries: Callable[..., dict[int, Tensor]]  # what it adds to the identity, row by row
    mirror: tuple[int, int] | None = None  # the signs of (x, y) in a second half
    reverses: bool = False  # whether that half moves by -t
    shifts: int = 1

    @property
    def half_range(self) -> float:
        return (self.along[1] - self.along[0]) / 2

    def grid(self, side: int) -> Tensor:
        """(side * side, 2) positions, with the shift along the columns."""
        along, across = (
            _centres(self.along, side),
            _centres(self.across, side // (2 if self.mirror else 1)),
        )
        half = torch.stack(self.position(*torch.meshgrid(along, across, indexing="xy")), dim=-1)
        if self.mirror is None:
            return half.reshape(-1, 2)
        other = half * torch.tensor(self.mirror)
        return torch.cat([half, other.flip(1) if self.reverses else other]).reshape(-1, 2)

    def matrix(self, amounts: Tensor) -> Tensor:
        """(N, 3, 3), from (N, shifts)."""
        entries, zero = self.entries(*amounts.unbind(1)), torch.zeros_like(amounts[:, 0])
        return from_entries(torch.stack([entries.get(number, zero) for number in range(8)], dim=1))


def _centres(span: Range, count: int) -> Tensor:
    return span[0] + (torch.arange(count, dtype=torch.float64) + 0.5) * (span[1] - span[0]) / count


def _about_zero(reach: float) -> Range:
    return -reach, reach


_FRAME, _NEARLY_HALF_TURN = _about_zero(1), _about_zero(0.99 * math.pi / 2)
STAGES = {
    "translation": Stage(lambda u, v: (u, v), _FRAME, _FRAME, lambda x, y: {2: x, 5: y}, shifts=2),
    "x-perspective": Stage(
        lambda u, v: (1 / u, v.tan() / u),
        (1, 7),
        _NEARLY_HALF_TURN,
        lambda t: {6: t},
        (-1, 1),
        True,
    ),
    "y-perspective": Stage(
        lambda u, v: (v.tan() / u, 1 / u),
        (1, 7),
        _NEARLY_HALF_TURN,
        lambda t: {7: t},
        (1, -1),
        True,
    ),
    "x-scale": Stage(
        lambda u, v: (u.exp(), v), (-math.log(10), 0), _FRAME, lambda t: {0: t.exp() - 1}, (-1, 1)
    ),
    "x-shear": Stage(lambda v, u: (u * v, u), _about_zero(5), _FRAME, lambda t: {1: t}),
    "hyperbolic": Stage(
        lambda v, u: (u * v.exp(), u / v.exp()),
        _about_zero(math.log(6)),
        _about_zero(math.sqrt(0.5)),
        lambda t: {0: t.exp() - 1, 4: (-t).exp() - 1},
        (1, -1),
    ),
}
