"""Reading a PDF's pages as pictures."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import product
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
_INSET = 0.02  # pixels. PDFium stretches an image over any pixel that its rounding errors touch
# PDFium rounds the matrix of a slanted image, which turns it by up to a tenth of a degree. Within a
# tile of this many pixels, that moves nothing by more than a third of one.
_TILE = 160
_pdfium_lock = threading.Lock()  # the library is not thread-safe


class PdfPage(NamedTuple):
    """What a picture of a PDF's page does not show."""

    frame: Size  # the page's pixels at `PDF_DPI`
    is_scan: bool  # as opposed to a page that was typeset or drawn
    is_straight: bool  # for certain, since it was typeset so
    lost_in_a_picture: str | None  # such as "text". It is None if the page is only images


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
        from ptl_cli.images.pdf_content import PageContent

        points, content = page.get_size(), PageContent(page)
        dpi, mode = content.resolution_and_mode(PDF_DPI)
        size = Size(*(max(round(side * dpi / POINTS_IN_AN_INCH), 1) for side in points))
        check_size(math.prod(size), path, "page")
        pixels = _rendered(page, size, mode != "RGB", content.has_slanted_scan)
        about = PdfPage(_frame(points), content.is_scan, content.is_straight, content.losable)
    across, down = (np.divide(size, points) * POINTS_IN_AN_INCH).tolist()
    return Picture(pixels, dpi=(across, down), stored=Stored("PDF", mode)), about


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


def _rendered(page: Any, size: Size, is_grey: bool, in_tiles: bool = False) -> np.ndarray:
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
    matrix = raw.FS_MATRIX(across, 0, 0, down, _INSET, _INSET)
    step = _TILE if in_tiles else max(size)
    for top, left in product(range(0, size.height, step), range(0, size.width, step)):
        clip = raw.FS_RECTF(left, top, min(left + step, size.width), min(top + step, size.height))
        raw.FPDF_RenderPageBitmapWithMatrix(bitmap, page, matrix, clip, flags)
    if page.formenv:
        raw.FPDF_FFLDraw(page.formenv, bitmap, page, 0, 0, *size, 0, flags)
    raw.FPDFBitmap_Destroy(bitmap)
    return pixels
