"""Masks: images whose pixels are labels, so that none may be blended or recoloured."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.shapes import Move
from ptl_cli.images.formats import format_of
from ptl_cli.images.picture import Picture
from ptl_cli.images.read import read_pages
from ptl_cli.images.warp import warp_mask

_JPEG_NOISE, _MOST_VALUES = 24, 100


def read_mask(path: Path, size: Size) -> list[Picture]:
    pages = read_pages(path, as_stored=True)
    for page in pages:
        if (own := Size.of(page.pixels)) != size:
            sizes = f"is {own.width} x {own.height} px, but its image {size.width} x {size.height}"
            raise InputError(f"the mask {path} {sizes} when upright")
    return pages


def looks_like_mask(path: Path) -> bool:
    """Flat regions of a few values; or, after JPEG, nearly black and white."""
    try:
        pixels = read_pages(path, as_stored=True)[0].pixels
    except InputError:
        return False
    if format_of(path).name == "JPEG":
        return bool(((pixels < _JPEG_NOISE) | (pixels > 255 - _JPEG_NOISE)).mean() > 0.97)
    is_flat = pixels.shape[1] > 1 and (pixels[:, 1:] == pixels[:, :-1]).mean() > 0.8
    return bool(is_flat and len(np.unique(pixels[::4, ::4, 0])) <= _MOST_VALUES)


def moved_mask(pages: list[Picture], move: Move, fill: int) -> list[Picture]:
    if pages[0].indexing and pages[0].indexing.mode == "1":
        fill = 0  # it cannot hold an ignore index
    warped = (warp_mask(page.pixels, move.matrix, move.target, fill) for page in pages)
    return [replace(page, pixels=own) for page, own in zip(pages, warped, strict=True)]
