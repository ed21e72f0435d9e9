"""The folder of results that mirrors the inputs, and can be resumed."""

import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ptl_cli.datasets.listing import holds_rectified
from ptl_cli.datasets.sources import full_path
from ptl_cli.errors import InputError
from ptl_cli.images.picture import Picture
from ptl_cli.images.write import encode_pages
from ptl_cli.outputs import check_folder, check_replaceable, names_inside, write_file
from ptl_cli.workflows.inputs import Source
from ptl_cli.workflows.rectify.destinations import Destination
from ptl_cli.workflows.rectify.record import RECORD, VERSION, Entry, read_record
from ptl_cli.workflows.rectify.request import Recipe, Request


class Mirror(Destination):
    """Files are written as they come. The record claims them first, so any stop can be resumed."""

    def __init__(
        self, path: Path, places: dict[Source, Path], request: Request, inputs: Sequence[Path]
    ) -> None:
        super().__init__(path)
        check_folder(path, request.overwrite or request.resume, inputs)
        earlier = read_record(path / RECORD) if holds_rectified(path) else {}
        self._earlier = names_inside(earlier.get("written", []))
        ours = {RECORD, *self._earlier} if earlier else set()
        check_replaceable(path, [RECORD, *places.values()], ours)
        self._places, self._resumes = places, request.resume
        self._recipe, self._report = _fingerprint(request.recipe), request.report
        by_file = defaultdict(list)
        for entry in earlier.get("results", []):
            by_file[full_path(str(entry.get("file")))].append(entry)
        own = {source: by_file.pop(full_path(source.name), []) for source in places}
        # Earlier results for inputs that this job lacks.
        self._others = [entry for entries in by_file.values() for entry in entries]
        if request.resume and earlier:
            self._resume(earlier, own)
        elif earlier:
            self._overwrite(earlier, request.inputs)

    def writes(self, path: Path) -> bool:
        names = [Path(), RECORD, *self._places.values()]
        return path.resolve() in {self.path.resolve() / name for name in names}

    def encode(self, source: Source, pages: list[Picture]) -> bytes:
        return encode_pages(self.path / self._places[source], pages)

    @contextmanager
    def opened(self) -> Iterator[None]:
        self._claimed = self._earlier | set(self._places.values())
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

    def _resume(self, earlier: dict[str, Any], own: dict[Source, list[Entry]]) -> None:
        for key, value in self._recipe.items():
            if earlier.get("recipe", {}).get(key) != value:
                raise InputError(f"{self.path} was made with another {key}, so it cannot resume")
        for source, entries in own.items():
            output = self.path / self._places[source]
            has_succeeded = entries and all(entry.get("matrix") for entry in entries)
            if has_succeeded and _is_up_to_date(output, Path(source.name)):
                names = {"file": source.name, "output": str(output)}
                self.entries[source] = [entry | names for entry in entries]
        self._refuse_to_replace_others()
        self.earlier_report = Path(earlier["report"]) if earlier.get("report") else None

    def _overwrite(self, earlier: dict[str, Any], inputs: Sequence[str]) -> None:
        """Redoing one image leaves the others' results, and their job can still be resumed."""
        folders, wanted = {full_path(name) for name in inputs}, set(self._places.values())
        self._others = [
            entry
            for entry in self._others
            if folders.isdisjoint(full_path(str(entry.get("file"))).parents)
            and self._place_of(entry) not in wanted
        ]
        if self._others:
            self._recipe = earlier.get("recipe", self._recipe)

    def _refuse_to_replace_others(self) -> None:
        """Two folders of inputs may have the same names."""
        wanted = {place for source, place in self._places.items() if source not in self.entries}
        for entry in self._others:
            if (place := self._place_of(entry)) in wanted:
                cause = f"{self.path / str(place)} is the result of {entry.get('file')}"
                raise InputError(f"{cause}; give these inputs a folder of their own")

    def _place_of(self, entry: Entry) -> Path | None:
        parts = Path(entry.get("output") or "").parts  # after the folder, as it was named then
        endings = (Path(*parts[first:]) for first in range(len(parts)))
        return next(filter(self._earlier.__contains__, endings), None)

    def _remove_stale(self) -> None:
        """Earlier results of inputs that now failed and, unless resuming, of any that are gone."""
        kept = set(map(self._place_of, self._others))
        stale = set(self._places.values()) if self._resumes else self._claimed - kept
        for source, entries in self.entries.items():
            if any(entry["output"] for entry in entries):
                stale.discard(self._places[source])
        for name in stale & self._earlier:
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


def _is_up_to_date(output: Path, source: Path) -> bool:
    """By the source's last change of any kind, which a copy that keeps its date cannot hide."""
    if not output.is_file():
        return False
    return not source.is_file() or source.stat().st_ctime_ns <= output.stat().st_mtime_ns


def _fingerprint(recipe: Recipe) -> dict[str, Any]:
    """The recipe as JSON, in which a file that it names counts by its content."""
    fields = json.loads(json.dumps(asdict(recipe), default=str))
    for key in ("reference", "mask", "using"):
        if fields[key] and (file := Path(fields[key])).is_file():
            fields[key] = f"sha256:{hashlib.sha256(file.read_bytes()).hexdigest()}"
    return fields
