"""A result's size on paper: its resolution, and fitting it to a named sheet."""

import math
from dataclasses import replace

import numpy as np

from ptl_cli.geometry.homography import Size, affine, frame_corners, local_affine
from ptl_cli.images.picture import Picture
from ptl_cli.rectification.corners import PAPERS
from ptl_cli.rectification.methods import OutputOptions, resized
from ptl_cli.rectification.result import Dpi, Rectified

_MILLIMETRES_IN_AN_INCH = 25.4
_EVEN = 0.02  # the most that a scan's zoom varies, over its frame and its directions
_SAME = 0.005  # resolutions or proportions that differ by less do so by rounding
_ESTIMATED = (
    0.04  # how far off a photographed page's proportions may be. A4 and letter differ by 9%
)
_NO_RESOLUTION = 72  # what cameras and screens write


def reference_dpi(reference: Picture, size: Size) -> Dpi | None:
    if reference.dpi is None:
        return None
    across, down = (np.divide(size, Size.of(reference.pixels)) * reference.dpi).tolist()
    return across, down


def own_dpi(picture: Picture, result: Rectified, aspect: str | float | None) -> Dpi | None:
    """A named paper has its size, and a scan that was at most turned keeps its own."""
    matrix, size = result.placement
    if isinstance(aspect, str) and result.corners is not None:
        return _as_long_as(aspect, size)
    if picture.dpi is None:
        return None
    corners = frame_corners(Size.of(picture.pixels))
    with np.errstate(all="ignore"):  # a corner may lie on the horizon
        linear = np.array([local_affine(matrix, corner) for corner in corners])
    linear = np.nan_to_num(linear, posinf=0, neginf=0)
    if zoom := _even_zoom(linear):
        return picture.dpi[0] * zoom, picture.dpi[1] * zoom
    # A fax is turned on paper, and comes out with square pixels.
    return (dpi, dpi) if (dpi := _even_zoom(linear * picture.dpi)) else None


def has_square_pixels(dpi: Dpi | None) -> bool:
    return dpi is None or math.isclose(*dpi, rel_tol=_SAME)


def believable(dpi: Dpi | None) -> Dpi | None:
    """Return None for the resolution that a camera states, which makes a photo a metre wide."""
    return None if dpi and round(dpi[0]) == _NO_RESOLUTION else dpi


def on_paper(result: Rectified, options: OutputOptions) -> Rectified:
    """Give the result the resolution and the sheet that the user asked for, if any."""
    if options.paper:
        return _on_sheet(result, options.paper, options)
    if options.dpi is None:
        return result
    _, size = result.placement
    dpi = believable(result.dpi) or _as_long_as("a4", size)
    if dpi == result.dpi and np.allclose(dpi, options.dpi, rtol=_SAME):
        return result
    result = resized(result, _rounded(np.divide(size, dpi) * options.dpi))
    return replace(result, dpi=(options.dpi, options.dpi), was_straight=False)


def _on_sheet(result: Rectified, paper: str, options: OutputOptions) -> Rectified:
    """Centre the result on the sheet, as large as it fits. For a wide one, the sheet is turned."""
    size = np.array(result.placement[1])
    extent = size / (result.dpi or 1)
    inches = np.divide(PAPERS[paper], _MILLIMETRES_IN_AN_INCH)[
        :: -1 if extent[0] > extent[1] else 1
    ]
    shares = extent / inches / (extent / inches).max()  # of the sheet's width and height
    is_estimated = result.corners is not None and options.aspect is None
    if shares.min() > 1 - (_ESTIMATED if is_estimated else _SAME):
        shares = np.ones(2)
    own = size / (shares * inches)  # the resolution at which it needs no resampling
    is_kept = options.dpi is None or np.allclose(own, options.dpi, rtol=_SAME)
    if is_kept and is_estimated and not has_square_pixels((own[0], own[1])):
        is_kept, own = False, np.full(2, own.max())
    dpi = own if is_kept or options.dpi is None else np.full(2, options.dpi)
    sheet, window = _rounded(inches * dpi), _rounded(shares * inches * dpi)
    across, down = (sheet / inches).tolist()
    is_same = result.dpi is not None and np.allclose(result.dpi, (across, down), rtol=_SAME)
    result = resized(result, window)
    left, top = ((whole - part) // 2 for whole, part in zip(sheet, window, strict=True))
    return replace(
        result,
        matrix=affine(1.0, np.array([left, top])) @ result.placement[0],
        size=sheet,
        window=None if window == sheet else (left, top, window),
        dpi=(across, down),
        was_straight=result.was_straight and is_same and window == sheet,
    )


def _even_zoom(linear: np.ndarray) -> float | None:
    zooms = np.linalg.svdvals(linear)
    return float(zooms.mean()) if np.ptp(zooms) < _EVEN * zooms.mean() else None


def _as_long_as(paper: str, size: Size) -> Dpi:
    dpi = max(size) / max(PAPERS[paper]) * _MILLIMETRES_IN_AN_INCH
    return dpi, dpi


def _rounded(sides: np.ndarray) -> Size:
    return Size(*(max(round(side), 1) for side in sides.tolist()))
