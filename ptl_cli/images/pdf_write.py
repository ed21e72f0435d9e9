"""Writing a PDF one page at a time, from pictures and from the pages of other PDFs.

A page that is copied keeps its objects as they are. One that is turned gets a matrix in front of
its content, so that its images, text and drawings are not touched either.

A "unit frame" here runs from 0 to 1 across and down a page or picture, as a viewer shows it.
"""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from copy import copy
from itertools import accumulate, chain, count
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pikepdf
from pikepdf import Array, Dictionary, Name, NamePath, Stream

from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import UNIT_SQUARE, affine, project, unit_turns
from ptl_cli.images.colours import Colour
from ptl_cli.images.pdf_images import PdfImage
from ptl_cli.images.pdf_metadata import strip_document, strip_photo
from ptl_cli.images.picture import Credits

_MOST_BYTES_HELD = 64 * 2**20
_BLOCK_BYTES = 2**20
_MIRROR, _FLIP = (
    affine(np.diag([-1, 1]), np.array([1, 0])),
    affine(np.diag([1, -1]), np.array([0, 1])),
)
_EXIF_TURNS = {3: 2, 4: 2, 5: 3, 6: 1, 7: 1, 8: 3}  # clockwise, after any mirroring
_EXIF_MIRRORED = (2, 4, 5, 7)
_BOXES = ("/CropBox", "/BleedBox", "/TrimBox", "/ArtBox")
_POINT_LISTS = {"/QuadPoints", "/Vertices", "/L", "/CL"}
_log = logging.getLogger(__name__)


class Placement(NamedTuple):
    """Where a picture, or the content of an earlier page, goes on a page."""

    points: tuple[float, float]  # the page's width and height
    matrix: np.ndarray = np.eye(3)  # affine, from the content's unit frame to the page's
    window: np.ndarray = UNIT_SQUARE  # the corners of the part of the page that shows it
    fill: Colour | None = None  # for what the content leaves empty in that window


class Sheet(NamedTuple):
    """One page to write. With only an `origin`, that page is copied whole."""

    placement: Placement | None = None
    image: PdfImage | None = None  # which takes the place of the origin's content
    origin: tuple[Path, int] | None = None  # a PDF and a page's index. None may be left out
    credits: Credits | None = None


def pdf_blocks(sheets: Iterable[Sheet], keep_metadata: bool = False) -> Iterator[bytes]:
    """Yield the bytes of a PDF. Its sources' authors, dates and the like stay only if asked."""
    with closing(_Document(keep_metadata)) as document:
        for sheet in sheets:
            document.add(sheet)
        with document.finish() as file:
            yield from iter(lambda: file.read(_BLOCK_BYTES), b"")


class _Document:
    """A PDF that comes first is edited in place, so that all that it holds besides pages stays."""

    def __init__(self, keep_metadata: bool) -> None:
        self._keep_metadata = keep_metadata
        self._pdf = pikepdf.new()
        self._file: BinaryIO | None = None  # to which it was last moved
        self._pages: list[pikepdf.Page] = []  # pikepdf's own list takes linear time for each look
        self._done = self._bytes_held = self._bytes_saved = 0
        self._latest: tuple[Sheet, Dictionary] | None = None  # and its page before any change
        self._credits: Credits | None = None
        self._has_replaced = False

    def add(self, sheet: Sheet) -> None:
        page = self._page_for(sheet)
        self._done += 1
        self._credits = self._credits or sheet.credits
        if sheet.image and sheet.placement:
            self._has_replaced |= sheet.origin is not None
            self._bytes_held += len(sheet.image.data)
            _draw_image(self._pdf, page, sheet.image, sheet.placement)
            return
        # `finish` would do this too, but would then hold all the pages' photos in memory at once.
        images = page.obj.get(NamePath.Resources.XObject, Dictionary()).values()
        self._bytes_held += sum(map(strip_photo, images))
        if sheet.placement:
            _move_content(self._pdf, page, sheet.placement)

    def finish(self) -> BinaryIO:
        pdf = self._pdf
        if self._has_replaced:  # pages may share a list of images, in which the old one would stay
            pdf.remove_unreferenced_resources()
        strip_document(pdf, self._keep_metadata, self._credits)
        return self._saved()

    def close(self) -> None:
        self._pdf.close()
        if self._file:
            self._file.close()

    def _page_for(self, sheet: Sheet) -> pikepdf.Page:
        """Return the page that becomes the sheet: the next of its PDF, or a new one."""
        if sheet.origin and self._latest and self._latest[0].origin == sheet.origin:
            return self._inserted(copy(self._latest[1]))  # one page gives several results
        if self._bytes_held > max(_MOST_BYTES_HELD, self._bytes_saved // 4):
            self._move_to_disk()
        if sheet.origin is None:
            return self._inserted(Dictionary(Type=Name.Page, MediaBox=[0, 0, 1, 1]))
        if sheet.origin[1] == 0:
            self._done = len(self._pages)
            self._append_pages(sheet.origin[0])
        if self._done >= len(self._pages):
            raise InputError(f"{sheet.origin[0]}: its list of pages is damaged")
        self._latest = sheet, copy(self._pages[self._done].obj)
        return self._pages[self._done]

    def _inserted(self, content: Dictionary) -> pikepdf.Page:
        page = pikepdf.Page(self._pdf.make_indirect(content))
        if self._done == len(self._pages):
            self._pdf.pages.append(page)
        else:
            self._pdf.pages.insert(self._done, page)
        self._pages.insert(self._done, page)
        return page

    def _append_pages(self, path: Path) -> None:
        try:
            source = pikepdf.open(path)
            if int(source.Root.get(NamePath.AcroForm.SigFlags, 0)) & 1:
                _log.warning("The digital signature of %s will not hold for the result", path)
            if self._pages:
                with source:
                    self._pdf.add_pages_from(source)
                    _copy_attachments(source, self._pdf)
                self._bytes_held += path.stat().st_size
            else:
                self._pdf = source
        except pikepdf.PdfError as error:
            raise InputError(f"{path}: the file is damaged or cut short ({error})") from error
        self._pages = list(self._pdf.pages)

    def _move_to_disk(self) -> None:
        """New images are held in memory, whereas those of a file are read when they are needed."""
        file = self._saved()
        self.close()
        self._pdf, self._file = pikepdf.open(file), file
        self._pages, self._latest = list(self._pdf.pages), None
        self._bytes_held, self._bytes_saved = 0, self._bytes_saved + self._bytes_held

    def _saved(self) -> BinaryIO:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        is_encrypted = self._pdf.is_encrypted
        self._pdf.save(
            file,
            encryption=is_encrypted,
            deterministic_id=not is_encrypted,
            fix_metadata_version=False,
        )
        file.seek(0)
        return file


def _copy_attachments(source: pikepdf.Pdf, target: pikepdf.Pdf) -> None:
    """Copy embedded files, such as an invoice's XML. A name that is taken gets a number."""
    for name, attached in source.attachments.items():
        names = chain([name], (f"{number}-{name}" for number in count(2)))
        free = next(one for one in names if one not in target.attachments)
        data = attached.get_file().read_bytes()
        target.attachments[free] = pikepdf.AttachedFileSpec(target, data, filename=free)


def _draw_image(pdf: pikepdf.Pdf, page: pikepdf.Page, image: PdfImage, place: Placement) -> None:
    space: pikepdf.Object = Name.DeviceGray if image.channels == 1 else Name.DeviceRGB
    if image.profile:
        space = Array([Name.ICCBased, pdf.make_stream(image.profile, N=image.channels)])
    stream = pdf.make_stream(image.data, Type=Name.XObject, Subtype=Name.Image, ColorSpace=space)
    stream.Width, stream.Height = image.size
    stream.BitsPerComponent, stream.Filter = image.bits, Name(image.filter)
    if image.parameters:
        stream.DecodeParms = Dictionary(image.parameters)
    upright = unit_turns(_EXIF_TURNS.get(image.orientation, 0))
    upright = upright @ _MIRROR if image.orientation in _EXIF_MIRRORED else upright
    for key in page.obj.keys() - {"/Type", "/Parent", "/Annots"}:
        del page.obj[key]
    user_from_page = _resize(page, place.points, 0)
    before = _backdrop(place, user_from_page)
    matrix = _numbers(user_from_page @ place.matrix @ upright @ _FLIP)
    page.obj.Resources = Dictionary(XObject=Dictionary(Picture=stream))
    page.obj.Contents = pdf.make_stream(f"q {before} {matrix} cm /Picture Do Q".encode())


def _move_content(pdf: pikepdf.Pdf, page: pikepdf.Page, place: Placement) -> None:
    """Quarter turns go into the page's /Rotate, which also takes its annotations along."""
    old_box, old_turns = _visible_box(page), int(page.obj.get("/Rotate", 0)) // 90
    old_from_page = _user_from_unit(old_box, old_turns)
    across = place.matrix[:2, 0] * place.points
    turns = (old_turns + round(np.arctan2(across[1], across[0]) / (np.pi / 2))) % 4
    sides = np.diff(old_box, axis=0)[0][:: -1 if turns % 2 else 1]
    is_only_rotated = np.allclose(place.matrix, unit_turns(turns - old_turns), atol=1e-6)
    if is_only_rotated and np.allclose(sides, place.points, atol=0.01):
        page.obj.Rotate = turns * 90
        return
    if "/Pattern" in page.obj.get("/Resources", {}):  # which follow a form's matrix, and no other
        form = page.as_form_xobject(handle_transformations=False)
        form.write(form.read_bytes())
        form.BBox = old_box.ravel().tolist()
        page.obj.Resources = Dictionary(XObject=Dictionary(Page=form))
        page.obj.Contents = pdf.make_stream(b"/Page Do")
    user_from_page = _resize(page, place.points, turns)
    move = user_from_page @ place.matrix @ np.linalg.inv(old_from_page)
    old_outline = _path(project(old_from_page, UNIT_SQUARE))
    paper = f"q 1 g {old_outline} f Q" if place.fill else ""
    before = f"q {_backdrop(place, user_from_page)} {_numbers(move)} cm {paper} {old_outline} W n\n"
    # Viewers forgive content that restores more states than it saves, which would undo our matrix.
    steps = (
        1 if str(one.operator) == "q" else -1 for one in pikepdf.parse_content_stream(page, "q Q")
    )
    before += "q " * -min(accumulate(steps, initial=0))
    contents = page.obj.get("/Contents", Array())
    streams = list(contents) if isinstance(contents, Array) else [contents]
    page.obj.Contents = Array([pdf.make_stream(before.encode()), *streams, pdf.make_stream(b"\nQ")])
    for annotation in page.obj.get("/Annots", []):
        with suppress(TypeError, ValueError, AttributeError):  # a viewer skips a damaged one too
            _move_annotation(pdf, annotation, move)


def _move_annotation(pdf: pikepdf.Pdf, annotation: pikepdf.Object, move: np.ndarray) -> None:
    def moved(numbers: pikepdf.Object) -> list[float]:
        return list(project(move, _points(numbers)).ravel().tolist())

    low, high = _points(annotation.Rect)
    corners = project(move, low + UNIT_SQUARE * (high - low))
    annotation.Rect = [*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist()]
    for key in annotation.keys() & _POINT_LISTS:
        annotation[key] = moved(annotation[key])
    if "/InkList" in annotation:
        annotation.InkList = [moved(stroke) for stroke in annotation.InkList.as_list()]

    def turned(look: pikepdf.Object) -> pikepdf.Object:
        """Copy an appearance, or a dictionary of them, since other annotations may share it."""
        if not isinstance(look, Stream):
            return Dictionary({state: turned(one) for state, one in look.items()})
        own = pdf.make_stream(look.read_raw_bytes(), dict(look.items()))
        before = pikepdf.Matrix(look.get("/Matrix", Array([1, 0, 0, 1, 0, 0])).as_list())
        own.Matrix = (before @ pikepdf.Matrix(*move[:2].T.ravel().tolist())).as_array()
        return own

    if "/AP" in annotation:
        annotation.AP = turned(annotation.AP)


def _visible_box(page: pikepdf.Page) -> np.ndarray:
    """Return the lower left and upper right corners of what a viewer shows."""
    media, crop = (np.sort(_points(box), axis=0) for box in (page.mediabox, page.cropbox))
    shared = np.array([np.maximum(media[0], crop[0]), np.minimum(media[1], crop[1])])
    return shared if (shared[1] > shared[0]).all() else media


def _resize(page: pikepdf.Page, points: tuple[float, float], turns: int) -> np.ndarray:
    """Give the page a size and a /Rotate, and return the matrix from its unit frame."""
    box = np.array([(0, 0), points[::-1] if turns % 2 else points], float).round(3)
    page.obj.MediaBox, page.obj.Rotate = box.ravel().tolist(), turns * 90
    for key in page.obj.keys() & {*_BOXES, "/Thumb"}:
        del page.obj[key]
    return _user_from_unit(box, turns)


def _user_from_unit(box: np.ndarray, turns: int) -> np.ndarray:
    return np.asarray(affine(np.diag(box[1] - box[0]), box[0]) @ _FLIP @ unit_turns(-turns))


def _backdrop(place: Placement, user_from_page: np.ndarray) -> str:
    """Return the operators that paint the window, and keep the content inside it."""
    window = _path(project(user_from_page, place.window))
    colour = " ".join(f"{value / 255:.3f}" for value in place.fill or ())
    return f"q {colour} rg {window} f Q {window} W n" if place.fill else f"{window} W n"


def _path(corners: np.ndarray) -> str:
    steps = (f"{x:.3f} {y:.3f} {verb}" for (x, y), verb in zip(corners, "mlll", strict=True))
    return f"{' '.join(steps)} h"


def _numbers(matrix: np.ndarray) -> str:
    return " ".join(f"{value:.6f}" for value in matrix[:2].T.ravel())


def _points(numbers: pikepdf.Object) -> np.ndarray:
    return np.array([float(one) for one in numbers.as_list()]).reshape(-1, 2)
