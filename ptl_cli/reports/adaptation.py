"""The picture of an adapted model: a few images before and after its layer."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ptl_cli.images.picture import Picture
from ptl_cli.reports.grid import Cell, Panel, draw_grid
from ptl_cli.text import one_line


class Corrections(NamedTuple):
    """The same images at each stage, such as "upright", "angled" and "behind the layer"."""

    images: Mapping[str, np.ndarray]  # (n, H, W, C), with white at 1
    answers: Mapping[str, Sequence[str]]  # the class that the model gives to each


def draw_corrections(corrections: Corrections) -> Picture:
    rows = [
        (
            stage,
            [
                Cell(image.clip(0, 1), caption=one_line(answer))
                for image, answer in zip(images, corrections.answers[stage], strict=True)
            ],
        )
        for stage, images in corrections.images.items()
    ]
    title = "What the layer does, with the unchanged model's answer under each image"
    return draw_grid([Panel(title, [], rows, side=128)])
