"""Masks: images whose pixels are labels, so that none may be blended or recoloured."""

from dataclasses import replace
from pathlib import Path

from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.shapes import Move
from ptl_cli.geometry.warp import warp_mask
from ptl_cli.images.picture import Picture
from ptl_cli.images.read import read_pages


def read_mask(path: Path, size: Size) -> list[Picture]:
    pages = read_pages(path, as_stored=True)
    for page in pages:
        if (own := Size.of(page.pixels)) != size:
            sizes = f"is {own.width} x {own.height} px, but its image {size.width} x {size.height}"
            raise InputError(f"the mask {path} {sizes} when upright")
    return pages


def moved_mask(pages: list[Picture], move: Move, fill: int) -> list[Picture]:
    return [
        replace(page, pixels=warp_mask(page.pixels, move.matrix, move.target, fill))
        for page in pages
    ]
