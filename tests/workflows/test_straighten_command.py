"""`ptl rectify` with no reference, through the command."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from conftest import SAMPLES
from page_photos import PAGE, SIZE, seen
from PIL import ExifTags, Image

from scenes import patterns


def pixels(name):
    return np.asarray(Image.open(name)).astype(int)


def test_the_sample_comes_out_as_the_page(ptl):
    outcome = ptl("rectify", SAMPLES / "img.png", "--report", "report.png")
    assert outcome.status == 0
    assert "Wrote img-rectified.png\nStraightened by the page's outline" in outcome.stdout
    result = Image.open("img-rectified.png").convert("L")
    assert result.width / result.height == pytest.approx(594 / 840, rel=0.005)
    page = Image.fromarray(PAGE).convert("L").resize(result.size)
    assert np.corrcoef(np.ravel(result), np.ravel(page))[0, 1] > 0.9
    assert (pixels("report.png") == (0xE6, 0x19, 0x4B)).all(axis=2).sum() > 200  # the outline


@pytest.mark.parametrize(
    "flags", [[], ["--seed", 1], ["--seed", 2, "--fill", "navy"], ["--seed", 3, "--strength", 0.05]]
)
def test_distort_then_rectify_gives_the_page_back(ptl, flags):
    warp = ptl("distort", SAMPLES / "page.png", "-o", "bent.png", "--json", *flags).json["matrix"]
    (result,) = ptl("rectify", "bent.png", "--json").json["results"]
    both = np.array(result["matrix"]) @ warp
    corners = both @ [[0, 593, 593, 0], [0, 0, 839, 839], [1, 1, 1, 1]]
    assert np.abs(corners[:2] / corners[2] - [[0, 593, 593, 0], [0, 0, 839, 839]]).max() < 1
    undone = cv2.warpPerspective(np.uint8(pixels("bent.png")), np.linalg.inv(warp), (594, 840))
    assert np.abs(pixels(result["output"]) - undone).mean() < 1


def test_a_scan_keeps_its_pixels_and_its_print_size(ptl):
    Image.fromarray(PAGE).save("scan.png", dpi=(150, 150))
    outcome = ptl("rectify", "scan.png")
    assert (outcome.status, "unchanged" in outcome.stdout) == (0, True)
    assert np.array_equal(pixels("scan-rectified.png"), PAGE)
    assert Image.open("scan-rectified.png").info["dpi"] == pytest.approx((150, 150), abs=0.1)


def test_a_phone_photo_is_turned_upright_and_its_focal_length_used(ptl):
    photo, corners = seen(turn=(-0.7, 0, 0), place=(0, 0, 3200), focal=2100)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 80
    Image.fromarray(np.rot90(photo)).save("phone.jpg", exif=exif, quality=95)
    (result,) = ptl("rectify", "phone.jpg", "--json").json["results"]
    assert np.abs(result["corners"] - corners).max() < 1
    assert np.divide(*result["size"]) == pytest.approx(594 / 840, rel=0.015)
    assert not Image.open(result["output"]).getexif()


def test_a_folder_of_everything_and_its_resumption(ptl, rng):
    Path("in").mkdir()
    shutil.copy(SAMPLES / "img.png", "in/a.png")
    shutil.copy(SAMPLES / "page.png", "in/b.png")
    Image.fromarray(patterns.warped(rng, patterns.grid(rng), SIZE)[0]).save("in/c.png")
    Image.fromarray(rng.integers(0, 256, (200, 200, 3), np.uint8)).save("in/d.png")
    outcome = ptl("rectify", "in", "-o", "out", "--report", "sheet.png")
    assert outcome.status == 3
    assert "2 ok, 1 unchanged, 1 failed" in outcome.stdout
    results = json.loads(Path("out/results.json").read_text())["results"]
    assert [result["status"] for result in results] == ["ok", "unchanged", "ok", "failed"]
    assert [result["corners"] is None for result in results] == [False, True, True, True]
    assert (pixels("sheet.png") == (0x3C, 0xB4, 0x4B)).all(axis=2).any()  # the upright lines

    written = {file: file.stat().st_mtime_ns for file in Path("out").glob("*.png")}
    assert ptl("rectify", "in", "-o", "out", "--resume").status == 3
    assert {file: file.stat().st_mtime_ns for file in Path("out").glob("*.png")} == written
    again = ptl("rectify", "in/a.png", "--using", "out", "--json").json["results"][0]
    assert np.array_equal(pixels(again["output"]), pixels("out/a.png"))


def test_a_record_from_before_methods_could_be_chosen_still_resumes(ptl):
    flags = [SAMPLES / "photo.jpg", SAMPLES / "img.png", "--corners", "9,9,99,9,99,99,9,99"]
    assert ptl("rectify", *flags, "-o", "out").status == 0
    record = json.loads(Path("out/results.json").read_text())
    del record["recipe"]["method"]
    Path("out/.ptl-journal").unlink()
    Path("out/results.json").write_text(json.dumps(record))
    assert ptl("rectify", *flags, "-o", "out", "--resume").status == 0


def test_method_page_does_not_fall_back_on_lines(ptl, rng):
    Image.fromarray(patterns.warped(rng, patterns.grid(rng), SIZE)[0]).save("tiles.png")
    outcome = ptl("rectify", "tiles.png", "--method", "page")
    assert (outcome.status, "found no page;" in outcome.stdout) == (1, True)
    assert not Path("tiles-rectified.png").exists()
