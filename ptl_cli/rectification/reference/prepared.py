"""An image made ready for fitting. A reference is prepared once, for any number of images."""

import math
import threading
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import cv2
import numpy as np

from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size, affine, resize_matrix
from ptl_cli.images.picture import has_alpha, to_unit, with_channels
from ptl_cli.images.warp import warp_image

_FINEST_AREA = 4_000_000  # beyond it, more pixels cost time and add no precision that matters
_CONTRAST_SAMPLES = 20_000
Value = TypeVar("Value")


class Prepared:
    """A grey pyramid in 0..1, and which of its pixels count. Level k is 2**k times smaller."""

    def __init__(self, pixels: np.ndarray, mask: np.ndarray | None = None) -> None:
        """(H, W, C) pixels, which count where the (H, W) `mask` and any alpha are set."""
        self.size = Size.of(pixels)
        if mask is not None and mask.shape != pixels.shape[:2]:
            sizes = (f"{width} x {height}" for width, height in (Size.of(mask), self.size))
            raise InputError("the mask is {} px, but the reference is {}".format(*sizes))
        self.finest = max(math.ceil(math.log(math.prod(self.size) / _FINEST_AREA, 4)), 0)
        grey, valid = _grey_and_valid(pixels, mask)
        for _ in range(self.finest):
            grey, valid = _halved(grey, valid)
        self._levels = [(to_unit(grey[..., None])[..., 0], valid)]
        self._remembered: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {"levels": threading.Lock()}

        grey, step = self._levels[0][0], max(math.isqrt(grey.size // _CONTRAST_SAMPLES), 1)
        sparse = np.s_[::step, ::step]
        values = grey[sparse] if valid is None else grey[sparse][valid[sparse] > 0]
        darkest, lightest = np.percentile(values, (0.1, 99.9)) if values.size else (0, 0)
        # At least a quarter of the whole range, for a few marks on a plain ground.
        self.contrast = max(float(lightest - darkest), float(np.ptp(grey)) / 4)
        self.darkest = float(max(min(darkest, lightest - self.contrast), grey.min()))

    @cached_property
    def is_drawing(self) -> bool:
        """Whether it is mostly thin dark marks or flat colour, as forms and pages of text are."""
        number = max(round(math.log(math.prod(self.size) / 400**2, 4)), self.finest)
        grey = cv2.GaussianBlur(self.level(number)[0], (3, 3), 0.6)
        erased = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((9, 9)))
        left, detail = (cv2.norm(cv2.Laplacian(one, -1), cv2.NORM_L1) for one in (erased, grey))
        flat = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((5, 5))) < 0.004 * self.contrast
        return bool(left < 0.22 * detail or flat.mean() > 0.6)

    def level(self, number: int) -> tuple[np.ndarray, np.ndarray | None]:
        """The grey values, and 255 where they count: None if that is everywhere."""
        with self._locks["levels"]:
            while number - self.finest >= len(self._levels):
                self._levels.append(_halved(*self._levels[-1]))
            return self._levels[number - self.finest]

    def render(
        self, matrix: np.ndarray, size: Size, zoom: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The grey values and their validity through `matrix`, whose 2x2 derivative is `zoom`."""
        number = max(math.floor(0.3 - math.log2(np.linalg.norm(zoom, 2))), self.finest)
        grey, valid = self.level(number)
        from_level = matrix @ affine(2.0**number)
        valid = np.full(grey.shape, 255, np.uint8) if valid is None else valid
        warped = warp_image(grey[..., None], from_level, size)[..., 0]
        return warped, cv2.warpPerspective(valid, from_level, size)

    def resized(self, size: Size) -> tuple[np.ndarray, np.ndarray]:
        matrix = resize_matrix(self.size, size)
        return self.render(matrix, size, matrix[:2, :2])

    def remember(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """What `compute` gave the first time that any thread asked for `key`."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._remembered:
                self._remembered[key] = compute()
            return self._remembered[key]


def counted_pixels(mask: np.ndarray) -> np.ndarray:
    """Where an (H, W, C) mask is set: by its alpha if it uses that, else by its brightness."""
    levels = to_unit(mask)
    if has_alpha(mask):
        levels = levels[..., -1:] if levels[..., -1].min() < 0.5 else levels[..., :-1]
    levels = with_channels(levels, 1)[..., 0]
    if not levels.any():
        raise InputError("the mask is all black or transparent, so it would ignore every pixel")
    return levels > levels.max() / 2  # which also serves masks of 0 and 1


def _grey_and_valid(
    pixels: np.ndarray, mask: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.shape[2] > 2 else pixels[..., 0]
    if has_alpha(pixels):
        alpha = pixels[..., -1]
        opaque = alpha > alpha.max() / 2
        if opaque.any() and np.ptp(grey[opaque]) == 0:  # a drawing that is held only in alpha
            grey = alpha if grey[opaque][0] > alpha.max() / 2 else alpha.max() - alpha
        else:
            mask = opaque if mask is None else mask & opaque
    return np.ascontiguousarray(grey), None if mask is None or mask.all() else mask * np.uint8(255)


def _halved(grey: np.ndarray, valid: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    return cv2.pyrDown(grey), None if valid is None else (cv2.pyrDown(valid) > 240) * np.uint8(255)
