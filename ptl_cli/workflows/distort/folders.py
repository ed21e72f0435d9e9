"""Distorting a folder into another that mirrors it, and the `homographies.jsonl` that lists it."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import Path

from ptl_cli.errors import PtlError
from ptl_cli.inputs.names import file_behind, kind_of
from ptl_cli.progress import OnProgress
from ptl_cli.results.files import checksum
from ptl_cli.results.journal import JournalEntry, stays_inside
from ptl_cli.results.journalled_folder import Save
from ptl_cli.results.output_file import relative_name
from ptl_cli.results.records import DISTORTED, VERSION, distorted_lines
from ptl_cli.results.result_folder import (
    JOB_KEY,
    SHARED_KEY,
    Done,
    Job,
    ResultFolder,
    open_result_folder,
)
from ptl_cli.workflows.distort.folder_plan import FolderPlan
from ptl_cli.workflows.distort.request import Request
from ptl_cli.workflows.distort.source import note_plan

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
    default: str,
    on_progress: OnProgress,
) -> DistortedFolder:
    """Distort the plan's images into the request's output, or else into `default`.

    A distorted folder is one data set, so nothing of an earlier job stays that this one lacks.
    """
    numbers, root = range(len(plan.images)), plan.distorter.root
    settings = _settings(request, request.output or Path(default))
    job = Job("distort", settings, [], request.overwrite, request.resume)

    def work(number: int, save: Save) -> Done:
        name, made = plan.images[number], plan.distorter.distort(plan.copies(number), save)
        lines = [json.dumps({"file": name, **copy, "version": VERSION}) for copy in made.copies]
        return Done([lines, made.dropped, made.coco_parts])

    with open_result_folder(request.output, default, job, _released_entries) as folder:
        reads = (file for number in numbers for file in plan.task(number).reads)
        inputs = chain([request.source], (root / name for name in plan.shared_labels), reads)
        shared = [DISTORTED, *plan.shared_labels]
        waiting = folder.plan(len(numbers), plan.task, shared, inputs, lambda _: True)
        note_plan(plan)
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
        **asdict(request.label_options),
        **{name: getattr(request, name) for name in ("labels", "min_visible", "keep_originals")},
        "split": request.splits,
    }
    return json.loads(json.dumps(settings))


def _write_shared(
    plan: FolderPlan, folder: ResultFolder, result: DistortedFolder, save: Save
) -> None:
    """Write the record, and the files that depend on the results of many images."""
    layout, outputs = plan.distorter.layout, {}
    listed_once = [*layout.carried, *layout.lists]
    coco_parts: dict[str, list[str]] = defaultdict(list)

    def record() -> Iterator[bytes]:
        for entry in filter(lambda entry: entry.details, folder.entries(plan.images)):
            lines, dropped, parts = entry.details
            if listed_once and not result.count:
                first = json.loads(lines[0])
                lines[0] = json.dumps(first | {"labels": [*first["labels"], *listed_once]})
            result.count += len(lines)
            result.dropped += dropped
            if layout.lists:
                outputs[entry.key] = plan.rule.outputs(entry.key)
            for name, own in parts.items():
                coco_parts[name] += own
            yield "\n".join([*lines, ""]).encode()

    save(DISTORTED, record())
    for name, data in layout.whole_set_files(outputs, coco_parts):
        save(name, data)


def _released_entries(folder: Path) -> Iterator[JournalEntry]:
    """Translate the `homographies.jsonl` of a folder that has no journal. It has no settings."""
    names = [name for _, output, labels in distorted_lines(folder) for name in (output, *labels)]
    if names:
        yield JournalEntry(JOB_KEY, {}, {"command": "distort", "settings": {}})
        yield JournalEntry(SHARED_KEY, dict.fromkeys([DISTORTED, *filter(stays_inside, names)]))
