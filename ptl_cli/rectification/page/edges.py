"""Fitting one side of a page to the edge points near it, to a fraction of a pixel."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.straight import fit_line, line_through

_PIECES, _PROFILES = 24, 12  # along the side; each piece averages that many profiles across it
_MOST_STEPS = 20  # across, each way
_SLACK = 4  # more steps, for the filters and for a side that bows
_CLEAR = 3.0  # times the noise, for a piece to count as showing an edge
_DERIVATIVE = np.array([[-1, -3, 0, 3, 1]]) / 10


class Edge(NamedTuple):
    line: np.ndarray  # positive inside
    support: float  # the share of the side that shows an edge on that line
    scatter: float  # of its points about the line, in pixels


def fit_edge(pixels: np.ndarray, start: np.ndarray, end: np.ndarray, reach: float) -> Edge:
    """The edge within `reach` pixels of a clockwise side. A nearer one wins unless much fainter."""
    guess, step = line_through(start, end), max(reach / _MOST_STEPS, 1)
    steps = math.ceil(reach / step)
    across = np.arange(-steps - _SLACK, steps + _SLACK + 1) * step
    places, strength = _edge_strength(pixels, start, end, across[:, None] * guess[:2])

    # Every line between an offset at one end and an offset at the other.
    first, last = np.indices((2 * steps + 1,) * 2).reshape(2, -1, 1) + _SLACK
    paths = np.rint(first + (last - first) * np.linspace(0, 1, _PIECES)).astype(int)
    evidence = np.log1p(np.minimum(strength, 30) / 2)[np.arange(_PIECES), paths].mean(axis=1)
    moved = ((across[paths] / reach) ** 2).mean(axis=1)
    offsets, peaks = _peaks(strength, paths[(evidence * np.exp(-moved)).argmax()])

    points = places + np.interp(offsets, np.arange(len(across)), across)[:, None] * guess[:2]
    clear = (peaks > _CLEAR) & _in_frame(points, pixels, 1)
    if clear.sum() < _PIECES / 6:
        return Edge(guess, 0.0, reach)
    points, trust = points[clear], np.minimum(peaks[clear], 10)
    weights = trust
    for _ in range(8):
        line = fit_line(points, weights)
        misses = np.abs(points @ line[:2] + line[2])
        scatter = 1.5 * float(np.median(misses)) + 0.02
        weights = trust / (1 + (misses / (2.5 * scatter)) ** 2) ** 2
    line *= np.sign(line[:2] @ guess[:2])
    if np.abs(np.array([start, end]) @ line[:2] + line[2]).max() > 2 * reach:
        return Edge(guess, 0.0, reach)  # a stub, extrapolated
    shown = max(_in_frame(places, pixels, -step).sum(), _PIECES / 3)
    support = min((misses < max(1.5 * step, reach / 4)).sum() / shown, 1)
    return Edge(line, float(support), scatter)


def _edge_strength(
    pixels: np.ndarray, start: np.ndarray, end: np.ndarray, across: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each piece's centre; and how fast its colour changes at each step across, over the noise."""
    places = np.linspace(start, end, _PIECES * _PROFILES + 16)[8:-8]
    taps = (places[:, None] + across).astype(np.float32)
    low = np.clip(taps.min(axis=(0, 1)) - 1, 0, np.subtract(Size.of(pixels), 1)).astype(int)
    right, bottom = np.maximum(taps.max(axis=(0, 1)).astype(int) + 3, low + 1)
    near = pixels[low[1] : bottom, low[0] : right]  # remap takes no side over 32,767 px
    taps -= low.astype(np.float32)
    strip = cv2.remap(near, taps, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    strip = np.nan_to_num(strip.astype(np.float32), posinf=0, neginf=0)
    pieces = strip.reshape(_PIECES, _PROFILES, len(across), -1).mean(axis=1)
    slopes = cv2.filter2D(pieces, -1, _DERIVATIVE, borderType=cv2.BORDER_REPLICATE)
    change = np.linalg.norm(np.atleast_3d(slopes), axis=2)
    centres = places.reshape(_PIECES, _PROFILES, 2).mean(axis=1)
    shown = _in_frame(centres[:, None] + across, pixels, 1)
    noise = np.quantile(change[shown], 0.35) if shown.any() else 1
    return centres, change / (noise + 0.001 * np.abs(pieces).max() + 1e-30)


def _in_frame(points: np.ndarray, pixels: np.ndarray, margin: float) -> np.ndarray:
    last = np.subtract(Size.of(pixels), 1)
    return np.min(np.minimum(points, last - points), axis=-1) >= margin


def _peaks(strength: np.ndarray, path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The top of each piece's peak beside `path`, between steps, and its height: 0 for none."""
    rows = np.arange(len(strength))[:, None]
    nearby = path[:, None] + np.arange(-2, 3)
    top = path + (strength[rows, nearby] * [0.6, 0.9, 1, 0.9, 0.6]).argmax(axis=1) - 2
    before, here, after = np.log(strength[rows, top[:, None] + np.arange(-1, 2)] + 1e-6).T
    bend = np.maximum(2 * here - before - after, 1e-6)
    offset = (after - before) / (2 * bend)
    return top + offset.clip(-1, 1), np.exp(here) * (np.abs(offset) <= 1)
