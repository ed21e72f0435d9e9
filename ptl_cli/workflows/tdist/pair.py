"""`ptl tdist A B`, and `ptl tdist A --sweep`."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ptl_cli.errors import PtlError
from ptl_cli.geometry.homography import Size, local_affine
from ptl_cli.images.warp import warp_image
from ptl_cli.images.write import OutputFigure
from ptl_cli.inputs.collection import paths_read
from ptl_cli.parallel import map_or_raise
from ptl_cli.tangent.arrays import as_unit
from ptl_cli.tangent.comparison import Comparison, compare
from ptl_cli.tangent.options import DistanceOptions
from ptl_cli.tangent.sweep import Sweep, sweep
from ptl_cli.workflows.tdist.reading import read_one

_LEAST_OVERLAP = 0.01


@dataclass(frozen=True, eq=False)
class Alignment:
    matrix: np.ndarray  # from the second image's pixels to the first's
    overlap: float  # the share of what is compared that both show
    move: dict[str, float]  # of the first's centre, to the second's


def compare_files(
    names: tuple[str, str],
    options: DistanceOptions,
    aligns: bool,
    report: Path | None,
    overwrite: bool,
) -> tuple[Comparison, Alignment | None]:
    figure = report and OutputFigure(report, overwrite, paths_read(names))
    first, second = map_or_raise(read_one, names)
    comparison, alignment = (
        _compare_aligned(first, second, options)
        if aligns
        else (compare(first, second, options), None)
    )
    if figure:
        from ptl_cli.reports.tangents import draw_comparison

        figure.draw(draw_comparison(comparison, names))
    return comparison, alignment


def sweep_file(
    name: str,
    motion: str,
    span: str | None,
    options: DistanceOptions,
    output: Path | None,
    overwrite: bool,
) -> tuple[Sweep, Path]:
    from ptl_cli.reports.tangents import draw_sweep

    figure = OutputFigure(output, overwrite, paths_read([name]), "sweep.png")
    result = sweep(read_one(name), motion, span, options)
    return result, figure.draw(draw_sweep(result, name))


def _compare_aligned(
    first: np.ndarray, second: np.ndarray, options: DistanceOptions
) -> tuple[Comparison, Alignment]:
    """Over the part of `first` that `second` shows."""
    from ptl_cli.rectification.api import rectify

    fit = rectify(second, first)
    if fit.matrix is None or fit.image is None:
        raise PtlError(
            f"cannot align the images: {fit.reason}; without --align they are compared as they are"
        )
    everywhere = np.full((*second.shape[:2], 1), 255, np.uint8)
    covered = warp_image(everywhere, fit.matrix, Size.of(first)) == 255
    aligned = fit.image
    if aligned.dtype != first.dtype:
        aligned, first = (as_unit(image[None])[0] for image in (aligned, first))
    comparison = compare(first, np.where(covered, aligned, first), options)
    # The rest was made equal, and would count as a perfect match.
    space = comparison.space
    overlap = float(space.points(space.fitted(covered[None] * np.uint8(255))).mean())
    if overlap < _LEAST_OVERLAP:
        raise PtlError("the images overlap only in the margin; add --margin 0")
    scale = 1 / math.sqrt(overlap)
    scaled = replace(
        comparison, tangent=comparison.tangent * scale, euclidean=comparison.euclidean * scale
    )
    move = _central_move(np.linalg.inv(fit.matrix), Size.of(first), Size.of(second))
    return scaled, Alignment(fit.matrix, min(overlap, 1), move)


def _central_move(second_from_first: np.ndarray, first: Size, second: Size) -> dict[str, float]:
    """As a shift, a turn and a scale, once both images have the first one's area."""
    centre, zoom = np.array(first.centre), math.sqrt(math.prod(first) / math.prod(second))
    mapped = second_from_first @ [*centre, 1]
    x, y = (mapped[:2] / mapped[2] - second.centre) * zoom
    (a, b), (c, d) = local_affine(second_from_first, centre) * zoom
    turn, scale = math.degrees(math.atan2(c - b, a + d)), math.sqrt(abs(a * d - b * c))
    return {"x-shift": x, "y-shift": y, "rotation": turn, "scale": 100 * math.log(scale)}
