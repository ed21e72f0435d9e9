"""Distorting a folder of image files into another that mirrors it."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ptl_cli.batch import OnProgress, map_in_order
from ptl_cli.datasets.dataset import SPLITS, split_named
from ptl_cli.datasets.distortion import Distortion, distort_pages
from ptl_cli.errors import InputError, PtlError
from ptl_cli.images.find import find_images
from ptl_cli.images.read import read_pages
from ptl_cli.images.write import encode_pages
from ptl_cli.outputs import check_folder, check_replaceable, names_inside, writing_folder

VERSION = 1
RECORD = Path("homographies.jsonl")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FolderResult:
    count: int  # files written
    failures: dict[Path, str]  # the reason, by input


def distort_folder(
    source: Path,
    target: Path,
    distortion: Distortion,
    overwrite: bool,
    on_progress: OnProgress,
    val_is_test: bool = False,
) -> FolderResult:
    check_folder(target, overwrite, [source])
    files = _inputs(source, target)
    outputs = {file: _output_names(file, distortion.copies, val_is_test) for file in files}
    earlier = _recorded_files(target)
    check_replaceable(
        target, [RECORD, *(name for names in outputs.values() for name in names)], earlier
    )
    poses = _poses(outputs, distortion)
    count, failures = 0, {}

    with writing_folder(target, replaces=earlier) as aside:

        def distort_file(file: Path) -> list[str]:
            pages, lines = read_pages(source / file), []
            for output, pose in zip(outputs[file], poses[file], strict=True):
                warped, matrices = distort_pages(pages, pose, distortion.fill)
                encoded = encode_pages(target / output, warped)
                (aside / output).parent.mkdir(parents=True, exist_ok=True)
                (aside / output).write_bytes(encoded)
                lines.append(_record_line(file, output, matrices))
            return lines

        with (aside / RECORD).open("w", encoding="utf-8") as record:
            for lines, file in zip(
                map_in_order(distort_file, files, on_progress), files, strict=True
            ):
                if isinstance(lines, PtlError):
                    failures[source / file] = str(lines)
                else:
                    record.writelines(lines)
                    count += len(lines)
        if not count:
            raise PtlError(
                f"none of the {len(files)} images could be used; {next(iter(failures.values()))}"
            )
    return FolderResult(count, failures)


def _inputs(source: Path, target: Path) -> list[Path]:
    def is_output(folder: Path) -> bool:
        if folder.resolve() == target.resolve():
            return True
        if (folder / RECORD).is_file():
            _log.info("Leaving out %s, which ptl distort wrote", folder)
            return True
        return False

    listing = find_images(source, skips=is_output)
    note_left_out(listing.others)
    return listing.images


def note_left_out(files: list[Path]) -> None:
    if others := [path for path in files if path != RECORD]:
        more = f" and {len(others) - 1} more" if len(others) > 1 else ""
        _log.info("Leaving out what is not an image: %s%s", others[0], more)


def _output_names(file: Path, copies: int, val_is_test: bool) -> list[Path]:
    """The suffix stays and every copy is numbered, so no two inputs can share an output."""
    if val_is_test and file.parts[0] == "val":
        file = Path("test", *file.parts[1:])
    if copies == 1:
        return [file]
    return [file.with_stem(f"{file.stem}-{copy + 1}") for copy in range(copies)]


def _poses(outputs: dict[Path, list[Path]], distortion: Distortion) -> dict[Path, np.ndarray]:
    by_split: dict[str, list[Path]] = {split: [] for split in SPLITS}
    for file, names in outputs.items():
        by_split[split_named(names[0].parts[0]) or "train"].append(file)
    return {
        file: poses
        for split, files in by_split.items()
        for file, poses in zip(files, distortion.poses(len(files), split), strict=True)
    }


def matrix_fields(matrices: list[np.ndarray]) -> dict[str, object]:
    """A file's matrices for JSON. Pages share a pose, but their sizes may differ."""
    pages = {"page_matrices": [matrix.tolist() for matrix in matrices]} if len(matrices) > 1 else {}
    return {"matrix": matrices[0].tolist(), **pages}


def _record_line(file: Path, output: Path, matrices: list[np.ndarray]) -> str:
    names = {"file": file.as_posix(), "output": output.as_posix()}
    return json.dumps({**names, **matrix_fields(matrices), "version": VERSION}) + "\n"


def recorded_originals(folder: Path) -> dict[str, str]:
    """The file that each image in `folder` was made from, if `ptl distort` wrote it."""
    if not (folder / RECORD).is_file():
        return {}
    try:
        lines = (folder / RECORD).read_text(encoding="utf-8-sig").split("\n")
        entries = [json.loads(line) for line in lines if line.strip()]
        return {str(entry["output"]): str(entry["file"]) for entry in entries}
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder / RECORD} is damaged, so what ptl wrote there is unknown; choose another name"
        ) from None


def _recorded_files(folder: Path) -> set[Path]:
    """What an earlier run wrote in `folder`."""
    written = names_inside(recorded_originals(folder))
    return {RECORD, *written} if (folder / RECORD).is_file() else set()
