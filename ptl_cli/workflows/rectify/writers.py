"""How results become a file in each format, with as little encoding as will do.

A writer compresses each page on a worker, and then joins these pieces in order.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size, frame_corners, pixels_from_unit, project
from ptl_cli.images import metadata, pdf_images, tiff
from ptl_cli.images.formats import FORMATS, format_of
from ptl_cli.images.pdf_images import PdfImage
from ptl_cli.images.pdf_read import paper_points
from ptl_cli.images.picture import Credits, Indexing, Picture, has_alpha
from ptl_cli.images.write import encode_pages, fitted
from ptl_cli.rectification.finishing import drawn
from ptl_cli.rectification.result import Rectified
from ptl_cli.workflows.rectify.pages import Page
from ptl_cli.workflows.rectify.request import Recipe

if TYPE_CHECKING:
    from ptl_cli.images.pdf_write import Placement, Sheet

_LOSSY_SUFFIXES = {suffix for suffix, kind in FORMATS.items() if kind.is_lossy}
_LOSSY_SOURCES = ("JPEG", "WEBP", "AVIF", "HEIF", "JPEG2000")


class Encoder:
    """Makes a piece of each result. This one gives its pixels, as an `.npz` needs them."""

    is_pdf = False

    def __init__(self, path: Path, recipe: Recipe) -> None:
        self._path, self._recipe = path, recipe

    def piece(self, page: Page, picture: Picture, result: Rectified, is_new: bool) -> Any:
        """Prepare one result. `is_new` says that the user's flags call for new pixels or data."""
        return self._drawn(result, picture, is_new).pixels

    def unread_piece(self, page: Page) -> Any | None:
        """Copy a page without decoding it, if the formats allow."""
        return None

    def needs_new_data(self, picture: Picture) -> bool:
        """Whether `--clean` or `--quality` changes this picture. A black and white one is final."""
        is_recoded = self._recipe.quality and self._path.suffix.lower() in _LOSSY_SUFFIXES
        return bool(is_recoded or self._recipe.clean) and not is_bilevel(picture)

    def _credits(self, picture: Picture) -> Credits | None:
        return picture.stored.credits if self._recipe.keep_metadata else None

    def _drawn(self, result: Rectified, picture: Picture, is_new: bool) -> Picture:
        """Draw the result. If it is black and white, it gets the `indexing` that says so."""
        clean = self._recipe.clean if is_new and not is_bilevel(picture) else None
        new = drawn(result, picture, clean)
        if not (is_bilevel(picture) or clean == "black-white") or has_alpha(new.pixels):
            return new
        pixels = cv2.threshold(new.pixels, 127, 255, cv2.THRESH_BINARY)[1]
        return replace(new, pixels=pixels[..., None], indexing=Indexing("1", None, None))


def is_bilevel(picture: Picture) -> bool:
    return picture.stored.mode == "1" and not has_alpha(picture.pixels)


class Writer(Encoder, ABC):
    @abstractmethod
    def blocks(self, pieces: Iterable[Any]) -> Iterator[bytes]:
        """Yield the bytes of the file that holds these pieces."""


def writer_for(path: Path, recipe: Recipe) -> Writer:
    writers: dict[str, type[Writer]] = {"PDF": PdfWriter, "TIFF": TiffWriter}
    return writers.get(format_of(path).name, ImageWriter)(path, recipe)


class PdfWriter(Writer):
    is_pdf = True

    def piece(self, page: Page, picture: Picture, result: Rectified, is_new: bool) -> "Sheet":
        from ptl_cli.images.pdf_write import Placement, Sheet

        origin = (page.path, page.number - 1) if page.pdf else None
        credits = self._credits(picture)
        if page.pdf and self.stays_a_page(result, is_new):
            return Sheet(_placement(result), origin=origin)
        # What is cropped away from a photo must not stay hidden in the file.
        is_whole = result.was_straight or (result.is_only_turned and result.method == "lines")
        if is_whole and not is_new and (image := self._as_stored(page, picture)):
            return Sheet(_placement(result), image, credits=credits)
        new = fitted(self._drawn(result, picture, is_new), FORMATS[".pdf"])
        if new.indexing:
            image = pdf_images.as_fax(new.pixels)
        else:
            image = pdf_images.as_jpeg(new, self._recipe.quality)
        return Sheet(Placement(paper_points(image.size, new.dpi)), image, origin, credits)

    def blocks(self, pieces: Iterable["Sheet"]) -> Iterator[bytes]:
        from ptl_cli.images.pdf_write import pdf_blocks

        return pdf_blocks(pieces, self._recipe.keep_metadata)

    def unread_piece(self, page: Page) -> "Sheet | None":
        from ptl_cli.images.pdf_write import Sheet

        return Sheet(origin=(page.path, page.number - 1)) if page.is_in_pdf else None

    @staticmethod
    def stays_a_page(result: Rectified, is_new: bool) -> bool:
        return result.is_affine and not is_new

    def _as_stored(self, page: Page, picture: Picture) -> PdfImage | None:
        """Compress the input without loss, unless that would only make a lossy one larger."""
        kind = picture.stored.format
        if kind in ("JPEG", "PNG") and page.total == 1 and page.path.is_file():
            is_packed_better = kind == "PNG" and is_bilevel(picture)
            if not is_packed_better and (
                image := pdf_images.as_stored(page.path.read_bytes(), picture)
            ):
                return image
        if is_bilevel(picture):
            return pdf_images.as_fax(picture.pixels)
        if kind in _LOSSY_SOURCES and not picture.is_lossless:
            return None
        holds = FORMATS[".pdf"]._replace(deep=True, profile=True)
        return pdf_images.as_lossless(fitted(picture, holds))


def _placement(result: Rectified) -> "Placement":
    from ptl_cli.images.pdf_write import Placement

    assert result.input_size is not None
    matrix, size = result.placement
    to_unit = np.linalg.inv(pixels_from_unit(size))
    left, top, window = result.window or (0, 0, size)
    return Placement(
        paper_points(size, result.dpi),
        to_unit @ matrix @ pixels_from_unit(result.input_size),
        project(to_unit, frame_corners(window) + np.array([left, top])),
        result.fill if isinstance(result.fill, tuple) else None,
    )


class TiffWriter(Writer):
    def piece(self, page: Page, picture: Picture, result: Rectified, is_new: bool) -> tiff.TiffPage:
        stored = self.unread_piece(page) if result.was_straight and not is_new else None
        if stored is None:
            new = self._drawn(result, picture, is_new)
            if new.indexing:
                stored = tiff.bilevel_page(new.pixels, new.dpi)
            else:
                stored = tiff.stored_page(encode_pages(self._path, [new]))
        assert stored is not None
        return stored.with_credits(self._credits(picture))

    def blocks(self, pieces: Iterable[tiff.TiffPage]) -> Iterator[bytes]:
        return tiff.joined(pieces)

    def unread_piece(self, page: Page) -> tiff.TiffPage | None:
        if page.index_in_file is None or page.is_in_pdf:
            return None
        return tiff.stored_page(page.path, page.index_in_file, self._recipe.keep_metadata)


class _Frame(NamedTuple):
    picture: Picture
    copy_of: Page | None  # the page, if nothing about it has changed


class ImageWriter(Writer):
    """For the formats that hold one picture, or the frames of an animation."""

    def piece(self, page: Page, picture: Picture, result: Rectified, is_new: bool) -> _Frame:
        is_same = result.was_straight and not is_new
        return _Frame(self._drawn(result, picture, is_new), page if is_same else None)

    def blocks(self, pieces: Iterable[_Frame]) -> Iterator[bytes]:
        frames = list(pieces)
        first, page = frames[0]
        credits, kind = self._credits(first), format_of(self._path).name
        is_copy = first.stored.format == kind and all(frame.copy_of for frame in frames)
        if page and is_copy and page.path.is_file():
            dpi = first.dpi if kind == "JPEG" else None  # which may be stated only in its EXIF
            dpi = (dpi[1], dpi[0]) if dpi and first.stored.orientation > 4 else dpi
            exif = metadata.exif_block(credits, first.stored.orientation, dpi)
            if data := metadata.with_only(exif, page.path.read_bytes(), kind):
                yield data
                return
        yield encode_pages(self._path, _of_one_size(frames), self._recipe.quality, credits)


def _of_one_size(frames: list[_Frame]) -> list[Picture]:
    """A frame that failed stays in its animation, stretched to the size of the others."""
    size = next((Size.of(one.picture.pixels) for one in frames if not one.copy_of), None)
    return [
        replace(picture, pixels=np.atleast_3d(cv2.resize(picture.pixels, size)))
        if size and copy_of and picture.duration is not None
        else picture
        for picture, copy_of in frames
    ]
