"""YOLO's lines, in all their dialects, and the data.yaml that says which."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from distorted_sets import contents
from labelled_sets import OUTLINE, SHIFT, SIZE, save_lit, write, yolo_line, yolo_rows


def test_keypoints_without_a_description_are_not_taken_for_a_polygon(ptl):
    save_lit("a.png")
    write("a.txt", "0 0.5 0.5 0.2 0.2 0.5 0.5 2 0.1 0.5 2")
    ptl("distort", "a.png", "-o", "b.png", "--matrix", SHIFT)
    assert Path("b.txt").read_text() == "0 0.2 0.5 0.2 0.2 0.2 0.5 2 0 0 0\n"
    write("a.txt", "0 0.5 0.5 0.2 0.2 0.5 0.5 0.1 0.5")
    write("data.yaml", "kpt_shape: [2, 2]")
    ptl("distort", "a.png", "-o", "c.png", "--matrix", SHIFT)
    assert Path("c.txt").read_text() == "0 0.2 0.5 0.2 0.2 0.2 0.5 -0.001 -0.001\n"


@pytest.mark.parametrize("described", ["task: obb\nnames: [ship]", "names: [ship]"])
def test_oriented_boxes_keep_four_corners_inside_the_frame(ptl, rng, described):
    save_lit("in/a.png")
    write("in/data.yaml", described)
    boxes = [cv2.boxPoints((rng.uniform(45, 85, 2), (60, 30), turn)) for turn in range(0, 180, 6)]
    write("in/a.txt", "".join(map(yolo_line, boxes)))
    ptl("distort", "in", "-o", "out", "--matrix", "1,0,-60,0,1,-50,0,0,1", "--min-visible", 0)
    rows = np.array(yolo_rows("out/a.txt"))
    assert (rows.shape, rows.min(), rows.max() < 1) == ((30, 8), 0, True)
    for box, row in zip(boxes, rows, strict=True):
        frame = np.float32([[0, 0], [200, 0], [200, 160], [0, 160]])
        visible, _ = cv2.intersectConvexConvex(box - np.float32([60, 50]), frame)
        assert 0.7 < cv2.contourArea(np.float32(row.reshape(4, 2) * SIZE)) / visible < 1.001
    ptl("distort", "in", "-o", "polygons", "--matrix", SHIFT, "--yolo-task", "segment")
    assert {len(row) for row in yolo_rows("polygons/a.txt")} >= {8, 10}


@pytest.mark.parametrize(
    ("shape", "extras"),
    [
        ([85, 70, 30, 20], ["0.90"]),
        ([85, 70, 30, 20], ["17"]),
        ([85, 70, 30, 20], ["0.9", "17"]),
        (OUTLINE, ["0.9"]),
        (OUTLINE, ["3"]),
        ([*OUTLINE, 65, 70], ["0.9", "3"]),
    ],
)
def test_confidences_and_track_ids_are_kept(ptl, shape, extras):
    save_lit("in/a.png")
    write("in/a.txt", yolo_line(shape, *extras) + yolo_line(shape, *extras[:-1], 1))
    ptl("distort", "in", "-o", "out", "--matrix", SHIFT)
    first, second = (line.split()[1:] for line in Path("out/a.txt").read_text().splitlines())
    assert (first[len(shape) :], second[len(shape) :]) == (extras, [*extras[:-1], "1"])
    assert float(first[0]) == pytest.approx((shape[0] - 60) / 200)


def test_lines_that_could_be_keypoints_or_polygons_are_refused(ptl, refused):
    save_lit("in/a.png")
    write("in/a.txt", yolo_line([85, 70, 30, 20, 72, 62, 98, 78, 50 + 35, 70]))
    refused("distort", "in", cause="--kpt-shape")
    refused("distort", "in", "--kpt-shape", "3,4", cause="2 or 3")
    ptl("distort", "in", "-o", "out", "--matrix", SHIFT, "--kpt-shape", "3,2")
    np.testing.assert_allclose(
        yolo_rows("out/a.txt")[0][:6].reshape(3, 2) * SIZE, [[25, 70], [30, 20], [12, 62]]
    )


def test_a_yaml_above_the_input_counts_only_if_it_leads_there(ptl):
    save_lit("set/train/images/a.png")
    write("set/train/labels/a.txt", yolo_line(OUTLINE))
    write("broken.yaml", "names: [a")
    write("other.yaml", "train: elsewhere/images\nkpt_shape: [2, 2]")
    write("set/model.yaml", "nc: 1\nkpt_shape: [2, 2]")
    ptl("distort", "set/train", "-o", "polygon", "--matrix", SHIFT)
    assert yolo_rows("polygon/labels/a.txt")[0][2] == 40 / 200
    write("set/data.yaml", "train: ../train/images\nkpt_shape: [2, 2]")
    ptl("distort", "set/train", "-o", "pose", "--matrix", "1,0,10,0,1,0,0,0,1")
    assert yolo_rows("pose/labels/a.txt")[0][2] == 100 / 200  # a width, which does not move


def test_each_set_in_a_folder_has_its_own_dialect(ptl):
    for name, more in (("pose", "kpt_shape: [2, 2]"), ("outlines", "")):
        save_lit(f"in/{name}/images/a.png")
        write(f"in/{name}/labels/a.txt", yolo_line(OUTLINE))
        write(f"in/{name}/data.yaml", f"train: images\nnames: [a]\n{more}")
    ptl("distort", "in", "-o", "out", "--matrix", "1,0,10,0,1,0,0,0,1")
    assert [yolo_rows(f"out/{one}/labels/a.txt")[0][2] for one in ("pose", "outlines")] == [
        0.5,
        0.55,
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 .5 .5 .1 .1\n0 .5 .5", "a.txt, line 2"),
        ("0 85 70 30 20", "fractions"),
        ("0 0,5 0,5 0,1 0,1", "with spaces between"),
        ("0 .5 nan .1 .1", "with spaces between"),
        ("0;.5;.5;.1;.1", "neither a box"),
        ("0 .5 .5 .1 .1 -1.2", "not a confidence"),
    ],
)
def test_a_bad_line_fails_its_image_alone(ptl, text, cause):
    save_lit("in/a.png")
    save_lit("in/b.png")
    write("in/a.txt", text)
    outcome = ptl("distort", "in", "-o", "out")
    assert (outcome.status, cause in outcome.stderr) == (3, True)
    assert set(map(str, contents("out"))) == {"b.png", "homographies.jsonl"}


def test_lines_as_numpy_saves_them_are_labels(ptl):
    save_lit("in/a.png")
    np.savetxt("in/a.txt", [[0, 0.5, 0.5, 0.2, 0.2]])
    ptl("distort", "in", "-o", "out", "--matrix", SHIFT)
    np.testing.assert_allclose(np.loadtxt("out/a.txt"), [0, 0.2, 0.5, 0.2, 0.2])
