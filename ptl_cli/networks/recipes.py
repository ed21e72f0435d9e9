"""The two recipes: how each kind of network is built and trained."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ptl_cli.networks.specs import ModelSpec

OFFSET_SCALES = {"default": 0.0625, "paper": 1.0}  # at 1, steps are on the raw matrices
ADAPTIVE_SPREAD = 0.12  # by default. Views that start close together end almost identical
_OWN_MODELS = {
    ("cnn", "default"): ModelSpec("cnn", (16, 32, 64, 96, 128, 128)),
    ("cnn", "paper"): ModelSpec("cnn", (32,) * 6, dropout=0.3),
    ("log-polar", "default"): ModelSpec(
        "log-polar", (16, 48, 48, 96, 96, 128), strides=(2, 2, 1, 2, 1, 1), radii=(1 / 16, 1.1, 40)
    ),
    ("log-polar", "paper"): ModelSpec(
        "log-polar", (32,) * 6, 0.3, strides=(1, 1, 2, 1, 1, 1), radii=(1 / 64, 2**0.5, 64)
    ),
}
_CNN_IMAGES = 1_200_000  # seen in all the epochs at up to 32 px: under ten minutes on two cores
_FINE_TUNING_IMAGES, _BACKBONE_IMAGES = 8_000, 300_000


@dataclass(frozen=True)
class Training:
    optimizer: Literal["adam", "adamw", "muon"]
    schedule: Literal["constant", "one-cycle"]
    epochs: int
    batch_size: int  # over all processes
    lr: float
    weight_decay: float = 0.0
    label_smoothing: float = 0.0
    augment: float = 0.0  # the strength of the fresh poses
    unaugmented_share: float = 0.0  # of the steps, at the end
    mirror: bool = False
    new_rate: float = 1.0  # times `lr`, for a backbone's classifier and the layers' matrices
    keep: Literal["best", "last"] = "best"  # which epoch's weights become the model
    camera: Sequence[Sequence[float]] | None = None  # `CameraTurns` ranges, in place of `augment`


def own_model(name: str, recipe: str) -> ModelSpec:
    return _OWN_MODELS[name, recipe]


def training_of(recipe: str, model: ModelSpec, images: int, pixels: int) -> Training:
    """For `images` of `pixels` each."""
    if recipe == "paper":
        return Training("adam", "constant", epochs=30, batch_size=128, lr=1e-4, keep="last")
    training = Training(
        "muon",
        "one-cycle",
        epochs=_epochs(_CNN_IMAGES * min(32**2 / pixels, 1) / images, 10, 100),
        batch_size=128,
        lr=4e-3,
        weight_decay=0.05 if model.is_backbone else 0.01,
        label_smoothing=0.1,
        augment=0.2,
        unaugmented_share=0.2 if model.is_backbone else 0.05,
    )
    if model.weights:
        epochs = _epochs(_FINE_TUNING_IMAGES / images, 3, 30)
        training = replace(training, optimizer="adamw", epochs=epochs, batch_size=32)
        training = replace(training, lr=2e-4, new_rate=20, augment=0.1)
    elif model.is_backbone:
        epochs = _epochs(_BACKBONE_IMAGES / images, 10, 60)
        training = replace(training, optimizer="adamw", epochs=epochs, batch_size=64, lr=2e-3)
    return training


def _epochs(wanted: float, fewest: int, most: int) -> int:
    return min(max(round(wanted), fewest), most)
