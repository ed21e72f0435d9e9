"""How much a warp shrinks its image, and so how it must be filtered.

It is all in plain numbers: NumPy's overhead for one matrix is a hundred times the warp of a digit,
and the warp's kernel compiles these same functions.
"""

import math

Row = tuple[float, float, float]
Rows = tuple[Row, Row, Row]
Sides = tuple[int, int]  # a width and a height

_UNFILTERED_SHRINK = 1.5  # bilinear taps still touch every pixel, and a filter would only blur
MOST_SAMPLES = 4  # along each side of an output pixel
_PROBES = tuple((x, y) for y in (0.15, 0.5, 0.85) for x in (0.15, 0.5, 0.85))  # in the unit square
NO_INVERSE = ((0.0, 0.0, 0.0),) * 3  # under which nothing is in front


def plan_warp(
    matrix: Rows, source: Sides, target: Sides, antialias: bool
) -> tuple[Rows, Sides, float]:
    """Return the inverse, the samples to take across and down each output pixel, and a reduction.

    With `antialias`, there are enough samples to skip no input pixel. If that would take too many,
    the reduction is above 1: the image must first be made that many times smaller.
    """
    inverse = _inverse(matrix)
    if not antialias:
        return inverse, (1, 1), 1.0
    across, down, least = 1.0, 1.0, math.inf  # all squared
    for u, v in _PROBES:
        in_target = u * target[0] - 0.5, v * target[1] - 0.5
        from_source = _seen_at(matrix, u * source[0] - 0.5, v * source[1] - 0.5, target)
        for x, y in (in_target, from_source):
            wide, high, area = _footprint(inverse, x, y, source)
            if 0 < wide + high < math.inf:
                least = min(least, area * area / max(wide, high))
                across, down = max(across, wide), max(down, high)
    across, down, least = math.sqrt(across), math.sqrt(down), math.sqrt(least)
    most = max(across, down)
    reduction = min(least, most / 2) if most > MOST_SAMPLES and least > _UNFILTERED_SHRINK else 1.0
    return inverse, (_samples(across), _samples(down)), reduction


def shows_horizon(horizon: Row, target: Sides) -> bool:
    """Whether part of the output may lie beyond the horizon, which is the inverse's last row."""
    across, down, constant = horizon
    at_top_left = constant - (across + down) / 2  # of the frame, half a pixel before the first
    return at_top_left + min(across * target[0], 0) + min(down * target[1], 0) <= 0


def _samples(span: float) -> int:
    return math.ceil(min(span, MOST_SAMPLES) - 1e-6) if span > _UNFILTERED_SHRINK else 1


def _footprint(inverse: Rows, x: float, y: float, source: Sides) -> Row:
    """An output pixel is a parallelogram in the input. These are its sides' squared lengths and its
    area, or zeros if it shows none of the input."""
    (a, b, c), (d, e, f), (g, h, i) = inverse
    u, v, w = a * x + b * y + c, d * x + e * y + f, g * x + h * y + i
    if not (w > 0 and w + g > 0 and w + h > 0 and _is_inside(u / w, v / w, source)):
        return 0.0, 0.0, 0.0
    across_x, across_y = (u + a) / (w + g) - u / w, (v + d) / (w + g) - v / w
    down_x, down_y = (u + b) / (w + h) - u / w, (v + e) / (w + h) - v / w
    wide, high = across_x * across_x + across_y * across_y, down_x * down_x + down_y * down_y
    return wide, high, across_x * down_y - across_y * down_x


def _seen_at(matrix: Rows, x: float, y: float, frame: Sides) -> tuple[float, float]:
    (a, b, c), (d, e, f), (g, h, i) = matrix
    u, v, w = a * x + b * y + c, d * x + e * y + f, g * x + h * y + i
    return (u / w, v / w) if w > 0 and _is_inside(u / w, v / w, frame) else (math.nan, math.nan)


def _is_inside(x: float, y: float, frame: Sides) -> bool:
    return -0.5 <= x <= frame[0] - 0.5 and -0.5 <= y <= frame[1] - 0.5


def _inverse(matrix: Rows) -> Rows:
    (a, b, c), (d, e, f), (g, h, i) = matrix
    determinant = a * (e * i - f * h) + b * (f * g - d * i) + c * (d * h - e * g)
    if not 1e-300 < abs(determinant) < math.inf:
        return NO_INVERSE
    scale = 1 / determinant
    return (
        ((e * i - f * h) * scale, (c * h - b * i) * scale, (b * f - c * e) * scale),
        ((f * g - d * i) * scale, (a * i - c * g) * scale, (c * d - a * f) * scale),
        ((d * h - e * g) * scale, (b * g - a * h) * scale, (a * e - b * d) * scale),
    )


FUNCTIONS = plan_warp, shows_horizon, _samples, _footprint, _seen_at, _is_inside, _inverse
