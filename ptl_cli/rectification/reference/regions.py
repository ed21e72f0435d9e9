"""Cutting a reference into regions, and looking for each one in the image on its own."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ptl_cli.rectification.reference.overlay import Overlay

_FAINT = 0.004  # gradient energy, of normalised values, below which a region is blank
_LINE = 0.12  # energy along over energy across, below which it holds only parallel lines


class Regions(NamedTuple):
    side: int
    corners: np.ndarray  # (n, 2): the top left, as row and column
    energy: np.ndarray
    is_line: np.ndarray  # and so pins down only one direction
    direction: np.ndarray  # the angle in which it is hardest to match by chance


def detailed_regions(overlay: Overlay, side: int) -> Regions:
    rows, columns = (length // side for length in overlay.valid.shape)

    def by_region(values: np.ndarray) -> np.ndarray:
        whole = values[: rows * side, : columns * side]
        return cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA)

    inner = cv2.erode(overlay.valid, np.ones((3, 3)))
    across = cv2.Sobel(overlay.reference, -1, 1, 0, scale=1 / 8) * inner
    down = cv2.Sobel(overlay.reference, -1, 0, 1, scale=1 / 8) * inner
    xx, xy, yy = by_region(across * across), by_region(across * down), by_region(down * down)
    mean, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    most, least = mean + spread, mean - spread  # the structure tensor's eigenvalues
    is_line = least < _LINE * most
    # Any two lines of text correlate, as grey stripes. Along the stripe, only the same words do.
    direction = np.arctan2(2 * xy, xx - yy) / 2 + ~is_line * np.float32(np.pi / 2)
    usable = (by_region(overlay.valid) > 0.6) & (most > _FAINT)
    return Regions(
        side, np.argwhere(usable) * side, most[usable], is_line[usable], direction[usable]
    )


def found_in_place(overlay: Overlay, regions: Regions) -> np.ndarray:
    """Which regions match the image well, and no better a little way off."""
    side, corners = regions.side, regions.corners
    slack, reach = side // 12, side // 4 + 1  # the slack is for creases and lenses
    padded = cv2.copyMakeBorder(overlay.image, reach, reach, reach, reach, cv2.BORDER_CONSTANT)
    wanted = _patches(overlay.reference, corners, side)
    around = _patches(padded, corners, side + 2 * reach)
    pairs = zip(around, wanted, strict=True)
    scores = np.array([cv2.matchTemplate(*pair, cv2.TM_CCORR_NORMED) for pair in pairs])

    near = slice(reach - slack, reach + slack + 1)
    in_place = scores[:, near, near].reshape(len(scores), -1)
    best = in_place.max(axis=1)
    by_chance = 4 / side  # what a region of this size can score without being the same
    peaks_here = (best > 0.3 + by_chance) & (best > scores.max(axis=(1, 2)) - 0.1)

    shifts = np.column_stack(np.divmod(in_place.argmax(axis=1), 2 * slack + 1)) + reach - slack
    seen = _patches(padded, corners + shifts, side)
    ours, theirs = _slopes(wanted, regions.direction), _slopes(seen, regions.direction)
    lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    return peaks_here & ((ours * theirs).sum(axis=1) > 0.4 * lengths)


def _patches(image: np.ndarray, corners: np.ndarray, side: int) -> np.ndarray:
    return sliding_window_view(image, (side, side))[corners[:, 0], corners[:, 1]]


def _slopes(patches: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(n, pixels): each patch's derivative in its own direction."""
    across = (patches[:, 1:-1, 2:] - patches[:, 1:-1, :-2]).reshape(len(patches), -1)
    down = (patches[:, 2:, 1:-1] - patches[:, :-2, 1:-1]).reshape(len(patches), -1)
    return across * np.cos(directions)[:, None] + down * np.sin(directions)[:, None]
