"""What a network is made of, as plain values that a run can store."""

from dataclasses import dataclass

PLACES = ("input", "conv1", "conv2", "conv3")  # that a layer can follow
SMALLEST_SIDE = 28  # that the CNN's unpadded convolutions leave anything of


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
