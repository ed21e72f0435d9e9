"""What gets in the way. Each is drawn in the page's plane, where the page's longer side is 1."""

import numpy as np

from scenes import paint
from scenes.paint import SQUARE, colour, ellipse, pick, through, turned, vivid


def pen(rng, canvas, view, place):
    body = SQUARE * (rng.uniform(0.3, 0.6), rng.uniform(0.025, 0.09))
    angle = rng.uniform(0, 7)
    for part in (body, body * (0.3, 1) + body[1] * (0.7, 0)):
        tone = pick(rng, [colour(rng, 0, 60), vivid(rng)])
        paint.polygon(canvas, through(view, turned(part, angle) + place), tone)


def cable(rng, canvas, view, place):
    path = paint.wander(rng, 0, 0.06, 45)
    path = through(view, path - path[len(path) // 2] + place)
    tone = pick(rng, [colour(rng, 0, 40), colour(rng)])
    paint.stroke(canvas, path, tone, _unit(view) * rng.uniform(0.006, 0.022))


def cup(rng, canvas, view, place):
    radii, angle = rng.uniform(0.07, 0.17) * np.array([1, rng.uniform(1, 1.6)]), rng.uniform(0, 3)
    for share in (1, 0.8)[: rng.integers(1, 3)]:
        outline = ellipse(place, radii * share, angle)
        paint.polygon(canvas, through(view, outline), pick(rng, [colour(rng), vivid(rng)]))


def gadget(rng, canvas, view, place):
    """A phone, a box, or a keyboard with its keys."""
    sides, angle = rng.uniform((0.15, 0.1), (0.5, 0.3)), rng.uniform(0, 7)
    has_keys = rng.random() < 0.4
    body = SQUARE * sides * (2 if has_keys else 1)
    paint.polygon(canvas, through(view, turned(body, angle) + place), colour(rng, 0, 160))
    keys = colour(rng)
    for x in np.arange(0.05 - sides[0], sides[0] - 0.03, 0.065) if has_keys else []:
        for y in np.arange(0.05 - sides[1], sides[1] - 0.03, 0.065):
            paint.polygon(
                canvas, through(view, turned(SQUARE * 0.05 + (x, y), angle) + place), keys
            )


def hand(rng, canvas, view, place):
    """Holds the page at `place`, on its edge, with an arm that leads away from it."""
    skin = np.array([1, rng.uniform(0.65, 0.82), rng.uniform(0.5, 0.7)]) * rng.uniform(70, 245)
    angle, size = np.arctan2(*place[::-1]) + rng.normal(0, 0.5), rng.uniform(0.7, 1.7)
    parts = [ellipse((0.8, 0.05), (0.6, 0.11)), ellipse((0.24, 0.04), (0.19, 0.13))]
    for finger in range(pick(rng, [1, 1, 2, 4])):
        tip = rng.uniform(0.02, 0.08), finger * 0.06 - 0.04
        parts.append(ellipse(tip, (0.15, 0.034), rng.normal(0, 0.2)))
    for part in parts:
        tone = (skin * rng.uniform(0.85, 1)).tolist()
        paint.polygon(canvas, through(view, turned(part * size, angle) + place), tone)


def any_prop(rng, canvas, view, place):
    pick(rng, [pen, cable, cup, gadget], [3, 2, 2, 2])(rng, canvas, view, place)


def _unit(view):
    """In pixels, at the page's centre."""
    return np.linalg.norm(np.diff(through(view, [[0, 0], [0.1, 0.1]]), axis=0)) * 7
