"""Every format, on random shapes in random poses. The oracle is the distorted picture itself."""

from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from labelled_sets import (
    IDENTITY,
    SIZE,
    as_base64,
    from_base64,
    labelme_shape,
    read_json,
    save_coco,
    save_labelme,
    save_pixels,
    save_voc,
    voc_boxes,
    voc_object,
    write,
    yolo_line,
    yolo_rows,
)
from pycocotools import mask as coco_masks

pytestmark = pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")
COPIES = 6
WHOLE = ["--strength", 0.2, "--keep-in-frame"]
CUT = ["--tilt", "-40:40", "--roll", "-180:180", "--zoom", "1.2:1.5", "--min-visible", 0]
CENTRES = np.dstack(np.meshgrid(*map(np.arange, SIZE))) + 0.5  # of the pixels, from the edges


def distorted(ptl, pose, seed):
    """Yield each copy's stem and its grey picture."""
    assert ptl("distort", "in", "-o", "out", *pose, "--copies", COPIES, "--seed", seed).status == 0
    for copy in range(1, COPIES + 1):
        yield f"a-{copy}", cv2.imread(f"out/a-{copy}.png", 0)


def draw_dots(points):
    distances = np.linalg.norm(CENTRES[:, :, None] - points, axis=3)
    return np.uint8(255 * np.exp(-(distances**2) / 8).sum(axis=2).clip(0, 1))


def find_dots(picture):
    count, regions = cv2.connectedComponents(np.uint8(picture > 4))
    weights = [(regions == number) * picture for number in range(1, count)]
    return np.array([np.tensordot(one / one.sum(), CENTRES) for one in weights])


def assert_on_dots(points, dots):
    distances = np.linalg.norm(np.reshape(points, (-1, 1, 2)) - dots, axis=2)
    assert sorted(distances.argmin(axis=1)) == list(range(len(dots)))
    assert distances.min(axis=1).max() < 0.15


def depths(polygon):
    """How far each pixel's centre is inside a polygon that may have any shape."""
    contour, rows = np.float32(polygon).reshape(-1, 2), CENTRES.reshape(-1, 2).tolist()
    return np.reshape([cv2.pointPolygonTest(contour, one, True) for one in rows], SIZE[::-1])


def assert_outlines(polygon, picture):
    """The picture's half-bright contour is within half a pixel of the polygon."""
    contour, lit = np.float32(polygon).reshape(-1, 2), picture > 127
    drawn = cv2.fillPoly(np.zeros_like(picture), [np.int32((contour - 0.5) * 256)], 1, shift=8)
    for centre, is_lit in zip(CENTRES[drawn != lit].tolist(), lit[drawn != lit], strict=True):
        depth = cv2.pointPolygonTest(contour, centre, True)
        assert depth > -0.5 if is_lit else depth < 0.5
    assert cv2.contourArea(contour) == pytest.approx(picture.sum() / 255, rel=0.01)


def assert_covers(mask, picture):
    """Each pixel of a mask lies within half a pixel of where the picture is as bright as it."""
    assert picture[mask > 0].min() > 0
    assert picture[mask == 0].max() < 255
    moments = [cv2.moments(np.float32(one > limit)) for one, limit in ((mask, 0), (picture, 127))]
    mask_centre, centre = ([one["m10"] / one["m00"], one["m01"] / one["m00"]] for one in moments)
    np.testing.assert_allclose(mask_centre, centre, atol=0.15)


@pytest.mark.parametrize("seed", range(2))
def test_boxes_corners_and_points_stay_on_their_dots(ptl, seed):
    rng = np.random.default_rng(seed)
    left, top, right, bottom = box = (rng.integers(20, 60, 4) + np.repeat([0, 80], 2)).tolist()
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    centred = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
    flagged = np.c_[corners, [2, 1, 2, 2]].ravel().tolist()
    save_pixels("in/a.png", draw_dots(corners))
    write("in/a.txt", yolo_line(centred) + yolo_line(corners))
    save_coco("in/all.json", ["a.png"], {"bbox": [*box[:2], *centred[2:]], "keypoints": flagged})
    save_voc("in/a.xml", "a.png", voc_object([left + 1, top + 1, right, bottom]))
    save_voc("in/cvat/a.xml", "a.png", voc_object(map(float, box)))
    kinds = ("oriented_rectangle", "linestrip", "points", "polygon")
    shapes = [labelme_shape(kind, corners) for kind in kinds]
    shapes += [
        labelme_shape("line", corners[:2]),
        *(labelme_shape("point", p) for p in corners[2:]),
    ]
    save_labelme("in/a.json", "a.png", labelme_shape("rectangle", corners[[2, 0]]), *shapes)

    for stem, picture in distorted(ptl, WHOLE, seed):
        dots = find_dots(picture)
        low, high = dots.min(axis=0), dots.max(axis=0)
        centred, quadrilateral = (row.reshape(-1, 2) * SIZE for row in yolo_rows(f"out/{stem}.txt"))
        np.testing.assert_allclose(centred, [(low + high) / 2, high - low], atol=0.2)
        assert_on_dots(quadrilateral, dots)

        coco = read_json("out/all.json")["annotations"][int(stem[-1]) - 1]
        np.testing.assert_allclose(coco["bbox"], [*low, *(high - low)], atol=0.2)
        assert_on_dots(np.reshape(coco["keypoints"], (4, 3))[:, :2], dots)

        # Whole numbers are up to half a pixel off, and the dots are found to a tenth.
        np.testing.assert_allclose(voc_boxes(f"out/{stem}.xml"), [[*(low + 1), *high]], atol=0.6)
        np.testing.assert_allclose(voc_boxes(f"out/cvat/{stem}.xml"), [[*low, *high]], atol=0.15)

        rectangle, *others = (one["points"] for one in read_json(f"out/{stem}.json")["shapes"])
        np.testing.assert_allclose(rectangle, [low, high], atol=0.15)
        for points in (*others[:4], np.concatenate(others[4:])):
            assert_on_dots(points, dots)


@pytest.mark.parametrize("seed", range(2))
def test_outlines_follow_the_picture_over_the_edge_of_the_frame(ptl, seed):
    rng = np.random.default_rng(seed)
    angles = np.arange(12) * np.pi / 6
    star = rng.uniform(52, 62, (12, 1)) * np.c_[np.cos(angles), np.sin(angles)] + [70, 75]
    save_pixels("in/a.png", np.uint8(255 * (depths(star) + 0.5).clip(0, 1)))
    write("in/a.txt", yolo_line(star))
    save_coco("in/all.json", ["a.png"], {"segmentation": [star.ravel().tolist()]})
    save_labelme("in/a.json", "a.png", labelme_shape("polygon", star))
    corners = "".join(f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, (x, y) in enumerate(star, 1))
    box = [*star.min(axis=0), *star.max(axis=0)]
    save_voc("in/a.xml", "a.png", voc_object(box, f"<polygon>{corners}</polygon>"))
    objects = f'[{{"label": "car", "polygon": {star.tolist()}}}]'
    write("in/a_polygons.json", f'{{"imgHeight": 160, "imgWidth": 200, "objects": {objects}}}')

    counts = set()
    for stem, picture in distorted(ptl, CUT, seed):
        voc = [float(one.text) for one in ElementTree.parse(f"out/{stem}.xml").find("*/polygon")]
        for polygon in (
            yolo_rows(f"out/{stem}.txt")[0].reshape(-1, 2) * SIZE,
            read_json("out/all.json")["annotations"][int(stem[-1]) - 1]["segmentation"][0],
            read_json(f"out/{stem}.json")["shapes"][0]["points"],
            read_json(f"out/{stem}_polygons.json")["objects"][0]["polygon"],
            voc,
        ):
            assert_outlines(polygon, picture)
        tight = [*np.reshape(voc, (-1, 2)).min(axis=0), *np.reshape(voc, (-1, 2)).max(axis=0)]
        assert voc_boxes(f"out/{stem}.xml") == [tight]
        counts.add(len(voc))
    assert counts != {24}  # some were clipped


@pytest.mark.parametrize("seed", range(2))
def test_circles_and_pixels_follow_the_picture(ptl, seed):
    rng = np.random.default_rng(seed)
    centre, radius = rng.uniform(60, 80, 2), rng.uniform(40, 55)
    depth = radius - np.linalg.norm(CENTRES - centre, axis=2)
    save_pixels("in/a.png", np.uint8(255 * (depth + 0.5).clip(0, 1)))
    save_labelme("in/a.json", "a.png", labelme_shape("circle", [centre, centre + radius / 2**0.5]))
    for stem, picture in distorted(ptl, CUT, seed):
        (shape,) = read_json(f"out/{stem}.json")["shapes"]
        assert shape["shape_type"] == "polygon"
        assert_outlines(shape["points"], picture)

    Path("out").rename("circles")
    disc = np.uint8(depth > 0)
    save_pixels("in/a.png", disc * 255)
    save_pixels("in/masks/a.png", disc * 7)
    np.save("in/masks/a.npy", disc.astype(np.int64) * 70_000)
    runs = {"size": [160, 200], "counts": coco_masks.encode(disc.copy("F"))["counts"].decode()}
    save_coco("in/all.json", ["a.png"], {"segmentation": runs})
    shape = labelme_shape("mask", [3, 2, 149, 139], mask=as_base64(disc[2:140, 3:150]))
    save_labelme("in/a.json", "a.png", shape)
    for stem, picture in distorted(ptl, CUT, seed):
        (shape,) = read_json(f"out/{stem}.json")["shapes"]
        (left, top), (right, bottom) = np.int32(shape["points"])
        pasted = np.zeros_like(disc)
        pasted[top : bottom + 1, left : right + 1] = from_base64(shape["mask"])
        coco = read_json("out/all.json")["annotations"][int(stem[-1]) - 1]
        array, image = np.load(f"out/masks/{stem}.npy"), cv2.imread(f"out/masks/{stem}.png", 0)
        assert (array.dtype, set(array.ravel()), set(image.ravel())) == (int, {0, 70_000}, {0, 7})
        for mask in (pasted, coco_masks.decode(coco["segmentation"]), array, image):
            assert_covers(mask, picture)


def test_the_identity_changes_no_field(ptl, rng):
    """Not even those of objects that overhang the frame, or lie outside it."""
    save_pixels("in/a.png", rng.integers(0, 256, (160, 200, 3), np.uint8))
    save_pixels("in/a_mask.png", rng.integers(0, 3, (160, 200), np.uint8))
    write("in/a.txt", "3 0.990000 0.5 0.20 0.123456789 0.87 12\n1 .1 .1 1.2 .1 .3 .4\n")
    person = {"bbox": [190, 5, 30, 20.25], "area": 123, "keypoints": [300, 9, 2, 5, 5, 0], "x": [1]}
    turned = {"bbox": [400, 5, 30, 20], "segmentation": [], "attributes": {"rotation": 30.0}}
    save_coco("in/all.json", ["a.png"], person, turned, {"segmentation": [[1, 1, 9, 1, 9, 9]]})
    part = voc_object([5, 5, 9, 9], tag="part")
    save_voc("in/a.xml", "a.png", voc_object([0, "7.50", 230, 40], f"<!-- hard -->{part}"))
    shapes = labelme_shape("circle", [5, 5, 50, 5]), labelme_shape("rectangle", [90, 9, -4, 2])
    save_labelme("in/a.json", "a.png", *shapes, embedded="in/a.png")
    assert "dropped" not in ptl("distort", "in", "-o", "out", "--matrix", IDENTITY, "--json").json
    for name in ("a.txt", "a.xml"):
        assert Path("out", name).read_text().strip() == Path("in", name).read_text().strip()
    for name in ("a.json", "all.json"):
        assert read_json(f"out/{name}") == read_json(f"in/{name}")
    assert np.array_equal(cv2.imread("out/a_mask.png"), cv2.imread("in/a_mask.png"))
