"""From a caller's arrays to batches of images."""

from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ptl_cli.errors import InputError
from ptl_cli.images.picture import Picture, has_alpha, to_unit, white_level

_SURELY_NOT_UNIT = 16
_UNSCALED = 128  # times as bright: half of what leaving out the division by 255 makes
_MANY_VALUES = 2**17  # in an image, which repay a call for each band of its rows


def as_images(images: ArrayLike, name: str) -> np.ndarray:
    """Checked, as (n, H, W, C) of uint8, uint16 or float32."""
    array = as_numbers(images, name)
    if array.ndim not in (3, 4) or array.shape[3:] > (4,) or not array.size:
        raise InputError(f"{name} must be shaped (n, H, W) or (n, H, W, 1 to 4), got {array.shape}")
    return array.reshape(*array.shape[:3], -1)


def as_image(image: ArrayLike, name: str) -> np.ndarray:
    """The same for one image, as (H, W, C)."""
    array = as_numbers(image, name)
    if array.ndim not in (2, 3) or array.shape[2:] > (4,) or not array.size:
        raise InputError(f"{name} must be shaped (H, W) or (H, W, 1 to 4), got {array.shape}")
    return np.atleast_3d(array)


def as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"the images in {name} must have one shape") from None
    if array.dtype in (np.uint8, np.uint16):
        return array
    if array.dtype == bool:
        return array * np.uint8(255)
    if array.dtype.kind in "iu":  # NumPy's default integers, around ordinary pixels
        if array.min(initial=0) < 0 or array.max(initial=0) > 255:
            raise InputError(f"{name} has integers outside 0..255; give uint16 or floats")
        return array.astype(np.uint8)
    if array.dtype.kind != "f" or not np.isfinite(array).all():
        raise InputError(f"{name} must hold finite numbers")
    return array.astype(np.float32, copy=False)


def as_unit(images: np.ndarray) -> np.ndarray:
    """Opaque, and scaled by their depth. Floats stay: no image's scale may depend on another."""
    if has_alpha(images):
        return np.stack([Picture(image).shown() for image in images])
    return to_unit(images) if images.dtype.kind == "u" else images


def unit_rows(image: np.ndarray, rows: int) -> np.ndarray:
    """One image `as_unit`, perhaps already averaged down to that many `rows`.

    That is what `cv2.INTER_AREA` gives, but needs no copy of a whole photo in floats.
    """
    is_large = image.size >= _MANY_VALUES and len(image) > rows
    if image.dtype != np.uint8 or has_alpha(image) or not is_large:
        return as_unit(image[None])[0]
    flat = image.reshape(len(image), -1)
    edges, shares = np.divmod(np.arange(rows + 1) * len(image), rows)
    bands = (flat[top:bottom] for top, bottom in pairwise(edges))
    sums = np.vstack([cv2.reduce(band, 0, cv2.REDUCE_SUM, dtype=cv2.CV_32F) for band in bands])
    cut = flat.take(edges, 0, mode="clip") * (shares / rows).astype(np.float32)[:, None]
    sums += np.diff(cut, axis=0)  # a row that an edge cuts counts for both of its bands
    return sums.reshape(rows, *image.shape[1:]) * (rows / len(image) / white_level(image))


def check_scales(*batches: np.ndarray, differ_in_type: bool = False) -> None:
    """Refuse unit images beside floats that run to 255, or small integers beside floats of the
    same values: the distances would mean nothing."""
    low, high = sorted(float(max(batch.max(), -batch.min())) for batch in batches)
    if 0 < low <= 1 and (high > _SURELY_NOT_UNIT or (differ_in_type and high > _UNSCALED * low)):
        raise InputError(
            f"some images run up to {high:.4g} and others to {low:.2g}; integers are divided by "
            "their depth's white level, so do that to floats too"
        )
