"""The steps from which safe writes are made: write aside, then take the name in one move."""

import csv
import io
import itertools
import os
import secrets
import shutil
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from ptl_cli.errors import InputError

Name = str | Path  # loops over many files use strings, which take a third of a Path's time
_BLOCK_BYTES = 2**20


def write_file(path: Path, data: bytes) -> None:
    """Write a file that is known to be ours, such as part of a run. See also `OutputFile`."""
    with writing_file(path) as aside:
        aside.write_bytes(data)


@contextmanager
def writing_file(path: Path) -> Iterator[Path]:
    """Give a name to write to, which replaces `path` if all goes well."""
    with name_aside(path.parent) as aside:
        yield aside
        aside.replace(path)


@contextmanager
def name_aside(folder: Path) -> Iterator[Path]:
    """Give a hidden name in `folder`, and afterwards remove the file or folder left under it."""
    folder.mkdir(parents=True, exist_ok=True)
    aside = folder / f".ptl-{secrets.token_hex(6)}.partial"
    try:
        yield aside
    finally:
        shutil.rmtree(aside) if aside.is_dir() else aside.unlink(missing_ok=True)


@contextmanager
def csv_writer(path: Path) -> Iterator[Any]:
    with path.open("w", newline="", encoding="utf-8") as file:
        yield csv.writer(file)


def move_to_new_name(aside: Name, path: Name) -> None:
    """Rename a file, or raise `FileExistsError` if `path` exists, however recently it appeared."""
    try:
        os.link(aside, path)
        os.unlink(aside)
    except FileExistsError:
        raise
    except OSError:
        if not os.path.isdir(folder := os.path.dirname(path) or "."):
            os.makedirs(folder, exist_ok=True)
        # The file system may have no hard links, as on a memory card. An empty file then holds the
        # name for a moment.
        Path(path).touch(exist_ok=False)
        shutil.move(aside, path)


def numbered_names(stem: Name, suffix: str = "") -> Iterator[Path]:
    """Yield `stem`, `stem-2`, `stem-3` and so on, each with the `suffix`."""
    yield Path(f"{stem}{suffix}")
    yield from (Path(f"{stem}-{number}{suffix}") for number in itertools.count(2))


def make_new_folder(path: Path) -> bool:
    """Make the folder and return True, unless the name is taken. Only one process can succeed."""
    try:
        path.mkdir(parents=True)
    except FileExistsError:
        return False
    return True


def checksum(path: Name) -> int | None:
    """Return the CRC-32 of a regular file, or None for anything else.

    Dates would not do: they change when a folder is copied, and stay when a file is restored.
    """
    try:
        status, value = os.stat(path), 0
        if not stat.S_ISREG(status.st_mode):  # a pipe could not be read a second time
            return None
        with io.FileIO(path) as file:
            for start in range(0, status.st_size, _BLOCK_BYTES):
                value = zlib.crc32(file.read(min(status.st_size - start, _BLOCK_BYTES)), value)
    except OSError:
        return None
    return value


def is_changed(path: Name, written: int | None) -> bool:
    """Whether `path` now holds something other than the file whose checksum was `written`.

    A file that is missing or empty, as after a power cut, holds nothing that could be lost.
    """
    if os.path.islink(path):
        return True
    return os.path.exists(path) and checksum(path) not in (written, zlib.crc32(b""))


def is_empty_folder(path: Path) -> bool:
    """Whether it is a folder that holds at most the unfinished files of a job that was killed."""
    return path.is_dir() and all(one.match(".ptl-*.partial") for one in path.iterdir())


def check_suffix(path: Path, *suffixes: str) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: end the name of this output in {' or '.join(suffixes)}")


def check_writable(folder: Path, fix: str = "write somewhere else with --output") -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, so nothing can be written under it")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is read-only; {fix}")


def check_folder_name(path: Path) -> None:
    if os.path.lexists(path) and not path.is_dir():
        raise InputError(f"{path} is a file; give --output the name of a folder")
    check_writable(path)


def refuse_inputs(files: Iterable[Path], inputs: Iterable[Name]) -> None:
    """Refuse to replace any of these `files` that is an input, however that is linked."""
    existing = {identity: file for file in files if (identity := _identity(file))}
    for source in inputs if existing else ():
        if (identity := _identity(source)) in existing:
            cause = f"{existing[identity]} is also an input, which is never replaced"
            raise InputError(f"{cause}; choose another name")


def refuse_held_inputs(folder: Path, inputs: Iterable[Name], inner: Iterable[str] = ()) -> None:
    """Refuse an output folder that holds an input, however that is linked.

    `inner` names the folders in it that results are in, which may be links to somewhere else.
    """
    outputs = {_identity(folder), *(_identity(folder / name) for name in inner)} - {None}

    @cache
    def is_held(parent: str) -> bool:
        real = Path(os.path.realpath(parent))
        return not outputs.isdisjoint(map(_identity, (real, *real.parents)))

    for source in inputs if outputs and not is_empty_folder(folder) else ():
        if os.path.isdir(source):
            is_inside = is_held(str(source))
        else:
            file = os.path.realpath(source) if os.path.islink(source) else source
            is_inside = os.path.exists(file) and is_held(os.path.dirname(file))
        if is_inside:
            raise InputError(f"{folder} holds the input {source}; write to a folder of its own")


def already_exists(path: Path, flags: str = "--overwrite") -> InputError:
    return InputError(f"{path} already exists; choose another name, or add {flags}")


def not_ours(path: Name) -> InputError:
    return InputError(f"{path} was not written by ptl; move it, or choose another name")


def changed_since(path: Name) -> InputError:
    return InputError(f"{path} was changed after ptl wrote it, so it stays; move it to redo it")


def remove_empty_folders(root: Path, names: Iterable[str]) -> None:
    """Remove these folders under `root`, and those above them, wherever they hold nothing."""
    for folder in sorted({above for name in names for above in Path(name, "_").parents[:-1]})[::-1]:
        with suppress(OSError):
            (root / folder).rmdir()


def _identity(path: Name) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino
