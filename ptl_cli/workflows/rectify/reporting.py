"""`--report`: which picture to draw, and of which results."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ptl_cli.errors import InputError, PtlError
from ptl_cli.geometry.homography import Size
from ptl_cli.images.picture import Picture
from ptl_cli.images.write import OutputFigure
from ptl_cli.inputs.collection import Item
from ptl_cli.rectification.methods import OutputOptions
from ptl_cli.rectification.options import Search
from ptl_cli.rectification.photo import Photo
from ptl_cli.rectification.scans import paper_colour
from ptl_cli.rectification.straighten import straighten
from ptl_cli.reports.alignment import Shown, draw_alignment, draw_contact_sheet, draw_stack
from ptl_cli.results.output_file import is_unchanged_output, relative_name
from ptl_cli.text import one_line, page_name
from ptl_cli.workflows.rectify.earlier_jobs import is_released_report
from ptl_cli.workflows.rectify.pages import picture_of
from ptl_cli.workflows.rectify.record import PageRecord
from ptl_cli.workflows.rectify.rectifier import Rectifier
from ptl_cli.workflows.rectify.request import Request

_ROWS_A_PAGE, _MOST_PAGES = 12, 20
_STACK_COLUMNS = 8
_MOST_LINES = 60  # in each direction


def report_pages(
    request: Request, items: Sequence[Item], count: int, output: Path, inside: Sequence[str]
) -> list[OutputFigure]:
    """Check the name of each page that a report on `count` results may need.

    `inside` has the names of the results, if their `output` is a folder.
    """
    if (first := request.report) is None:
        return []
    is_paged = request.recipe.fit.solver != "adam"
    pages = min(math.ceil(count / _ROWS_A_PAGE), _MOST_PAGES) if is_paged else 1
    was_recorded = request.resume and is_released_report(output, first)
    figures = []
    for path in [first, *(first.with_stem(f"{first.stem}-{page + 1}") for page in range(1, pages))]:
        if relative_name(os.path.realpath(path), output) in (".", *inside):
            raise InputError(f"--report {path} is also the name of a result")
        is_redrawn = request.resume and (was_recorded or is_unchanged_output(path))
        figures.append(
            OutputFigure(path, request.overwrite or is_redrawn, request.paths_read(items))
        )
    return figures


def write_report(
    pages: list[OutputFigure],
    results: Sequence[tuple[Item, PageRecord]],
    rectifier: Rectifier,
) -> list[Path]:
    """From the record and the files themselves, so that a resumed job's report is whole."""
    if not pages:
        return []
    if stacked := [result for result in results if "stages" in result[1]]:
        unseen = [
            result for result in stacked if result[0].member and result[0].member.split != "train"
        ]
        shown = [_shown(*result, rectifier) for result in (unseen or stacked)[:_STACK_COLUMNS]]
        return [pages[0].draw(draw_stack(shown))]
    if len(results) == 1:
        return [
            pages[0].draw(draw_alignment(_shown(*results[0], rectifier), rectifier.latest_losses))
        ]
    worst = sorted(results, key=lambda result: _merit(result[1]))
    for number, page in enumerate(pages):
        first = number * _ROWS_A_PAGE
        rows = worst[first : first + _ROWS_A_PAGE]
        title = f"Results {first + 1} to {first + len(rows)} of {len(worst):,}, the worst first"
        page.draw(draw_contact_sheet((_shown(*row, rectifier) for row in rows), title))
    return [page.path for page in pages]


def _merit(entry: PageRecord) -> tuple[int, float]:
    return ["failed", "ok", "unchanged"].index(entry["status"]), entry["confidence"] or 0


def _shown(item: Item, entry: PageRecord, rectifier: Rectifier) -> Shown:
    image = reference = None
    try:
        image = picture_of(item, entry.get("page", 1))
        if rectifier.references:
            pages = rectifier.references.of(item)
            reference = pages.pictures[
                pages.numbers.index(entry.get("reference_page", pages.numbers[0]))
            ]
    except PtlError:
        pass  # the entry's reason says why
    name = page_name(one_line(Path(item.name).name), entry.get("page"))
    confidence = "" if entry["confidence"] is None else f", confidence {entry['confidence']:.2f}"
    if entry["matrix"] is None:
        return Shown(name, f"failed: {one_line(entry['reason'])}", image, reference)
    stages = list(np.array(entry.get("stages", [])))
    is_searched = entry["status"] == "ok" and entry["method"] in ("page", "lines", "verticals")
    found_by = f", by {entry['method']}" if is_searched else ""
    lines, fill = [], rectifier.output.fill
    if image and is_searched and entry["method"] != "page":  # too many for the record to hold
        lines, fill = (
            _longest_lines(image, entry["method"]),
            fill or paper_colour(Photo(image.pixels)),
        )
    return Shown(
        name,
        f"{entry['status']}{found_by}{confidence}",
        image,
        reference,
        np.array(entry["matrix"]),
        Size(*entry["size"]),
        stages,
        lines,
        fill,
    )


def _longest_lines(image: Picture, method: Search) -> list[np.ndarray]:
    found = straighten(image.pixels, method, OutputOptions(), image.focal_length).lines
    lengths = [np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1) for ends in found]
    return [
        ends[np.argsort(-length)[:_MOST_LINES]] for ends, length in zip(found, lengths, strict=True)
    ]
