"""Draws the manual's picture of cleaning: python samples/draw_cleaning.py"""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ptl_cli import rectify
from ptl_cli.reports.grid import INK, Cell, Panel, draw_grid

HERE = Path(__file__).parent

if __name__ == "__main__":
    photo = np.asarray(Image.open(HERE / "img.png").convert("RGB"))
    height, width = photo.shape[:2]
    hand = (width * 0.3, height * 0.85), (width * 0.5, height * 0.9), 30
    shadow = cv2.GaussianBlur(cv2.ellipse(np.ones((height, width)), hand, 0.55, -1), (0, 0), 14)
    photo = np.uint8(photo * shadow[..., None] * (1, 0.92, 0.75))
    modes = {"default": None, "--clean colour": "colour", "--clean black-white": "black-white"}
    pictures = [photo, *(rectify(photo, clean=mode, scale=2).image for mode in modes.values())]
    headings = [(name, INK) for name in ("photo", *modes)]
    sheet = draw_grid([Panel("ptl rectify", headings, [("", list(map(Cell, pictures)))], 300)])
    Image.fromarray(sheet.pixels).save(HERE.parent / "docs/images/cleaning.jpg", quality=88)
