"""Plots of how training or a fit went, and of distances."""

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ptl_cli.images.picture import Picture
from ptl_cli.text import one_line

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ptl_cli.networks.training import Epoch


def draw_curves(history: Sequence["Epoch"], title: str) -> Picture:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    figure = Figure(figsize=(9, 3.6), dpi=110, layout="constrained")
    figure.suptitle(one_line(title), parse_math=False)
    epochs = [epoch.epoch for epoch in history]
    for axes, metric in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for split, label in (("train", "training batches"), ("val", "validation")):
            values = [getattr(epoch, f"{split}_{metric}") for epoch in history]
            if None not in values:
                axes.plot(epochs, values, marker="." if len(epochs) <= 40 else "", label=label)
        axes.set(xlabel="epoch", ylabel=metric)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False)
    return _plotted(figure)


def draw_fit_losses(losses: Sequence[Sequence[float]], width: int) -> Picture:
    """A line for each level of the pyramid, from coarse to fine."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(width / 100, width / 130), dpi=100, layout="constrained")
    axes, first = figure.subplots(), 1
    for number, level in enumerate(losses, 1):
        axes.plot(range(first, first + len(level)), level, marker=".", label=f"level {number}")
        first += len(level)
    axes.set(xlabel="step", ylabel="mean squared error", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return _plotted(figure)


def draw_distances(
    amounts: np.ndarray, curves: Mapping[str, np.ndarray], label: str, width: int
) -> Picture:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width / 100, width / 260), dpi=100, layout="constrained")
    axes = figure.subplots()
    for name, distances in curves.items():
        axes.plot(amounts, distances, marker="." if len(amounts) <= 61 else "", label=name)
    axes.set(xlabel=label, ylabel="distance (root mean square)", ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    return _plotted(figure)


def draw_errors(errors: Mapping[str, Sequence[float]], label: str) -> Picture:
    """A dot for each run, and a bar for each row's mean."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure(figsize=(7.5, 1 + 0.38 * len(errors)), dpi=110, layout="constrained")
    axes = figure.subplots()
    for row, own in enumerate(errors.values()):
        axes.barh(row, np.mean(own), 0.6, color="C0", alpha=0.35)
        axes.plot(own, [row] * len(own), "o", color="C0", markersize=4)
    axes.set_yticks(range(len(errors)), list(errors), parse_math=False)
    axes.set(xlabel=label, ylim=(len(errors) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x", alpha=0.3)
    return _plotted(figure)


def _plotted(figure: "Figure") -> Picture:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return rendered(figure)


def rendered(figure: "Figure") -> Picture:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings(action="ignore"):  # about letters that the font lacks
        canvas.draw()
    return Picture(np.asarray(canvas.buffer_rgba())[..., :3].copy())
