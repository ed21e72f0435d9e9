"""From names (files, folders, sets, `SET:SPLIT` and `SET:SPLIT:N`) to the images that they mean."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ptl_cli.datasets.dataset import Dataset, split_named
from ptl_cli.datasets.named import NAMES, imagenette_folder, load_named
from ptl_cli.datasets.npz import read_npz
from ptl_cli.errors import InputError
from ptl_cli.images.formats import is_image_name
from ptl_cli.images.picture import Picture
from ptl_cli.images.read import read_pages
from ptl_cli.inputs.names import Kind, file_behind, full_path, kind_of, output_stem
from ptl_cli.inputs.walk import note_left_out, walk


class Member(NamedTuple):
    dataset: Dataset
    split: str
    number: int


@dataclass(frozen=True, eq=False)
class Item:
    """One file, or one image of a set."""

    name: str  # by which a user could give it
    place: str  # its name in a folder that mirrors the inputs, with slashes
    member: Member | None = None

    def pages(self) -> list[Picture]:
        if self.member is None:
            return load_pages(self.name)
        dataset, split, number = self.member
        return [Picture(dataset.splits[split].pixels[number])]


@dataclass(frozen=True, eq=False)
class Collection:
    """The images that one name stands for. Files are listed, and none is decoded yet."""

    name: str
    kind: Kind
    root: Path = Path()  # the folder that the files are in
    images: list[str] = field(default_factory=list)  # the files' names, relative to the root
    others: list[str] = field(default_factory=list)  # likewise, for those that are no images
    dataset: Dataset | None = None

    def items(self) -> Iterator[Item]:
        if (dataset := self.dataset) is not None:
            for split, examples in dataset.splits.items():
                for number in range(len(examples)):
                    name, member = (
                        f"{dataset.name}:{split}:{number}",
                        Member(dataset, split, number),
                    )
                    yield Item(name, f"{split}/{number}.png", member)
        elif self.kind == "folder":
            yield from (Item(str(self.root / image), image) for image in self.images)
        else:
            yield Item(self.name, self.images[0])

    @property
    def is_named_folder(self) -> bool:
        return self.kind == "folder" and self.root != Path(self.name)


def open_collection(name: str, output: Path | None = None, has_classes: bool = False) -> Collection:
    """List the images that `name` stands for. `walk` explains the other arguments."""
    kind = kind_of(name)
    if kind == "set":
        return Collection(name, kind, dataset=load_dataset(name))
    if kind == "member":
        return Collection(name, kind, images=[f"{output_stem(name)}.png"])
    if kind == "file":
        if not os.path.exists(name):
            raise InputError(f"{name}: no such image, folder or data set")
        return Collection(name, kind, Path(name).parent, [Path(name).name])
    found = Collection(name, kind, Path(name) if os.path.exists(name) else imagenette_folder())
    for file in walk(found.root, output, has_classes):
        (found.images if is_image_name(file) else found.others).append(file)
    if not found.images:
        raise InputError(f"{found.root}: no images in this folder")
    return found


def gather_items(
    names: Sequence[str], output: Path | None = None, in_natural_order: bool = False
) -> list[Item]:
    """List the images of several names, with places under the deepest folder that has them all.

    In natural order, a folder's `p2` comes before its `p10`. The names keep their own order.
    """
    names = list(dict.fromkeys(names))
    if len(names) > 1 and (sets := [name for name in names if kind_of(name) == "set"]):
        raise InputError(f"{sets[0]} is a data set, which must be the only input")
    collections = [open_collection(name, output) for name in names]
    roots = {one: full_path(str(one.root)) for one in collections if one.kind in ("file", "folder")}
    top = os.path.commonpath(roots.values()) if roots else ""
    items: dict[str, Item] = {}
    for collection in collections:
        note_left_out(collection.others)
        if in_natural_order:
            collection.images.sort(key=_natural_key)
        above = roots[collection].relative_to(top).parts if collection in roots else ()
        for item in collection.items():
            item = replace(item, place="/".join([*above, item.place])) if above else item
            items[item.place] = item
    return list(items.values())


def _natural_key(name: str) -> list[tuple[list[str | int], str]]:
    """Compare numbers by value and letters without case, and put `p1.jpg` before `p1-2.jpg`."""
    *folders, file = name.split("/")
    runs = [re.split(r"(\d+)", part.casefold()) for part in (*folders, os.path.splitext(file)[0])]
    return [
        ([int(run) if number % 2 else run for number, run in enumerate(own)], part)
        for own, part in zip(runs, (*folders, file), strict=True)
    ]


def paths_read(names: Sequence[str]) -> Iterator[str]:
    """Yield every path that is read for these names. Folders are only walked when asked for."""
    for name in names:
        yield file_behind(name)
        if os.path.isdir(name):
            images = filter(is_image_name, walk(Path(name), has_classes=True))
            yield from (f"{name}/{image}" for image in images)


def is_one_image(names: Sequence[str]) -> bool:
    """Whether the names are one file. Its failure is bad input, unlike that of one in a folder."""
    return len(set(names)) == 1 and kind_of(names[0]) in ("file", "member")


def load_dataset(name: str) -> Dataset:
    """Load a set, or the one split of it that a name such as `usps:test` asks for."""
    if (kind := kind_of(name)) != "set":
        usable = f"an .npz file, or one of {', '.join(n for n in NAMES if kind_of(n) == 'set')}"
        if kind == "folder":
            raise InputError(f"{name} is a folder of files; this needs {usable}")
        cause = "not a data set" if os.path.exists(name) else "no such file or data set"
        raise InputError(f"{name}: {cause}; use {usable}")
    if (whole := file_behind(name)) == name:
        return read_npz(Path(name)) if os.path.exists(name) else load_named(name)
    return _one_split(name, whole, name.rpartition(":")[2])


def load_pages(name: str) -> list[Picture]:
    """Read every page of a file, or the one image that a name such as `usps:test:3` asks for."""
    if kind_of(name) != "member":
        return read_pages(Path(name))
    whole, split, number = name.rsplit(":", 2)
    (examples,) = _one_split(name, whole, split).splits.values()
    if int(number) >= len(examples):
        raise InputError(f"{name}: that split's images are numbered 0 to {len(examples) - 1}")
    return [Picture(examples.pixels[int(number)])]


def _one_split(name: str, whole: str, spelling: str) -> Dataset:
    dataset, split = load_dataset(whole), split_named(spelling)
    if split not in dataset.splits:
        raise InputError(f"{name}: no such split; {whole} has {' and '.join(dataset.splits)}")
    return replace(dataset, splits={split: dataset.splits[split]})
