"""From a data set's name to the arrays that a model trains on."""

from dataclasses import dataclass

import numpy as np

from ptl_cli.datasets.dataset import Examples
from ptl_cli.datasets.distortion import MOST_BYTES, Distortion, distort_dataset
from ptl_cli.datasets.labels import number_labels
from ptl_cli.datasets.sources import load_dataset
from ptl_cli.datasets.splits import find_sources, hold_out
from ptl_cli.errors import InputError
from ptl_cli.images.picture import white_level
from ptl_cli.networks.preprocessing import Preprocessing
from ptl_cli.networks.specs import CNN_SIDES, Sides

_VAL_SHARE, _MOST_VAL_IMAGES = 0.1, 5000


@dataclass(frozen=True)
class TrainingData:
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    splits: dict[str, Examples]
    val_indices: np.ndarray  # the training images that were held out to validate on

    def with_held_out(self) -> Examples:
        """The whole training split, in its own order."""
        train = self.splits["train"]
        if not len(self.val_indices):
            return train
        places = self.val_indices - np.arange(len(self.val_indices))
        parts = zip(train, self.splits["val"], strict=True)
        return Examples(*(np.insert(kept, places, held, axis=0) for kept, held in parts))

    def summary(self, source: str, distort: str) -> str:
        size = f"{self.preprocessing.width} x {self.preprocessing.height} px"
        distorted = "" if distort == "none" else f", distorted by {distort}"
        details = f"{size}, {len(self.classes)} classes{distorted}"
        return f"{len(self.splits['train'].labels):,} images of {source} ({details})"


def load_training_data(
    source: str,
    distortion: Distortion | None,
    side: int | None,
    seed: int,
    sides: Sides = CNN_SIDES,
) -> TrainingData:
    dataset = load_dataset(source)
    classes, labels = number_labels(dataset)
    train = dataset.splits["train"]
    for name, split in dataset.splits.items():
        if (split.pixels.shape[3], split.pixels.dtype) != (
            train.pixels.shape[3],
            train.pixels.dtype,
        ):
            raise InputError(
                f"{source}: the {name} and train images differ in their channels or their type"
            )
        if not 1 / 16 < white_level(split.pixels) / white_level(train.pixels) < 16:
            raise InputError(f"{source}: the {name} and train images are on different scales")
    preprocessing = Preprocessing.for_images(train.pixels, side, sides)
    image_bytes = preprocessing.width * preprocessing.height * train.pixels[0, 0, 0].nbytes
    if image_bytes * sum(map(len, dataset.splits.values())) > MOST_BYTES:
        raise InputError(
            f"{source} would pass the limit of {MOST_BYTES >> 30} GiB; use a smaller --size"
        )

    if distortion:
        dataset = distort_dataset(dataset, distortion)
    splits = {
        name: Examples(preprocessing.resized(split.pixels), labels[name])
        for name, split in dataset.splits.items()
    }
    held = np.zeros(len(train), bool)
    if "val" not in splits:
        share = min(_VAL_SHARE, _MOST_VAL_IMAGES / len(train))
        held = hold_out(labels["train"], find_sources(dataset.splits["train"]), share, seed)
    if held.any():
        whole = splits["train"]
        splits["train"], splits["val"] = (
            Examples(whole.images[part], whole.labels[part]) for part in (~held, held)
        )
    return TrainingData(classes, preprocessing, splits, np.flatnonzero(held))
