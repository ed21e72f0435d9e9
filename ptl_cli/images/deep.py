"""Decoding what Pillow misreads or cannot open: signed or deep samples, and extra bands."""

from typing import Any

import cv2
import numpy as np
from PIL import ImageFile

from ptl_cli.images.bands import PREMULTIPLIED, BandLayout
from ptl_cli.images.picture import white_level

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = range(3)  # TIFF's photometric interpretations
# TIFF's compressions: JPEG 2000, WebP, JPEG XL, PNG and LERC.
_NOT_IN_PILLOW = (33003, 33004, 33005, 34712, 34927, 50001, 50002, 52546, 34933, 34887)


def deep_colour(file: ImageFile.ImageFile, data: bytes) -> np.ndarray | None:
    """The samples of a deep PNG, PPM or JPEG 2000 that is more than grey; None for any other."""
    if file.format == "JPEG2000" and len(file.getbands()) > 1:
        return _deep_jpeg_2000(data)
    if file.format == "PNG" and data[24] == 16 and data[25] != 0:  # the header's depth and type
        white, grey_and_alpha = 65535, data[25] == 4
    elif file.format == "PPM" and file.mode == "RGB" and isinstance(file.tile[0].args, tuple):
        white, grey_and_alpha = file.tile[0].args[-1], False
    else:
        return None
    if white < 256:
        return None
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise OSError("its samples cannot be decoded")
    return _full_range(
        pixels[..., [0, 3] if grey_and_alpha else [2, 1, 0, 3][: pixels.shape[2]]], white
    )


def _deep_jpeg_2000(data: bytes) -> np.ndarray | None:
    import imagecodecs

    bits = data[data.find(b"\xff\x4f\xff\x51") + 42] % 128 + 1  # in the code stream's header
    return _full_range(imagecodecs.jpeg2k_decode(data), 2**bits - 1) if 8 < bits <= 16 else None


def is_deep_tiff(page: Any) -> bool:
    """Whether a tifffile page is one for `deep_tiff`, rather than for Pillow."""
    is_plain = page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB)
    is_deep = np.max(page.bitspersample) > 8 or page.dtype == np.int8
    is_foreign = page.compression in _NOT_IN_PILLOW
    return is_plain and (is_deep or is_foreign or bool(BandLayout.of(page).extra))


def deep_tiff(page: Any) -> np.ndarray:
    """All the bands of a tifffile page, as (H, W, bands) in the file's order."""
    planes, _, height, width, samples = page.shaped
    pixels = np.moveaxis(page.asarray().reshape(planes, height, width, samples), 0, 2)
    pixels, layout = pixels.reshape(height, width, -1), BandLayout.of(page)
    if pixels.dtype != np.uint8 or page.bitspersample != 8:
        pixels = narrowed(pixels)
    if pixels.dtype == np.uint16 and page.bitspersample < 16:
        pixels = _full_range(pixels, 2**page.bitspersample - 1)
    colours = pixels[..., : layout.colours]
    if page.photometric == _WHITE_IS_ZERO:
        colours[:] = white_level(colours) - colours
    if PREMULTIPLIED in page.extrasamples:
        opacity = pixels[..., layout.alpha, None] / white_level(pixels[..., layout.alpha])
        colours[:] = np.minimum(colours / np.maximum(opacity, 1e-9), white_level(pixels))
    return pixels


def _full_range(pixels: np.ndarray, white: int) -> np.ndarray:
    return pixels if white == 65535 else np.rint(pixels * (65535 / white)).astype(np.uint16)


def narrowed(values: np.ndarray) -> np.ndarray:
    """As uint16 if they are whole numbers that fit, else as float32."""
    fits = values.dtype.kind in "iu" and values.min() >= 0 and values.max() <= 65535
    return values.astype(np.uint16 if fits else np.float32)
