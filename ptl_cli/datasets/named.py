"""The data sets that have names."""

import os
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ptl_cli.datasets.dataset import Dataset, Split
from ptl_cli.datasets.splits import hold_out
from ptl_cli.errors import PtlError

_TORCHVISION = {
    "mnist": "MNIST",
    "fashion-mnist": "FashionMNIST",
    "usps": "USPS",
    "svhn": "SVHN",
    "cifar10": "CIFAR10",
}
NAMES = ("digits", *_TORCHVISION, "imagenette")


def load_named(name: str) -> Dataset:
    if name == "digits":
        return _digits()
    splits = {}
    for split in ("train", "test"):
        choice = {"split": split} if name == "svhn" else {"train": split == "train"}
        loaded = _from_torchvision(name, _TORCHVISION[name], **choice)
        images = np.asarray(loaded.data)
        if name == "svhn":
            splits[split] = Split(np.ascontiguousarray(images.transpose(0, 2, 3, 1)), loaded.labels)
        else:
            splits[split] = Split(images, np.asarray(loaded.targets))
    return Dataset(
        name, splits, tuple(loaded.classes) if name in ("fashion-mnist", "cifar10") else None
    )


def imagenette_folder() -> Path:
    """Imagenette's photos have no common size, so it is a folder, of `train` and `val`."""
    _from_torchvision("imagenette", "Imagenette", size="320px")
    return _data_root() / "imagenette2-320"


def _from_torchvision(name: str, loader: str, **options: Any) -> Any:
    from torchvision import datasets

    try:
        return getattr(datasets, loader)(_data_root(), download=True, **options)
    except (OSError, RuntimeError, EOFError) as error:
        cause = str(error).strip().splitlines()[-1]
        raise PtlError(
            f"cannot fetch {name} into {_data_root()} ({cause}); "
            "check the network, or set PTL_DATA_DIR to a writable folder that has it"
        ) from error


def _data_root() -> Path:
    import platformdirs

    return Path(os.environ.get("PTL_DATA_DIR") or platformdirs.user_cache_dir("ptl")).expanduser()


def _digits() -> Dataset:
    """scikit-learn's 8 px digits, enlarged to 20 px and centred in 28, as MNIST's are."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    small = np.pad(digits.images * (255 / 16), ((0, 0), (2, 2), (2, 2)))
    large = np.stack(
        [cv2.resize(image, (30, 30), interpolation=cv2.INTER_CUBIC) for image in small]
    )
    images = large[:, 1:-1, 1:-1].clip(0, 255).round().astype(np.uint8)
    test = hold_out(digits.target, np.arange(len(images)), share=0.2, seed=0)
    parts = {"train": ~test, "test": test}
    return Dataset(
        "digits", {name: Split(images[part], digits.target[part]) for name, part in parts.items()}
    )
