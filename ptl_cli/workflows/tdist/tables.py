"""Distances as files: a matrix in CSV or `.npy`, and neighbours in CSV."""

import json
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ptl_cli.errors import InputError
from ptl_cli.inputs.collection import paths_read
from ptl_cli.results.files import check_suffix, csv_writer
from ptl_cli.results.output_file import OutputFile
from ptl_cli.tangent.pairwise import Neighbours
from ptl_cli.text import as_cell

VERSION = 1
_MOST_CSV_ENTRIES = 100_000_000  # about a gigabyte


def output_table(
    given: Path | None, overwrite: bool, names: Sequence[str], is_matrix: bool
) -> OutputFile:
    if given:
        check_suffix(given, *((".csv", ".npy") if is_matrix else (".csv",)))
    return OutputFile(
        given,
        overwrite,
        paths_read(names),
        "distances.csv",
        lambda path: [_names_file(path)] if _is_npy(path) else [],
    )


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
    output: OutputFile, rows: Sequence[str], columns: Sequence[str], bands: Iterable[np.ndarray]
) -> None:
    """`bands` are float32 runs of whole rows."""
    if _is_npy(output.path):
        names = json.dumps({"version": VERSION, "rows": rows, "columns": columns}).encode()
        with output.writing(lambda path: {_names_file(path): names}) as aside:
            _write_npy(aside, (len(rows), len(columns)), bands)
        return
    with output.writing() as aside, csv_writer(aside) as table:
        table.writerow(["file", *map(as_cell, columns)])
        lines = (line for band in bands for line in band)
        for name, line in zip(rows, lines, strict=True):
            table.writerow([as_cell(name), *map("{:.6g}".format, line.tolist())])


def write_neighbours(
    output: OutputFile, rows: Sequence[str], columns: Sequence[str], found: Neighbours
) -> None:
    with output.writing() as aside, csv_writer(aside) as table:
        table.writerow(["file", "rank", "neighbour", "tangent"])
        for (row, rank), column in np.ndenumerate(found.indices):
            distance = f"{found.distances[row, rank]:.6g}"
            table.writerow([as_cell(rows[row]), rank + 1, as_cell(columns[column]), distance])


def _write_npy(path: Path, shape: tuple[int, int], bands: Iterable[np.ndarray]) -> None:
    header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": shape}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(band.data for band in bands)


def _is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _names_file(path: Path) -> Path:
    return path.with_suffix(".names.json")
