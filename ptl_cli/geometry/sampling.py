"""The choices and limits that every implementation of the sampler shares."""

from typing import Literal, NamedTuple, get_args

from ptl_cli.errors import require_choice

Interpolation = Literal["bilinear", "bicubic"]
Padding = Literal["zeros", "border", "reflection"]
Backend = Literal["auto", "torch"]
PADDINGS = get_args(Padding)

# An output pixel is empty unless w > HORIZON and its source is within FARTHEST half-frames.
# Neither is a visible limit: they keep the division and its gradient finite.
HORIZON = 1e-8
FARTHEST = 1e6
KEYS_ALPHA = -0.75  # torch's and OpenCV's


class Sampling(NamedTuple):
    size: tuple[int, int]  # the output's height and width
    interpolation: Interpolation = "bilinear"
    alpha: float = KEYS_ALPHA
    padding: Padding = "zeros"


def check_choices(interpolation: str, backend: str, padding: str = "zeros") -> None:
    require_choice("interpolation", interpolation, get_args(Interpolation))
    require_choice("padding", padding, PADDINGS)
    require_choice("backend", backend, get_args(Backend))
