"""Labels follow their images through `ptl distort`. The oracles are the pictures themselves."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from distorted_sets import contents, photo, record
from PIL import ExifTags, Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

SIZE = np.array([200, 160])
ZOOM = "3,0.2,-170,-0.1,3,-130,0.0004,0.0002,1"
SHIFT = "1,0,-60,0,1,0,0,0,1"
BOX = [70, 60, 30, 20]  # left, top, width, height
OUTLINE = [70, 60, 100, 60, 100, 80, 70, 80]


def save_lit(name):
    pixels = np.zeros(SIZE[::-1], np.uint8)
    pixels[60:80, 70:100] = 255
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(name, pixels)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def yolo_line(points, category=0):
    return f"{category} " + " ".join(map(str, (np.reshape(points, (-1, 2)) / SIZE).ravel())) + "\n"


def yolo_rows(name):
    return [np.array(line.split()[1:], float) for line in Path(name).read_text().splitlines()]


def save_coco(name, files, *annotations):
    images = [
        {"id": number, "file_name": file, "width": 200, "height": 160}
        for number, file in enumerate(files, 1)
    ]
    own = [
        {"id": number, "image_id": 1, "category_id": 1, "iscrowd": 0, **one}
        for number, one in enumerate(annotations, 1)
    ]
    categories = [{"id": 1, "name": "thing"}]
    write(name, json.dumps({"images": images, "annotations": own, "categories": categories}))


def assert_outlines_the_light(points, name):
    """The same centre and area, from pixel edges."""
    lit, drawn = (
        cv2.moments(cv2.imread(name, 0) / 255),
        cv2.moments(np.float32(points).reshape(-1, 2)),
    )
    for axis in ("m10", "m01"):
        assert drawn[axis] / drawn["m00"] == pytest.approx(lit[axis] / lit["m00"] + 0.5, abs=0.05)
    assert drawn["m00"] == pytest.approx(lit["m00"], rel=0.003)


@pytest.mark.parametrize("pose", [["--matrix", ZOOM], ["--tilt", 30, "--roll", 20], ["--seed", 3]])
def test_every_kind_agrees_with_the_picture(ptl, pose):
    save_lit("in/images/a.png")
    save_lit("in/masks/a.png")
    write("in/labels/a.txt", yolo_line(OUTLINE) + yolo_line([85, 70, 30, 20]))
    corners = [value for x, y in np.reshape(OUTLINE, (4, 2)).tolist() for value in (x, y, 2)]
    save_coco(
        "in/all.json", ["a.png"], {"bbox": BOX, "segmentation": [OUTLINE], "keypoints": corners}
    )
    assert ptl("distort", "in", "-o", "out", *pose, "--json").json["count"] == 1

    (annotation,) = COCO("out/all.json").loadAnns(1)
    polygon, box = (row.reshape(-1, 2) * SIZE for row in yolo_rows("out/labels/a.txt"))
    keypoints = np.reshape(annotation["keypoints"], (4, 3))[:, :2]
    for points in (polygon, annotation["segmentation"][0], keypoints):
        assert_outlines_the_light(points, "out/images/a.png")
    low, sides = polygon.min(axis=0), np.ptp(polygon, axis=0)
    np.testing.assert_allclose(annotation["bbox"], [*low, *sides], atol=0.01)
    np.testing.assert_allclose(box, [low + sides / 2, sides], atol=0.01)
    mask, picture = (cv2.imread(f"out/{folder}/a.png", 0) for folder in ("masks", "images"))
    assert set(np.unique(mask)) == {0, 255}
    assert picture[mask > 0].min() > 50
    assert picture[mask == 0].max() < 205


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


def test_one_image_takes_the_labels_beside_it(ptl, refused):
    for name in ("a.png", "a_mask.png", "a_other.png"):
        save_lit(name)
    write("a.txt", yolo_line(OUTLINE))
    result = ptl("distort", "a.png", "-o", "b.png", "--json").json
    assert sorted(result["labels"]) == ["b.txt", "b_mask.png"]
    assert_outlines_the_light(yolo_rows("b.txt")[0].reshape(-1, 2) * SIZE, "b.png")
    refused("distort", "a.png", "-o", "a.jpg", "--overwrite", cause="a.txt is also an input")


def test_what_cannot_move_is_named(ptl):
    save_lit("set/images/a.png")
    write("set/labels/a.txt", yolo_line(OUTLINE))
    assert "labels are left behind" in ptl("distort", "set/images").stderr.replace("set/", "")
    for name in ("README.md", "a.xml", "a.txt"):
        write(f"set/images/{name}", "3 cats on a sofa")
    notes = ptl("distort", "set/images", "-o", "out").stderr
    assert all(name in notes for name in ("a.xml", "a.txt"))
    assert set(map(str, contents("out"))) == {"a.png", "homographies.jsonl"}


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


def test_keypoints_without_a_description_are_not_taken_for_a_polygon(ptl):
    save_lit("a.png")
    write("a.txt", "0 0.5 0.5 0.2 0.2 0.5 0.5 2 0.1 0.5 2")
    ptl("distort", "a.png", "-o", "b.png", "--matrix", SHIFT)
    assert Path("b.txt").read_text() == "0 0.2 0.5 0.2 0.2 0.2 0.5 2 0 0 0\n"
    write("a.txt", "0 0.5 0.5 0.2 0.2 0.5 0.5 0.1 0.5")
    write("data.yaml", "kpt_shape: [2, 2]")
    ptl("distort", "a.png", "-o", "c.png", "--matrix", SHIFT)
    assert Path("c.txt").read_text() == "0 0.2 0.5 0.2 0.2 0.2 0.5 0 0\n"


def test_cocos_dialects_move_or_are_named(ptl):
    save_lit("in/my a.PNG")
    turned = {"bbox": [75, 55, 20, 30], "attributes": {"rotation": 90}, "face_box": BOX}
    save_coco("in/a.json", ["my%20a.png"], turned | {"image_id": "1"}, {"image_id": 9})
    notes = ptl("distort", "in", "-o", "out", "--matrix", SHIFT).stderr
    assert "annotations of no image here (1); the field face_box" in notes
    (moved,) = json.loads(Path("out/a.json").read_text())["annotations"]
    assert (moved["bbox"], moved["attributes"]) == ([10, 60, 30, 20], {"rotation": 0})
    assert "face_box" not in moved
    ptl("distort", "in", "-o", "two", "--matrix", SHIFT, "--copies", 2)
    assert [len(COCO("two/a.json").imgToAnns[image]) for image in (2, 3)] == [1, 1]


@pytest.mark.parametrize("name", ["a_mask.png", "mask_a.tif"])
def test_a_mask_of_single_bits_stays_one(ptl, name):
    save_lit("in/a.png")
    Image.open("in/a.png").convert("1").save(f"in/{name}")
    ptl("distort", "in", "-o", "out", "--matrix", SHIFT, "--mask-fill", 255, "--copies", 2)
    moved = Image.open("out/" + name.replace("a_", "a-2_").replace("_a", "_a-2"))
    assert np.array_equal(moved.convert("L"), Image.open("out/a-2.png"))


def test_classes_that_are_named_like_labels_stay_photos(ptl):
    for name in ("mask/1.png", "no_mask/1.png", "face/1.png", "face_mask/1.png", "labels/1.jpg"):
        photo(f"in/{name}")
    assert ptl("distort", "in", "--json").json["count"] == 5
    for name in ("K", "L", "parts"):
        save_lit(f"glyphs/{name}/{name}.png")
    assert ptl("distort", "glyphs", "--json").json["count"] == 3
    for name in ("invoices/1.png", "shipping_labels/1.png"):  # no rule can tell this from a mask
        save_lit(f"scans/{name}")
    assert "--no-labels" in ptl("distort", "scans").stderr


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "0 .5 .5 .1 .1\n0 .5 .5", "a.txt, line 2"),
        ("a.txt", "0 85 70 30 20", "fractions"),
        ("a.txt", "0 0,5 0,5 0,1 0,1", "with spaces between"),
        ("a.txt", "0" + " .5" * 7, "kpt_shape"),
        ("a.txt", "0;.5;.5;.1;.1", "neither a box"),
        ("a.txt", "0 .5 .5 .1 .1 .9 17", "fractions"),
        ("a_mask.png", None, "is 60 x 40 px, but its image 200 x 160"),
    ],
)
def test_a_bad_label_fails_its_image_alone(ptl, name, text, cause):
    save_lit("in/a.png")
    save_lit("in/b.png")
    write(f"in/{name}", text) if text else photo(f"in/{name}")
    outcome = ptl("distort", "in", "-o", "out")
    assert (outcome.status, cause in outcome.stderr) == (3, True)
    assert set(map(str, contents("out"))) == {"b.png", "homographies.jsonl"}


def test_labels_from_before_an_exif_turn_are_not_guessed_at(ptl):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    save_coco("in/a.json", ["a.jpg"], {"bbox": BOX})
    Image.new("RGB", (200, 160)).save("in/a.jpg", exif=exif)
    outcome = ptl("distort", "in")
    assert (outcome.status, "EXIF orientation" in outcome.stderr) == (1, True)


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


def test_a_split_without_its_images_does_not_take_anothers(ptl, refused):
    save_lit("in/train/1.png")
    for name, number in (("train", int), ("val", float)):  # one may be cut out of the other
        save_coco(f"in/{name}.json", ["1.png"], {"bbox": list(map(number, BOX))})
    assert ptl("distort", "in", "-o", "out").status == 0
    save_coco("in/val.json", ["1.png"], {"bbox": [5, 5, 20, 20]})
    refused("distort", "in", cause="add the missing images")
    save_lit("in/val/1.png")
    assert ptl("distort", "in", "--json").json["count"] == 2


def test_a_preview_draws_the_labels_and_writes_nothing_else(ptl, refused):
    save_lit("in/a.png")
    refused("distort", "in", "--preview", "-o", "in/a.png", "--overwrite", cause="never replaced")
    bare = cv2.imread(ptl("distort", "in", "--preview", "--json").json["output"])
    save_coco("in/a.json", ["a.png"], {"bbox": BOX})
    labelled = cv2.imread(ptl("distort", "in", "--preview", "-o", "out", "--json").json["output"])
    top, bottom = np.array_split(np.ptp(labelled, axis=2) > 50, 2)
    assert (np.ptp(bare, axis=2).max(), top.any(), bottom.any()) == (0, True, True)
    assert sorted(map(str, Path().glob("[!.]*"))) == ["in", "in-preview-2.png", "in-preview.png"]
