"""The one image reader: any file to upright pages, at their full depth."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image

from ptl_cli.errors import InputError
from ptl_cli.images import deep, jpeg, pdf_read
from ptl_cli.images.bands import BandLayout
from ptl_cli.images.formats import MOST_PIXELS, check_size, enable_heif, too_large
from ptl_cli.images.picture import Credits, Indexing, Picture, Stored, in_srgb

_HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"hevx", b"heim", b"heis", b"mif1", b"msf1")
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_INDEXED = ("1", "L", "P")
_IMAGE_MAGIC = (*_TIFF_MAGIC, b"\xff\xd8", b"\x89PNG", b"RIFF", b"GIF8", b"BM")
_SIDEWAYS = (5, 6, 7, 8)  # EXIF's orientations


def read_pages(path: Path, as_stored: bool = False) -> list[Picture]:
    """Every page or frame of a file. The content decides the format, not the name.

    `as_stored` gives a palette's indices, and not their colours.
    """
    with _named_errors(path):
        data = _bytes_of(path)
        if not data:
            raise InputError(f"{path}: the file is empty")
        if header := jpeg.bare_header(data):
            check_size(header.pixels, path)
            return [Picture(jpeg.decode(data), dpi=header.dpi, stored=Stored("JPEG", "RGB"))]
        if data[:4] in _TIFF_MAGIC:
            return _tiff_pages(data, path, as_stored)
        if _is_pdf(data):
            return pdf_read.render_pages(path, data)
        return list(_pages(data, path, as_stored))


def page_indices(path: Path) -> Sequence[int] | None:
    """List the pages of a PDF or TIFF for `read_page`. Return None for any other file."""
    if not path.is_file():  # a pipe can only be read once
        return None
    with _named_errors(path):
        start = _bytes_of(path, pdf_read.HEADER_BYTES)
        if start[:4] in _TIFF_MAGIC:
            import tifffile

            with tifffile.TiffFile(path) as file:
                return [page.index for page in _listed(file)]
        return range(pdf_read.count_pages(path)) if _is_pdf(start) else None


def is_pdf(path: Path) -> bool:
    return _is_pdf(_bytes_of(path, pdf_read.HEADER_BYTES))


def read_page(path: Path, index: int) -> tuple[Picture, pdf_read.PdfPage | None]:
    """Read one page of a PDF or TIFF, however long the file is. A PDF's is also described."""
    with _named_errors(path):
        if _bytes_of(path, 4) not in _TIFF_MAGIC:
            return pdf_read.read_page(path, index)
        import tifffile

        with tifffile.TiffFile(path) as file, path.open("rb") as again:
            page = file.pages[index].aspage()
            check_size(_tiff_pixels(page), path, "page")
            return _tiff_page(page, again, path, as_stored=False), None


def _bytes_of(path: Path, most: int = -1) -> bytes:
    try:
        with io.FileIO(path) as file:
            return file.read(most)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


@contextmanager
def _named_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Image.UnidentifiedImageError:
        raise InputError(f"{path}: not an image, or in a format that cannot be read") from None
    except Image.DecompressionBombError:
        most = min(2 * (Image.MAX_IMAGE_PIXELS or 0), MOST_PIXELS)  # a program may keep Pillow's
        raise too_large(path, most=most) from None
    except Exception as error:  # decoders raise nearly anything on a damaged file
        raise InputError(f"{path}: the file is damaged or cut short ({error})") from error


def _is_pdf(data: bytes) -> bool:
    """An image's own header comes first, since its comment may quote a PDF's."""
    start = data[: pdf_read.HEADER_BYTES]
    return b"%PDF-" in start and not start.startswith(_IMAGE_MAGIC)


def _pages(data: bytes, path: Path, as_stored: bool) -> Iterator[Picture]:
    if data[4:8] == b"ftyp" and data[8:12] in _HEIF_BRANDS and b"avif" not in data[:64]:
        enable_heif(path)
    with Image.open(io.BytesIO(data)) as file:
        # The other frames of these are previews, gain maps or layers: parts of the first.
        count = 1 if file.format in ("MPO", "PSD") else getattr(file, "n_frames", 1)
        check_size(count * file.width * file.height, path)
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


def _tiff_pages(data: bytes, path: Path, as_stored: bool) -> list[Picture]:
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        pages = _listed(file)
        check_size(sum(map(_tiff_pixels, pages)), path)
        return [_tiff_page(page, io.BytesIO(data), path, as_stored) for page in pages]


def _listed(file: Any) -> list[Any]:
    """Return the pages of a tifffile file, without its previews and masks."""
    pages = [page.aspage() for page in file.pages]
    # tifffile only logs a list of pages that breaks off, and its last link should be zero.
    file.filehandle.seek(file.pages.next_page_offset or file.filehandle.size)
    if not pages or file.filehandle.read(4) != bytes(4):
        raise OSError("pages are missing")
    return [page for page in pages if page.index == 0 or not (page.is_reduced or page.is_mask)]


def _tiff_pixels(page: Any) -> float:
    """Four bands count as one pixel, so that the limit also bounds a hyperspectral cube."""
    return float(page.imagewidth * page.imagelength * max(page.samplesperpixel / 4, 1))


def _tiff_page(page: Any, file: BinaryIO, path: Path, as_stored: bool) -> Picture:
    import tifffile

    if deep.is_deep_tiff(page):
        credits = _credits(page.tags.valueof("DateTime"), page.tags.valueof("Copyright"))
        return replace(_deep_tiff_page(page, as_stored), stored=Stored("TIFF", credits=credits))
    if page.samplesperpixel > 4 and page.photometric != tifffile.PHOTOMETRIC.SEPARATED:
        raise InputError(f"{path}: extra bands can only be read in a grey or RGB TIFF")
    shallow = Image.open(file)
    shallow.seek(page.index)
    picture = (_indexed if as_stored and shallow.mode in _INDEXED else _picture)(shallow)
    if picture.dpi and page.tags.valueof("Orientation") in _SIDEWAYS:  # Pillow turns only pixels
        return replace(picture, dpi=(picture.dpi[1], picture.dpi[0]))
    return picture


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
    orientation, tags = exif.get(ExifTags.Base.Orientation, 1), ExifTags.Base
    picture = _upright(pixels, orientation, profile, page.info.get("dpi"))
    credits = _credits(
        exif.get_ifd(ExifTags.IFD.Exif).get(tags.DateTimeOriginal) or exif.get(tags.DateTime),
        exif.get(tags.Copyright) or page.info.get("Copyright"),
    )
    kind = "JPEG" if page.format == "MPO" else page.format
    stored = Stored(kind, page.mode, orientation if orientation in range(9) else 1, credits)
    gamma = None if "srgb" in page.info else page.info.get("gamma")
    return replace(
        picture,
        duration=duration,
        loop=loop,
        gamma=gamma,
        focal_length=_focal_length(exif),
        stored=stored,
    )


def _credits(date: object, notice: object) -> Credits | None:
    date, notice = (one.strip("\0 ") if isinstance(one, str) else "" for one in (date, notice))
    with suppress(UnicodeError):  # Pillow reads EXIF as Latin-1, but cameras write UTF-8
        notice = notice.encode("latin-1").decode()
    return Credits(date or None, notice or None) if date or notice else None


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
    if orientation in _SIDEWAYS:
        pixels, dpi = pixels.swapaxes(0, 1), dpi and (dpi[1], dpi[0])
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if profile and profile[16:20] != (b"GRAY" if pixels.shape[2] < 3 else b"RGB "):
        profile = None  # it describes other channels than these
    return Picture(np.ascontiguousarray(pixels), profile, dpi)
