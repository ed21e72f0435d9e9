"""Tangent distance's pictures: one pair in full, and a sweep."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from ptl_cli.images.picture import Picture
from ptl_cli.reports.curves import draw_distances
from ptl_cli.reports.grid import INK, Cell, Panel, draw_grid
from ptl_cli.tangent.comparison import Comparison, root_mean_square
from ptl_cli.tangent.space import Space
from ptl_cli.tangent.sweep import Sweep

_LARGE, _SMALL, _TINY = 192, 132, 72
_MOST_IN_STRIP = 13
_PLOT_WIDTH = _MOST_IN_STRIP * (_TINY + 6) - 6


def draw_comparison(comparison: Comparison, names: Sequence[str]) -> Picture:
    """A row for each image whose tangents the variant uses."""
    space, points, closest = comparison.space, comparison.points, comparison.closest_points()
    peak = np.abs(points[1] - points[0]).max()
    planes, tangents = [], []
    for own in range(1 if comparison.variant == "one-sided" else 2):
        other, label = points[1 - own], f"{'AB'[own]}\n{Path(names[own]).name}"
        images = [points[own], closest[own], other]
        gaps = [_signed(other - start, peak) for start in images[:2]]
        left = root_mean_square(other - closest[own]) / (root_mean_square(other - points[own]) or 1)
        cells = [_cell(values, space, _LARGE) for values in (*images, *gaps)]
        planes.append((f"{label}\n{left:.0%} is left", cells))
        signed = [_signed(tangent, np.abs(tangent).max()) for tangent in comparison.tangents[own]]
        tangents.append((label, [_cell(values, space, _SMALL) for values in signed]))

    title = (
        f"Tangent distance {comparison.tangent:.4f} ({comparison.variant}), "
        f"Euclidean {comparison.euclidean:.4f}; {space.summary}"
    )
    headings = (
        "image",
        "closest on its plane",
        "the other image",
        "residual before",
        "residual after",
    )
    return draw_grid(
        [
            Panel(title, _columns(headings), planes, _LARGE),
            Panel("Tangents; grey is no change", _columns(space.names), tangents, _SMALL),
        ]
    )


def draw_sweep(sweep: Sweep, name: str) -> Picture:
    curves = {"Euclidean": sweep.euclidean, "tangent": sweep.tangent}
    plot = draw_distances(sweep.amounts, curves, f"{sweep.name} ({sweep.unit})", _PLOT_WIDTH)
    shown = np.unique(np.linspace(0, len(sweep.amounts) - 1, _MOST_IN_STRIP).round().astype(int))
    strips = [
        (label, [_cell(values, sweep.space, _TINY) for values in images[shown]])
        for label, images in (("truly moved", sweep.moved), ("x + βL", sweep.predicted))
    ]
    title = f"{Path(name).name} against itself; {sweep.space.summary}"
    amounts = _columns([f"{amount:.3g}" for amount in sweep.amounts[shown]])
    return draw_grid(
        [
            Panel(title, [], [("", [Cell(plot.pixels)])], _PLOT_WIDTH),
            Panel("", amounts, strips, _TINY),
        ]
    )


def _cell(values: np.ndarray, space: Space, side: int) -> Cell:
    """(C, h, w) values in their true proportions, up to 3:1, with their pixels showing."""
    size = [max(round(side * length / max(space.source)), side // 3) for length in space.source]
    pixels = np.moveaxis(values, 0, -1).clip(0, 1).astype(np.float32)
    return Cell(np.atleast_3d(cv2.resize(pixels, size, interpolation=cv2.INTER_NEAREST_EXACT)))


def _signed(values: np.ndarray, peak: float) -> np.ndarray:
    return 0.5 + values / (2 * max(peak, 1e-6))


def _columns(headings: Sequence[str]) -> list[tuple[str, str]]:
    return [(heading, INK) for heading in headings]
