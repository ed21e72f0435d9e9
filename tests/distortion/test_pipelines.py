"""`RandomHomography` on arrays, keywords and undeclared labels, and inside Albumentations."""

import os
import pickle
from collections import UserDict, namedtuple
from dataclasses import dataclass
from types import SimpleNamespace
from unittest import mock

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

from ptl_cli import PtlError, RandomHomography

HEIGHT, WIDTH = CANVAS = 60, 80
DISC = cv2.circle(np.zeros(CANVAS, np.uint8), (44, 27), 12, 1, -1)
DISC_BOX = [32, 15, 57, 40]
PHOTO = np.dstack([DISC * 250] * 3)
TENSOR = torch.from_numpy(PHOTO).permute(2, 0, 1)


def bounds(mask):
    left, top, width, height = cv2.boundingRect(np.uint8(np.asarray(mask) == 1))
    return [left, top, left + width, top + height]


def centre(image):
    moments = cv2.moments(np.float32(image))
    return moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]


@pytest.fixture
def albumentations():
    with mock.patch.dict(os.environ, NO_ALBUMENTATIONS_UPDATE="1"):
        return pytest.importorskip("albumentations")


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
@pytest.mark.parametrize(
    "shape", [(30, 30), (30, 30, 1), (30, 30, 3), (30, 30, 20), (2, 30, 30, 3)]
)
def test_an_array_keeps_its_shape_and_type(shape, dtype, rng):
    image = rng.integers(0, 200, shape).astype(dtype)
    turned = RandomHomography(roll=90)(image)
    assert turned.dtype == dtype
    axes = (1, 2) if len(shape) == 4 else (0, 1)
    np.testing.assert_allclose(turned, np.rot90(image, axes=axes), atol=0.01)


@pytest.mark.parametrize("needs_gradient", [False, True])
@pytest.mark.parametrize("fill", ["reflect", "edge", "crop", "white"])
def test_fills_leave_no_black(fill, needs_gradient):
    images = torch.ones(8, 3, 20, 24, requires_grad=needs_gradient)
    warp = RandomHomography(tilt=(50, 80), zoom=(0.5, 1), fill=fill)
    torch.testing.assert_close(warp(images), images)


def test_reflect_is_the_same_for_masks_and_with_a_gradient():
    mask = torch.from_numpy(DISC).float()
    warp = RandomHomography(0, zoom=1 / 3, fill="reflect", antialias=False)
    image, moved = warp(mask[None], mask)
    assert moved.sum().item() == pytest.approx(DISC.sum(), rel=0.1)  # nine small discs
    assert (image[0].round() != moved).float().mean() < 0.02
    torch.testing.assert_close(warp(mask[None].requires_grad_()), image, atol=1e-3, rtol=0)


def test_the_filter_can_be_turned_off():
    stripes = np.tile(np.uint8([0, 255]), (100, 50))
    filtered, aliased = (
        RandomHomography(0, zoom=0.43, antialias=flag)(stripes)[35:65, 35:65].std()
        for flag in (True, False)
    )
    assert filtered < 30 < 60 < aliased


@pytest.mark.parametrize(
    ("box_format", "box", "expected"),
    [
        (None, [8, 6, 24, 18], [56, 42, 72, 54]),
        ("coco", [8, 6, 16, 12], [56, 42, 16, 12]),
        ("yolo", [0.2, 0.2, 0.2, 0.2], [0.8, 0.8, 0.2, 0.2]),
    ],
)
def test_keywords_move_and_keep_their_other_columns(box_format, box, expected):
    result = RandomHomography(roll=180, bbox_format=box_format)(
        image=PHOTO,
        mask=np.dstack([DISC, DISC]),
        masks=[DISC.astype(bool)],
        bboxes=[[*box, "cat"]],
        keypoints=np.array([[0, 0, 2]]),
        classes=["cat"],
    )
    assert np.array_equal(result["image"], PHOTO[::-1, ::-1])
    assert np.array_equal(result["mask"][..., 1], DISC[::-1, ::-1])
    assert np.array_equal(result["masks"][0], DISC[::-1, ::-1])
    assert result["bboxes"][0] == pytest.approx([*expected, "cat"])
    np.testing.assert_allclose(result["keypoints"], [[79, 59, 2]], atol=1e-9)
    assert result["classes"] == ["cat"]


def test_an_image_without_objects():
    result = RandomHomography()(image=PHOTO, masks=[], bboxes=[], keypoints=np.zeros((0, 2)))
    assert (result["masks"], result["bboxes"], result["keypoints"].shape) == ([], [], (0, 2))
    boxes = tv_tensors.BoundingBoxes(torch.zeros(0, 4), format="XYXY", canvas_size=CANVAS)
    masks = tv_tensors.Mask(torch.zeros(0, *CANVAS))
    assert [len(one) for one in RandomHomography()(TENSOR, boxes, masks)] == [3, 0, 0]


@pytest.mark.parametrize("fill", [0, "edge"])
def test_a_box_is_fitted_to_its_own_mask_only(fill):
    warp = RandomHomography(roll=45, zoom=0.8, fill=fill, mask_fill=255)
    other = [20, 20, 30, 30]
    result = warp(image=PHOTO, masks=np.stack([0 * DISC, DISC]), bboxes=[DISC_BOX, other])
    assert result["bboxes"][0] == bounds(result["masks"][1])
    assert result["bboxes"][1] == warp(image=PHOTO, bboxes=[other])["bboxes"][0]


def test_in_a_batch_each_box_is_fitted_to_its_own_images_mask():
    box = tv_tensors.BoundingBoxes([DISC_BOX], format="XYXY", canvas_size=CANVAS)
    targets = [{"boxes": box, "masks": tv_tensors.Mask(DISC[None])} for _ in range(3)]
    for target in RandomHomography()(TENSOR.expand(3, -1, -1, -1), targets)[1]:
        assert target["boxes"].tolist() == [bounds(target["masks"][0])]


def test_keypoints_agree_with_torchvisions_flips():
    points = tv_tensors.KeyPoints([[0.0, 0], [3, 9]], canvas_size=(10, 10))
    flipped = v2.functional.vertical_flip(v2.functional.horizontal_flip(points))
    torch.testing.assert_close(RandomHomography(roll=180)(points), flipped)


def test_what_is_not_warped_is_not_clipped():
    boxes = tv_tensors.BoundingBoxes([[-90.0, 5, 9, 70]], format="XYWH", canvas_size=CANVAS)
    assert torch.equal(RandomHomography(p=0, zoom=2, fill="crop")(TENSOR, boxes)[1], boxes)


@dataclass
class Pair:
    mask: object
    image: object


@pytest.mark.parametrize(
    "call",
    [
        lambda warp: warp(TENSOR, torch.from_numpy(DISC).long()),
        lambda warp: warp(TENSOR, torch.from_numpy(DISC)[None]),
        lambda warp: warp(TENSOR[None], torch.from_numpy(DISC)[None]),
        lambda warp: warp(Image.fromarray(PHOTO), DISC),
        lambda warp: warp(TENSOR, Image.fromarray(DISC)),
        lambda warp: warp(PHOTO, DISC),
        lambda warp: warp(namedtuple("Pair", "x y")(PHOTO, DISC)),
        lambda warp: [*warp({"y": torch.from_numpy(DISC)[None], "x": TENSOR}).values()][::-1],
        lambda warp: [*warp(UserDict(x=PHOTO, y=DISC)).values()],
        lambda warp: [*vars(warp(Pair(DISC, PHOTO))).values()][::-1],
    ],
)
def test_a_plain_mask_moves(call):
    warp = RandomHomography(roll=30, mask_fill=7)
    mask = np.asarray(call(warp)[1]).reshape(CANVAS)
    assert np.array_equal(mask, warp(image=PHOTO, mask=DISC)["mask"])
    assert set(np.unique(mask)) == {0, 1, 7}


@pytest.mark.parametrize(
    "label",
    [
        {"boxes": torch.tensor([DISC_BOX])},
        {"boxes": torch.zeros(0, 4)},
        [{"bbox": DISC_BOX, "category_id": 3}],
        {"object": [{"bndbox": {"xmin": "32"}}]},
        {"labels": np.array([[0, 0.5, 0.5, 0.2, 0.2]])},
        torch.tensor([DISC_BOX]),
        torch.tensor(DISC_BOX),
        [DISC_BOX],
        torch.full((1, 17, 3), 5.0),
        TENSOR,
        DISC[::2, ::2],
        tv_tensors.Mask(DISC[::2]),
        SimpleNamespace(boxes=torch.tensor([DISC_BOX])),
    ],
)
def test_a_label_that_would_stay_behind_is_refused(label):
    with pytest.raises(PtlError):
        RandomHomography()(TENSOR, label)


def test_what_holds_no_positions_is_handed_back():
    others = {
        "label": 3,
        "one_hot": torch.eye(5)[:1],
        "area": torch.tensor([20.0, 30]),
        "mask_path": "a.png",
        "num_keypoints": 2,
        "size": (60, 80),
        "boxes": None,
    }
    moved = RandomHomography()(TENSOR, others)[1]
    assert all(moved[name] is others[name] for name in others)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda warp: warp(torch.from_numpy(PHOTO)), "channels first"),
        (lambda warp: warp(tv_tensors.Image(PHOTO[None]), 3), "channels first"),
        (lambda warp: warp(torch.zeros(64, 64, 13)), "channels first"),
        (lambda warp: warp(TENSOR.numpy()), "channels last"),
        (lambda warp: warp(np.zeros((10, 28, 28))), "channels last"),
        (lambda warp: warp(PHOTO, mask=DISC), "all as keywords"),
        (lambda warp: warp(mask=DISC), "image="),
        (lambda warp: warp(image=PHOTO, boxes=[DISC_BOX]), "bboxes="),
        (lambda warp: warp(image=PHOTO, bboxes=DISC_BOX), "rows"),
        (lambda warp: warp(image=PHOTO, bboxes=[[0.1, 0.1, 0.5, 0.5]]), "bbox_format"),
        (lambda warp: warp(image=PHOTO, bboxes=[[30, 20, 10, 10]]), "bbox_format"),
        (lambda _: RandomHomography(fill="reflect")(image=PHOTO, bboxes=[DISC_BOX]), "repeats"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(PtlError, match=cause):
        call(RandomHomography())


def test_in_albumentations_labels_follow_the_image(albumentations):
    warp = RandomHomography(tilt=(-20, 20), roll=(80, 100))
    pipeline = albumentations.Compose(
        [albumentations.HorizontalFlip(), warp.to_albumentations()],
        albumentations.BboxParams("coco", label_fields=["classes"]),
        albumentations.KeypointParams("xy", label_fields=["names"]),
        additional_targets={"second": "image"},
        seed=1,
        strict=True,
    )
    dot = cv2.circle(np.zeros_like(PHOTO), (44, 27), 2, (255, 255, 255), -1)
    sample = {
        "image": dot,
        "second": dot,
        "masks": np.stack([0 * DISC, DISC]),
        "bboxes": [[0, 25, 3, 5], [32, 15, 25, 25]],
        "classes": ["lost", "disc"],
        "keypoints": [[0, 30], [44, 27]],
        "names": ["lost", "middle"],
    }
    copy = pickle.loads(pickle.dumps(pipeline))
    for _ in range(5):
        result = pipeline(**sample)
        assert (result["classes"], result["names"]) == (["disc"], ["middle"])
        left, top, width, height = result["bboxes"][0]
        expected = bounds(result["masks"][1])
        assert [left, top, left + width, top + height] == pytest.approx(expected, abs=1e-3)
        assert result["keypoints"][0] == pytest.approx(centre(result["image"][..., 0]), abs=0.1)
        assert np.array_equal(result["image"], result["second"])
        assert np.array_equal(result["image"], copy(**sample)["image"])


def test_albumentations_is_told_how_to_get_its_transform(albumentations):
    with pytest.raises(AttributeError, match="to_albumentations"):
        albumentations.Compose([RandomHomography()])


def test_in_albumentations_angles_turn_as_in_its_own_transforms(albumentations):
    ours, theirs = (
        albumentations.Compose([one], keypoint_params=albumentations.KeypointParams("xyas"))(
            image=PHOTO, keypoints=[[50, 20, 10, 2]]
        )["keypoints"]
        for one in (
            RandomHomography(roll=30, zoom=0.5).to_albumentations(),
            albumentations.Affine(scale=(0.5, 0.5), rotate=(30, 30), p=1),
        )
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_albumentations_can_save_and_replay_it(albumentations):
    warp = RandomHomography(tilt=(10, 40), fill=(1, 2, 3)).to_albumentations()
    albumentations.save(albumentations.ReplayCompose([warp]), "pipeline.json")
    first = albumentations.load("pipeline.json")(image=PHOTO)
    again = albumentations.ReplayCompose.replay(first["replay"], images=np.stack([PHOTO] * 2))
    assert first["image"][0, 0].tolist() == [1, 2, 3]
    assert np.array_equal(again["images"][1], first["image"])
