"""Sweeps: accuracy at each of a series of angles or strengths, and where the model breaks."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ptl_cli.distortion.settings import Distortion
from ptl_cli.geometry.poses import Degrees, camera_ranges
from ptl_cli.images.colours import Fill

ANGLES = ("tilt", "pan", "roll")
SWEPT_NAMES = ("strength", *ANGLES)
DEFAULT_FILL: Fill = "reflect"  # black wedges alone can cost a model more than the angle does
BREAKING_DROP = 0.05  # in accuracy
STRENGTHS = (0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4)
_USUAL_END = 60  # degrees
_ROUND_STEPS, _MOST_STEPS = (1, 2, 5, 10, 15, 30, 45, 90), 8


class Point(NamedTuple):
    """One point of a sweep, such as a tilt of 30 degrees."""

    name: str
    value: float

    def distortion(self, held: Mapping[str, Degrees], fill: Fill, seed: int) -> Distortion | None:
        """Return the poses at this point, with other angles as `held`; None if nothing moves."""
        if self.name == "strength":
            return Distortion(self.value, fill=fill, seed=seed) if self.value else None
        return camera_distortion({**held, self.name: self.value}, fill, seed)


def camera_distortion(angles: Mapping[str, Degrees], fill: Fill, seed: int) -> Distortion | None:
    """Return random poses within the ranges of tilt, pan, roll and fov; None if nothing moves."""
    if not any(np.any(angles.get(name, 0)) for name in ANGLES):
        return None
    return Distortion(camera=camera_ranges(**angles), fill=fill, seed=seed)


def swept_angles(span: Sequence[float] | None) -> list[float]:
    """Choose round angles that cover `span`, with its ends and zero. One number means 0 to it."""
    low, high = sorted((0, *span)[-2:]) if span else (0, _USUAL_END)
    reach = min(high - low, max(-low, high))
    step = next(step for step in _ROUND_STEPS if reach <= _MOST_STEPS * step)
    between = range(math.ceil(low / step) * step, math.floor(high) + 1, step)
    return sorted({0, *between, low, high})


def accuracy_and_error(are_right: np.ndarray) -> dict[str, float]:
    """Return the share of right answers and its binomial standard error."""
    accuracy = float(are_right.mean())
    error = math.sqrt(accuracy * (1 - accuracy) / len(are_right))
    return {"accuracy": accuracy, "standard_error": error}


def sweep_entries(results: Mapping[Point, np.ndarray]) -> list[dict[str, Any]]:
    """Summarise which images were right at each point, as the JSON and the Python API give it."""
    return [
        {point.name: point.value, **accuracy_and_error(are_right)}
        for point, are_right in results.items()
    ]


def is_clear_change(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether the same images' two accuracies differ by over twice the difference's standard error.

    This is McNemar's test: only the images whose outcome changed are evidence.
    """
    lost, won = int((before & ~after).sum()), int((after & ~before).sum())
    return abs(lost - won) > 2 * math.sqrt(lost + won)


def find_breaks(results: Mapping[Point, np.ndarray]) -> dict[str, list[float]]:
    """For each swept name, find the first value on each side of zero at which the model breaks.

    It breaks where its accuracy is clearly, and more than `BREAKING_DROP`, below that at zero.
    """
    breaks = {}
    for name in dict.fromkeys(point.name for point in results):
        upright = results[Point(name, 0)]
        broken = [
            point.value
            for point, are_right in results.items()
            if point.name == name
            and upright.mean() - are_right.mean() > BREAKING_DROP
            and is_clear_change(upright, are_right)
        ]
        breaks[name] = [min(side, key=abs) for side in _sides_of_zero(broken) if side]
    return breaks


def describe_breaks(entries: Sequence[Mapping[str, float]], name: str, breaks: list[float]) -> str:
    """Say in a sentence where the model breaks along one swept name."""
    accuracies = {entry[name]: entry["accuracy"] for entry in entries if name in entry}
    unit, upright = "" if name == "strength" else "°", accuracies[0]

    def at(value: float) -> str:
        return f"{value:g}{unit} ({accuracies[value]:.1%})"

    clauses = []
    for side in filter(None, _sides_of_zero(accuracies)):
        broken = next((value for value in breaks if value in side), None)
        before = [value for value in side if broken is None or abs(value) < abs(broken)]
        last = max(before, key=abs, default=None)
        if broken is not None:
            holds = "" if last is None else f"holds to {at(last)} and "
            if last is not None and upright - accuracies[last] > BREAKING_DROP:
                holds = ""  # it may have broken earlier, on too few images to be sure
            clauses.append(f"{holds}breaks at {at(broken)}")
        elif upright - accuracies[worst := min(side, key=accuracies.__getitem__)] > BREAKING_DROP:
            clauses.append(f"may break at {at(worst)}, but the images are too few to tell")
        elif last is not None:
            clauses.append(f"holds all the way to {at(last)}")
    return f"{name.capitalize()}: from {upright:.1%} at 0{unit}, the model {'; it '.join(clauses)}."


def _sides_of_zero(values: Iterable[float]) -> tuple[list[float], list[float]]:
    return [one for one in values if one < 0], [one for one in values if one > 0]
