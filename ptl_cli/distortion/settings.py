"""A distortion's settings, the poses that they give, and applying them to pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ptl_cli.datasets.dataset import SPLITS
from ptl_cli.errors import InputError
from ptl_cli.geometry import poses as kinds
from ptl_cli.geometry.homography import Size
from ptl_cli.images.colours import Fill, FillMode, as_pixel
from ptl_cli.images.picture import Picture
from ptl_cli.images.warp import Method, warp_extra_bands, warp_planes


@dataclass(frozen=True)
class Distortion:
    """Its poses are the `projective` ones, the `matrix`, the `camera`'s, or else by `strength`."""

    strength: float = kinds.DEFAULT_STRENGTH
    unwarped_train: float = 0.0  # the share left as it is
    unwarped_test: float = 0.0  # the same, for the val and test splits
    copies: int = 1
    shared: bool = False  # one pose for every image
    keep_in_frame: bool = False
    fill: Fill | None = None  # by default black, or transparent where there is alpha
    seed: int = 0
    camera: Sequence[Sequence[float]] | None = None
    matrix: Sequence[Sequence[float]] | None = None
    projective: bool = False
    zoom: Sequence[float] | None = None  # the lowest and highest factor, on top of the pose

    def __post_init__(self) -> None:
        _ = self.kind  # which checks its own settings
        if not (0 <= self.unwarped_train <= 1 and 0 <= self.unwarped_test <= 1):
            raise InputError(f"the unwarped share must be from 0 to 1, got {self.unwarped_train}")

    @cached_property
    def kind(self) -> kinds.Poses:
        return kinds.Framed(self._unframed(), self.zoom, self.keep_in_frame, self.fill == "crop")

    def _unframed(self) -> kinds.Poses:
        if self.projective:
            return kinds.ProjectiveMnist()
        if self.matrix is not None:
            return kinds.GivenMatrix(self.matrix)
        return kinds.CameraTurns(self.camera) if self.camera else kinds.CornerMoves(self.strength)

    @property
    def fill_mode(self) -> FillMode | None:
        """The fill if it is not a colour, as `warp_mask` takes it."""
        return self.fill if isinstance(self.fill, str) else None

    def poses(self, count: int, split: str = "train") -> np.ndarray:
        """For that many outputs. Each split has its own draws, whatever the others hold."""
        rng = np.random.default_rng([self.seed, SPLITS.index(split)])
        if self.shared:
            poses = self.kind.draw(np.random.default_rng(self.seed), 1).repeat(count, 0)
        else:
            poses = self.kind.draw(rng, count)
        unwarped = self.unwarped_train if split == "train" else self.unwarped_test
        poses[rng.permutation(count)[: round(count * unwarped)]] = self.kind.rest()
        return poses

    def matrices(self, poses: np.ndarray, size: Size) -> np.ndarray:
        """For one pose or many."""
        return self.kind.matrices(poses, size)

    def warp(
        self, images: np.ndarray, matrices: np.ndarray, fill: ArrayLike | None, compiled: bool
    ) -> np.ndarray:
        """(n, H, W, C) images. The `compiled` warp repays only if there are many in all."""
        size = self.kind.output_size(Size.of(images[0]))
        return warp_planes(images[:, None], matrices, size, fill, self._method(compiled))[:, 0]

    def _method(self, compiled: bool) -> Method:
        return "bicubic" if self.projective else "compiled" if compiled else "bilinear"

    def of_page(self, page: Picture, matrix: np.ndarray, compiled: bool = False) -> Picture:
        fill = as_pixel(self.fill, page.pixels)
        pixels = self.warp(page.pixels[None], matrix[None], fill, compiled)[0]
        bands = warp_extra_bands(page, matrix, Size.of(pixels), self.fill, self._method(compiled))
        return replace(page, pixels=pixels, extra_bands=bands)

    def of_pages(
        self, pages: Sequence[Picture], pose: np.ndarray, compiled: bool = False
    ) -> list[Picture]:
        """All in the same pose."""
        return [
            self.of_page(one, self.matrices(pose, Size.of(one.pixels)), compiled) for one in pages
        ]


PRESETS = {
    "paper-mnist": Distortion(0.3, unwarped_train=1 / 12),
    "paper-imagenette": Distortion(0.2, unwarped_train=1 / 8, unwarped_test=1 / 8),
    "projective-mnist": Distortion(projective=True),
    "projective-mnist-8": Distortion(projective=True, copies=8),
}


def find_preset(name: str) -> Distortion:
    if name not in PRESETS:
        raise InputError(f"no preset is named {name!r}; there are {', '.join(PRESETS)}")
    return PRESETS[name]


def parse_distortion(text: str, seed: int) -> Distortion | None:
    """From `none`, a strength or a preset's name."""
    if text == "none":
        return None
    if text in PRESETS:
        return replace(PRESETS[text], seed=seed)
    try:
        strength = float(text)
    except ValueError:
        choices = f"none, a strength such as 0.2, or one of {', '.join(PRESETS)}"
        raise InputError(f"{text!r} is not {choices}") from None
    return Distortion(strength, seed=seed)


def stored_distortion(settings: Mapping[str, Any] | None) -> Distortion | None:
    """Rebuild the distortion that a run stored, passing over settings that no longer exist."""
    if settings is None:
        return None
    known = {field.name for field in fields(Distortion)}
    return Distortion(**{name: value for name, value in settings.items() if name in known})
