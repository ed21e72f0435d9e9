"""`--split` and `--keep-originals` for a set that is held in arrays, such as an .npz."""

from dataclasses import replace

import numpy as np

from ptl_cli.datasets.dataset import Dataset, Split, split_named
from ptl_cli.datasets.splits import original_numbers
from ptl_cli.distortion.sets import distort_dataset
from ptl_cli.errors import InputError
from ptl_cli.workflows.distort.request import Request


def chosen_splits(dataset: Dataset, request: Request) -> Dataset:
    """The part of the set that is to be distorted."""
    if request.distortion.projective and (request.splits or request.keep_originals):
        raise InputError(
            "a projective preset makes its own splits and size, so it keeps no originals"
        )
    for name in request.splits:
        if split_named(name) not in dataset.splits:
            known = ", ".join(dataset.splits)
            raise InputError(f"{dataset.name} has no split named {name}; it has {known}")
    wanted = set(map(split_named, request.splits or dataset.splits))
    return replace(dataset, splits={k: v for k, v in dataset.splits.items() if k in wanted})


def distort_splits(dataset: Dataset, request: Request) -> Dataset:
    splits = distort_dataset(chosen_splits(dataset, request), request.distortion).splits
    for name, split in dataset.splits.items():
        matrices = np.broadcast_to(np.eye(3), (len(split), 3, 3))
        originals = Split(split.images, split.labels, original_numbers(split), matrices)
        if name not in splits:
            splits[name] = originals
        elif request.keep_originals:
            splits[name] = _interleaved(originals, splits[name])
    return replace(dataset, splits=splits)


def _interleaved(originals: Split, copies: Split) -> Split:
    """Put each original in front of its copies."""
    places = np.arange(0, len(copies), len(copies) // len(originals))
    return Split(
        **{
            field: np.insert(values, places, getattr(originals, field), axis=0)
            for field, values in vars(copies).items()
        }
    )
