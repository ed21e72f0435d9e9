"""Any DATA as a list of labelled images, none of them decoded yet."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ptl_cli.datasets.dataset import SPLITS, split_named
from ptl_cli.datasets.distorting.arrays import find_origins, repays_compiling, undistorted
from ptl_cli.datasets.distorting.distortion import Distortion
from ptl_cli.datasets.labels import label_names
from ptl_cli.datasets.listing import holds_results, note_left_out, note_skipped
from ptl_cli.datasets.named import imagenette_folder
from ptl_cli.datasets.sources import is_folder, load_dataset
from ptl_cli.errors import InputError
from ptl_cli.images.find import find_images
from ptl_cli.images.picture import Picture
from ptl_cli.images.read import read_pages

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Listed:
    """One split: files under `root`, or else the images in `pixels`."""

    names: list[str]  # relative to the root; or like mnist:test:3
    labels: list[str]
    root: Path = Path()
    pixels: np.ndarray | None = None
    compiled: bool = False  # whether its set's distortion is by the compiled warp

    def __len__(self) -> int:
        return len(self.names)

    def file(self, number: int) -> Path:
        return self.root / self.names[number]

    def pages(self, number: int) -> list[Picture]:
        if self.pixels is None:
            return read_pages(self.file(number))
        return [Picture(self.pixels[number])]


@dataclass(frozen=True)
class Posed:
    """A split, with the poses that `ptl distort` would draw for it."""

    listed: Listed
    distortion: Distortion | None
    poses: np.ndarray

    @classmethod
    def drawn(cls, listed: Listed, split: str, distortion: Distortion | None) -> Self:
        count = len(listed)
        poses = distortion.poses(count, split) if distortion else np.empty((count, 0))
        return cls(listed, distortion, poses)

    def pages(self, number: int) -> list[tuple[Picture, Picture]]:
        """Each as it came, and in its pose."""
        pages = self.listed.pages(number)
        if self.distortion is None:
            return [(page, page) for page in pages]
        shown = self.distortion.of_pages(pages, self.poses[number], self.listed.compiled)
        return list(zip(pages, shown, strict=True))


def list_labelled(source: str, distortion: Distortion | None = None) -> dict[str, Listed]:
    """An original for each image that the `distortion` would make."""
    if is_folder(source):
        if distortion and distortion.projective:
            raise InputError(f"the projective presets need a set such as mnist, unlike {source}")
        return _list_class_folders(source)
    given = load_dataset(source)
    dataset = undistorted(given, distortion)
    compiled = False
    if distortion:
        compiled = repays_compiling(find_origins(given, distortion), distortion)
    return {
        name: Listed(
            [f"{source}:{name}:{number}" for number in range(len(split))],
            label_names(dataset, name),
            pixels=split.pixels,
            compiled=compiled,
        )
        for name, split in dataset.splits.items()
    }


def _list_class_folders(source: str) -> dict[str, Listed]:
    """With or without split folders above the classes."""
    is_named = not Path(source).exists()
    root = imagenette_folder() if is_named else Path(source)
    listing = find_images(root, skips=_is_stray_output)
    note_left_out(listing.others)
    depth = 1 if _has_splits(listing.images, source) else 0
    files, unlabelled = defaultdict(list), []
    for file in listing.images:
        split = split_named(file.parts[0]) if depth else "train"
        if split and len(file.parts) > depth + 1:
            files["test" if is_named and split == "val" else split].append(file)
        else:
            unlabelled.append(file)
    if not files:
        raise InputError(
            f"{source} has no class folders; put each class's images in its own folder"
        )
    if unlabelled:
        count, first = len(unlabelled), root / unlabelled[0]
        _log.info("Leaving out %s images that are in no class folder, such as %s", count, first)
    return {name: _listed(root, files[name], depth) for name in SPLITS if name in files}


def class_numbers(labels: Sequence[str], classes: Sequence[str], where: str) -> np.ndarray:
    """Classes match by name, so one that is missing shifts nothing."""
    numbers = {name: number for number, name in enumerate(classes)}
    if unknown := set(labels) - set(numbers):
        raise InputError(f"the class {min(unknown)} is in {where}, but not in the training images")
    return np.array([numbers[label] for label in labels], np.int64)


def _listed(root: Path, files: list[Path], depth: int) -> Listed:
    # macOS and Linux spell accents differently.
    labels = [unicodedata.normalize("NFC", file.parts[depth]) for file in files]
    return Listed([file.as_posix() for file in files], labels, root)


def _has_splits(files: list[Path], source: str) -> bool:
    """A `train` beside `bus` and `car` is a class."""
    tops = {file.parts[0] for file in files if len(file.parts) > 1}
    nested = {file.parts[0] for file in files if len(file.parts) > 2 and split_named(file.parts[0])}
    others = sorted(top for top in tops if not split_named(top))
    if len(nested) == 1 and others:
        raise InputError(
            f"{source}: {min(nested)} has folders in it, so is {others[0]} a class or a split? "
            f"Name splits train, val and test, or give {Path(source, min(nested))} alone"
        )
    return bool(nested)


def _is_stray_output(folder: Path) -> bool:
    """Whether `ptl` wrote it under a name of its own, or as a copy of the whole set.

    Any other folder that it wrote was put there to be a split, a class, or more of a class.
    """
    if not holds_results(folder):
        return False
    has_own_name = re.search(r"(-distorted|rectified)(-\d+)?$", folder.name)
    if is_stray := bool(has_own_name) or any(inner.is_dir() for inner in folder.iterdir()):
        note_skipped(folder)
    return is_stray
