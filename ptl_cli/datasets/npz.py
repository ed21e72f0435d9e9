"""Sets in `.npz` files, under MedMNIST's keys: `train_images`, `train_labels`, `test_images`..."""

import json
import logging
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ptl_cli.datasets.dataset import SPLITS, Dataset, Split
from ptl_cli.errors import InputError
from ptl_cli.outputs import writing_file

VERSION = 1
_FIELDS = ("images", "labels", "sources", "matrices")
_log = logging.getLogger(__name__)


def read_npz(path: Path) -> Dataset:
    try:
        with zipfile.ZipFile(path), np.load(path) as file:  # np.load alone also takes other formats
            arrays = dict(file)
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise InputError(f"{path}: not an .npz file, or one that is cut short") from None
    except ValueError:
        raise InputError(f"{path}: holds Python objects; save arrays of numbers or text") from None
    if arrays.get("ptl_version", VERSION) > VERSION:
        raise InputError(f"{path} was written by a newer ptl; upgrade to read it")

    splits = {name: _split(arrays, name, path) for name in SPLITS if f"{name}_images" in arrays}
    splits = {name: split for name, split in splits.items() if len(split)}
    if not splits:
        found = ", ".join(arrays) or "nothing"
        raise InputError(f"{path}: needs images under train_images or test_images, but has {found}")
    known = {f"{name}_{field}" for name in SPLITS for field in _FIELDS}
    if unused := sorted(set(arrays) - known - {"classes", "distortion", "ptl_version"}):
        _log.info("%s: leaving out %s", path, ", ".join(unused))
    names = tuple(arrays["classes"].astype(str).ravel().tolist()) if "classes" in arrays else None
    return Dataset(str(path), splits, names)


def write_npz(path: Path, dataset: Dataset, distortion: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {"ptl_version": VERSION, "distortion": json.dumps(distortion)}
    if dataset.class_names:
        arrays["classes"] = dataset.class_names
    for name, split in dataset.splits.items():
        arrays |= {f"{name}_{field}": getattr(split, field) for field in _FIELDS}
    with writing_file(path) as aside, aside.open("wb") as file:
        np.savez(file, **arrays)


def _split(arrays: dict[str, np.ndarray], name: str, path: Path) -> Split:
    images, labels, sources, matrices = (arrays.get(f"{name}_{field}") for field in _FIELDS)
    assert images is not None
    if images.ndim < 3 or images.shape[3:] not in ((), (1,), (3,)) or 0 in images.shape[1:]:
        raise InputError(
            f"{path}: {name}_images must be (n, height, width) or (n, height, width, 1 or 3), "
            f"but is {images.shape}"
        )
    if labels is None:
        raise InputError(f"{path}: has {name}_images but no {name}_labels")
    for field, values in (("labels", labels), ("sources", sources)):
        if values is not None and (values.shape[:1] != images.shape[:1] or values.ndim > 2):
            raise InputError(
                f"{path}: {len(images)} {name}_images, but {name}_{field} is {values.shape}"
            )
    return Split(_as_pixels(images, f"{path}: {name}_images"), labels, sources, matrices)


def _as_pixels(images: np.ndarray, where: str) -> np.ndarray:
    if images.dtype in (np.uint8, np.uint16):
        return images
    if images.dtype == bool:
        return images * np.uint8(255)
    if images.dtype.kind not in "iuf" or not np.isfinite(images).all():
        raise InputError(f"{where} must hold finite numbers")
    if images.dtype.kind != "f" and images.size and images.min() >= 0 and images.max() <= 255:
        return images.astype(np.uint8)  # NumPy's default integers, around ordinary pixels
    return images.astype(np.float32)
