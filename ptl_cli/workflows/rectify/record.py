"""Results as JSON: what `--json` prints, `results.json` holds and `--using` reads."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ptl_cli.datasets.listing import RECTIFIED
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.images.read import MOST_PIXELS
from ptl_cli.rectification.methods import SavedFit
from ptl_cli.rectification.result import Rectified

VERSION = 1
RECORD = Path(RECTIFIED)
Entry = dict[str, Any]


def entry_for(file: str, result: Rectified) -> Entry:
    entry: Entry = {
        "file": file,
        "output": None,
        "status": result.status,
        "method": result.method,
        "matrix": None if result.matrix is None else result.matrix.tolist(),
        "corners": None if result.corners is None else result.corners.tolist(),
        "confidence": result.confidence,
        "reason": result.reason,
        "input_size": result.input_size,
        "size": None if result.image is None else Size.of(result.image),
    }
    if result.method == "reference":
        entry |= {"mse_before": result.mse_before, "mse_after": result.mse_after}
    if result.stages:
        entry["stages"] = [stage.tolist() for stage in result.stages]
    return entry


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: not JSON ({error})") from None
    results = record.get("results") if isinstance(record, dict) else None
    if not isinstance(results, list) or not all(isinstance(entry, dict) for entry in results):
        raise InputError(f'{path}: has no "results" as `ptl rectify --json` prints them')
    if (version := record.get("version", VERSION)) not in range(VERSION + 1):
        raise InputError(f"{path} has version {version!r}, but this ptl reads up to {VERSION}")
    return record


def saved_fits(path: Path) -> Callable[[str, int], SavedFit]:
    """By an input's name and page: the record's only fit, or else that of the same name."""
    path = path / RECORD if path.is_dir() else path
    entries = [entry for entry in read_record(path)["results"] if entry.get("matrix") is not None]
    if not entries:
        raise InputError(f"{path}: has no fit that succeeded")
    fits = [_saved_fit(entry, path) for entry in entries]
    if _all_alike(fits):
        return lambda *_: fits[0]
    named: dict[tuple[Any, ...], list[SavedFit]] = {}
    for entry, fit in zip(entries, fits, strict=True):
        for ending in _endings(str(entry.get("file"))):
            named.setdefault((ending, str(entry.get("page", 1))), []).append(fit)

    def fit_for(name: str, page: int) -> SavedFit:
        for ending in _endings(name):
            if (namesakes := named.get((ending, str(page)))) and _all_alike(namesakes):
                return namesakes[0]
        raise InputError(f"{path} has {len(fits)} different fits, and no single one for this name")

    return fit_for


def _endings(name: str) -> list[tuple[str, ...]]:
    """The whole path, then ever shorter ends of it without the suffix."""
    path = Path(name)
    parts = (*path.parent.parts, path.stem)
    return [path.parts, *(parts[first:] for first in range(len(parts)))]


def _all_alike(fits: list[SavedFit]) -> bool:
    return all(np.array_equal(fit.matrix, fits[0].matrix) for fit in fits)


def _saved_fit(entry: Entry, path: Path) -> SavedFit:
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
