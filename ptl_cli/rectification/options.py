"""What a user may choose about a fit. Light enough for `--help` to import."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Literal, get_args

from ptl_cli.errors import InputError, require_choice

Motion = Literal["translation", "similarity", "affine", "homography"]
Solver = Literal["gauss-newton", "adam"]
Search = Literal["auto", "page", "lines", "verticals"]
Rotation = Literal["auto", "none", "90", "180", "270"]
Clean = Literal["colour", "grey", "black-white"]
Paper = Literal["a4", "letter"]
Scale = float | Literal["auto"]
MOST_LAYERS = 8
_GUIDES = "reference", "corners", "using", "method"  # each says what to straighten by
_FOR_A_REFERENCE = "page", "mask", "motion", "solver", "stack", "shared"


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

    @property
    def given(self) -> list[str]:
        """The names of the options that differ from their defaults."""
        return [one.name for one in fields(self) if getattr(self, one.name) != one.default]


def check_combination(given: Collection[str], method: Search | None, prefix: str = "") -> None:
    """Refuse options that contradict each other. `given` names those that the user gave.

    The command and the function have the same options, and `prefix` spells them as flags.
    """
    guides = [prefix + name for name in _GUIDES if name in given]
    if len(guides) > 1:
        raise InputError(f"give only one of {' and '.join(guides)}")
    has_no_page = "reference" in given or "using" in given or method in ("lines", "verticals")
    for name in ("aspect", "border"):
        if name in given and has_no_page:
            needs = f"{prefix}corners, or with a page that is found"
            raise InputError(f"{prefix}{name} goes with {needs}")
    if "scale" in given and "dpi" in given:
        raise InputError(f"give only one of {prefix}scale and {prefix}dpi")
    for name in _FOR_A_REFERENCE:
        if name in given and "reference" not in given:
            raise InputError(f"{prefix}{name} can only go with {prefix}reference")


def parse_rotation(rotate: str | int) -> int | Literal["auto"]:
    """Return degrees clockwise, or "auto"."""
    word = "none" if rotate == 0 else str(rotate)
    require_choice("rotate", word, get_args(Rotation))
    return "auto" if word == "auto" else 0 if word == "none" else int(word)


def parse_scale(scale: str | float) -> Scale:
    try:
        if scale == "auto":
            return "auto"
        if 0 < float(scale) < float("inf"):
            return float(scale)
    except (ValueError, TypeError):
        pass
    raise InputError(f"the scale must be auto or a positive number, got {scale!r}")
