"""What may be done to a page of a PDF without losing any of it."""

from dataclasses import replace

import numpy as np

from ptl_cli.geometry.homography import Size, project, resize_matrix
from ptl_cli.geometry.polygons import overlap
from ptl_cli.images.pdf_read import PDF_DPI, PdfPage
from ptl_cli.images.picture import Picture
from ptl_cli.rectification.finishing import as_shot
from ptl_cli.rectification.result import Rectified

# The most that perspective may move any point, as a share of the page, and yet be left out.
_UNSEEN = 0.0004  # where the user asked for it, and resampling loses nothing but sharpness
_SLIGHT = 0.003  # anywhere else


def without_loss(result: Rectified, picture: Picture, page: PdfPage, is_found: bool) -> Rectified:
    """Return a result that a page matrix can make, unless the page is nothing but images.

    `is_found` says that the result comes from the page alone, and not from the user.
    """
    if is_found and not page.is_scan and not (result.is_only_turned and result.corners is None):
        return as_shot(picture)  # a typeset page has no outline, and its slants are by design
    if result.matrix is None or result.is_affine:
        return result
    nearest, error = _nearest_affine(result, Size.of(picture.pixels))
    if error < (_SLIGHT if is_found or page.lost_in_a_picture else _UNSEEN):
        return replace(result, matrix=nearest, dpi=result.dpi or picture.dpi)
    if page.lost_in_a_picture:
        return replace(as_shot(picture), reason=kept_because(page, "correcting its perspective"))
    return replace(result, dpi=result.dpi or picture.dpi)


def kept_because(page: PdfPage, change: str) -> str:
    loss = f"{change} would lose its {page.lost_in_a_picture}"
    return f"{loss}; to accept that, rectify it to a .tif first"


def in_page_coordinates(result: Rectified, page: PdfPage, stays_a_page: bool) -> Rectified:
    """Count a page's pixels at `PDF_DPI`, as users do, whatever it was rendered at."""
    result = result.seen_in(page.frame)
    if result.matrix is None or result.dpi is None or not stays_a_page:
        return result
    if result.was_straight:
        return replace(result, matrix=np.eye(3), size=page.frame)
    matrix, before = result.placement
    size = Size(*np.ceil(np.divide(before, result.dpi) * PDF_DPI - 1e-6).astype(int).tolist())
    return replace(result, matrix=resize_matrix(before, size) @ matrix, size=size)


def _nearest_affine(result: Rectified, source: Size) -> tuple[np.ndarray, float]:
    """Return the best affine matrix, and how far it is off, as a share of the longer side."""
    matrix, size = result.placement
    points = overlap(source, size, matrix)
    if len(points) < 3:
        return matrix, np.inf
    points = np.vstack([points, (points + np.roll(points, 1, axis=0)) / 2, points.mean(axis=0)])
    rows, wanted = np.column_stack([points, np.ones(len(points))]), project(matrix, points)
    solution = np.linalg.lstsq(rows, wanted)[0]
    error = np.linalg.norm(rows @ solution - wanted, axis=1).max() / max(size)
    return np.vstack([solution.T, [0, 0, 1]]), float(error)
