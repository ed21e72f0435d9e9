"""What a name on one side of a comparison stands for."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ptl_cli.datasets.dataset import split_named
from ptl_cli.datasets.sources import is_array_set, is_folder, load_dataset, load_pages
from ptl_cli.errors import InputError
from ptl_cli.images.picture import Picture, has_alpha
from ptl_cli.workflows.inputs import Source, find_sources, members_of


def names_many(name: str) -> bool:
    """Whether it is a folder, a data set, or a split such as `usps:test`."""
    return is_folder(name) or is_array_set(name) or _set_and_split(name) is not None


def sources_of(name: str) -> list[Source]:
    if not (chosen := _set_and_split(name)):
        return find_sources([name])
    dataset, split = load_dataset(chosen[0]), chosen[1]
    if split not in dataset.splits:
        raise InputError(f"{name}: no such split; it has {' and '.join(dataset.splits)}")
    return members_of(replace(dataset, splits={split: dataset.splits[split]}))


def read_one(name: str) -> np.ndarray:
    """An image as a viewer shows it."""
    first, *others = load_pages(name)
    if others:
        raise InputError(f"{name} has {len(others) + 1} pages; to compare each, add --top or -o")
    return as_shown(first)


def as_shown(page: Picture) -> np.ndarray:
    """Opaque bytes stay bytes, which shrink faster."""
    is_plain = page.pixels.dtype == np.uint8 and not has_alpha(page.pixels)
    return page.without_profile().pixels if is_plain else page.shown()


def _set_and_split(name: str) -> tuple[str, str] | None:
    """The set and the split that `usps:test` names."""
    dataset, _, part = name.rpartition(":")
    split = split_named(part)
    return (dataset, split) if split and is_array_set(dataset) and not Path(name).exists() else None
