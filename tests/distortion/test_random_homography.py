"""`RandomHomography`, against OpenCV and the pictures that it makes."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import interpolate
from torchvision import tv_tensors
from torchvision.transforms import v2

from ptl_cli import PtlError, RandomHomography

CANVAS = 60, 80


def smooth(count, channels=3):
    return interpolate(torch.rand(count, channels, 4, 4), CANVAS, mode="bilinear")


def boxes(rows, format="XYXY"):
    return tv_tensors.BoundingBoxes(torch.tensor(rows).float(), format=format, canvas_size=CANVAS)


@pytest.mark.parametrize(
    "prepare",
    [
        lambda x: x,
        lambda x: (x * 255).byte(),
        lambda x: (x * 255).byte().contiguous(memory_format=torch.channels_last),
        lambda x: (x * 255).short(),
        lambda x: x.half(),
        lambda x: x.requires_grad_(),
    ],
)
def test_each_image_of_a_batch_has_its_own_matrix(prepare):
    images, transform = prepare(smooth(5)), RandomHomography(0.15, fill=(1, 0, 1))
    warped = transform(images)
    assert (warped.dtype, warped.requires_grad) == (images.dtype, images.requires_grad)
    assert len(transform.matrices.unique(dim=0)) == 5
    arrays = (one.detach().float().permute(0, 2, 3, 1).numpy() for one in (images, warped))
    for image, output, matrix in zip(*arrays, transform.matrices.numpy(), strict=True):
        expected = cv2.warpPerspective(image, matrix, CANVAS[::-1], borderValue=(1, 0, 1))
        assert np.abs(expected - output).mean() < 0.003 * image.max()


def test_labels_follow_their_own_image():
    images = torch.zeros(4, 1, *CANVAS)
    images[..., 20:36, 30:50] = 1
    corners = torch.tensor([[30.0, 20], [50, 20], [50, 36], [30, 36]])
    labels = {
        "boxes": [boxes([[30, 20, 20, 16]], "XYWH")] * 4,
        "points": tv_tensors.KeyPoints((corners - 0.5).expand(4, 4, 2), canvas_size=CANVAS),
        "classes": torch.arange(4),
    }
    transform = RandomHomography(tilt=(-30, 30), roll=(-40, 40))
    torch.manual_seed(1)
    warped, moved = transform(images, labels)
    torch.manual_seed(1)
    _, masks = transform(images, tv_tensors.Mask(images[:, 0].long() * 1000))
    assert moved["classes"] is labels["classes"]
    for number, points in enumerate(moved["points"].numpy()):
        lit, drawn = cv2.moments(warped[number, 0].numpy()), cv2.moments(points)
        assert drawn["m10"] / drawn["m00"] == pytest.approx(lit["m10"] / lit["m00"], abs=0.05)
        assert drawn["m01"] / drawn["m00"] == pytest.approx(lit["m01"] / lit["m00"], abs=0.05)
        expected = [[*points.min(axis=0) + 0.5, *np.ptp(points, axis=0)]]
        np.testing.assert_allclose(moved["boxes"][number], expected, atol=1e-3)
        assert (masks[number] != (warped[number, 0] > 0.5) * 1000).sum() < 8


def test_in_a_pipeline_what_leaves_the_frame_is_removed_and_not_clamped():
    target = {"boxes": boxes([[0, 25, 6, 35], [35, 25, 45, 35]]), "labels": torch.tensor([7, 8])}
    pipeline = v2.Compose([RandomHomography(roll=90), v2.SanitizeBoundingBoxes()])
    assert pipeline(Image.new("RGB", (80, 60)), target)[1]["labels"].tolist() == [8]
    point = tv_tensors.KeyPoints([[2.0, 30]], canvas_size=CANVAS)
    assert RandomHomography(roll=90)(point).tolist() == [[40, 67]]


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "CMYK", "I;16", "F"])
def test_a_pil_image_keeps_its_mode(mode):
    image = v2.functional.to_pil_image(smooth(1)[0, :, :, :60]).convert(mode.replace(";16", ""))
    image = image.convert(mode)
    turned = RandomHomography(roll=90)(image)
    assert (turned.mode, turned.getpalette()) == (mode, image.getpalette())
    np.testing.assert_allclose(np.float32(turned), np.rot90(np.float32(image)), atol=0.01)


def test_a_grey_pil_image_after_a_photo_is_a_mask(rng):
    mask = Image.fromarray(rng.choice(np.uint8([0, 9]), CANVAS))
    _, moved = RandomHomography(mask_fill=255)(Image.new("RGB", mask.size), mask)
    named = RandomHomography(mask_fill=255)({"mask": mask, "photo": Image.new("RGB", mask.size)})
    assert set(np.unique(moved)) == set(np.unique(named["mask"])) == {0, 9, 255}


def test_in_a_batch_of_two_a_list_of_masks_differs_from_two_stacks():
    images = (smooth(2, 1) > 0.5).float()
    stack, own = (
        tv_tensors.Mask(images[:, 0]),
        [tv_tensors.Mask(one.repeat(2, 1, 1)) for one in images],
    )
    warped, first, second, listed = RandomHomography()(images, stack, stack, own)
    assert torch.equal(first, second)
    assert torch.equal(torch.stack(listed)[:, 1], first)
    assert (first != warped[:, 0].round()).float().mean() < 0.01


def test_torchs_seed_decides_and_a_video_has_one_pose():
    transform, video = RandomHomography(), tv_tensors.Video(smooth(1).expand(3, -1, -1, -1))
    torch.manual_seed(5)
    first, second = transform(video), transform(video)
    torch.manual_seed(5)
    assert torch.equal(transform(video), first)
    assert not torch.equal(first, second)
    assert torch.equal(first[0], first[2])


def test_p_leaves_some_exactly_as_they_are(threads):
    threads(2)
    images = torch.rand(3000, 1, 28, 28)
    same = (RandomHomography(p=0.25)(images) == images).flatten(1).all(dim=1)
    assert same.float().mean() == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize(
    "call",
    [
        lambda: RandomHomography(0.2, tilt=10),
        lambda: RandomHomography(1.5),
        lambda: RandomHomography(tilt=(0, 70), pan=60, fov=90, keep_in_frame=True),
        lambda: RandomHomography(pan=(1, 2, 3)),
        lambda: RandomHomography(fill=(1, 2))(smooth(1)),
        lambda: RandomHomography()(smooth(2), boxes([[0, 0, 1, 1], [0, 0, 2, 2]])),
    ],
)
def test_mistakes_are_refused(call):
    with pytest.raises(PtlError):
        call()


@pytest.mark.parametrize("fill", [np.array(5.0), torch.tensor(5.0), np.full(3, 5.0)[::-1]])
@pytest.mark.parametrize("needs_gradient", [False, True])
def test_a_fill_may_be_any_kind_of_array(fill, needs_gradient):
    image = torch.full((3, 20, 24), 5.0, requires_grad=needs_gradient)
    torch.testing.assert_close(RandomHomography(0.3, fill=fill)(image), image)


def test_a_mask_of_one_column_may_have_any_strides():
    mask = tv_tensors.Mask(torch.arange(9)[None].T - 2**40)
    assert torch.equal(RandomHomography(0)(mask), mask)
