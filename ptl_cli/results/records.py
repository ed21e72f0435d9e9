"""The published records of a folder of results: `homographies.jsonl` and `results.json`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ptl_cli.errors import InputError, check_version

VERSION = 1  # of both
DISTORTED, RECTIFIED = "homographies.jsonl", "results.json"
JOURNAL = ".ptl-journal"
UNFINISHED = ".ptl-unfinished"  # is in the folder from the start of a job until its end


def is_result_folder(folder: Path) -> bool:
    """Whether `ptl distort` or `ptl rectify` wrote to it. Before 0.4, they kept no journal."""
    has_job = (folder / JOURNAL).is_file() or (folder / UNFINISHED).is_file()
    return has_job or is_distorted(folder) or is_rectified(folder)


def is_distorted(folder: Path) -> bool:
    with suppress(OSError, ValueError), (folder / DISTORTED).open("rb") as file:
        match json.loads(file.readline()):
            case {"file": str(), "output": str(), "matrix": list()}:
                return True
    return False


def is_rectified(folder: Path) -> bool:
    with suppress(OSError, ValueError):
        match json.loads((folder / RECTIFIED).read_bytes()):
            case {"version": int(), "recipe": dict(), "results": list(), "written": list()}:
                return True
    return False


def distorted_lines(folder: Path) -> Iterator[tuple[str, str, list[str]]]:
    """Yield the original, the output and the labels of each image that `ptl distort` wrote."""
    if not is_distorted(folder):
        return
    try:
        with (folder / DISTORTED).open(encoding="utf-8-sig") as file:
            for line in map(json.loads, filter(str.strip, file)):
                check_version(folder, line.get("version", VERSION), VERSION)
                yield str(line["file"]), str(line["output"]), list(map(str, line.get("labels", [])))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        cause = f"{folder / DISTORTED} is damaged, so what ptl wrote there is unknown"
        raise InputError(f"{cause}; choose another name") from None


def matrix_fields(matrices: list[Any]) -> dict[str, Any]:
    """Return a file's matrices for JSON. Its pages share a pose, but their sizes may differ."""
    pages = {"page_matrices": matrices} if len(matrices) > 1 else {}
    return {"matrix": matrices[0], **pages}


def read_rectified(path: Path) -> dict[str, Any]:
    """Read a `results.json`, or what `ptl rectify --json` printed."""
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
