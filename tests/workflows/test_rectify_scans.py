"""`ptl rectify` on scanned images: what stays as it was, and what a folder resumes with."""

import json
from pathlib import Path

import cv2
import numpy as np
import pikepdf
import pytest
import tifffile
from paper_pages import crooked, degrees_of, likeness, typed
from PIL import ExifTags, Image

from ptl_cli.images.read import read_pages

PAGE = typed()
Tag = ExifTags.Base
DATE, NOTICE = "2020:02:03 04:05:06", "The Archive"


def private_exif(orientation=1):
    exif = Image.Exif()
    exif.update({Tag.Orientation: orientation, Tag.Make: "Private", Tag.DateTime: DATE})
    exif[Tag.Copyright] = NOTICE
    return exif


def segments(name):
    with tifffile.TiffFile(name) as file:
        data = Path(name).read_bytes()
        return [
            [data[at : at + n] for at, n in zip(page.dataoffsets, page.databytecounts, strict=True)]
            for page in file.pages
        ]


def test_a_straight_jpeg_is_not_encoded_again(ptl):
    Image.fromarray(np.rot90(PAGE)).save("in.jpg", exif=private_exif(6), quality=60, dpi=(90, 90))
    (result,) = ptl("rectify", "in.jpg", "-o", "out.jpg", "--json").json["results"]
    before, after = (Path(name).read_bytes() for name in ("in.jpg", "out.jpg"))
    assert result["status"] == "unchanged"
    assert after.endswith(before[before.index(b"\xff\xdb") :])
    assert b"Private" not in after
    assert DATE.encode() not in after
    assert Image.open("out.jpg").getexif()[Tag.Orientation] == 6
    assert Image.open("out.jpg").info["dpi"] == (90, 90)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif", "heic", "pdf"])
def test_the_date_and_the_copyright_stay_if_asked(ptl, suffix):
    Image.fromarray(PAGE[:64, :64]).save("in.jpg", exif=private_exif())
    flags = "--corners", "1,1,60,2,61,60,2,61", "-o"
    ptl("rectify", "in.jpg", *flags, f"bare.{suffix}")
    ptl("rectify", "in.jpg", "--keep-metadata", *flags, f"kept.{suffix}")
    assert NOTICE.encode() not in Path(f"bare.{suffix}").read_bytes()
    assert b"Private" not in Path(f"kept.{suffix}").read_bytes()
    if suffix == "pdf":
        record = pikepdf.open("kept.pdf").open_metadata()
        assert (record["dc:rights"], record["xmp:CreateDate"]) == (NOTICE, "2020-02-03T04:05:06")
    else:
        exif = Image.open(f"kept.{suffix}").getexif()
        assert (exif[Tag.DateTime], exif[Tag.Copyright]) == (DATE, NOTICE)


def test_a_fax_is_turned_on_paper_and_stays_a_fax(ptl):
    def faxed(degrees):
        squashed = cv2.resize(
            crooked(typed(960, 1200), degrees), None, fx=1, fy=0.5, interpolation=cv2.INTER_AREA
        )
        return Image.fromarray(squashed > 160)

    options = {"dpi": (200, 100), "compression": "group3", "description": "Private"}
    faxed(3).save("in.tif", save_all=True, append_images=[faxed(0)], **options)
    first, second = ptl("rectify", "in.tif", "-o", "out.tif", "--json").json["results"]
    on_paper = np.array(first["matrix"]) @ np.diag([1, 0.5, 1])
    assert degrees_of(on_paper) == pytest.approx(3, abs=0.05)
    assert on_paper[:2, :2] @ on_paper[:2, :2].T == pytest.approx(np.eye(2), abs=1e-3)
    result = Image.open("out.tif")
    assert (result.mode, result.info["dpi"]) == ("1", (200, 200))
    assert np.asarray(result).mean() > 0.8
    assert second["status"] == "unchanged"
    assert segments("out.tif")[1] == segments("in.tif")[1]
    assert read_pages(Path("out.tif"))[1].dpi == (200, 100)
    assert b"Private" not in Path("out.tif").read_bytes()


def test_only_one_page_of_a_tiff_is_touched(ptl):
    first, *others = (Image.fromarray(PAGE[top : top + 96, 50:200]) for top in (40, 140, 240))
    first.save("in.tif", save_all=True, append_images=others, compression="jpeg")
    flags = "--only-page", 2, "--corners", "149.5,95.5,-.5,95.5,-.5,-.5,149.5,-.5"
    assert ptl("rectify", "in.tif", *flags, "-o", "out.tif").status == 0
    assert segments("out.tif")[::2] == segments("in.tif")[::2]
    assert likeness(tifffile.imread("out.tif", key=1), np.rot90(others[0], 2)) > 0.99


@pytest.mark.parametrize("suffix", ["png", "tif", "pdf"])
def test_black_white_is_stored_with_one_bit(ptl, suffix):
    Image.fromarray(PAGE // 2 + 40).save("in.png")
    flags = "--corners", "0,0,639,0,639,859,0,859", "--clean", "black-white"
    ptl("rectify", "in.png", *flags, "-o", f"out.{suffix}")
    assert likeness(read_pages(Path(f"out.{suffix}"))[0].pixels[..., 0], PAGE) > 0.8
    if suffix == "pdf":
        assert b"/CCITTFaxDecode" in Path("out.pdf").read_bytes()
    else:
        assert Image.open(f"out.{suffix}").mode == "1"


def test_a_folder_resumes_only_with_its_own_finish(ptl, refused):
    Path("in").mkdir()
    Image.fromarray(PAGE[:64, :64]).save("in/a.png")
    command = "rectify", "in", "--corners", "1,1,60,2,61,60,2,61", "-o", "out"
    ptl(*command, "--paper", "a4")
    assert json.loads(Path("out/results.json").read_text())["recipe"]["paper"] == "a4"
    refused(*command, "--resume", cause="another paper")
    assert "after 1 of 1" in ptl(*command, "--paper", "a4", "--resume").stderr


def test_a_folder_from_before_pages_were_turned_resumes_without_turning(ptl, refused):
    Path("in").mkdir()
    sideways = Image.fromarray(np.rot90(PAGE) > 127)
    sideways.save("in/a.png")
    ptl("rectify", "in", "-o", "old", "--rotate", "none")
    assert "rotate" not in json.loads(Path("old/results.json").read_text())["recipe"]
    Path("old/.ptl-journal").unlink()
    sideways.save("in/b.png")
    assert "after 1 of 2" in ptl("rectify", "in", "-o", "old", "--resume").stderr
    refused("rectify", "in", "-o", "old", "--resume", "--rotate", "auto", cause="another rotate")
    ptl("rectify", "in", "-o", "new")
    assert (Image.open("old/b.png").size, Image.open("new/b.png").size) == ((860, 640), (640, 860))
