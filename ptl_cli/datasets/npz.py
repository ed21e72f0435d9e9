"""Sets in `.npz` files, under MedMNIST's keys: `train_images`, `train_labels`, `test_images`..."""

import json
import logging
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ptl_cli.datasets.dataset import SPLITS, Dataset, Split, split_named
from ptl_cli.errors import InputError, check_version

VERSION = 1
_FIELDS = ("images", "labels", "sources", "matrices")
_log = logging.getLogger(__name__)


def read_npz(path: Path) -> Dataset:
    arrays = _read_arrays(path)
    check_version(path, int(arrays.get("ptl_version", VERSION)), VERSION)

    present = [name for name in SPLITS if arrays.get(f"{name}_images", np.empty(0)).size]
    if not present:
        raise InputError(f"{path}: has no images under train_images or test_images")
    splits = {name: _split(arrays, name, path) for name in present}
    dtype = _pixel_type([split.images for split in splits.values()], path)
    splits = {
        name: replace(split, images=_as_pixels(split.images, dtype))
        for name, split in splits.items()
    }
    names = tuple(arrays["classes"].astype(str).ravel().tolist()) if "classes" in arrays else None
    return Dataset(str(path), splits, names)


def write_npz(path: Path, dataset: Dataset, distortion: dict[str, Any] | None = None) -> None:
    arrays: dict[str, Any] = {"ptl_version": VERSION}
    if distortion:
        arrays["distortion"] = json.dumps(distortion)
    if dataset.class_names:
        arrays["classes"] = dataset.class_names
    for name, split in dataset.splits.items():
        arrays |= {f"{name}_{field}": getattr(split, field) for field in _FIELDS}
    with path.open("wb") as file:
        np.savez(file, **arrays)


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Those that belong to a set, with `valid_images` and the like under their usual names."""
    arrays, unused = {}, []
    try:
        with zipfile.ZipFile(path), np.load(path) as file:  # np.load alone also takes other formats
            for key in file:
                prefix, _, field = key.partition("_")
                if (split := split_named(prefix)) and field in _FIELDS:
                    arrays[f"{split}_{field}"] = file[key]
                elif key in ("classes", "distortion", "ptl_version"):
                    arrays[key] = file[key]
                else:
                    unused.append(key)
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise InputError(f"{path}: not an .npz file, or one that is cut short") from None
    except ValueError:
        raise InputError(f"{path}: {key} holds Python objects; save numbers or text") from None
    if not arrays:
        raise InputError(
            f"{path}: needs train_images or test_images, but has {', '.join(unused) or 'nothing'}"
        )
    if unused:
        _log.info("%s: leaving out %s", path, ", ".join(unused))
    return arrays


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
    for field, values, most_axes in (("labels", labels, 2), ("sources", sources, 1)):
        if values is not None and (values.shape[:1] != images.shape[:1] or values.ndim > most_axes):
            raise InputError(
                f"{path}: {len(images)} {name}_images, but {name}_{field} is {values.shape}"
            )
    return Split(images, labels, sources, matrices)


def _pixel_type(splits: list[np.ndarray], path: Path) -> np.dtype:
    """One for all the splits."""
    if any(images.dtype.kind not in "biuf" or not np.isfinite(images).all() for images in splits):
        raise InputError(f"{path}: its images must hold finite numbers")
    common = np.result_type(*splits)
    if common in (np.uint8, np.uint16):
        return common
    # NumPy's default integers, around ordinary pixels.
    fits = common.kind != "f" and all(
        images.min() >= 0 and images.max() <= 255 for images in splits
    )
    return np.dtype(np.uint8 if fits else np.float32)


def _as_pixels(images: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (images * np.uint8(255) if images.dtype == bool else images).astype(dtype, copy=False)
