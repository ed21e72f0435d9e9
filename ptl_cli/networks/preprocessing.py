"""From images to what a model takes. It is stored with the model, so both always agree."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size
from ptl_cli.images.picture import Picture, with_channels
from ptl_cli.networks.specs import Sides


@dataclass(frozen=True)
class Preprocessing:
    width: int
    height: int
    channels: int
    dtype: str  # of the training images
    white: float  # their value that the model sees as 1
    resize: str = "pad"

    @classmethod
    def for_images(cls, images: np.ndarray, side: int | None, sides: Sides) -> Self:
        """For (n, H, W, C) images: `side` square, or their own size as far as `sides` allow."""
        own = Size.of(images[0])
        scale = min(max(sides.smallest / min(own), 1), sides.longest_default / max(own))
        width, height = (side or max(round(length * scale), sides.smallest) for length in own)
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

    def scaled(self, images: np.ndarray) -> np.ndarray:
        """From the training set's range, with white at 1."""
        return np.divide(images, self.white, dtype=np.float32)

    def prepared(self, picture: Picture) -> np.ndarray:
        """Any picture as one (H, W, C) input, with white at 1."""
        pixels = picture.pixels
        managed = picture.profile and self.dtype == "uint8"
        if pixels.dtype == self.dtype and pixels.shape[2] == self.channels and not managed:
            return self.scaled(self.resized(pixels[None])[0])  # just as in training
        return self.resized(with_channels(picture.shown(), self.channels)[None])[0]
