"""A distortion's settings, and applying it to pictures and to sets in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ptl_cli.batch import map_in_order
from ptl_cli.datasets.dataset import SPLITS, Dataset, Split
from ptl_cli.datasets.splits import find_sources
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import UNIT_SQUARE, Size
from ptl_cli.geometry.poses import check_strength, draw_poses, kept_in_frame, pose_matrices
from ptl_cli.geometry.warp import warp_image, warp_images
from ptl_cli.images.colours import Colour, as_pixel
from ptl_cli.images.picture import Picture

MOST_BYTES = 16 * 2**30  # in a distorted set that is held in memory
_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Distortion:
    strength: float = 0.2  # how far a corner may move, as a share of the width and the height
    unwarped_train: float = 0.0  # the share left as it is
    unwarped_test: float = 0.0  # the same, for the val and test splits
    copies: int = 1
    shared: bool = False  # one pose for every image
    keep_in_frame: bool = False
    fill: Colour | None = None  # black, or transparent where there is alpha
    seed: int = 0

    def __post_init__(self) -> None:
        check_strength(self.strength)
        if not (0 <= self.unwarped_train <= 1 and 0 <= self.unwarped_test <= 1):
            raise InputError(f"the unwarped share must be from 0 to 1, got {self.unwarped_train}")

    def poses(self, images: int, split: str = "train") -> np.ndarray:
        """(images, copies, 4, 2). Each split has its own draws, whatever the others hold."""
        count = images * self.copies
        rng = np.random.default_rng([self.seed, SPLITS.index(split)])
        if self.shared:
            poses = draw_poses(np.random.default_rng(self.seed), 1, self.strength).repeat(count, 0)
        else:
            poses = draw_poses(rng, count, self.strength)
        if self.keep_in_frame:
            poses = kept_in_frame(poses)
        unwarped = self.unwarped_train if split == "train" else self.unwarped_test
        poses[rng.permutation(count)[: round(count * unwarped)]] = UNIT_SQUARE
        return poses.reshape(images, self.copies, 4, 2)


PRESETS = {
    "paper-mnist": Distortion(0.3, unwarped_train=1 / 12),
    "paper-imagenette": Distortion(0.2, unwarped_train=1 / 8, unwarped_test=1 / 8),
}


def find_preset(name: str) -> Distortion:
    if name not in PRESETS:
        raise InputError(f"no preset is named {name!r}; there are {' and '.join(PRESETS)}")
    return PRESETS[name]


def parse_distortion(text: str, seed: int) -> Distortion | None:
    """From `none`, a strength or a preset's name."""
    if text == "none":
        return None
    try:
        strength = float(text)
    except ValueError:
        if text in PRESETS:
            return replace(PRESETS[text], seed=seed)
        raise InputError(
            f"{text!r} is not none, a strength such as 0.2, {' or '.join(PRESETS)}"
        ) from None
    return Distortion(strength, seed=seed)


def stored_distortion(settings: Mapping[str, Any] | None) -> Distortion | None:
    return None if settings is None else Distortion(**settings)


def distort_pages(
    pages: Sequence[Picture], pose: np.ndarray, fill: Colour | None
) -> tuple[list[Picture], list[np.ndarray]]:
    """Every page in the same pose, and each page's matrix."""
    matrices = [pose_matrices(pose, Size.of(page.pixels)) for page in pages]
    warped = [
        replace(page, pixels=warp_image(page.pixels, matrix, fill=as_pixel(fill, page.pixels)))
        for page, matrix in zip(pages, matrices, strict=True)
    ]
    return warped, matrices


def distort_dataset(dataset: Dataset, distortion: Distortion) -> Dataset:
    """An image's copies follow one another."""
    if (
        sum(split.images.nbytes for split in dataset.splits.values()) * distortion.copies
        > MOST_BYTES
    ):
        raise InputError(
            f"the distorted set would pass the limit of {MOST_BYTES >> 30} GiB; use fewer --copies"
        )
    splits = {
        name: _distort_split(split, name, distortion) for name, split in dataset.splits.items()
    }
    return replace(dataset, splits=splits)


def _distort_split(split: Split, name: str, distortion: Distortion) -> Split:
    poses = distortion.poses(len(split), name).reshape(-1, 4, 2)
    matrices = pose_matrices(poses, Size.of(split.pixels[0]))
    originals = np.arange(len(split)).repeat(distortion.copies)
    warped = np.empty((len(originals), *split.pixels.shape[1:]), split.images.dtype)
    fill = as_pixel(distortion.fill, split.pixels)
    step = max(_CHUNK_BYTES // split.images[0].nbytes, 1)

    def warp_chunk(start: int) -> None:
        chunk = slice(start, start + step)
        warped[chunk] = warp_images(split.pixels[originals[chunk]], matrices[chunk], fill=fill)

    for error in map_in_order(warp_chunk, range(0, len(originals), step)):
        if error:
            raise error
    images = warped.reshape(-1, *split.images.shape[1:])
    return Split(images, split.labels[originals], find_sources(split)[originals], matrices)
