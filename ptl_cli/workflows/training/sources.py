"""The two kinds of DATA, arrays and class folders, as images at a model's size."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ptl_cli.datasets import groups
from ptl_cli.datasets.dataset import Examples
from ptl_cli.datasets.labels import class_names, class_numbers, label_names
from ptl_cli.datasets.splits import digest
from ptl_cli.distortion.posed import Posed, list_labelled
from ptl_cli.distortion.sets import MOST_BYTES, distort_dataset, undistorted
from ptl_cli.distortion.settings import Distortion
from ptl_cli.errors import InputError, PtlError
from ptl_cli.images.picture import white_level
from ptl_cli.inputs.collection import load_dataset
from ptl_cli.inputs.names import kind_of
from ptl_cli.networks.preprocessing import Preprocessing, Sample
from ptl_cli.parallel import map_in_order, spread
from ptl_cli.progress import OnProgress, in_stage
from ptl_cli.results.records import distorted_lines
from ptl_cli.workflows.training.photo_cache import Fitting, cached_photos

_SAMPLED_FILES = 48


@dataclass(frozen=True)
class Loaded:
    """One split."""

    examples: Examples
    digests: np.ndarray  # of each image as it came
    origins: list[object]  # equal for pages of one file, and for copies of one original
    sketches: np.ndarray | None = None  # where near-duplicates are possible
    names: list[str] = field(default_factory=list)  # for files, within their folder
    failures: list[str] = field(default_factory=list)


class ArraySource:
    def __init__(self, name: str, distortion: Distortion | None) -> None:
        self.name, self.distortion, self._given = name, distortion, load_dataset(name)
        self._dataset = undistorted(self._given, distortion)
        self.classes = class_names(self._dataset)
        labels = {split: label_names(self._dataset, split) for split in self._dataset.splits}
        self._labels = _numbered(name, labels, self.classes)
        self.splits, train = list(self._dataset.splits), self._dataset.splits["train"].pixels
        for split, other in self._dataset.splits.items():
            which = f"{name}: the {split} and train images"
            if (other.pixels.shape[3], other.pixels.dtype) != (train.shape[3], train.dtype):
                raise InputError(f"{which} differ in their channels or their type")
            if not 1 / 16 < white_level(other.pixels) / white_level(train) < 16:
                raise InputError(f"{which} are on different scales")

    def check_group(self, _: str) -> None:
        raise InputError("--group matches the names of files, so it needs a folder")

    def sample(self) -> Sample:
        sample = Sample.of_array(self._dataset.splits["train"].pixels)
        if self.distortion is None:
            return sample
        return replace(sample, size=self.distortion.kind.output_size(sample.size))

    def load(self, preprocessing: Preprocessing, _: OnProgress) -> dict[str, Loaded]:
        count = sum(map(len, self._dataset.splits.values()))
        if (
            count * np.prod(preprocessing.shape) * np.dtype(preprocessing.dtype).itemsize
            > MOST_BYTES
        ):
            limit = f"the limit of {MOST_BYTES >> 30} GiB"
            raise InputError(f"{self.name} would pass {limit}; use a smaller --size")
        dataset = distort_dataset(self._given, self.distortion) if self.distortion else self._given
        loaded = {}
        for name, split in dataset.splits.items():
            images = preprocessing.resized(split.pixels)
            originals = self._dataset.splits[name].pixels
            digests = np.array(list(map(digest, originals)))
            is_curated = name != "train" or not Path(self.name).exists()
            sketches = None if is_curated else np.array(list(map(groups.sketch, originals)))
            examples = Examples(images, self._labels[name])
            origins = digests if split.sources is None else split.sources
            loaded[name] = Loaded(examples, digests, origins.tolist(), sketches)
        return loaded


class FolderSource:
    def __init__(self, name: str, distortion: Distortion | None) -> None:
        self.name, self.distortion = name, distortion
        self._listed = list_labelled(name, distortion)
        self.splits = list(self._listed)
        if "train" not in self._listed:
            raise InputError(f"{name} has no training images, only {' and '.join(self.splits)}")
        self.classes = tuple(sorted(set(self._listed["train"].labels)))
        labels = {split: listed.labels for split, listed in self._listed.items()}
        self._labels = _numbered(name, labels, self.classes)

    def check_group(self, pattern: str) -> None:
        groups.by_pattern(self._listed["train"].names, pattern)

    def sample(self) -> Sample:
        train = self._listed["train"]
        chosen = spread(len(train), _SAMPLED_FILES)
        outcomes = list(map_in_order(lambda n: Sample.of_picture(train.pages(n)[0]), chosen))
        if not (samples := [one for one in outcomes if not isinstance(one, PtlError)]):
            raise InputError(f"the images in {self.name} cannot be used; {outcomes[0]}")
        return Sample.common(samples)

    def load(self, preprocessing: Preprocessing, on_progress: OnProgress) -> dict[str, Loaded]:
        loaded = {}
        for name, listed in self._listed.items():
            key = name, preprocessing, self.distortion
            fitting = Fitting(preprocessing.fitted, preprocessing.shape, preprocessing.dtype, key)
            posed = Posed.drawn(listed, name, self.distortion)
            cached = cached_photos(posed, fitting, in_stage(on_progress, f"reading {name}"))
            names = [listed.names[number] for number in cached.files]
            examples = Examples(cached.rows["image"], self._labels[name][cached.files])
            digests, origins = np.array(cached.rows["digest"]), recorded_origins(listed.root, names)
            loaded[name] = Loaded(
                examples, digests, origins, cached.rows["sketch"], names, cached.failures
            )
        if len(empty := np.setdiff1d(range(len(self.classes)), loaded["train"].examples.labels)):
            name = self.classes[empty[0]]
            reason = next((one for one in loaded["train"].failures if name in one), "none opens")
            raise InputError(f"the class {name} has no image that can be used; {reason}")
        return loaded


Source = ArraySource | FolderSource


def open_source(name: str, distortion: Distortion | None = None) -> Source:
    return (FolderSource if kind_of(name) == "folder" else ArraySource)(name, distortion)


def recorded_origins(root: Path, names: list[str]) -> list[object]:
    """`ptl distort` may have written any folder here, perhaps from files in one above it.

    If cats/more/0-1.png is recorded as a copy of 0.png, and cats/0.png is here, that is its origin.
    """
    present, originals = set(names), {}
    for folder in {parent for name in names for parent in Path(name).parents}:
        for file, output, _ in distorted_lines(root / folder):
            places = [(above / file).as_posix() for above in folder.parents]
            found = next(filter(present.__contains__, places), (folder / file).as_posix())
            originals[(folder / output).as_posix()] = found
    return [originals.get(name, name) for name in names]


def _numbered(
    name: str, labels: dict[str, list[str]], classes: tuple[str, ...]
) -> dict[str, np.ndarray]:
    if len(classes) < 2:
        raise InputError(f"{name} has only the class {classes[0]}; a classifier needs two or more")
    return {
        split: class_numbers(own, classes, f"the {split} split of {name}")
        for split, own in labels.items()
    }
