"""COCO files, and what clipping does to the shapes that all formats share."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from distorted_sets import photo
from labelled_sets import (
    BOX,
    IDENTITY,
    SHIFT,
    read_json,
    save_coco,
    save_lit,
    save_turned,
    write,
    yolo_line,
    yolo_rows,
)
from PIL import Image, ImageOps
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO


def test_labels_are_clipped_or_dropped_and_keypoints_never_clamped(ptl):
    save_lit("in/a.png")
    boxes = [[50, 10, 40, 20], [0, 10, 62, 20], [0, 0, 10, 10]]
    write("in/a.txt", "".join(yolo_line([x + w / 2, y + h / 2, w, h]) for x, y, w, h in boxes))
    # Concave: one arm stays, and the other leaves by the top left.
    hook = [80, 40, 80, 50, 40, 50, 40, -30, 80, -30, 80, -20, 50, -20, 50, 40]
    person = {"bbox": boxes[0], "keypoints": [55, 20, 2, 70, 20, 1, 0, 0, 0], "num_keypoints": 2}
    save_coco("in/a.json", ["a.png"], person, {"bbox": boxes[2]}, {"segmentation": [hook]})
    outcome = ptl("distort", "in", "-o", "out", "--matrix", SHIFT, "--json")
    assert outcome.json["dropped"] == 3
    np.testing.assert_allclose(yolo_rows("out/a.txt"), [[15 / 200, 20 / 160, 30 / 200, 20 / 160]])
    first, second = json.loads(Path("out/a.json").read_text())["annotations"]
    assert (first["bbox"], first["num_keypoints"]) == ([0, 10, 30, 20], 1)
    assert first["keypoints"] == [0, 0, 0, 10, 20, 1, 0, 0, 0]
    arm = np.reshape(second["segmentation"], (-1, 2)).tolist()
    assert (sorted(arm), second["area"]) == ([[0, 40], [0, 50], [20, 40], [20, 50]], 200)


def test_nothing_comes_back_from_beyond_the_horizon(ptl):
    save_lit("in/a.png")
    save_lit("in/a_mask.png")
    write("in/a.txt", yolo_line([100, 80, 200, 160]) + yolo_line([190, 80, 10, 10]))
    outcome = ptl("distort", "in", "-o", "out", "--matrix", "1,0,0,0,1,0,-0.007,0,1", "--json")
    assert outcome.json["dropped"] == 1
    np.testing.assert_allclose(yolo_rows("out/a.txt"), [[0.5, 0.5, 1, 1]], atol=0.01)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_copies_get_their_own_ids_and_run_lengths_move(ptl):
    for name in ("train/1.png", "train/2.png", "val/1.png"):
        save_lit(f"in/{name}")
    lit = np.asfortranarray(cv2.imread("in/val/1.png", 0) // 255)
    text = {"size": [160, 200], "counts": coco_masks.encode(lit)["counts"].decode()}
    numbers = {"size": [160, 200], "counts": [70 * 160 + 60, *[20, 140] * 29, 20, 80 + 100 * 160]}
    for split, files in (("train", ["1.png", "2.png"]), ("val", ["C:\\mine\\1.png"])):
        runs = ({"segmentation": one, "bbox": BOX} for one in (text, numbers))
        save_coco(f"in/annotations/instances_{split}.json", files, *runs)
    ptl("distort", "in", "-o", "out", "--copies", 2)
    for split, count in (("train", 4), ("val", 2)):
        coco = COCO(f"out/annotations/instances_{split}.json")
        assert (len(coco.imgs), len(coco.anns)) == (count, 4)
        for annotation in coco.anns.values():
            picture = cv2.imread(f"out/{split}/{coco.imgs[annotation['image_id']]['file_name']}", 0)
            mask = coco.annToMask(annotation)
            assert (mask != (picture > 127)).sum() < 12
            assert (annotation["bbox"], annotation["area"]) == (
                list(cv2.boundingRect(mask.copy())),
                mask.sum(),
            )


def test_a_split_without_its_images_does_not_take_anothers(ptl, refused):
    save_lit("in/train/1.png")
    for name, number in (("train", int), ("val", float)):  # one may be cut out of the other
        save_coco(f"in/{name}.json", ["1.png"], {"bbox": list(map(number, BOX))})
    assert ptl("distort", "in", "-o", "out").status == 0
    save_coco("in/val.json", ["1.png"], {"bbox": [5, 5, 20, 20]})
    refused("distort", "in", cause="add the missing images")
    save_lit("in/val/1.png")
    assert ptl("distort", "in", "--json").json["count"] == 2


def test_the_dialects_of_cvat_and_wholebody_move(ptl, refused):
    save_lit("in/my a.PNG")
    turned = {"bbox": [75, 55, 20, 30], "attributes": {"rotation": 90}, "image_id": "1"}
    parts = {"face_box": BOX, "lefthand_box": [5, 5, 9, 9], "lefthand_valid": True}
    save_coco(
        "in/a.json", ["my%20a.png"], turned | parts | {"foot_kpts": [70, 9, 1]}, {"image_id": 9}
    )
    assert (
        "annotations of no image here (1)"
        in ptl("distort", "in", "-o", "out", "--matrix", SHIFT).stderr
    )
    (moved,) = read_json("out/a.json")["annotations"]
    assert (moved["bbox"], moved["attributes"]) == ([10, 60, 30, 20], {"rotation": 0})
    assert (moved["face_box"], moved["foot_kpts"]) == ([10, 60, 30, 20], [10, 9, 1])
    assert (moved["lefthand_box"], moved["lefthand_valid"]) == ([0, 0, 0, 0], False)
    ptl("distort", "in", "-o", "two", "--matrix", SHIFT, "--copies", 2)
    assert [len(COCO("two/a.json").imgToAnns[image]) for image in (2, 3)] == [1, 1]
    save_coco("in/a.json", ["my a.PNG"], {"segments_info": [{"id": 1}]})
    refused("distort", "in", cause="--ignore a.json")


def test_an_area_without_an_outline_stays_the_objects_own(ptl):
    save_lit("in/a.png")
    save_coco("in/a.json", ["a.png"], {"bbox": BOX, "area": 250}, {"bbox": BOX, "area": 600})
    ptl("distort", "in", "-o", "out", "--matrix", "1.5,0.5,-40,0,1,0,0,0,1")
    assert [one["area"] for one in read_json("out/a.json")["annotations"]] == [375, 55 * 20]


def test_a_size_from_before_the_exif_turn_is_settled_by_the_labels_or_by_a_flag(ptl):
    def moved(box, *flags):
        save_coco("in/a.json", ["a.jpg"], {"bbox": box})
        outcome = ptl("distort", "in", "-o", "out", "--overwrite", "--matrix", IDENTITY, *flags)
        if outcome.status:
            return outcome.stderr
        assert read_json("out/a.json")["images"][0]["width"] == 160
        return read_json("out/a.json")["annotations"][0]["bbox"]

    save_turned("in/a.jpg")
    assert "--label-frame" in moved(BOX)
    assert moved(BOX, "--label-frame", "upright") == BOX
    assert moved(BOX, "--label-frame", "stored") == [80, 70, 20, 30]
    assert moved([10, 170, 30, 20]) == [10, 170, 30, 20]  # which fits only the upright image
    assert moved([170, 10, 30, 20]) == [130, 170, 20, 30]
    photo("in/a.jpg")
    assert "resized" in moved(BOX)


def test_one_photo_whose_labels_fit_both_frames_refuses_the_job(ptl, refused):
    save_lit("in/train/a.png")
    Path("in/val").mkdir()
    save_turned("in/val/b.jpg")
    save_coco("in/all.json", ["val/b.jpg", "train/a.png"], {"bbox": BOX})
    refused("distort", "in", cause="--label-frame")
    assert ptl("distort", "in", "-o", "out", "--label-frame", "upright").status == 0
    assert ptl("distort", "in", "--split", "train").status == 0  # which only copies that photo


@pytest.mark.parametrize("orientation", range(1, 9))
def test_labels_on_the_stored_pixels_turn_as_the_image_does(ptl, orientation):
    save_lit("in/a_mask.png")
    save_turned("in/a.png", orientation, cv2.imread("in/a_mask.png", 0))
    write("in/a.txt", yolo_line([85, 70, 30, 20]))
    save_coco("in/a.json", ["a.png"], {"bbox": BOX})
    ptl("distort", "in", "-o", "out", "--matrix", IDENTITY, "--label-frame", "stored")
    upright = np.asarray(ImageOps.exif_transpose(Image.open("in/a.png")))
    left, top, width, height = cv2.boundingRect(upright)
    assert read_json("out/a.json")["annotations"][0]["bbox"] == [left, top, width, height]
    centred = yolo_rows("out/a.txt")[0].reshape(2, 2) * upright.shape[::-1]
    np.testing.assert_allclose(centred, [[left + width / 2, top + height / 2], [width, height]])
    assert np.array_equal(cv2.imread("out/a_mask.png", 0), upright)


def test_an_entry_whose_image_is_missing_does_not_take_a_namesake(ptl):
    save_lit("in/clip8/1.png")
    save_coco("in/all.json", ["clip7/1.png", "clip8/1.png"], {"bbox": BOX})
    assert "images that are not here (1)" in ptl("distort", "in", "-o", "out").stderr
    assert read_json("out/all.json")["annotations"] == []
