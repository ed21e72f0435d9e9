"""Which files of a folder become which outputs, in which poses."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ptl_cli.annotations.naming import label_name
from ptl_cli.datasets.dataset import SPLITS, split_named
from ptl_cli.results.files import checksum
from ptl_cli.results.result_folder import Task
from ptl_cli.workflows.distort.copy_rule import CopyRule
from ptl_cli.workflows.distort.files import Copies, Distorter

_BATCH_FILES, _BATCH_BYTES = 32, 2**20


@dataclass
class FolderPlan:
    distorter: Distorter
    rule: CopyRule
    val_is_test: bool = False

    @property
    def images(self) -> list[str]:
        return self.distorter.layout.images

    @property
    def shared_labels(self) -> list[str]:
        """The label files that belong to many images, or to the whole set."""
        layout = self.distorter.layout
        return [*layout.cocos, *layout.carried, *layout.lists]

    @cached_property
    def poses(self) -> np.ndarray:
        """An (images, copies, ...) array. The rows of images that are not distorted are unused."""
        distortion = self.distorter.distortion
        tops = (self._renamed(name).partition("/")[0] for name in self.images)
        splits = np.fromiter((SPLITS.index(split_named(top) or "train") for top in tops), np.int8)
        splits[[not self.rule.is_distorted(name) for name in self.images]] = -1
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
        outputs = list(map(self._renamed, self.rule.outputs(name)))
        return Copies(
            name, outputs, self.poses[number, : None if self.rule.is_distorted(name) else 0]
        )

    def task(self, number: int) -> Task:
        """Describe one image to the result folder, which then knows when it must be done again."""
        name, outputs, poses = self.copies(number)
        layout = self.distorter.layout
        labels = layout.own_labels(name)
        reads = [f"{layout.root}/{name}", *(f"{file.folder}/{file.name}" for file in labels)]
        names = outputs + [label_name(file.name, name, one) for one in outputs for file in labels]
        variants = [
            self._coco_variants.get(file.name, file.format.variant)
            for file in layout.labels.get(name, ())
        ]
        variant = ascii((names, variants, self.distorter.compiled)).encode()
        return Task(name, reads, names, poses.tobytes() + variant)

    def batches(self, numbers: Sequence[int]) -> list[list[int]]:
        """Divide the images into runs of about equal work."""
        work = np.maximum(self.file_sizes[list(numbers)], _BATCH_BYTES // _BATCH_FILES)
        before = (np.cumsum(work) - work) * self.distorter.distortion.copies // _BATCH_BYTES
        runs = np.split(np.array(numbers, int), np.flatnonzero(np.diff(before)) + 1)
        return [run.tolist() for run in runs if len(run)]

    @cached_property
    def _coco_variants(self) -> dict[str, object]:
        """What the result of an image depends on in each COCO file, which is checked only once."""
        return {
            name: (name, checksum(coco.path), coco.ids_per_image, len(coco.images))
            for name, coco in self.distorter.layout.cocos.items()
        }

    def _renamed(self, name: str) -> str:
        return "test" + name[3:] if self.val_is_test and name.startswith("val/") else name


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0  # reading it will say why
