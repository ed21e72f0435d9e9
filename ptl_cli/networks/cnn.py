"""The paper's small CNN: Cohen and Welling's Z2CNN, with PT layers at chosen places."""

from collections import OrderedDict
from dataclasses import asdict

import torch
from torch import nn

from ptl_cli.layers.perspective import PerspectiveLayer
from ptl_cli.networks.dropout import Dropout
from ptl_cli.networks.specs import LayerSpec, ModelSpec

LAYER_PREFIX = "pt_"


def build_cnn(
    model: ModelSpec, layers: tuple[LayerSpec, ...], channels: int, classes: int
) -> nn.Sequential:
    """Maps (N, channels, 28 or more, 28 or more) to (N, classes) scores."""
    modules: OrderedDict[str, nn.Module] = OrderedDict()

    def add_layers(place: str, channels: int) -> None:
        for layer in layers:
            if layer.at == place:
                options = {
                    key: value for key, value in asdict(layer).items() if key not in ("kind", "at")
                }
                modules[LAYER_PREFIX + place] = PerspectiveLayer(channels, **options)

    add_layers("input", channels)
    for number, filters in enumerate(model.filters, 1):
        modules[f"conv{number}"] = nn.Sequential(
            nn.Conv2d(channels, filters, 3, bias=False),  # batch norm would cancel a bias
            nn.BatchNorm2d(filters),
            # ReLU commutes with both, and has a quarter of the work after the pool.
            nn.MaxPool2d(2) if number == 2 else Dropout(model.dropout),
            nn.ReLU(inplace=True),
        )
        channels = filters
        add_layers(f"conv{number}", channels)
    modules["head"] = nn.Sequential(
        nn.Conv2d(channels, classes, 4), nn.AdaptiveMaxPool2d(1), nn.Flatten()
    )
    return nn.Sequential(modules).to(memory_format=torch.channels_last)
