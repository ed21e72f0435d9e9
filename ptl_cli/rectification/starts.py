"""Rough matrices for the fit to start from. Each search yields a few, the likeliest first."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size, affine, frame_corners, rotation
from ptl_cli.geometry.warp import resize_matrix
from ptl_cli.rectification.features import find_features
from ptl_cli.rectification.matching import match, most_consistent
from ptl_cli.rectification.overlay import Pair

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


Search = Callable[[Pair], Iterator[Start]]


def searches(pair: Pair) -> list[Search]:
    """Cheapest first."""
    if _side(pair) < _SMALLEST_SIDE:
        return [lambda pair: chain(from_moments(pair), from_frames(pair))]
    plain = [partial(from_matches, side=side) for side in (220, 440, 880) if side < 2 * _side(pair)]
    first, *finer = plain or [partial(from_matches, side=220)]
    tilted = partial(from_matches, side=300, tilts=(1, 2.8))
    return [first, *finer[:1], from_frames, tilted, *finer[1:]]


def last_resorts(pair: Pair) -> list[Search]:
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
        yield Start(
            stretched @ affine(1, np.array(shift) / size * pair.reference.size),
            corners,
            area=48**2,
            is_guess=True,
        )


def from_moments(pair: Pair) -> Iterator[Start]:
    """For one shape on a plain ground. Its centre and spread fix an affine map, up to a turn."""
    size = Size(*[min(_THUMBNAIL, *pair.image.size, *pair.reference.size)] * 2)
    thumbnails = [prepared.resized(size)[0] for prepared in pair]
    image, reference = (np.abs(grey - np.median(grey)) for grey in thumbnails)
    if min(image.max(), reference.max()) < 1e-6:
        return
    to_image, to_reference = _from_whitened(image), _from_whitened(reference)
    angles = np.linspace(0, 2 * np.pi, _TURNS, endpoint=False)
    matrices = (
        to_image
        @ np.array([affine(turn) for turn in rotation(angles)])
        @ np.linalg.inv(to_reference)
    )
    laid = np.array(
        [
            cv2.warpAffine(image, m[:2], size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
            for m in matrices
        ]
    )
    scores = (laid * reference).sum(axis=(1, 2)) / np.sqrt(
        (laid * laid).sum(axis=(1, 2)) * (reference * reference).sum() + 1e-20
    )
    peaks = np.flatnonzero(
        (scores >= np.roll(scores, 1)) & (scores >= np.roll(scores, -1)) & (scores > 0.6)
    )
    # A symmetric shape fits either way up, and the smaller turn is the likelier.
    for best in sorted(peaks, key=lambda peak: -scores[peak] - 0.05 * math.cos(angles[peak]))[:3]:
        matrix = (
            resize_matrix(size, pair.image.size)
            @ matrices[best]
            @ resize_matrix(pair.reference.size, size)
        )
        yield Start(matrix, frame_corners(pair.reference.size), area=_THUMBNAIL**2, is_guess=True)


def _from_whitened(ink: np.ndarray) -> np.ndarray:
    """The affine map from the frame in which the ink has mean 0 and unit covariance."""
    moments = cv2.moments(np.maximum(ink - 0.1 * ink.max(), 0))
    spread = (
        np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
        / moments["m00"]
    )
    variances, axes = np.linalg.eigh(spread + 0.1 * np.eye(2))
    return affine(
        axes * np.sqrt(variances) @ axes.T,
        np.array([moments["m10"], moments["m01"]]) / moments["m00"],
    )
