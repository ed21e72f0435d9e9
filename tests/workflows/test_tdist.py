"""`ptl tdist`"""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tangent_oracle as oracle
from conftest import SAMPLES
from PIL import Image

from ptl_cli import pairwise_tangent_distances, tangent_distance
from ptl_cli.workflows.tdist import sets, tables

THREE, TURNED, EIGHT = (
    SAMPLES / f"numerals/{name}.png" for name in ("three", "three-turned", "eight")
)


@pytest.fixture(autouse=True)
def _pair(_in_empty_folder):
    for name in ("a.png", "b.png"):
        shutil.copy(SAMPLES / name, name)


def pixels(path):
    return np.asarray(Image.open(path))


def save_folder(name, images):
    Path(name).mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image).save(f"{name}/{number}.png")


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_a_pair_of_photos(ptl):
    result = ptl("tdist", "a.png", "b.png", "--json").json
    assert (result["variant"], result["size"], result["smooth"]) == ("mean", [32, 32], 1)
    assert result["tangent"] == pytest.approx(tangent_distance(pixels("a.png"), pixels("b.png")))
    assert result["tangent"] < result["euclidean"] / 2
    assert result["within_reach"]
    assert (result["move"]["rotation"], result["move"]["x-shift"]) == pytest.approx((3, 4), abs=0.1)

    text = ptl("tdist", "a.png", "b.png").stdout
    assert f"{result['tangent']:.4f}" in text
    assert "degrees" in text
    assert "--align" not in text


def test_only_tangent_distance_picks_the_right_neighbour(ptl):
    right, wrong = (ptl("tdist", THREE, other, "--json").json for other in (TURNED, EIGHT))
    assert wrong["euclidean"] < right["euclidean"]
    assert right["tangent"] < wrong["tangent"]


def test_options_give_the_defined_distance(ptl):
    flags = ["--variant", "one-sided", "--tangents", "rotation,scale", "--smooth", 0]
    result = ptl("tdist", THREE, EIGHT, *flags, "--json").json
    a, b = pixels(THREE) / 255, pixels(EIGHT) / 255
    true = oracle.matrix([a], [b], "one-sided", 0, names=["rotation", "scale"])
    assert result["tangent"] == pytest.approx(true.item(), 1e-4)
    assert result["euclidean"] == pytest.approx(np.sqrt(np.mean((a - b) ** 2)))


def test_files_as_people_save_them_match_the_clean_one(ptl):
    grey, exif = Image.open(THREE), Image.Exif()
    exif[0x0112] = 6
    grey.transpose(Image.Transpose.ROTATE_90).save("turned.PNG", exif=exif)
    Image.fromarray(pixels(THREE) * np.uint16(257)).save("deep.png")
    Image.fromarray(pixels(THREE) / np.float32(255)).save("float.tif")
    Image.merge("LA", [Image.new("L", grey.size, 255), grey]).save("alpha.png")
    grey.convert("RGB").resize((84, 84), Image.Resampling.NEAREST).save("[large] é.png")
    clean = ptl("tdist", THREE, TURNED, "--json").json["tangent"]
    for name in ("turned.PNG", "deep.png", "float.tif", "alpha.png", "[large] é.png"):
        assert ptl("tdist", name, TURNED, "--json").json["tangent"] == pytest.approx(clean, 1e-4)


def test_blank_images(ptl):
    Image.new("L", (50, 70), 51).save("dark.png")
    Image.new("RGB", (333, 100), "white").save("white.png")
    result = ptl("tdist", "dark.png", "white.png", "--report", "r.png", "--json").json
    assert (result["tangent"], result["euclidean"]) == pytest.approx((0.8, 0.8))
    assert max(map(abs, result["move"].values())) < 1e-3


def test_a_large_move_is_called_out_and_align_undoes_it(ptl):
    Image.open(SAMPLES / "page.png").rotate(25, Image.Resampling.BICUBIC).save("turned.png")
    pair = "tdist", SAMPLES / "page.png", "turned.png"
    assert "add --align" in ptl(*pair).stdout
    aligned = ptl(*pair, "--align", "--json").json
    assert aligned["euclidean"] < 0.005
    assert aligned["alignment"]["move"]["rotation"] == pytest.approx(-25, abs=0.05)


def test_what_b_does_not_cover_is_no_match(ptl):
    page = pixels(SAMPLES / "page.png")
    Image.fromarray(page[:420] - np.minimum(page[:420], 10)).save("top.png")
    result = ptl("tdist", SAMPLES / "page.png", "top.png", "--align", "--json").json
    assert result["alignment"]["overlap"] == pytest.approx(0.5, abs=0.01)
    assert result["euclidean"] == pytest.approx(10 / 255, rel=0.05)


def test_align_fails_plainly(ptl):
    Image.new("L", (40, 40)).save("blank.png")
    outcome = ptl("tdist", "a.png", "blank.png", "--align")
    assert (outcome.status, outcome.stdout) == (1, "")
    assert "cannot align" in outcome.stderr


def test_the_report_has_a_row_for_each_plane(ptl):
    for variant in ("one-sided", "mean"):
        ptl("tdist", "a.png", THREE, "--variant", variant, "--report", f"{variant}.png")
    assert len(pixels("mean.png")) > 1.5 * len(pixels("one-sided.png"))


def test_sweep(ptl):
    command = "tdist", THREE, "--sweep", "rotation", "--range", "-30:30:15", "--json"
    analytic, difference = ptl(*command).json, ptl(*command, "--derivative", "difference").json
    assert (analytic["output"], difference["output"]) == ("sweep.png", "sweep-2.png")
    assert analytic["amounts"] == [-30, -15, 0, 15, 30]
    assert analytic["tangents"] == ["rotation"]
    assert max(analytic["tangent"][2], analytic["euclidean"][2]) < 1e-6
    assert analytic["tangent"][3] < 0.6 * analytic["euclidean"][3]
    assert difference["euclidean"] == analytic["euclidean"]
    assert difference["tangent"][4] < analytic["tangent"][4]  # a chord follows a long turn better
    assert pixels("sweep.png").std() > 0

    Image.open(THREE).rotate(-15, Image.Resampling.BILINEAR).save("turned.png")
    pair = ptl("tdist", THREE, "turned.png", "--tangents", "rotation", "--json").json
    assert analytic["tangent"][3] == pytest.approx(pair["tangent"], 0.02)


def test_a_matrix_as_csv_or_npy(ptl, rng, monkeypatch):
    first, second = (rng.integers(0, 256, (n, 40, 50, 3), np.uint8) for n in (5, 3))
    save_folder("first", first)
    save_folder("second", second)
    assert ptl("tdist", "first", "--json").json["output"] == "distances.csv"
    header, *rows = rows_of("distances.csv")
    assert header[1:] == [row[0] for row in rows] == [f"first/{n}.png" for n in range(5)]
    written = np.float32([row[1:] for row in rows])
    assert written == pytest.approx(pairwise_tangent_distances(first), 1e-4)

    monkeypatch.setattr(sets, "_BAND_ENTRIES", 7)
    assert ptl("tdist", "first", "second", "-o", "m.npy").status == 0
    assert np.load("m.npy") == pytest.approx(pairwise_tangent_distances(first, second), 1e-4)
    names = json.loads(Path("m.names.json").read_text())
    assert names["columns"] == [f"second/{n}.png" for n in range(3)]


def test_top_finds_copies_in_an_untidy_folder(ptl):
    Path("=all/.hidden").mkdir(parents=True)
    for source, name in (("a.png", "a.png"), ("a.png", ".hidden/a.png"), ("b.png", "b [2].png")):
        shutil.copy(source, f"=all/{name}")
    Image.open(THREE).save("=all/pages.tif", save_all=True, append_images=[Image.open(THREE)])
    Path("=all/cut.png").write_bytes(Path("a.png").read_bytes()[:200])

    outcome = ptl("tdist", "=all", "--top", 1, "--json")
    assert outcome.status == 3
    assert [failure["file"] for failure in outcome.json["failures"]] == ["=all/cut.png"]
    nearest = {entry["file"]: entry["neighbours"][0]["file"] for entry in outcome.json["results"]}
    pairs = {"=all/a.png": "=all/b [2].png", "=all/pages.tif, page 1": "=all/pages.tif, page 2"}
    assert nearest == pairs | {second: first for first, second in pairs.items()}
    assert ptl("tdist", "=all", "--top", 1).stdout.startswith("0.0000  =all/pages.tif")

    ptl("tdist", "b.png", "=all", "--top", 9, "-o", "top.csv")
    assert rows_of("top.csv")[1] == ["b.png", "1", "./=all/b [2].png", "0"]
    assert len(rows_of("top.csv")) == 5


def test_a_leak_between_splits(ptl, rng):
    train, test = (rng.integers(0, 256, (n, 8, 8), np.uint8) for n in (9, 4))
    test[2] = train[7]
    arrays = {"train_images": train, "train_labels": range(9), "test_images": test}
    np.savez("set.npz", **arrays, test_labels=range(4))
    lines = ptl("tdist", "set.npz:test", "set.npz:train", "--top", 1).stdout.splitlines()
    assert (len(lines), lines[0]) == (4, "0.0000  set.npz:test:2  set.npz:train:7")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.png", "second image"),
        ("a.png missing.png", "missing.png"),
        ("missing/", "missing"),
        ("a.png missing --top 1", "no such"),
        ("a.png --top 1", "no neighbours"),
        ("a.png pages.tif", "2 pages"),
        ("a.png b.png --tangents twist", "rotation"),
        ("a.png b.png --smooth -1", "smooth"),
        ("a.png b.png --size 9999", "512"),
        ("a.png b.png --report a.png --overwrite", "also an input"),
        ("a.png b.png --report r.txt", ".png"),
        ("a.png b.png -o r.png", ".csv"),
        ("a.png b.png --range 0:1:1", "needs --sweep"),
        ("a.png b.png --sweep rotation", "one image"),
        ("a.png --sweep classic", "takes one of"),
        ("a.png --sweep scale --tangents rotation", "must include"),
        ("a.png --sweep rotation --range 5", "FIRST:LAST:STEP"),
        ("a.png --sweep rotation --range 0:30:0", "step"),
        ("a.png --sweep rotation --range 30:0:5", "rise"),
        ("a.png --sweep rotation -o b.png", "--overwrite"),
        (". --align", "two images"),
        (". --top 1 -o top.npy", ".csv"),
        (".", "limit of 8 in a CSV"),
    ],
)
def test_mistakes_are_refused(refused, monkeypatch, arguments, cause):
    Image.open(THREE).save("pages.tif", save_all=True, append_images=[Image.open(THREE)])
    monkeypatch.setattr(tables, "_MOST_CSV_ENTRIES", 8)
    refused("tdist", *arguments.split(), cause=cause)
