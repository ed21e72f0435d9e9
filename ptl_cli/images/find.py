"""Finding the images in a folder."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ptl_cli.errors import InputError
from ptl_cli.images.formats import FORMATS

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}
_REPORTS = (("run.json", "data.safetensors"), ("eval.json", "confusion.png"))  # by what they hold


class Listing(NamedTuple):
    """Paths relative to the folder, sorted."""

    images: list[Path]
    others: list[Path]


def find_images(root: Path, skips: Callable[[Path], bool]) -> Listing:
    """Everything under `root`, except hidden files, clutter, runs, and what `skips`."""
    listing = Listing([], [])

    def visit(folder: Path, ancestors: frozenset[Path]) -> None:
        real = (root / folder).resolve()
        if real in ancestors:  # a link that leads back up
            return
        for entry in sorted(os.scandir(root / folder), key=lambda entry: entry.name):
            path = folder / entry.name
            if entry.name.startswith(".") or entry.name.lower() in _CLUTTER:
                continue
            if not entry.is_dir():
                (listing.images if path.suffix.lower() in FORMATS else listing.others).append(path)
            elif not _is_report(root / path) and not skips(root / path):
                visit(path, ancestors | {real})

    visit(Path(), frozenset())
    if not listing.images:
        raise InputError(f"{root}: no images in this folder")
    return listing


def _is_report(folder: Path) -> bool:
    return any(all(os.path.lexists(folder / name) for name in names) for names in _REPORTS)
