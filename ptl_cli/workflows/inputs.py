"""The images that a job covers."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ptl_cli.datasets.dataset import Dataset
from ptl_cli.datasets.listing import note_left_out, skipping_outputs
from ptl_cli.datasets.sources import (
    full_path,
    is_array_set,
    is_folder,
    is_member,
    load_dataset,
    load_pages,
    output_stem,
)
from ptl_cli.errors import InputError
from ptl_cli.images.find import find_images
from ptl_cli.images.picture import Picture


class Member(NamedTuple):
    dataset: Dataset
    split: str
    number: int


@dataclass(frozen=True, eq=False)
class Source:
    name: str  # by which a user could give it
    place: Path  # in a folder that mirrors the inputs
    member: Member | None = None

    def pages(self) -> list[Picture]:
        if self.member is None:
            return load_pages(self.name)
        dataset, split, number = self.member
        return [Picture(dataset.splits[split].pixels[number])]


def find_sources(inputs: Sequence[str], output: Path | None = None) -> list[Source]:
    inputs = list(dict.fromkeys(inputs))
    if sets := [name for name in inputs if is_array_set(name)]:
        if len(inputs) > 1:
            raise InputError(f"{sets[0]} is a data set, which must be the only input")
        return members_of(load_dataset(sets[0]))
    for name in inputs:
        if not (name and (is_member(name) or Path(name).exists())):
            raise InputError(f"{name}: no such image, folder or data set")

    # Outputs mirror the inputs from the deepest folder that holds them all.
    paths = {name: full_path(name) for name in inputs if not is_member(name)}
    folders = [path if path.is_dir() else path.parent for path in paths.values()]
    root = Path(os.path.commonpath(folders or [Path.cwd()]))
    sources: dict[Path, Source] = {}
    for name in inputs:
        if is_member(name):
            found = [Source(name, Path(f"{output_stem(name)}.png"))]
        elif is_folder(name):
            files, others = find_images(Path(name), skipping_outputs(output))
            note_left_out(others)
            found = [
                Source(str(name / file), paths[name].relative_to(root) / file) for file in files
            ]
        else:
            found = [Source(name, paths[name].relative_to(root))]
        sources |= {source.place: source for source in found}
    return list(sources.values())


def is_one_file(inputs: Sequence[str], sources: Sequence[Source]) -> bool:
    """Its failure is bad input, where that of one in a folder is only left out."""
    return len(sources) == 1 and not Path(inputs[0]).is_dir()


def members_of(dataset: Dataset) -> list[Source]:
    return [
        Source(
            f"{dataset.name}:{name}:{number}",
            Path(name, f"{number}.png"),
            Member(dataset, name, number),
        )
        for name, split in dataset.splits.items()
        for number in range(len(split))
    ]


def images_in(folder: Path) -> list[Path]:
    """Without the results of earlier jobs."""
    return find_images(folder, skipping_outputs()).images
