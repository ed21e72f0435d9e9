"""A collection's images with their classes, split by split: from class folders, or from a set."""

import logging
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ptl_cli.datasets.dataset import SPLITS, Dataset, split_named
from ptl_cli.datasets.labels import label_names
from ptl_cli.errors import InputError
from ptl_cli.images.picture import Picture
from ptl_cli.images.read import read_pages
from ptl_cli.inputs.collection import Collection
from ptl_cli.inputs.walk import note_left_out

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelledSplit:
    """The files of one split, under `root`; or else its images, in `pixels`."""

    names: list[str]  # relative to the root; or like mnist:test:3
    labels: list[str]
    root: Path = Path()
    pixels: np.ndarray | None = None
    compiled: bool = False  # whether its set is large enough to be distorted by the compiled warp
    class_order: tuple[str, ...] | None = None  # where labels are numbers that stand for names

    def __len__(self) -> int:
        return len(self.names)

    def file(self, number: int) -> Path:
        return self.root / self.names[number]

    def pages(self, number: int) -> list[Picture]:
        if self.pixels is None:
            return read_pages(self.file(number))
        return [Picture(self.pixels[number])]


def splits_of_set(dataset: Dataset, compiled: bool = False) -> dict[str, LabelledSplit]:
    return {
        name: LabelledSplit(
            [f"{dataset.name}:{name}:{number}" for number in range(len(split))],
            label_names(dataset, name),
            pixels=split.pixels,
            compiled=compiled,
            class_order=dataset.class_names,
        )
        for name, split in dataset.splits.items()
    }


def splits_of_folder(folder: Collection) -> dict[str, LabelledSplit]:
    """Name each image's class by its folder. There may be folders for the splits above those."""
    note_left_out(folder.others)
    paths = [name.split("/") for name in folder.images]
    depth = 1 if _has_splits(paths, folder.name) else 0
    splits = defaultdict[str, LabelledSplit](lambda: LabelledSplit([], [], folder.root))
    unlabelled = []
    for name, parts in zip(folder.images, paths, strict=True):
        split = split_named(parts[0]) if depth else "train"
        if split and len(parts) > depth + 1:
            own = splits["test" if folder.is_named_folder and split == "val" else split]
            own.names.append(name)
            # macOS and Linux spell accents differently.
            own.labels.append(unicodedata.normalize("NFC", parts[depth]))
        else:
            unlabelled.append(name)
    if not splits:
        fix = "put each class's images in its own folder"
        raise InputError(f"{folder.name} has no class folders; {fix}")
    if unlabelled:
        count, first = len(unlabelled), folder.root / unlabelled[0]
        _log.info("Leaving out %s images that are in no class folder, such as %s", count, first)
    return {name: splits[name] for name in SPLITS if name in splits}


def _has_splits(paths: list[list[str]], source: str) -> bool:
    """Whether the top folders are splits. A `train` beside `bus` and `car` is a class."""
    tops = {parts[0] for parts in paths if len(parts) > 1}
    nested = {parts[0] for parts in paths if len(parts) > 2 and split_named(parts[0])}
    others = sorted(top for top in tops if not split_named(top))
    if len(nested) == 1 and others:
        raise InputError(
            f"{source}: {min(nested)} has folders in it, so is {others[0]} a class or a split? "
            f"Name splits train, val and test, or give {Path(source, min(nested))} alone"
        )
    return bool(nested)
