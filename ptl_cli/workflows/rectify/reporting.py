"""`--report`: which picture to draw, and of which results."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ptl_cli.batch import page_name
from ptl_cli.errors import InputError, PtlError
from ptl_cli.geometry.homography import Size
from ptl_cli.images.formats import format_of
from ptl_cli.images.picture import Picture
from ptl_cli.images.write import write_pages
from ptl_cli.outputs import check_file
from ptl_cli.rectification.methods import OutputOptions
from ptl_cli.rectification.photo import Photo
from ptl_cli.rectification.scans import paper_colour
from ptl_cli.rectification.straighten import straighten
from ptl_cli.reports.alignment import Shown, draw_alignment, draw_contact_sheet, draw_stack
from ptl_cli.workflows.inputs import Source
from ptl_cli.workflows.rectify.destinations import Destination
from ptl_cli.workflows.rectify.record import Entry
from ptl_cli.workflows.rectify.rectifier import Rectifier
from ptl_cli.workflows.rectify.request import Request

_ROWS_A_PAGE, _MOST_PAGES = 12, 20
_STACK_COLUMNS = 8
_MOST_LINES = 60  # in each direction


def check_report(
    request: Request, count: int, inputs: list[Path], destination: Destination
) -> list[Path]:
    """The name of each page that the report may need."""
    if (first := request.report) is None:
        return []
    format_of(first)
    is_paged = request.recipe.fit.solver != "adam"
    pages = min(math.ceil(count / _ROWS_A_PAGE), _MOST_PAGES) if is_paged else 1
    paths = [first, *(first.with_stem(f"{first.stem}-{page + 1}") for page in range(1, pages))]
    for path in paths:
        if destination.writes(path):
            raise InputError(f"--report {path} is also the name of a result")
        check_file(path, request.overwrite or first == destination.earlier_report, inputs)
    return paths


def write_report(
    paths: list[Path],
    results: Sequence[tuple[Source, Entry]],
    rectifier: Rectifier,
    losses: list[list[float]],
) -> list[Path]:
    """From the record and the files themselves, so that a resumed job's report is whole."""
    if not paths:
        return []
    if stacked := [result for result in results if "stages" in result[1]]:
        unseen = [
            result for result in stacked if result[0].member and result[0].member.split != "train"
        ]
        shown = [_shown(*result, rectifier) for result in (unseen or stacked)[:_STACK_COLUMNS]]
        write_pages(paths[0], [draw_stack(shown)])
        return paths[:1]
    if len(results) == 1:
        write_pages(paths[0], [draw_alignment(_shown(*results[0], rectifier), losses)])
        return paths
    worst = sorted(results, key=lambda result: _merit(result[1]))
    for number, path in enumerate(paths):
        first = number * _ROWS_A_PAGE
        rows = worst[first : first + _ROWS_A_PAGE]
        title = f"Results {first + 1} to {first + len(rows)} of {len(worst):,}, the worst first"
        write_pages(path, [draw_contact_sheet((_shown(*row, rectifier) for row in rows), title)])
    return paths


def _merit(entry: Entry) -> tuple[int, float]:
    return ["failed", "ok", "unchanged"].index(entry["status"]), entry["confidence"] or 0


def _shown(source: Source, entry: Entry, rectifier: Rectifier) -> Shown:
    image = reference = None
    try:
        image = source.pages()[entry.get("page", 1) - 1]
        if rectifier.reference_for:
            pages = rectifier.reference_for(source)
            reference = pages.pictures[
                pages.numbers.index(entry.get("reference_page", pages.numbers[0]))
            ]
    except PtlError:
        pass  # the entry's reason says why
    name = page_name(Path(source.name).name, entry.get("page"))
    confidence = "" if entry["confidence"] is None else f", confidence {entry['confidence']:.2f}"
    if entry["matrix"] is None:
        return Shown(name, f"failed: {entry['reason']}", image, reference)
    stages = list(np.array(entry.get("stages", [])))
    is_searched = entry["status"] == "ok" and entry["method"] in ("page", "lines")
    found_by = f", by {entry['method']}" if is_searched else ""
    lines, fill = [], rectifier.look.fill
    if image and is_searched and entry["method"] == "lines":  # too many for the record to hold
        lines, fill = _longest_lines(image), fill or paper_colour(Photo(image.pixels))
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


def _longest_lines(image: Picture) -> list[np.ndarray]:
    found = straighten(image.pixels, "lines", OutputOptions(), image.focal_length).lines
    lengths = [np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1) for ends in found]
    return [
        ends[np.argsort(-length)[:_MOST_LINES]] for ends, length in zip(found, lengths, strict=True)
    ]
