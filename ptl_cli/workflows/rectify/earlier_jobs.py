"""What a folder of rectified images knows from earlier jobs: their inputs, places and settings.

Such a folder may collect the results of several jobs. So the journal knows each input by a key, its
path as seen from the folder, which is the same from any working directory. The details of an entry
are its pages' records, its place in the folder, and the settings that it was made with.
"""

import hashlib
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from posixpath import dirname, splitext
from typing import Any

from ptl_cli.inputs.collection import Item
from ptl_cli.inputs.names import file_behind, kind_of
from ptl_cli.results.files import checksum
from ptl_cli.results.journal import JournalEntry, stays_inside
from ptl_cli.results.output_file import relative_name
from ptl_cli.results.records import JOURNAL, RECTIFIED, is_rectified, read_rectified
from ptl_cli.results.result_folder import JOB_KEY, SHARED_KEY, ResultFolder, checksum_of
from ptl_cli.workflows.rectify.record import PageRecord

# Version 0.3 listed the names that it planned, and saved its record every second or two. A listed
# file that is this much newer than the record was therefore written by someone else.
_SECONDS_AFTER_RECORD = 5


def key_of(name: str, folder: Path) -> str:
    is_built_in = kind_of(name) != "file" and not os.path.exists(file_behind(name))
    return name if is_built_in else relative_name(name, folder)


def entry_details(pages: list[PageRecord], place: str | None, recipe: object) -> dict[str, Any]:
    return {"pages": pages, "place": place, "recipe": recipe}


def portable(recipe: dict[str, Any], folder: Path) -> dict[str, Any]:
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


def keys_and_places(
    folder: ResultFolder, items: Sequence[Item], places: list[str], starts_afresh: bool
) -> tuple[list[str], list[str]]:
    """Return each item's key and place. An input that the folder knows keeps both, unless the job
    `starts_afresh`. After either folder has moved, an input is known by its place and content."""
    keys: dict[str, None] = {}
    for item in items:
        key = key_of(item.name, folder.path)
        keys[f"{key} as {item.place}" if key in keys else key] = None  # links may show it twice
    entries = [entry for entry in folder.entries() if entry.details and entry.details["place"]]
    earlier = {entry.key: entry.details["place"] for entry in entries}
    if not earlier.keys().isdisjoint(keys) and all(kind_of(one.name) == "file" for one in items):
        places = _under_earlier_root(folder, list(keys), places, earlier)
    if starts_afresh:
        return list(keys), places

    by_place = {entry.details["place"]: entry for entry in entries}
    planned, chosen = dict(zip(places, keys, strict=True)), {}
    for item, key, place in zip(items, keys, places, strict=True):
        if key in earlier and place != earlier[key]:
            stem, suffix = splitext(earlier[key])[0], splitext(place)[1]
            own = stem + suffix  # which differs from the earlier place if the format does
            if own != earlier[key] and own in by_place:
                own = earlier[key] + suffix
            place = own if planned.setdefault(own, key) == key else place
        elif (known := by_place.get(place)) and key not in earlier and known.key not in keys:
            is_same_file = known.inputs and known.inputs[0] == checksum(item.name)
            key = known.key if is_same_file and not item.member else key
        chosen[key] = place
    return list(chosen), list(chosen.values())


def _under_earlier_root(
    folder: ResultFolder, keys: list[str], places: list[str], earlier: dict[str, str]
) -> list[str]:
    """Given photos/trip, put a new photos/trip/b.jpg at trip/b.jpg, as when photos was given."""
    files = [Path(folder.input_of(key)) for key in keys]
    roots = {
        Path(folder.input_of(key)).parents[: place.count("/") + 1][-1]
        for key, place in earlier.items()
    }
    for root in sorted(roots):
        if all(file.is_relative_to(root) for file in files):
            folders = (file.parent.relative_to(root) for file in files)
            named = zip(folders, places, strict=True)
            return [(above / PurePath(place).name).as_posix() for above, place in named]
    return places


def recorded_report(folder: Path) -> str | None:
    return read_rectified(folder / RECTIFIED).get("report") if is_rectified(folder) else None


def is_released_report(folder: Path, report: Path) -> bool:
    """Whether a folder that has no journal names this report. Newer reports have their own."""
    if (folder / JOURNAL).exists() or recorded_report(folder) != str(report):
        return False
    return report.is_absolute() or _ran_here(folder, read_rectified(folder / RECTIFIED))


def released_entries(folder: Path) -> Iterator[JournalEntry]:
    """Translate the `results.json` of a folder that has no journal."""
    if not is_rectified(folder):
        return
    record = read_rectified(folder / RECTIFIED)
    settings, ran_here = portable(record["recipe"], folder), _ran_here(folder, record)
    yield JournalEntry(JOB_KEY, {}, {"command": "rectify", "settings": settings})
    yield JournalEntry(SHARED_KEY, {RECTIFIED: None})

    listed = {name for name in map(str, record["written"]) if stays_inside(name)}
    by_input = defaultdict(list)
    for page in record["results"]:
        by_input[str(page.get("file")), page.get("crc32")].append(page)
    for (name, crc32), pages in by_input.items():
        files = [output for page in pages if (output := _listed_output(page, listed))]
        place = files[0] if files else None
        listed.difference_update(files)
        if not (place or ran_here):
            continue
        recipe = portable(pages[0]["recipe"], folder) if pages[0].get("recipe") else settings
        records = [{key: one[key] for key in one if key != "recipe"} for one in pages]
        yield JournalEntry(
            key_of(name, folder) if ran_here or os.path.isabs(name) else str(place),
            dict.fromkeys(files),
            entry_details(records, place, recipe),
            zlib.crc32(os.fsencode(dirname(place or "")), checksum_of(recipe)),
            None if crc32 is None else [crc32],
            next((str(page.get("reason")) for page in pages if not page.get("matrix")), None),
        )
    latest = (folder / RECTIFIED).stat().st_mtime + _SECONDS_AFTER_RECORD
    for name in sorted(listed):  # these were planned, and perhaps written just before a kill
        if (folder / name).is_file() and (folder / name).stat().st_mtime < latest:
            yield JournalEntry(name, {name: None})


def _listed_output(page: PageRecord, listed: set[str]) -> str | None:
    """Return the page's output without the folder's name, which may have changed since."""
    parts = PurePath(page.get("output") or "").parts
    endings = ("/".join(parts[first:]) for first in range(len(parts)))
    return next(filter(listed.__contains__, endings), None)


def _ran_here(folder: Path, record: dict[str, Any]) -> bool:
    """Whether the record's job ran in this working directory, to which its names are relative.

    That is so if its outputs lead straight down from here, or if most of its inputs are here.
    """
    pages = record["results"]
    output = next(
        (PurePath(page["output"]) for page in pages if page.get("output")), PurePath("..")
    )
    leads_down = not output.is_absolute() and ".." not in output.parts
    if leads_down and Path(os.path.realpath(output)).is_relative_to(os.path.realpath(folder)):
        return True
    files = {str(page.get("file")): page.get("crc32") for page in pages}
    same = [
        crc32 in (None, checksum(name)) for name, crc32 in files.items() if os.path.exists(name)
    ]
    return 2 * sum(same) > len(same) or all(crc32 is None for crc32 in files.values())
