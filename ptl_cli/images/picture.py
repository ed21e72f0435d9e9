"""A decoded image, and the conversions that models and figures need."""

import io
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageCms

from ptl_cli.images.bands import BandLayout

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_NO_DATA = -1e30  # maps mark gaps with the lowest float


class Indexing(NamedTuple):
    """How a file stores pixels that are numbers, not colours."""

    mode: str  # Pillow's
    palette: list[int] | None
    transparency: object


class Credits(NamedTuple):
    """The metadata that a user may ask to keep."""

    date: str | None = None  # as EXIF writes it: "2024:05:17 09:30:00"
    copyright: str | None = None


class Stored(NamedTuple):
    """How a page was held in its file. Writers ignore it, so a warp need not update it."""

    format: str | None = None  # Pillow's name for it
    mode: str | None = None  # also Pillow's, such as "1" for black and white
    orientation: int = 1  # EXIF's
    credits: Credits | None = None


@dataclass(frozen=True)
class Picture:
    """One upright page. Of the file's metadata it keeps only what changes how it is seen."""

    pixels: np.ndarray  # (H, W, C): grey or RGB, then alpha if any; uint8, uint16 or float32
    profile: bytes | None = None  # ICC
    dpi: tuple[float, float] | None = None
    duration: float | None = None  # milliseconds, in an animation
    loop: int | None = None  # how often that repeats; 0 is for ever
    focal_length: float | None = None  # in 35 mm terms; never written
    gamma: float | None = None  # a PNG's. It is passed on, and otherwise ignored
    is_lossless: bool = False  # where a format may be either
    indexing: Indexing | None = None  # for a mask
    # A TIFF's (H, W, K) bands that no viewer shows. Whatever moves `pixels` must move these too.
    extra_bands: np.ndarray | None = None
    band_layout: BandLayout | None = None  # of such a TIFF. A mask has all its bands in `pixels`
    stored: Stored = Stored()  # noqa: RUF009

    def shown(self) -> np.ndarray:
        """What a viewer shows: opaque sRGB or grey, as float32 in 0..1."""
        pixels = to_unit(self.without_profile().pixels)
        return over_background(pixels[..., :-1], pixels[..., -1:]) if has_alpha(pixels) else pixels

    def without_profile(self) -> "Picture":
        """In sRGB, at 8 bits, if it has a colour profile."""
        if not self.profile or self.pixels.shape[2] < 3:
            return self
        pixels = to_depth(self.pixels, np.uint8)
        managed = np.asarray(in_srgb(Image.fromarray(pixels[..., :3]), self.profile))
        return replace(self, pixels=np.dstack([managed, pixels[..., 3:]]), profile=None)


def has_alpha(pixels: np.ndarray) -> bool:
    return pixels.shape[-1] in (2, 4)


def white_level(pixels: np.ndarray) -> float:
    """The value that means white. Floats have no fixed one: 1, unless they go higher."""
    if pixels.dtype.kind == "u":
        return float(np.iinfo(pixels.dtype).max)
    return float(np.max(pixels, initial=1, where=np.isfinite(pixels)))


def to_unit(pixels: np.ndarray) -> np.ndarray:
    """As float32 in 0..1."""
    scaled = pixels.astype(np.float32) / np.float32(white_level(pixels))
    if pixels.dtype.kind == "u":
        return scaled
    if has_alpha(pixels):  # which has its own range
        scaled[..., -1] = pixels[..., -1] / white_level(pixels[..., -1])
    darkest = np.min(scaled, initial=0, where=scaled > _NO_DATA)
    return np.nan_to_num((scaled - darkest) / (1 - darkest)).clip(0, 1)


def to_depth(pixels: np.ndarray, dtype: type[np.unsignedinteger]) -> np.ndarray:
    if pixels.dtype == dtype:
        return pixels
    return np.rint(to_unit(pixels) * np.iinfo(dtype).max).astype(dtype)


def with_channels(colour: np.ndarray, channels: int) -> np.ndarray:
    """Opaque pixels as grey (1 channel) or RGB (3)."""
    if colour.shape[-1] == channels:
        return colour
    return colour.repeat(3, axis=-1) if channels == 3 else (colour @ _LUMA)[..., None]


def over_background(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Over white; or over black, if white would hide a drawing that is held only in alpha."""
    over_white = colour * alpha + (1 - alpha)
    return colour * alpha if over_white.min() > 0.9 and alpha.max() > 0 else over_white


def in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """Like a viewer, ignores a profile that is damaged or does not match the image."""
    try:
        converted = ImageCms.profileToProfile(
            image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
        )
    except ImageCms.PyCMSError:
        converted = None
    return converted or image.convert("RGB")
