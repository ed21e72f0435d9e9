"""Rectifying into a folder that mirrors the inputs, and the `results.json` that describes it.

Such a folder may collect the results of several jobs. So the journal knows each input by its path
as seen from the folder, which is the same from any working directory.
"""

import hashlib
import json
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path, PurePath
from posixpath import dirname, splitext
from typing import Any

from ptl_cli.errors import PtlError
from ptl_cli.inputs.collection import Item, is_one_image
from ptl_cli.inputs.names import file_behind, full_path, kind_of
from ptl_cli.progress import OnProgress, ignore_progress
from ptl_cli.results.files import checksum
from ptl_cli.results.journal import JournalEntry, stays_inside
from ptl_cli.results.journalled_folder import Save
from ptl_cli.results.output_file import relative_name
from ptl_cli.results.records import RECTIFIED, VERSION, is_rectified, read_rectified
from ptl_cli.results.result_folder import (
    JOB_KEY,
    SHARED_KEY,
    Done,
    Job,
    ResultFolder,
    Task,
    checksum_of,
    open_result_folder,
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
    settings = _portable(request.recipe.settings(), wanted)
    given = [_key(name, wanted) for name in request.inputs]
    job = Job("rectify", settings, given, request.overwrite, request.resume)
    with open_result_folder(request.output, default, job, _released_entries) as folder:
        keys = [_key(item.name, folder.path) for item in items]
        keys, places = _as_before(folder, items, keys, places, request.resume)
        whole = [key for key, name in zip(given, request.inputs, strict=True) if _is_whole(name)]
        is_correction = not whole and {one.key for one in folder.entries()}.difference(keys)
        if is_correction and folder.earlier_settings:
            folder.settings = folder.earlier_settings  # so that the first job can still resume

        def task(number: int) -> Task:
            item, place = items[number], places[number]
            pixels = item.pages()[0].pixels.tobytes() if item.member else b""
            reads = [item.name, *rectifier.files_paired_with(item)]
            return Task(keys[number], reads, [place], os.fsencode(dirname(place)) + pixels)

        def is_gone(key: str) -> bool:
            """Whether an earlier input was in a folder that is given now, and no longer is."""
            file = Path(folder.input_of(key))
            return request.overwrite and any(file.is_relative_to(folder.input_of(k)) for k in whole)

        def work(number: int, save: Save) -> Done:
            item, progress = items[number], on_progress if is_alone else ignore_progress
            try:
                pages = _save_item(item, rectifier, folder.path, places[number], save, progress)
            except PtlError as error:
                if is_alone:
                    raise
                pages = [rectifier.failure(item, error)]
            reason = next((page["reason"] for page in pages if not page["matrix"]), None)
            return Done(_details(pages, places[number], folder.settings), reason)

        is_alone, report = is_one_image(request.inputs), request.report or recorded_report(wanted)
        waiting = folder.plan(len(items), task, [RECTIFIED], request.paths_read(items), is_gone)
        if waiting:
            rectifier.learn_shared_fit(items)
        given_now = dict(zip(keys, items, strict=True))
        try:
            if is_alone and waiting:
                refused = folder.fill_one(0, work)
            else:
                batches = [[number] for number in waiting]
                refused = folder.fill(batches, work, on_progress, rectifier.holds_gil(items))
        except (KeyboardInterrupt, PtlError):
            if folder.has_started:
                _write_record(folder, given_now, report)
            raise
        records = _write_record(folder, given_now, report)
        folder.finish()
    for key, reason in refused.items():
        records[key] = [rectifier.failure(given_now[key], PtlError(reason))]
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


def recorded_report(folder: Path) -> str | None:
    return read_rectified(folder / RECTIFIED).get("report") if is_rectified(folder) else None


def _is_whole(name: str) -> bool:
    return kind_of(name) in ("folder", "set")


def _key(name: str, folder: Path) -> str:
    is_built_in = kind_of(name) != "file" and not os.path.exists(file_behind(name))
    return name if is_built_in else relative_name(name, folder)


def _details(pages: list[PageRecord], place: str | None, recipe: object) -> dict[str, Any]:
    return {"pages": pages, "place": place, "recipe": recipe}


def _portable(recipe: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Name the recipe's files by their content, and a folder of references by its path."""
    for option in ("reference", "mask", "using"):
        name = recipe.get(option) or ""
        if option == "using" and os.path.isdir(name):
            name = f"{name}/{RECTIFIED}"
        if os.path.isdir(name):
            recipe = recipe | {option: relative_name(name, folder)}
        elif name and (file := Path(file_behind(name))).is_file():
            digest, part = hashlib.sha256(file.read_bytes()), name.removeprefix(file_behind(name))
            recipe = recipe | {option: f"sha256:{digest.hexdigest()}{part}"}
    return recipe


def _as_before(
    folder: ResultFolder, items: Sequence[Item], keys: list[str], places: list[str], resumes: bool
) -> tuple[list[str], list[str]]:
    """Give inputs that the folder already knows the keys and the places that they had.

    Given alone, photos/trip/a.jpg still goes to trip/a.jpg, as it did when photos was given. And
    after either folder has moved, an input is known by its place and its content.
    """
    earlier = {one.key: one for one in folder.entries() if one.details and one.details["place"]}
    if not earlier.keys().isdisjoint(keys) and all(kind_of(one.name) == "file" for one in items):
        files, depths = [full_path(item.name) for item in items], {}
        for key, entry in earlier.items():
            depths[Path(folder.input_of(key))] = len(PurePath(entry.details["place"]).parts)
        for root in sorted({file.parents[:depth][-1] for file, depth in depths.items()}):
            if all(file.is_relative_to(root) for file in files):
                places = [
                    file.relative_to(root).with_name(PurePath(place).name).as_posix()
                    for file, place in zip(files, places, strict=True)
                ]
                break
    unclaimed = {earlier[key].details["place"]: earlier[key] for key in earlier.keys() - set(keys)}
    keys = list(keys)
    for number, place in enumerate(places if resumes else ()):
        known = unclaimed.get(place) if keys[number] not in earlier else None
        if known and known.inputs and known.inputs[0] == checksum(items[number].name):
            keys[number] = known.key
    return keys, places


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


def _released_entries(folder: Path) -> Iterator[JournalEntry]:
    """Translate the `results.json` of a folder that has no journal."""
    if not is_rectified(folder):
        return
    record = read_rectified(folder / RECTIFIED)
    settings = _portable(record["recipe"], folder)
    yield JournalEntry(JOB_KEY, {}, {"command": "rectify", "settings": settings})
    unclaimed = {name for name in map(str, record["written"]) if stays_inside(name)}
    by_input = defaultdict(list)
    for page in record["results"]:
        by_input[str(page.get("file")), page.get("crc32")].append(page)
    for (name, crc32), pages in by_input.items():
        parts = next((PurePath(page["output"]).parts for page in pages if page.get("output")), ())
        place = next(
            (p for n in range(len(parts)) if (p := "/".join(parts[n:])) in unclaimed), None
        )
        unclaimed.discard(place or "")
        # The name is relative to where that job ran, which is only sure to be here if the job
        # reached the folder from here without going up.
        named = parts[: len(parts) - len(PurePath(place or "").parts)]
        ran_here = named and ".." not in named and Path.cwd() in folder.resolve().parents
        is_known = ran_here or os.path.isabs(name) or crc32 in (None, checksum(name))
        if is_known or place:
            recipe = _portable(pages[0]["recipe"], folder) if pages[0].get("recipe") else settings
            yield JournalEntry(
                _key(name, folder) if is_known else f"{name} in another folder",
                {place: None} if place else {},
                _details(
                    [{k: v for k, v in p.items() if k != "recipe"} for p in pages], place, recipe
                ),
                zlib.crc32(os.fsencode(dirname(place or "")), checksum_of(recipe)),
                [crc32] if crc32 is not None else None,
                next((str(page.get("reason")) for page in pages if not page.get("matrix")), None),
            )
    yield JournalEntry(SHARED_KEY, dict.fromkeys([RECTIFIED, *sorted(unclaimed)]))
