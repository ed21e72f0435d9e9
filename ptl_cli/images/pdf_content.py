"""What a PDF's page is made of: a scan, perhaps with a hidden text layer, or typeset matter."""

import ctypes
import math
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

import pypdfium2.raw as raw

_SCANNED_SHARE = 0.5  # of a page that images must cover for it to count as a scan
_HIDING_SHARE = 0.9  # an image this large hides what was drawn before it
_LONGEST_STAMP = 60  # characters, such as a page number or "Scanned with ...", on top of a scan
_MOST_DPI_OF_AN_INSET = 600
_MODES = ["1", "L", "RGB"]  # Pillow's, by depth
_DRAWINGS = raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_SHADING


class _Image(NamedTuple):
    share: float  # of the page
    dpi: float
    mode: str
    is_slanted: bool


class PageContent:
    """Describes a pypdfium2 page, which must stay open while this is used."""

    def __init__(self, page: Any) -> None:
        self._images: list[_Image] = []
        self._text: list[Any] = []  # that can be seen
        self._has_text = has_drawings = False
        for one in page.get_objects(textpage=page.get_textpage()):
            if one.type == raw.FPDF_PAGEOBJ_IMAGE:
                self._images.append(_image(one, math.prod(page.get_size())))
                if self._images[-1].share > _HIDING_SHARE:
                    self._text = []
            elif one.type == raw.FPDF_PAGEOBJ_TEXT:
                self._has_text = True
                if raw.FPDFTextObj_GetTextRenderMode(one) != raw.FPDF_TEXTRENDERMODE_INVISIBLE:
                    self._text.append(one)
            has_drawings |= one.type in _DRAWINGS
        self._annotations = set(_annotation_kinds(page))
        has_notes = bool(self._annotations - {raw.FPDF_ANNOT_LINK})
        self._shows_only_images = not (self._text or has_drawings or has_notes)
        self._is_covered = sum(image.share for image in self._images) >= _SCANNED_SHARE
        lengths = accumulate(len(one.extract()) for one in self._text)
        self.is_scan = (bool(self._images) and self._shows_only_images) or (
            self._is_covered and all(length <= _LONGEST_STAMP for length in lengths)
        )

    @property
    def is_straight(self) -> bool:
        """Whether the page is typeset, and no more than half of its text slants."""
        slanted = sum(_slants(_matrix_on_page(one)) for one in self._text)
        return not self.is_scan and slanted <= len(self._text) / 2

    @property
    def has_slanted_scan(self) -> bool:
        return self.is_scan and any(image.is_slanted for image in self._images)

    @property
    def losable(self) -> str | None:
        """Name what a picture of the page would lose, if anything."""
        if self._has_text:
            return "text"
        return "links or notes" if self._annotations else None if self.is_scan else "drawings"

    def resolution_and_mode(self, typeset_dpi: float) -> tuple[float, str]:
        """Return what it takes to render the page without losing any of a scan's layers."""
        if not self.is_scan:
            return typeset_dpi, "RGB"
        largest = max(image.share for image in self._images)
        dpi = max(image.dpi for image in self._images if image.share >= largest / 4)
        if not self._shows_only_images:
            return max(dpi, typeset_dpi), "RGB"
        mode = max((image.mode for image in self._images), key=_MODES.index)
        return dpi if self._is_covered else min(dpi, _MOST_DPI_OF_AN_INSET), mode


def _annotation_kinds(page: Any) -> Iterator[int]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        yield raw.FPDFAnnot_GetSubtype(annotation)
        raw.FPDFPage_CloseAnnot(annotation)


def _matrix_on_page(one: Any) -> Any:
    matrix, form = one.get_matrix(), one.container
    while form is not None:
        matrix, form = matrix.multiply(form.get_matrix()), form.container
    return matrix


def _image(image: Any, page_area: float) -> _Image:
    matrix, about = _matrix_on_page(image), image.get_metadata()
    width = max(math.hypot(matrix.a, matrix.b), 1e-6)
    height = max(math.hypot(matrix.c, matrix.d), 1e-6)
    dpi = max(about.width / width, about.height / height) * 72
    has_palette = about.colorspace in (raw.FPDF_COLORSPACE_INDEXED, raw.FPDF_COLORSPACE_SEPARATION)
    mode = {1: "1", 8: "RGB" if has_palette else "L"}.get(about.bits_per_pixel, "RGB")
    if mode == "1" and any(_fill_colour(image)):  # a stencil, such as a red stamp
        mode = "RGB"
    return _Image(width * height / page_area, dpi, mode, _slants(matrix))


def _fill_colour(image: Any) -> list[int]:
    red, green, blue, alpha = (ctypes.c_uint() for _ in range(4))
    raw.FPDFPageObj_GetFillColor(image, red, green, blue, alpha)
    return [red.value, green.value, blue.value]


def _slants(matrix: Any) -> bool:
    return bool(min(abs(matrix.a), abs(matrix.b)) > 1e-4 * math.hypot(matrix.a, matrix.b))
