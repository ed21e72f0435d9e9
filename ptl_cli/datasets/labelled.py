"""Any DATA as a list of labelled images, none of them decoded yet."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ptl_cli.datasets.class_folders import list_class_folders
from ptl_cli.datasets.labels import label_names
from ptl_cli.datasets.sources import is_folder, load_dataset
from ptl_cli.distortion.sets import find_origins, repays_compiling, undistorted
from ptl_cli.distortion.settings import Distortion
from ptl_cli.errors import InputError
from ptl_cli.images.picture import Picture
from ptl_cli.images.read import read_pages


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
        root, splits = list_class_folders(source)
        return {name: Listed([*files], [*files.values()], root) for name, files in splits.items()}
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
