"""A labelled set of images in memory."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

SPLITS = ("train", "val", "test")
_SPLIT_NAMES = {"train": "train training", "val": "val valid validation", "test": "test testing"}


@dataclass(frozen=True)
class Split:
    images: np.ndarray  # (n, H, W) or (n, H, W, C); uint8, uint16 or float32
    labels: np.ndarray  # as the source has them
    sources: np.ndarray | None = None  # for a distorted set: which original each image is a copy of
    matrices: np.ndarray | None = None  # and the matrix that made it

    def __len__(self) -> int:
        return len(self.images)

    @property
    def pixels(self) -> np.ndarray:
        """The images as (n, H, W, C)."""
        return self.images if self.images.ndim == 4 else self.images[..., None]


@dataclass(frozen=True)
class Dataset:
    name: str  # as the user gave it
    splits: dict[str, Split]  # some of SPLITS
    class_names: tuple[str, ...] | None = None  # where labels are numbers that stand for names


class Examples(NamedTuple):
    """A split as a model takes it."""

    images: np.ndarray  # (n, H, W, C), resized
    labels: np.ndarray  # (n,), indices into the classes


@dataclass(frozen=True)
class Subset:
    """Some `rows` of examples, which may be mapped from disk and are read only on request."""

    examples: Examples
    rows: np.ndarray

    @classmethod
    def all_of(cls, examples: Examples) -> Self:
        return cls(examples, np.arange(len(examples.labels)))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def labels(self) -> np.ndarray:
        return self.examples.labels[self.rows]

    def read(self, places: np.ndarray | slice = slice(None)) -> Examples:
        return Examples(*(np.asarray(array[self.rows[places]]) for array in self.examples))


def split_named(name: str) -> str | None:
    """Which of SPLITS a name such as `Validation` stands for."""
    return next(
        (split for split, names in _SPLIT_NAMES.items() if name.lower() in names.split()), None
    )
