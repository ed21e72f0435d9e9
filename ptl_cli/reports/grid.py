"""The one grid drawer: titled panels of labelled rows and columns of images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ptl_cli.geometry.homography import Size
from ptl_cli.images.picture import Picture, to_depth, with_channels

INK = "#222222"
PALETTE = ("#e6194b", "#3cb44b", "#4363d8", "#f58231", "#b446d9", "#11a8b8", "#c9a800", "#f032a6")

_GAP, _EDGE, _LINE = 6, 16, 24
LONGEST_LABEL = 28
_SMOOTHING = 3  # outlines are drawn this much larger, then reduced


@dataclass(frozen=True)
class Outline:
    points: np.ndarray  # (n, 2) in the image's pixels; NaN breaks the line
    colour: str


@dataclass(frozen=True)
class Cell:
    pixels: np.ndarray  # (H, W, 1 or 3), in 0..1 or at an integer depth
    outlines: Sequence[Outline] = ()
    margin: float = 0  # room for outlines beyond the image, as a share of its size
    caption: str = ""


@dataclass(frozen=True)
class Panel:
    title: str
    columns: Sequence[tuple[str, str]]  # heading and colour
    rows: Sequence[tuple[str, Sequence[Cell]]]  # label and cells
    side: int = 112  # the longer one of each image, or about that if whole pixels allow


def draw_grid(panels: Sequence[Panel]) -> Picture:
    """The panels, one under another."""
    labels = [shortened(label) for panel in panels for label, _ in panel.rows]
    lines = "\n".join(labels).split("\n")
    label_width = round(max(map(_font().getlength, lines))) + 2 * _GAP
    drawn = [_draw_panel(panel, label_width) for panel in panels]
    width = max(image.width for image in drawn) + 2 * _EDGE
    sheet = Image.new("RGB", (width, sum(image.height + _EDGE for image in drawn) + _EDGE), "white")
    top = _EDGE
    for image in drawn:
        sheet.paste(image, (_EDGE, top))
        top += image.height + _EDGE
    return Picture(np.asarray(sheet))


def _draw_panel(panel: Panel, label_width: int) -> Image.Image:
    tiles = [[_captioned(cell, panel.side) for cell in cells] for _, cells in panel.rows]
    widths = [
        max(panel.side, *(tile.width for tile in column)) for column in zip(*tiles, strict=True)
    ]
    heights = [max(_LINE, *(tile.height for tile in row)) for row in tiles]
    lefts = np.cumsum([label_width, *(width + _GAP for width in widths)]).tolist()
    tops = np.cumsum(
        [_LINE * (1 + bool(panel.columns)), *(height + _GAP for height in heights)]
    ).tolist()

    title, title_font = "".join(map(_drawable, panel.title)), _font(bold=True)
    image = Image.new(
        "RGB", (max(lefts[-1], round(title_font.getlength(title))), tops[-1]), "white"
    )
    pen = ImageDraw.Draw(image)
    pen.text((0, 0), title, INK, title_font)
    for (heading, colour), left, width in zip(panel.columns, lefts, widths, strict=False):
        pen.text((left + width / 2, tops[0] - _GAP), heading, colour, title_font, anchor="ms")
    for (label, _), row, top, height in zip(panel.rows, tiles, tops, heights, strict=False):
        pen.text(
            (label_width - 2 * _GAP, top + height / 2),
            shortened(label),
            INK,
            _font(),
            anchor="rm",
            align="right",
        )
        for tile, left, width in zip(row, lefts, widths, strict=False):
            image.paste(tile, (left + (width - tile.width) // 2, top + (height - tile.height) // 2))
    return image


def _captioned(cell: Cell, side: int) -> Image.Image:
    image = _draw_cell(cell, side)
    if not cell.caption:
        return image
    text = shortened(cell.caption)
    width = max(image.width, *(round(_font().getlength(line)) for line in text.split("\n")))
    tile = Image.new("RGB", (width, image.height + 18 * (text.count("\n") + 1) + _GAP), "white")
    tile.paste(image, ((width - image.width) // 2, 0))
    ImageDraw.Draw(tile).text(
        (width / 2, image.height + 3), text, INK, _font(), "ma", align="center"
    )
    return tile


def _draw_cell(cell: Cell, side: int) -> Image.Image:
    own = Size.of(cell.pixels)
    scale = side / max(own)
    scale = round(scale) if scale >= 2 else scale
    size = Size(*(max(round(length * scale), 1) for length in own))
    image = Image.fromarray(with_channels(to_depth(cell.pixels, np.uint8), 3))
    image = image.resize(size, Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.LANCZOS)
    if not cell.outlines:
        return image

    margin = round(cell.margin * max(size))
    framed = Image.new("RGB", (size.width + 2 * margin, size.height + 2 * margin), "#ececec")
    framed.paste(image, (margin, margin))
    large = framed.resize(
        (framed.width * _SMOOTHING, framed.height * _SMOOTHING), Image.Resampling.NEAREST
    )
    pen = ImageDraw.Draw(large)
    for outline in cell.outlines:
        points = ((outline.points + 0.5) * scale + margin) * _SMOOTHING
        for segment in np.hstack([points[:-1], points[1:]]):
            if (np.abs(segment) < 10 * max(large.size)).all():  # false for NaN too
                pen.line(segment.tolist(), outline.colour, width=_SMOOTHING + 2)
    return large.reduce(_SMOOTHING)


def shortened(label: str) -> str:
    lines = ("".join(map(_drawable, line)) for line in label.split("\n"))
    return "\n".join(
        line if len(line) <= LONGEST_LABEL else f"…{line[1 - LONGEST_LABEL :]}" for line in lines
    )


@cache
def _drawable(letter: str) -> str:
    """A letter that the font lacks stands as its number, or all such names would look alike."""
    if not letter.isprintable():
        return "?"
    is_missing = bytes(_font().getmask(letter)) == bytes(_font().getmask("\U0010ffff"))
    return f"<{ord(letter):X}>" if is_missing else letter


@cache
def _font(bold: bool = False) -> ImageFont.FreeTypeFont:
    """The plots' font, found without the half second that importing matplotlib takes."""
    package = find_spec("matplotlib")
    assert package is not None
    fonts = Path(str(package.origin)).parent / "mpl-data" / "fonts" / "ttf"
    return ImageFont.truetype(fonts / ("DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"), 13)
