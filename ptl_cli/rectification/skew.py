"""A scan's exact skew, from the profiles of its rows.

The search for lines brings most scans within a tenth of a degree. Here the scan is cut into
tiles, and each tile into narrow strips. Rows of text make the same profile in every strip of a
tile, shifted by the skew. Tiles vote, so a drawing, or two columns whose rows do not line up,
cannot pull the result, and their disagreement tells how far it can be trusted.
"""

import math
from dataclasses import replace

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size, affine, frame_corners, local_affine, project, rotation
from ptl_cli.images.picture import Picture, with_channels
from ptl_cli.rectification.result import Rectified

LEAST_SKEW = math.radians(0.04)  # about a pixel across a page at 200 dpi
_ONLY_TURNED = 0.004  # of the longer side: how far a fit may be from a turn, by its own noise
_WORKING_PIXELS = 2_400_000
_STRIP = 24  # pixels
_FEWEST_STRIPS = 16  # in a tile, which is otherwise a third of the page wide
_BANDS = 8  # of tiles, from top to bottom
_SLOPES = np.radians(np.linspace(-0.6, 0.6, 121))
_LEAST_AGREEMENT = 0.2  # the correlation between a tile's strips. Noise has none
_FEWEST_TILES = 3
_MOST_ERROR = math.radians(0.03)
_ANY_TURN = np.radians(np.arange(-20, 20.1, 0.25))
_TILES_TO_OVERRULE = 6  # of about 40
_DARKEST_PAPER = 170
_FEWEST_MARKS, _MARKS_TRIED = 500, 10_000  # dark pixels


def with_exact_skew(result: Rectified, picture: Picture) -> Rectified:
    """Correct the angle of a scan that was found to be straight, or little more than turned."""
    if result.matrix is None or (result.corners is not None and not result.was_straight):
        return result
    source, (matrix, size) = Size.of(picture.pixels), result.placement
    centre, corners = np.array(source.centre), frame_corners(source)
    (a, b), (c, d) = local_affine(matrix, centre)
    rough, target = math.atan2(c - b, a + d), project(matrix, centre[None])[0]
    gaps = project(_turn(rough, centre, target), corners) - project(matrix, corners)
    if not np.abs(gaps).max() < _ONLY_TURNED * max(source):
        return result
    grey = _small_grey(picture.pixels)
    angle, error, _ = _exact_turn(grey, rough)
    if error > _MOST_ERROR:  # no rows run that way, so the lines may have misled the search
        return _turned_by_rows(result, picture, grey)
    if abs(angle) < max(LEAST_SKEW, 3 * error) and np.greater_equal(size, source).all():
        return replace(result, matrix=np.eye(3), size=source, was_straight=True)
    if result.was_straight:  # so little comes into view that the edge's own pixels can fill it
        result = replace(result, method="lines", corners=None, fill=result.fill or "edge")
    return replace(result, matrix=_turn(angle, centre, target), was_straight=False)


def _turned_by_rows(result: Rectified, picture: Picture, grey: np.ndarray) -> Rectified:
    """Look for rows of text at any angle, and go by them if a good part of the page agrees."""
    paper = np.median(grey[::4, ::4])
    ink = np.argwhere(grey < 0.7 * paper)
    if paper < _DARKEST_PAPER or not _FEWEST_MARKS < len(ink) < grey.size / 3:
        return result
    rng = np.random.default_rng(0)
    y, x = (rng.choice(ink, _MARKS_TRIED) + rng.random((_MARKS_TRIED, 2))).T

    def sharpness(angle: float) -> float:
        cos, sin = math.cos(angle), math.sin(angle)
        axes = x * sin + y * cos, x * cos - y * sin
        profiles = (np.bincount(((axis - axis.min()) / 3).astype(int)) for axis in axes)
        return float(max((np.diff(profile) ** 2).sum() for profile in profiles))

    angle, error, tiles = _exact_turn(grey, max(_ANY_TURN, key=sharpness))
    if error > _MOST_ERROR or tiles < _TILES_TO_OVERRULE or abs(angle) < LEAST_SKEW:
        return result
    source = Size.of(picture.pixels)
    size = Size(*np.ceil(np.abs(rotation(angle)) @ source).astype(int).tolist())
    shown = with_channels(Picture(picture.pixels[::9, ::9]).shown(), 3)
    red, green, blue = np.rint(np.median(shown, axis=(0, 1)) * 255).astype(int).tolist()
    matrix = _turn(angle, np.array(source.centre), np.array(size.centre))
    return Rectified("lines", source, matrix, size=size, fill=result.fill or (red, green, blue))


def _turn(angle: float, centre: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the matrix that turns clockwise about `centre`, and moves that to `target`."""
    return affine(rotation(angle), target - rotation(angle) @ centre)


def _exact_turn(grey: np.ndarray, rough: float) -> tuple[float, float, int]:
    """Return the turn near `rough` that levels the rows, its standard error, and its votes."""
    if rough:
        centre = np.array(Size.of(grey).centre)
        turn = _turn(rough, centre, centre)[:2]
        grey = cv2.warpAffine(grey, turn, Size.of(grey), borderMode=cv2.BORDER_REPLICATE)
    level, upright = _votes(grey), _votes(cv2.transpose(grey)) * [-1, 1]
    # A scanner may shear a little, and then it is the rows of text that should be level.
    votes = max(level, upright, key=lambda one: one[:, 1].sum())
    if len(votes) < _FEWEST_TILES:
        return rough, math.inf, 0
    slopes, weights = votes.T
    middle = np.quantile(slopes, 0.5, weights=weights, method="inverted_cdf")
    gaps = np.abs(slopes - middle)
    deviation = 1.48 * np.quantile(gaps, 0.5, weights=weights, method="inverted_cdf")
    deviation = max(deviation, math.radians(0.01))
    weights = weights * (gaps < 2.5 * deviation)
    count = weights.sum() ** 2 / (weights**2).sum()
    if count < _FEWEST_TILES - 1:
        return rough, math.inf, 0
    angle = rough - float(np.average(slopes, weights=weights))
    return angle, deviation / math.sqrt(count), int(np.count_nonzero(weights))


def _small_grey(pixels: np.ndarray) -> np.ndarray:
    times = min(math.ceil(math.sqrt(pixels[..., 0].size / _WORKING_PIXELS)), *pixels.shape[:2])
    height, width = (side // times for side in pixels.shape[:2])
    whole = pixels[: height * times, : width * times]
    small = np.atleast_3d(cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA))
    if small.dtype == np.uint8 and small.shape[2] in (1, 3):
        return small[..., 0] if small.shape[2] == 1 else cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    return np.asarray(Picture(small).shown().mean(axis=2) * 255)


def _votes(grey: np.ndarray) -> np.ndarray:
    """Return the (n, 2) slope and weight of each tile that has rows."""
    strips, rows = grey.shape[1] // _STRIP, len(grey) // _BANDS
    span = min(max(_FEWEST_STRIPS, strips // 3), strips)
    if span < 8 or rows < 16:
        return np.empty((0, 2))
    part = grey[: rows * _BANDS, : strips * _STRIP].astype(np.float32)
    profiles = cv2.resize(part, (strips, len(part)), interpolation=cv2.INTER_AREA)
    # Smoothing keeps the steps of a black and white scan, which are exactly level, from counting.
    edges = cv2.Sobel(cv2.GaussianBlur(profiles, (1, 7), 0, sigmaY=1), -1, 0, 1, ksize=1)
    taper = np.minimum(np.minimum(np.arange(rows), np.arange(rows)[::-1]) / 8, 1)[:, None]
    spectra = np.fft.rfft(edges.reshape(_BANDS, rows, strips) * np.float32(taper), axis=1)
    spectra = spectra[:, : rows // 3]
    firsts = np.linspace(0, strips - span, 2 * strips // span - 1).astype(int)
    tiles = np.concatenate([spectra[..., first : first + span] for first in firsts], axis=0)
    phases = np.multiply.outer(np.outer(np.arange(rows // 3) / rows, np.arange(span)), _SLOPES)
    shifts = np.exp(2j * np.pi * _STRIP * phases.astype(np.float32))
    # By Parseval's theorem, this is the energy of the strips' sum, once each is shifted back.
    sharpness = (np.abs(tiles.swapaxes(0, 1) @ shifts) ** 2).sum(axis=0)
    energy = (np.abs(tiles) ** 2).sum(axis=(1, 2)) + 1e-9
    best = sharpness.argmax(axis=1).clip(1, len(_SLOPES) - 2)
    before, peak, after = (sharpness[np.arange(len(best)), best + step] for step in (-1, 0, 1))
    curvature = 2 * peak - before - after
    agreement = (peak / energy - 1) / (span - 1)
    is_sound = (peak > np.maximum(before, after)) & (agreement > _LEAST_AGREEMENT)
    steps = (after - before)[is_sound] / (2 * curvature[is_sound])
    slopes = _SLOPES[best[is_sound]] + steps * (_SLOPES[1] - _SLOPES[0])
    return np.column_stack([slopes, np.sqrt(curvature[is_sound])])
