"""What a user may choose about training. Light enough for `--help` to import."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from ptl_cli.errors import InputError
from ptl_cli.networks.specs import Resize
from ptl_cli.tangent.options import DistanceOptions, Variant

LayerName = Literal["pt", "adaptive", "stn", "etn", "none"]
RecipeName = Literal["default", "paper"]

_ANGLES = ("tilt", "pan", "roll")
_NETWORKS = (
    "layer views at per_channel interpolation recipe "
    "augment tilt pan roll mirror epochs batch_size lr"
)
# The options that only some models take.
_OWN_OPTIONS = {
    "cnn": _NETWORKS,
    "log-polar": _NETWORKS,
    "a backbone": f"{_NETWORKS} pretrained weights",
    "tangent-knn": "variant tangents smooth neighbours rerank",
    "tangent-svm": "variant tangents smooth epsilon cost edges shifts",
}
_FOR_ANY_MODEL = (("layer", "none"), ("augment", 0), ("pretrained", False))


@dataclass(frozen=True)
class TrainOptions:
    """Where a value is None, the recipe or the data decides."""

    data: str | None = None
    model: str | None = None
    pretrained: bool | None = None
    weights: Path | None = None
    layer: LayerName | None = None
    views: int = 4
    at: tuple[str, ...] = ("input",)
    per_channel: bool = False
    interpolation: str = "bilinear"
    distort: str | None = None  # none, a strength or a preset
    distort_seed: int = 0
    recipe: RecipeName = "default"
    augment: float | None = None
    tilt: str | None = None  # these three are degrees as typed, such as -30:30
    pan: str | None = None
    roll: str | None = None
    mirror: bool | None = None
    epochs: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    size: int | None = None
    resize: Resize = "pad"
    group: str | None = None
    test_share: float = 0.0
    device: str = "auto"
    seed: int = 0
    variant: Variant | None = None
    tangents: str | None = None
    smooth: float | None = None
    neighbours: int | None = None
    rerank: bool | None = None
    epsilon: float | None = None
    cost: float | None = None
    edges: bool | None = None
    shifts: bool | None = None

    def __post_init__(self) -> None:
        self._refuse_other_models_options()
        if not self.is_network:
            DistanceOptions(tangents=self.tangents or "classic", smooth=self.smooth, size=self.size)
        if self.camera and self.augment is not None:
            angle = next(name for name in _ANGLES if name in self.given)
            raise InputError(f"give --augment or --{angle}, not both")
        if self.lr is not None and not 0 < self.lr < float("inf"):
            raise InputError(f"--lr must be a positive number, got {self.lr}")
        if not 0 <= self.test_share <= 0.5:
            raise InputError(f"--test-share must be from 0 to 0.5, got {self.test_share}")
        if self.weights and not self.weights.is_file():
            raise InputError(f"--weights {self.weights}: no such file")
        try:
            re.compile(self.group or "")
        except re.error as error:
            raise InputError(f"--group {self.group} is no regular expression: {error}") from None

    @property
    def source(self) -> str:
        return "digits" if self.data is None else self.data

    @property
    def distortion(self) -> str:
        return self.distort or ("0.2" if self.data is None else "none")

    @property
    def camera(self) -> list[list[float]] | None:
        """The augmentation's ranges, as `CameraTurns` takes them, if any angle is given."""
        if not (angles := {name: text for name, text in self.given.items() if name in _ANGLES}):
            return None
        from ptl_cli.geometry.poses import parse_camera

        return parse_camera(**angles)

    @property
    def layer_kind(self) -> LayerName:
        return self.layer or ("pt" if self.recipe == "paper" else "adaptive")

    @property
    def is_network(self) -> bool:
        return self.model not in ("tangent-knn", "tangent-svm")

    @property
    def given(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: one for name, one in values.items() if one != getattr(TrainOptions, name)}

    @property
    def model_options(self) -> dict[str, Any]:
        """Of those that only some models take, the ones that ask for something."""
        special = " ".join(_OWN_OPTIONS.values()).split()
        return {
            name: value
            for name, value in self.given.items()
            if name in special and (name, value) not in _FOR_ANY_MODEL
        }

    def _refuse_other_models_options(self) -> None:
        own = _OWN_OPTIONS.get(self.model or "", _OWN_OPTIONS["a backbone"]).split()
        for name, value in self.model_options.items():
            if name not in own:
                takers = [model for model, names in _OWN_OPTIONS.items() if name in names.split()]
                chosen = self.model or "a network"
                wanted = f"--model {' or '.join(takers)}"
                raise InputError(f"{flag(name, value)} is for {wanted}, not {chosen}")


def flag(name: str, value: object = None) -> str:
    return ("--no-" if value is False else "--") + name.replace("_", "-")
