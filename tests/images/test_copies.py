"""Copying a picture's compressed data without its metadata."""

import io
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from ptl_cli.images import metadata, tiff
from ptl_cli.images.read import read_pages

PIXELS = np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def assert_same(copy, original):
    (after,), (before,) = read_pages(Path(copy)), read_pages(Path(original))
    assert np.array_equal(after.pixels, before.pixels)
    assert (after.profile, after.dpi) == (before.profile, before.dpi)
    assert b"Private" in Path(original).read_bytes()
    assert b"Private" not in Path(copy).read_bytes()


@pytest.mark.parametrize("kind", ["JPEG", "MPO", "PNG", "WEBP", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_only_the_orientation_is_left(kind, orientation):
    pillow_heif.register_heif_opener()
    image, exif, text = Image.fromarray(PIXELS), Image.Exif(), PngImagePlugin.PngInfo()
    exif[ExifTags.Base.Orientation] = orientation
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: "Private place"}
    text.add_text("Author", "Private")
    xmp = b'<x:xmpmeta xmlns:x="adobe:ns:meta/">Private</x:xmpmeta>'
    options = {"exif": exif.tobytes(), "xmp": xmp, "comment": "Private", "pnginfo": text}
    if kind == "MPO":  # whose second picture has metadata too
        options |= {"save_all": True, "append_images": [image]}
    image.save("in", kind, icc_profile=PROFILE, progressive=True, dpi=(90, 90), **options)
    stored = read_pages(Path("in"))[0].stored
    block = metadata.exif_block(None, stored.orientation)
    Path("out").write_bytes(metadata.with_only(block, Path("in").read_bytes(), stored.format))
    assert_same("out", "in")


@pytest.mark.parametrize(
    "options",
    [
        {"byteorder": ">", "compression": "lzw", "predictor": True, "rowsperstrip": 5},
        {"bigtiff": True, "tile": (16, 16), "compression": "jpeg"},
        {"compression": "webp"},
        {"compression": "jpeg2000"},
    ],
    ids=str,
)
def test_a_tiffs_page_moves_to_another_file(options):
    turn = [(ExifTags.Base.Orientation, "H", 1, 6)]
    tags = {"description": "Private", "resolution": (200, 100), "iccprofile": PROFILE}
    tifffile.imwrite("in.tif", PIXELS, extratags=turn, **tags, **options)
    Path("out.tif").write_bytes(b"".join(tiff.joined([tiff.stored_page(Path("in.tif"))])))
    assert_same("out.tif", "in.tif")
    (page,) = read_pages(Path("in.tif"))
    assert (page.pixels.shape, page.dpi) == ((48, 32, 3), (100, 200))


def test_deep_samples_in_the_other_byte_order_cannot_be_moved():
    tifffile.imwrite(file := io.BytesIO(), np.uint16(PIXELS), byteorder=">")
    assert tiff.stored_page(file.getvalue()) is None
