"""Rough matrices for the fit to start from. Each search yields a few, the likeliest first."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size, affine, frame_corners, resize_matrix, rotation
from ptl_cli.rectification.reference.features import find_features
from ptl_cli.rectification.reference.matching import match, most_consistent
from ptl_cli.rectification.reference.overlay import Pair

_SMALLEST_SIDE = 64  # that has features to match
_FEWEST_INLIERS = 7
_CONSISTENT = 50
_THUMBNAIL = 32
_TURNS = 24


class Start(NamedTuple):
    image_from_reference: np.ndarray
    points: np.ndarray  # in the reference, where it is known to hold best
    area: float  # of the finest level on which it is within a pixel or two
    is_guess: bool = False  # which nothing speaks for yet, so it is dropped early


StartFinder = Callable[[Pair], Iterator[Start]]


def searches(pair: Pair) -> list[StartFinder]:
    """Cheapest first."""
    if _side(pair) < _SMALLEST_SIDE:
        return [lambda pair: chain(from_moments(pair), from_frames(pair))]
    small, medium, large = (partial(from_matches, side=side) for side in (220, 440, 880))
    tilted = partial(from_matches, side=300, tilts=(1, 2.8))
    if _side(pair) <= 220:
        return [small, from_frames, tilted]
    return [small, medium, from_frames, tilted, *([large] if _side(pair) > 440 else [])]


def last_resorts(pair: Pair) -> list[StartFinder]:
    """For extreme tilts, plain shapes, and a small part of a large picture."""
    if _side(pair) < _SMALLEST_SIDE:
        return []
    finest = [partial(from_matches, side=1800)] if _side(pair) > 1200 else []
    return [from_moments, partial(from_matches, side=800, tilts=(1, 3.5, 7.5)), *finest]


def _side(pair: Pair) -> float:
    """The larger image's longer side, were it 4:3."""
    return math.sqrt(max(math.prod(prepared.size) for prepared in pair) / 0.75)


def from_matches(pair: Pair, side: int, tilts: tuple[float, ...] = (1,)) -> Iterator[Start]:
    of_image, of_reference = find_features(pair, side, tilts)
    of_reference, of_image = match(of_reference, of_image)
    sources, targets, tolerance = of_reference.points, of_image.points, 2.5 * of_image.pixel
    unexplained = np.ones(len(sources), bool)

    def consensus(chosen: np.ndarray) -> Iterator[Start]:
        if len(chosen) < _FEWEST_INLIERS:
            return
        matrix, inliers = cv2.findHomography(
            sources[chosen],
            targets[chosen],
            cv2.USAC_MAGSAC,
            tolerance,
            maxIters=10_000,
            confidence=0.999,
        )
        agreeing = chosen[:0] if matrix is None else chosen[inliers.ravel() > 0]
        if len(agreeing) >= _FEWEST_INLIERS and unexplained[agreeing].mean() > 0.3:
            unexplained[agreeing] = False
            in_front = np.sign(matrix[2] @ (*sources[agreeing].mean(axis=0), 1))
            yield Start(matrix * in_front, sources[agreeing], area=128**2)

    yield from consensus(np.arange(len(sources)))
    if len(sources) > _CONSISTENT:
        yield from consensus(most_consistent(of_reference, of_image, _CONSISTENT))
    if not unexplained.all():  # what was found may be a repeated pattern, or the background
        yield from consensus(np.flatnonzero(unexplained))


def from_frames(pair: Pair) -> Iterator[Start]:
    """Frame on frame, as two scans or two frames of a video are; then with the best shift."""
    corners = frame_corners(pair.reference.size)
    stretched = resize_matrix(pair.reference.size, pair.image.size)
    yield Start(stretched, corners, area=24**2, is_guess=True)
    if _side(pair) < _SMALLEST_SIDE:
        return
    size = Size(128, 128)
    image, reference = (prepared.resized(size)[0] for prepared in pair)
    shift, _ = cv2.phaseCorrelate(reference, image, cv2.createHanningWindow(size, cv2.CV_32F))
    if np.abs(shift).max() > 2:
        shifted = stretched @ affine(1, np.array(shift) / size * pair.reference.size)
        yield Start(shifted, corners, area=48**2, is_guess=True)


def from_moments(pair: Pair) -> Iterator[Start]:
    """For one shape on a plain ground. Its centre and spread fix an affine map, up to a turn."""
    size = Size(*[min(_THUMBNAIL, *pair.image.size, *pair.reference.size)] * 2)
    thumbnails = [prepared.resized(size)[0] for prepared in pair]
    image, reference = (np.abs(grey - np.median(grey)) for grey in thumbnails)
    if size.width < 3 or min(image.max(), reference.max()) < 1e-6:
        return
    to_image, from_reference = _from_whitened(image), np.linalg.inv(_from_whitened(reference))
    angles = np.linspace(0, 2 * np.pi, _TURNS, endpoint=False)
    matrices = [to_image @ affine(turn) @ from_reference for turn in rotation(angles)]
    scores = np.array([_likeness(image, reference, matrix) for matrix in matrices])
    is_peak = scores >= np.maximum(np.roll(scores, 1), np.roll(scores, -1)).clip(min=0.6)
    # A symmetric shape fits either way up, and the smaller turn is the likelier.
    order = np.argsort(-scores - 0.05 * np.cos(angles))
    enlarge, reduce = resize_matrix(size, pair.image.size), resize_matrix(pair.reference.size, size)
    corners = frame_corners(pair.reference.size)
    for best in order[is_peak[order]][:3]:
        yield Start(enlarge @ matrices[best] @ reduce, corners, area=_THUMBNAIL**2, is_guess=True)


def _likeness(image: np.ndarray, reference: np.ndarray, image_from_reference: np.ndarray) -> float:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    laid = cv2.warpAffine(image, image_from_reference[:2], Size.of(reference), flags=flags)
    return float((laid * reference).sum()) / (cv2.norm(laid) * cv2.norm(reference) + 1e-20)


def _from_whitened(ink: np.ndarray) -> np.ndarray:
    """The affine map from the frame in which the ink has mean 0 and unit covariance."""
    moments = cv2.moments(np.maximum(ink - 0.1 * ink.max(), 0))
    x, y, xx, xy, yy = (
        moments[key] / moments["m00"] for key in ("m10", "m01", "mu20", "mu11", "mu02")
    )
    variances, axes = np.linalg.eigh([[xx + 0.1, xy], [xy, yy + 0.1]])
    return affine(axes * np.sqrt(variances) @ axes.T, np.array([x, y]))
