"""Draws the samples for `ptl tdist`: python samples/draw_tangents.py"""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

HERE = Path(__file__).parent


def landscape():
    """Larger than the views that are taken of it, so that none has an empty corner."""
    scene = Image.new("RGB", (1400, 1100), "#9fd0f0")
    pen = ImageDraw.Draw(scene)
    pen.ellipse((880, 250, 1020, 390), "#ffe066")
    pen.polygon([(0, 700), (420, 290), (660, 560), (820, 430), (1400, 760)], "#66788f")
    pen.rectangle((0, 680, 1400, 1100), "#69a84f")
    pen.rectangle((420, 600, 700, 820), "#f6efe0")
    pen.polygon([(385, 600), (560, 460), (735, 600)], "#b5432e")
    pen.rectangle((470, 700, 540, 820), "#5b3a22")
    pen.rectangle((590, 660, 660, 730), "#2457a6")
    pen.rectangle((905, 680, 945, 840), "#5b3a22")
    pen.ellipse((820, 500, 1030, 720), "#27632f")
    return scene


def view(image, size, degrees=0.0, shift=(0.0, 0.0), reduction=3):
    """The middle of `image`, turned clockwise about its centre, moved, and reduced."""
    large = np.array(size) * reduction
    centre = (np.array(image.size) - 1) / 2
    matrix = cv2.getRotationMatrix2D(centre, -degrees, 1)
    matrix[:, 2] += (large - 1) / 2 - centre + np.array(shift) * reduction
    return Image.fromarray(cv2.warpAffine(np.asarray(image), matrix, large)).reduce(reduction)


def digit(text):
    canvas = Image.new("L", (84, 84))
    font = ImageFont.load_default(80)
    ImageDraw.Draw(canvas).text((42, 42), text, 255, font, anchor="mm", stroke_width=2)
    return canvas


if __name__ == "__main__":
    view(landscape(), (320, 240)).save(HERE / "a.png", optimize=True)
    view(landscape(), (320, 240), degrees=3, shift=(4, 0)).save(HERE / "b.png", optimize=True)
    (HERE / "numerals").mkdir(exist_ok=True)
    view(digit("3"), (28, 28)).save(HERE / "numerals" / "three.png")
    view(digit("3"), (28, 28), 15, (1, -1)).save(HERE / "numerals" / "three-turned.png")
    view(digit("8"), (28, 28)).save(HERE / "numerals" / "eight.png")
