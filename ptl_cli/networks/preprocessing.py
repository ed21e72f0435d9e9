"""From images to what a network takes. It is stored with the model, so both always agree."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size
from ptl_cli.images.picture import Picture, with_channels
from ptl_cli.networks.specs import SMALLEST_SIDE

_LONGEST_DEFAULT_SIDE = 48  # the CNN sees 28 px at a time, and its cost grows with the area


@dataclass(frozen=True)
class Preprocessing:
    width: int
    height: int
    channels: int
    dtype: str  # of the training images
    white: float  # their value that the network sees as 1
    resize: str = "pad"

    @classmethod
    def for_images(cls, images: np.ndarray, side: int | None) -> Self:
        """For (n, H, W, C) images: `side` square, or their own size if the CNN can work at it."""
        own = Size.of(images[0])
        scale = min(max(SMALLEST_SIDE / min(own), 1), _LONGEST_DEFAULT_SIDE / max(own))
        width, height = (side or max(round(length * scale), SMALLEST_SIDE) for length in own)
        # Deep samples often fill only a corner of their range.
        white = 255.0 if images.dtype == np.uint8 else float(np.abs(images).max()) or 1.0
        return cls(width, height, images.shape[3], images.dtype.name, white)

    @property
    def size(self) -> Size:
        return Size(self.width, self.height)

    def resized(self, images: np.ndarray) -> np.ndarray:
        """(n, H, W, C) images, fitted whole into the size and centred on black."""
        own = Size.of(images[0])
        if own == self.size:
            return images
        scale = min(self.width / own.width, self.height / own.height)
        inner = Size(*(max(round(length * scale), 1) for length in own))
        left, top = (self.width - inner.width) // 2, (self.height - inner.height) // 2
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        fitted = np.zeros((len(images), self.height, self.width, images.shape[3]), images.dtype)
        windows = fitted[:, top : top + inner.height, left : left + inner.width]
        for window, image in zip(windows, images, strict=True):
            window[:] = cv2.resize(image, inner, interpolation=method).reshape(window.shape)
        return fitted

    def prepared(self, picture: Picture) -> np.ndarray:
        """Any picture as one (H, W, C) input, with white at 1."""
        pixels = picture.pixels
        if pixels.dtype == self.dtype != "uint8" and pixels.shape[2] == self.channels:
            return self.resized(np.divide(pixels, self.white, dtype=np.float32)[None])[0]
        return self.resized(with_channels(picture.shown(), self.channels)[None])[0]
