"""What a user may choose about training. Light enough for `--help` to import."""

from dataclasses import dataclass
from typing import Literal

from ptl_cli.errors import InputError
from ptl_cli.networks.specs import PLACES

ModelName = Literal["cnn"]
LayerName = Literal["pt", "none"]
RecipeName = Literal["default", "paper"]


@dataclass(frozen=True)
class TrainOptions:
    """Where a value is None, the recipe or the data decides."""

    data: str = "digits"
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

    def __post_init__(self) -> None:
        if unknown := [place for place in self.at if place not in (*PLACES, "all")]:
            raise InputError(
                f"--at {unknown[0]!r} is no place in the cnn; choose from {', '.join(PLACES)}, all"
            )
        if self.lr is not None and not 0 < self.lr < float("inf"):
            raise InputError(f"--lr must be a positive number, got {self.lr}")

    @property
    def places(self) -> list[str]:
        """Where layers go, in the network's order."""
        return [place for place in PLACES if self.layer != "none" and {place, "all"} & set(self.at)]
