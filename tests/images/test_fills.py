"""The reflect, edge and crop fills, and masks of any type and size."""

import cv2
import numpy as np
import pytest
from PIL import Image

from ptl_cli.distortion.settings import Distortion
from ptl_cli.geometry.homography import Size, affine, frame_corners, project
from ptl_cli.images.warp import warp_image, warp_mask, warp_mask_planes, warp_planes

SIZE = Size(37, 25)
STEEP = [[-80, 80], [-60, 60], [-180, 180], [30, 90]]  # which often shows the horizon


def matrices_of(distortion, count):
    return distortion.matrices(distortion.poses(count), SIZE)


@pytest.mark.parametrize(("mode", "padding"), [("reflect", "symmetric"), ("edge", "edge")])
@pytest.mark.parametrize("method", ["bilinear", "compiled"])
def test_a_mode_is_the_warp_of_a_padded_image(mode, padding, method, rng):
    image = rng.integers(0, 256, (*SIZE[::-1], 3), np.uint8)
    padded = np.pad(image, [(200, 200), (200, 200), (0, 0)], padding)
    for matrix in matrices_of(Distortion(0.2, zoom=[0.4, 1]), 10):
        arguments = image[None, None], matrix[None], SIZE, mode, method
        warped = warp_planes(*arguments, antialias=False)[0, 0]
        expected = cv2.warpPerspective(padded, matrix @ affine(1, np.full(2, -200)), SIZE)
        np.testing.assert_allclose(warped.astype(int), expected, atol=1)
        mask = warp_mask(image, matrix, SIZE, mode=mode)
        nearest = warp_mask(padded, matrix @ affine(1, np.full(2, -200)), SIZE)
        assert (mask != nearest).mean() < 0.005


@pytest.mark.parametrize("mode", ["reflect", "edge", "crop"])
@pytest.mark.parametrize("channels", [3, 4])
def test_no_mode_shows_a_border_even_beyond_the_horizon(mode, channels):
    distortion = Distortion(camera=STEEP, fill=mode)
    images = np.full((40, *SIZE[::-1], channels), 200, np.uint8)
    warped = distortion.warp(images, matrices_of(distortion, 40), mode, compiled=True)
    assert abs(warped.astype(int) - 200).max() <= 1


@pytest.mark.parametrize("settings", [{"strength": 0.6}, {"camera": STEEP, "zoom": [0.5, 1]}])
def test_crop_zooms_in_just_enough(settings):
    matrices = matrices_of(Distortion(**settings, fill="crop"), 200)
    seen = project(np.linalg.inv(matrices), frame_corners(SIZE)) + 0.5
    margins = np.minimum(seen, SIZE - seen).min(axis=(1, 2))
    np.testing.assert_allclose(margins, 0, atol=1e-6)


def test_what_is_left_unwarped_is_neither_zoomed_nor_cropped():
    distortion = Distortion(unwarped_train=1, zoom=[2, 3], fill="crop")
    assert (matrices_of(distortion, 3) == np.eye(3)).all()


def test_zoom_scales_about_the_centre(ptl):
    Image.new("L", (11, 21)).save("a.png")
    matrix = ptl("distort", "a.png", "--strength", 0, "--zoom", 2, "--json").json["matrix"]
    np.testing.assert_allclose(matrix, [[2, 0, -5], [0, 2, -10], [0, 0, 1]])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--zoom 0", "zoom must lie"),
        ("--zoom big", "--zoom takes a factor"),
        ("--fill mirror", "reflect, edge, crop or a colour"),
        ("--fill crop --keep-in-frame", "kept in frame"),
    ],
)
def test_mistakes_are_refused(flags, cause, refused):
    Image.new("L", (8, 8)).save("a.png")
    refused("distort", "a.png", *flags.split(), cause=cause)


@pytest.mark.parametrize("fill", [None, "reflect", "edge"])
@pytest.mark.parametrize(("dtype", "channels"), [("u1", 1), ("u1", 3), ("f4", 3), ("f4", 5)])
def test_the_compiled_warp_agrees_with_opencv_at_any_size(fill, dtype, channels, rng):
    for size in (Size(2, 2), Size(3, 7), Size(1, 20), Size(45, 23)):
        images = rng.integers(0, 256, (12, 2, size.height, size.width, channels)).astype(dtype)
        distortion = Distortion(0.24)
        matrices = distortion.matrices(distortion.poses(12), size)
        plain, compiled = (
            warp_planes(images, matrices, size, fill or np.arange(channels), method)
            for method in ("bilinear", "compiled")
        )
        np.testing.assert_allclose(np.float32(compiled), plain, atol=1 if dtype == "u1" else 0.1)


def test_many_channels_can_shrink_far():
    image = np.tile(np.arange(5, dtype=np.float32), (90, 70, 1))
    warped = warp_image(image, affine(0.07), fill="edge")
    np.testing.assert_allclose(warped, image, atol=1e-4)


def test_a_fill_of_nan_stays_outside():
    image = np.ones((1, 1, 20, 40, 1), np.float32)
    warped = warp_planes(image, affine(1, np.array([[5, 0]])), Size(40, 20), np.nan, "compiled")
    assert np.isnan(warped[..., :5, :]).all()
    assert (warped[..., 5:, :] == 1).all()


@pytest.mark.parametrize("mode", [None, "reflect", "edge"])
def test_the_compiled_masks_agree_with_opencvs(mode, rng):
    masks = rng.integers(-(2**40), 2**40, (30, 1, *SIZE[::-1]))
    matrices = matrices_of(Distortion(camera=STEEP), 30)
    pairs = zip(masks[:, 0, ..., None], matrices, strict=True)
    plain = np.array([warp_mask(mask, matrix, SIZE, -1, mode)[..., 0] for mask, matrix in pairs])
    assert (warp_mask_planes(masks, matrices, -1, mode)[:, 0] != plain).mean() < 0.002


@pytest.mark.parametrize(("dtype", "channels"), [("u1", 2), ("u2", 1), ("i4", 1), ("f8", 5)])
def test_a_mask_past_opencvs_short_integers(dtype, channels, rng):
    mask = rng.integers(0, 200, (2, 40_000, channels)).astype(dtype)
    shift, size = affine(1, np.array([5, 0])), Size.of(mask)
    expected = np.hstack([np.full_like(mask[:, :5], 255), mask[:, :-5]])
    assert np.array_equal(warp_mask(mask, shift, size, 255), expected)
    planes = warp_mask_planes(mask.transpose(2, 0, 1)[None], shift[None], 255)
    assert np.array_equal(planes[0].transpose(1, 2, 0), expected)


def test_grey_with_alpha_past_opencvs_short_integers():
    image = np.full((2, 40_000, 2), 200, np.uint8)
    assert (warp_image(image, affine(1, np.array([5, 0])))[:, 5:] == 200).all()
