"""`load_model`: a stored run of any kind, ready to predict."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import islice
from os import PathLike, fspath
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ptl_cli.errors import InputError
from ptl_cli.images.picture import Picture
from ptl_cli.inputs.collection import load_pages
from ptl_cli.networks.preprocessing import Preprocessing
from ptl_cli.runs.folder import Run, open_run
from ptl_cli.tangent.arrays import as_image

Images = Iterable[ArrayLike | str | PathLike[str]]
_VALUES_AT_A_TIME = 2**22
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class Model(ABC):
    """`classes` holds numbers if every class is named by one, and otherwise text."""

    def __init__(self, run: Run) -> None:
        self.names = names = tuple(run.settings["classes"])
        numbered = all(map(_WHOLE_NUMBER.fullmatch, names))
        self.classes = tuple(map(int if numbered else str, names))
        self.preprocessing = Preprocessing(**run.settings["preprocessing"])

    def predict(self, images: Images) -> np.ndarray:
        """A class for each image: (n, H, W[, C]) pixels, or a list of images and file names."""
        return np.array(self.classes)[self.scores(images).argmax(axis=1)]

    def scores(self, images: Images) -> np.ndarray:
        """(n, classes). The highest is the prediction."""
        if isinstance(images, str | PathLike) or self._is_one_image(images):
            raise InputError("give several images; put a single one in a list")
        prepared = (self.preprocessing.prepared(_picture(image)) for image in images)
        return np.vstack([np.empty((0, len(self.classes))), *self.scores_of_prepared(prepared)])

    def scores_of_prepared(self, prepared: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Each image's scores. Only a few images are in memory at a time."""
        waiting, count = iter(prepared), _VALUES_AT_A_TIME // math.prod(self.preprocessing.shape)
        while images := list(islice(waiting, max(count, 1))):
            yield from self._scores(np.stack(images))

    def shares(self, scores: np.ndarray) -> np.ndarray:
        """An image's scores as numbers from 0 to 1, in the same order."""
        return scores

    @abstractmethod
    def _scores(self, prepared: np.ndarray) -> np.ndarray: ...

    def _is_one_image(self, images: Images) -> bool:
        """The rows of a colour image would pass for narrow grey images."""
        if not isinstance(images, np.ndarray) or images.dtype.kind in "OU":
            return False
        return images.ndim < 3 or (
            images.ndim == 3 and images.shape[2] <= 4 < self.preprocessing.width
        )


class NetworkModel(Model):
    """Its `module` takes (N, C, H, W) tensors at the preprocessing's size, with white at 1."""

    def __init__(self, run: Run, device: str) -> None:
        from ptl_cli.networks.hardware import choose_device
        from ptl_cli.networks.network import Network

        super().__init__(run)
        self._network = Network.load(run).to(choose_device(device))
        self.module = self._network.module

    def _scores(self, prepared: np.ndarray) -> np.ndarray:
        return self._network.probabilities(prepared)


class TangentModel(Model):
    def __init__(self, run: Run) -> None:
        from ptl_cli.tangent.storage import load_estimator

        super().__init__(run)
        self._estimator, self._votes = (
            load_estimator(run),
            run.settings["model"]["name"] == "tangent-knn",
        )

    def shares(self, scores: np.ndarray) -> np.ndarray:
        if self._votes:
            return scores
        # An SVM has no probabilities: a class's share of the contests, or a squashed margin.
        return (
            (1 + np.tanh(scores)) / 2
            if len(scores) == 2
            else (scores + 1 / 3) / (len(scores) - 1 / 3)
        )

    def _scores(self, prepared: np.ndarray) -> np.ndarray:
        return self._estimator.class_scores(prepared)


def load_model(run: str | PathLike[str], device: str = "cpu") -> Model:
    """Open the folder that `ptl train` wrote. A network goes to `device`, which may be "auto"."""
    stored = open_run(Path(run))
    with stored.rebuilding():
        is_tangent = stored.settings["kind"] == "tangent"
        return TangentModel(stored) if is_tangent else NetworkModel(stored, device)


def _picture(image: ArrayLike | str | PathLike[str]) -> Picture:
    if not isinstance(image, str | PathLike):
        return Picture(as_image(image, "each image"))
    first, *others = load_pages(fspath(image))
    if others:
        raise InputError(f"{image} has {len(others) + 1} pages; give each as an image")
    return first
