"""Whether a matrix really lays an image on its reference.

A fit cannot vouch for itself: a wrong one may correlate as well as a right one under hard light,
and a shared letterhead gives hundreds of matches. So each detailed region of the reference is
looked for in the image on its own, and enough of them must turn up where the matrix says.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ptl_cli.geometry.homography import project
from ptl_cli.geometry.polygons import area
from ptl_cli.rectification.reference.overlay import Frame, NoOverlap, Overlay, Pair, working_frame
from ptl_cli.rectification.reference.regions import Regions, detailed_regions, found_in_place

CHECK_AREA = 420**2
_REGIONS_ACROSS, _SMALLEST_REGION = 16, 12
_BLOCK = 3  # regions along each side
_FAINTEST = 0.03  # so that detail which noise would drown counts for little

# The share that must be found. Much of a scene may be hidden or off the plane; but forms share
# letterheads, borders and boxes, and a handful of regions can agree by chance.
_OF_A_SCENE, _OF_A_DRAWING, _BEYOND_DOUBT = 0.25, 0.6, 0.85
_OVERLAP = 0.1  # of one frame or the other
_BEYOND_CHANCE = 16  # regions

_TINY_AREA = 56**2  # too few pixels to divide into regions
_TINY_OVERLAP, _TINY_EXPLAINED, _TINY_BEYOND_DOUBT = 0.6, 0.98, 0.995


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
    side = max(round(math.sqrt(frame.area) / _REGIONS_ACROSS), _SMALLEST_REGION)
    is_tiny = frame.area < _TINY_AREA or min(frame.size) < side
    needed = _TINY_OVERLAP if is_tiny else _OVERLAP
    if not _covered_share(pair, image_from_reference, frame) > needed:
        return Verdict(0.0, "the images overlap too little to tell")
    if is_tiny:
        return _check_whole(overlay)
    return _check_regions(overlay, side, pair.reference.is_drawing)


def _check_regions(overlay: Overlay, side: int, is_drawing: bool) -> Verdict:
    regions = detailed_regions(overlay, side)
    pinning = ~regions.is_line
    if pinning.sum() < 4:
        return Verdict(0.0, "the reference has too little detail where the images overlap")
    found = found_in_place(overlay, regions)
    # Lines must land on lines; but they match wherever they slide, so they cannot carry the vote.
    share = min(_share(regions, found, voters) for voters in (pinning, np.ones_like(pinning)))
    of_this_scene = min(max(_BEYOND_CHANCE / pinning.sum(), _OF_A_SCENE), _OF_A_DRAWING)
    if share < (_OF_A_DRAWING if is_drawing else of_this_scene):
        return Verdict(share, f"only {share:.0%} of the reference's detail lines up")
    return Verdict(share, conclusive=share > _BEYOND_DOUBT)


def _share(regions: Regions, found: np.ndarray, voters: np.ndarray) -> float:
    """By blocks of regions, so that a busy letterhead or caption cannot outvote a sparse page."""
    places = regions.corners[voters] // (_BLOCK * regions.side) @ (2**16, 1)
    _, block, counts = np.unique(places, return_inverse=True, return_counts=True)
    energy = regions.energy[voters]
    agreement = np.bincount(block, energy * found[voters]) / np.bincount(block, energy)
    return float(np.average(agreement, weights=np.minimum(counts, 2)))


def _covered_share(pair: Pair, image_from_reference: np.ndarray, frame: Frame) -> float:
    """Of whichever frame the overlap fills more."""
    in_image = area(project(image_from_reference, frame.corners)) / math.prod(pair.image.size)
    return max(area(frame.corners) / math.prod(pair.reference.size), in_image)


def _check_whole(overlay: Overlay) -> Verdict:
    """Eight parameters can bend one small shape into the likeness of another, but not exactly."""
    image = cv2.GaussianBlur(overlay.image, (5, 5), 0.8).ravel()
    reference = cv2.GaussianBlur(overlay.reference, (5, 5), 0.8)
    # Resampling blurs, and that is no misalignment.
    basis = np.column_stack([reference.ravel(), cv2.Laplacian(reference, -1).ravel()])
    amounts = np.linalg.lstsq(basis, image)[0]
    model = basis @ amounts
    explained = min(float(model @ model / (image @ image + 1e-12)), 1) if amounts[0] > 0 else 0.0
    if explained < _TINY_EXPLAINED:
        reason = f"the reference explains only {explained:.0%} of so small an image"
        return Verdict(explained / 2, reason)  # halved, since chance alone explains much
    return Verdict(explained, conclusive=explained > _TINY_BEYOND_DOUBT)
