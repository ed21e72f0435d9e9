"""Planes with no outline: crops of text and grids, under a known homography."""

import cv2
import numpy as np

from scenes import paint, sheets
from scenes.camera import exposed, random_view
from scenes.paint import SQUARE, colour, flat, log_uniform, pick, through

_SIDE = 1700


def text(rng):
    sheet = flat((_SIDE, _SIDE), colour(rng, 215))
    column = sheets.galley(pick(rng, sheets.FONTS), pick(rng, [27, 33, 44]))
    part = int(rng.uniform(750, 1750))
    ink = cv2.resize(column[:part, :part], (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC)
    return paint.shaded(sheet, np.float32(0.1) + ink * np.float32(0.9 / 255))


def grid(rng):
    sheet, pitch = flat((_SIDE, _SIDE), colour(rng, 170)), log_uniform(rng, 30, 200)
    if rng.random() < 0.3:
        squares = (np.indices((_SIDE, _SIDE)) // int(pitch)).sum(axis=0) % 2
        return paint.shaded(sheet, 1 - np.float32(0.7) * np.float32(squares))
    ink, thickness = colour(rng, 0, 120), int(rng.integers(2, 7))
    for lines in (sheet, sheet.swapaxes(0, 1)):
        lines[np.arange(_SIDE) % int(pitch * rng.uniform(0.6, 1.6)) < thickness] = ink
    return sheet


def warped(rng, pattern, size):
    """The picture and its matrix: half by a camera, and half by moving the corners at random."""
    from_pattern = np.array([[1 / _SIDE, 0, -0.5], [0, 1 / _SIDE, -0.5], [0, 0, 1]])
    while True:
        if rng.random() < 0.5:
            view = random_view(rng, size, np.ones(2), rng.uniform(1.6, 2.6))
        else:
            moved = (SQUARE + rng.uniform(-0.15, 0.15, (4, 2))) * max(size) * 1.5 + np.divide(
                size, 2
            )
            view = cv2.getPerspectiveTransform(SQUARE, np.float32(moved))
        if np.abs(through(np.linalg.inv(view), (SQUARE + 0.5) * size)).max() < 0.5:
            break
    matrix = view @ from_pattern
    larger = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]]) @ matrix
    seen = cv2.warpPerspective(pattern, larger, (size[0] * 2, size[1] * 2))
    seen = cv2.resize(seen, size, interpolation=cv2.INTER_AREA)
    return exposed(rng, seen, blur=0.4), matrix


def worst_angle(output_from_input, input_from_pattern, size):
    """In degrees: how far any line through the middle or a quarter point is off its axis."""
    output_from_pattern = output_from_input @ input_from_pattern
    places = through(
        np.linalg.inv(input_from_pattern),
        np.vstack([SQUARE / 2, [0, 0]]) * size + np.divide(size, 2),
    )
    origins, worst = through(output_from_pattern, places), 0.0
    for step in np.eye(2):
        x, y = np.abs(through(output_from_pattern, places + step) - origins).T
        worst = max(worst, np.degrees(np.arctan2(np.minimum(x, y), np.maximum(x, y))).max())
    return worst
