"""What a user may choose about training. Light enough for `--help` to import."""

from dataclasses import dataclass
from typing import Any, Literal

from ptl_cli.errors import InputError
from ptl_cli.networks.specs import CNN_SIDES, PLACES, Sides
from ptl_cli.tangent.options import DEFAULT_SIZE, DistanceOptions, Variant

ModelName = Literal["cnn", "tangent-knn", "tangent-svm"]
LayerName = Literal["pt", "none"]
RecipeName = Literal["default", "paper"]

# The options that only some models take.
_OWN_OPTIONS = {
    "cnn": "layer views at per_channel interpolation recipe augment epochs batch_size lr",
    "tangent-knn": "variant tangents smooth neighbours rerank",
    "tangent-svm": "variant tangents smooth epsilon cost shifts",
}
_FOR_ANY_MODEL = (("layer", "none"), ("augment", 0))


@dataclass(frozen=True)
class TrainOptions:
    """Where a value is None, the recipe or the data decides."""

    data: str = "digits"
    model: ModelName = "cnn"
    layer: LayerName = "pt"
    views: int = 4
    at: tuple[str, ...] = ("input",)
    per_channel: bool = False
    interpolation: str = "bilinear"
    distort: str = "none"  # or a strength, or a preset
    distort_seed: int = 0
    recipe: RecipeName = "default"
    augment: float | None = None
    epochs: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    size: int | None = None
    seed: int = 0
    variant: Variant | None = None
    tangents: str | None = None
    smooth: float | None = None
    neighbours: int | None = None
    rerank: bool | None = None
    epsilon: float | None = None
    cost: float | None = None
    shifts: bool | None = None

    def __post_init__(self) -> None:
        self._refuse_other_models_options()
        if self.size is not None and self.size < self.sides.smallest:
            raise InputError(f"--size must be at least {self.sides.smallest} for {self.model}")
        if not self.is_network:
            DistanceOptions(tangents=self.tangents or "classic", smooth=self.smooth, size=self.size)
        if unknown := [place for place in self.at if place not in (*PLACES, "all")]:
            raise InputError(
                f"--at {unknown[0]!r} is no place in the cnn; choose from {', '.join(PLACES)}, all"
            )
        if self.lr is not None and not 0 < self.lr < float("inf"):
            raise InputError(f"--lr must be a positive number, got {self.lr}")

    @property
    def is_network(self) -> bool:
        return self.model == "cnn"

    @property
    def sides(self) -> Sides:
        return CNN_SIDES if self.is_network else Sides(1, DEFAULT_SIZE)

    @property
    def model_options(self) -> dict[str, Any]:
        """Of those that only some models take, the ones that ask for something."""
        chosen = {name: getattr(self, name) for name in " ".join(_OWN_OPTIONS.values()).split()}
        return {
            name: value
            for name, value in chosen.items()
            if value != getattr(TrainOptions, name) and (name, value) not in _FOR_ANY_MODEL
        }

    @property
    def places(self) -> list[str]:
        """Where layers go, in the network's order."""
        if self.layer == "none" or not self.is_network:
            return []
        return [place for place in PLACES if {place, "all"} & set(self.at)]

    def _refuse_other_models_options(self) -> None:
        for name in self.model_options:
            if name not in _OWN_OPTIONS[self.model].split():
                takers = [model for model, own in _OWN_OPTIONS.items() if name in own.split()]
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} is for --model {' or '.join(takers)}, not {self.model}")
