"""Masks: images or NumPy arrays whose pixels are labels, so that none may be blended."""

import io
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ptl_cli.annotations.interface import Copy, Format, Labels, SourceImage, explained, read_bytes
from ptl_cli.annotations.marks import Mark
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.shapes import Move
from ptl_cli.images.colours import FillMode
from ptl_cli.images.formats import format_of, is_image_name
from ptl_cli.images.picture import Picture
from ptl_cli.images.read import read_pages
from ptl_cli.images.warp import warp_mask
from ptl_cli.images.write import encode_pages

TITLE = "masks"
_LOSSY = ("JPEG", "AVIF", "HEIF")
_JUDGED_SIDE = 512  # pixels of a mask that are looked at, along each side
_FEW_VALUES = 16
_JPEG_NOISE = 24


class MaskLabels(Labels):
    def __init__(self, fill: int, mode: FillMode | None, path: Path, image: SourceImage) -> None:
        self._fill, self._mode = fill, mode
        self._array = _read_array(path) if is_array_name(path.name) else None
        self._pages = (
            read_mask(path) if self._array is None else [Picture(np.atleast_3d(self._array))]
        )
        size = Size.of(self._pages[0].pixels)
        if any(Size.of(page.pixels) != size for page in self._pages):
            raise InputError(f"the pages of the mask {path} differ in size")
        super().__init__(path, image, [Mark(None, np.array([0, 0, *size]))], size)
        self.marks = []  # the one above only showed which frame the mask covers

    def encode(self, marks: list[Mark | None], move: Move, copy: Copy, name: str) -> bytes:
        pages = [self._warped(page, move) for page in self._pages]
        if self._array is None:
            # A lossy codec would invent labels. Readers go by the content, so the name can stay.
            return encode_pages(f"{name}.png" if is_lossy(name) else name, pages)
        buffer = io.BytesIO()
        np.save(buffer, pages[0].pixels.reshape(*move.target[::-1], *self._array.shape[2:]))
        return buffer.getvalue()

    def shown(self) -> list[Mark | Picture]:
        return [self._warped(self._pages[0], self.upright_from_labels)]

    def _warped(self, page: Picture, move: Move) -> Picture:
        is_one_bit = page.pixels.dtype == bool or (page.indexing and page.indexing.mode == "1")
        fill = 0 if is_one_bit else np.array(self._fill).astype(page.pixels.dtype)
        return replace(
            page, pixels=warp_mask(page.pixels, move.matrix, move.target, fill, self._mode)
        )


def format_for(fill: int, mode: FillMode | None) -> Format:
    return Format(TITLE, partial(MaskLabels, fill, mode))


def is_array_name(name: str) -> bool:
    return name[-4:].lower() == ".npy"


def is_lossy(name: str) -> bool:
    return is_image_name(name) and format_of(name).name in _LOSSY


def read_mask(path: Path) -> list[Picture]:
    if is_array_name(path.name):
        return [Picture(np.atleast_3d(_read_array(path)))]
    return read_pages(path, as_stored=True)


def looks_like_mask(pixels: np.ndarray, name: str) -> bool:
    """Whether an image has only a few values, or flat regions with sharp borders between them."""
    if is_array_name(name):
        return True
    down, across = (-(-side // _JUDGED_SIDE) for side in pixels.shape[:2])
    pixels = pixels[::down, ::across, :3]
    values = pixels @ 257.0 ** np.arange(pixels.shape[2])  # one number for each colour
    counts = np.sort(np.unique(values, return_counts=True)[1])
    if is_lossy(name):  # whose noise surrounds every border
        is_black_or_white = (pixels < _JPEG_NOISE) | (pixels > 255 - _JPEG_NOISE)
        return bool(is_black_or_white.mean() > 0.97 or counts[-4:].sum() > 0.85 * values.size)
    if len(counts) <= _FEW_VALUES:
        return True
    # In a photo on a plain background, a pixel that differs from one neighbour differs from both.
    changes = values[:, 1:] != values[:, :-1]
    lone = np.count_nonzero(changes[:, 1:] & changes[:, :-1])
    return bool(changes.sum() < 0.3 * changes.size and lone < 0.3 * changes.sum())


def _read_array(path: Path) -> np.ndarray:
    with explained(f"{path}: not an array of numbers"):
        array = np.lib.format.read_array(io.BytesIO(read_bytes(path)), allow_pickle=False)
        if array.ndim not in (2, 3) or array.dtype.kind not in "biuf" or not array.size:
            raise ValueError("a mask is (height, width) or (height, width, channels)")
    return array
