"""Decoding samples of more than 8 bits, which Pillow cuts short or cannot open."""

from typing import Any

import cv2
import numpy as np

from ptl_cli.images.picture import white_level

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = range(3)  # TIFF's photometric interpretations
_PREMULTIPLIED = 1  # a kind of extra sample


def is_deep_png(data: bytes) -> bool:
    """Whether it has 16 bits a sample, and more than a grey one for each pixel."""
    return data.startswith(b"\x89PNG") and data[24] == 16 and data[25] != 0


def deep_png(data: bytes) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise OSError("its samples cannot be decoded")
    grey_and_alpha = data[25] == 4  # which OpenCV spreads over four channels
    return pixels[..., [0, 3] if grey_and_alpha else [2, 1, 0, 3][: pixels.shape[2]]]


def is_deep_tiff(page: Any) -> bool:
    """`page` is tifffile's."""
    return np.max(page.bitspersample) > 8 and page.photometric in (
        _WHITE_IS_ZERO,
        _BLACK_IS_ZERO,
        _RGB,
    )


def deep_tiff(page: Any) -> np.ndarray:
    planes, _, height, width, samples = page.shaped
    pixels = np.moveaxis(page.asarray().reshape(planes, height, width, samples), 0, 2)
    pixels = narrowed(pixels.reshape(height, width, -1))
    if pixels.dtype == np.uint16 and page.bitspersample < 16:
        pixels = np.rint(pixels * (65535 / (2**page.bitspersample - 1))).astype(np.uint16)
    if page.photometric == _WHITE_IS_ZERO:
        pixels[..., 0] = white_level(pixels) - pixels[..., 0]
    if _PREMULTIPLIED in page.extrasamples:
        opacity = pixels[..., -1:] / white_level(pixels[..., -1])
        pixels[..., :-1] = np.minimum(
            pixels[..., :-1] / np.maximum(opacity, 1e-9), white_level(pixels)
        )
    return pixels


def narrowed(values: np.ndarray) -> np.ndarray:
    """As uint16 if they are whole numbers that fit, else as float32."""
    fits = values.dtype.kind in "iu" and values.min() >= 0 and values.max() <= 65535
    return values.astype(np.uint16 if fits else np.float32)
