"""A scan's exact skew, from the profiles of its rows.

The search for lines brings most scans within a tenth of a degree. Here the scan is cut into
tiles, and each tile into narrow strips. Rows of text make the same profile in every strip of a
tile, shifted by the skew. Tiles vote, so a drawing, or two columns whose rows do not line up,
cannot pull the result, and their disagreement tells how far it can be trusted.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size, affine, frame_corners, local_affine, project, rotation
from ptl_cli.images.colours import Fill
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
_TILES_TO_DECIDE = 6  # of about 40, where there is nothing else to go by
_PARALLEL = math.radians(0.1)  # the most that those tiles may disagree
_TILES_OF_A_FULL_PAGE = 18
_BARE = 0.9  # of a scan's rim is at least this share of the paper's brightness
_DARKEST_PAPER = 170
_FEWEST_MARKS, _MARKS_TRIED = 500, 10_000  # dark pixels


class _Rows(NamedTuple):
    turn: float  # that levels them: clockwise, in radians
    error: float  # the standard error of that
    deviation: float  # between the tiles
    votes: int
    agreement: float  # their share of all the tiles that have rows

    @property
    def are_level(self) -> bool:
        return abs(self.turn) < max(LEAST_SKEW, 3 * self.error)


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
    rows = _exact_turn(grey, rough)
    if rows is None:  # none run that way, so the lines may have misled the search
        found = _by_rows(picture, grey, result.fill, _TILES_TO_DECIDE)
        return found if found and not found.was_straight else result
    if rows.are_level and np.greater_equal(size, source).all():
        return replace(result, matrix=np.eye(3), size=source, was_straight=True)
    if result.was_straight:  # so little comes into view that the edge's own pixels can fill it
        result = replace(result, method="lines", corners=None, fill=result.fill or "edge")
    return replace(result, matrix=_turn(rows.turn, centre, target), was_straight=False)


def plain_scan(picture: Picture, fill: Fill | None) -> Rectified | None:
    """Straighten a 1-bit picture or a PDF's page by its rows alone, if it is plainly a scan.

    That takes a margin of bare paper, and parallel rows. Such a page has no outline to find and no
    perspective, and this takes an eighth of the time of the search.
    """
    is_bilevel = picture.stored.mode == "1"
    if not (is_bilevel or picture.stored.format == "PDF"):
        return None
    grey = _small_grey(picture.pixels)
    rim = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    if (rim > _BARE * np.median(grey[::8, ::8])).mean() < _BARE:
        return None
    # In grey, a smaller sheet may show against the scanner's lid, and should then be cropped.
    return _by_rows(picture, grey, fill, _TILES_TO_DECIDE if is_bilevel else _TILES_OF_A_FULL_PAGE)


def _by_rows(
    picture: Picture, grey: np.ndarray, fill: Fill | None, fewest_tiles: int
) -> Rectified | None:
    """Look for rows of text at any angle, and go by them if a good part of the page agrees."""
    paper = np.median(grey[::4, ::4])
    ink = np.flatnonzero(grey < 0.7 * paper)
    if paper < _DARKEST_PAPER or not _FEWEST_MARKS < len(ink) < grey.size / 3:
        return None
    rng = np.random.default_rng(0)
    y, x = np.divmod(rng.choice(ink, _MARKS_TRIED), grey.shape[1]) + rng.random((2, _MARKS_TRIED))

    def sharpness(angle: float) -> float:
        cos, sin = math.cos(angle), math.sin(angle)
        axes = x * sin + y * cos, x * cos - y * sin
        profiles = (np.bincount(((axis - axis.min()) / 3).astype(int)) for axis in axes)
        return float(max((np.diff(profile) ** 2).sum() for profile in profiles))

    rows = _exact_turn(grey, max(_ANY_TURN, key=sharpness))
    if rows is None or rows.votes < fewest_tiles or rows.deviation > _PARALLEL:
        return None
    source = Size.of(picture.pixels)
    if rows.are_level:
        return Rectified("lines", source, np.eye(3), size=source, was_straight=True)
    size = Size(*np.ceil(np.abs(rotation(rows.turn)) @ source).astype(int).tolist())
    shown = with_channels(Picture(picture.pixels[::29, ::29]).shown(), 3)
    red, green, blue = np.rint(np.median(shown, axis=(0, 1)) * 255).astype(int).tolist()
    matrix = _turn(rows.turn, np.array(source.centre), np.array(size.centre))
    fill = fill or (red, green, blue)
    return Rectified("lines", source, matrix, confidence=rows.agreement, size=size, fill=fill)


def _turn(angle: float, centre: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the matrix that turns clockwise about `centre`, and moves that to `target`."""
    return affine(rotation(angle), target - rotation(angle) @ centre)


def _exact_turn(grey: np.ndarray, rough: float) -> _Rows | None:
    """Measure the rows that the `rough` turn nearly levels. Return None if that is not certain."""
    if rough:
        centre = np.array(Size.of(grey).centre)
        turn = _turn(rough, centre, centre)[:2]
        grey = cv2.warpAffine(grey, turn, Size.of(grey), borderMode=cv2.BORDER_REPLICATE)
    level, upright = _votes(grey), _votes(cv2.transpose(grey)) * [-1, 1]
    # A scanner may shear a little, and then it is the rows of text that should be level.
    votes = max(level, upright, key=lambda one: one[:, 1].sum())
    if len(votes) < _FEWEST_TILES:
        return None
    slopes, weights = votes.T
    middle = np.quantile(slopes, 0.5, weights=weights, method="inverted_cdf")
    gaps = np.abs(slopes - middle)
    deviation = 1.48 * np.quantile(gaps, 0.5, weights=weights, method="inverted_cdf")
    deviation = max(deviation, math.radians(0.01))
    counted = weights * (gaps < 2.5 * deviation)
    count = counted.sum() ** 2 / (counted**2).sum()  # that equal votes would be worth
    if count < _FEWEST_TILES - 1 or (error := deviation / math.sqrt(count)) > _MOST_ERROR:
        return None
    turn, agreement = rough - np.average(slopes, weights=counted), counted.sum() / weights.sum()
    return _Rows(float(turn), error, deviation, int(np.count_nonzero(counted)), float(agreement))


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
