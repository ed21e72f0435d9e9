"""What a user may choose about a distance. Light enough for `--help` to import."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, get_args

from ptl_cli.errors import InputError, require_choice

Variant = Literal["mean", "one-sided", "two-sided"]
Derivative = Literal["analytic", "difference"]

_SHIFTS, _TILTS = ("x-shift", "y-shift"), ("x-perspective", "y-perspective")
_AFFINE = (*_SHIFTS, "rotation", "scale", "stretch", "shear")
TANGENTS = (*_AFFINE, *_TILTS, "thickness")
UNITS = dict.fromkeys(TANGENTS, "%") | dict.fromkeys([*_SHIFTS, "thickness"], "px")
UNITS["rotation"] = "degrees"
GROUPS = {
    "classic": (*_AFFINE, "thickness"),
    "projective": (*_AFFINE, *_TILTS),
    "all": TANGENTS,
    "translation": _SHIFTS,
    "perspective": _TILTS,
}
DEFAULT_SIZE, _LARGEST_SIZE = 32, 512
_WIDEST_MARGIN, _WIDEST_SMOOTHING = 0.4, 64


@dataclass(frozen=True)
class DistanceOptions:
    """Where a value is None, the images' size decides."""

    variant: Variant = "mean"
    tangents: str | Sequence[str] = "classic"
    smooth: float | None = None  # the Gaussian's sigma, in working pixels
    size: int | None = None  # the most working pixels along a side
    margin: float | None = None  # left out at each edge, as a share of the side
    derivative: Derivative = "analytic"

    def __post_init__(self) -> None:
        require_choice("the variant", self.variant, get_args(Variant))
        tangent_names(self.tangents)
        _check_range("smooth", self.smooth, 0, _WIDEST_SMOOTHING)
        _check_range("margin", self.margin, 0, _WIDEST_MARGIN)
        _check_range("size", self.size, 2, _LARGEST_SIZE)
        if not isinstance(self.size, Integral | None):
            raise InputError(f"size must be a whole number, got {self.size}")

    @property
    def most_side(self) -> int:
        return self.size or DEFAULT_SIZE


def tangent_names(tangents: str | Sequence[str]) -> tuple[str, ...]:
    """From names of tangents and of groups, in a list or between commas."""
    text = tangents if isinstance(tangents, str) else ",".join(tangents)
    words = [word.strip() for word in text.split(",")]
    chosen = {name for word in words for name in GROUPS.get(word, (word,))}
    if unknown := chosen - set(TANGENTS):
        choices = ", ".join([*GROUPS, *TANGENTS])
        raise InputError(f"no tangent is named {min(unknown)!r}; choose from {choices}")
    return tuple(name for name in TANGENTS if name in chosen)


def _check_range(name: str, value: float | None, least: float, most: float) -> None:
    if value is not None and not least <= value <= most:
        raise InputError(f"{name} must be from {least} to {most}, got {value}")
