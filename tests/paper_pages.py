"""Scans and photos of paper, and PDFs that hold them."""

import io
from functools import cache

import cv2
import numpy as np
import pikepdf
import pypdfium2
from matplotlib import get_data_path
from PIL import Image, ImageDraw, ImageFont

WORDS = "the quick brown fox jumps over a lazy dog while every printer keeps its paper straight"


@cache
def typed(width=640, height=860):
    """A grey page of text, whose first line is a heading."""
    rng, page = np.random.default_rng(0), Image.new("L", (width, height), 255)
    font = ImageFont.truetype(f"{get_data_path()}/fonts/ttf/DejaVuSerif.ttf", 15)
    draw = ImageDraw.Draw(page)
    draw.text((60, 50), "Report", 0, font.font_variant(size=36))
    for top in range(120, height - 80, 22):
        line = ""
        while draw.textlength(line, font) < width - 180:
            line += rng.choice(WORDS.split()) + " "
        draw.text((60, top), line, 0, font)
    return np.asarray(page)


def crooked(page, degrees):
    """Turned anticlockwise, in its own frame."""
    height, width = page.shape[:2]
    turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)
    return cv2.warpAffine(page, turn, (width, height), borderValue=(255, 255, 255))


def degrees_of(matrix):
    return np.degrees(np.arctan2(matrix[1][0], matrix[0][0]))


def save_pdf(name, pages, dpi=100):
    """Written by Pillow: boolean pages as faxes, and the others as JPEGs."""
    with pikepdf.new() as pdf:
        for page in pages:
            options = {} if page.dtype == bool else {"quality": 90}
            Image.fromarray(page).save(one := io.BytesIO(), "PDF", dpi=(dpi, dpi), **options)
            pdf.pages.extend(pikepdf.open(one).pages)
        pdf.save(name)


def rendered(name, index=0, dpi=100):
    page = pypdfium2.PdfDocument(name)[index]
    return np.asarray(page.render(dpi / 72 - 1e-6).to_pil().convert("L"))


def image_data(name):
    """The compressed data of each page's images."""
    with pikepdf.open(name) as pdf:
        return [[one.read_raw_bytes() for one in page.get_images().values()] for page in pdf.pages]


def likeness(first, second):
    """The correlation of two pages, a little blurred and at one size."""
    size = second.shape[1] // 3, second.shape[0] // 3
    small = (
        cv2.resize(np.float32(one), size, interpolation=cv2.INTER_AREA) for one in (first, second)
    )
    return np.corrcoef(*map(np.ravel, small))[0, 1]
