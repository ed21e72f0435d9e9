"""Straight borders of black or white: a scanner's lid, a screenshot's bars, a thin white margin."""

import cv2
import numpy as np

_PLAIN = 24  # the most that a border's grey values vary, of 255
_WIDEST_DARK, _WIDEST_LIGHT = 0.35, 0.04  # of the side; a wider light one is the paper itself
_DARK, _LIGHT = 50, 230
_BLUR = 2  # pixels


def inside_borders(grey: np.ndarray) -> tuple[int, int, int, int]:
    """Left, top, right and bottom of what they surround."""
    views = (grey.T, grey, grey.T[::-1], grey[::-1])
    plain = [_plain_rows(view) for view in views]
    widths = plain
    for _ in range(2):  # each runs between its neighbours, if those turn out to be borders too
        ends = [(widths[1], widths[3]), (widths[0], widths[2])] * 2
        between = (
            view[:, first : view.shape[1] - last]
            for view, (first, last) in zip(views, ends, strict=True)
        )
        widths = list(map(_width, between, plain))
    left, top, right, bottom = widths
    return left, top, grey.shape[1] - right, len(grey) - bottom


def _plain_rows(view: np.ndarray) -> int:
    sparse = view[: int(len(view) * _WIDEST_DARK) + 1, :: max(view.shape[1] // 200, 1)]
    is_plain = np.abs(sparse - np.median(sparse[0])).max(axis=1) <= _PLAIN
    return int(is_plain.argmin())


def _width(view: np.ndarray, rows: int) -> int:
    """A border ends all at once, along its whole length."""
    if not rows or not view.size:
        return 0
    tone = np.median(view[0])
    is_light = tone > _LIGHT and rows <= _WIDEST_LIGHT * len(view)
    steps = cv2.absdiff(view[rows + _BLUR], view[max(rows - _BLUR - 1, 0)])
    is_border = (is_light or tone < _DARK) and (steps > _PLAIN / 2).mean() > 0.85
    return rows + _BLUR if is_border else 0
