"""Distances as files: a matrix in CSV or `.npy`, and neighbours in CSV."""

import json
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ptl_cli.errors import InputError
from ptl_cli.outputs import as_cell, check_file, check_suffix, write_file, writing_csv, writing_file
from ptl_cli.tangent.pairwise import Neighbours

VERSION = 1
_MOST_CSV_ENTRIES = 100_000_000  # about a gigabyte


def check_destination(
    path: Path, overwrite: bool, inputs: Iterable[Path], holds_matrix: bool
) -> None:
    suffixes = (".csv", ".npy") if holds_matrix else (".csv",)
    check_suffix(path, *suffixes)
    check_file(path, overwrite, inputs)
    if _is_npy(path):
        check_file(_names_file(path), overwrite)


def check_matrix_size(path: Path, entries: int) -> None:
    if not _is_npy(path) and entries > _MOST_CSV_ENTRIES:
        raise InputError(
            f"{entries:,} distances pass the limit of {_MOST_CSV_ENTRIES:,} in a CSV file; "
            "use --top, or write a .npy"
        )
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if 4 * entries > shutil.disk_usage(folder).free:
        raise InputError(f"{path} needs {4 * entries / 1e9:.1f} GB, more than is free; use --top")


def write_matrix(
    path: Path, rows: Sequence[str], columns: Sequence[str], bands: Iterable[np.ndarray]
) -> None:
    """`bands` are float32 runs of whole rows."""
    if _is_npy(path):
        _write_npy(path, (len(rows), len(columns)), bands)
        names = {"version": VERSION, "rows": rows, "columns": columns}
        write_file(_names_file(path), json.dumps(names).encode())
        return
    with writing_csv(path) as table:
        table.writerow(["file", *map(as_cell, columns)])
        lines = (line for band in bands for line in band)
        for name, line in zip(rows, lines, strict=True):
            table.writerow([as_cell(name), *map("{:.6g}".format, line.tolist())])


def write_neighbours(
    path: Path, rows: Sequence[str], columns: Sequence[str], found: Neighbours
) -> None:
    with writing_csv(path) as table:
        table.writerow(["file", "rank", "neighbour", "tangent"])
        for (row, rank), column in np.ndenumerate(found.indices):
            distance = f"{found.distances[row, rank]:.6g}"
            table.writerow([as_cell(rows[row]), rank + 1, as_cell(columns[column]), distance])


def _write_npy(path: Path, shape: tuple[int, int], bands: Iterable[np.ndarray]) -> None:
    header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": shape}
    with writing_file(path) as aside, aside.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(band.data for band in bands)


def _is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _names_file(path: Path) -> Path:
    return path.with_suffix(".names.json")
