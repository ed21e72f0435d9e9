"""Draws the sample images: python samples/draw.py"""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ptl_cli.geometry.homography import Size
from ptl_cli.images.warp import warp_image

HERE = Path(__file__).parent
INK, BLUE = "#20242c", "#2457a6"
PARAGRAPH = """\
A flat thing, seen from two places, gives two pictures
that differ by a homography: a 3 x 3 matrix with eight
free numbers. Straight lines stay straight, but lengths,
angles and parallels do not survive.

Four pairs of points fix the matrix. So do the edges of
a page, or the rows and columns of a table."""
TABLE = [
    ("motion", "numbers", "keeps"),
    ("translation", "2", "direction"),
    ("similarity", "4", "angles"),
    ("affine", "6", "parallels"),
    ("homography", "8", "straight lines"),
]


def font(size):
    return ImageFont.load_default(size)


def page():
    """A sheet in A4's proportions."""
    sheet = Image.new("RGB", (594, 840), "#fdfcf8")
    pen = ImageDraw.Draw(sheet)
    pen.text((56, 56), "Seen from the side", BLUE, font(40))
    pen.line((56, 116, 538, 116), BLUE, 3)
    pen.multiline_text((56, 140), PARAGRAPH, INK, font(19), spacing=9)
    for row, words in enumerate(TABLE):
        for column, word in enumerate(words):
            left, top = 56 + 160 * column, 372 + 38 * row
            pen.rectangle((left, top, left + 160, top + 38), None if row else "#dfe8f6", INK)
            pen.text((left + 12, top + 19), word, INK, font(18), anchor="lm")
    pen.rectangle((90, 620, 240, 770), "#f4c542", INK, 2)
    pen.ellipse((110, 640, 220, 750), BLUE)
    pen.polygon([(360, 650), (510, 615), (490, 780), (375, 745)], "#e2673f", INK, 2)
    pen.text((300, 695), "to", INK, font(22), anchor="mm")
    return sheet


def photo(sheet):
    """The page on a desk, seen from the side, and darker towards the bottom."""
    corners = np.float32([[150, 50], [570, 120], [520, 670], [30, 560]])
    frame = np.float32([[0, 0], [sheet.width, 0], sheet.size, [0, sheet.height]]) - 0.5
    matrix = cv2.getPerspectiveTransform(frame, corners)
    seen = warp_image(np.asarray(sheet), matrix, Size(600, 720), fill=(122, 96, 72))
    return Image.fromarray(np.uint8(seen * np.linspace(1, 0.7, 720)[:, None, None]))


def crooked(sheet):
    """The page on a wooden desk with a pen across its corner, as a phone's camera sees it."""
    size, focal = Size(1200, 900), 1050
    turn = cv2.Rodrigues(np.array([-0.55, 0.2, 0]))[0] @ cv2.Rodrigues(np.array([0, 0, 0.3]))[0]
    camera = np.array([[focal, 0, 599.5], [0, focal, 449.5], [0, 0, 1]])
    desk = Image.new("RGB", (3000, 3000))
    pen, rng = ImageDraw.Draw(desk), np.random.default_rng(3)
    for top in range(0, 3000, 200):
        shade = rng.uniform(0.85, 1.1)
        tone = tuple(int(value * shade) for value in (150, 108, 70))
        pen.rectangle((-9, top, 3009, top + 200), tone, "#50361f", 2)
    pen.rectangle((1207, 1085, 1801, 1927), "#5b4128")
    desk.paste(sheet, (1203, 1080))
    pen.line((1700, 1970, 1930, 1690), "#1c2330", 22)
    pen.line((1880, 1751, 1930, 1690), "#b9c0cc", 24)
    matrix = camera @ np.column_stack([turn[:, :2], (10, -55, 1230) - turn[:, :2] @ (1500, 1500)])
    seen = warp_image(np.asarray(desk), matrix, size, fill=(40, 30, 22))
    return Image.fromarray(np.uint8(seen * np.linspace(1, 0.85, size.height)[:, None, None]))


def digit():
    """White on black, like the digits that `ptl train` learns."""
    canvas = Image.new("L", (112, 112))
    ImageDraw.Draw(canvas).text((56, 56), "3", 255, font(104), anchor="mm", stroke_width=2)
    return canvas


if __name__ == "__main__":
    page().save(HERE / "page.png", optimize=True)
    photo(page()).save(HERE / "photo.jpg", quality=85)
    crooked(page()).save(HERE / "img.png", optimize=True)
    digit().save(HERE / "digit.png", optimize=True)
