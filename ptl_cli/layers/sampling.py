"""The choices and limits that every implementation of the sampler shares."""

from typing import Literal, NamedTuple, get_args

Interpolation = Literal["bilinear", "bicubic"]
Padding = Literal["zeros", "border", "reflection"]
Backend = Literal["auto", "torch"]
PADDINGS = get_args(Padding)

# An output pixel is empty unless w > HORIZON and its source is within FARTHEST half-frames.
# Neither is a visible limit: they keep the division and its gradient finite.
HORIZON = 1e-8
FARTHEST = 1e6


class Sampling(NamedTuple):
    size: tuple[int, int]  # the output's height and width
    interpolation: Interpolation = "bilinear"
    alpha: float = -0.75
    padding: Padding = "zeros"
