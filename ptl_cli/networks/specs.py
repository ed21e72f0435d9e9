"""What a network is made of, as plain values that a run can store."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

Resize = Literal["pad", "squash", "crop"]
OWN_MODELS = ("cnn", "log-polar", "tangent-knn", "tangent-svm")  # any other name is timm's
LAYER_TITLES = {"pt": "PT layer", "adaptive": "Adaptive PT layer", "stn": "STN", "etn": "ETN"}
WITH_VIEWS = ("pt", "adaptive")
# Turns and zooms are left to that network itself.
LOG_POLAR_STAGES = ("x-shear", "hyperbolic", "x-perspective", "y-perspective")
PAPER_PLACES = ("input", "conv1", "conv2", "conv3")  # where the paper's cnn has layers


class Sides(NamedTuple):
    """Of the images that a model takes by default, in pixels."""

    smallest: int
    longest: int
    is_square: bool = False


SMALLEST_SIDE = 28  # the cnn's unpadded convolutions leave nothing of less
OWN_NETWORKS = {"cnn": Sides(SMALLEST_SIDE, 48), "log-polar": Sides(SMALLEST_SIDE, 64, True)}


@dataclass(frozen=True)
class ModelSpec:
    name: str
    filters: tuple[int, ...] = ()  # these two are our own networks'
    dropout: float = 0.0
    mean: tuple[float, ...] = ()  # and these a backbone's
    std: tuple[float, ...] = ()
    weights: str | None = None  # that it started from: a file, or timm:NAME
    strides: tuple[int, ...] = ()  # and these the log-polar network's
    radii: tuple[float, ...] = ()  # the least and the most, in half-frames; and how many
    image_side: int | None = None  # of a transformer that was built for another size than timm's

    @property
    def is_backbone(self) -> bool:
        return self.name not in OWN_NETWORKS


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
    spread: float = 0.025
    stages: tuple[str, ...] = ()  # an ETN's, unless they are its usual ones
    locator: dict[str, Any] | None = None  # an adaptive layer's `LocatorSpec`, unless it is tiny

    @property
    def has_views(self) -> bool:
        return self.kind in WITH_VIEWS

    def arguments(self) -> dict[str, Any]:
        """For `insert_at`."""
        own = {"at": self.at, "layer": self.kind, "interpolation": self.interpolation}
        special = {name: one for name in ("stages", "locator") if (one := getattr(self, name))}
        not_of_views = ("kind", "stages", "locator")
        of_views = {name: one for name, one in asdict(self).items() if name not in not_of_views}
        return own | special | (of_views if self.has_views else {})
