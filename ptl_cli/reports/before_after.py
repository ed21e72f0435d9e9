"""A few images of a set, before and after distortion."""

import numpy as np

from ptl_cli.datasets.dataset import Split
from ptl_cli.images.picture import Picture
from ptl_cli.reports.grid import Cell, Panel, draw_grid

_SHOWN = 8


def draw_before_after(original: Split, distorted: Split, title: str) -> Picture:
    chosen = np.arange(min(_SHOWN, len(original)))
    copies = len(distorted) // len(original)
    rows = {"before": original.pixels[chosen], "after": distorted.pixels[chosen * copies]}
    return draw_grid(
        [Panel(title, [], [(label, list(map(Cell, row))) for label, row in rows.items()])]
    )
