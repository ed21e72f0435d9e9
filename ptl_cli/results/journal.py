"""The journal: which files `ptl` wrote in a folder, from what, and with what checksums.

It is a file of JSON lines. A job only appends to it, and notes each file before that gets its name,
so it is true whenever the job is killed. Of several lines about one key, the last one counts.
"""

import json
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from ptl_cli.errors import check_version

VERSION = 1
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_append_lock = threading.Lock()  # on Windows, appending is a seek and then a write


class JournalEntry(NamedTuple):
    """What came of one input."""

    key: str
    files: dict[str, int | None]  # the checksum of each file that was written, by its name
    details: Any = None  # what the command needs for its own record
    settings: int | None = None  # a checksum of all that decided the result, except the input
    inputs: list[int | None] | None = None  # the checksums of the files that it was made from
    reason: str | None = None  # why the input failed

    def as_line(self) -> bytes:
        return _encode([VERSION, *self]).encode() + b"\n"


class Journal:
    """Entries are found by their positions in the file, so that a large job needs little memory."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def scan(self, about: str | None = None) -> Iterator[tuple[int, JournalEntry]]:
        """Yield entries with their positions, passing over any line that a kill cut short.

        Lines that do not mention the name that the caller asks `about` are not even parsed.
        """
        position, wanted = 0, b"" if about is None else json.dumps(about).encode()
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            for line in file:
                if wanted in line and (entry := self._parsed(line)):
                    yield position, entry
                position += len(line)

    def read(self, positions: Iterable[int]) -> Iterator[JournalEntry]:
        for line in self.lines(positions):
            yield JournalEntry(*json.loads(line)[1:])

    def lines(self, positions: Iterable[int]) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            for position in positions:
                file.seek(position)
                yield file.readline()

    def append(self, entries: Iterable[JournalEntry]) -> list[int]:
        """Add entries in one write, which several processes may do at once; return positions."""
        lines = [entry.as_line() for entry in entries]
        data = b"".join([b"\n", *lines])  # the line break ends any line that was cut short
        with _append_lock, self.path.open("ab", len(data) + 1) as file:
            file.write(data)
            file.flush()
            position = file.tell() - len(data) + 1
        positions = []
        for line in lines:
            positions.append(position)
            position += len(line)
        return positions

    def _parsed(self, line: bytes) -> JournalEntry | None:
        try:
            version, *fields = json.loads(line)
            is_newer = version > VERSION
            entry = None if is_newer else JournalEntry(*fields)
            is_sound = entry and all(map(stays_inside, entry.files.keys()))
        except (ValueError, TypeError, AttributeError):
            return None
        check_version(self.path, version, VERSION)
        return entry if is_sound else None


def stays_inside(name: str) -> bool:
    """Whether a name in a folder's record leads to a file in that folder, as ours always do."""
    if ".." in name or ":" in name or name.startswith(("/", "\\")):
        return not PurePath(name).anchor and ".." not in PurePath(name).parts
    return bool(name)
