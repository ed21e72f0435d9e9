"""Which way up a straightened page is, judged by its print.

A small network looks at patches of the page, and says of each which quarter turn makes its print
upright, or that it has none. The patches then vote. `model_training.page_orientation` rebuilds it.
"""

import math
from pathlib import Path

import cv2
import numpy as np

from ptl_cli.rectification.page.models import run_model, softmax
from ptl_cli.rectification.photo import Photo

WEIGHTS = Path(__file__).with_name("orientation.onnx")
PATCH, BATCH = 64, 16  # the side of a patch in pixels, and how many the network takes at once
NO_TEXT = 4  # the class after the four turns

# The network reads type of 8 to 30 pixels, so the page is tried at several sizes. Each entry has
# the side of a square of the page's area, and the number of patches to take at that size.
_SIZES = (1300, 28), (750, 24), (400, 12)
_MOST_ENLARGED = 2
_LEAST_VOTES = 2.5  # each patch has at most one
_LEAST_LEAD = 2  # times the votes for all the other turns together


def quarter_turns(pixels: np.ndarray) -> int:
    """Return how many anticlockwise quarter turns make a straightened page upright.

    The answer is 0 unless the print makes it sure, so a photograph or a blank page is left alone.

    Args:
        pixels: (H, W, C) grey or RGB of any depth, perhaps with alpha.

    Example:
        >>> upright = np.rot90(page, quarter_turns(page))
    """
    patches = _busiest_patches(cv2.cvtColor(Photo(pixels).rgb, cv2.COLOR_RGB2GRAY))
    if not len(patches):
        return 0
    first_look = _chances(patches, 0)
    if _votes(first_look).argmax() == 0:  # the usual case, which needs no second opinion
        return 0
    # A texture that happens to look like print seldom does so consistently as it is turned.
    votes = _votes(np.mean([first_look, *(_chances(patches, turns) for turns in (1, 2, 3))], 0))
    most = votes.max()
    is_sure = most >= max(_LEAST_VOTES, _LEAST_LEAD * (votes.sum() - most))
    return int(votes.argmax()) if is_sure else 0


def standardised(patches: np.ndarray) -> np.ndarray:
    """Return (N, H, W) grey patches as the network's input, dark on light and of one contrast."""
    values = patches.astype(np.float32)[:, None]
    values -= values.mean(axis=(2, 3), keepdims=True)
    # Ink covers less than paper does, so the skew of the values tells light print from dark.
    is_light = (values * values * values).sum(axis=(2, 3), keepdims=True) > 0
    return np.where(is_light, -values, values) / (values.std(axis=(2, 3), keepdims=True) + 3)


def _chances(patches: np.ndarray, turns: int) -> np.ndarray:
    """Return each patch's chances of needing 0 to 3 turns, judged after turning it by `turns`."""
    inputs = standardised(np.rot90(patches, turns, axes=(1, 2)))
    batches = np.resize(inputs, (math.ceil(len(inputs) / BATCH), BATCH, 1, PATCH, PATCH))
    logits = np.concatenate([run_model(WEIGHTS, batch) for batch in batches])[: len(patches)]
    return np.roll(softmax(logits)[:, :NO_TEXT], turns, axis=1)


def _votes(chances: np.ndarray) -> np.ndarray:
    """Return each turn's votes. A patch's vote grows from 0 at even odds to 1 at certainty."""
    return (np.maximum(2 * chances - 1, 0) ** 2).sum(axis=0)


def _busiest_patches(grey: np.ndarray) -> np.ndarray:
    """Return (N, PATCH, PATCH) patches that have strokes in both directions, as print has."""
    patches: list[np.ndarray] = []
    natural = math.sqrt(grey.size)
    # A small picture would give the same patches at several sizes, so it is tried once at each.
    scales = {min(side / natural, _MOST_ENLARGED): count for side, count in _SIZES[::-1]}
    for scale, count in scales.items():
        if min(grey.shape) * scale >= PATCH:
            how = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
            page = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=how)
            patches += [page[y : y + PATCH, x : x + PATCH] for y, x in _busiest_places(page, count)]
    return np.array(patches)


def _busiest_places(grey: np.ndarray, count: int) -> list[tuple[int, int]]:
    """Return the top left corners of up to `count` patches, which overlap by half at most."""
    step = PATCH // 2
    rows, columns = (side // step for side in grey.shape)
    top, left = (side % step // 2 for side in grey.shape)
    smooth = cv2.blur(grey[top : top + rows * step, left : left + columns * step], (2, 2))
    cells = []
    for order in ((2, 0), (0, 2)):
        bends = cv2.convertScaleAbs(cv2.Sobel(smooth, cv2.CV_16S, *order))
        cells.append(cv2.resize(bends, (columns, rows), interpolation=cv2.INTER_AREA))
    busy = np.minimum(*cells).astype(float)
    scores = busy[:-1, :-1] + busy[1:, :-1] + busy[:-1, 1:] + busy[1:, 1:]
    places: list[tuple[int, int]] = []
    while len(places) < count and scores.max() > 0:
        row, column = divmod(int(scores.argmax()), columns - 1)
        places.append((top + row * step, left + column * step))
        # Spread the patches out, so that one busy picture on the page cannot take them all.
        scores[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] *= 0.6
        scores[row, column] = 0
    return places
