"""The learned views: a row for each image and a column for each view."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ptl_cli.geometry.homography import Size, frame_corners, project
from ptl_cli.geometry.theta import source_from_output
from ptl_cli.images.picture import Picture, to_unit
from ptl_cli.networks.specs import LAYER_TITLES
from ptl_cli.reports.grid import INK, PALETTE, Cell, Outline, Panel, draw_grid

if TYPE_CHECKING:
    from ptl_cli.networks.inspection import LayerViews

_MOST_OUTLINES = 3  # of one per-channel view
_WIDEST_MARGIN = 0.4


def draw_views(layers: Sequence["LayerViews"], labels: Sequence[str]) -> Picture:
    """A panel for each layer, or several if it has more views than there are colours."""
    panels = []
    for layer in layers:
        views = range(layer.theta.shape[1])
        bands = (views[first : first + len(PALETTE)] for first in views[:: len(PALETTE)])
        panels += [_panel(layer, band, labels) for band in bands]
    return draw_grid(panels)


def draw_outputs(images: np.ndarray, layers: Mapping[str, "LayerViews"]) -> Picture:
    """The paper's figure: a row for each layer's output, under the inputs that all were given."""
    rows = [("input", [Cell(to_unit(image)) for image in images])]
    rows += [
        (name, [_output(layer, row) for row in range(len(images))])
        for name, layer in layers.items()
    ]
    return draw_grid([Panel("What each layer passes on", [], rows)])


def _output(layer: "LayerViews", row: int) -> Cell:
    return Cell(_stretched(_shown(layer.mixed[row], layer.at, clips=False)))


def _panel(layer: "LayerViews", views: range, labels: Sequence[str]) -> Panel:
    colours = dict(zip(views, PALETTE, strict=False))
    outlines = [_outlines(theta, colours, layer.size) for theta in layer.theta]
    points = np.vstack([outline.points for own in outlines for outline in own])
    reach = np.abs((points + 0.5) / layer.size - 0.5) - 0.5  # beyond the frame
    margin = min(np.max(reach, where=np.isfinite(reach), initial=0) + 0.04, _WIDEST_MARGIN)

    rows, is_mixed = [], layer.has_mix
    for row, label in enumerate(labels):
        source, *warped = _shown(np.stack([layer.inputs[row], *layer.views[row, views]]), layer.at)
        shown = Cell(source, outlines[row % len(outlines)], margin)
        rows.append(
            (label, [shown, *map(Cell, warped), _output(layer, row)][: None if is_mixed else -1])
        )
    columns = [
        ("input", INK),
        *((f"view {view + 1}", colour) for view, colour in colours.items()),
        ("mixed", INK),
    ]
    return Panel(_title(layer), columns[: None if is_mixed else -1], rows)


def _outlines(theta: np.ndarray, colours: dict[int, str], size: Size) -> list[Outline]:
    return [
        Outline(_quadrilateral(matrix, size), colour)
        for view, colour in colours.items()
        for matrix in theta[view, :_MOST_OUTLINES]
    ]


def _title(layer: "LayerViews") -> str:
    name, (width, height) = LAYER_TITLES[layer.kind], layer.size
    if layer.at == "input":
        return f"{name} on the input, {width} x {height} px"
    channels = layer.inputs.shape[-1]
    return f"{name} after {layer.at}, {width} x {height} px (mean of {channels} channels)"


def _quadrilateral(theta: np.ndarray, size: Size) -> np.ndarray:
    """The part of the input that a view shows, in short steps so that a horizon can cut it."""
    corners = frame_corners(size)
    sides = np.linspace(corners, np.roll(corners, -1, axis=0), 33, axis=1).reshape(-1, 2)
    return project(source_from_output(theta, size, size), sides)


def _shown(maps: np.ndarray, place: str, clips: bool = True) -> np.ndarray:
    if place != "input":
        return _stretched(maps.mean(axis=-1, keepdims=True))
    return to_unit(maps) if clips else maps


def _stretched(values: np.ndarray) -> np.ndarray:
    return (values - values.min()) / max(np.ptp(values), 1e-12)
