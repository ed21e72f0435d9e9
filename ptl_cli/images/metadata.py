"""Replacing a file's metadata while its compressed picture stays byte for byte the same.

Each format keeps only the parts that are known to affect how the picture looks. Everything else
goes, since any of it may name a place, a person or a camera, or hold a thumbnail.
"""

import io
import re
import struct
from collections.abc import Callable, Iterator

from PIL import ExifTags, Image

from ptl_cli.images import png
from ptl_cli.images.picture import Credits

_EXIF_PREFIX = b"Exif\0\0"
_INCH = 2  # EXIF's resolution unit


def exif_block(
    credits: Credits | None, orientation: int = 1, dpi: tuple[float, float] | None = None
) -> bytes:
    """Return EXIF data that says only this much, or no bytes if there is nothing to say."""
    exif, tags = Image.Exif(), ExifTags.Base
    if orientation in range(2, 9):
        exif[tags.Orientation] = orientation
    if dpi:
        exif[tags.XResolution], exif[tags.YResolution] = dpi
        exif[tags.ResolutionUnit] = _INCH
    if credits and credits.date:
        exif[tags.DateTime] = credits.date
        exif[ExifTags.IFD.Exif] = {tags.DateTimeOriginal: credits.date}
    if credits and credits.copyright:
        exif[tags.Copyright] = credits.copyright.encode()
    return exif.tobytes().removeprefix(_EXIF_PREFIX) if len(exif) else b""


def with_only(exif: bytes, data: bytes, kind: str) -> bytes | None:
    """Return the file with `exif` as its only metadata, or None if that takes encoding it again.

    `kind` is Pillow's name for the format. TIFF pages are copied by `tiff.stored_page`.
    """
    try:
        return _REWRITERS[kind](data, exif) if kind in _REWRITERS else None
    except (ValueError, struct.error, IndexError):  # decoders forgive more than these parsers do
        return None


# A marker, as opposed to a stuffed zero, a restart inside a scan, or padding.
_JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_APP0, _APP1, _APP15, _COMMENT, _SCAN, _END = 0xE0, 0xE1, 0xEF, 0xFE, 0xDA, 0xD9
_JPEG_KEPT = (b"ICC_PROFILE\0", b"Adobe")
_JFIF_FIELDS = 12  # bytes, up to the thumbnail's size


def _jpeg(data: bytes, exif: bytes) -> bytes:
    """Whatever follows the end marker goes too: phones put previews and videos there."""
    header, body = [b"\xff\xd8"], []
    found = _JPEG_MARKER.search(data)
    while found and (marker := found[0][1]) != _END:
        end = found.end() + struct.unpack_from(">H", data, found.end())[0]
        content, following = data[found.end() + 2 : end], _JPEG_MARKER.search(data, end)
        if marker == _SCAN:
            body.append(data[found.start() : following.start() if following else None])
        elif marker == _APP0 and content.startswith(b"JFIF\0"):
            header.append(_jpeg_segment(_APP0, content[:_JFIF_FIELDS] + bytes(2)))
        elif not (_APP0 <= marker <= _APP15 or marker == _COMMENT) or content.startswith(
            _JPEG_KEPT
        ):
            body.append(data[found.start() : end])
        found = following
    if exif:
        header.append(_jpeg_segment(_APP1, _EXIF_PREFIX + exif))
    return b"".join([*header, *body, b"\xff\xd9"])


def _jpeg_segment(marker: int, content: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


_PNG_KEPT = b"IHDR PLTE IDAT IEND tRNS gAMA cHRM sRGB iCCP cICP sBIT bKGD pHYs acTL fcTL fdAT"


def _png(data: bytes, exif: bytes) -> bytes:
    kept = [chunk for chunk in png.chunks(data) if chunk[4:8] in _PNG_KEPT.split()]
    return png.with_chunks(b"".join([png.SIGNATURE, *kept]), [b"eXIf" + exif] if exif else [])


_WEBP_KEPT = (b"VP8X", b"VP8 ", b"VP8L", b"ALPH", b"ICCP", b"ANIM", b"ANMF")
_HAS_EXIF, _HAS_XMP, _HAS_ALPHA = 0x08, 0x04, 0x10  # flags in the VP8X chunk


def _webp(data: bytes, exif: bytes) -> bytes:
    chunks, place = [], 12
    while place < min(len(data), 8 + int.from_bytes(data[4:8], "little")):
        name, length = struct.unpack_from("<4sI", data, place)
        if name in _WEBP_KEPT:
            chunks.append((name, data[place + 8 : place + 8 + length]))
        place += 8 + length + length % 2
    if exif and chunks[0][0] != b"VP8X":  # only the extended layout can hold metadata
        chunks.insert(0, (b"VP8X", _webp_header(data)))
    if chunks[0][0] == b"VP8X":
        flags = chunks[0][1][0] & ~(_HAS_EXIF | _HAS_XMP) | (_HAS_EXIF if exif else 0)
        chunks[0] = b"VP8X", bytes([flags]) + chunks[0][1][1:]
    body = b"".join(
        struct.pack("<4sI", name, len(content)) + content + bytes(len(content) % 2)
        for name, content in [*chunks, *([(b"EXIF", exif)] if exif else [])]
    )
    return struct.pack("<4sI4s", b"RIFF", len(body) + 4, b"WEBP") + body


def _webp_header(data: bytes) -> bytes:
    with Image.open(io.BytesIO(data)) as image:
        sides = b"".join((side - 1).to_bytes(3, "little") for side in image.size)
        return struct.pack("<I", _HAS_ALPHA * image.has_transparency_data) + sides


def _boxes(data: bytes, start: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """Yield the type of each ISO base media box, and where its content starts and ends."""
    while start < end:
        length, name = struct.unpack_from(">I4s", data, start)
        content = start + 8
        if length == 1:
            (length,), content = struct.unpack_from(">Q", data, content), content + 8
        start = start + max(length, 8) if length else end
        yield name, content, start


_EMPTY_EXIF = b"II*\0\x08\0\0\0" + bytes(6)
_EMPTY_XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"/>'


def _heif(data: bytes, exif: bytes) -> bytes:
    """Overwrite the metadata items where they are, since the picture is found by its offsets."""
    top = {name: (start, end) for name, start, end in _boxes(data, 0, len(data))}
    if b"meta" not in top or not top.keys() <= {b"ftyp", b"meta", b"mdat"}:
        raise ValueError("it may hold a video, or metadata outside its items")
    start, end = top[b"meta"]
    inner = {name: (first, last) for name, first, last in _boxes(data, start + 4, end)}
    if not inner.keys() >= {b"iinf", b"iloc"}:
        raise ValueError("it lists no items")
    start, end = inner[b"iinf"]
    blanked, extents = bytearray(data), _heif_extents(data, inner)
    for _, entry, _ in _boxes(data, start + (8 if data[start] else 6), end):
        number, kind = struct.unpack_from(
            ">H2x4s" if data[entry] < 3 else ">I2x4s", data, entry + 4
        )
        if kind in (b"Exif", b"mime", b"uri "):
            ((first, length),) = extents[number]
            content = {b"Exif": bytes(4) + (exif or _EMPTY_EXIF), b"mime": _EMPTY_XMP}.get(
                kind, b""
            )
            if len(content) > length:
                raise ValueError("the new metadata does not fit")
            blanked[first : first + length] = content.ljust(length)
    return bytes(blanked)


def _heif_extents(
    data: bytes, boxes: dict[bytes, tuple[int, int]]
) -> dict[int, list[tuple[int, int]]]:
    """Return the offset and length of each item's parts, by ISO 14496-12, section 8.11.3."""
    reader = io.BytesIO(data[slice(*boxes[b"iloc"])])

    def number(size: int) -> int:
        return int.from_bytes(reader.read(size))

    version = number(4) >> 24
    (offset_size, length_size), (base_size, index_size) = (divmod(number(1), 16) for _ in range(2))
    id_size, extents = 4 if version == 2 else 2, {}
    for _ in range(min(number(id_size), 2**16)):
        item, is_inline = number(id_size), version and number(2) & 15
        number(2)  # the data reference, which is this file
        base = number(base_size) + (boxes.get(b"idat", (0, 0))[0] if is_inline else 0)
        parts = [
            (number(index_size if version else 0), number(offset_size), number(length_size))
            for _ in range(number(2))
        ]
        extents[item] = [(base + offset, length) for _, offset, length in parts]
    return extents


_REWRITERS: dict[str, Callable[[bytes, bytes], bytes]] = {
    "JPEG": _jpeg,
    "PNG": _png,
    "WEBP": _webp,
    "HEIF": _heif,
    "AVIF": _heif,
}
