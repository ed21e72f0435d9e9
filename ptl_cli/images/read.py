"""The one image reader: any file to upright pages, at their full depth."""

import io
import re
import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from ptl_cli.errors import InputError
from ptl_cli.images import deep, jpeg
from ptl_cli.images.bands import BandLayout
from ptl_cli.images.formats import MOST_PIXELS, enable_heif, import_extra
from ptl_cli.images.picture import Indexing, Picture, in_srgb

PDF_DPI = 200

_HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"hevx", b"heim", b"heis", b"mif1", b"msf1")
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_INDEXED = ("1", "L", "P")
_pdfium_lock = threading.Lock()  # the library is not thread-safe


def read_pages(path: Path, as_stored: bool = False) -> list[Picture]:
    """Every page or frame of a file. The content decides the format, not the name.

    `as_stored` gives a palette's indices, and not their colours.
    """
    try:
        with io.FileIO(path) as file:
            data = file.readall()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if not data:
        raise InputError(f"{path}: the file is empty")
    try:
        if header := jpeg.bare_header(data):
            _check_size(header.pixels, path)
            return [Picture(jpeg.decode(data), dpi=header.dpi)]
        if data[:4] == b"%PDF":
            return list(_pdf_pages(data, path))
        return list((_tiff_pages if data[:4] in _TIFF_MAGIC else _pages)(data, path, as_stored))
    except InputError:
        raise
    except Image.UnidentifiedImageError:
        raise InputError(f"{path}: not an image, or in a format that cannot be read") from None
    except Image.DecompressionBombError:
        most = min(2 * (Image.MAX_IMAGE_PIXELS or 0), MOST_PIXELS)  # a program may keep Pillow's
        raise _too_large(path, most) from None
    except Exception as error:  # decoders raise nearly anything on a damaged file
        raise InputError(f"{path}: the file is damaged or cut short ({error})") from error


def _pages(data: bytes, path: Path, as_stored: bool) -> Iterator[Picture]:
    if data[4:8] == b"ftyp" and data[8:12] in _HEIF_BRANDS and b"avif" not in data[:64]:
        enable_heif(path)
    with Image.open(io.BytesIO(data)) as file:
        # The other frames of these are previews, gain maps or layers: parts of the first.
        count = 1 if file.format in ("MPO", "PSD") else getattr(file, "n_frames", 1)
        _check_size(count * file.width * file.height, path)
        # An APNG may start with a still, for viewers that play no animation.
        for number in range(bool(file.info.get("default_image")), count):
            file.seek(number)
            if file.format in ("JPEG", "MPO") and file.mode != "CMYK":
                yield _picture(file, jpeg.decode(data, is_grey=file.mode == "L"))
            elif as_stored and file.mode in _INDEXED:
                yield _indexed(file)
            else:
                picture = _picture(file, deep.deep_colour(file, data) if count == 1 else None)
                is_lossless = file.format == "WEBP" and (as_stored or _is_lossless_webp(data))
                yield replace(picture, is_lossless=is_lossless)


def _is_lossless_webp(data: bytes) -> bool:
    first_image = re.search(b"VP8[ L]", data)
    return first_image is not None and first_image[0] == b"VP8L"


def _indexed(page: Image.Image) -> Picture:
    page.load()
    indexing = Indexing(page.mode, page.getpalette(), page.info.get("transparency"))
    return replace(_picture(page, np.asarray(page).astype(np.uint8)), indexing=indexing)


def _tiff_pages(data: bytes, path: Path, as_stored: bool) -> Iterator[Picture]:
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        pages = [page.aspage() for page in file.pages]
        # tifffile only logs a list of pages that breaks off, and its last link should be zero.
        link = file.pages.next_page_offset or len(data)
        if not pages or data[link : link + 4] != bytes(4):
            raise OSError("pages are missing")
        pages = [page for page in pages if page.index == 0 or not (page.is_reduced or page.is_mask)]
        # Four bands count as one pixel, so that the limit also bounds a hyperspectral cube.
        sizes = (
            page.imagewidth * page.imagelength * max(page.samplesperpixel / 4, 1) for page in pages
        )
        _check_size(sum(sizes), path)
        for page in pages:
            if deep.is_deep_tiff(page):
                yield _deep_tiff_page(page, as_stored)
            elif page.samplesperpixel > 4 and page.photometric != tifffile.PHOTOMETRIC.SEPARATED:
                raise InputError(f"{path}: extra bands can only be read in a grey or RGB TIFF")
            else:
                shallow = Image.open(io.BytesIO(data))
                shallow.seek(page.index)
                yield (_indexed if as_stored and shallow.mode in _INDEXED else _picture)(shallow)


def _deep_tiff_page(page: Any, as_stored: bool) -> Picture:
    dpi = page.get_resolution("inch") if page.resolutionunit > 1 else None
    samples, layout = deep.deep_tiff(page), BandLayout.of(page)
    upright = partial(
        _upright, orientation=page.tags.valueof("Orientation", 1), profile=page.iccprofile, dpi=dpi
    )
    if not layout.extra:
        return upright(samples)
    if as_stored:
        return replace(upright(samples), band_layout=layout)
    extra_bands = upright(samples[..., layout.extra]).pixels
    return replace(upright(samples[..., layout.shown]), extra_bands=extra_bands, band_layout=layout)


def _picture(page: Image.Image, pixels: np.ndarray | None = None) -> Picture:
    """Pillow's current frame, with `pixels` in place of its own if given."""
    profile, opaque = page.info.get("icc_profile") or None, page
    if pixels is None:
        page.load()  # which turns a TIFF upright, and clears its tag
        if page.mode == "CMYK" and profile:
            opaque, profile = in_srgb(page, profile), None
        pixels = _pixels(opaque)
    exif, duration, loop = page.getexif(), page.info.get("duration"), page.info.get("loop")
    picture = _upright(
        pixels, exif.get(ExifTags.Base.Orientation, 1), profile, page.info.get("dpi")
    )
    gamma = None if "srgb" in page.info else page.info.get("gamma")
    return replace(
        picture, duration=duration, loop=loop, gamma=gamma, focal_length=_focal_length(exif)
    )


def _focal_length(exif: Image.Exif) -> float | None:
    stated = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
    return float(stated) if isinstance(stated, int) and stated > 0 else None


def _pixels(page: Image.Image) -> np.ndarray:
    if page.mode.startswith(("I", "F")):
        values = deep.narrowed(np.asarray(page))
        if (key := page.info.get("transparency")) is not None:
            return np.dstack([values, (values != key) * np.uint16(65535)])
        return values
    mode = "L" if page.mode in ("1", "L", "LA", "La") else "RGB"
    mode += "A" if page.has_transparency_data else ""
    return np.asarray(page if page.mode == mode else page.convert(mode))


def _upright(
    pixels: np.ndarray, orientation: int, profile: bytes | None, dpi: tuple[float, float] | None
) -> Picture:
    pixels = pixels.reshape(*pixels.shape[:2], -1)
    dpi = (float(dpi[0]), float(dpi[1])) if dpi and min(dpi) > 1 else None
    if orientation in (5, 6, 7, 8):
        pixels, dpi = pixels.swapaxes(0, 1), dpi and (dpi[1], dpi[0])
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if profile and profile[16:20] != (b"GRAY" if pixels.shape[2] < 3 else b"RGB "):
        profile = None  # it describes other channels than these
    return Picture(np.ascontiguousarray(pixels), profile, dpi)


def _pdf_pages(data: bytes, path: Path) -> Iterator[Picture]:
    pdfium, scale = import_extra("pypdfium2", "PDF", path), PDF_DPI / 72
    with _pdfium_lock, pdfium.PdfDocument(data) as document:
        document.init_forms()  # or what was typed into a form would be missing
        sizes = [document.get_page_size(number) for number in range(len(document))]
        _check_size(sum(width * height for width, height in sizes) * scale**2, path)
        for page in document:
            yield Picture(
                np.array(page.render(scale).to_pil().convert("RGB")), dpi=(PDF_DPI, PDF_DPI)
            )


def _check_size(pixels: float, path: Path) -> None:
    if pixels > MOST_PIXELS:
        raise _too_large(path)


def _too_large(path: Path, most: int = MOST_PIXELS) -> InputError:
    return InputError(f"{path}: over the limit of {most // 10**6} megapixels a file")
