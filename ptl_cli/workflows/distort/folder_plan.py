"""Which files of a folder become which outputs, in which poses."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ptl_cli.annotations.naming import copy_names, label_name
from ptl_cli.datasets.dataset import SPLITS, split_named
from ptl_cli.results.files import checksum
from ptl_cli.results.result_folder import Task
from ptl_cli.workflows.distort.files import Copies, Distorter

_BATCH_FILES, _BATCH_BYTES = 32, 2**20


@dataclass
class FolderPlan:
    distorter: Distorter
    val_is_test: bool = False

    @property
    def images(self) -> list[str]:
        return self.distorter.layout.images

    @property
    def shared_labels(self) -> list[str]:
        """The label files that belong to many images, or to the whole set."""
        return [*self.distorter.layout.cocos, *self.distorter.layout.carried]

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
        return np.fromiter((_size(f"{self.distorter.root}/{name}") for name in self.images), int)

    def copies(self, number: int) -> Copies:
        name = self.images[number]
        outputs = copy_names(self._renamed(name), self.distorter.distortion.copies)
        return Copies(name, outputs, self.poses[number])

    def task(self, number: int) -> Task:
        """Describe one image to the result folder, which then knows when it must be done again."""
        name, outputs, poses = self.copies(number)
        labels = self.distorter.layout.own_labels(name)
        reads = [f"{self.distorter.root}/{file}" for file in (name, *labels)]
        names = outputs + [label_name(label, name, one) for one in outputs for label in labels]
        return Task(name, reads, names, poses.tobytes() + ascii(names).encode() + self._variant)

    def batches(self, numbers: Sequence[int]) -> list[list[int]]:
        """Divide the images into runs of about equal work."""
        work = np.maximum(self.file_sizes[list(numbers)], _BATCH_BYTES // _BATCH_FILES)
        before = (np.cumsum(work) - work) * self.distorter.distortion.copies // _BATCH_BYTES
        runs = np.split(np.array(numbers, int), np.flatnonzero(np.diff(before)) + 1)
        return [run.tolist() for run in runs if len(run)]

    @cached_property
    def _variant(self) -> bytes:
        """All that bears on every image, other than the settings that the user gave."""
        own, shared = self.distorter, self.distorter.layout.cocos
        checksums = {name: checksum(own.root / name) for name in shared}
        return ascii((own.compiled, own.layout.keypoints, checksums)).encode()

    def _renamed(self, name: str) -> str:
        return "test" + name[3:] if self.val_is_test and name.startswith("val/") else name


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0  # reading it will say why
