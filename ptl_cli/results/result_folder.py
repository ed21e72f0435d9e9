"""One job of `ptl distort` or `ptl rectify` in a folder of results: what to do, keep and remove.

Resuming does the inputs that are new, changed or failed, and needs the settings of the earlier job.
Overwriting does all of them again, with any settings.
"""

import json
import logging
import os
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
from ptl_cli.results.journal import JournalEntry
from ptl_cli.results.journalled_folder import Committed, JournalledFolder, Save, Staged
from ptl_cli.results.locks import claimed_folder
from ptl_cli.results.records import UNFINISHED

# The keys of the two journal entries that are about no input. No file has such a name.
JOB_KEY, SHARED_KEY = "", "."
_CHECKED_AT_A_TIME = 64
_log = logging.getLogger(__name__)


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
    with claimed_folder(
        given, default, lambda one: _start_of_stopped_job(one, job) is not None
    ) as claimed:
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
        self.path, self._job, self._stopped_job_start = path, job, _start_of_stopped_job(path, job)
        self._was_empty = files.is_empty_folder(path)
        if not (
            self._was_empty or job.overwrite or job.resume or self._stopped_job_start is not None
        ):
            raise files.already_exists(path, "--resume or --overwrite")
        self._store = JournalledFolder(path, work, read_record)
        earlier = self._store.entry(JOB_KEY)
        if earlier and (command := earlier.details["command"]) != job.command:
            raise InputError(f"{path} holds the results of ptl {command}; choose another name")
        self.earlier_settings: dict[str, Any] | None = earlier and earlier.details["settings"]
        if job.resume and self.earlier_settings is not None:
            self._check_same_settings(self.earlier_settings)
        self.settings = job.settings  # which later jobs must have to resume
        self.has_started = False
        self._dropped: set[str] = set()  # the keys of earlier results that are to go
        self._earlier_folders: set[str] = set()

    def entries(self, keys: Iterable[str] | None = None) -> Iterator[JournalEntry]:
        """Yield the latest entries for those `keys` that have one, or for every input."""
        if keys is None:
            keys = [key for key in self._store.positions if key not in (JOB_KEY, SHARED_KEY)]
        return self._store.entries(keys)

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
        self._task = task
        if self._was_empty:
            return list(range(count))
        earlier = self._store.entries(self._store.positions)
        owners: dict[str, str] = {}
        of_no_input = {JOB_KEY, SHARED_KEY}
        for entry in earlier:
            owners |= dict.fromkeys(entry.files, entry.key)
            of_no_input.update([entry.key] if entry.settings is None else [])
        self._earlier_folders = set(map(os.path.dirname, owners))
        files.refuse_held_inputs(self.path, inputs, self._earlier_folders)
        if changed := self._store.changed_file(self._store.entry(SHARED_KEY)):
            raise files.changed_since(changed)
        keys = {JOB_KEY, SHARED_KEY, *(task(number).key for number in range(count))}
        self._dropped = set(filter(is_dropped, self._store.positions.keys() - keys))
        replaceable = keys | of_no_input | self._dropped
        for one in chain([Task(SHARED_KEY, (), shared)], map(task, range(count))):
            self._claim_names(one, owners, replaceable)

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

        def do(batch: Sequence[int]) -> list[Committed]:
            return self._store.commit([self._staged(number, work) for number in batch])

        done, total = 0, sum(map(len, batches))
        try:
            # Here in the parent, so that forked workers inherit whatever the first batch compiles.
            first = [do(batches[0])] if holds_gil and batches else []
            others = map_or_raise(do, batches[len(first) :], holds_gil)
            with tuned_for_photos(total), closing(others):
                for committed in chain(first, others):
                    failures |= self._store.register(committed)
                    done += len(committed)
                    on_progress(counted(done, total))
        except BaseException:
            self._store.read_journal()  # workers may have finished more than they reported
            raise
        return failures

    def fill_one(self, number: int, work: Callable[[int, Save], Done]) -> dict[str, str]:
        """Do a job's only task. If that cannot be read, it is bad input and nothing changes."""
        staged = self._staged(number, work, may_fail=False)
        self._start()
        return self._commit_one(staged)

    def write_shared(self, write: Callable[[Save], None]) -> None:
        """Write the files that belong to no one input."""
        write((staged := self._store.staged(SHARED_KEY)).save)
        for reason in self._commit_one(staged).values():
            raise PtlError(reason)

    def finish(self) -> None:
        self._store.compact_journal()
        files.remove_empty_folders(self.path, self._earlier_folders)
        (self.path / UNFINISHED).unlink()

    def input_of(self, key: str) -> str:
        """Return the path that a key stands for, if keys are paths as seen from the folder."""
        return os.path.normpath(os.path.join(os.path.realpath(self.path), key))

    def _claim_names(self, task: Task, owners: dict[str, str], replaceable: set[str]) -> None:
        """Refuse a name that is a stranger's file. If it is another input's result, drop that one,
        unless this job only resumes and would not make it again."""
        for name in task.outputs:
            if name not in owners and os.path.lexists(f"{self.path}/{name}"):
                raise files.not_ours(self.path / name)
            if (owner := owners.get(name, task.key)) not in (task.key, SHARED_KEY):
                if not (self._job.overwrite or owner in replaceable):
                    other = self.input_of(owner) if owner != name else "another input"
                    cause = f"{self.path / name} is the result of {other}"
                    raise InputError(f"{cause}; give these inputs a folder of their own")
                self._dropped.add(owner)

    def _check_same_settings(self, earlier: dict[str, Any]) -> None:
        for name in self._job.settings | earlier:
            if earlier.get(name) != self._job.settings.get(name):
                cause = f"another {name}" if earlier else "settings that it did not record"
                raise InputError(f"{self.path} was made with {cause}, so it cannot resume")

    @cached_property
    def _settings_checksum(self) -> int:
        return checksum_of(self.settings)

    def _is_done(self, task: Task) -> bool:
        """A result that the user has retouched counts as done, while its input is unchanged."""
        if (entry := self._store.entry(task.key)) is None or task.key in self._dropped:
            return False
        if self._job.overwrite and not self._job.resume:
            return self._stopped_job_start is not None and (
                self._store.positions[task.key] >= self._stopped_job_start
                and self._is_current(entry, task)
            )
        return self._is_current(entry, task)

    def _is_current(self, entry: JournalEntry, task: Task) -> bool:
        if entry.reason or entry.settings != self._settings_of(task):
            return False
        for name, written in entry.files.items():
            path = f"{self.path}/{name}"
            if not os.path.isfile(path) or (written and not os.path.getsize(path)):
                return False
        # A record from before version 0.4 may know fewer checksums than there are files to read.
        known = zip(entry.inputs or (), task.reads, strict=False)
        return all(value == files.checksum(file) for value, file in known)

    def _start(self) -> None:
        if self._stopped_job_start is None:
            marker = {"job": self._job.identity, "position": self._store.journal_size}
            files.write_file(self.path / UNFINISHED, json.dumps(marker).encode())
        self._store.start_writing()
        job = self._store.staged(JOB_KEY)
        details = {"command": self._job.command, "settings": self.settings}
        job.entry = job.entry._replace(details=details)
        self._commit_one(job)
        for reason in self._store.remove([SHARED_KEY, *sorted(self._dropped)]):
            _log.info("%s", reason)
        self.has_started = True

    def _staged(
        self, number: int, work: Callable[[int, Save], Done], may_fail: bool = True
    ) -> Staged:
        task = self._task(number)
        # Before the work, so that an input that changes during it is done again next time.
        inputs = [files.checksum(file) for file in task.reads]
        staged, settings = self._store.staged(task.key), self._settings_of(task)
        try:
            details, reason = work(number, staged.save)
        except PtlError as error:
            if not may_fail:
                raise
            staged, details, reason = self._store.staged(task.key), None, str(error)
        staged.entry = JournalEntry(task.key, staged.entry.files, details, settings, inputs, reason)
        return staged

    def _settings_of(self, task: Task) -> int:
        return zlib.crc32(task.variant, self._settings_checksum)

    def _commit_one(self, staged: Staged) -> dict[str, str]:
        return self._store.register(self._store.commit([staged]))


def checksum_of(value: object) -> int:
    return zlib.crc32(json.dumps(value, sort_keys=True).encode())


def _start_of_stopped_job(folder: Path, job: Job) -> int | None:
    """If this very job was stopped in the folder, return where its entries start in the journal."""
    with suppress(OSError, ValueError):
        match json.loads((folder / UNFINISHED).read_bytes()):
            case {"job": job.identity, "position": int(position)}:
                return position
    return None
