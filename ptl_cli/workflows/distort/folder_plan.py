"""Which files of a folder become which outputs, in which poses."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ptl_cli.annotations.naming import copy_names, label_name
from ptl_cli.datasets.dataset import SPLITS, split_named
from ptl_cli.datasets.distorting.record import RECORD
from ptl_cli.workflows.distort.files import Distorter, Task

_CHUNK_FILES, _CHUNK_BYTES = 32, 2**20


@dataclass
class FolderPlan:
    distorter: Distorter
    val_is_test: bool = False

    @property
    def images(self) -> list[str]:
        return self.distorter.layout.images

    @cached_property
    def poses(self) -> np.ndarray:
        """(images, copies, ...)"""
        distortion = self.distorter.distortion
        tops = (self._renamed(name).partition("/")[0] for name in self.images)
        splits = np.fromiter((SPLITS.index(split_named(top) or "train") for top in tops), np.int8)
        shape = distortion.copies, *np.shape(distortion.kind.rest())
        poses = np.empty((len(splits), *shape))
        for number, split in enumerate(SPLITS):
            count = int(np.sum(splits == number)) * distortion.copies
            poses[splits == number] = distortion.poses(count, split).reshape(-1, *shape)
        return poses

    @cached_property
    def file_sizes(self) -> np.ndarray:
        return np.fromiter((self._state(name)[0] for name in self.images), np.int64)

    def key(self) -> str:
        """Differs whenever the outputs' names or poses, or the settings, do."""
        own, layout = self.distorter, self.distorter.layout
        settings = own.root.resolve(), own.distortion, own.min_visible, own.mask_fill, own.compiled
        hashed = hashlib.sha1(ascii((settings, layout.keypoints)).encode(), usedforsecurity=False)
        for name in self.images:
            hashed.update(ascii([name, *layout.own_labels(name), *layout.cocos_of(name)]).encode())
        return hashed.hexdigest()[:12]

    def task(self, number: int) -> Task:
        return Task(self.images[number], self._outputs(self.images[number]), self.poses[number])

    def stamp(self, number: int) -> list[int]:
        """Changes when the image or its labels do."""
        image, layout = self.images[number], self.distorter.layout
        names = image, *layout.own_labels(image), *layout.cocos_of(image)
        return [value for name in names for value in self._state(name)]

    def chunks(self, numbers: np.ndarray) -> list[np.ndarray]:
        """Of about equal work."""
        work = np.maximum(self.file_sizes[numbers], _CHUNK_BYTES // _CHUNK_FILES)
        before = (np.cumsum(work) - work) * self.distorter.distortion.copies // _CHUNK_BYTES
        return np.split(numbers, np.flatnonzero(np.diff(before)) + 1) if len(numbers) else []

    def output_names(self) -> Iterator[str]:
        layout = self.distorter.layout
        yield from (RECORD, *layout.cocos, *layout.carried)
        for name in self.images:
            for output in self._outputs(name):
                yield output
                yield from (label_name(label, name, output) for label in layout.own_labels(name))

    def _outputs(self, name: str) -> list[str]:
        return copy_names(self._renamed(name), self.distorter.distortion.copies)

    def _renamed(self, name: str) -> str:
        return "test" + name[3:] if self.val_is_test and name.startswith("val/") else name

    def _state(self, name: str) -> tuple[int, int]:
        try:
            status = os.stat(f"{self.distorter.root}/{name}")  # noqa: PTH116, at a third of the time
        except OSError:
            return 0, 0  # reading it will say why
        return status.st_size, status.st_ctime_ns
