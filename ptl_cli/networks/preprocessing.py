"""From images to what a model takes. It is stored with the model, so both always agree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import mode
from typing import Self

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size
from ptl_cli.images.picture import Picture, has_alpha, to_depth, with_channels
from ptl_cli.networks.specs import Resize, Sides


@dataclass(frozen=True)
class Sample:
    """What preprocessing needs to know of the training images."""

    size: Size  # their typical one
    channels: int
    dtype: str
    white: float

    @classmethod
    def of_array(cls, images: np.ndarray) -> Self:
        # Deep samples often fill only a corner of their range.
        white = 255.0 if images.dtype == np.uint8 else float(np.abs(images).max()) or 1.0
        return cls(Size.of(images[0]), images.shape[3], images.dtype.name, white)

    @classmethod
    def of_picture(cls, picture: Picture) -> Self:
        if has_alpha(picture.pixels):  # it is shown over a background, in 8 bits
            return cls(Size.of(picture.pixels), picture.pixels.shape[2] - 1, "uint8", 255.0)
        return cls.of_array(np.nan_to_num(picture.pixels[None], posinf=0, neginf=0))

    @classmethod
    def common(cls, samples: Sequence[Self]) -> Self:
        """Mixed shapes get a square, any colour makes it colour, and the usual depth wins."""
        sizes = np.array([sample.size for sample in samples])
        width, height = np.median(sizes, axis=0).astype(int).tolist()
        if np.ptp(np.log(sizes[:, 0] / sizes[:, 1])) > 0.1:
            width = height = int(np.median(sizes.max(axis=1)))
        size, channels = Size(width, height), max(sample.channels for sample in samples)
        dtype = mode(sample.dtype for sample in samples)
        return cls(size, channels, dtype, max(one.white for one in samples if one.dtype == dtype))


@dataclass(frozen=True)
class Preprocessing:
    width: int
    height: int
    channels: int
    dtype: str  # of the training images
    white: float  # their value that the model sees as 1
    resize: Resize = "pad"

    @classmethod
    def chosen(cls, sample: Sample, side: int | None, sides: Sides, resize: Resize) -> Self:
        """`side` square, or the images' own size as far as `sides` allow."""
        own, side = sample.size, side or (sides.longest if sides.is_square else None)
        scale = min(max(sides.smallest / min(own), 1), sides.longest / max(own))
        width, height = (side or max(round(length * scale), sides.smallest) for length in own)
        return cls(width, height, sample.channels, sample.dtype, sample.white, resize)

    @property
    def size(self) -> Size:
        return Size(self.width, self.height)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    def resized(self, images: np.ndarray) -> np.ndarray:
        """(n, H, W, C) images at the size."""
        if Size.of(images[0]) == self.size:
            return images
        fitted = np.empty((len(images), self.height, self.width, images.shape[3]), images.dtype)
        for place, image in zip(fitted, images, strict=True):
            place[:] = self._padded(self._scaled_to_fit(image))
        return fitted

    def fitted(self, picture: Picture) -> np.ndarray:
        """Any picture as (H, W, C), in the training images' type and range."""
        picture = self._at_true_depth(picture)
        pixels = picture.pixels
        is_managed = picture.profile and self.dtype == "uint8"
        if pixels.dtype == self.dtype and not has_alpha(pixels) and not is_managed:
            values = np.nan_to_num(self._scaled_to_fit(pixels), posinf=self.white, neginf=0)
        elif has_alpha(pixels) or pixels.dtype.kind == "f":
            values = self._scaled_to_fit(picture.shown()) * self.white
        else:  # colour management is slow, so it follows the shrinking
            values = replace(picture, pixels=self._scaled_to_fit(pixels)).shown() * self.white
        values = with_channels(values, self.channels)
        is_fractional = values.dtype.kind == "f" and self.dtype != "float32"
        return self._padded((np.rint(values) if is_fractional else values).astype(self.dtype))

    def scaled(self, images: np.ndarray) -> np.ndarray:
        """From the training set's range, with white at 1."""
        return np.divide(images, self.white, dtype=np.float32)

    def prepared(self, picture: Picture) -> np.ndarray:
        """Any picture as one (H, W, C) input, with white at 1."""
        return self.scaled(self.fitted(picture))

    def _at_true_depth(self, picture: Picture) -> Picture:
        """Tools save 8-bit values in 16-bit files, for training as well as afterwards."""
        if picture.pixels.dtype != np.uint16 or not 1 < self.white <= 255:
            return picture
        if picture.pixels.max() <= 255:
            return replace(picture, pixels=picture.pixels.astype(self.dtype))
        is_full = picture.pixels.max() > 16 * self.white and self.dtype == "uint16"
        return replace(picture, pixels=to_depth(picture.pixels, np.uint8)) if is_full else picture

    def _scaled_to_fit(self, image: np.ndarray) -> np.ndarray:
        scales = np.divide(self.size, Size.of(image))
        if self.resize == "crop":
            width, height = np.maximum(np.rint(self.size / scales.max()), 1).astype(int)
            top, left = (len(image) - height) // 2, (image.shape[1] - width) // 2
            image = image[top : top + height, left : left + width]
        inner = self.size
        if self.resize == "pad":
            inner = Size(*(max(round(length * scales.min()), 1) for length in Size.of(image)))
        shrinks = inner.width < image.shape[1] or inner.height < len(image)
        method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
        return np.atleast_3d(cv2.resize(image, inner, interpolation=method))

    def _padded(self, image: np.ndarray) -> np.ndarray:
        """Centred on black."""
        height, width, channels = image.shape
        top, left = (self.height - height) // 2, (self.width - width) // 2
        padded = np.zeros((self.height, self.width, channels), image.dtype)
        padded[top : top + height, left : left + width] = image
        return padded
