"""An input's pages. Those of a PDF or a TIFF are read one at a time, however many there are."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ptl_cli.images.pdf_read import PdfPage
from ptl_cli.images.picture import Picture
from ptl_cli.images.read import is_pdf, page_indices, read_page
from ptl_cli.inputs.collection import Item


class Page(NamedTuple):
    item: Item
    number: int = 1  # as the user counts
    total: int = 1  # of pages in the item
    index_in_file: int | None = None  # of a PDF's or a TIFF's page
    picture: Picture | None = None  # once it is read
    pdf: PdfPage | None = None

    @property
    def path(self) -> Path:
        return Path(self.item.name)

    @property
    def is_in_pdf(self) -> bool:
        return self.index_in_file is not None and is_pdf(self.path)

    def read(self) -> list["Page"]:
        """Return this page with its picture. For an animation, return all of its frames."""
        if self.index_in_file is not None:
            picture, pdf = read_page(self.path, self.index_in_file)
            return [self._replace(picture=picture, pdf=pdf)]
        pictures = self.item.pages()
        return [
            Page(self.item, number, len(pictures), picture=picture)
            for number, picture in enumerate(pictures, 1)
        ]


def pages_of(item: Item) -> list[Page]:
    """List what can be read by itself: each page of a PDF or a TIFF, or else the whole item."""
    if item.member or (indices := page_indices(Path(item.name))) is None:
        return [Page(item)]
    return [Page(item, number, len(indices), index) for number, index in enumerate(indices, 1)]


def picture_of(item: Item, number: int) -> Picture:
    """Read one page, in the pixels that its record counts in."""
    pages = pages_of(item)
    page = pages[number - 1].read()[0] if len(pages) > 1 else pages[0].read()[number - 1]
    assert page.picture is not None
    if page.pdf is None:
        return page.picture
    pixels = cv2.resize(page.picture.pixels, page.pdf.frame, interpolation=cv2.INTER_AREA)
    return Picture(np.atleast_3d(pixels))
