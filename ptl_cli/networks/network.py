"""A classifier with all that it takes to use, store and rebuild it."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from ptl_cli.batch import slices
from ptl_cli.layers.perspective import PerspectiveLayer
from ptl_cli.networks.cnn import LAYER_PREFIX, build_cnn
from ptl_cli.networks.preprocessing import Preprocessing
from ptl_cli.networks.specs import LayerSpec, ModelSpec
from ptl_cli.runs.folder import MODEL, Run


@dataclass
class Network:
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    model: ModelSpec
    layers: tuple[LayerSpec, ...]

    def __post_init__(self) -> None:
        self.module: nn.Module = build_cnn(
            self.model, self.layers, self.preprocessing.channels, len(self.classes)
        )

    @classmethod
    def load(cls, run: Run) -> Self:
        settings, weights = run.settings, run.arrays(MODEL)
        with run.rebuilding():
            network = cls(
                tuple(settings["classes"]),
                Preprocessing(**settings["preprocessing"]),
                ModelSpec(**settings["model"]),
                tuple(LayerSpec(**layer) for layer in settings["layers"]),
            )
            network.module.load_state_dict(
                {name: torch.tensor(array) for name, array in weights.items()}
            )
        network.module.eval()
        return network

    def settings(self) -> dict[str, Any]:
        return {"kind": "network", **asdict(self)}

    def weights(self) -> dict[str, np.ndarray]:
        return {name: tensor.numpy(force=True) for name, tensor in self.module.state_dict().items()}

    def perspective_layers(self) -> dict[str, PerspectiveLayer]:
        """By the place that each follows."""
        modules = dict(self.module.named_modules())
        found = {layer.at: modules[LAYER_PREFIX + layer.at] for layer in self.layers}
        return {
            place: layer for place, layer in found.items() if isinstance(layer, PerspectiveLayer)
        }

    def as_batch(self, images: np.ndarray) -> Tensor:
        """Resized (n, H, W, C) images, in the training set's range, as the module takes them."""
        return _channels_first(self.preprocessing.scaled(images))

    @torch.no_grad()
    def probabilities(self, prepared: np.ndarray, batch_size: int = 128) -> np.ndarray:
        """(n, classes), for (n, H, W, C) images with white at 1."""
        self.module.eval()
        batches = (_channels_first(prepared[part]) for part in slices(len(prepared), batch_size))
        return torch.cat([self.module(batch) for batch in batches]).softmax(dim=1).numpy()


def _channels_first(images: np.ndarray) -> Tensor:
    return torch.from_numpy(images).permute(0, 3, 1, 2)
