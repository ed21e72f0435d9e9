"""Distorting a folder into another that mirrors it, and the `homographies.jsonl` that lists it."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import Path

from ptl_cli.errors import PtlError
from ptl_cli.geometry.homography import Size
from ptl_cli.inputs.names import file_behind, kind_of
from ptl_cli.inputs.walk import note_left_out
from ptl_cli.progress import OnProgress, ignore_progress
from ptl_cli.results.files import checksum
from ptl_cli.results.journal import JournalEntry, stays_inside
from ptl_cli.results.output_file import relative_name
from ptl_cli.results.records import DISTORTED, VERSION, distorted_lines
from ptl_cli.results.result_folder import (
    JOB_KEY,
    SHARED_KEY,
    Done,
    Job,
    ResultFolder,
    Save,
    open_result_folder,
)
from ptl_cli.workflows.distort.folder_plan import FolderPlan
from ptl_cli.workflows.distort.request import Request
from ptl_cli.workflows.distort.source import note_layout

_SMALL_FILE = 2**17  # bytes. On such files Python's own work weighs as much as the codec's


@dataclass
class DistortedFolder:
    path: Path
    count: int = 0  # images written
    dropped: int = 0  # labels of which too little was left
    failures: dict[Path, str] = field(default_factory=dict)  # the reason, by input


def distort_folder(
    request: Request,
    plan: FolderPlan,
    default: str = "",
    on_progress: OnProgress = ignore_progress,
    only: Sequence[int] | None = None,
) -> DistortedFolder:
    """Distort the plan's images, or `only` some, into the request's output or else `default`.

    A distorted folder is one data set, so nothing of an earlier job stays that this one lacks.
    """
    numbers, root = range(len(plan.images)) if only is None else only, plan.distorter.root
    settings = _settings(request, request.output or Path(default))
    job = Job("distort", settings, [], request.overwrite, request.resume)

    def work(index: int, save: Save) -> Done:
        name, made = (
            plan.images[numbers[index]],
            plan.distorter.distort(plan.copies(numbers[index]), save),
        )
        lines = [json.dumps({"file": name, **copy, "version": VERSION}) for copy in made.copies]
        return Done([lines, made.dropped, made.left_out])

    with open_result_folder(request.output, default, job, _released_entries) as folder:
        reads = (file for number in numbers for file in plan.task(number).reads)
        inputs = chain([request.source], (root / name for name in plan.shared_labels), reads)
        shared = [DISTORTED, *plan.shared_labels]
        waiting = folder.plan(
            len(numbers), lambda index: plan.task(numbers[index]), shared, inputs, lambda _: True
        )
        note_layout(plan.distorter.layout, request)
        are_small = bool(plan.file_sizes.mean() < _SMALL_FILE)
        failures = folder.fill(plan.batches(waiting), work, on_progress, holds_gil=are_small)
        result = DistortedFolder(folder.path, failures={root / k: v for k, v in failures.items()})
        if any(entry.details for entry in folder.entries(plan.images)):
            folder.write_shared(lambda save: _write_shared(plan, folder, result, save))
        folder.finish()
    if len(failures) == len(numbers):
        reason = next(iter(failures.values()))
        raise PtlError(f"none of the {len(numbers)} images could be used; {reason}")
    return result


def _settings(request: Request, folder: Path) -> dict[str, object]:
    source, file = request.source, Path(file_behind(request.source))
    settings = {
        "source": relative_name(source, folder) if file.exists() else source,
        "data set": checksum(file) if kind_of(source) == "member" else None,
        **asdict(request.distortion),
        **{name: getattr(request, name) for name in ("labels", "mask_fill", "min_visible")},
    }
    return json.loads(json.dumps(settings))


def _write_shared(
    plan: FolderPlan, folder: ResultFolder, result: DistortedFolder, save: Save
) -> None:
    """Write the record, and the label files that need the matrices of all their images."""
    distorter, layout = plan.distorter, plan.distorter.layout
    moves, left_out = defaultdict(list), []

    def record() -> Iterator[bytes]:
        for entry in filter(lambda entry: entry.details, folder.entries(plan.images)):
            lines, dropped, not_labels = entry.details
            if layout.carried and not result.count:  # files of the whole set are listed once
                first = json.loads(lines[0])
                lines[0] = json.dumps(first | {"labels": [*first["labels"], *layout.carried]})
            result.count += len(lines)
            result.dropped += dropped
            left_out.extend(not_labels)
            for copy in map(json.loads, lines if layout.cocos_of(entry.key) else ()):
                move = distorter.move(copy["matrix"], Size(*copy["size"]))
                moves[entry.key].append((copy["output"], move))
            yield "\n".join([*lines, ""]).encode()

    save(DISTORTED, record())
    for name, data in layout.carried.items():
        save(name, data)
    for name, coco in layout.cocos.items():
        if not moves.keys().isdisjoint(coco.entries):
            data, dropped = coco.moved(moves)
            save(name, data)
            result.dropped += dropped
    note_left_out(left_out, "is no YOLO label")


def _released_entries(folder: Path) -> Iterator[JournalEntry]:
    """Translate the `homographies.jsonl` of a folder that has no journal. It has no settings."""
    names = [name for _, output, labels in distorted_lines(folder) for name in (output, *labels)]
    if names:
        yield JournalEntry(JOB_KEY, {}, {"command": "distort", "settings": {}})
        yield JournalEntry(SHARED_KEY, dict.fromkeys([DISTORTED, *filter(stays_inside, names)]))
