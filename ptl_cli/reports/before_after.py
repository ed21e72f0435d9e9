"""A few images before and after distortion, with their labels."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import ImageColor

from ptl_cli.annotations.marks import Mark
from ptl_cli.geometry.shapes import box_corners
from ptl_cli.images.picture import Picture, with_channels
from ptl_cli.reports.grid import PALETTE, Cell, Outline, Panel, draw_grid

_SMALL_SIDE, _LARGE_SIDE = 112, 240
_DIAMOND = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]]) * 0.012  # of the longer side
_TINTS = np.array([ImageColor.getrgb(colour) for colour in PALETTE], np.float32) / 255


class Shown(NamedTuple):
    picture: Picture
    marks: Sequence[Mark] = ()
    masks: Sequence[Picture] = ()
    name: str = ""


def draw_before_after(pairs: Sequence[tuple[Shown, Shown]], title: str) -> Picture:
    before, after = zip(*pairs, strict=True)
    is_small = max(max(one.picture.pixels.shape) for one in after) <= _SMALL_SIDE
    rows = [("before", list(map(_cell, before))), ("after", list(map(_cell, after)))]
    return draw_grid([Panel(title, [], rows, _SMALL_SIDE if is_small else _LARGE_SIDE)])


def _cell(shown: Shown) -> Cell:
    pixels = with_channels(shown.picture.shown(), 3)
    labels = np.zeros(pixels.shape[:2], np.int64)
    for number, mask in enumerate(shown.masks):  # where several overlap, the first one shows
        values = np.nan_to_num(mask.pixels[..., :3]).astype(np.int64)
        own = values @ np.array([1, 3, 7][: values.shape[2]])
        labels = np.where((labels == 0) & (own != 0), own % 7 + number + 1, labels)
    pixels = np.where(labels[..., None] != 0, (pixels + _TINTS[labels % 7]) / 2, pixels)
    outlines = [one for mark in shown.marks for one in _outlines(mark, max(pixels.shape))]
    return Cell(pixels, outlines, caption=shown.name)


def _outlines(mark: Mark, side: int) -> list[Outline]:
    shapes = [*mark.polygons, *([] if mark.box is None else [box_corners(mark.box)])]
    if mark.keypoints is not None:
        shapes += [row[:2] + _DIAMOND * side for row in mark.keypoints if row[2] > 0]
    if mark.bitmap:
        shapes += mark.bitmap.outlines()
    lines = [*mark.lines, *(np.vstack([shape, shape[:1]]) for shape in shapes)]
    colour = PALETTE[zlib.crc32(str(mark.category).encode()) % len(PALETTE)]
    return [Outline(line - 0.5, colour) for line in lines]
