"""What a user may choose about a fit. Light enough for `--help` to import."""

from dataclasses import dataclass
from typing import Literal, get_args

from ptl_cli.errors import InputError, require_choice

Motion = Literal["translation", "similarity", "affine", "homography"]
Solver = Literal["gauss-newton", "adam"]
Search = Literal["auto", "page", "lines"]
Scale = float | Literal["auto"]
MOST_LAYERS = 8


@dataclass(frozen=True)
class FitOptions:
    motion: Motion = "homography"
    solver: Solver = "gauss-newton"
    stack: int = 1  # of PT layers, for the Adam solver

    def __post_init__(self) -> None:
        require_choice("motion", self.motion, get_args(Motion))
        require_choice("solver", self.solver, get_args(Solver))
        if not 1 <= self.stack <= MOST_LAYERS:
            raise InputError(f"a stack has 1 to {MOST_LAYERS} layers, got {self.stack}")
        if self.stack > 1 and self.solver != "adam":
            raise InputError("a stack of layers needs the adam solver")
        if self.solver == "adam" and self.motion != "homography":
            raise InputError(
                "the adam solver trains whole PT layers, so its motion is a homography"
            )


def parse_scale(scale: str | float) -> Scale:
    try:
        if scale == "auto":
            return "auto"
        if 0 < float(scale) < float("inf"):
            return float(scale)
    except (ValueError, TypeError):
        pass
    raise InputError(f"the scale must be auto or a positive number, got {scale!r}")
