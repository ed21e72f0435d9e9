"""Rectification's pictures: one pair in full, a contact sheet, and the paper's stack of layers."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size, project, resize_matrix
from ptl_cli.geometry.polygons import overlap
from ptl_cli.images.colours import Fill, as_pixel
from ptl_cli.images.picture import Picture, with_channels
from ptl_cli.images.warp import warp_image
from ptl_cli.reports.curves import draw_fit_losses
from ptl_cli.reports.grid import INK, LONGEST_LABEL, PALETTE, Cell, Outline, Panel, draw_grid

_LARGE, _SMALL = 420, 170
_SQUARES = 8  # along the checkerboard's longer side
_BLANK = Cell(np.full((1, 1, 3), 0.96, np.float32))
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth")


@dataclass(frozen=True)
class Shown:
    name: str
    verdict: str
    image: Picture | None
    reference: Picture | None
    matrix: np.ndarray | None = None
    size: Size | None = None  # the output's
    stages: list[np.ndarray] = field(default_factory=list)  # to the reference's frame
    lines: Sequence[np.ndarray] = ()  # (n, 2, 2) ends in the input, for each direction
    fill: Fill | None = None


def draw_alignment(shown: Shown, losses: list[list[float]]) -> Picture:
    cells = _cells(shown, _LARGE)
    if losses:
        cells["loss"] = Cell(draw_fit_losses(losses, _LARGE).pixels)
    names = list(cells)
    return draw_grid(
        [
            Panel(
                "" if first else f"{shown.name}: {shown.verdict}",
                [(name, INK) for name in names[first : first + 3]],
                [("", [cells[name] for name in names[first : first + 3]])],
                _LARGE,
            )
            for first in range(0, len(names), 3)
        ]
    )


def draw_contact_sheet(results: Iterable[Shown], title: str) -> Picture:
    rows = [
        (
            "\n".join([shown.name, *textwrap.wrap(shown.verdict, LONGEST_LABEL, max_lines=5)]),
            _cells(shown, _SMALL),
        )
        for shown in results
    ]
    columns = list(dict.fromkeys(name for _, cells in rows for name in cells))
    filled = [(label, [cells.get(name, _BLANK) for name in columns]) for label, cells in rows]
    return draw_grid([Panel(title, [(name, INK) for name in columns], filled, _SMALL)])


def draw_stack(results: Sequence[Shown]) -> Picture:
    """A column for each pair, and the paper's rows."""
    columns = []
    for shown in results:
        assert shown.image is not None
        assert shown.reference is not None
        size = Size.of(shown.reference.pixels)
        stages = [_warped(shown.image, stage, size, _SMALL) for stage in shown.stages]
        columns.append([_reduced(shown.image, _SMALL), *stages, _reduced(shown.reference, _SMALL)])
    labels = [
        "input",
        *(f"{ordinal} layer" for ordinal in _ORDINALS[: len(columns[0]) - 2]),
        "target",
    ]
    rows = [
        (label, list(map(Cell, row)))
        for label, row in zip(labels, zip(*columns, strict=True), strict=True)
    ]
    return draw_grid([Panel("PT layers trained under MSE", [], rows)])


def _cells(shown: Shown, side: int) -> dict[str, Cell]:
    """By their headings."""
    if shown.image is None:
        return {"input": _BLANK}
    source, reference = _reduced(shown.image, side), shown.reference
    cells = {"input": Cell(source)}
    if shown.matrix is None or shown.size is None:
        return cells | (
            {"result": _BLANK, "reference": Cell(_reduced(reference, side))} if reference else {}
        )

    own = Size.of(shown.image.pixels)
    to_cell = resize_matrix(own, Size.of(source))
    used = overlap(own, shown.size, shown.matrix)
    # A NaN after each pair of ends lifts the pen.
    paths = [np.insert(ends, 2, np.nan, axis=1).reshape(-1, 2) for ends in shown.lines]
    found = zip(paths or [np.vstack([used, used[:1]])], PALETTE, strict=False)
    outlines = [Outline(project(to_cell, path), colour) for path, colour in found]
    result = _warped(shown.image, shown.matrix, shown.size, side, shown.fill)
    cells = {"input": Cell(source, outlines, 0.01), "result": Cell(result)}
    if reference is None:
        return cells
    target = cv2.resize(_reduced(reference, side), Size.of(result), interpolation=cv2.INTER_AREA)
    result, target = (with_channels(np.atleast_3d(one), 3) for one in (result, target))
    y, x = np.indices(result.shape[:2]) * _SQUARES // max(result.shape[:2])
    checkerboard = np.where(((x + y) % 2 == 0)[..., None], result, target)
    residual = np.abs(with_channels(result - target, 1))
    return cells | {
        "reference": Cell(target),
        "checkerboard": Cell(checkerboard),
        "residual": Cell(residual),
    }


def _reduced(picture: Picture, side: int) -> np.ndarray:
    return _warped(picture, np.eye(3), Size.of(picture.pixels), side)


def _warped(
    picture: Picture, matrix: np.ndarray, size: Size, side: int, fill: Fill | None = None
) -> np.ndarray:
    """As a viewer would show it, no larger than `side`."""
    small = Size(*(max(round(length * min(side / max(size), 1)), 1) for length in size))
    pixels, to_small = picture.pixels, resize_matrix(size, small) @ matrix
    return replace(
        picture, pixels=warp_image(pixels, to_small, small, as_pixel(fill, pixels))
    ).shown()
