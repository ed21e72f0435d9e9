"""The two recipes: how the CNN is built and trained."""

from dataclasses import dataclass
from typing import Literal

from ptl_cli.networks.specs import ModelSpec

_DEFAULT_IMAGES = 900_000  # seen in all the epochs: a few minutes of MNIST on two cores
_DEFAULT_EPOCHS = (10, 120)


@dataclass(frozen=True)
class Training:
    optimizer: Literal["adam", "muon"]
    schedule: Literal["constant", "one-cycle"]
    epochs: int
    batch_size: int
    lr: float
    weight_decay: float = 0.0
    label_smoothing: float = 0.0
    augment: float = 0.0  # the strength of the fresh poses
    unaugmented_share: float = 0.0  # of the steps, at the end


@dataclass(frozen=True)
class Recipe:
    model: ModelSpec
    training: Training
    offset_scale: float  # the PT layers'; at 1, steps are on the raw matrices


def make_recipe(name: str, train_images: int) -> Recipe:
    if name == "paper":
        training = Training("adam", "constant", epochs=30, batch_size=128, lr=1e-4)
        return Recipe(ModelSpec("cnn", (32,) * 6, dropout=0.3), training, offset_scale=1.0)
    fewest, most = _DEFAULT_EPOCHS
    training = Training(
        "muon",
        "one-cycle",
        epochs=min(max(round(_DEFAULT_IMAGES / train_images), fewest), most),
        batch_size=128,
        lr=4e-3,
        weight_decay=0.05,
        label_smoothing=0.1,
        augment=0.18,
        unaugmented_share=0.2,
    )
    return Recipe(
        ModelSpec("cnn", (32, 32, 64, 64, 96, 96), dropout=0.0), training, offset_scale=0.0625
    )
