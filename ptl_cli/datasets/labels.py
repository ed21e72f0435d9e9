"""Labels as class numbers. They match by name, so a class that a split lacks shifts nothing."""

from collections.abc import Sequence

import numpy as np

from ptl_cli.datasets.dataset import Dataset
from ptl_cli.errors import InputError


def class_names(dataset: Dataset) -> tuple[str, ...]:
    """Those that the training images have, in the order of their labels."""
    if "train" not in dataset.splits:
        raise InputError(f"{dataset.name} has no training images")
    values, listed = np.unique(_labels(dataset, "train")), len(dataset.class_names or ())
    if listed and values.dtype.kind in "iu" and not 0 <= values[0] <= values[-1] < listed:
        span = f"labels run from {values[0]} to {values[-1]}"
        raise InputError(f"{dataset.name}: `classes` names 0 to {listed - 1}, but {span}")
    return tuple(dict.fromkeys(_named(dataset, values)))


def label_names(dataset: Dataset, split: str) -> list[str]:
    return _named(dataset, _labels(dataset, split))


def class_numbers(labels: Sequence[str], classes: Sequence[str], where: str) -> np.ndarray:
    numbers = {name: number for number, name in enumerate(classes)}
    if unknown := set(labels) - set(numbers):
        raise InputError(f"the class {min(unknown)} is in {where}, but not in the training images")
    return np.array([numbers[label] for label in labels], np.int64)


def _named(dataset: Dataset, values: np.ndarray) -> list[str]:
    names = dict(enumerate(dataset.class_names or ()))
    return [names.get(value, str(value)) for value in values.tolist()]


def _labels(dataset: Dataset, split: str) -> np.ndarray:
    labels, where = dataset.splits[split].labels, f"{dataset.name}: {split}_labels"
    if labels.size != len(labels):
        raise InputError(f"{where} must have one class for each image, but is {labels.shape}")
    if labels.dtype.kind == "f":
        if not np.array_equal(labels, np.rint(labels)) or np.isinf(labels).any():
            raise InputError(f"{where} must be whole numbers or text")
        labels = labels.astype(np.int64)
    return (labels.astype(str) if labels.dtype.kind == "S" else labels).ravel()
