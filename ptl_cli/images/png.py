"""PNG through OpenCV, which is three times as fast as Pillow, and writes 16-bit colour too."""

import struct
import zlib
from collections.abc import Iterator

import cv2

from ptl_cli.images.picture import Picture

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = 33  # bytes
_ORDERS = {1: [0], 2: [0, 0, 0, 1], 4: [2, 1, 0, 3]}  # grey with alpha becomes colour
_METRES_IN_AN_INCH = 0.0254


def encode(page: Picture) -> bytes:
    channels = page.pixels.shape[2]
    in_order = (
        cv2.cvtColor(page.pixels, cv2.COLOR_RGB2BGR)
        if channels == 3
        else page.pixels[..., _ORDERS[channels]]
    )
    is_done, data = cv2.imencode(".png", in_order)
    if not is_done:
        raise ValueError("its sides are too long")
    extras = []
    if page.profile and channels != 2:  # a grey profile is not allowed in colour
        extras.append(b"iCCP" + b"ICC Profile\0\0" + zlib.compress(page.profile))
    if page.dpi:
        across, down = (round(one / _METRES_IN_AN_INCH) for one in page.dpi)
        extras.append(b"pHYs" + struct.pack(">IIB", across, down, 1))
    return with_gamma(with_chunks(data.tobytes(), extras), page.gamma)


def with_gamma(data: bytes, gamma: float | None) -> bytes:
    return with_chunks(data, [b"gAMA" + struct.pack(">I", round(gamma * 1e5))] if gamma else [])


def with_chunks(data: bytes, extras: list[bytes]) -> bytes:
    """Each is its four-letter type and its content."""
    framed = (
        struct.pack(">I", len(one) - 4) + one + struct.pack(">I", zlib.crc32(one)) for one in extras
    )
    return b"".join([data[:_HEADER], *framed, data[_HEADER:]]) if extras else data


def chunks(data: bytes) -> Iterator[bytes]:
    """Yield each chunk of a file whole: its length, type, content and checksum."""
    place = len(SIGNATURE)
    while place < len(data):
        chunk = data[place : place + 12 + int.from_bytes(data[place : place + 4])]
        yield chunk
        place = len(data) if chunk[4:8] == b"IEND" else place + len(chunk)
