"""Masks: which images are masks, and that their values never change."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from distorted_sets import contents, photo, record
from labelled_sets import OUTLINE, SHIFT, save_lit, save_pixels, write, yolo_line
from PIL import Image


@pytest.mark.parametrize("suffix", ["png", "gif", "tif"])
def test_a_mask_keeps_its_palette_and_its_numbers(ptl, rng, suffix):
    photo("in/JPEGImages/a.jpg")
    mask = Image.fromarray(rng.choice(np.uint8([1, 3, 200]), (40, 60)))
    mask.putpalette(rng.integers(0, 256, 768).tolist())
    Path("in/SegmentationClass").mkdir()
    mask.save(f"in/SegmentationClass/a.{suffix}", optimize=False)
    ptl("distort", "in", "-o", "out", "--mask-fill", 255, "--keep-in-frame")
    moved, matrix = Image.open(f"out/SegmentationClass/a.{suffix}"), record("out")[0]["matrix"]
    assert (moved.mode, moved.getpalette()) == ("P", mask.getpalette())
    expected = cv2.warpPerspective(
        np.asarray(mask), np.array(matrix), (60, 40), flags=cv2.INTER_NEAREST, borderValue=255
    )
    assert np.array_equal(moved, expected)


@pytest.mark.parametrize("name", ["a_mask.png", "mask_a.tif"])
def test_a_mask_of_single_bits_stays_one(ptl, name):
    save_lit("in/a.png")
    Image.open("in/a.png").convert("1").save(f"in/{name}")
    ptl("distort", "in", "-o", "out", "--matrix", SHIFT, "--mask-fill", 255, "--copies", 2)
    moved = Image.open("out/" + name.replace("a_", "a-2_").replace("_a", "_a-2"))
    assert np.array_equal(moved.convert("L"), Image.open("out/a-2.png"))


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("leftImg8bit/val/ulm/ulm_{}_leftImg8bit.png", "gtFine/val/ulm/ulm_{}_gtFine_labelIds.png"),
        ("img_dir/train/{}.jpg", "ann_dir/train/{}.png"),
        ("train/{}.png", "trainannot/{}.png"),
        ("train/x{}.png", "train_labels/x{}_L.png"),
        ("DUTS-TR-Image/{}.jpg", "DUTS-TR-Mask/{}.png"),
        ("images/{}_training.tif", "1st_manual/{}_manual1.gif"),
        ("{}_sat.jpg", "{}_mask.png"),
        ("rgb/img_{}.jpg", "masks/mask_{}.png"),
        ("images/{}.jpg", "masks/{}.jpg.png"),
        ("benign ({}).png", "benign ({})_mask_1.png"),
        ("test/broken/{}.png", "ground_truth/broken/{}_mask.png"),
        ("depth/cat/{}.png", "masks/cat/{}.png"),
        ("rgb/{}.jpg", "depth/{}.png"),
        ("images/{}.jpg", "instances/{}.png"),
        ("frames/clip{0}/1.jpg", "annotations/clip{}/1.png"),
        ("frames/{}.jpg", "masks/car/{}.png"),
        ("images/a{}.jpg", "masks/a{}_cat.png"),
        ("images/a{}.jpg", "masks/a{}/cat.png"),
        ("cell{0}/images/cell{0}.png", "cell{}/masks/f00d.png"),
    ],
)
def test_masks_are_found_as_sets_name_them(ptl, image, mask):
    for number in (1, 2, 11):
        photo("in/" + image.format(number))
        Path("in", mask.format(number)).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (60, 40), number).save("in/" + mask.format(number))
    assert "masks: 3" in ptl("distort", "in", "-o", "out", "--copies", 2).stderr
    for line, number in zip(
        sorted(record("out"), key=lambda one: len(one["file"])), (1, 1, 2, 2, 11, 11), strict=True
    ):
        (name,) = line["labels"]
        assert set(np.unique(Image.open(f"out/{name}").convert("L"))) <= {0, number}
    assert len(contents("out")) == 13
    assert ptl("distort", "in", "--no-labels", "--json").json["count"] == 6


def poses_are_shared(folder, count):
    return [len(line["labels"]) for line in record(folder)] == [1] * count


@pytest.mark.parametrize(
    ("image", "mask", "pattern"),
    [
        ("inputs/{}.jpg", "targets/{}.png", "targets"),
        ("x/clip{}/1.png", "y/clip{}/1.png", "y"),
        ("{}.jpg", "{}.png", "*.png"),
        ("{}.png", "{}_road.png", "*_road.png"),
    ],
)
def test_masks_with_other_names_are_refused_until_the_user_says(ptl, refused, image, mask, pattern):
    for number in (1, 2, 3):
        photo("in/" + image.format(number), size=(200, 160))
        save_lit("in/" + mask.format(number))
    refused(
        "distort", "in", cause=f"--masks {pattern!r}" if "*" in pattern else f"--masks {pattern}"
    )
    assert ptl("distort", "in", "-o", "out", "--masks", pattern).status == 0
    assert poses_are_shared("out", 3)
    assert set(np.unique(Image.open("out/" + mask.format(2)))) == {0, 255}
    assert ptl("distort", "in", "--photos", pattern, "--json").json["count"] == 6


def test_targets_are_refused_even_if_the_images_are_drawings_too(refused):
    for name in ("images/a.png", "targets/a.png"):
        save_lit(f"in/{name}")
    refused("distort", "in", cause="--masks targets")
    save_lit("in/masks/a.png")
    refused("distort", "in/images", cause="would be left behind")


@pytest.mark.parametrize("folder", ["gt", "alpha"])
def test_soft_masks_with_an_unusual_name_are_refused(refused, folder):
    save_pixels(f"in/{folder}/a.jpg", photo("in/images/a.jpg")[..., 0])
    refused("distort", "in", cause=f"--masks {folder}")


def test_masks_may_be_named_from_the_current_folder_and_lie_outside_the_input(ptl, refused):
    photo("set/images/a.png")
    photo("set/thermal/a.png")
    for number, (source, masks) in enumerate(
        [("set", "set/thermal/"), ("set/images", "set/thermal")]
    ):
        ptl("distort", source, "-o", number, "--masks", masks)
        assert [line["labels"] for line in record(str(number))] == [["thermal/a.png"]]
    refused("distort", "set", "--masks", "depth", cause="matches no file")
    refused("distort", "set", "--masks", "thermal", "--no-labels", cause="not both")


@pytest.mark.parametrize("folder", ["gt", "masks"])
def test_one_crowded_or_empty_mask_does_not_decide(ptl, rng, folder):
    for number in range(5):
        photo(f"in/images/{number}.png", size=(200, 160))
        save_lit(f"in/{folder}/{number}.png")
    save_pixels(f"in/{folder}/0.png", rng.integers(0, 256, (160, 200), np.uint8))
    cells = np.arange(20 * 25, dtype=np.uint16).reshape(20, 25)
    for number in (1, 2, 3):
        save_pixels(f"in/{folder}/{number}.png", cells.repeat(8, 0).repeat(8, 1))
    ptl("distort", "in", "-o", "out")
    assert poses_are_shared("out", 5)
    write(f"in/{folder}/0.png", "")
    assert ptl("distort", "in", "-o", "rest").status == 3
    assert poses_are_shared("rest", 4)


def test_a_jpeg_mask_is_not_compressed_again(ptl):
    photo("in/images/a.jpg", size=(200, 160))
    save_lit("in/masks/a.jpg")
    assert "PNG data" in ptl("distort", "in", "-o", "out", "--matrix", "1,0,-3,0,1,0,0,0,1").stderr
    before, after = (cv2.imread(f"{folder}/masks/a.jpg", 0) for folder in ("in", "out"))
    assert np.array_equal(before[:, 3:], after[:, :-3])


def test_a_mask_of_another_size_fails_its_image(ptl):
    for name in ("a.png", "b.png"):
        save_lit(f"in/{name}")
    photo("in/a_mask.png")
    outcome = ptl("distort", "in", "-o", "out")
    assert (outcome.status, "60 x 40 px" in outcome.stderr) == (3, True)


def test_reflect_mirrors_masks_and_is_refused_with_other_labels(ptl, refused):
    save_lit("in/a.png")
    save_lit("in/a_mask.png")
    ptl("distort", "in", "-o", "out", "--matrix", "1,0,105,0,1,0,0,0,1", "--fill", "reflect")
    mask, picture = (cv2.imread(f"out/{name}.png", 0) for name in ("a_mask", "a"))
    assert (np.array_equal(mask, picture), mask[:, :100].any()) == (True, True)
    write("in/a.txt", yolo_line(OUTLINE))
    refused("distort", "in", "--fill", "reflect", cause="YOLO files")


def test_the_folder_that_labelme2voc_writes(ptl):
    for name in ("JPEGImages/a.jpg", "SegmentationClassVisualization/a.jpg"):
        photo(f"in/{name}", size=(200, 160))
    save_lit("in/SegmentationClass/a.png")
    Path("in/SegmentationClassNpy").mkdir()
    np.save(
        "in/SegmentationClassNpy/a.npy", cv2.imread("in/SegmentationClass/a.png", 0).astype("i4")
    )
    write("in/class_names.txt", "_background_\nthing")
    assert "Visualization" in ptl("distort", "in", "-o", "out").stderr
    assert len(contents("out")) == 5
    array = np.load("out/SegmentationClassNpy/a.npy")
    assert np.array_equal(array, Image.open("out/SegmentationClass/a.png"))
