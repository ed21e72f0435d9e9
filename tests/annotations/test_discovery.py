"""Which files of a folder are labels, and when the job is refused instead of guessing."""

import shlex
from pathlib import Path

import cv2
import numpy as np
import pytest
from distorted_sets import contents, photo
from labelled_sets import (
    BOX,
    OUTLINE,
    SHIFT,
    labelme_shape,
    save_coco,
    save_labelme,
    save_lit,
    save_pixels,
    save_voc,
    voc_boxes,
    voc_object,
    write,
    yolo_line,
)

from ptl_cli.annotations import mask_search
from ptl_cli.annotations.discovery import find_layout
from ptl_cli.annotations.options import LabelOptions


def grey_photo(name):
    save_pixels(name, photo(name)[..., 0])


def test_doubtful_sets_are_refused(refused):
    for name in ("twins/a.png", "twins/a.jpg", "two/x/1.png", "two/y/1.png", "cut/a.png"):
        save_lit(name)
    write("twins/a.txt", "")
    refused("distort", "twins", cause="could label a.jpg or a.png")
    save_coco("two/labels.json", ["1.png"])
    refused("distort", "two", cause="in x or in y")
    write("cut/a.json", '{"images": [{"file_name": "a')
    refused("distort", "cut", cause="cut short")
    save_coco("cut/a.json", ["a.png"], {"bbox": [1, 2]})
    refused("distort", "cut", cause="not as COCO has them")


@pytest.mark.parametrize(
    ("save", "names"),
    [
        (photo, "cats/1.jpg dogs/1.jpg"),
        (photo, "a.jpg a.png"),
        (photo, "mask/1.png no_mask/1.png face/1.png face_mask/1.png labels/1.jpg"),
        (photo, "bottles/1.png labels/1.png"),
        (photo, "arrows/1.png targets/1.png"),
        (photo, "train/bottles/1.png train/labels/1.png train/labels/2.png"),
        (photo, "previews/1.jpg photos/1.jpg"),
        (grey_photo, "cats/1.png dogs/1.png labels/1.png"),
        (save_lit, "cats/1.png dogs/1.png 1.png"),
        (save_lit, "K/K.png L/L.png parts/parts.png"),
        (save_lit, "invoices/a.png labels/b.png"),
        (save_lit, "masks/1.png masks/2.png"),
    ],
)
def test_ordinary_folders_need_no_flag(ptl, save, names):
    for name in names.split():
        save(f"in/{name}")
    assert ptl("distort", "in", "--json").json["count"] == len(names.split())


@pytest.mark.parametrize(
    ("save", "names"),
    [
        (save_lit, "invoices/1.png shipping_labels/1.png"),
        (photo, "photos/1.png labels/1.png"),
        (grey_photo, "cats/1.png labels/1.png"),
    ],
)
def test_a_class_that_could_be_masks_is_refused(ptl, refused, save, names):
    for name in names.split():
        save(f"in/{name}")
    refused("distort", "in", cause="--photos")
    assert ptl("distort", "in", "--photos", "*labels", "--json").json["count"] == 2


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("annotations.xml", '<annotations><image name="a.png"><box label="x" xtl="1"/></image>'),
        ("export.json", '[{"image": "/upload/a.png", "label": [{"rectanglelabels": ["x"]}]}]'),
        (
            "_annotations.csv",
            "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,2,2,x,1,1,2,2",
        ),
        ("_annotations.txt", "a.png 70,60,100,80,0"),
        ("a.json", '{"objects": [{"points": {"exterior": [[1, 2]]}}]}'),
        ("train.csv", "a.png,70,60,100,80,cat\n"),
        ("bounding_boxes.txt", "1 70.0 60.0 30.0 20.0"),
        ("a.pts", "version: 1"),
        ("gt/gt.txt", "1,1,70,60,30,20,1,1,1"),
        ("labels/other.txt", "0 .5 .5 .1 .1"),
        ("GT.csv", "Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2\na.png;200;160;5;6;24;25"),
        ("faces.csv", "image_name,nose_x,nose_y\na.png,27,33"),
        ("digits.tsv", "file\tleft\ttop\twidth\theight\na.png\t2\t3\t4\t5"),
        ("a.lines.txt", "-20.4 58 19.3 57 58.6 56"),
        ("points/a.txt", "12.5 30\n14 22\n"),
        ("masks/a.nii.gz", ""),
        ("renamed.txt", "0 0.5 0.5 1 1"),
        ("pandas.csv", ",0,1,2,3\na.png,27,33,40,33"),
        ("a.json", '{"quad": [[1, 2], [30, 2], [30, 30], [1, 30]]}'),
        ("Label.txt", 'a.png\t[{"transcription": "x", "points": [[1, 2], [30, 2]]}]'),
    ],
)
def test_labels_that_would_be_lost_are_refused_until_ignored(ptl, refused, name, text):
    save_lit("in/a.png")
    write(f"in/{name}", text)
    refused("distort", "in", cause=f"--ignore {name}")
    assert ptl("distort", "in", "--ignore", name).status == 0
    assert ptl("distort", "in", "--no-labels").status == 0


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("camera.csv", "file,width,height,XResolution,YResolution,iso\na.png,200,160,72,72,400"),
        ("features.csv", "file,x1,x2,y\na.png,0.3,0.7,2"),
        ("ticks.txt", "a.png 0 1 1 -1 0"),
        ("README.txt", "A line such as a.png 10 20 30 40 would be a box."),
        ("a.json", '{"points": 5, "coordinates": null, "size": [200, 160]}'),
        ("a.txt", "2024"),
        ("a.npz", ""),
        ("labels/a.txt", "a cat"),
    ],
)
def test_numbers_that_are_no_coordinates_need_no_flag(ptl, name, text):
    save_lit("in/a.png")
    write(f"in/{name}", text)
    assert ptl("distort", "in", "--json").json["count"] == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labelTxt/{}.txt", "imagesource:GoogleEarth\n2 2 20 2 20 20 2 20 plane 0"),  # DOTA
        ("label_2/{}.txt", "Car 0.00 0 -1.58 5.01 17.33 14.12 20.12 1.65 1.67 3.64"),  # KITTI
        ("annotations/{}.txt", "6,8,27,11,0,0,0,0"),  # VisDrone
        ("images/{}.txt", "0 85 70 30 20"),
        ("images/{}.xml", "<annotation><object><pt><x>1</x></pt></object></annotation>"),
        ("images/boxes_{}.txt", "a.png 85 70 30 20"),
    ],
)
def test_the_advised_pattern_ignores_the_unreadable_labels_and_no_others(ptl, name, text):
    for stem in "ab":
        save_lit(f"in/images/{stem}.png")
        write(f"in/labels/{stem}.txt", yolo_line(OUTLINE))
        write(f"in/{name.format(stem)}", text)
    flags = []
    while (outcome := ptl("distort", "in", "-o", "out", *flags)).status == 2 and len(flags) < 4:
        assert not Path("out").exists()
        flags += ["--ignore", *shlex.split(outcome.stderr.partition("--ignore")[2])]
    assert (bool(flags), outcome.status, len(contents("out"))) == (True, 0, 5)


def test_a_class_of_drawings_named_labels_among_photos_is_refused_with_photos(refused):
    photo("in/cats/1.jpg")
    photo("in/dogs/1.jpg")
    save_lit("in/labels/1.png")
    refused("distort", "in", cause="--photos labels")


def test_pictures_only_count_as_previews_in_a_set_with_labels(ptl):
    photo("in/vis/a.jpg")
    photo("in/images/a.jpg")
    write("in/README.txt", "Two views")
    assert ptl("distort", "in", "--json").json["count"] == 2
    write("in/labels/a.txt", yolo_line(OUTLINE))
    assert ptl("distort", "in", "--json").json["count"] == 1


def test_a_drawing_that_is_saved_twice_is_not_its_own_mask(ptl, rng):
    save_pixels("in/a.png", np.uint8(rng.random((40, 50)) > 0.5).repeat(3, 0).repeat(3, 1) * 99)
    cv2.imwrite("in/a.jpg", cv2.imread("in/a.png"))
    assert ptl("distort", "in", "--json").json["count"] == 2


def test_a_short_caption_is_no_label_and_an_unclear_list_stops_no_ordinary_folder(ptl):
    for name, caption in {"cats/1": "a cat", "dogs/1": "", "dogs/2": "my dog"}.items():
        photo(f"in/{name}.jpg")
        write(f"in/{name}.txt", caption)
    assert ptl("distort", "in").status == 0
    write("in/best.txt", "1.jpg")
    assert ptl("distort", "in", "--ignore", "dogs/1.txt").status == 0


def test_a_coco_file_of_no_image_is_refused_beside_other_labels(refused):
    save_lit("in/a.png")
    save_lit("in/a_mask.png")
    save_coco("in/all.json", ["renamed.png"], {"bbox": BOX})
    refused("distort", "in", cause="match no image")


def test_files_without_places_and_stray_labels_are_named(ptl):
    for name in ("images/a.png", "images/b.png"):
        save_lit(f"in/{name}")
    for name in ("a", "gone"):
        write(f"in/labels/{name}.txt", yolo_line(OUTLINE))
    write("in/images/a.txt", "3 cats on a sofa")
    write("in/images/b.json", '{"taken": "2020"}')
    notes = ptl("distort", "in", "-o", "out").stderr
    assert all(name in notes for name in ("images/a.txt", "labels/gone.txt", "b.json"))
    assert len(contents("out")) == 4


def test_a_folder_whose_labels_lie_outside_it_is_refused(ptl, refused):
    save_lit("set/images/train/a.png")
    write("set/labels/train/a.txt", yolo_line(OUTLINE))
    refused("distort", "set/images/train", cause="would be left behind")
    assert ptl("distort", "set/images/train", "--no-labels").status == 0
    assert "left behind" in ptl("distort", "set/images/train/a.png").stderr


def test_one_image_takes_the_labels_beside_it(ptl, refused):
    for name in ("a.png", "a_mask.png", "a_other.png"):
        save_lit(name)
    write("a.txt", yolo_line(OUTLINE))
    save_voc("a.xml", "a.png", voc_object([71, 61, 100, 80]))
    result = ptl("distort", "a.png", "-o", "b.png", "--matrix", SHIFT, "--json").json
    assert sorted(result["labels"]) == ["b.txt", "b.xml", "b_mask.png"]
    assert voc_boxes("b.xml") == [[11, 61, 40, 80]]
    refused("distort", "a.png", "-o", "a.jpg", "--overwrite", cause="is also an input")


def test_clips_that_number_their_frames_alike_are_matched_from_a_few_pixels(monkeypatch):
    read = []

    def read_mask(path):
        read.append(path)
        return original(Path("mask.png" if "masks" in path.parts else "photo.png"))

    original = mask_search.masks.read_mask
    monkeypatch.setattr(mask_search.masks, "read_mask", read_mask)
    photo("photo.png")
    save_lit("mask.png")
    frames = [f"clip{clip}/{frame}.png" for clip in range(500) for frame in range(2)]
    save_coco("all.json", frames)
    names = [f"{folder}/{frame}" for folder in ("frames", "masks") for frame in frames]
    layout = find_layout(Path(), [*names, "all.json"], LabelOptions())
    for frame in frames:
        assert [file.name for file in layout.labels[f"frames/{frame}"]] == [
            f"masks/{frame}",
            "all.json",
        ]
    assert len(read) < 100


@pytest.mark.parametrize(
    "save",
    [
        lambda: write("in/a.txt", yolo_line(OUTLINE)),
        lambda: save_coco("in/all.json", ["a.png"], {"bbox": BOX}),
        lambda: save_voc("in/a.xml", "a.png", voc_object([71, 61, 100, 80])),
        lambda: save_labelme("in/a.json", "a.png", labelme_shape("line", [70, 60, 100, 80])),
        lambda: save_lit("in/a_mask.png"),
    ],
)
def test_a_preview_draws_the_labels_and_writes_nothing_else(ptl, save):
    save_lit("in/a.png")
    save()
    picture = cv2.imread(ptl("distort", "in", "--preview", "-o", "out", "--json").json["output"])
    top, bottom = np.array_split(np.ptp(picture, axis=2) > 50, 2)
    assert (top.any(), bottom.any()) == (True, True)
    assert sorted(map(str, Path().glob("[!.]*"))) == ["in", "in-preview.png"]


def test_a_preview_without_labels_has_no_colour_and_replaces_no_input(ptl, refused):
    save_lit("in/a.png")
    refused("distort", "in", "--preview", "-o", "in/a.png", "--overwrite", cause="never replaced")
    picture = cv2.imread(ptl("distort", "in", "--preview", "--json").json["output"])
    assert np.ptp(picture, axis=2).max() == 0
