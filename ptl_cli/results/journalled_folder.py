"""The safety rule for a folder of results.

A file in it is replaced or removed only if the journal shows that `ptl` wrote it, and it has not
changed since. New files are written aside first, and then committed together.
"""

import itertools
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ptl_cli.results import files
from ptl_cli.results.journal import Journal, JournalEntry
from ptl_cli.results.records import JOURNAL

Save = Callable[[str, bytes | Iterable[bytes]], None]  # takes a file's name and its content
_BUFFER_BYTES = 2**13
_aside_numbers = itertools.count()


class Staged:
    """The files of one journal entry, which are written but do not have their names yet."""

    def __init__(self, work: Path, key: str) -> None:
        self.entry, self._work = JournalEntry(key, {}), work
        self.asides: dict[str, str] = {}

    def save(self, name: str, content: bytes | Iterable[bytes]) -> None:
        aside, checksum = f"{self._work}/{os.getpid()}-{next(_aside_numbers)}", 0
        with open(aside, "wb", _BUFFER_BYTES) as file:
            for block in [content] if isinstance(content, bytes) else content:
                file.write(block)
                checksum = zlib.crc32(block, checksum)
        # Only now, since making the content may have failed part of the way through.
        self.asides[name], self.entry.files[name] = aside, checksum


class Committed(NamedTuple):
    key: str
    position: int | None  # of its new entry in the journal; None if the earlier one still holds
    failure: str | None  # why it has no new result


class JournalledFolder:
    """A locked folder and its journal.

    Args:
        work: the lock's folder for unfinished files.
        read_record: stands in for the journal in a folder from before version 0.4. The files that
            it lists count as unchanged.
    """

    def __init__(
        self, path: Path, work: Path, read_record: Callable[[Path], Iterable[JournalEntry]]
    ) -> None:
        self.path, self._work, self._journal = path, work, Journal(path / JOURNAL)
        if not self._journal.path.exists():
            self._journal = Journal(work / JOURNAL)  # so that a refusal leaves nothing behind
            self._journal.append(
                entry._replace(files={name: files.checksum(path / name) for name in entry.files})
                for entry in read_record(path)
            )
        self.read_journal()

    def read_journal(self) -> None:
        self.positions: dict[str, int] = {}  # of the latest entry for each key
        for position, entry in self._journal.scan():
            self.positions[entry.key] = position
            if entry == JournalEntry(entry.key, {}):  # which says that its result was removed
                del self.positions[entry.key]

    def entry(self, key: str) -> JournalEntry | None:
        return next(self.entries([key])) if key in self.positions else None

    def entries(self, keys: Iterable[str]) -> Iterator[JournalEntry]:
        """Yield the latest entries for those `keys` that have one."""
        return self._journal.read(self.positions[key] for key in keys if key in self.positions)

    def changed_file(self, entry: JournalEntry | None) -> str | None:
        """Return the path of a file of the entry that someone has changed, if there is one."""
        for name, written in entry.files.items() if entry else ():
            if files.is_changed(f"{self.path}/{name}", written):
                return f"{self.path}/{name}"
        return None

    @property
    def journal_size(self) -> int:
        return self._journal.path.stat().st_size

    def start_writing(self) -> None:
        self._journal.path = self._journal.path.replace(self.path / JOURNAL)

    def staged(self, key: str) -> Staged:
        return Staged(self._work, key)

    def commit(self, batch: list[Staged]) -> list[Committed]:
        """Put results in place of earlier ones. Any worker may call this; see also `register`.

        The old files go, then the journal notes the new ones, and only then do those get their
        names. So whenever the job is killed, every file of ours matches the journal.
        """
        accepted, outcomes = [], []
        for staged in batch:
            earlier = self.entry(staged.entry.key)
            if changed := self.changed_file(earlier):
                outcomes.append(
                    Committed(staged.entry.key, None, str(files.changed_since(changed)))
                )
                continue
            for name in earlier.files if earlier else ():
                (self.path / name).unlink(missing_ok=True)
            accepted.append(staged)
        positions = self._journal.append(staged.entry for staged in accepted)
        for staged, position in zip(accepted, positions, strict=True):
            entry = staged.entry
            if taken := self._move_in(staged.asides):
                entry = JournalEntry(entry.key, {}, reason=str(files.not_ours(taken)))
                (position,) = self._journal.append([entry])
            outcomes.append(Committed(entry.key, position, None if entry.details else entry.reason))
        return outcomes

    def register(self, outcomes: list[Committed]) -> dict[str, str]:
        """Take note, in the main process, of what a worker committed. Return the failures."""
        self.positions.update((key, at) for key, at, _ in outcomes if at is not None)
        return {key: failure for key, _, failure in outcomes if failure}

    def remove(self, keys: Iterable[str]) -> list[str]:
        """Remove these keys' results, and return the reason for each that has to stay."""
        outcomes = self.commit([self.staged(key) for key in keys if key in self.positions])
        for key, _, failure in outcomes:
            if not failure:
                del self.positions[key]
        return [failure for _, _, failure in outcomes if failure]

    def compact_journal(self) -> None:
        """Keep only the latest entries, in the order of their keys, so that the same results have
        the same journal however they came about."""
        if not any(entry.files for entry in self.entries(self.positions)):
            self._journal.path.unlink()
            return
        positions = (self.positions[key] for key in sorted(self.positions))
        with (self._work / JOURNAL).open("wb") as file:
            file.writelines(self._journal.lines(positions))
        os.replace(self._work / JOURNAL, self._journal.path)

    def _move_in(self, asides: dict[str, str]) -> str | None:
        """Give all the files their names; or give none, and return a name that has been taken."""
        moved: list[str] = []
        for name, aside in reversed(asides.items()):  # an image after its labels; a record last
            try:
                files.move_to_new_name(aside, path := f"{self.path}/{name}")
            except (FileExistsError, NotADirectoryError):
                for own in moved:
                    os.unlink(own)
                return path
            moved.append(path)
        return None
