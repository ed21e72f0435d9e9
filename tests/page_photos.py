"""The sample page, as a camera would see it on a desk."""

import cv2
import numpy as np
from conftest import SAMPLES
from PIL import Image

from scenes.paint import SQUARE, through

PAGE = np.asarray(Image.open(SAMPLES / "page.png"))
SIZE = (900, 700)


def seen(sheet=PAGE, desk=(110, 80, 60), turn=(-0.45, 0.2, 0.15), place=(0, 0, 1500), focal=800):
    """A sheet through a pinhole camera, and its corners."""
    height, width = sheet.shape[:2]
    axes = cv2.Rodrigues(np.float64(turn))[0][:, :2]
    camera = np.array([[focal, 0, 899.5], [0, focal, 699.5], [0, 0, 1]]) @ np.diag([2, 2, 1])
    matrix = camera @ np.column_stack([axes, place - axes @ (width / 2, height / 2)])
    canvas = np.full((1400, 1800, 3), desk, np.uint8)
    cv2.warpPerspective(sheet, matrix, (1800, 1400), canvas, borderMode=cv2.BORDER_TRANSPARENT)
    photo = (
        cv2.resize(canvas, SIZE, interpolation=cv2.INTER_AREA) * np.linspace(1, 0.8, 900)[:, None]
    )
    photo += np.random.default_rng(0).normal(0, 1.5, photo.shape)
    corners = through(matrix, (SQUARE + 0.5) * (width, height) - 0.5)
    return np.uint8(photo.clip(0, 255)), (corners + 0.5) / 2 - 0.5
