"""Flat things, seen from straight ahead: pages, covers, receipts, boards, paintings and signs."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from pydoc_data.topics import topics

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from scenes import paint
from scenes.paint import colour, flat, log_uniform, pick, vivid
from scenes.surfaces import picture, plain

FONTS = ("DejaVuSans", "DejaVuSerif", "STIXGeneral", "DejaVuSansMono", "cmr10", "cmss10")
_BOLD = ("DejaVuSans-Bold", "DejaVuSerif-Bold", "STIXGeneralBol", "STIXGeneralItalic")
_WORDS = re.findall(r"\b[A-Za-z]{1,12}\b[.,]?", " ".join(topics.values()))
_TYPE_SIZE = 24


@cache
def galley(font, leading=30):
    """A wide column of English, black on white."""
    folder = Path(find_spec("matplotlib").origin).parent / "mpl-data" / "fonts" / "ttf"
    face = ImageFont.truetype(folder / f"{font}.ttf", _TYPE_SIZE)
    sheet = Image.new("L", (1800, 70 * leading), 255)
    for row in range(70):
        words = " ".join(_WORDS[row * 400 :][:45])
        ImageDraw.Draw(sheet).text((0, row * leading), words, 0, face)
    return np.asarray(sheet)


def write(rng, block, pitch, tone=(20, 20, 20), fonts=FONTS):
    """Fills `block` with lines of text, `pitch` pixels apart."""
    height, width = block.shape[:2]
    leading = pick(rng, [27, 33, 44])
    column, scale = galley(pick(rng, fonts), leading), leading / pitch
    rows, across = min(int(height / pitch), 70), min(int(width * scale), 1800)
    if not rows or across < 4:
        return
    top = rng.integers(0, 71 - rows) * leading
    text = column[top : top + rows * leading, :across].copy()
    ragged = pick(rng, [0, 0.15, 0.7])
    for row in range(rows):
        length = rng.random() if rng.random() < 0.15 else 1 - ragged * rng.random()
        text[row * leading : (row + 1) * leading, int(across * length) :] = 255
    size = min(max(int(across / scale), 1), width), max(int(rows * pitch), 1)
    ink = 1 - cv2.resize(text, size, interpolation=cv2.INTER_AREA) / np.float32(255)
    paper = block[: size[1], : size[0]]
    paper[:] = cv2.blendLinear(flat(size, tone), paper.copy(), ink, 1 - ink)


def table(rng, block, pitch):
    height, width = block.shape[:2]
    rows, columns = max(int(height / pitch / rng.uniform(1.3, 5)), 1), rng.integers(1, 10)
    if rng.random() < 0.4:
        columns = rows = int(rng.integers(3, 13))
    if rng.random() < 0.3:
        block[:] = block * rng.uniform(0.65, 1, 3)
    ink, heavy = colour(rng, 0, 110), max(round(pitch * rng.uniform(0.05, 0.35)), 1)
    for row, column in rng.integers(0, (rows, columns), (min(rows * columns // 2, 24), 2)):
        place = int((column + 0.3) * width / columns), int((row + 0.75) * height / rows)
        scale = min(height / rows, width / columns) / 45
        cv2.putText(block, str(rng.integers(10)), place, 0, scale, ink, 1, cv2.LINE_AA)
    for lines, count in ((block, rows), (block.swapaxes(0, 1), columns)):
        for number, place in enumerate(np.linspace(0, max(len(lines) - heavy, 0), count + 1)):
            is_heavy = number in (0, count) or number % 3 == 0
            lines[int(place) :][: heavy if is_heavy else max(heavy // 3, 1)] = ink


def scribble(rng, block, pitch):
    height, width = block.shape[:2]
    ink = pick(rng, [colour(rng, 0, 120), vivid(rng)])
    for start in rng.uniform(0, (width, height), (rng.integers(2, 25), 2)):
        steps = rng.normal((0.25, 0), 0.3, (rng.integers(8, 50), 2)) * pitch
        path = start + np.column_stack([np.cumsum(steps[:, 0]), steps[:, 1]])
        paint.stroke(block, path, ink, pitch / 10)


def _headline(rng, block, pitch):
    tone = pick(rng, [(20, 20, 20), vivid(rng)])
    write(rng, block, min(pitch * rng.uniform(2, 7), len(block)), tone, _BOLD)


def _illustration(rng, block, _):
    block[:] = picture(rng, block.shape[1::-1])


def _panel(rng, block, pitch):
    block[:] = colour(rng)
    write(rng, block[2:, 2:], pitch * rng.uniform(1, 3), colour(rng))


def _nothing(rng, block, pitch):
    pass


def page(rng, size, paper=None, rows=None):
    """Blocks of print in one to three columns."""
    width, height = size
    paper = paper or (rng.uniform(215, 255) + rng.normal(0, pick(rng, [1, 3, 10]), 3)).tolist()
    sheet, pitch = flat(size, paper), max(size) / (rows or rng.uniform(25, 75))
    fillers = [write, table, scribble, _headline, _illustration, _panel, _nothing]
    weights = rng.dirichlet([3, 0.7, 0.25, 0.5, 0.6, 0.3, 0.5])
    margin = int(min(size) * rng.uniform(0.02, 0.14))
    top = margin
    while top < height - margin - 2 * pitch:
        bottom = min(top + int(height * rng.uniform(0.06, 0.7)) + 3, height - margin)
        edges = np.linspace(margin, width - margin + pitch, pick(rng, [2, 2, 2, 3, 4])).astype(int)
        for left, right in zip(edges, edges[1:] - int(pitch), strict=False):
            if right - left > 4:
                pick(rng, fillers, weights)(rng, sheet[top:bottom, left:right], pitch)
        top = bottom + int(pitch) + 1
    if rng.random() < 0.08:
        inset = margin // 2
        cv2.rectangle(sheet, (inset, inset), (width - inset, height - inset), colour(rng, 0, 150))
    return sheet


def magazine(rng, size):
    """With pictures and bands that run off the paper's edge."""
    sheet = page(rng, size, colour(rng) if rng.random() < 0.25 else None)
    for _ in range(rng.integers(1, 3)):
        lines = pick(rng, [sheet, sheet, sheet[::-1], sheet.swapaxes(0, 1)])
        part = lines[: max(int(len(lines) * rng.uniform(0.04, 0.7)), 2)]
        part[:] = picture(rng, part.shape[1::-1]) if rng.random() < 0.6 else vivid(rng)
    return sheet


def cover(rng, size):
    """Of a book or magazine; or a card, poster or sign."""
    sheet = pick(rng, [picture, picture, plain, lambda *_: flat(size, vivid(rng))])(rng, size)
    for top, left in (rng.uniform(0.02, (0.8, 0.3), (rng.integers(0, 5), 2)) * size[::-1]).astype(
        int
    ):
        block = sheet[top : top + size[1] // 4, left : -left - 1]
        write(rng, block, len(block) / log_uniform(rng, 1, 6), colour(rng), _BOLD)
    return sheet


def notes(rng, size):
    sheet, pitch = flat(size, colour(rng, 220)), max(size) / rng.uniform(18, 40)
    ruling = (sheet[0, 0] * rng.uniform(0.6, 0.95)).tolist()
    for lines in [sheet, sheet.swapaxes(0, 1)][: rng.integers(3)]:
        lines[np.arange(pitch, len(lines) - 1, pitch).astype(int)] = ruling
    for _ in range(rng.integers(4)):
        scribble(rng, sheet, pitch)
    return sheet


def framed(rng, size):
    """A whiteboard, painting, screen or sign, in a border that is part of it."""
    sheet = pick(rng, [notes, picture, cover])(rng, size)
    border = max(int(min(size) * log_uniform(rng, 0.012, 0.07)), 1)
    sheet[:border] = sheet[-border:] = sheet[:, :border] = sheet[:, -border:] = colour(rng)
    return sheet


def barcode(rng, size):
    """Bars, or the squares of a two-dimensional code."""
    across = int(rng.integers(20, 70))
    cells = rng.integers(2, size=(pick(rng, [1, across]), across, 1), dtype=np.uint8)
    return cv2.resize(np.repeat(cells * 210 + 25, 3, axis=2), size, interpolation=cv2.INTER_AREA)


def any_sheet(rng, size):
    return pick(rng, [page, magazine, cover, notes, framed], [11, 3, 3, 2, 2])(rng, size)
