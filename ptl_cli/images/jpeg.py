"""JPEG with Pillow's results in half its time. Only simplejpeg's decoder reports lost data."""

import io
import struct
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from ptl_cli.images.picture import Picture

QUALITY = 95
_JFIF = b"\xff\xd8\xff\xe0\x00\x10JFIF\x00"
_DENSITY, _AFTER_JFIF = 13, 20  # places in such a file
_DOTS_PER = {1: 1, 2: 2.54}  # inch, by the density's unit
_FRAMES, _TABLES, _SCAN = (0xFFC0, 0xFFC1, 0xFFC2), (0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE), 0xFFDA


class BareHeader(NamedTuple):
    pixels: int
    dpi: tuple[float, float] | None


def bare_header(data: bytes) -> BareHeader | None:
    """Of a colour JPEG with no metadata. Pillow's look at it costs a third of a small decoding."""
    place, pixels = _AFTER_JFIF, 0
    while data.startswith(_JFIF) and place + 10 <= len(data):
        marker, length, bits, height, width, channels = struct.unpack_from(">HHBHHB", data, place)
        if marker == _SCAN and pixels:
            unit, across, down = struct.unpack_from(">BHH", data, _DENSITY)
            scale = _DOTS_PER.get(unit, 0) if min(across, down) > 1 else 0
            return BareHeader(
                pixels, (float(across * scale), float(down * scale)) if scale else None
            )
        if marker in _FRAMES and (bits, channels) == (8, 3):
            pixels = height * width
        elif marker not in _TABLES:
            break
        place += 2 + length
    return None


def decode(data: bytes, is_grey: bool = False) -> np.ndarray:
    try:
        return simplejpeg.decode_jpeg(data, "GRAY" if is_grey else "RGB")
    except ValueError as complaint:
        if "premature end of data" in str(complaint):  # where other decoders go on in grey
            raise
    # It also objects to what is harmless, such as stray bytes or a rare subsampling.
    return np.asarray(Image.open(io.BytesIO(data)))


def encode(page: Picture, quality: int | None = None) -> bytes:
    """Without its profile."""
    pixels = page.pixels
    in_order = pixels if pixels.shape[2] == 1 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    is_done, data = cv2.imencode(".jpg", in_order, (cv2.IMWRITE_JPEG_QUALITY, quality or QUALITY))
    if not is_done:
        raise ValueError("its sides may be at most 65,500 px")
    if page.dpi and max(page.dpi) < 2**16:
        struct.pack_into(">BHH", data.data, _DENSITY, 1, *map(round, page.dpi))
    return data.tobytes()
