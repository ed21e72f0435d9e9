"""The reader and the writer, on files as people save them."""

import io
import struct
import sys
import zlib
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps

from ptl_cli.errors import InputError
from ptl_cli.images.picture import Picture
from ptl_cli.images.read import read_pages
from ptl_cli.images.write import write_pages
from ptl_cli.networks.preprocessing import Preprocessing

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
QUARTERS = (
    np.uint8([[[250, 0, 0], [0, 250, 0]], [[0, 0, 250], [250, 250, 0]]]).repeat(16, 0).repeat(24, 1)
)
pillow_heif.register_heif_opener()


def read(name):
    (page,) = read_pages(Path(name))
    return page


def exif_with(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif[ExifTags.Base.Make] = "SecretCam"
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "SecretPlace"
    return exif


def upright(pixels, orientation):
    image = Image.fromarray(pixels)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return np.asarray(ImageOps.exif_transpose(image))


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def assert_same_picture(pixels, expected):
    assert pixels.shape == expected.shape
    assert np.abs(pixels.astype(int) - expected).mean() < 8


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif", "heic"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_turned_upright_once_and_no_exif_is_written(orientation, suffix):
    Image.fromarray(QUARTERS).save(f"in.{suffix}", exif=exif_with(orientation).tobytes())
    page = read(f"in.{suffix}")
    assert_same_picture(page.pixels, upright(QUARTERS, orientation))
    write_pages(Path(f"out.{suffix}"), [page])
    assert_same_picture(
        np.asarray(ImageOps.exif_transpose(Image.open(f"out.{suffix}"))), page.pixels
    )
    assert b"Secret" not in Path(f"out.{suffix}").read_bytes()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_16_bit_colour_is_turned_too(orientation):
    deep = QUARTERS * np.uint16(257)
    tifffile.imwrite("in.tif", deep, extratags=[(274, "H", 1, orientation, True)])
    png = cv2.imencode(".png", deep[..., ::-1])[1].tobytes()
    exif = png_chunk(b"eXIf", exif_with(orientation).tobytes().removeprefix(b"Exif\0\0"))
    Path("in.png").write_bytes(png[:33] + exif + png[33:])
    for name in ("in.tif", "in.png"):
        assert np.array_equal(read(name).pixels, upright(QUARTERS, orientation) * np.uint16(257))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("suffix", "dtype"),
    [
        ("png", np.uint8),
        ("png", np.uint16),
        ("tif", np.uint8),
        ("tif", np.uint16),
        ("tif", np.float32),
    ],
)
def test_lossless_formats_keep_every_sample_and_the_profile(suffix, dtype, channels, rng):
    pixels = (
        rng.random((5, 7, channels)) * {np.uint8: 255, np.uint16: 65535}.get(dtype, 1)
    ).astype(dtype)
    profile = SRGB if channels > 2 else None
    write_pages(Path(f"out.{suffix}"), [Picture(pixels, profile)])
    page = read(f"out.{suffix}")
    if (suffix, dtype, channels) == ("png", np.uint16, 2):  # which is written as colour
        pixels = pixels[..., [0, 0, 0, 1]]
    assert page.pixels.dtype == dtype
    assert np.array_equal(page.pixels, pixels)
    assert page.profile == profile


@pytest.mark.parametrize(
    "layout",
    [
        {"planarconfig": "separate"},
        {"byteorder": ">"},
        {"tile": (16, 16)},
        {"compression": "lzw", "predictor": True},
    ],
)
def test_16_bit_tiff_in_any_layout(layout, rng):
    pixels = rng.integers(0, 65536, (20, 30, 3), np.uint16)
    stored = np.moveaxis(pixels, 2, 0) if "planarconfig" in layout else pixels
    tifffile.imwrite("in.tif", stored, photometric="rgb", **layout)
    assert np.array_equal(read("in.tif").pixels, pixels)


@pytest.mark.parametrize(
    ("dtype", "white"), [(np.uint16, 65535), (np.float32, 1), (np.float32, 255), (np.float64, 4000)]
)
def test_deep_values_are_scaled_and_never_clipped(dtype, white):
    ramp = np.linspace(0, 1, 64).reshape(1, 64).repeat(8, 0)
    tifffile.imwrite("in.tif", (ramp * white).astype(dtype))
    np.testing.assert_allclose(read("in.tif").shown()[..., 0], ramp, atol=1e-4)
    write_pages(Path("out.jpg"), [read("in.tif")])
    np.testing.assert_allclose(np.asarray(Image.open("out.jpg")), ramp * 255, atol=3)


def test_16_bit_ppm(rng):
    pixels = rng.integers(0, 65536, (4, 5, 3), np.uint16)
    cv2.imwrite("in.ppm", pixels[..., ::-1])
    write_pages(Path("out.ppm"), [read("in.ppm")])
    assert np.array_equal(read("out.ppm").pixels, pixels)


def test_8_bit_values_in_a_16_bit_file_are_scaled_by_depth():
    cv2.imwrite("in.png", np.full((2, 2), 255, np.uint16))
    np.testing.assert_allclose(read("in.png").shown(), 255 / 65535)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("P", "png"), ("P", "gif"), ("CMYK", "jpg"), ("CMYK", "tif"), ("YCbCr", "tif")],
)
def test_other_colour_modes_become_rgb(mode, suffix):
    image = Image.fromarray(QUARTERS)
    (image.quantize() if mode == "P" else image.convert(mode)).save(f"in.{suffix}")
    assert_same_picture(read(f"in.{suffix}").pixels, QUARTERS)


def test_one_bit_and_white_is_zero():
    Image.fromarray(np.eye(8, dtype=bool)).save("in.png")
    assert np.array_equal(read("in.png").pixels[..., 0], np.eye(8) * 255)
    for dtype in (np.uint8, np.uint16):
        tifffile.imwrite(
            "in.tif", np.eye(8, dtype=dtype) * np.iinfo(dtype).max, photometric="miniswhite"
        )
        assert np.array_equal(read("in.tif").shown()[..., 0], 1 - np.eye(8))


def test_a_transparent_palette_entry_becomes_alpha():
    image = Image.fromarray(QUARTERS).quantize()
    image.save("in.png", transparency=image.getpixel((0, 0)))
    assert read("in.png").pixels[[0, -1], 0, 3].tolist() == [0, 255]


@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_held_only_in_alpha_is_not_blank(ink):
    pixels = np.full((8, 8, 4), ink, np.uint8)
    pixels[..., 3] = np.eye(8) * 255
    assert np.ptp(Picture(pixels).shown()) == 1
    write_pages(Path("out.bmp"), [Picture(pixels)])
    assert np.ptp(read("out.bmp").pixels) == 255


def test_a_profile_changes_what_is_shown_but_not_the_samples():
    swapped = SRGB.replace(b"rXYZ", b"????").replace(b"gXYZ", b"rXYZ").replace(b"????", b"gXYZ")
    Image.fromarray(QUARTERS).save("in.png", icc_profile=swapped)
    assert np.array_equal(read("in.png").pixels, QUARTERS)
    assert_same_picture(read("in.png").shown() * 255, QUARTERS[..., [1, 0, 2]])


@pytest.mark.parametrize("suffix", ["tif", "gif", "webp", "png", "heic"])
def test_every_page_is_read_and_written(suffix):
    frames = [np.roll(QUARTERS, 16 * turn, 0)[:, :: 1 if turn < 2 else -1] for turn in range(3)]
    first, *others = map(Image.fromarray, frames)
    first.save(f"in.{suffix}", save_all=True, append_images=others, duration=[40, 80, 120])
    write_pages(Path(f"out.{suffix}"), read_pages(Path(f"in.{suffix}")))
    pages = read_pages(Path(f"out.{suffix}"))
    for page, frame in zip(pages, frames, strict=True):
        assert_same_picture(page.pixels[..., :3], frame)
    if suffix not in ("tif", "heic"):
        assert [page.duration for page in pages] == [40, 80, 120]


def test_pages_do_not_go_into_a_format_without_them():
    with pytest.raises(InputError, match="cannot hold these 2 pages"):
        write_pages(Path("out.jpg"), [Picture(QUARTERS)] * 2)


def test_a_phone_photos_attachment_is_no_page():
    photo = Image.fromarray(QUARTERS)
    photo.save("in.jpg", "MPO", save_all=True, append_images=[photo.reduce(2)])
    assert_same_picture(read("in.jpg").pixels, QUARTERS)


def test_pdf_pages_keep_their_paper_size():
    photo = Image.fromarray(QUARTERS)
    photo.save("in.pdf", save_all=True, append_images=[photo], dpi=(100, 100))
    write_pages(Path("out.pdf"), read_pages(Path("in.pdf")))
    pages = read_pages(Path("out.pdf"))
    assert len(pages) == 2
    np.testing.assert_allclose(pages[1].pixels.shape[:2], (64, 96), atol=2)


@pytest.mark.parametrize(("suffix", "module"), [("heic", "pillow_heif"), ("pdf", "pypdfium2")])
def test_a_missing_extra_gives_the_install_command(suffix, module, monkeypatch):
    Image.fromarray(QUARTERS).save(f"in.{suffix}")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"pip install {module.replace('_', '-')}"):
        read(f"in.{suffix}")


def test_the_content_decides_the_format():
    Image.fromarray(QUARTERS).save("in.jpg", "PNG")
    assert np.array_equal(read("in.jpg").pixels, QUARTERS)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "PDF"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.6])
def test_a_file_cut_short_is_named(kind, kept, rng):
    buffer = io.BytesIO()
    Image.fromarray(rng.integers(0, 256, (64, 64, 3), np.uint8)).save(buffer, kind)
    Path("cut.img").write_bytes(buffer.getvalue()[: int(buffer.tell() * kept)])
    with pytest.raises(InputError, match=r"cut\.img: "):
        read("cut.img")


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_jpeg_may_have_stray_bytes_but_not_lack_any(mode, rng):
    Image.fromarray(rng.integers(0, 256, (64, 64, 3), np.uint8)).convert(mode).save("a.jpg")
    body, end = Path("a.jpg").read_bytes()[:-2], b"\xff\xd9"
    Path("stray.jpg").write_bytes(body + b"stray" * 20 + end)
    Path("padded.jpg").write_bytes(body + bytes(100))
    for name in ("a.jpg", "stray.jpg", "padded.jpg"):
        assert np.array_equal(read(name).pixels, np.atleast_3d(Image.open("a.jpg")))
    Path("cut.jpg").write_bytes(body[: len(body) // 2] + end)
    with pytest.raises(InputError, match="cut short"):
        read("cut.jpg")


def test_signed_bytes_keep_their_order():
    tifffile.imwrite("a.tif", np.int8([[-100, 0, 100]]))
    np.testing.assert_allclose(read("a.tif").shown().ravel(), [0, 0.5, 1])


def test_a_tiff_cut_between_its_pages_is_named():
    write_pages(Path("whole.tif"), [Picture(QUARTERS)] * 2)
    with tifffile.TiffFile("whole.tif") as file:
        Path("cut.tif").write_bytes(Path("whole.tif").read_bytes()[: file.pages[1].offset])
    with pytest.raises(InputError, match="pages are missing"):
        read("cut.tif")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("side", [16_000, 60_000])
def test_too_many_pixels_are_refused_before_decoding(side):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    Path("huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", b""))
    with pytest.raises(InputError, match="250 megapixels"):
        read("huge.png")


def rewritten(source, target):
    write_pages(Path(target), read_pages(Path(source)))
    return Image.open(target)


@pytest.mark.parametrize(
    "options", [{}, {"dpi": (300, 150)}, {"progressive": True, "comment": "a"}]
)
@pytest.mark.parametrize("shape", [(9, 14, 3), (1, 1, 3), (33, 1)])
def test_a_bare_jpeg_is_read_and_written_as_pillow_would(rng, options, shape):
    Image.fromarray(rng.integers(0, 256, shape, np.uint8)).save("a.jpg", **options)
    assert np.array_equal(read("a.jpg").pixels, np.atleast_3d(Image.open("a.jpg")))
    Image.open("a.jpg").copy().save("pillow.jpg", quality=95)
    assert np.array_equal(rewritten("a.jpg", "b.jpg"), Image.open("pillow.jpg"))
    assert Image.open("b.jpg").info.get("dpi") == options.get("dpi")


def test_what_changes_how_a_file_is_seen_is_passed_on(rng):
    pixels = rng.integers(0, 256, (8, 8, 3), np.uint8)
    Image.fromarray(pixels).save("a.webp", lossless=True)
    assert np.array_equal(rewritten("a.webp", "b.webp"), pixels)
    write_pages(Path("a.png"), [Picture(pixels * np.uint16(257), dpi=(254, 127), gamma=0.7)])
    info = rewritten("a.png", "b.png").info
    assert (info["gamma"], info["dpi"]) == (0.7, (254, 127))
    write_pages(Path("soft.gif"), [Picture(np.full((8, 8, 2), (0, 100), np.uint8))])
    assert Image.open("soft.gif").convert("RGBA").getpixel((0, 0)) == (155, 155, 155, 255)


def test_deep_files_that_pillow_misreads():
    colour = np.full((8, 8, 3), (65535, 300, 40000), np.uint16)
    Path("a.jp2").write_bytes(imagecodecs.jpeg2k_encode(colour, 0))
    bands = np.dstack([colour, np.ones((8, 8), np.uint16)])
    tifffile.imwrite("a.tif", bands, photometric="rgb", extrasamples=["unspecified"])
    for name in ("a.jp2", "a.tif"):
        assert np.array_equal(read_pages(Path(name))[0].pixels, colour)


def test_equal_pages_are_not_merged_into_one_frame():
    with pytest.raises(InputError, match="2 pages"):
        write_pages(Path("a.png"), [Picture(np.zeros((4, 4, 1), np.uint8))] * 2)


@pytest.mark.parametrize("trained_on", ["uint8", "uint16"])
def test_a_model_sees_8_bit_values_alike_in_any_file(rng, trained_on):
    pixels, fit = (
        rng.integers(0, 256, (28, 28, 1), np.uint8),
        Preprocessing(28, 28, 1, trained_on, 255),
    )
    for stored in (pixels, pixels.astype(np.uint16), pixels * np.uint16(257)):
        np.testing.assert_allclose(fit.prepared(Picture(stored)), pixels / 255, atol=1e-6)
