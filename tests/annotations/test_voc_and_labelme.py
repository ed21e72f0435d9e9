"""Pascal VOC's and LabelMe's files."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from distorted_sets import photo, record
from labelled_sets import (
    OUTLINE,
    SHIFT,
    from_base64,
    labelme_shape,
    read_json,
    save_labelme,
    save_lit,
    save_voc,
    voc_boxes,
    voc_object,
    write,
)
from PIL import ExifTags, Image


def test_a_voc_set_opens_in_torchvision(ptl):
    from torchvision.datasets import VOCDetection

    home = "VOCdevkit/VOC2012"
    head, lost = (voc_object(box, tag="part") for box in ([81, 61, 90, 70], [41, 61, 50, 70]))
    objects = voc_object([41, 61, 100, 80], head + lost), voc_object([1, 1, 20, 20])
    for stem in ("a", "b"):
        photo(f"in/{home}/JPEGImages/{stem}.jpg", size=(200, 160))
        save_voc(f"in/{home}/Annotations/{stem}.xml", f"{stem}.jpg", *objects)
    write(f"in/{home}/Annotations/b.xml", "<annotation><object>")
    write(f"in/{home}/ImageSets/Main/train.txt", "a\nb\n")
    write(f"in/{home}/ImageSets/Main/thing_train.txt", "a  1\nb -1\n")
    outcome = ptl("distort", "in", "-o", "out", "--matrix", SHIFT, "--copies", 2, "--json")
    assert (outcome.status, outcome.json["dropped"], "cut short" in outcome.stderr) == (3, 4, True)

    assert Path(f"out/{home}/ImageSets/Main/thing_train.txt").read_text() == "a-1  1\na-2  1\n"
    _, second = (target["annotation"] for _, target in VOCDetection("out"))
    assert (second["filename"], second["path"]) == ("a-2.jpg", "../JPEGImages/a-2.jpg")
    (kept,) = second["object"]
    assert (list(kept["bndbox"].values()), kept["truncated"]) == (["1", "61", "40", "80"], "1")
    assert list(kept["part"]["bndbox"].values()) == ["21", "61", "30", "70"]


def test_cvats_rotation_moves_and_other_extensions_fail(ptl):
    save_lit("in/a.png")
    turn = (
        "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    )
    save_voc("in/a.xml", "a.png", voc_object([75.0, 55.0, 95.0, 85.0], turn), size=(0, 0))
    ptl("distort", "in", "-o", "out", "--matrix", SHIFT)
    assert voc_boxes("out/a.xml") == [[10, 60, 40, 80]]
    assert ElementTree.parse("out/a.xml").findtext(".//value") == "0.0"
    save_voc("in/a.xml", "a.png", "<object><robndbox><cx>5</cx><cy>5</cy></robndbox></object>")
    assert "cannot move its <robndbox>" in ptl("distort", "in").stderr


def test_boxes_stay_whole_numbers_beside_roboflows_polygons(ptl):
    save_lit("in/a.png")
    corners = "<x1>70.5</x1><y1>60</y1><x2>100</x2><y2>60</y2><x3>100</x3><y3>80</y3>"
    save_voc("in/a.xml", "a.png", voc_object([71, 61, 100, 80], f"<polygon>{corners}</polygon>"))
    ptl("distort", "in", "-o", "out", "--matrix", SHIFT)
    tree = ElementTree.parse("out/a.xml")
    assert (tree.findtext(".//xmax"), tree.findtext(".//x1")) == ("40", "10.5")


def test_the_name_inside_a_file_settles_which_image_it_labels(ptl):
    for name in ("a.png", "a.jpg", "b.png"):
        save_lit(f"in/{name}")
    save_voc("in/a.xml", "a.jpg", voc_object([71, 61, 100, 80]))
    save_labelme("in/notes/first.json", "..\\b.png", labelme_shape("point", [70, 60]))
    ptl("distort", "in", "-o", "out")
    labels = {line["file"]: line["labels"] for line in record("out")}
    assert labels == {"a.jpg": ["a.xml"], "a.png": [], "b.png": ["notes/first.json"]}
    assert read_json("out/notes/first.json")["imagePath"] == "../b.png"


def test_labelme_keeps_its_fields_and_embeds_the_new_image(ptl, refused):
    save_lit("in/a.png")
    shapes = [
        labelme_shape("circle", [100, 80, 110, 80], description="round"),
        labelme_shape("linestrip", [80, 10, 40, 10, 40, 30, 90, 30, 90, 50]),
        labelme_shape("point", [10, 10]),
        labelme_shape("oriented_rectangle", [50, 50, 80, 20, 100, 40, 70, 70]),
    ]
    save_labelme("in/a.json", "a.png", *shapes, embedded="in/a.png")
    assert (
        ptl("distort", "in/a.png", "-o", "b.png", "--matrix", SHIFT, "--json").json["dropped"] == 1
    )
    document = read_json("b.json")
    assert (document["imagePath"], document["flags"]) == ("b.png", {"night": True})
    assert np.array_equal(from_base64(document["imageData"]), Image.open("b.png"))
    circle, first, second, oriented = document["shapes"]
    assert circle == shapes[0] | {"points": [[40, 80], [50, 80]]}
    assert (first["points"], second["points"]) == (
        [[20, 10], [0, 10]],
        [[0, 30], [30, 30], [30, 50]],
    )
    assert (len(oriented["points"]), np.min(oriented["points"])) == (4, 0)

    save_labelme("in/a.json", "a.png", labelme_shape("cuboid", OUTLINE))
    assert "cannot move a cuboid" in ptl("distort", "in").stderr
    save_labelme("in/c.json", "c.png", *shapes, embedded="in/a.png")
    refused("distort", "in", cause="--ignore c.json")


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_labels_that_fit_both_frames_name_the_flag_for_that(refused, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("L", (200, 160)).save(f"a.{suffix}", exif=exif)
    save_voc("a.xml", f"a.{suffix}", voc_object([71, 61, 100, 80]))
    refused("distort", f"a.{suffix}", cause="--label-frame")
