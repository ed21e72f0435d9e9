"""Results as JSON: what `--json` prints, `results.json` holds and `--using` reads."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.images.read import MOST_PIXELS
from ptl_cli.rectification.methods import SavedFit
from ptl_cli.rectification.result import Rectified

VERSION = 1
RECORD = Path("results.json")
Entry = dict[str, Any]


def failed_entry(file: str, method: str, reason: str | None) -> Entry:
    entry = {"file": file, "output": None, "status": "failed", "method": method, "matrix": None}
    mse = {"mse_before": None, "mse_after": None} if method == "reference" else {}
    return {**entry, "corners": None, "confidence": None, "reason": reason, **mse}


def entry_for(file: str, result: Rectified) -> Entry:
    entry = failed_entry(file, result.method, result.reason)
    entry |= {key: getattr(result, key) for key in entry if key not in ("file", "output")}
    entry |= {
        "input_size": result.input_size,
        "size": None if result.image is None else Size.of(result.image),
    }
    if result.stages:
        entry["stages"] = np.array(result.stages)
    return {
        key: value.tolist() if isinstance(value, np.ndarray) else value
        for key, value in entry.items()
    }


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
    if record.get("version", VERSION) not in range(VERSION + 1):
        raise InputError(f"{path} was written by a newer ptl; upgrade to read it")
    return record


def is_output_folder(folder: Path) -> bool:
    try:
        return "written" in read_record(folder / RECORD)
    except InputError:
        return False


def saved_fits(path: Path) -> Callable[[str], SavedFit]:
    """By an input's name: the record's only fit, or else that of the file with the same name."""
    path = path / RECORD if path.is_dir() else path
    entries = [entry for entry in read_record(path)["results"] if entry.get("matrix") is not None]
    if not entries:
        raise InputError(f"{path}: has no fit that succeeded")
    fits = [_saved_fit(entry, path) for entry in entries]
    if _all_alike(fits):
        return lambda _: fits[0]
    by_name: dict[str, list[SavedFit]] = {}
    for entry, fit in zip(entries, fits, strict=True):
        by_name.setdefault(Path(str(entry.get("file"))).stem, []).append(fit)

    def fit_for(name: str) -> SavedFit:
        namesakes = by_name.get(Path(name).stem, [])
        if not namesakes or not _all_alike(namesakes):
            raise InputError(
                f"{path} has {len(fits)} different fits, and not one for this name; "
                "fit once, with --shared"
            )
        return namesakes[0]

    return fit_for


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
