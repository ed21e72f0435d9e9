"""Loss and accuracy, epoch by epoch."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ptl_cli.images.picture import Picture

if TYPE_CHECKING:
    from ptl_cli.networks.training import Epoch


def draw_curves(history: Sequence["Epoch"], title: str) -> Picture:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    figure = Figure(figsize=(9, 3.6), dpi=110, layout="constrained")
    figure.suptitle(title, parse_math=False)
    epochs = [epoch.epoch for epoch in history]
    for axes, metric in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for split, label in (("train", "training batches"), ("val", "validation")):
            values = [getattr(epoch, f"{split}_{metric}") for epoch in history]
            if None not in values:
                axes.plot(epochs, values, marker="." if len(epochs) <= 40 else "", label=label)
        axes.set(xlabel="epoch", ylabel=metric)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False)
    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings(action="ignore"):  # about letters that the font lacks
        canvas.draw()
    return Picture(np.asarray(canvas.buffer_rgba())[..., :3].copy())
