"""Free names and safe writes: nothing half-written, and nothing replaced by accident."""

import csv
import itertools
import os
import secrets
import shutil
import time
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ptl_cli.errors import InputError, PtlError


def free_name(stem: str | Path, suffix: str = "") -> Path:
    """`stem`, or else `stem-2`, `stem-3` and so on: the first that nothing has."""
    numbers = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    names = (Path(f"{stem}{number}{suffix}") for number in numbers)
    return next(name for name in names if not os.path.lexists(name))


def check_file(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work, a file that may not or cannot be written."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give --output the name of a file")
    if os.path.lexists(path):
        _refuse_input(path, inputs)
        if not overwrite:
            raise InputError(f"{path} already exists; choose another name, or add --overwrite")
    check_writable(path.parent)


def check_suffix(path: Path, *suffixes: str) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: end the name of this output in {' or '.join(suffixes)}")


def check_folder(path: Path, overwrite: bool, inputs: Collection[Path] = ()) -> None:
    """Refuse, before any work, a folder that may not or cannot be written. An empty one is free."""
    if path.exists():
        _refuse_input(path, inputs)
        if held := [source for source in inputs if path.resolve() in source.resolve().parents]:
            raise InputError(f"{path} holds the input {held[0]}; write to a folder of its own")
        if not path.is_dir():
            raise InputError(f"{path} is a file; give --output the name of a folder")
        if not overwrite and any(not one.match(".ptl-*.partial") for one in path.iterdir()):
            raise InputError(f"{path} already exists; choose another name, or add --overwrite")
    check_writable(path)


def check_replaceable(folder: Path, names: Iterable[Path], ours: Collection[Path]) -> None:
    """Refuse to replace a file in `folder` unless an earlier run wrote it."""
    for name in names:
        if name not in ours and os.path.lexists(folder / name):
            raise InputError(
                f"{folder / name} was not written by ptl; move it, or choose another name"
            )


def names_inside(names: Iterable[str]) -> set[Path]:
    """Of the names in a folder's record, those that do not lead out of the folder."""
    return {path for path in map(Path, names) if not path.is_absolute() and ".." not in path.parts}


def write_file(path: Path, data: bytes) -> None:
    with writing_file(path) as aside:
        aside.write_bytes(data)


@contextmanager
def writing_file(path: Path) -> Iterator[Path]:
    """Gives a name to write to, which becomes `path` if it was written and all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = _aside(path.parent)
    try:
        yield aside
        if aside.exists():
            aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


@contextmanager
def writing_csv(path: Path) -> Iterator[Any]:
    with (
        writing_file(path) as aside,
        aside.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        yield csv.writer(file)


def as_cell(text: str, prefix: str = "./") -> str:
    """A spreadsheet would run text that starts like a formula. With `./` it names the same file."""
    return prefix + text if text.startswith(tuple("=+-@\t\r")) else text


@contextmanager
def writing_folder(path: Path, replaces: Iterable[Path] = ()) -> Iterator[Path]:
    """Gives a folder to fill, whose files go to `path` if all goes well.

    Of what is in `path` already, the files in `replaces` are removed and the others stay.
    """
    aside = _aside(path if path.is_dir() else path.parent)
    aside.mkdir(parents=True)
    try:
        yield aside
        _move_in(aside, path, replaces)
    finally:
        shutil.rmtree(aside, ignore_errors=True)


@contextmanager
def resumable_folder(
    path: Path, job: str, record: Path, replaces: Collection[Path]
) -> Iterator[Path]:
    """The same, but after an interruption or a full disk, the same `job` gets its folder back.

    Old and new files never stand together, and the `record` of those there is always there too.
    """
    home, started = path if path.is_dir() else path.parent, time.time()
    prefix = f".ptl-{zlib.crc32(os.fsencode(path.resolve().name)):08x}-"
    aside = home / f"{prefix}{job}.partial"
    aside.mkdir(parents=True, exist_ok=True)
    try:
        yield aside
    except PtlError:
        shutil.rmtree(aside, ignore_errors=True)
        raise
    if aside.parent == path:
        for name in set(replaces) - {record}:
            (path / name).unlink(missing_ok=True)
        (aside / record).replace(path / record)
    _move_in(aside, path, set(replaces) - {record})
    shutil.rmtree(aside, ignore_errors=True)
    for other in home.glob(f"{prefix}*.partial"):  # of jobs for this folder that were given up
        if all(entry.stat().st_mtime < started for entry in os.scandir(other)):
            shutil.rmtree(other, ignore_errors=True)


def _move_in(aside: Path, path: Path, replaces: Iterable[Path]) -> None:
    if aside.parent == path:
        _merge(aside, path, replaces)
    else:
        aside.rename(path)


def _merge(source: Path, target: Path, replaces: Iterable[Path]) -> None:
    written = {file.relative_to(source) for file in source.rglob("*") if file.is_file()}
    for name in written:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).replace(target / name)
    for name in set(replaces) - written:
        (target / name).unlink(missing_ok=True)
        with suppress(OSError):  # stops at the first folder that is not empty
            for parent in name.parents[:-1]:
                (target / parent).rmdir()


def _aside(folder: Path) -> Path:
    return folder / f".ptl-{secrets.token_hex(6)}.partial"


def _refuse_input(path: Path, inputs: Iterable[Path]) -> None:
    if any(source.exists() and path.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is also an input, which is never replaced; choose another name")


def check_writable(folder: Path, fix: str = "write somewhere else with --output") -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, so nothing can be written under it")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is read-only; {fix}")
