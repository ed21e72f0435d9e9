"""Whether a matrix really lays an image on its reference.

A fit cannot vouch for itself: a wrong one may correlate as well as a right one under hard light,
and a shared letterhead gives hundreds of matches. So each detailed region of the reference is
looked for in the image on its own, and enough of them must turn up where the matrix says.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ptl_cli.geometry.homography import project
from ptl_cli.geometry.polygons import area
from ptl_cli.rectification.overlay import Frame, NoOverlap, Overlay, Pair, working_frame

CHECK_AREA = 420**2
TINY_AREA = 56**2  # too few pixels to divide into regions
_REGIONS_ACROSS = 16
_BLOCK = 3  # regions along each side
_FAINTEST = 0.03  # so that detail which noise would drown counts for little


@dataclass(frozen=True)
class Verdict:
    confidence: float  # from 0 to 1
    reason: str | None = None  # why it is not aligned
    conclusive: bool = False  # no other start could do better

    @property
    def aligned(self) -> bool:
        return self.reason is None


def check(pair: Pair, image_from_reference: np.ndarray, most_area: float = CHECK_AREA) -> Verdict:
    try:
        frame = working_frame(pair, image_from_reference, most_area)
        overlay = Overlay(pair, image_from_reference, frame, _FAINTEST)
    except NoOverlap:
        return Verdict(0.0, "the images do not overlap")
    if frame.area < TINY_AREA:
        return _check_whole(pair, image_from_reference, frame, overlay)
    return _check_regions(overlay, frame, pair.reference.is_drawing)


def _check_whole(
    pair: Pair, image_from_reference: np.ndarray, frame: Frame, overlay: Overlay
) -> Verdict:
    """Eight parameters can bend one small shape into the likeness of another, but not exactly."""
    overlaps = project(image_from_reference, frame.corners), frame.corners
    shares = [
        area(corners) / math.prod(one.size) for corners, one in zip(overlaps, pair, strict=True)
    ]
    if not max(shares) > 0.6:
        return Verdict(0.0, "the images overlap too little to tell")
    image, reference = (
        cv2.GaussianBlur(one, (5, 5), 0.8) for one in (overlay.image, overlay.reference)
    )
    # Resampling blurs, and that is no misalignment.
    basis = np.stack([reference.ravel(), cv2.Laplacian(reference, -1).ravel()], axis=1)
    amounts = np.linalg.lstsq(basis, image.ravel())[0]
    explained = float(np.square(basis @ amounts).sum() / (np.square(image).sum() + 1e-12)) * (
        amounts[0] > 0
    )
    if explained < 0.98:
        return Verdict(
            explained / 2, f"the reference explains only {explained:.0%} of so small an image"
        )
    return Verdict(explained, conclusive=explained > 0.995)


def _check_regions(overlay: Overlay, frame: Frame, is_drawing: bool) -> Verdict:
    side = max(round(math.sqrt(frame.area) / _REGIONS_ACROSS), 12)
    corners, weights, directions = _detailed_regions(overlay, side)
    if len(corners) < 4:
        return Verdict(0.0, "the reference has too little detail where the images overlap")
    found = _found_in_place(overlay, corners, directions, side)
    weights = _evened_out(weights, corners // (_BLOCK * side))
    share = float(weights @ found / weights.sum())
    # Much of a scene may be hidden or off the plane. But forms share letterheads, borders and
    # boxes, and a few regions can agree by chance, so both need more.
    needed = max(0.6 if is_drawing else 0.22, min(16 / len(corners), 0.6))
    if share < needed:
        return Verdict(share, f"only {share:.0%} of the reference's detail lines up")
    return Verdict(share, conclusive=share > (0.7 if is_drawing else 0.5))


def _evened_out(weights: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """A vote for each block of regions, so that a busy letterhead cannot outvote a sparse page."""
    _, block, counts = np.unique(blocks, axis=0, return_inverse=True, return_counts=True)
    votes = np.minimum(counts / _BLOCK, 1)
    return weights * (votes / np.bincount(block.ravel(), weights))[block.ravel()]


def _detailed_regions(overlay: Overlay, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those that pin a position down, unlike a blank or a lone line.

    Returns their top left corners as (row, column), their weights, and the angle along which each
    has least detail.
    """
    rows, columns = (length // side for length in overlay.valid.shape)
    if not rows or not columns:
        return np.empty((0, 2)), np.empty(0), np.empty(0)

    def by_region(values: np.ndarray) -> np.ndarray:
        whole = values[: rows * side, : columns * side]
        return cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA)

    inner = cv2.erode(overlay.valid, np.ones((3, 3)))
    across, down = (
        cv2.Sobel(overlay.reference, -1, *order, scale=1 / 8) * inner for order in ((1, 0), (0, 1))
    )
    xx, xy, yy = by_region(across * across), by_region(across * down), by_region(down * down)
    least = (xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)  # the structure tensor's smaller eigenvalue
    usable = (by_region(overlay.valid) > 0.6) & (least > 0.1 * least.max()) & (least > 1e-3)
    angles = np.arctan2(2 * xy, xx - yy) / 2 + np.pi / 2
    return np.argwhere(usable) * side, np.sqrt(least[usable]), angles[usable]


def _found_in_place(
    overlay: Overlay, corners: np.ndarray, directions: np.ndarray, side: int
) -> np.ndarray:
    slack, reach = side // 12, side // 4 + 1  # the slack is for creases and lenses
    padded = cv2.copyMakeBorder(overlay.image, reach, reach, reach, reach, cv2.BORDER_CONSTANT)
    wanted = sliding_window_view(overlay.reference, (side, side))[tuple(corners.T)]
    around = sliding_window_view(padded, (side + 2 * reach,) * 2)[tuple(corners.T)]
    scores = np.array(
        [cv2.matchTemplate(*both, cv2.TM_CCORR_NORMED) for both in zip(around, wanted, strict=True)]
    )
    near = slice(reach - slack, reach + slack + 1)
    in_place = scores[:, near, near].reshape(len(scores), -1)
    shifts = np.stack(np.divmod(in_place.argmax(axis=1), 2 * slack + 1), axis=1) + reach - slack
    seen = sliding_window_view(padded, (side, side))[tuple((corners + shifts).T)]

    # Any two lines of text correlate, as grey stripes. Along the stripe, only the same words do.
    cos, sin = np.cos(directions)[:, None, None], np.sin(directions)[:, None, None]
    ours, theirs = (
        cos * (patches[:, 1:-1, 2:] - patches[:, 1:-1, :-2])
        + sin * (patches[:, 2:, 1:-1] - patches[:, :-2, 1:-1])
        for patches in (wanted, seen)
    )
    dot, our_norm, their_norm = (
        np.einsum("nij,nij->n", *both) for both in ((ours, theirs), (ours, ours), (theirs, theirs))
    )
    best = in_place.max(axis=1)
    by_chance = 4 / side  # what a region of this size can score without being the same
    peaks_here = (best > 0.3 + by_chance) & (best > scores.max(axis=(1, 2)) - 0.1)
    return peaks_here & (dot > 0.4 * np.sqrt(our_norm * their_norm))
