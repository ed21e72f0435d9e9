"""The folder of results that mirrors the inputs, and can be resumed."""

import hashlib
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ptl_cli.datasets.sources import full_path, is_array_set, is_folder
from ptl_cli.errors import InputError
from ptl_cli.images.picture import Picture
from ptl_cli.images.write import encode_pages
from ptl_cli.outputs import check_folder, check_replaceable, write_file
from ptl_cli.workflows.inputs import Source
from ptl_cli.workflows.rectify.destinations import Destination
from ptl_cli.workflows.rectify.earlier import Earlier, checksum
from ptl_cli.workflows.rectify.record import RECORD, VERSION, Entry
from ptl_cli.workflows.rectify.request import Recipe, Request


class Mirror(Destination):
    """Files are written as they come. The record claims them first, so any stop can be resumed."""

    def __init__(
        self, path: Path, places: dict[Source, Path], request: Request, inputs: Sequence[Path]
    ) -> None:
        super().__init__(path)
        check_folder(path, request.overwrite or request.resume, inputs)
        self._earlier = earlier = Earlier(path)
        self._places, self._resumes = earlier.in_same_places(places), request.resume
        ours = {RECORD, *earlier.written} if earlier.record else set()
        check_replaceable(path, [RECORD, *self._places.values()], ours)
        self._recipe, self._report = _fingerprint(request.recipe), request.report
        own = {full_path(source.name) for source in places}
        # Earlier results, for inputs that this job lacks.
        self._others = [
            entry
            for file, entries in earlier.by_file.items()
            if file not in own
            for entry in entries
        ]
        if earlier.record and request.resume:
            self._resume()
        elif earlier.record:
            self._overwrite(request.inputs)

    def writes(self, path: Path) -> bool:
        names = [Path(), RECORD, *self._places.values()]
        return path.resolve() in {self.path.resolve() / name for name in names}

    def encode(self, source: Source, pages: list[Picture]) -> bytes:
        return encode_pages(self.path / self._places[source], pages)

    def add(self, source: Source, encoded: Any, entries: list[Entry]) -> None:
        stamp = {"crc32": checksum(source)}
        super().add(source, encoded, [entry | stamp for entry in entries])

    @contextmanager
    def opened(self) -> Iterator[None]:
        self._claimed = self._earlier.written | set(self._places.values())
        self._save()
        try:
            yield
            self._remove_stale()
        finally:
            self._save()

    def _write(self, source: Source, encoded: bytes) -> Path:
        if time.monotonic() > self._next_save:
            self._save()
        write_file(self.path / self._places[source], encoded)
        return self.path / self._places[source]

    def _resume(self) -> None:
        record = self._earlier.record
        for key, value in self._recipe.items():
            if record.get("recipe", {}).get(key) != value:
                raise InputError(f"{self.path} was made with another {key}, so it cannot resume")
        planned = set(self._places.values())
        for source, place in self._places.items():
            entries = self._earlier.by_file.get(full_path(source.name), [])
            done = self._finished_place(source, entries) if entries else None
            # A correction may be in another format.
            if done and (done == place or (done.parent == place.parent and done not in planned)):
                self._places[source] = done
                names = {"file": source.name, "output": str(self.path / done)}
                self.entries[source] = [entry | names for entry in entries]
        self._refuse_to_replace_others()
        self.earlier_report = Path(record["report"]) if record.get("report") else None

    def _finished_place(self, source: Source, entries: list[Entry]) -> Path | None:
        first, place = entries[0], self._earlier.place_of(entries[0])
        is_whole = (
            place and (self.path / place).is_file() and all(one.get("matrix") for one in entries)
        )
        if not is_whole or first.get("recipe", self._recipe) != self._recipe:
            return None
        is_changed = "crc32" in first and first["crc32"] != checksum(source)
        return None if is_changed else place

    def _overwrite(self, inputs: Sequence[str]) -> None:
        record, wanted = self._earlier.record, set(self._places.values())
        folders = {full_path(name) for name in inputs if is_folder(name) or is_array_set(name)}
        self._others = [
            entry
            for entry in self._others
            if folders.isdisjoint(full_path(str(entry.get("file"))).parents)
            and self._earlier.place_of(entry) not in wanted
        ]
        if self._others and not folders:  # a correction, after which the job can still resume
            self._recipe = record.get("recipe", self._recipe)
            self._report = record.get("report") or self._report
        elif record.get("recipe") != self._recipe:
            self._others = [{"recipe": record.get("recipe")} | entry for entry in self._others]

    def _refuse_to_replace_others(self) -> None:
        """Two folders of inputs may have the same names."""
        wanted = {place for source, place in self._places.items() if source not in self.entries}
        for entry in self._others:
            if (place := self._earlier.place_of(entry)) in wanted:
                cause = f"{self.path / str(place)} is the result of {entry.get('file')}"
                raise InputError(f"{cause}; give these inputs a folder of their own")

    def _remove_stale(self) -> None:
        """Earlier results of inputs that now failed and, unless resuming, of any that are gone."""
        kept = set(map(self._earlier.place_of, self._others))
        stale = set(self._places.values()) if self._resumes else self._claimed - kept
        for source, entries in self.entries.items():
            if any(entry["output"] for entry in entries):
                stale.discard(self._places[source])
        for name in stale & self._earlier.written:
            (self.path / name).unlink(missing_ok=True)
        self._claimed -= stale

    def _save(self) -> None:
        started = time.monotonic()
        results = [entry for source in self._places for entry in self.entries.get(source, [])]
        report = self._report or self.earlier_report
        record = {
            "version": VERSION,
            "recipe": self._recipe,
            "results": self._others + results,
            "report": report and str(report),
            "written": sorted(name.as_posix() for name in self._claimed),
        }
        write_file(self.path / RECORD, json.dumps(record).encode())
        # So that a long record never takes more than a twentieth of the time.
        self._next_save = time.monotonic() + max(1, 20 * (time.monotonic() - started))


def _fingerprint(recipe: Recipe) -> dict[str, Any]:
    """The recipe as JSON, in which a file that it names counts by its content."""
    fields = json.loads(json.dumps(asdict(recipe), default=str))
    for key in ("reference", "mask", "using"):
        if fields[key] and (file := Path(fields[key])).is_file():
            fields[key] = f"sha256:{hashlib.sha256(file.read_bytes()).hexdigest()}"
    return fields
