"""What an image can be straightened by, and the one call that the command and the function make."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ptl_cli.images.colours import parse_colour
from ptl_cli.rectification.corners import check_aspect
from ptl_cli.rectification.methods import (
    OutputOptions,
    SavedFit,
    from_corners,
    from_saved,
    onto_reference,
)
from ptl_cli.rectification.options import Search, parse_scale
from ptl_cli.rectification.reference.overlay import Pair
from ptl_cli.rectification.reference.prepared import Prepared
from ptl_cli.rectification.reference.search import Alignment
from ptl_cli.rectification.result import Rectified
from ptl_cli.rectification.straighten import straighten


class ByReference(NamedTuple):
    pages: list[Prepared]  # of which the image may show any one
    align: Callable[[list[Pair]], Alignment]


Guide = Search | ByReference | SavedFit | np.ndarray  # an array is four corners


def rectify_pixels(
    pixels: np.ndarray, guide: Guide, output: OutputOptions, focal_length: float | None
) -> Rectified:
    if isinstance(guide, ByReference):
        image = Prepared(pixels)
        pairs = [Pair(image, page) for page in guide.pages]
        return onto_reference(pixels, pairs, guide.align(pairs), output)
    if isinstance(guide, SavedFit):
        return from_saved(pixels, guide, output)
    if isinstance(guide, np.ndarray):
        return from_corners(pixels, guide, output, focal_length)
    return straighten(pixels, guide, output, focal_length)


def output_options(
    scale: str | float, aspect: str | float | None, fill: str | None = None
) -> OutputOptions:
    """Check and parse what the user gave."""
    return OutputOptions(
        parse_scale(scale),
        None if fill is None else parse_colour(fill),
        None if aspect is None else check_aspect(aspect),
    )
