"""One interface for every kind of classifier: our runs, timm's models and ONNX files."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import cached_property
from itertools import islice
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ptl_cli.errors import InputError
from ptl_cli.images.picture import Picture
from ptl_cli.inputs.collection import load_pages
from ptl_cli.networks.preprocessing import Preprocessing
from ptl_cli.runs.folder import DATA, LAYER, MODEL, ONNX_MODEL, Run
from ptl_cli.tangent.arrays import as_image
from ptl_cli.workflows.inference.classes import OutputNames
from ptl_cli.workflows.inference.onnx_classifier import OnnxClassifier, require_onnx_extra

if TYPE_CHECKING:
    from onnx import ModelProto
    from torch import nn

    from ptl_cli.layers.perspective import PerspectiveLayer
    from ptl_cli.networks.network import Network

Images = Iterable[ArrayLike | str | PathLike[str]]
MOST_ONNX_BYTES = 2**31 - 2**24  # that one protobuf holds
_VALUES_AT_A_TIME = 2**22
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class Model(ABC):
    """A classifier that is ready to predict, with the preparation that its images need."""

    def __init__(self, title: str, outputs: OutputNames, preprocessing: Preprocessing) -> None:
        self.title, self.outputs, self.preprocessing = title, outputs, preprocessing
        self.run: Run | None = None  # that it was loaded from, if any

    @property
    def names(self) -> tuple[str, ...]:
        return self.outputs.names

    @property
    def classes(self) -> tuple[int | str, ...]:
        """The outputs' names: numbers if every class is named by one, and otherwise text."""
        numbered = all(map(_WHOLE_NUMBER.fullmatch, self.names))
        return tuple(int(name) if numbered else name for name in self.names)

    @property
    def preparation(self) -> str:
        """How images are fitted, in words. For another's model, that may be only a default."""
        (width, height), resize = self.preprocessing.size, self.preprocessing.resize
        return f"{width} x {height} px by --resize {resize}"

    def trained_on(self, digests: np.ndarray) -> np.ndarray | None:
        """Mark the images that it learned from. Only a run of version 2 or later can tell."""
        learned = self.training_digests()
        return None if learned is None else np.isin(digests, learned)

    def training_digests(self) -> np.ndarray | None:
        return self.run.arrays(DATA).get("digests") if self.run else None

    def predict(self, images: Images) -> np.ndarray:
        """Return a class for each image: (n, H, W[, C]) pixels, or a list of images and files."""
        return np.array(self.classes)[self.scores(images).argmax(axis=1)]

    def scores(self, images: Images) -> np.ndarray:
        """Return (n, classes) scores. The highest in each row is the prediction."""
        if isinstance(images, str | PathLike) or self._is_one_image(images):
            raise InputError("give several images; put a single one in a list")
        prepared = (self.preprocessing.prepared(as_picture(image)) for image in images)
        return np.vstack([np.empty((0, len(self.names))), *self.scores_of_prepared(prepared)])

    def scores_of_prepared(self, prepared: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield each image's scores. Only a few images are in memory at a time."""
        waiting, count = iter(prepared), _VALUES_AT_A_TIME // math.prod(self.preprocessing.shape)
        while images := list(islice(waiting, max(count, 1))):
            yield from self.scores_of_batch(np.stack(images))

    def shares(self, scores: np.ndarray) -> np.ndarray:
        """Turn an image's scores into numbers from 0 to 1, in the same order."""
        return scores

    def save(self, run: Run) -> None:
        """Write all that is needed to load this model into a new run."""
        run.settings.update(
            self._write_files(run),
            classes=self.names,
            classes_origin=self.outputs.origin,
            preprocessing=asdict(self.preprocessing),
        )

    @abstractmethod
    def scores_of_batch(self, prepared: np.ndarray) -> np.ndarray:
        """Score (n, H, W, C) images that are at the model's size, with white at 1."""

    @abstractmethod
    def _write_files(self, run: Run) -> dict[str, Any]:
        """Write the model's own files, and return the settings that describe them."""

    def _is_one_image(self, images: Images) -> bool:
        """The rows of a colour image would pass for narrow grey images."""
        if not isinstance(images, np.ndarray) or images.dtype.kind in "OU":
            return False
        return images.ndim < 3 or (
            images.ndim == 3 and images.shape[2] <= 4 < self.preprocessing.width
        )


class NetworkModel(Model):
    """Its `module` takes (N, C, H, W) tensors at the preprocessing's size, with white at 1."""

    def __init__(self, title: str, outputs: OutputNames, network: "Network") -> None:
        super().__init__(title, outputs, network.preprocessing)
        self.network, self.module = network, network.module

    def scores_of_batch(self, prepared: np.ndarray) -> np.ndarray:
        return self.network.probabilities(prepared)

    def _write_files(self, run: Run) -> dict[str, Any]:
        run.write_arrays(MODEL, self.network.weights())
        return self.network.settings()


class TangentModel(Model):
    def __init__(self, run: Run, outputs: OutputNames, preprocessing: Preprocessing) -> None:
        from ptl_cli.tangent.storage import load_estimator

        super().__init__(str(run.path), outputs, preprocessing)
        self._stored, self._estimator = run, load_estimator(run)

    def shares(self, scores: np.ndarray) -> np.ndarray:
        if self._stored.settings["model"]["name"] == "tangent-knn":
            return scores
        # An SVM has no probabilities: a class's share of the contests, or a squashed margin.
        if len(scores) == 2:
            return (1 + np.tanh(scores)) / 2
        return (scores + 1 / 3) / (len(scores) - 1 / 3)

    def scores_of_batch(self, prepared: np.ndarray) -> np.ndarray:
        return self._estimator.class_scores(prepared)

    def _write_files(self, run: Run) -> dict[str, Any]:
        run.write_arrays(MODEL, self._stored.weights())
        return {"kind": "tangent", "model": self._stored.settings["model"]}


class OnnxModel(Model):
    def __init__(
        self, outputs: OutputNames, preprocessing: Preprocessing, classifier: OnnxClassifier
    ) -> None:
        super().__init__(classifier.graph.title, outputs, preprocessing)
        self.classifier = classifier

    def scores_of_batch(self, prepared: np.ndarray) -> np.ndarray:
        return self.classifier.probabilities(prepared)

    def whole_graph(self) -> "ModelProto":
        """Read the graph together with any weights that it keeps in other files."""
        require_onnx_extra("storing an ONNX model", "onnx")
        import onnx

        source = self.classifier.graph.source
        graph = onnx.load_from_string(source) if isinstance(source, bytes) else onnx.load(source)
        if sum(len(tensor.raw_data) for tensor in graph.graph.initializer) > MOST_ONNX_BYTES:
            raise InputError(f"{self.title} is over the limit of 2 GB for one ONNX file")
        return graph

    def _write_files(self, run: Run) -> dict[str, Any]:
        run.write(ONNX_MODEL, self.whole_graph().SerializeToString())
        model = {"name": self.title, "mean": self.classifier.mean, "std": self.classifier.std}
        return {"kind": "onnx", "model": model}


class AdaptedModel(Model):
    """Another model, `inner`, behind a `layer` that `adapt` has learned."""

    def __init__(self, layer: "PerspectiveLayer", inner: Model) -> None:
        super().__init__(inner.title, inner.outputs, inner.preprocessing)
        self.inner = inner
        self.layer = layer.to(inner.network.device) if isinstance(inner, NetworkModel) else layer

    @cached_property
    def module(self) -> "nn.Module":
        """The layer and the network as one torch module."""
        from torch import nn

        if not isinstance(self.inner, NetworkModel):
            raise AttributeError("only a network has a `module`; this model's layer is `layer`")
        return nn.Sequential(self.layer, self.inner.module).eval()

    def corrected(self, prepared: np.ndarray) -> np.ndarray:
        """Pass (n, H, W, C) images through the layer."""
        import torch

        images = torch.from_numpy(prepared).to(self.layer.offset.device).permute(0, 3, 1, 2)
        with torch.no_grad():
            return self.layer(images).permute(0, 2, 3, 1).contiguous().numpy(force=True)

    def shares(self, scores: np.ndarray) -> np.ndarray:
        return self.inner.shares(scores)

    def scores_of_batch(self, prepared: np.ndarray) -> np.ndarray:
        return self.inner.scores_of_batch(self.corrected(prepared))

    def _write_files(self, run: Run) -> dict[str, Any]:
        from ptl_cli.adaptation.api import describe_layer

        weights = self.layer.state_dict()
        run.write_arrays(LAYER, {name: one.numpy(force=True) for name, one in weights.items()})
        return self.inner._write_files(run) | {"adapted_layer": describe_layer(self.layer)}


def as_picture(image: ArrayLike | str | PathLike[str]) -> Picture:
    if not isinstance(image, str | PathLike):
        return Picture(as_image(image, "each image"))
    first, *others = load_pages(fspath(image))
    if others:
        raise InputError(f"{image} has {len(others) + 1} pages; give each as an image")
    return first
