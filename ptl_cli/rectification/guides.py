"""What an image can be straightened by, and the one call that the command and the function make."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size
from ptl_cli.images.formats import MOST_PIXELS
from ptl_cli.images.picture import Picture
from ptl_cli.rectification.cropping import with_border, without_wedges
from ptl_cli.rectification.methods import (
    OutputOptions,
    SavedFit,
    from_corners,
    from_saved,
    onto_reference,
    scaled,
)
from ptl_cli.rectification.options import Search
from ptl_cli.rectification.paper import has_square_pixels, own_dpi, reference_dpi
from ptl_cli.rectification.reference.overlay import Pair
from ptl_cli.rectification.reference.prepared import Prepared
from ptl_cli.rectification.reference.search import Alignment
from ptl_cli.rectification.result import Rectified
from ptl_cli.rectification.skew import plain_scan, with_exact_skew
from ptl_cli.rectification.straighten import straighten

_MOST_STRETCH = 4.5  # a fax's pixels are at most about four times as tall as they are wide


class ByReference(NamedTuple):
    pictures: list[Picture]  # of which the image may show any one
    prepared: list[Prepared]
    align: Callable[[list[Pair]], Alignment]


Guide = Search | ByReference | SavedFit | np.ndarray  # an array is four corners


def fit_picture(picture: Picture, guide: Guide, options: OutputOptions) -> list[Rectified]:
    """Return a result for each thing that is found, or one that says why nothing was.

    The results have their matrices and sizes, and `finishing` turns them into pictures.
    """
    size = Size.of(picture.pixels)
    square = picture if isinstance(guide, SavedFit) else _with_square_pixels(picture)
    if isinstance(guide, np.ndarray):
        guide = (guide + 0.5) * np.divide(Size.of(square.pixels), size) - 0.5
    results = []
    for found in _search(square, guide, options):
        result = found.seen_in(size)
        if result.was_straight:
            result = replace(result, matrix=np.eye(3), size=size)
        if result.matrix is not None:
            result = scaled(result, options.scale)
            if isinstance(guide, ByReference):
                dpi = reference_dpi(guide.pictures[result.reference_page], result.placement[1])
            else:
                dpi = own_dpi(picture, result, options.aspect)
            result = with_border(replace(result, dpi=dpi), options.border)
            if options.fill == "crop":
                result = without_wedges(result)
        results.append(result)
    return results


def _search(picture: Picture, guide: Guide, options: OutputOptions) -> list[Rectified]:
    pixels = picture.pixels
    if isinstance(guide, ByReference):
        image = Prepared(pixels)
        pairs = [Pair(image, page) for page in guide.prepared]
        return [onto_reference(pixels, pairs, guide.align(pairs), options)]
    if isinstance(guide, SavedFit):
        return [from_saved(pixels, guide, options)]
    if isinstance(guide, np.ndarray):
        return [from_corners(pixels, guide, options, picture.focal_length)]
    if guide == "auto" and (scan := plain_scan(picture, options.fill)):
        return [scan]
    return [with_exact_skew(straighten(pixels, guide, options, picture.focal_length), picture)]


def _with_square_pixels(picture: Picture) -> Picture:
    """Stretch a fax to its proportions on paper, where its angles are true."""
    if picture.dpi is None or has_square_pixels(picture.dpi):
        return picture
    stretch = max(picture.dpi) / np.array(picture.dpi)
    size = np.rint(Size.of(picture.pixels) * stretch).astype(int)
    if stretch.max() > _MOST_STRETCH or size.prod() > MOST_PIXELS:
        return picture
    pixels = cv2.resize(picture.pixels, size.tolist())
    return replace(picture, pixels=np.atleast_3d(pixels))
