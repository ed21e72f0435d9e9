"""The one image writer. It keeps all that the format can hold, and no EXIF data unless asked."""

import io
import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.images import jpeg, metadata, pdf_images, png
from ptl_cli.images.bands import ALPHA, UNSPECIFIED, BandLayout
from ptl_cli.images.formats import Format, enable_heif, format_of
from ptl_cli.images.pdf_read import paper_points
from ptl_cli.images.picture import (
    Credits,
    Picture,
    has_alpha,
    over_background,
    to_depth,
    to_unit,
    with_channels,
)
from ptl_cli.results.files import Name, write_file
from ptl_cli.results.output_file import OutputImage

_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": jpeg.QUALITY},
    "PNG": {"compress_level": 2},
    "WEBP": {"quality": 95},
    "AVIF": {"quality": 90},
    "HEIF": {"quality": 90},
    "GIF": {"disposal": 2},
}


def write_pages(path: Path, pages: Sequence[Picture]) -> None:
    write_file(path, encode_pages(path, pages))


class OutputFigure(OutputImage):
    """The name of a picture that a command draws, such as a report."""

    def __init__(
        self, given: Path | None, overwrite: bool, inputs: Iterable[Name] = (), default: str = ""
    ) -> None:
        format_of(given or default)
        super().__init__(given, overwrite, inputs, default)

    def draw(self, figure: Picture) -> Path:
        return self.write(encode_pages(self.path, [figure]))


def encode_pages(
    path: Path | str,
    pages: Sequence[Picture],
    quality: int | None = None,
    credits: Credits | None = None,
) -> bytes:
    """Return the bytes of a file named `path`. `quality`, from 1 to 100, is for lossy formats."""
    kind = format_of(path)
    if len(pages) > 1 and not _holds(kind, pages):
        raise InputError(f"{path}: {kind.name} cannot hold these {len(pages)} pages; write a .tif")
    if kind.name == "HEIF":
        enable_heif(path)
    pages, exif = [fitted(page, kind) for page in pages], metadata.exif_block(credits)
    try:
        data = _encoded(pages, kind, quality, exif)
        return (exif and metadata.with_only(exif, data, kind.name)) or data
    except (OSError, ValueError, cv2.error) as error:
        raise InputError(
            f"{path}: cannot be written as {kind.name} ({error}); write a .tif"
        ) from error


def _encoded(pages: Sequence[Picture], kind: Format, quality: int | None, exif: bytes) -> bytes:
    if kind.name == "PDF":
        return _encode_pdf(pages, quality)
    if kind.name == "TIFF" and not pages[0].indexing:
        return _encode_tiff(pages)
    if kind.name == "JPEG" and not pages[0].profile:
        return jpeg.encode(pages[0], quality)
    if kind.name == "PNG" and _is_plain_png(pages):
        return png.encode(pages[0])
    if pages[0].pixels.dtype != np.uint8:  # which Pillow cannot write in colour
        return cv2.imencode(".pnm", pages[0].pixels[..., ::-1])[1].tobytes()
    data = _encode_with_pillow(pages, kind, quality, exif)
    return png.with_gamma(data, pages[0].gamma) if kind.name == "PNG" else data


def _encode_pdf(pages: Sequence[Picture], quality: int | None) -> bytes:
    from ptl_cli.images.pdf_write import Placement, Sheet, pdf_blocks

    sizes = (paper_points(Size.of(page.pixels), page.dpi) for page in pages)
    images = (pdf_images.as_jpeg(page, quality) for page in pages)
    return b"".join(pdf_blocks(map(Sheet, map(Placement, sizes), images)))


def _holds(kind: Format, pages: Sequence[Picture]) -> bool:
    if kind.name in ("TIFF", "PDF", "HEIF"):
        return True
    # The others hold animations: frames of one size, where equal neighbours become a longer one.
    if pages[0].duration is None and any(
        np.array_equal(a.pixels, b.pixels) for a, b in pairwise(pages)
    ):
        return False
    return kind.pages and all(
        page.pixels.shape[:2] == pages[0].pixels.shape[:2] and page.pixels.dtype == np.uint8
        for page in pages
    )


def _is_plain_png(pages: Sequence[Picture]) -> bool:
    """Only Pillow writes animations, palettes, and 8-bit grey with alpha."""
    pixels = pages[0].pixels
    is_grey_with_alpha = pixels.shape[2] == 2 and pixels.dtype == np.uint8
    return len(pages) == 1 and not pages[0].indexing and not is_grey_with_alpha


def fitted(page: Picture, kind: Format) -> Picture:
    """Reduce the page to the depth, alpha and colours that the format can hold."""
    if kind.name == "TIFF":
        return page
    if page.band_layout:
        loss = (
            "%s cannot hold the extra bands of a TIFF, so they are left out; write a .tif instead"
        )
        logging.getLogger(__name__).warning(loss, kind.name)
    page = page if kind.profile else page.without_profile()
    pixels = page.pixels
    depth = np.uint16 if kind.deep and pixels.dtype != np.uint8 else np.uint8
    if has_alpha(pixels) and (not kind.alpha or kind.name == "GIF"):
        unit = to_unit(pixels)
        pixels = over_background(unit[..., :-1], unit[..., -1:])
        if kind.alpha:  # a GIF's is all or nothing
            pixels = np.dstack([with_channels(pixels, 3), unit[..., -1] > 0])
    pixels = to_depth(pixels, depth)
    return page if pixels is page.pixels else replace(page, pixels=pixels)


def _encode_with_pillow(
    pages: Sequence[Picture], kind: Format, quality: int | None, exif: bytes
) -> bytes:
    first, *others = map(_as_pillow, pages)
    if others and any(has_alpha(page.pixels) for page in pages):  # the first decides for all
        first = first.convert("RGBA")
    options = {**_OPTIONS.get(kind.name, {}), "icc_profile": pages[0].profile}
    if pages[0].dpi:
        options["dpi"] = pages[0].dpi
    if exif and kind.name in ("HEIF", "AVIF"):  # to which it cannot be added afterwards
        options["exif"] = b"Exif\0\0" + exif
    if quality and kind.is_lossy:
        options["quality"] = quality
    elif pages[0].is_lossless and kind.name == "WEBP":
        options |= {"lossless": True, "quality": 50}
    if pages[0].indexing:  # a short palette would otherwise cut the indices short, or reorder them
        options |= {"bits": 8} if pages[0].indexing.palette else {}
        options["optimize"] = False
    if others:
        options |= {"save_all": True, "append_images": others}
        if pages[0].loop is not None or kind.name != "GIF":  # where none means once
            options["loop"] = 1 if pages[0].loop is None else pages[0].loop
        options["duration"] = [round(page.duration or 100) for page in pages]
    buffer = io.BytesIO()
    first.save(buffer, kind.name, **options)
    return buffer.getvalue()


def _as_pillow(page: Picture) -> Image.Image:
    if page.indexing is None:
        return Image.fromarray(_squeezed(page.pixels))
    mode, palette, transparency = page.indexing
    image = Image.fromarray(page.pixels[..., 0].astype(bool if mode == "1" else np.uint8))
    if palette:
        image.putpalette(palette)
    if transparency is not None:
        image.info["transparency"] = transparency
    return image


def _encode_tiff(pages: Sequence[Picture]) -> bytes:
    import tifffile

    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as file:
        for page in pages:
            samples, layout = _tiff_samples(page)
            extras = range(layout.colours, layout.total)
            planes = "separate" if layout.is_planar else "contig"
            file.write(
                np.moveaxis(samples, 2, 0) if layout.is_planar else _squeezed(samples),
                photometric="minisblack" if layout.colours == 1 else "rgb",
                planarconfig=planes if layout.total > 1 else None,
                extrasamples=[ALPHA if band == layout.alpha else UNSPECIFIED for band in extras],
                compression="zlib",
                compressionargs={"level": 2},
                iccprofile=page.profile,
                resolution=page.dpi,
                metadata=None,
            )
    return buffer.getvalue()


def _tiff_samples(page: Picture) -> tuple[np.ndarray, BandLayout]:
    """All of a page's bands, as (H, W, bands), and what each of them is."""
    pixels, layout = page.pixels, page.band_layout
    if layout is None:
        total = pixels.shape[2]
        alpha = total - 1 if has_alpha(pixels) else None
        return pixels, BandLayout(alpha or total, total, alpha)
    return pixels if page.extra_bands is None else layout.joined(pixels, page.extra_bands), layout


def _squeezed(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels
