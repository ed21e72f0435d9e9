"""Distorting a set in memory."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ptl_cli.datasets.dataset import Dataset, Split
from ptl_cli.datasets.splits import original_numbers
from ptl_cli.distortion.settings import Distortion
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.images.colours import as_pixel
from ptl_cli.parallel import map_or_raise, slices

MOST_BYTES = 16 * 2**30  # in a distorted set that is held in memory
_MANY_IMAGES, _MANY_BYTES = 8_000, 2**28  # either repays loading the compiled warp
_CHUNK_BYTES, _CHUNK_IMAGES = 2**21, 1024
_PROJECTIVE_TRAIN, _PROJECTIVE_VAL, _PROJECTIVE_TEST_POSES = 10_000, 5_000, 8


class Origin(NamedTuple):
    """What the images of a distorted split are copies of. An image's copies follow one another."""

    split: Split
    rows: np.ndarray


def distort_dataset(dataset: Dataset, distortion: Distortion) -> Dataset:
    origins = find_origins(dataset, distortion)
    if _total_bytes(origins, distortion) > MOST_BYTES:
        limit = f"the limit of {MOST_BYTES >> 30} GiB"
        raise InputError(f"the distorted set would pass {limit}; use fewer --copies")
    compiled = repays_compiling(origins, distortion)
    splits = {
        name: _distorted(origin, name, distortion, compiled) for name, origin in origins.items()
    }
    return replace(dataset, splits=splits)


def repays_compiling(origins: dict[str, Origin], distortion: Distortion) -> bool:
    count = sum(len(rows) for _, rows in origins.values())
    return count >= _MANY_IMAGES or _total_bytes(origins, distortion) >= _MANY_BYTES


def undistorted(dataset: Dataset, distortion: Distortion | None) -> Dataset:
    """The original of each image of the distorted set, in its place."""
    if distortion is None or (distortion.copies == 1 and not distortion.projective):
        return dataset
    splits = {
        name: Split(split.images[rows], split.labels[rows], original_numbers(split)[rows])
        for name, (split, rows) in find_origins(dataset, distortion).items()
    }
    return replace(dataset, splits=splits)


def find_origins(dataset: Dataset, distortion: Distortion) -> dict[str, Origin]:
    origins = {name: Origin(split, np.arange(len(split))) for name, split in dataset.splits.items()}
    copies = dict.fromkeys(origins, distortion.copies)
    if distortion.projective:
        copies |= {"val": 1, "test": _PROJECTIVE_TEST_POSES}
        if "train" in origins and "val" not in origins:
            origins |= _projective_parts(dataset.splits["train"], distortion.seed)
    return {name: Origin(one.split, one.rows.repeat(copies[name])) for name, one in origins.items()}


def _projective_parts(train: Split, seed: int) -> dict[str, Origin]:
    """The benchmark trains on a few of the digits, and validates on half as many others."""
    order = np.random.default_rng(seed).permutation(len(train))
    held = min(_PROJECTIVE_VAL, len(train) // 3)
    parts = {"train": order[held : held + _PROJECTIVE_TRAIN], "val": order[:held]}
    return {name: Origin(train, np.sort(rows)) for name, rows in parts.items() if len(rows)}


def _total_bytes(origins: dict[str, Origin], distortion: Distortion) -> int:
    return sum(len(rows) * _output_bytes(split, distortion) for split, rows in origins.values())


def _output_bytes(split: Split, distortion: Distortion) -> int:
    pixels = math.prod(distortion.kind.output_size(Size.of(split.pixels[0])))
    return pixels * split.pixels[0, 0, 0].nbytes


def _distorted(origin: Origin, name: str, distortion: Distortion, compiled: bool) -> Split:
    split, rows = origin
    size, poses = Size.of(split.pixels[0]), distortion.poses(len(rows), name)
    width, height = distortion.kind.output_size(size)
    warped = np.empty((len(rows), height, width, split.pixels.shape[3]), split.images.dtype)
    matrices = np.empty((len(rows), 3, 3))
    fill = as_pixel(distortion.fill, split.pixels)

    def warp_chunk(chunk: slice) -> None:
        matrices[chunk] = distortion.matrices(poses[chunk], size)
        warped[chunk] = distortion.warp(split.pixels[rows[chunk]], matrices[chunk], fill, compiled)

    chunks = slices(len(rows), min(_CHUNK_BYTES // warped[0].nbytes, _CHUNK_IMAGES))
    list(map_or_raise(warp_chunk, chunks))
    images = warped if split.images.ndim == 4 else warped[..., 0]
    return Split(images, split.labels[rows], original_numbers(split)[rows], matrices)
