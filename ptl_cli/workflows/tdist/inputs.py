"""What a name on one side of a comparison stands for."""

from pathlib import Path

import numpy as np

from ptl_cli.datasets.dataset import split_named
from ptl_cli.datasets.sources import is_array_set, load_pages
from ptl_cli.errors import InputError


def names_many(name: str) -> bool:
    """Whether it is a folder, a data set, or a split such as `usps:test`."""
    if not name:  # as from a shell variable that is not set; Path would take it for `.`
        raise InputError("an input's name is empty")
    return Path(name).is_dir() or is_array_set(name) or split_of(name) is not None


def read_one(name: str) -> np.ndarray:
    """An image as a viewer shows it."""
    first, *others = load_pages(name)
    if others:
        raise InputError(f"{name} has {len(others) + 1} pages; to compare each, add --top or -o")
    return first.shown()


def split_of(name: str) -> tuple[str, str] | None:
    """The set and the split that `usps:test` names."""
    dataset, _, part = name.rpartition(":")
    split = split_named(part)
    return (dataset, split) if split and is_array_set(dataset) and not Path(name).exists() else None
