"""Photos, decoded and resized once into a file that training maps into memory."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from ptl_cli.datasets.groups import SKETCH_SIDE, sketch
from ptl_cli.datasets.splits import digest
from ptl_cli.distortion.posed import Posed
from ptl_cli.errors import InputError, PtlError
from ptl_cli.images.picture import Picture
from ptl_cli.parallel import map_in_order
from ptl_cli.progress import OnProgress
from ptl_cli.results.files import check_writable, write_file, writing_file

_VERSION = 2  # part of the key, so an older cache is simply not found


@dataclass(frozen=True)
class Fitting:
    """How a page becomes a row."""

    fit: Callable[[Picture], np.ndarray]
    shape: tuple[int, int, int]
    dtype: str
    key: object  # differs whenever `fit` or the poses do

    @property
    def row(self) -> np.dtype:
        fields = [("image", self.dtype, self.shape), ("digest", "i8", ())]
        return np.dtype([*fields, ("sketch", "f2", (SKETCH_SIDE**2,))], align=True)


@dataclass(frozen=True)
class Cached:
    rows: np.ndarray  # for each page: its "image", and its original's "digest" and "sketch"
    files: np.ndarray  # each row's number in the listing
    failures: list[str]


def cached_photos(posed: Posed, fitting: Fitting, on_progress: OnProgress) -> Cached:
    """Only files that are new or have changed since the last call are decoded."""
    listed = posed.listed
    folder = _cache_root() / _hash([_VERSION, str(listed.root.resolve()), repr(fitting.key)])
    stamps = [_stamp(posed, number) for number in range(len(listed))]
    path = folder / f"{_hash(stamps)}.rows"
    spans, rows_on_disk = _earlier(path, fitting.row)
    failures: list[str] = []

    def rows_of(number: int) -> np.ndarray:
        if (span := spans.get(stamps[number])) is not None:
            return rows_on_disk[slice(*span)]
        return _decoded(posed.pages(number), fitting)

    # Files that failed are tried again, since an extra may have been installed for them.
    missing = [number for number, stamp in enumerate(stamps) if stamp not in spans]
    is_current = bool(spans) and path.exists() and not _any_works(rows_of, missing, failures)
    if not is_current:
        failures.clear()
        check_writable(folder, "set PTL_CACHE_DIR to another folder")
        _write(path, stamps, map_in_order(rows_of, range(len(listed)), on_progress), failures)
        spans, rows_on_disk = _read(path, fitting.row)
    if not len(rows_on_disk):
        raise InputError(f"none of the {len(listed):,} images could be used; {failures[0]}")
    counts = [stop - start for start, stop in (spans.get(stamp, (0, 0)) for stamp in stamps)]
    return Cached(rows_on_disk, np.arange(len(listed)).repeat(counts), failures)


def _any_works(work: Callable[[int], Any], numbers: list[int], failures: list[str]) -> bool:
    for outcome in map_in_order(work, numbers):
        if not isinstance(outcome, PtlError):
            return True
        failures.append(str(outcome))
    return False


def _decoded(pages: list[tuple[Picture, Picture]], fitting: Fitting) -> np.ndarray:
    rows = np.zeros(len(pages), fitting.row)
    for number, (page, shown) in enumerate(pages):
        rows[number] = fitting.fit(shown), digest(page.pixels), sketch(page.pixels)
    return rows


def _write(
    path: Path, stamps: list[str], outcomes: Iterable[np.ndarray | PtlError], failures: list[str]
) -> None:
    """The rows get their name last, so their index is always there."""
    spans, count = {}, 0
    with writing_file(path) as aside, aside.open("wb") as file:
        for outcome, stamp in zip(outcomes, stamps, strict=True):
            if isinstance(outcome, PtlError):
                failures.append(str(outcome))
            else:
                file.write(outcome.tobytes())
                spans[stamp], count = (count, count + len(outcome)), count + len(outcome)
        write_file(path.with_suffix(".json"), json.dumps(spans).encode())
    for stale in [*path.parent.glob("*.rows"), *path.parent.glob("*.json")]:
        if stale.stem != path.stem:
            stale.unlink(missing_ok=True)


def _earlier(path: Path, row: np.dtype) -> tuple[dict[str, list[int]], np.ndarray]:
    """The rows for these very files if they are there, or else any for this folder."""
    try:
        return _read(path if path.exists() else max(path.parent.glob("*.rows")), row)
    except (OSError, ValueError):  # there is none, or only a part of one
        return {}, np.empty(0, row)


def _read(path: Path, row: np.dtype) -> tuple[dict[str, list[int]], np.ndarray]:
    spans = json.loads(path.with_suffix(".json").read_bytes())
    return spans, np.memmap(path, row, "r") if spans else np.empty(0, row)


def _stamp(posed: Posed, number: int) -> str:
    """The time of the last change of any kind, which a copy that keeps its date cannot hide."""
    try:
        status = posed.listed.file(number).stat()
        state = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    except OSError:
        state = []  # reading it will say why
    return _hash([posed.listed.names[number], state, posed.poses[number].tolist()])


def _hash(value: object) -> str:
    return hashlib.sha1(json.dumps(value).encode(), usedforsecurity=False).hexdigest()[:20]


def _cache_root() -> Path:
    root = os.environ.get("PTL_CACHE_DIR") or platformdirs.user_cache_dir("ptl")
    return Path(root).expanduser() / "photos"
