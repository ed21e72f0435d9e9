"""Labels as class numbers. They match by value, so a class that a split lacks shifts nothing."""

from collections.abc import Sequence

import numpy as np

from ptl_cli.datasets.dataset import Dataset
from ptl_cli.errors import InputError


def number_labels(dataset: Dataset) -> tuple[tuple[str, ...], dict[str, np.ndarray]]:
    """The classes' names, and each split's labels as indices into them."""
    if "train" not in dataset.splits:
        raise InputError(f"{dataset.name} has no training images")
    labels = {
        name: _one_each(split.labels, f"{dataset.name}: {name}_labels")
        for name, split in dataset.splits.items()
    }
    classes = np.unique(labels["train"])
    if len(classes) < 2:
        raise InputError(
            f"{dataset.name} has only the class {classes[0]}; a classifier needs two or more"
        )
    numbers = {value: number for number, value in enumerate(classes.tolist())}
    for name, values in labels.items():
        if unknown := set(values.tolist()) - set(numbers):
            raise InputError(
                f"{dataset.name}: the class {min(unknown)} is in {name} but not in train"
            )
    names = dict(enumerate(dataset.class_names or ()))
    if names and classes.dtype.kind in "iu" and not set(numbers) <= set(names):
        raise InputError(
            f"{dataset.name}: `classes` names 0 to {len(names) - 1}, "
            f"but labels run from {classes[0]} to {classes[-1]}"
        )
    numbered = {
        name: np.array([numbers[value] for value in values.tolist()])
        for name, values in labels.items()
    }
    return tuple(names.get(value, str(value)) for value in numbers), numbered


def label_names(dataset: Dataset, split: str) -> list[str]:
    """Each image's class, by the name that `number_labels` gives it."""
    names = dict(enumerate(dataset.class_names or ()))
    values = _one_each(dataset.splits[split].labels, f"{dataset.name}: {split}_labels")
    return [names.get(value, str(value)) for value in values.tolist()]


def _one_each(labels: np.ndarray, where: str) -> np.ndarray:
    if labels.size != len(labels):
        raise InputError(f"{where} must have one class for each image, but is {labels.shape}")
    if labels.dtype.kind == "f":
        if not np.array_equal(labels, np.rint(labels)) or np.isinf(labels).any():
            raise InputError(f"{where} must be whole numbers or text")
        labels = labels.astype(np.int64)
    return (labels.astype(str) if labels.dtype.kind == "S" else labels).ravel()


def class_numbers(labels: Sequence[str], classes: Sequence[str], where: str) -> np.ndarray:
    """Classes match by name, so one that is missing shifts nothing."""
    numbers = {name: number for number, name in enumerate(classes)}
    if unknown := set(labels) - set(numbers):
        raise InputError(f"the class {min(unknown)} is in {where}, but not in the training images")
    return np.array([numbers[label] for label in labels], np.int64)
