"""What earlier jobs left in a folder of results."""

import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

from ptl_cli.datasets.listing import holds_rectified
from ptl_cli.datasets.sources import full_path
from ptl_cli.outputs import names_inside
from ptl_cli.workflows.inputs import Source
from ptl_cli.workflows.rectify.record import RECORD, Entry, read_record


class Earlier:
    def __init__(self, folder: Path) -> None:
        self.record: dict[str, Any] = (
            read_record(folder / RECORD) if holds_rectified(folder) else {}
        )
        self.written = names_inside(self.record.get("written", []))
        self.by_file: dict[Path, list[Entry]] = defaultdict(list)
        for entry in self.record.get("results", []):
            self.by_file[full_path(str(entry.get("file")))].append(entry)

    def place_of(self, entry: Entry) -> Path | None:
        parts = Path(entry.get("output") or "").parts  # after the folder, as it was named then
        endings = (Path(*parts[first:]) for first in range(len(parts)))
        return next(filter(self.written.__contains__, endings), None)

    def in_same_places(self, places: dict[Source, Path]) -> dict[Source, Path]:
        """Given alone, photos/trip/a.jpg still goes to trip/a.jpg, as when photos was given."""
        files = {source: full_path(source.name) for source in places if not source.member}
        if self.by_file.keys().isdisjoint(files.values()):
            return places
        for root in self._roots():
            if all(file.is_relative_to(root) for file in files.values()):
                return {
                    source: file.relative_to(root).with_name(places[source].name)
                    for source, file in files.items()
                }
        return places

    def _roots(self) -> list[Path]:
        """The folders that the results mirror."""
        depths = {
            file: len(place.parts)
            for file, entries in self.by_file.items()
            for place in filter(None, map(self.place_of, entries))
        }
        return sorted({file.parents[:depth][-1] for file, depth in depths.items()})


def checksum(source: Source) -> int | None:
    """Of a file's content: dates change when a folder is copied, and stay when one is restored."""
    try:
        return zlib.crc32(file.read_bytes()) if (file := Path(source.name)).is_file() else None
    except OSError:
        return None
