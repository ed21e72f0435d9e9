"""`rectify`, for NumPy arrays."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ptl_cli.errors import InputError
from ptl_cli.rectification.align import align
from ptl_cli.rectification.corners import check_aspect, check_corners
from ptl_cli.rectification.methods import Look, from_corners, onto_reference
from ptl_cli.rectification.options import FitOptions, Motion, Scale, Solver, parse_scale
from ptl_cli.rectification.overlay import Pair
from ptl_cli.rectification.prepared import Prepared, counted_pixels
from ptl_cli.rectification.result import Rectified


def rectify(
    image: ArrayLike,
    reference: ArrayLike | None = None,
    *,
    motion: Motion = "homography",
    mask: ArrayLike | None = None,
    solver: Solver = "gauss-newton",
    stack: int = 1,
    corners: ArrayLike | None = None,
    aspect: str | float | None = None,
    scale: Scale = 1.0,
) -> Rectified:
    """Lay `image` on `reference`, or make four `corners` of it a rectangle.

    Args:
        image, reference: (H, W) grey, or (H, W, C) RGB, perhaps with alpha, of any size and depth.
        mask: the reference's (H, W). Pixels where it is zero or transparent are ignored.
        stack: how many PT layers the "adam" solver trains.
        corners: (4, 2) x and y, from the one that is to be the top left.
        aspect: for corners: "a4", "letter", "W:H" or width over height. By default it is estimated.
        scale: the output's size over the reference's; "auto" keeps the image's detail.

    Returns:
        A result whose `status` is "ok", or "failed" with a `reason`.
    """
    pixels, look = _as_pixels(image, "image"), Look(parse_scale(scale))
    options = FitOptions(motion, solver, stack)
    if reference is not None and corners is None and aspect is None:
        valid = None if mask is None else counted_pixels(_as_pixels(mask, "mask"))
        pairs = [Pair(Prepared(pixels), Prepared(_as_pixels(reference, "reference"), valid))]
        result = onto_reference(pixels, pairs, align(pairs, options), look)
    elif corners is not None and reference is None and mask is None and options == FitOptions():
        ratio = None if aspect is None else check_aspect(aspect)
        result = from_corners(pixels, check_corners(corners), ratio, look)
    else:
        raise InputError(
            "give a reference, with any mask, motion or solver; or corners, with any aspect"
        )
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
