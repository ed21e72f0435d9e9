"""Keeping two jobs from writing to one folder at the same time."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ptl_cli.errors import InputError
from ptl_cli.results.files import check_folder_name, check_writable, make_new_folder, numbered_names

WORK_FOLDER = ".ptl-work.partial"  # holds the lock, and files that do not have their names yet


class FolderInUse(InputError):
    pass


@contextmanager
def locked(folder: Path) -> Iterator[Path]:
    """Keep other jobs out of `folder`, and give an empty folder in it for unfinished files."""
    from filelock import FileLock, Timeout

    work = folder / WORK_FOLDER
    work.mkdir(exist_ok=True)
    lock = FileLock(work / "lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise FolderInUse(f"another ptl is writing to {folder}; wait until it ends") from None
    try:
        shutil.rmtree(work / "files", ignore_errors=True)  # of a job that was killed
        (work / "files").mkdir()
        yield work / "files"
    finally:
        shutil.rmtree(work / "files", ignore_errors=True)
        lock.release()
        shutil.rmtree(work, ignore_errors=True)


@contextmanager
def claimed_folder(
    given: Path | None, default: str, may_reuse: Callable[[Path], bool] = lambda _: False
) -> Iterator[tuple[Path, Path]]:
    """Lock the `given` folder, or else the first one like `default` that is new or `may_reuse`.

    It gives that folder and its work folder. A new folder that stays empty is removed again.
    """
    for path in [given] if given else numbered_names(default):
        check_folder_name(path) if given else check_writable(path.parent)
        new_folders = [one for one in (path, *path.parents) if not os.path.lexists(one)]
        if not (make_new_folder(path) or given or may_reuse(path)):
            continue
        with ExitStack() as stack:
            stack.callback(_remove_if_empty, new_folders)
            try:
                work = stack.enter_context(locked(path))
            except FolderInUse:
                if given:
                    raise
                continue
            yield path, work
            return


def _remove_if_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()
