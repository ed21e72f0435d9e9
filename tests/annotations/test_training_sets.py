"""`--split`, `--keep-originals` and `--copies`, and the lists that must follow them."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from distorted_sets import contents, photo, record, save_set
from labelled_sets import BOX, OUTLINE, SHIFT, save_coco, save_lit, write, yolo_line
from pycocotools.coco import COCO


def test_a_yolo_set_stays_one_that_a_trainer_takes(ptl):
    save_lit("in/images/train/a.png")
    save_lit("in/images/train/background.png")
    write("in/labels/train/a.txt", "\ufeff1 0.5 0.5 0.2 0.2 0.5 0.5 2 0.1 0.5 2\r\n\r\n")
    places = f"path: {Path('in').resolve()}\ntrain: images/train\nval: ../images/train\n"
    write("in/data.yaml", places + "kpt_shape: [2, 3]\nnames: [a, b]")
    write("in/classes.txt", "a\nb\n")
    write("in/train.txt", "/home/someone/images/train/a.png\n./images/train/background.png\n")
    ptl("distort", "in", "-o", "out", "--matrix", SHIFT, "--copies", 2)
    names = [f"./images/train/{name}-{copy}.png" for name in ("a", "background") for copy in (1, 2)]
    assert Path("out/train.txt").read_text().split() == names
    assert Path("out/labels/train/a-2.txt").read_text() == "1 0.2 0.5 0.2 0.2 0.2 0.5 2 0 0 0\n"
    described = {"train": "images/train", "val": "images/train", "kpt_shape": [2, 3]}
    assert yaml.safe_load(Path("out/data.yaml").read_text()) == described | {"names": ["a", "b"]}
    ptl("distort", "in", "-o", "out", "--overwrite")
    assert set(contents("out")) == {*contents("in"), Path("homographies.jsonl")}


def save_split_set(layout):
    """a and a-1 are for training, and b is for validation."""
    folders = {"a": "train/", "a-1": "train/", "b": "valid/"} if layout == "folders" else {}
    for stem in ("a", "a-1", "b"):
        photo(f"in/images/{folders.get(stem, '')}{stem}.jpg", size=(200, 160))
        write(f"in/labels/{folders.get(stem, '')}{stem}.txt", "0 0.500 0.5 0.2 0.2")
    if layout == "lists":
        write("in/ImageSets/Main/train.txt", "a\na-1\n")
        write("in/ImageSets/Main/val.txt", "b\n")
        write("in/ImageSets/Main/train_val.txt", "b -1\n")  # about trains
    elif layout == "yaml":
        write("in/data.yaml", "train: [one.txt]\nval: two.txt\nnames: [a]")
        write("in/one.txt", "my-set/images/a.jpg\nmy-set/images/a-1.jpg\n")
        write("in/two.txt", "my-set/images/b.jpg\n")
    elif layout == "coco":
        save_coco("in/instances_train2017.json", ["a.jpg", "a-1.jpg"], {"bbox": BOX})
        save_coco("in/instances_val2017.json", ["b.jpg"], {"bbox": BOX})


@pytest.mark.parametrize("layout", ["folders", "lists", "yaml", "coco"])
def test_one_split_is_distorted_beside_its_originals(ptl, layout):
    save_split_set(layout)
    flags = "--split", "train", "--keep-originals", "--copies", 2, "--json"
    assert ptl("distort", "in", "-o", "out", *flags).json["count"] == 7
    stems = ["a", "a--1", "a--2", "a-1", "a-1--1", "a-1--2"]  # since a-1 is taken
    assert sorted(Path(line["output"]).stem for line in record("out")) == [*stems, "b"]
    for line in record("out"):
        assert (line["matrix"] == np.eye(3).tolist()) == (line["file"] == line["output"])
    before, after = contents("in"), contents("out")
    changed = {str(name) for name in before if before[name] != after[name]}
    if layout == "lists":
        assert changed == {"ImageSets/Main/train.txt"}
        assert Path("out/ImageSets/Main/train.txt").read_text().split() == stems
    elif layout == "yaml":
        assert Path("out/one.txt").read_text().split() == [f"./images/{one}.jpg" for one in stems]
        assert Path("out/two.txt").read_text() == "./images/b.jpg\n"
    elif layout == "coco":
        assert changed == {"instances_train2017.json"}
        coco = COCO("out/instances_train2017.json")
        assert [image["file_name"] for image in coco.imgs.values()] == [
            f"{one}.jpg" for one in stems
        ]
        assert [one["image_id"] for one in coco.anns.values()] == [3, 4, 5]
        assert coco.anns[3]["bbox"] == BOX != coco.anns[4]["bbox"]
    else:
        assert not changed


def test_a_split_that_is_missing_or_shares_its_images_is_refused(ptl, refused):
    save_split_set("folders")
    refused("distort", "in", "--split", "test", cause="it has train, val")
    refused("distort", "in/images/train/a.jpg", "--split", "train", cause="no split named train")
    write("in/data.yaml", "train: images\nval: images\nnames: [a]")
    refused("distort", "in", "--split", "train", cause="add --split val")
    assert ptl("distort", "in", "--split", "train,val", "--json").json["count"] == 3


@pytest.mark.parametrize(
    ("name", "line", "expected"),
    [
        ("labels.txt", "a.jpg 3", "a-2.jpg 3"),
        ("train.txt", "data/my set/images/a.jpg", "./images/a-2.jpg"),
        ("lists/train.txt", "C:\\sets\\images\\a.jpg", "./../images/a-2.jpg"),
        ("train.txt", "/images/a.jpg /masks/a.png", "/images/a-2.jpg /masks/a-2.png"),
        ("train.txt", "/old/images/a.jpg\t/old/masks/a.png", "./images/a-2.jpg\t./masks/a-2.png"),
        ("train.csv", 'class;file\ncat;"a.jpg";1.0', 'cat;"a-2.jpg";1.0'),
        ("_classes.csv", "filename, cat, dog\na.jpg, 0, 1", "a-2.jpg, 0, 1"),
    ],
)
def test_a_list_leads_to_the_copies_and_keeps_its_columns(ptl, name, line, expected):
    photo("in/images/a.jpg", size=(200, 160))
    save_lit("in/masks/a.png")
    write(f"in/{name}", line)
    ptl("distort", "in", "-o", "out", "--copies", 2)
    *header, first, second = Path("out", name).read_text().splitlines()
    assert (header, first, second) == (
        line.splitlines()[:-1],
        expected.replace("-2", "-1"),
        expected,
    )


def test_a_list_loses_the_images_that_the_output_lacks(ptl):
    save_split_set("yaml")
    notes = ptl("distort", "in", "-o", "out", "--ignore", "a-1.*").stderr
    assert "one.txt: lines of no image here (1)" in notes
    assert Path("out/one.txt").read_text() == "./images/a.jpg\n"


def test_lists_may_name_folders_as_in_davis_or_span_splits_as_in_ade(ptl):
    for clip in ("bear", "dog"):
        photo(f"in/JPEGImages/{clip}/{clip}1.jpg", size=(200, 160))
        save_lit(f"in/Annotations/{clip}/{clip}1.png")
    write("in/ImageSets/2017/train.txt", "bear\n")
    write("in/scenes.txt", "bear1 zoo\ndog1 park\n")
    ptl("distort", "in", "-o", "out", "--split", "train", "--copies", 2)
    assert Path("out/ImageSets/2017/train.txt").read_text() == "bear\n"
    assert Path("out/scenes.txt").read_text() == "bear1-1 zoo\nbear1-2 zoo\ndog1 park\n"


def test_cvats_darknet_export_leads_to_the_output(ptl):
    save_lit("in/obj_train_data/a.png")
    write("in/obj_train_data/a.txt", yolo_line([85, 70, 30, 20]))
    write("in/obj.names", "thing\n")
    write("in/obj.data", "classes = 1\ntrain = data/train.txt\nnames = data/obj.names\n")
    write("in/train.txt", "data/obj_train_data/a.png\n")
    ptl("distort", "in", "-o", "out")
    assert Path("out/obj.data").read_text() == "classes = 1\ntrain = train.txt\nnames = obj.names\n"
    assert Path("out/train.txt").read_text() == "./obj_train_data/a.png\n"


def test_a_split_outside_the_input_does_not_become_another(ptl):
    save_lit("in/images/a.png")
    save_lit("valid/images/b.png")
    write("in/labels/a.txt", "")
    write("in/data.yaml", "train: images\nval: ../valid/images\nnames: [a]")
    ptl("distort", "in", "-o", "elsewhere/out")
    described = yaml.safe_load(Path("elsewhere/out/data.yaml").read_text())
    assert (described["train"], described["val"]) == ("images", str(Path("valid/images").resolve()))


def test_an_array_set_keeps_its_originals_and_its_other_splits(ptl, refused):
    before = save_set()
    ptl("distort", "set.npz", "-o", "a.npz", "--split", "train", "--keep-originals", "--copies", 2)
    ptl("distort", "set.npz", "-o", "b.npz", "--copies", 2)
    after, plain = np.load("a.npz"), np.load("b.npz")
    assert np.array_equal(after["test_images"], before["test_images"])
    assert np.array_equal(after["train_images"][::3], before["train_images"])
    assert np.array_equal(after["train_images"][2::3], plain["train_images"][1::2])
    assert np.array_equal(after["train_labels"], before["train_labels"].repeat(3, axis=0))
    assert np.array_equal(after["train_sources"], np.arange(48).repeat(3))
    assert (after["train_matrices"][::3] == np.eye(3)).all()
    refused("distort", "set.npz", "--split", "val", cause="it has train, test")


def test_resuming_follows_a_change_to_the_splits_or_the_dialect(ptl):
    save_split_set("lists")
    write("in/labels/a.txt", yolo_line(OUTLINE))
    flags = "--split", "train", "--keep-originals", "--matrix", "1,0,10,0,1,0,0,0,1"
    ptl("distort", "in", "-o", "resumed", *flags)
    write("in/ImageSets/Main/train.txt", "a\nb\n")
    write("in/ImageSets/Main/val.txt", "a-1\n")
    write("in/data.yaml", "kpt_shape: [2, 2]")
    assert ptl("distort", "in", "-o", "resumed", *flags, "--resume").status == 0
    ptl("distort", "in", "-o", "fresh", *flags)
    assert contents("resumed") == contents("fresh")


def test_a_list_of_numbered_images_and_their_classes_is_no_table_of_points(ptl):
    photo("in/000005.jpg")
    photo("in/000007.jpg")
    write("in/labels.txt", "000005 2\n000007 3\n")
    write("in/ImageSets/Main/cat_train.txt", "000005 -1\n000007  1\n")
    assert ptl("distort", "in", "-o", "out").status == 0
    assert Path("out/ImageSets/Main/cat_train.txt").read_text() == "000005 -1\n000007  1\n"
