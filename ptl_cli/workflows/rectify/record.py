"""Results as JSON: what `--json` prints and `results.json` holds."""

import json
from pathlib import Path
from typing import Any

from ptl_cli.datasets.listing import RECTIFIED
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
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
