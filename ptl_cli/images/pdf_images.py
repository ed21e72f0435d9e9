"""Pictures, compressed in the ways that a PDF can hold them."""

import struct
from typing import Any, NamedTuple

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size
from ptl_cli.images import jpeg, metadata, png, tiff
from ptl_cli.images.picture import Picture

_PNG_CHANNELS = {0: 1, 2: 3}  # by the colour types that have neither alpha nor a palette
_PNG_PREDICTORS, _GROUP_4 = 15, -1


class PdfImage(NamedTuple):
    data: bytes
    size: Size
    channels: int
    bits: int
    filter: str
    parameters: dict[str, Any] | None = None
    profile: bytes | None = None
    orientation: int = 1  # EXIF's, for data that is not stored upright


def as_jpeg(picture: Picture, quality: int | None = None) -> PdfImage:
    """Encode an opaque, 8-bit picture."""
    data = jpeg.encode(picture, quality)
    return PdfImage(data, Size.of(picture.pixels), picture.pixels.shape[2], 8, "/DCTDecode")


def as_fax(pixels: np.ndarray) -> PdfImage:
    size = Size.of(pixels)
    parameters = {"/K": _GROUP_4, "/Columns": size.width, "/Rows": size.height}
    return PdfImage(tiff.group_4(pixels), size, 1, 1, "/CCITTFaxDecode", parameters)


def as_lossless(picture: Picture) -> PdfImage:
    """Encode an opaque picture of 8 or 16 bits."""
    options = cv2.IMWRITE_PNG_COMPRESSION, 6
    image = _from_png(cv2.imencode(".png", picture.pixels[..., ::-1], options)[1].tobytes())
    assert image is not None
    return image._replace(profile=picture.profile)


def as_stored(data: bytes, picture: Picture) -> PdfImage | None:
    """Use the compressed data of the file that `picture` was read from, if a PDF can hold it."""
    stored, channels, image = picture.stored, picture.pixels.shape[2], None
    if stored.format == "JPEG" and stored.mode != "CMYK":
        size = Size.of(picture.pixels)
        size = Size(*size[::-1]) if stored.orientation > 4 else size
        if bare := metadata.with_only(b"", data, "JPEG"):
            image = PdfImage(bare, size, channels, 8, "/DCTDecode")
    elif stored.format == "PNG" and channels in (1, 3) and picture.duration is None:
        image = _from_png(data)
    return image and image._replace(profile=picture.profile, orientation=stored.orientation)


def _from_png(data: bytes) -> PdfImage | None:
    width, height, bits, colour_type, is_interlaced = struct.unpack_from(">IIBBxxB", data, 16)
    if is_interlaced or not (channels := _PNG_CHANNELS.get(colour_type)):
        return None
    rows = b"".join(chunk[8:-4] for chunk in png.chunks(data) if chunk[4:8] == b"IDAT")
    layout = {"/Colors": channels, "/BitsPerComponent": bits, "/Columns": width}
    parameters = {"/Predictor": _PNG_PREDICTORS, **layout}
    return PdfImage(rows, Size(width, height), channels, bits, "/FlateDecode", parameters)
