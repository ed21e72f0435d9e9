"""A classifier with all that it takes to use, store and rebuild it."""

from collections.abc import Mapping
from dataclasses import InitVar, asdict, dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from ptl_cli.errors import InputError
from ptl_cli.layers.insertion import Layer, insert_at, layer_at
from ptl_cli.layers.places import find_places
from ptl_cli.networks.cnn import SmallCnn
from ptl_cli.networks.log_polar import LogPolarCnn
from ptl_cli.networks.preprocessing import Preprocessing
from ptl_cli.networks.specs import LayerSpec, ModelSpec
from ptl_cli.parallel import slices
from ptl_cli.runs.folder import Run

_PIXELS_AT_A_TIME = 2**19  # when scoring


@dataclass
class Network:
    """Its `module` maps (N, C, H, W), with white at 1, to (N, classes) logits."""

    classes: tuple[str, ...]
    preprocessing: Preprocessing
    model: ModelSpec
    layers: tuple[LayerSpec, ...]
    is_stored: InitVar[bool] = False  # earlier releases also allowed layers where no image is

    def __post_init__(self, is_stored: bool) -> None:
        self.module, self.device = self._bare(), torch.device("cpu")
        self.module.to(memory_format=torch.channels_last)
        example = self.as_batch(np.zeros((1, *self.preprocessing.shape), np.float32))
        try:
            found = find_places(self.module, example)
        except (RuntimeError, AssertionError):
            width, height = self.preprocessing.size
            cause = f"{self.model.name} cannot take images of {width} x {height} px"
            raise InputError(f"{cause}; choose another size with --size") from None
        places = {name: place for name, place in found.items() if place.is_image or is_stored}
        for layer in self.layers:
            insert_at(self.module, places, **layer.arguments())
        self.layers = tuple(sorted(self.layers, key=lambda layer: list(places).index(layer.at)))

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """With new weights."""
        return cls(
            tuple(settings["classes"]),
            Preprocessing(**settings["preprocessing"]),
            ModelSpec(**settings["model"]),
            tuple(LayerSpec(**layer) for layer in settings["layers"]),
            is_stored=True,
        )

    @classmethod
    def load(cls, run: Run) -> Self:
        weights = run.weights()
        with run.rebuilding(), torch.random.fork_rng(devices=[]):
            network = cls.from_settings(run.settings)
            network.set_weights(weights)
        network.module.eval()
        return network

    def to(self, device: torch.device) -> Self:
        self.module, self.device = self.module.to(device), device
        return self

    def load_pretrained(self) -> None:
        if self.model.weights:
            from ptl_cli.networks.backbones import load_pretrained

            load_pretrained(self.module, self.model)

    def new_parameters(self) -> list[nn.Parameter]:
        """Those that have far to go, even when the rest is pretrained."""
        layers = self.inserted().values()
        offsets = [
            one for layer in layers for name, one in layer.named_parameters() if name == "offset"
        ]
        if not self.model.is_backbone:
            return offsets
        from ptl_cli.networks.backbones import classifier_parameters

        return [*offsets, *classifier_parameters(self.module)]

    def settings(self) -> dict[str, Any]:
        return {"kind": "network", **asdict(self)}

    def weights(self) -> dict[str, np.ndarray]:
        return {name: tensor.numpy(force=True) for name, tensor in self.module.state_dict().items()}

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        self.module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        # Some of timm's blocks cache a copy of their weights, until they next enter training mode.
        was_training = self.module.training
        self.module.train().train(was_training)

    def inserted(self) -> dict[str, Layer]:
        """The layers, by the place that each follows."""
        return {layer.at: layer_at(self.module, layer.at) for layer in self.layers}

    def as_batch(self, images: np.ndarray) -> Tensor:
        """Resized (n, H, W, C) images, in the training set's range, as the module takes them."""
        return self._on_device(self.preprocessing.scaled(images))

    def parts(self, count: int) -> list[slice]:
        """Of that many images, few enough at a time for their feature maps to stay in cache."""
        pixels = self.preprocessing.width * self.preprocessing.height
        return slices(count, min(_PIXELS_AT_A_TIME // pixels, 128))

    @torch.no_grad()
    def probabilities(self, prepared: np.ndarray) -> np.ndarray:
        """(n, classes), for (n, H, W, C) images with white at 1."""
        self.module.eval()
        logits = [
            self.module(self._on_device(prepared[part])) for part in self.parts(len(prepared))
        ]
        return torch.cat(logits).softmax(dim=1).numpy(force=True)

    def _on_device(self, images: np.ndarray) -> Tensor:
        return torch.from_numpy(images).to(self.device).permute(0, 3, 1, 2)

    def _bare(self) -> nn.Module:
        if not self.model.is_backbone:
            kind = SmallCnn if self.model.name == "cnn" else LogPolarCnn
            return kind(self.model, self.preprocessing.channels, len(self.classes))
        from ptl_cli.networks.backbones import build_backbone

        return build_backbone(self.model, len(self.classes))
