"""Reading a PDF's pages as pictures, and finding out what else they hold."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.images.formats import check_size, import_extra
from ptl_cli.images.picture import Picture, Stored

PDF_DPI = 200  # of a page that has no resolution of its own, and of coordinates on any page
POINTS_IN_AN_INCH = 72
HEADER_BYTES = 1024  # viewers accept this much before "%PDF", such as a mail header
_SCANNED_SHARE = 0.5  # of a page that images must cover for it to count as a scan
_MOST_DPI_OF_AN_INSET = 600
_INSET = 0.02  # pixels. PDFium stretches an image over any pixel that its rounding errors touch
_pdfium_lock = threading.Lock()  # the library is not thread-safe


class PdfPage(NamedTuple):
    """What a picture of a PDF's page does not show."""

    frame: Size  # the page's pixels at `PDF_DPI`
    is_scan: bool  # as opposed to a page that was typeset or drawn
    lost_in_a_picture: str | None  # such as "text". It is None if the page is only images


class _Image(NamedTuple):
    area: float  # on the page, in square points
    dpi: float
    mode: str  # Pillow's: "1", "L" or "RGB"


def paper_points(size: Size, dpi: tuple[float, float] | None) -> tuple[float, float]:
    """Return the size on paper of so many pixels, taking `PDF_DPI` if they have no resolution."""
    across, down = dpi or (PDF_DPI, PDF_DPI)
    return size.width * POINTS_IN_AN_INCH / across, size.height * POINTS_IN_AN_INCH / down


def count_pages(path: Path) -> int:
    with _opened(path) as document:
        return len(document)


def render_pages(path: Path, data: bytes) -> list[Picture]:
    """Render every page in colour at `PDF_DPI`. The size limit applies to them all together."""
    with _opened(path, data) as document:
        frames = [_frame(document.get_page_size(index)) for index in range(len(document))]
        check_size(sum(map(math.prod, frames)), path)
        return [
            Picture(_rendered(page, frame, is_grey=False), dpi=(PDF_DPI, PDF_DPI))
            for page, frame in zip(document, frames, strict=True)
        ]


def read_page(path: Path, index: int) -> tuple[Picture, PdfPage]:
    """Render one page, counting from 0. A scan comes at its own resolution and depth.

    The file is opened anew for each page, since PDFium would keep every image that it has read.
    """
    with _opened(path) as document, closing(document[index]) as page:
        import pypdfium2.raw as raw

        points, objects = page.get_size(), list(page.get_objects())
        images = [_image(one) for one in objects if one.type == raw.FPDF_PAGEOBJ_IMAGE]
        annotations = set(_annotation_kinds(page))
        has_text = any(one.type == raw.FPDF_PAGEOBJ_TEXT for one in objects)
        shows_more = bool(annotations - {raw.FPDF_ANNOT_LINK}) or any(map(_is_ink, objects))
        is_covered = sum(image.area for image in images) >= _SCANNED_SHARE * math.prod(points)
        is_scan = is_covered or (bool(images) and not shows_more)
        dpi, mode = _scanned_at(images) if is_scan else (PDF_DPI, "RGB")
        if shows_more:
            dpi, mode = max(dpi, PDF_DPI), "RGB"
        if not is_covered:
            dpi = min(dpi, _MOST_DPI_OF_AN_INSET)
        size = Size(*(max(round(side * dpi / POINTS_IN_AN_INCH), 1) for side in points))
        check_size(math.prod(size), path, "page")
        pixels = _rendered(page, size, is_grey=mode != "RGB")
    across, down = (np.divide(size, points) * POINTS_IN_AN_INCH).tolist()
    picture = Picture(pixels, dpi=(across, down), stored=Stored("PDF", mode))
    kinds = {"text": has_text, "links or notes": bool(annotations), "drawings": not is_scan}
    lost = next((kind for kind, is_there in kinds.items() if is_there), None)
    return picture, PdfPage(_frame(points), is_scan, lost)


@contextmanager
def _opened(path: Path, data: bytes | None = None) -> Iterator[Any]:
    pdfium = import_extra("pypdfium2", "PDF", path)
    with _pdfium_lock:
        try:
            document = pdfium.PdfDocument(data or path)
        except pdfium.PdfiumError as error:
            if error.err_code == pdfium.raw.FPDF_ERR_PASSWORD:
                cause = "needs a password; first remove it, as with qpdf --decrypt"
                raise InputError(f"{path}: {cause}") from None
            raise
        with document:
            document.init_forms()  # or what was typed into a form would be missing
            yield document


def _frame(points: tuple[float, float]) -> Size:
    return Size(*(math.ceil(side * (PDF_DPI / POINTS_IN_AN_INCH)) for side in points))


def _annotation_kinds(page: Any) -> Iterator[int]:
    import pypdfium2.raw as raw

    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        yield raw.FPDFAnnot_GetSubtype(annotation)
        raw.FPDFPage_CloseAnnot(annotation)


def _is_ink(one: Any) -> bool:
    """Whether a page object is a drawing or visible text. A scan's text layer is invisible."""
    import pypdfium2.raw as raw

    if one.type == raw.FPDF_PAGEOBJ_TEXT:
        return bool(raw.FPDFTextObj_GetTextRenderMode(one) != raw.FPDF_TEXTRENDERMODE_INVISIBLE)
    return one.type in (raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_SHADING)


def _image(image: Any) -> _Image:
    import pypdfium2.raw as raw

    matrix, form = image.get_matrix(), image.container
    while form is not None:
        matrix, form = matrix.multiply(form.get_matrix()), form.container
    width = max(math.hypot(matrix.a, matrix.b), 1e-6)
    height = max(math.hypot(matrix.c, matrix.d), 1e-6)
    about = image.get_metadata()
    dpi = max(about.width / width, about.height / height) * POINTS_IN_AN_INCH
    has_palette = about.colorspace in (raw.FPDF_COLORSPACE_INDEXED, raw.FPDF_COLORSPACE_SEPARATION)
    mode = {1: "1", 8: "RGB" if has_palette else "L"}.get(about.bits_per_pixel, "RGB")
    return _Image(width * height, dpi, mode)


def _scanned_at(images: list[_Image]) -> tuple[float, str]:
    """Return the resolution and the mode that lose nothing of a scan's layers or strips."""
    largest = max(image.area for image in images)
    dpi = max(image.dpi for image in images if image.area >= largest / 4)
    return dpi, max((image.mode for image in images), key=["1", "L", "RGB"].index)


def _rendered(page: Any, size: Size, is_grey: bool) -> np.ndarray:
    """Render to exactly `size`. `page.render` rounds up, which would resample a whole scan."""
    import pypdfium2 as pdfium
    import pypdfium2.raw as raw

    pixels = np.full((size.height, size.width, 1 if is_grey else 3), 255, np.uint8)
    kind = raw.FPDFBitmap_Gray if is_grey else raw.FPDFBitmap_BGR
    flags = raw.FPDF_ANNOT | (0 if is_grey else raw.FPDF_REVERSE_BYTE_ORDER)
    bitmap = raw.FPDFBitmap_CreateEx(*size, kind, pixels.ctypes.data, pixels.strides[0])
    if not bitmap:
        raise pdfium.PdfiumError("its size is impossible")
    across, down = np.subtract(size, 2 * _INSET) / page.get_size()
    matrix, clip = raw.FS_MATRIX(across, 0, 0, down, _INSET, _INSET), raw.FS_RECTF(0, 0, *size)
    raw.FPDF_RenderPageBitmapWithMatrix(bitmap, page, matrix, clip, flags)
    if page.formenv:
        raw.FPDF_FFLDraw(page.formenv, bitmap, page, 0, 0, *size, 0, flags)
    raw.FPDFBitmap_Destroy(bitmap)
    return pixels
