"""Putting a TIFF together from pages that are already compressed, one page at a time.

No library copies a page from one TIFF to another without decoding it, which is what keeps a fax or
a JPEG-compressed scan exactly as it was.
"""

import io
import struct
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from ptl_cli.errors import InputError
from ptl_cli.images.picture import Credits

_ASCII, _SHORT, _LONG, _RATIONAL = 2, 3, 4, 5  # types of a tag
_WORD_BYTES = {3: 2, 8: 2, 4: 4, 5: 4, 9: 4, 10: 4, 11: 4, 12: 8}  # of those with a byte order
_OLD_JPEG, _LAST_CLASSIC_TYPE, _MOST_BYTES = 6, 12, 2**32 - 1
_LERC_PARAMETERS = 50674
_CREDITS = Tag.DateTime, Tag.Copyright
_HOW_IT_LOOKS = {
    *(Tag.ImageWidth, Tag.ImageLength, Tag.BitsPerSample, Tag.SamplesPerPixel, Tag.SampleFormat),
    *(Tag.Compression, Tag.Predictor, Tag.FillOrder, Tag.T4Options, Tag.T6Options, Tag.JPEGTables),
    *(Tag.RowsPerStrip, Tag.TileWidth, Tag.TileLength, Tag.PlanarConfiguration, _LERC_PARAMETERS),
    *(Tag.PhotometricInterpretation, Tag.ColorMap, Tag.ExtraSamples, Tag.InterColorProfile),
    *(Tag.YCbCrCoefficients, Tag.YCbCrSubSampling, Tag.YCbCrPositioning, Tag.ReferenceBlackWhite),
    *(Tag.Orientation, Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit, Tag.InkSet),
}


class Field(NamedTuple):
    kind: int
    values: int  # how many
    data: bytes  # little-endian


class TiffPage(NamedTuple):
    fields: dict[int, Field]
    segments: list[bytes]  # its strips or tiles

    def with_credits(self, credits: Credits | None) -> "TiffPage":
        texts = zip(_CREDITS, credits or (), strict=False)
        stated = {tag: text.encode() + b"\0" for tag, text in texts if text}
        added = {int(tag): Field(_ASCII, len(data), data) for tag, data in stated.items()}
        return self._replace(fields=self.fields | added)


def stored_page(
    source: Path | bytes, index: int = 0, keeps_credits: bool = False
) -> TiffPage | None:
    """Take a page out of a TIFF, without its metadata. Return None if it cannot be moved."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(source) if isinstance(source, bytes) else source) as file:
        page, handle, is_swapped = file.pages[index], file.filehandle, file.byteorder == ">"
        kept = _HOW_IT_LOOKS.union(_CREDITS if keeps_credits else ())
        tags = [tag for tag in page.tags if tag.code in kept]
        if (
            page.compression == _OLD_JPEG
            or (is_swapped and np.max(page.bitspersample) > 8)
            or any(tag.dtype > _LAST_CLASSIC_TYPE for tag in tags)
        ):
            return None

        def read(offset: int, length: int) -> bytes:
            handle.seek(offset)
            return bytes(handle.read(length))

        fields = {}
        for tag in tags:
            word = _WORD_BYTES.get(tag.dtype, 1) if is_swapped else 1
            words = np.frombuffer(read(tag.valueoffset, tag.valuebytecount), f"u{word}")
            fields[tag.code] = Field(int(tag.dtype), tag.count, words.byteswap().tobytes())
        return TiffPage(fields, list(map(read, page.dataoffsets, page.databytecounts)))


def group_4(pixels: np.ndarray) -> bytes:
    """Compress (H, W, 1) black and white pixels as a fax does, which TIFF and PDF both hold."""
    height, width = pixels.shape[:2]
    ink = Image.frombytes("1", (width, height), np.packbits(pixels[..., 0] < 128, axis=1).tobytes())
    ink.save(buffer := io.BytesIO(), "TIFF", compression="group4", strip_size=width * height)
    page = stored_page(buffer.getvalue())
    assert page is not None
    return page.segments[0]


def bilevel_page(pixels: np.ndarray, dpi: tuple[float, float] | None) -> TiffPage:
    height, width = pixels.shape[:2]
    sides = {Tag.ImageWidth: width, Tag.ImageLength: height, Tag.RowsPerStrip: height}
    fields: dict[int, Field] = {tag: _longs([value]) for tag, value in sides.items()}
    white_is_zero, fax, unit = 0, 4, 2 if dpi else 1
    for tag, value in [
        (Tag.BitsPerSample, 1),
        (Tag.Compression, fax),
        (Tag.PhotometricInterpretation, white_is_zero),
        (Tag.ResolutionUnit, unit),
    ]:
        fields[tag] = Field(_SHORT, 1, struct.pack("<H", value))
    for tag, dots in zip((Tag.XResolution, Tag.YResolution), dpi or (1, 1), strict=True):
        fields[tag] = Field(_RATIONAL, 1, struct.pack("<II", round(dots * 1000), 1000))
    return TiffPage(fields, [group_4(pixels)])


def joined(pages: Iterable[TiffPage]) -> Iterator[bytes]:
    """Yield the bytes of a file that holds these pages."""
    yield b"II*\0\x08\0\0\0"
    start = 8
    for page, following in pairwise(chain(pages, [None])):
        assert page is not None
        block = _page_block(page, start, is_last=following is None)
        start += len(block)
        yield block


def _page_block(page: TiffPage, start: int, is_last: bool) -> bytes:
    """Lay out the directory, then the values that do not fit in it, then the pixels."""
    is_tiled, lengths = Tag.TileWidth in page.fields, list(map(len, page.segments))
    offsets_tag = Tag.TileOffsets if is_tiled else Tag.StripOffsets
    counts_tag = Tag.TileByteCounts if is_tiled else Tag.StripByteCounts
    fields = page.fields | {offsets_tag: _longs(lengths), counts_tag: _longs(lengths)}
    values_at = start + 2 + 12 * len(fields) + 4
    pixels_at = values_at + sum(len(_even(f.data)) for f in fields.values() if len(f.data) > 4)
    pixels = _even(b"".join(page.segments))
    if (end := pixels_at + len(pixels)) > _MOST_BYTES:
        raise InputError("a TIFF holds at most 4 GB; write a .pdf, or fewer pages")
    fields[offsets_tag] = _longs(list(accumulate(lengths[:-1], initial=pixels_at)))
    directory, values = struct.pack("<H", len(fields)), b""
    for tag, (kind, count, data) in sorted(fields.items()):
        if len(data) > 4:
            data, values = struct.pack("<I", values_at + len(values)), values + _even(data)
        directory += struct.pack("<HHI4s", tag, kind, count, data)
    return b"".join([directory, struct.pack("<I", 0 if is_last else end), values, pixels])


def _longs(values: list[int]) -> Field:
    return Field(_LONG, len(values), np.array(values, "<u4").tobytes())


def _even(data: bytes) -> bytes:
    return data + bytes(len(data) % 2)
