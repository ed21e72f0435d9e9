"""Finding the images in a folder."""

import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ptl_cli.errors import InputError
from ptl_cli.images.formats import is_image_name

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}
_REPORTS = (  # by what they hold
    ("run.json", "data.safetensors"),
    ("eval.json", "confusion.png"),
    ("compare.json", "table.md"),
)
_log = logging.getLogger(__name__)


class Listing(NamedTuple):
    """Paths relative to the folder, sorted."""

    images: list[Path]
    others: list[Path]


def find_images(root: Path, skips: Callable[[Path], bool]) -> Listing:
    listing = Listing([], [])
    for name in walk(root, skips):
        (listing.images if is_image_name(name) else listing.others).append(Path(name))
    if not listing.images:
        raise InputError(f"{root}: no images in this folder")
    return listing


def walk(root: Path, skips: Callable[[Path], bool]) -> Iterator[str]:
    """The names under `root`, in order, except hidden files, clutter, runs, and what `skips`."""

    def visit(folder: str, ancestors: frozenset[Path]) -> Iterator[str]:
        real = (root / folder).resolve()
        if real in ancestors:  # a link that leads back up
            return
        for name, is_folder in sorted((one.name, one.is_dir()) for one in os.scandir(real)):
            if name.startswith(".") or name.lower() in _CLUTTER:
                continue
            if not is_folder:
                yield folder + name
            elif not os.access(root / folder / name, os.R_OK | os.X_OK):
                _log.warning("Leaving out %s, which may not be read", root / folder / name)
            elif not _is_report(root / folder / name) and not skips(root / folder / name):
                yield from visit(f"{folder}{name}/", ancestors | {real})

    return visit("", frozenset())


def _is_report(folder: Path) -> bool:
    return any(all(os.path.lexists(folder / name) for name in names) for names in _REPORTS)
