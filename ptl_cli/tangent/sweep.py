"""An image against copies of itself, moved by more and more."""

import math
from dataclasses import dataclass

import numpy as np

from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.tangent.comparison import root_mean_square
from ptl_cli.tangent.motions import MOTIONS, units_per_amount
from ptl_cli.tangent.options import TANGENTS, UNITS, DistanceOptions
from ptl_cli.tangent.pairwise import Metric
from ptl_cli.tangent.space import Space

_DEFAULT_STEPS, _MOST_STEPS = 13, 1001
_LARGEST_AMOUNT = 2 * math.pi + 1e-9  # a full turn; any other motion has long left the frame


@dataclass(frozen=True, eq=False)
class Sweep:
    space: Space
    name: str
    unit: str
    amounts: np.ndarray  # in that unit
    tangent: np.ndarray
    euclidean: np.ndarray
    moved: np.ndarray  # (amounts, C, h, w): the true copies
    predicted: np.ndarray  # the image plus that much of its tangent


def sweep(image: np.ndarray, name: str, span: str | None, options: DistanceOptions) -> Sweep:
    """For an (H, W, C) image. `span` is FIRST:LAST:STEP, in the motion's unit."""
    if name not in TANGENTS:
        raise InputError(f"--sweep takes one of {', '.join(TANGENTS)}, not {name!r}")
    space = Space.for_sizes([Size.of(image)], options)
    if name not in space.names:
        raise InputError(f"--tangents must include {name}, which is swept")
    per_amount = units_per_amount(name, space.source)
    extent, limit = MOTIONS[name].extent * per_amount, _LARGEST_AMOUNT * per_amount
    amounts = _parse_span(span, limit) if span else np.linspace(-extent, extent, _DEFAULT_STEPS)

    detailed = space.detailed(image)[None]
    start = space.fitted(detailed)
    copies = np.concatenate([space.moved(detailed, name, step) for step in amounts / per_amount])
    point, moved = space.points(start), space.points(copies)
    tangent = space.tangents(start)[0, space.names.index(name)]
    return Sweep(
        space,
        name,
        UNITS[name],
        amounts.round(9) + 0.0,  # and no negative zero
        tangent=Metric(space, options.variant).matrix(start, copies)[0],
        euclidean=np.array([root_mean_square(gap) for gap in moved - point]),
        moved=moved,
        predicted=point + np.multiply.outer(amounts / per_amount, tangent),
    )


def _parse_span(span: str, limit: float) -> np.ndarray:
    try:
        first, last, step = map(float, span.split(":"))
    except ValueError:
        raise InputError(f"--range takes FIRST:LAST:STEP, such as -30:30:5, not {span!r}") from None
    if not -limit <= first < last <= limit:
        raise InputError(f"--range must rise, and stay within {-limit:.0f} to {limit:.0f}")
    if not (last - first) / (_MOST_STEPS - 1) <= step <= last - first:
        raise InputError(f"the step of --range must give from 2 to {_MOST_STEPS:,} amounts")
    return np.arange(first, last + step * 1e-6, step)
