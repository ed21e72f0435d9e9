"""Labelled images in the poses that `ptl distort` would give them, warped as they are read."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ptl_cli.distortion.sets import find_origins, repays_compiling, undistorted
from ptl_cli.distortion.settings import Distortion
from ptl_cli.errors import InputError
from ptl_cli.images.picture import Picture
from ptl_cli.inputs.collection import load_dataset, open_collection
from ptl_cli.inputs.labelled import LabelledSplit, splits_of_folder, splits_of_set
from ptl_cli.inputs.names import kind_of


@dataclass(frozen=True)
class Posed:
    """A split, with a pose for each of its images."""

    listed: LabelledSplit
    distortion: Distortion | None
    poses: np.ndarray

    @classmethod
    def drawn(cls, listed: LabelledSplit, split: str, distortion: Distortion | None) -> Self:
        count = len(listed)
        poses = distortion.poses(count, split) if distortion else np.empty((count, 0))
        return cls(listed, distortion, poses)

    def pages(self, number: int) -> list[tuple[Picture, Picture]]:
        """Return each page of an image twice: as it came, and in its pose."""
        pages = self.listed.pages(number)
        if self.distortion is None:
            return [(page, page) for page in pages]
        shown = self.distortion.of_pages(pages, self.poses[number], self.listed.compiled)
        return list(zip(pages, shown, strict=True))


def list_labelled(source: str, distortion: Distortion | None = None) -> dict[str, LabelledSplit]:
    """List the original of each image that the `distortion` would make, split by split."""
    if kind_of(source) == "folder":
        if distortion and distortion.projective:
            raise InputError(f"the projective presets need a set such as mnist, unlike {source}")
        return splits_of_folder(open_collection(source, has_classes=True))
    given = load_dataset(source)
    compiled = distortion and repays_compiling(find_origins(given, distortion), distortion)
    return splits_of_set(undistorted(given, distortion), bool(compiled))
