"""Distorting a folder into another that mirrors it, in a way that can be stopped and resumed."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from ptl_cli.batch import OnProgress, Progress, ignore_progress, map_or_raise
from ptl_cli.datasets.distorting.record import RECORD, as_text, recorded_files
from ptl_cli.datasets.listing import note_left_out
from ptl_cli.errors import PtlError
from ptl_cli.geometry.homography import Size
from ptl_cli.outputs import check_replaceable, names_inside, resumable_folder, write_file
from ptl_cli.workflows.distort.folder_plan import FolderPlan
from ptl_cli.workflows.distort.journal import Entry, Journal, as_line

_JOURNAL = ".journal"
_SMALL_FILE = 2**17  # bytes. On such files Python's own work weighs as much as the codec's
_log = logging.getLogger(__name__)


@dataclass
class FolderResult:
    count: int = 0  # images written
    dropped: int = 0  # labels of which too little was left
    failures: dict[Path, str] = field(default_factory=dict)  # the reason, by input


def distort_folder(plan: FolderPlan, target: Path, on_progress: OnProgress) -> FolderResult:
    earlier = names_inside(recorded_files(target))
    if target.exists():
        check_replaceable(target, map(Path, plan.output_names()), earlier)
    with resumable_folder(target, plan.key(), Path(RECORD), replaces=earlier) as aside:
        return fill_folder(plan, np.arange(len(plan.images)), aside, on_progress)


def fill_folder(
    plan: FolderPlan, numbers: np.ndarray, folder: Path, on_progress: OnProgress = ignore_progress
) -> FolderResult:
    """With those of the plan's images, less any that it already has."""
    with Journal(folder / _JOURNAL, len(plan.images)) as journal:
        remaining = np.setdiff1d(numbers, np.fromiter(_finished(plan, journal, folder), int))
        if done := len(numbers) - len(remaining):
            _log.info("Resuming after %s of %s files", f"{done:,}", f"{len(numbers):,}")
        for lines in _worked(plan, remaining, folder):
            journal.add(lines)
            done += len(lines)
            on_progress(Progress(done, len(numbers), f"{done:,} of {len(numbers):,}"))
        result = _write_record(plan, journal, folder)
    (folder / _JOURNAL).unlink()
    if not result.count:
        reason = next(iter(result.failures.values()))
        raise PtlError(f"none of the {len(numbers)} images could be used; {reason}")
    return result


def _finished(plan: FolderPlan, journal: Journal, folder: Path) -> Iterator[int]:
    """Files that failed are tried again. So are those whose outputs a power cut left empty."""
    for entry in journal.entries():
        files = [(folder / name, size) for name, size in entry["written"].items()]
        is_whole = all(file.is_file() and file.stat().st_size == size for file, size in files)
        if "reason" not in entry and is_whole and entry["stamp"] == plan.stamp(entry["number"]):
            yield entry["number"]
        else:
            for file, _ in files:
                file.unlink(missing_ok=True)


def _worked(
    plan: FolderPlan, numbers: np.ndarray, folder: Path
) -> Iterator[list[tuple[int, bytes]]]:
    work, chunks = partial(_work_on, plan, folder), plan.chunks(numbers)
    are_small = bool(plan.file_sizes.mean() < _SMALL_FILE)
    # Here, so that forked workers inherit the poses and the compiled warp.
    if are_small and chunks:
        yield work(chunks.pop(0))
    yield from map_or_raise(work, chunks, holds_gil=are_small)


def _work_on(plan: FolderPlan, folder: Path, chunk: np.ndarray) -> list[tuple[int, bytes]]:
    written: dict[str, int] = {}  # the sizes of the current file's outputs
    folders: set[str] = set()

    def save(name: str, data: bytes) -> None:
        if (parent := name.rpartition("/")[0]) not in folders:
            (folder / parent).mkdir(parents=True, exist_ok=True)
            folders.add(parent)
        with open(f"{folder}/{name}", "wb") as file:  # noqa: PTH123, since pathlib's time shows
            written[name] = file.write(data)

    lines = []
    for number in chunk.tolist():
        stamp = plan.stamp(number)  # before reading, so that no later edit is missed
        try:
            made = plan.distorter.distort(plan.task(number), save)
            copies = [as_text(plan.images[number], copy) for copy in made.copies]
            entry: Entry = {"copies": copies, "dropped": made.dropped, "left_out": made.left_out}
        except PtlError as error:
            entry = {"reason": str(error)}
        lines.append(as_line(number, {**entry, "stamp": stamp, "written": written}))
        written.clear()
    return lines


def _write_record(plan: FolderPlan, journal: Journal, folder: Path) -> FolderResult:
    """And the label files that images share, which need all their matrices."""
    distorter, layout, result = plan.distorter, plan.distorter.layout, FolderResult()
    moves, left_out = defaultdict(list), []
    with (folder / RECORD).open("w", encoding="utf-8") as record:
        for entry in journal.entries():
            name = plan.images[entry["number"]]
            if "reason" in entry:
                result.failures[distorter.root / name] = entry["reason"]
                continue
            if layout.carried and not result.count:  # files of the whole set are listed once
                first = json.loads(entry["copies"][0])
                first["labels"] += layout.carried
                entry["copies"][0] = json.dumps(first) + "\n"
            record.writelines(entry["copies"])
            result.count += len(entry["copies"])
            result.dropped += entry["dropped"]
            left_out += entry["left_out"]
            for copy in map(json.loads, entry["copies"] if layout.cocos_of(name) else ()):
                moves[name].append(
                    (copy["output"], distorter.move(copy["matrix"], Size(*copy["size"])))
                )
    for name, data in layout.carried.items():
        write_file(folder / name, data)
    for name, coco in layout.cocos.items():
        if not moves.keys().isdisjoint(coco.entries):
            data, dropped = coco.moved(moves)
            write_file(folder / name, data)
            result.dropped += dropped
    note_left_out(left_out, "is no YOLO label")
    return result
