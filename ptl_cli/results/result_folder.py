"""The folder of results that `ptl distort` and `ptl rectify` fill, with one result for each input.

A file in it is replaced or removed only if the journal shows that `ptl` wrote it, and it has not
changed since. Resuming does the inputs that are new, changed or failed, under the same settings.
Overwriting does them all again, under any settings.
"""

import json
import logging
import os
import secrets
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from ptl_cli.errors import InputError, PtlError
from ptl_cli.parallel import map_or_raise, slices, tuned_for_photos
from ptl_cli.progress import OnProgress, counted
from ptl_cli.results import files
from ptl_cli.results.files import Name
from ptl_cli.results.journal import Journal, JournalEntry
from ptl_cli.results.locks import claimed_folder
from ptl_cli.results.records import JOURNAL, UNFINISHED

# The keys of the two journal entries that are about no input. No file has such a name.
JOB_KEY, SHARED_KEY = "", "."
_CHECKED_AT_A_TIME = 64
_log = logging.getLogger(__name__)

Save = Callable[[str, bytes | Iterable[bytes]], None]  # takes a file's name and its content


@dataclass(frozen=True)
class Job:
    """One call of a command."""

    command: str
    settings: dict[str, Any]  # all that decides the results, as JSON
    inputs: Sequence[str]  # as seen from the folder, to know the same call when it is repeated
    overwrite: bool = False
    resume: bool = False

    @cached_property
    def identity(self) -> int:
        return checksum_of([self.command, self.settings, self.inputs])


class Task(NamedTuple):
    """One input."""

    key: str  # names it in the journal
    reads: Sequence[Name]  # the files whose content decides its result
    outputs: Sequence[str]  # the names that it may write
    variant: bytes = b""  # whatever else decides its result, such as a pose


class Done(NamedTuple):
    """What the work on one input returns, after it has saved its files."""

    details: Any  # JSON, which the command gets back for its record
    reason: str | None = None  # why all or part of it failed


class _Staged(NamedTuple):
    entry: JournalEntry
    asides: dict[str, str]  # where each file is until it gets its name


@contextmanager
def open_result_folder(
    given: Path | None,
    default: str,
    job: Job,
    read_record: Callable[[Path], Iterable[JournalEntry]],
) -> Iterator["ResultFolder"]:
    """Lock the folder that the user named, or else the first free one like `default`.

    A folder in which the very same job was stopped counts as free, so repeating a command resumes
    it. `read_record` stands in for the journal in a folder from before version 0.4.
    """
    given = given or (Path(default) if job.resume else None)
    with claimed_folder(given, default, lambda one: _stopped_at(one, job) is not None) as claimed:
        yield ResultFolder(*claimed, job, read_record)


class ResultFolder:
    """Use it in this order: `plan`, `fill`, `write_shared` and `finish`."""

    def __init__(
        self,
        path: Path,
        work: Path,
        job: Job,
        read_record: Callable[[Path], Iterable[JournalEntry]],
    ) -> None:
        self.path, self._job, self._work = path, job, work
        self._stopped_at = _stopped_at(path, job)
        self._was_empty = files.is_empty_folder(path)
        if not (self._was_empty or job.overwrite or job.resume or self._stopped_at is not None):
            raise files.already_exists(path, "--resume or --overwrite")
        has_journal = (path / JOURNAL).exists()
        # A new journal moves into the folder only once the job starts.
        self._journal = Journal((path if has_journal else work) / JOURNAL)
        if not has_journal:
            self._journal.append(map(self._with_checksums, read_record(path)))
        self._read_journal()
        earlier = self.entry(JOB_KEY)
        if earlier and (command := earlier.details["command"]) != job.command:
            raise InputError(f"{path} holds the results of ptl {command}; choose another name")
        self.earlier_settings: dict[str, Any] | None = earlier and earlier.details["settings"]
        if job.resume and self.earlier_settings is not None:
            self._check_same_settings(self.earlier_settings)
        self.has_started = False
        self._earlier_folders: set[str] = set()
        self.settings = job.settings  # which later jobs must have to resume

    def entry(self, key: str) -> JournalEntry | None:
        return next(self.entries([key]), None)

    def entries(self, keys: Iterable[str] | None = None) -> Iterator[JournalEntry]:
        """Yield the latest entries for those `keys` that have one, or for every input."""
        if keys is None:
            keys = [key for key in self._positions if key not in (JOB_KEY, SHARED_KEY)]
        return self._journal.read(self._positions[key] for key in keys if key in self._positions)

    def plan(
        self,
        count: int,
        task: Callable[[int], Task],
        shared: Sequence[str],
        inputs: Iterable[Name],
        is_dropped: Callable[[str], bool],
    ) -> list[int]:
        """Return the numbers of the tasks that are left to do, or refuse the job. Changes nothing.

        Args:
            shared: the names of the files that belong to no one input, such as the record.
            inputs: every file and folder that the job reads.
            is_dropped: whether the earlier result with this key, which no task has, should go.
        """
        self._task, self._dropped = task, set[str]()
        if self._was_empty:
            return list(range(count))
        owners = {
            name: one.key for one in self.entries(list(self._positions)) for name in one.files
        }
        self._earlier_folders = set(map(os.path.dirname, owners))
        files.refuse_held_inputs(self.path, inputs, self._earlier_folders)
        if changed := self._changed_file(self.entry(SHARED_KEY)):
            raise files.changed_since(changed)
        keys = {JOB_KEY, SHARED_KEY, *(task(number).key for number in range(count))}
        self._dropped = set(filter(is_dropped, self._positions.keys() - keys))
        for number in range(-1, count):
            key, _, outputs, _ = task(number) if number >= 0 else Task(SHARED_KEY, (), shared)
            for name in outputs:
                if name not in owners and os.path.lexists(f"{self.path}/{name}"):
                    raise files.not_ours(self.path / name)
                if (owner := owners.get(name, key)) not in (key, SHARED_KEY):
                    if not (self._job.overwrite or owner in keys or owner in self._dropped):
                        cause = f"{self.path / name} is the result of {self.input_of(owner)}"
                        raise InputError(f"{cause}; give these inputs a folder of their own")
                    self._dropped.add(owner)

        def unfinished(some: slice) -> list[int]:
            return [number for number in range(count)[some] if not self._is_done(task(number))]

        batches = map_or_raise(unfinished, slices(count, _CHECKED_AT_A_TIME))
        waiting = [number for batch in batches for number in batch]
        if done := count - len(waiting):
            _log.info("Resuming after %s of %s files", f"{done:,}", f"{count:,}")
        return waiting

    def fill(
        self,
        batches: Sequence[Sequence[int]],
        work: Callable[[int, Save], Done],
        on_progress: OnProgress,
        holds_gil: bool = False,
    ) -> dict[str, str]:
        """Do the tasks, a batch to a worker, and return why those that have no result failed."""
        self._start()
        failures: dict[str, str] = {}

        def do(batch: Sequence[int]) -> list[tuple[str, int | None, str | None]]:
            return self._commit([self._staged(number, work) for number in batch])

        done, total = 0, sum(map(len, batches))
        try:
            # Here in the parent, so that forked workers inherit whatever the first batch compiles.
            first = [do(batch) for batch in batches[:holds_gil]]
            others = map_or_raise(do, batches[holds_gil:], holds_gil)
            with tuned_for_photos(total), closing(others):
                for committed in chain(first, others):
                    failures |= self._register(committed)
                    done += len(committed)
                    on_progress(counted(done, total))
        except BaseException:
            self._read_journal()  # workers may have finished more than they reported
            raise
        return failures

    def fill_one(self, number: int, work: Callable[[int, Save], Done]) -> dict[str, str]:
        """Do a job's only task. If that cannot be read, it is bad input and nothing changes."""
        staged = self._staged(number, work, may_fail=False)
        self._start()
        return self._register(self._commit([staged]))

    def write_shared(self, write: Callable[[Save], None]) -> None:
        """Write the files that belong to no one input."""
        staged = _Staged(JournalEntry(SHARED_KEY, {}), {})
        write(self._saver(staged))
        for reason in self._register(self._commit([staged])).values():
            raise PtlError(reason)

    def finish(self) -> None:
        """Mark the job as done, and leave a journal with one line for each key, in their order."""
        positions = (self._positions[key] for key in sorted(self._positions))
        if not any(entry.files for entry in self.entries(self._positions)):
            self._journal.path.unlink()
        else:
            with (self._work / JOURNAL).open("wb") as file:
                file.writelines(self._journal.lines(positions))
            (self._work / JOURNAL).replace(self._journal.path)
        files.remove_empty_folders(self.path, self._earlier_folders)
        (self.path / UNFINISHED).unlink()

    def input_of(self, key: str) -> str:
        """Return the path that a key stands for, if keys are paths as seen from the folder."""
        return os.path.normpath(os.path.join(os.path.realpath(self.path), key))

    def _read_journal(self) -> None:
        self._positions: dict[str, int] = {}
        for position, entry in self._journal.scan():
            self._positions[entry.key] = position
            if entry == JournalEntry(entry.key, {}):  # its result was removed
                del self._positions[entry.key]

    def _with_checksums(self, entry: JournalEntry) -> JournalEntry:
        return entry._replace(
            files={name: files.checksum(self.path / name) for name in entry.files}
        )

    def _check_same_settings(self, earlier: dict[str, Any]) -> None:
        for name, value in self._job.settings.items():
            if earlier.get(name) != value:
                cause = f"another {name}" if earlier else "settings that it did not record"
                raise InputError(f"{self.path} was made with {cause}, so it cannot resume")

    @cached_property
    def _settings_checksum(self) -> int:
        return checksum_of(self.settings)

    def _is_done(self, task: Task) -> bool:
        """A result that the user has retouched counts as done, while its input is unchanged."""
        if (entry := self.entry(task.key)) is None or task.key in self._dropped:
            return False
        if self._job.overwrite and not self._job.resume:
            return self._stopped_at is not None and (
                self._positions[task.key] >= self._stopped_at and self._is_current(entry, task)
            )
        return self._is_current(entry, task)

    def _is_current(self, entry: JournalEntry, task: Task) -> bool:
        if entry.reason or entry.settings != zlib.crc32(task.variant, self._settings_checksum):
            return False
        for name, written in entry.files.items():
            path = f"{self.path}/{name}"
            if not os.path.isfile(path) or (written and not os.path.getsize(path)):
                return False
        # A record from before version 0.4 may know fewer checksums than there are files to read.
        known = zip(entry.inputs or (), task.reads, strict=False)
        return all(value == files.checksum(file) for value, file in known)

    def _start(self) -> None:
        if self._stopped_at is None:
            position = self._journal.path.stat().st_size
            marker = {"job": self._job.identity, "position": position}
            files.write_file(self.path / UNFINISHED, json.dumps(marker).encode())
        self._journal.path = self._journal.path.replace(self.path / JOURNAL)
        details = {"command": self._job.command, "settings": self.settings}
        removals = [JournalEntry(key, {}) for key in (SHARED_KEY, *sorted(self._dropped))]
        staged = [_Staged(entry, {}) for entry in (JournalEntry(JOB_KEY, {}, details), *removals)]
        for reason in self._register(self._commit(staged)).values():
            _log.info("%s", reason)
        for entry in removals:
            if self.entry(entry.key) == entry:
                del self._positions[entry.key]
        self.has_started = True

    def _staged(
        self, number: int, work: Callable[[int, Save], Done], may_fail: bool = True
    ) -> _Staged:
        task = self._task(number)
        # Before the work, so that an input that changes during it is done again next time.
        inputs = [files.checksum(file) for file in task.reads]
        settings = zlib.crc32(task.variant, self._settings_checksum)
        staged = _Staged(JournalEntry(task.key, {}), {})
        try:
            details, reason = work(number, self._saver(staged))
        except PtlError as error:
            if not may_fail:
                raise
            staged, details, reason = _Staged(JournalEntry(task.key, {}), {}), None, str(error)
        entry = JournalEntry(task.key, staged.entry.files, details, settings, inputs, reason)
        return _Staged(entry, staged.asides)

    def _saver(self, staged: _Staged) -> Save:
        def save(name: str, content: bytes | Iterable[bytes]) -> None:
            staged.asides[name], value = f"{self._work}/{secrets.token_hex(8)}", 0
            with open(staged.asides[name], "wb") as file:
                for block in [content] if isinstance(content, bytes) else content:
                    file.write(block)
                    value = zlib.crc32(block, value)
            staged.entry.files[name] = value

        return save

    def _commit(self, batch: list[_Staged]) -> list[tuple[str, int | None, str | None]]:
        """Put results in place of earlier ones. Return each one's key, position and failure.

        The old files go, then the journal notes the new ones, and only then do those get their
        names. So whenever the job is killed, every file of ours matches the journal.
        """
        accepted, outcomes = [], list[tuple[str, int | None, str | None]]()
        for staged in batch:
            earlier = self.entry(staged.entry.key) if staged.entry.key in self._positions else None
            if changed := self._changed_file(earlier):
                outcomes.append((staged.entry.key, None, str(files.changed_since(changed))))
                continue
            for name in earlier.files if earlier else ():
                (self.path / name).unlink(missing_ok=True)
            accepted.append(staged)
        positions = self._journal.append(staged.entry for staged in accepted)
        for (entry, asides), position in zip(accepted, positions, strict=True):
            if taken := self._move_in(asides):
                entry = JournalEntry(entry.key, {}, reason=str(files.not_ours(taken)))
                (position,) = self._journal.append([entry])
            outcomes.append((entry.key, position, entry.reason if entry.details is None else None))
        return outcomes

    def _register(self, committed: list[tuple[str, int | None, str | None]]) -> dict[str, str]:
        self._positions.update((key, at) for key, at, _ in committed if at is not None)
        return {key: reason for key, _, reason in committed if reason}

    def _changed_file(self, entry: JournalEntry | None) -> str | None:
        paths = {
            f"{self.path}/{name}": value for name, value in (entry.files if entry else {}).items()
        }
        return next((path for path, value in paths.items() if files.is_changed(path, value)), None)

    def _move_in(self, asides: dict[str, str]) -> str | None:
        """Give all the files their names; or give none, and return a name that has been taken."""
        moved: list[str] = []
        for name, aside in reversed(asides.items()):  # an image after its labels; the record last
            try:
                files.move_to_new_name(aside, f"{self.path}/{name}")
            except (FileExistsError, NotADirectoryError):
                for own in moved:
                    (self.path / own).unlink()
                return f"{self.path}/{name}"
            moved.append(name)
        return None


def checksum_of(value: object) -> int:
    return zlib.crc32(json.dumps(value, sort_keys=True).encode())


def _stopped_at(folder: Path, job: Job) -> int | None:
    """If this very job was stopped in the folder, return where its entries start in the journal."""
    with suppress(OSError, ValueError):
        match json.loads((folder / UNFINISHED).read_bytes()):
            case {"job": job.identity, "position": int(position)}:
                return position
    return None
