"""The resolution at which a result prints at its true size, where that is known."""

import numpy as np

from ptl_cli.geometry.homography import Size, frame_corners, local_affine
from ptl_cli.images.picture import Picture
from ptl_cli.rectification.corners import PAPERS
from ptl_cli.rectification.result import Rectified

Dpi = tuple[float, float]
_MILLIMETRES_IN_AN_INCH = 25.4
_EVEN = 0.02  # the most that a scan's zoom varies, over its frame and its directions


def reference_dpi(reference: Picture, result: np.ndarray) -> Dpi | None:
    if reference.dpi is None:
        return None
    across, down = np.divide(Size.of(result), Size.of(reference.pixels)).tolist()
    return reference.dpi[0] * across, reference.dpi[1] * down


def own_dpi(picture: Picture, result: Rectified, aspect: str | float | None) -> Dpi | None:
    """A named paper has its size, and a scan that was at most turned keeps its own."""
    if result.image is None or result.matrix is None:
        return None
    if isinstance(aspect, str) and result.corners is not None:
        dpi = max(Size.of(result.image)) / max(PAPERS[aspect]) * _MILLIMETRES_IN_AN_INCH
        return dpi, dpi
    if picture.dpi is None:
        return None
    corners = frame_corners(Size.of(picture.pixels))
    with np.errstate(all="ignore"):  # a corner may lie on the horizon
        linear = np.array([local_affine(result.matrix, corner) for corner in corners])
    zooms = np.linalg.svdvals(np.nan_to_num(linear, posinf=0, neginf=0))
    zoom = float(zooms.mean())
    return (picture.dpi[0] * zoom, picture.dpi[1] * zoom) if np.ptp(zooms) < _EVEN * zoom else None
