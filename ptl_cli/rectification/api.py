"""`rectify`, for NumPy arrays."""

from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from ptl_cli.errors import InputError, require_choice
from ptl_cli.images.picture import Picture, Stored
from ptl_cli.rectification.corners import check_corners
from ptl_cli.rectification.finishing import drawn, upright
from ptl_cli.rectification.guides import ByReference, Guide, fit_picture
from ptl_cli.rectification.methods import OutputOptions
from ptl_cli.rectification.options import (
    Clean,
    FitOptions,
    Motion,
    Paper,
    Scale,
    Search,
    Solver,
    check_combination,
)
from ptl_cli.rectification.paper import on_paper
from ptl_cli.rectification.reference.align import align
from ptl_cli.rectification.reference.prepared import Prepared, counted_pixels
from ptl_cli.rectification.result import Rectified


def rectify(
    image: ArrayLike,
    reference: ArrayLike | None = None,
    *,
    method: Search = "auto",
    motion: Motion = "homography",
    mask: ArrayLike | None = None,
    solver: Solver = "gauss-newton",
    stack: int = 1,
    corners: ArrayLike | None = None,
    aspect: str | float | None = None,
    scale: Scale = 1.0,
    focal_length: float | None = None,
    fill: str | None = None,
    border: float = 0.0,
    rotate: str | int = "auto",
    clean: Clean | None = None,
    paper: Paper | None = None,
    dpi: float | None = None,
    input_dpi: float | tuple[float, float] | None = None,
) -> Rectified:
    """Straighten `image`: by what it shows, onto a `reference`, or from four `corners`.

    Args:
        image, reference: (H, W) grey, or (H, W, C) RGB, perhaps with alpha, of any size and depth.
        method: with neither of those, whether to go by a "page"'s outline, by the straight
            "lines" on a plane, or only by a building's "verticals".
        mask: the reference's (H, W). Pixels where it is zero or transparent are ignored.
        stack: how many PT layers the "adam" solver trains.
        corners: (4, 2) x and y, from the one that is to be the top left.
        aspect: of a page: "a4", "letter", "W:H" or width over height. By default it is estimated.
        scale: the output's size over the reference's; "auto" keeps the image's detail.
        focal_length: the lens's, in 35 mm terms, if known and the photo is not cropped.
        fill: the colour for what the image does not cover, such as "white" or "#ff8800";
            or "reflect" or "edge"; or "crop", which crops the result until there is none.
        border: a rim to keep around a page, as a share of its shorter side.
        rotate: "none", a clockwise turn of 90, 180 or 270 degrees, or "auto", which stands print
            upright if there is no reference or corners. The turn is part of the `matrix`.
        clean: "colour", "grey" or "black-white", to remove shadows and make the paper white.
            The last two turn an RGB image into (H, W).
        paper: "a4" or "letter". The result is centred on such a sheet, with white margins.
        dpi: the output's resolution, to which it is resampled.
        input_dpi: the image's, if it is a scan. A fax has two: across and down.

    Returns:
        A result whose `status` is "ok", "unchanged" (it was straight) or "failed" (see `reason`).
    """
    pixels, fit = _as_pixels(image, "image"), FitOptions(motion, solver, stack)
    require_choice("method", method, get_args(Search))
    if clean is not None:
        require_choice("clean", clean, get_args(Clean))
    named = {"reference": reference, "corners": corners, "mask": mask, "aspect": aspect, "dpi": dpi}
    named["scale"] = None if scale == 1 else scale
    named["border"] = border or None
    given = [name for name, value in named.items() if value is not None]
    check_combination([*given, *fit.given, *["method"] * (method != "auto")], method)
    if focal_length is not None and not 0 < focal_length < 10_000:
        raise InputError(f"focal_length must be in millimetres, such as 26; got {focal_length!r}")
    if rotate == "auto" and not (reference is None and corners is None):
        rotate = "none"
    options = OutputOptions.parse(scale, fill, aspect, rotate, paper, dpi, border)
    stored = Stored(mode="1" if np.asarray(image).dtype == bool else None)
    picture = Picture(pixels, dpi=_as_dpi(input_dpi), focal_length=focal_length, stored=stored)

    guide: Guide = method
    if reference is not None:
        counted = None if mask is None else counted_pixels(_as_pixels(mask, "mask"))
        target = Picture(_as_pixels(reference, "reference"))
        prepared = Prepared(target.pixels, counted)
        guide = ByReference([target], [prepared], partial(align, options=fit))
    elif corners is not None:
        guide = check_corners(corners)
    result = fit_picture(picture, guide, options)[0]
    if result.matrix is None:
        return result
    result = on_paper(upright(result, picture, options), options)
    result = replace(result, was_straight=False) if clean else result
    new = pixels.copy() if result.was_straight else drawn(result, picture, clean).pixels
    is_flat = np.ndim(image) == 2 or new.shape[2] == 1 < pixels.shape[2]
    return replace(result, image=new[..., 0] if is_flat else new)


def _as_dpi(given: float | tuple[float, float] | None) -> tuple[float, float] | None:
    if given is None:
        return None
    values = np.ravel(given)
    if values.size > 2 or values.dtype.kind not in "iuf" or not 1 < min(values, default=0) < 1e5:
        raise InputError(f"input_dpi must be one or two resolutions, such as 300; got {given!r}")
    return float(values[0]), float(values[-1])


def _as_pixels(image: ArrayLike, name: str) -> np.ndarray:
    array = np.asarray(image)
    if (
        array.dtype.kind not in "biuf"
        or array.ndim < 2
        or array.shape[2:] > (4,)
        or array.ndim > 3
        or not array.size
    ):
        raise InputError(
            f"{name} must be numbers shaped (H, W) or (H, W, 1 to 4), "
            f"got {array.dtype} {array.shape}"
        )
    if array.dtype == bool:
        array = array * np.uint8(255)
    elif array.dtype not in (np.uint8, np.uint16, np.float32):
        array = array.astype(np.float32)
    return np.ascontiguousarray(np.atleast_3d(array))
