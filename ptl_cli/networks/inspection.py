"""What a network's PT layers do to some images."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.theta import matrix_from_theta
from ptl_cli.layers.insertion import Layer
from ptl_cli.networks.network import Network


@dataclass(frozen=True)
class LayerViews:
    at: str
    kind: str
    inputs: np.ndarray  # (images, H, W, C)
    views: np.ndarray  # (images, views, H, W, C)
    mixed: np.ndarray  # (images, H, W, C)
    theta: np.ndarray  # (images, or 1 if they share it; views, 1 or C, 3, 3)
    per_channel: bool
    has_mix: bool

    @property
    def size(self) -> Size:
        return Size.of(self.inputs[0])

    @property
    def matrices(self) -> np.ndarray:
        """Input pixels to a view's: (views, 3, 3), or (views, C, 3, 3) per channel.

        If each image has its own, there is an axis of images before those.
        """
        theta = self.theta if self.per_channel else self.theta[:, :, 0]
        return matrix_from_theta(theta[0] if self.kind == "pt" else theta, self.size, self.size)


@torch.no_grad()
def layer_views(layer: Layer, at: str, kind: str, inputs: Tensor, mixed: Tensor) -> LayerViews:
    """Record what one layer made of `inputs`, given its output `mixed`."""
    views = layer.unmixed(inputs).unflatten(1, (layer.views, -1))
    source, each, output = (one.movedim(-3, -1).numpy().copy() for one in (inputs, views, mixed))
    theta, has_mix = layer.matrices_for(inputs).double().numpy(), bool(getattr(layer, "mix", None))
    return LayerViews(at, kind, source, each, output, theta, layer.per_channel, has_mix)


@torch.no_grad()
def inspect_layers(network: Network, images: np.ndarray) -> list[LayerViews]:
    """For prepared (n, H, W, C) images in 0..1."""
    found, kinds = [], {layer.at: layer.kind for layer in network.layers}
    places = {layer: place for place, layer in network.inserted().items()}

    def record(layer: Layer, inputs: tuple[Tensor], mixed: Tensor) -> None:
        found.append(layer_views(layer, places[layer], kinds[places[layer]], inputs[0], mixed))

    hooks = [layer.register_forward_hook(record) for layer in places]
    backends = [layer.backend for layer in places]
    try:
        for layer in places:
            layer.backend = "torch"  # a few images would not repay compiling another kernel
        network.module.eval()(torch.from_numpy(images).permute(0, 3, 1, 2))
    finally:
        for layer, hook, backend in zip(places, hooks, backends, strict=True):
            hook.remove()
            layer.backend = backend
    return found
