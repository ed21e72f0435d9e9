"""The one walk through an input folder, and the one rule for what it passes over."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ptl_cli.datasets.dataset import split_named
from ptl_cli.errors import InputError
from ptl_cli.results import records
from ptl_cli.results.files import is_changed
from ptl_cli.results.journal import Journal
from ptl_cli.results.output_file import LOOSE_JOURNAL, loose_outputs
from ptl_cli.results.output_folder import FORMATS

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}
_RECORDS = {records.JOURNAL, records.UNFINISHED, records.DISTORTED, records.RECTIFIED}
_DEFAULT_NAME = re.compile(r".*(-distorted|rectified)(-\d+)?")
_MOST_EXAMPLES = 12
_log = logging.getLogger(__name__)


def walk(root: Path, output: Path | None = None, has_classes: bool = False) -> Iterator[str]:
    """Yield the names of the files under `root`, relative to it, with slashes and in order.

    It passes over hidden files, clutter such as `__MACOSX`, and what `ptl` itself wrote there.

    Args:
        output: the folder that the job writes to.
        has_classes: whether folders stand for classes, so that a result may have been put in one.
    """
    real_root = Path(os.path.realpath(root))

    def visit(prefix: str, ancestors: frozenset[str], results: set[str]) -> Iterator[str]:
        """`results` has the names, from the root, of the files that a journal above here lists."""
        folder = root / prefix
        if (real := os.path.realpath(folder)) in ancestors:  # a link that leads back up
            return
        entries = sorted(_files_and_folders(folder))
        # Only these files can be a record or a journal, which show that ptl wrote here.
        names = {name for name, _ in entries if name.startswith(".") or ".json" in name}
        ours = _own_files(folder, names, real_root)
        if names & _RECORDS and records.is_result_folder(folder):
            ours |= _RECORDS
            if prefix and output and real == os.path.realpath(output):
                return
            if prefix and not _is_part_of_the_set(folder, entries, has_classes):
                _log.info("Leaving out the results in %s, which ptl wrote", folder)
                if records.JOURNAL not in names:
                    return
                journal = Journal(folder / records.JOURNAL).scan()
                results = results | {prefix + name for _, entry in journal for name in entry.files}
            elif records.UNFINISHED in names:
                raise InputError(f"{folder} is unfinished; first repeat the command that wrote it")
        for name, is_folder in entries:
            if name.startswith(".") or name.lower() in _CLUTTER or name in ours:
                continue
            if not is_folder:
                if prefix + name not in results:
                    yield prefix + name
            elif os.access(folder / name, os.R_OK | os.X_OK):
                yield from visit(f"{prefix}{name}/", ancestors | {real}, results)
            else:
                _log.warning("Leaving out %s, which may not be read", folder / name)

    return visit("", frozenset(), set())


def note_left_out(names: Iterable[str], cause: str = "is not an image") -> None:
    """Name one file of each kind, so that a README cannot hide a thousand label files."""
    kinds: dict[tuple[str, str], list[Path]] = {}
    for file in map(Path, names):
        top = file.parts[0] if len(file.parts) > 1 else ""
        kinds.setdefault((top, file.suffix.lower()), []).append(file)
    examples = [
        f"{one} and {len(more):,} like it" if more else str(one) for one, *more in kinds.values()
    ]
    if examples:
        more = ", and others" * (len(examples) > _MOST_EXAMPLES)
        _log.info("Leaving out what %s: %s%s", cause, ", ".join(examples[:_MOST_EXAMPLES]), more)


def _files_and_folders(folder: Path) -> Iterator[tuple[str, bool]]:
    """Yield each name with whether it is a folder. A broken or looping link counts as a file, so
    that reading it says what is wrong. A pipe or a device is left out, since it might never end."""
    for entry in os.scandir(folder):
        if entry.is_symlink() and not os.path.exists(entry):
            yield entry.name, False
        elif entry.is_dir() or entry.is_file():
            yield entry.name, entry.is_dir()
        else:
            _log.info("Leaving out %s, which is not a regular file", entry.path)


def _is_part_of_the_set(folder: Path, entries: list[tuple[str, bool]], has_classes: bool) -> bool:
    """Whether the user wrote this folder of results to be a split of the set, or in a class."""
    is_flat = not any(is_folder for name, is_folder in entries if not name.startswith("."))
    is_class = has_classes and is_flat and not _DEFAULT_NAME.fullmatch(folder.name)
    return is_class or split_named(folder.name) is not None


def _own_files(folder: Path, names: set[str], real_root: Path) -> set[str]:
    """Return the runs, figures and copies of other inputs that `ptl` wrote in `folder`.

    An image whose original is not under the root is an input like any other.
    """
    ours: set[str] = set()
    for entry in loose_outputs(folder).values() if LOOSE_JOURNAL in names else ():
        path, real = folder / entry.key, os.path.realpath(folder)
        sources = [Path(os.path.realpath(os.path.join(real, one))) for one in entry.details or ()]
        is_copy = any(one.is_relative_to(real_root) and one.exists() for one in sources)
        is_unchanged = path.exists() and not is_changed(path, entry.files.get(entry.key))
        if (is_copy or entry.details is None) and is_unchanged:
            ours.update(entry.files)
    note_left_out((str(folder / name) for name in sorted(ours)), "ptl wrote")
    for kind in FORMATS:
        if kind.record in names and kind.describes(folder):
            ours.update(kind.names)
    return ours
