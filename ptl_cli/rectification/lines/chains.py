"""Exact segments: chains of edge points, in a picture whose lines are already nearly level."""

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size, affine
from ptl_cli.rectification.lines.segments import Segments

_SQUEEZES = (6, 24)  # along the lines, which joins letters into rows
_STEEPEST = 0.12  # slope at an edge point; more lets in the curves of letters, which lean
_FEWEST, _FEWEST_SQUEEZED = 5, 14  # points in a chain; squeezed noise makes short ones
_MOST_SQUEEZED_DOUBT = 0.04
_POINT_NOISE = 0.05  # pixels


def level_segments(grey: np.ndarray, valid: np.ndarray) -> Segments:
    """Where `valid` is 255."""
    across, down = (_steepness(grey, axis, 0.3) for axis in (0, 1))
    groups = [_chains(down, _inside(valid) & (across < _STEEPEST * down), _FEWEST)]
    for squeeze in _SQUEEZES:
        size = Size(grey.shape[1] // squeeze, len(grey))
        if size.width < _FEWEST_SQUEEZED:
            break
        narrow, shown = (
            cv2.resize(one[:, : size.width * squeeze], size, interpolation=cv2.INTER_AREA)
            for one in (grey, valid)
        )
        rows = _chains(_steepness(narrow, 1, 1), _inside(shown), _FEWEST_SQUEEZED)
        rows = rows.select(rows.doubt < _MOST_SQUEEZED_DOUBT)
        widen = affine(np.diag([squeeze, 1]), np.array([(squeeze - 1) / 2, 0]))
        groups.append(
            Segments(rows.ends, rows.doubt / squeeze, rows.weight * squeeze).through(widen)
        )
    return Segments.joined(groups)


def _inside(valid: np.ndarray) -> np.ndarray:
    """Clear of the frame too, along which borders run."""
    return cv2.erode(valid, np.ones((9, 5)), borderValue=0) == 255


def _steepness(grey: np.ndarray, axis: int, blur_along: float) -> np.ndarray:
    """Scharr's slope across (0) or down (1), of the blurred picture, in one pass."""
    blurs = cv2.getGaussianKernel(7, blur_along), cv2.getGaussianKernel(5, 0.8)
    scharr = cv2.getDerivKernels(1 - axis, axis, cv2.FILTER_SCHARR, normalize=True)
    along, down = (np.convolve(a.ravel(), b.ravel()) for a, b in zip(blurs, scharr, strict=True))
    slopes = cv2.sepFilter2D(grey, cv2.CV_32F, along, down)
    return np.abs(slopes, out=slopes)


def _chains(steep: np.ndarray, allowed: np.ndarray, fewest: int) -> Segments:
    """Each chain's own least-squares line. Its doubt carries the points' leverage into the fit."""
    faintest = max(0.2 * np.quantile(steep[::7, ::5], 0.98), 0.8)
    is_edge = allowed & (steep > faintest)
    is_edge[1:-1] &= (steep[1:-1] >= steep[:-2]) & (steep[1:-1] > steep[2:])
    labels = cv2.connectedComponents(is_edge.view(np.uint8))[1]
    places = np.flatnonzero(is_edge)
    chain = labels.ravel()[places]
    is_long = np.bincount(chain) >= fewest
    places, chain = places[is_long[chain]], (np.cumsum(is_long) - 1)[chain[is_long[chain]]]
    rows, x = np.divmod(places, steep.shape[1])
    above, here, below = (np.log(steep[rows + step, x] + 1e-3) for step in (-1, 0, 1))
    y = rows + (below - above) / (2 * np.maximum(2 * here - above - below, 1e-6))

    points = np.bincount(chain).astype(float)
    middles = np.column_stack([np.bincount(chain, values) / points for values in (x, y)])
    x, y = x - middles[chain, 0], y - middles[chain, 1]
    xx, xy, yy = (np.bincount(chain, values) for values in (x * x, x * y, y * y))
    slope = xy / np.maximum(xx, 1)
    half = np.column_stack([points, points * slope]) / 2
    # Neighbouring points err together, so their squared errors add up and do not average out.
    doubt = np.sqrt((_POINT_NOISE**2 + np.maximum(yy - slope * xy, 0)) / np.maximum(xx, 1))
    return Segments(np.stack([middles - half, middles + half], axis=1), doubt, points)
