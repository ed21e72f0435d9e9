"""Rectifying into a folder that mirrors the inputs, and the `results.json` that describes it."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from posixpath import dirname, splitext

from ptl_cli.errors import PtlError
from ptl_cli.inputs.collection import Item, is_one_image
from ptl_cli.inputs.names import kind_of
from ptl_cli.progress import OnProgress, ignore_progress
from ptl_cli.results.journalled_folder import Save
from ptl_cli.results.records import RECTIFIED, VERSION
from ptl_cli.results.result_folder import (
    Done,
    Job,
    ResultFolder,
    Task,
    open_result_folder,
)
from ptl_cli.workflows.rectify.earlier_jobs import (
    entry_details,
    key_of,
    keys_and_places,
    portable,
    recorded_report,
    released_entries,
)
from ptl_cli.workflows.rectify.pages import pages_of
from ptl_cli.workflows.rectify.record import PageRecord, with_output
from ptl_cli.workflows.rectify.rectifier import Output, Rectifier
from ptl_cli.workflows.rectify.request import Request
from ptl_cli.workflows.rectify.stack import file_of, rectify_pages
from ptl_cli.workflows.rectify.writers import writer_for


def rectify_into_folder(
    request: Request,
    default: str,
    items: Sequence[Item],
    places: list[str],
    rectifier: Rectifier,
    on_progress: OnProgress,
) -> tuple[Path, list[list[PageRecord]]]:
    """Return the folder, and the records of each item's pages. `places` are the results' names."""
    wanted = request.output or Path(default)
    settings = portable(request.recipe.settings(), wanted)
    given = {key_of(name, wanted): name for name in request.inputs}
    job = Job("rectify", settings, list(given), request.overwrite, request.resume)
    with open_result_folder(request.output, default, job, released_entries) as folder:
        given_folders = [key for key, name in given.items() if kind_of(name) in ("folder", "set")]
        starts_afresh = request.overwrite and not request.resume and bool(given_folders)
        keys, places = keys_and_places(folder, items, places, starts_afresh)
        # Redoing single files in a folder that holds other results too is a correction. The folder
        # then keeps its settings, so that the job which filled it can still resume.
        others = {entry.key for entry in folder.entries()}.difference(keys)
        is_correction = others and not given_folders
        if is_correction and folder.earlier_settings:
            folder.settings = folder.earlier_settings

        def task(number: int) -> Task:
            item, place = items[number], places[number]
            pixels = item.pages()[0].pixels.tobytes() if item.member else b""
            reads = [item.name, *rectifier.files_paired_with(item)]
            return Task(keys[number], reads, [place], os.fsencode(dirname(place)) + pixels)

        def should_drop(key: str) -> bool:
            """Whether `--overwrite` removes the result of an earlier input that this job lacks.

            It does if the input was in one of the given folders, since it is gone from there.
            """
            file = Path(folder.input_of(key))
            return request.overwrite and any(
                map(file.is_relative_to, map(folder.input_of, given_folders))
            )

        def work(number: int, save: Save) -> Done:
            item, progress = items[number], on_progress if is_alone else ignore_progress
            try:
                pages = _save_item(item, rectifier, folder.path, places[number], save, progress)
            except PtlError as error:
                if is_alone:
                    raise
                pages = [rectifier.failure(item, error)]
            reason = next((page["reason"] for page in pages if not page["matrix"]), None)
            return Done(entry_details(pages, places[number], folder.settings), reason)

        is_alone, report = is_one_image(request.inputs), request.report or recorded_report(wanted)
        waiting = folder.plan(len(items), task, [RECTIFIED], request.paths_read(items), should_drop)
        if waiting:
            rectifier.learn_shared_fit(items)
        items_by_key = dict(zip(keys, items, strict=True))
        try:
            if is_alone and waiting:
                refused = folder.fill_one(0, work)
            else:
                batches = [[number] for number in waiting]
                refused = folder.fill(batches, work, on_progress, rectifier.holds_gil(items))
        except (KeyboardInterrupt, PtlError):
            if folder.has_started:
                _write_record(folder, items_by_key, report)
            raise
        records = _write_record(folder, items_by_key, report)
        folder.finish()
    for key, reason in refused.items():
        records[key] = [rectifier.failure(items_by_key[key], PtlError(reason))]
    return folder.path, [records[key] for key in keys]


def _save_item(
    item: Item, rectifier: Rectifier, folder: Path, place: str, save: Save, on_progress: OnProgress
) -> list[PageRecord]:
    """Rectify one input into its file, and return its records.

    Where a picture shows several things, each gets a file of its own, or a page in a PDF.
    """
    writer, pages = writer_for(folder / place, rectifier.recipe), pages_of(item)
    on_progress = on_progress if len(pages) > 1 else ignore_progress
    records: list[PageRecord] = []

    def for_the_main_file() -> Iterator[Output]:
        for _, (record, piece) in results:
            records.extend([record] if record else [])
            if record and "item" in record and record["matrix"] and not writer.is_pdf:
                save(_place_of(record, place), writer.blocks([piece]))
            else:
                yield Output(record, piece)

    with closing(rectify_pages(pages, rectifier, writer, True, on_progress)) as results:
        if blocks := file_of(for_the_main_file(), writer):
            save(place, blocks)
    return _with_outputs(records, folder, place)


def _place_of(record: PageRecord, place: str) -> str:
    """Name a result's file: `cards.jpg` gives `cards-1.jpg`, and a second page `cards-2-1.tif`."""
    stem, suffix = splitext(place)
    if "item" not in record or suffix.lower() == ".pdf":
        return place
    numbers = "".join(f"-{record[key]}" for key in ("page", "item") if key in record)
    return f"{stem}{numbers}{suffix}"


def _with_outputs(records: list[PageRecord], folder: Path, place: str) -> list[PageRecord]:
    return [with_output([one], folder / _place_of(one, place))[0] for one in records]


def _write_record(
    folder: ResultFolder, given: dict[str, Item], report: object
) -> dict[str, list[PageRecord]]:
    """Write `results.json` from the journal, and return its records by key."""
    records, written = {}, list[str]()
    others = [entry for entry in folder.entries() if entry.key not in given]
    for entry in [*others, *folder.entries(given)]:
        written += entry.files
        if entry.details is None:
            continue
        pages = entry.details["pages"]
        extra: PageRecord = {"crc32": entry.inputs[0]} if entry.inputs else {}
        if entry.details["recipe"] != folder.settings:
            extra["recipe"] = entry.details["recipe"]
        if entry.key in given:
            pages = _with_outputs(pages, folder.path, entry.details["place"] or "")
            extra["file"] = given[entry.key].name
        records[entry.key] = [page | extra for page in pages]
    record = {
        "version": VERSION,
        "recipe": folder.settings,
        "results": [page for pages in records.values() for page in pages],
        "report": report and str(report),
        "written": sorted(written),
    }
    folder.write_shared(lambda save: save(RECTIFIED, json.dumps(record).encode()))
    return records
