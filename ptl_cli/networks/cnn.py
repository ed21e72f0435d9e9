"""The paper's small CNN: Cohen and Welling's Z2CNN."""

from torch import Tensor, nn

from ptl_cli.networks.dropout import Dropout
from ptl_cli.networks.specs import ModelSpec


class SmallCnn(nn.Module):
    """Maps (N, channels, 28 or more, 28 or more) to (N, classes) scores."""

    def __init__(self, model: ModelSpec, channels: int, classes: int) -> None:
        super().__init__()
        self.stages = [f"conv{number + 1}" for number in range(len(model.filters))]
        for name, filters in zip(self.stages, model.filters, strict=True):
            stage = nn.Sequential(
                nn.Conv2d(channels, filters, 3, bias=False),  # batch norm would cancel a bias
                nn.BatchNorm2d(filters),
                # ReLU commutes with both, and has a quarter of the work after the pool.
                nn.MaxPool2d(2) if name == "conv2" else Dropout(model.dropout),
                nn.ReLU(inplace=True),
            )
            self.add_module(name, stage)
            channels = filters
        self.head = nn.Sequential(nn.Conv2d(channels, classes, 4))  # stored weights are "head.0"

    def forward(self, features: Tensor) -> Tensor:
        for name in self.stages:
            features = getattr(self, name)(features)
        return self.head(features).amax(dim=(2, 3))
