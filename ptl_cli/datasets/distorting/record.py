"""homographies.jsonl: what `ptl distort` wrote in a folder, a line for each image."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ptl_cli.errors import InputError, check_version

VERSION = 1
RECORD = "homographies.jsonl"


def matrix_fields(matrices: list[Any]) -> dict[str, Any]:
    """A file's matrices for JSON. Pages share a pose, but their sizes may differ."""
    pages = {"page_matrices": matrices} if len(matrices) > 1 else {}
    return {"matrix": matrices[0], **pages}


def as_text(file: str, fields: dict[str, Any]) -> str:
    return json.dumps({"file": file, **fields, "version": VERSION}) + "\n"


def recorded_originals(folder: Path) -> dict[str, str]:
    """The file that each image in `folder` was made from, if `ptl distort` wrote it."""
    return {output: file for file, output, _ in _lines(folder)}


def recorded_files(folder: Path) -> set[str]:
    """What an earlier job wrote in `folder`."""
    names = {name for _, output, labels in _lines(folder) for name in (output, *labels)}
    return {RECORD, *names} if (folder / RECORD).is_file() else set()


def _lines(folder: Path) -> Iterator[tuple[str, str, list[str]]]:
    if not (folder / RECORD).is_file():
        return
    try:
        with (folder / RECORD).open(encoding="utf-8-sig") as file:
            for line in map(json.loads, filter(str.strip, file)):
                check_version(folder, line.get("version", VERSION), VERSION)
                yield str(line["file"]), str(line["output"]), list(map(str, line.get("labels", [])))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        cause = f"{folder / RECORD} is damaged, so what ptl wrote there is unknown"
        raise InputError(f"{cause}; choose another name") from None
