"""`--using`: which of a record's fits is for which input."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.images.formats import MOST_PIXELS
from ptl_cli.rectification.methods import SavedFit
from ptl_cli.results.records import RECTIFIED, read_rectified
from ptl_cli.workflows.rectify.record import PageRecord


def saved_fits(path: Path) -> Callable[[str, int], SavedFit]:
    """By an input's name and page: the fit of the same name, or else the record's only one."""
    path = path / RECTIFIED if path.is_dir() else path
    entries = read_rectified(path)["results"]
    each = [None if entry.get("matrix") is None else _saved_fit(entry, path) for entry in entries]
    if not (fits := [fit for fit in each if fit]):
        raise InputError(f"{path}: has no fit that succeeded")
    if len(fits) > 1 and _all_alike(fits):  # a shared one
        return lambda *_: fits[0]
    named: dict[tuple[Any, ...], list[SavedFit | None]] = defaultdict(list)
    for entry, fit in zip(entries, each, strict=True):
        for ending in _endings(str(entry.get("file"))):
            named[ending, str(entry.get("page", 1))].append(fit)

    def fit_for(name: str, page: int) -> SavedFit:
        keys = ((ending, str(page)) for ending in _endings(name))
        namesakes = next((named[key] for key in keys if key in named), fits)
        if not (found := [fit for fit in namesakes if fit]):
            raise InputError(f"{path} has no fit for this name: it failed there")
        if len(found) < len(namesakes) or not _all_alike(found):
            raise InputError(
                f"{path} has {len(fits)} different fits, and no single one for this name"
            )
        return found[0]

    return fit_for


def _endings(name: str) -> list[tuple[str, ...]]:
    """The whole path, then ever shorter ends of it without the suffix."""
    path = Path(name)
    parts = (*path.parent.parts, path.stem)
    return [path.parts, *(parts[first:] for first in range(len(parts)))]


def _all_alike(fits: list[SavedFit]) -> bool:
    return all(np.array_equal(fit.matrix, fits[0].matrix) for fit in fits)


def _saved_fit(entry: PageRecord, path: Path) -> SavedFit:
    try:
        matrix = np.array(entry["matrix"], float).reshape(3, 3)
        sizes = [
            Size(*map(int, entry[key])) if entry.get(key) else None
            for key in ("input_size", "size")
        ]
        sized = all(0 < min(size) <= max(size) < MOST_PIXELS for size in sizes if size)
        if sized and np.isfinite(matrix).all() and np.linalg.det(matrix):
            return SavedFit(matrix, *sizes)
    except (ValueError, TypeError, OverflowError):
        pass
    raise InputError(
        f"{path}: the fit of {entry.get('file')} needs an invertible 3x3 matrix, "
        "and sizes as [width, height]"
    )
