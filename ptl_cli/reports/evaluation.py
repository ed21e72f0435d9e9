"""An evaluation's pictures: the confusion matrix, the worst mistakes, and the sweeps."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ptl_cli.images.picture import Picture
from ptl_cli.reports.curves import rendered
from ptl_cli.reports.grid import Cell, Panel, draw_grid, shortened
from ptl_cli.text import one_line

_LETTERS_AN_INCH = 10  # in a title
_MOST_CLASSES = 80  # beyond it, only those that are confused most
_MOST_NUMBERED = 30


class Mistake(NamedTuple):
    name: str
    truth: str
    said: str
    score: float
    pixels: np.ndarray  # as the model saw it


def draw_confusion(counts: np.ndarray, classes: Sequence[str], title: str) -> Picture:
    """Rows are the true classes, each shaded by its own shares."""
    from matplotlib.figure import Figure

    errors = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    order = np.argsort(-errors, kind="stable")
    if len(classes) > _MOST_CLASSES:  # the data may have only ten of ImageNet's thousand
        order = order[(counts.sum(axis=0) + counts.sum(axis=1))[order] > 0]
    columns = np.sort(order[:_MOST_CLASSES])
    rows = columns[counts.sum(axis=1)[columns] > 0] if len(classes) > _MOST_CLASSES else columns
    shown = counts[np.ix_(rows, columns)]
    shares = shown / np.maximum(counts.sum(axis=1, keepdims=True)[rows], 1)
    names, is_numbered = list(map(shortened, classes)), len(columns) <= _MOST_NUMBERED
    longest, cell = max(len(names[one]) for one in columns), 0.42 if is_numbered else 0.15
    width, height = (2 + longest / 12 + len(axis) * cell for axis in (columns, rows))
    figure = Figure(figsize=(width + 0.5, height), dpi=100, layout="constrained")
    part = f", its {len(columns)} most confused classes" if len(columns) < len(order) else ""
    # matplotlib's own wrapping would read a name with two dollar signs as a formula.
    lines = textwrap.fill(one_line(title) + part, round(_LETTERS_AN_INCH * width))
    figure.suptitle(lines, parse_math=False)
    axes = figure.subplots()
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)  # so that a few errors show
    text: dict[str, Any] = {"parse_math": False, "fontsize": 9 if is_numbered else 7}
    axes.set_xticks(
        range(len(columns)), [names[one] for one in columns], rotation=90 * (longest > 3), **text
    )
    axes.set_yticks(range(len(rows)), [names[one] for one in rows], **text)
    axes.set(xlabel="predicted", ylabel="true")
    for row, column in np.argwhere(shares * is_numbered):
        colour = "white" if shares[row, column] > 0.4 else "black"
        count = shown[row, column]
        axes.text(column, row, count, color=colour, ha="center", va="center", fontsize=8)
    return rendered(figure)


def draw_mistakes(mistakes: Sequence[Mistake], columns: int = 6) -> Picture:
    cells = [
        Cell(
            one.pixels.clip(0, 1),
            caption=f"{one.name}\nis {one.truth}\ntaken for {one.said} ({one.score:.0%})",
        )
        for one in mistakes
    ]
    blank = Cell(np.ones((1, 1, 1), np.float32))
    cells += [blank] * (-len(cells) % columns * (len(cells) > columns))
    rows = [("", cells[first : first + columns]) for first in range(0, len(cells), columns)]
    return draw_grid([Panel("The most confident mistakes", [], rows, side=170)])


def draw_sweeps(
    entries: Sequence[Mapping[str, float]], breaks: Mapping[str, Sequence[float]], title: str
) -> Picture:
    """Plot accuracy against each swept name, with error bars and a line where the model breaks."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure(figsize=(2.4 + 3.4 * len(breaks), 3.8), dpi=110, layout="constrained")
    figure.suptitle(title, parse_math=False)
    (panels,) = figure.subplots(1, len(breaks), sharey=True, squeeze=False)
    for axes, (name, broken) in zip(panels, breaks.items(), strict=True):
        values, accuracies, errors = np.transpose(
            [(one[name], one["accuracy"], one["standard_error"]) for one in entries if name in one]
        )
        axes.errorbar(values, accuracies, errors, marker="o", markersize=4, capsize=3)
        for value in broken:
            axes.axvline(value, color="C3", linestyle="--", linewidth=1)
            axes.text(value, 0.03, " breaks ", color="C3", rotation=90, ha="right", va="bottom")
        label = "strength of the distortion" if name == "strength" else f"{name}, in degrees"
        axes.set(xlabel=label, ylim=(0, 1.02))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("accuracy, ± one standard error")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    return rendered(figure)
