"""What a folder's job has done so far, on disk: it survives a kill, and takes no memory."""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np

Entry = dict[str, Any]


class Journal:
    """A line for each of `count` numbered files. Of several for one, the latest counts."""

    def __init__(self, path: Path, count: int) -> None:
        self._path, self._places = path, np.full(count, -1)

    def __enter__(self) -> Self:
        self._file, place = self._path.open("a+b"), 0
        self._lock()
        self._file.seek(0)
        with suppress(ValueError, KeyError):  # a kill may have cut the last line short
            for line in self._file:
                self._places[json.loads(line[:-1])["number"]] = place
                place += len(line)
        self._file.truncate(place)
        self._end = place
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def _lock(self) -> None:
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise OSError("another ptl is doing this very job") from None
            except OSError:  # a file system with no locks
                pass

    def add(self, lines: list[tuple[int, bytes]]) -> None:
        """Each is from `as_line`."""
        for number, line in lines:
            self._places[number], self._end = self._end, self._end + len(line)
            self._file.write(line)
        self._file.flush()

    def entries(self) -> Iterator[Entry]:
        for place in self._places[self._places >= 0]:
            self._file.seek(place)
            yield json.loads(self._file.readline())


def as_line(number: int, entry: Entry) -> tuple[int, bytes]:
    return number, json.dumps({"number": number, **entry}).encode() + b"\n"
