"""What a network is made of, as plain values that a run can store."""

from dataclasses import dataclass
from typing import NamedTuple

PLACES = ("input", "conv1", "conv2", "conv3")  # that a layer can follow


class Sides(NamedTuple):
    """Of the images that a model takes, in pixels."""

    smallest: int
    longest_default: int


# Its unpadded convolutions leave nothing of less than 28 px, and its cost grows with the area.
CNN_SIDES = Sides(28, 48)


@dataclass(frozen=True)
class ModelSpec:
    name: str
    filters: tuple[int, ...]
    dropout: float


@dataclass(frozen=True)
class LayerSpec:
    """Where a layer goes; the rest are its own arguments."""

    kind: str
    at: str
    views: int
    per_channel: bool
    interpolation: str
    offset_scale: float
    alpha: float = -0.75
    padding: str = "zeros"
