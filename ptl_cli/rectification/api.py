"""`rectify`, for NumPy arrays."""

from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from ptl_cli.errors import InputError, require_choice
from ptl_cli.rectification.corners import check_corners
from ptl_cli.rectification.guides import ByReference, Guide, output_options, rectify_pixels
from ptl_cli.rectification.options import (
    FitOptions,
    Motion,
    Scale,
    Search,
    Solver,
    check_combination,
)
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
) -> Rectified:
    """Straighten `image`: by what it shows, onto a `reference`, or from four `corners`.

    Args:
        image, reference: (H, W) grey, or (H, W, C) RGB, perhaps with alpha, of any size and depth.
        method: with neither of those, whether to go by a page's outline or by straight lines.
        mask: the reference's (H, W). Pixels where it is zero or transparent are ignored.
        stack: how many PT layers the "adam" solver trains.
        corners: (4, 2) x and y, from the one that is to be the top left.
        aspect: of a page: "a4", "letter", "W:H" or width over height. By default it is estimated.
        scale: the output's size over the reference's; "auto" keeps the image's detail.
        focal_length: the lens's, in 35 mm terms, if known and the photo is not cropped.

    Returns:
        A result whose `status` is "ok", "unchanged" (it was straight) or "failed" (see `reason`).
    """
    pixels, fit = _as_pixels(image, "image"), FitOptions(motion, solver, stack)
    require_choice("method", method, get_args(Search))
    named = {"reference": reference, "corners": corners, "mask": mask, "aspect": aspect}
    given = [name for name, value in named.items() if value is not None]
    check_combination([*given, *fit.given, *["method"] * (method != "auto")], method == "lines")
    if focal_length is not None and not 0 < focal_length < 10_000:
        raise InputError(f"focal_length must be in millimetres, such as 26; got {focal_length!r}")

    guide: Guide = method
    if reference is not None:
        counted = None if mask is None else counted_pixels(_as_pixels(mask, "mask"))
        prepared = Prepared(_as_pixels(reference, "reference"), counted)
        guide = ByReference([prepared], partial(align, options=fit))
    elif corners is not None:
        guide = check_corners(corners)
    result = rectify_pixels(pixels, guide, output_options(scale, aspect), focal_length)
    if result.image is not None and np.ndim(image) == 2:
        return replace(result, image=result.image[..., 0])
    return result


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
