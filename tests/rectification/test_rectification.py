"""`rectify` in Python, against generated pairs whose matrix is known."""

import cv2
import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info

from ptl_cli import PtlError, rectify
from ptl_cli.datasets.named import load_named
from ptl_cli.distortion.sets import distort_dataset
from ptl_cli.distortion.settings import Distortion
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.jacobian import from_parameters, jacobian_along
from ptl_cli.geometry.polygons import area, overlap
from scenes.pairs import (
    WORDS,
    blank_form,
    corner_error,
    corners_of,
    form_photo,
    hard_view,
    point_error,
    texture,
)

PICTURE = texture(np.random.default_rng(0), 480, 360)
MILD = np.array([[0.95, 0.06, 8], [-0.04, 1.02, -5], [1e-4, -5e-5, 1]])


def view(matrix, size=(480, 360), picture=PICTURE):
    """Drawn four times as large and then reduced, as a camera would average it."""
    finer = np.array([[4, 0, 1.5], [0, 4, 1.5], [0, 0, 1]]) @ matrix
    return cv2.resize(
        cv2.warpPerspective(picture, finer, (4 * size[0], 4 * size[1])),
        size,
        interpolation=cv2.INTER_AREA,
    )


def about_centre(linear, size=(480, 360)):
    matrix = np.eye(3)
    matrix[:2, :2], matrix[:2, 2] = linear, np.divide(size, 2) - linear @ (240, 180)
    return matrix


def turn(degrees):
    return cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]


def test_the_jacobian_is_the_derivative_of_the_mapping(rng):
    points, vectors = rng.normal(size=(2, 5, 2))
    for parameter, row in enumerate(jacobian_along(*points.T, *vectors.T)):
        moved = cv2.perspectiveTransform(
            points[None], from_parameters(1e-7 * np.eye(8)[parameter])
        )[0]
        np.testing.assert_allclose(((moved - points) * vectors).sum(1) / 1e-7, row, atol=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_the_overlap_is_what_lands_in_frame(seed):
    matrix = np.eye(3) + np.random.default_rng(seed).normal(
        0, [[0.3, 0.3, 50], [0.3, 0.3, 50], [5e-3, 5e-3, 0]]
    )
    x, y, w = np.tensordot(matrix, [*np.mgrid[:300, :200], np.ones((300, 200))], 1)
    inside = (w > 0) & (np.abs(x / w - 124.5) < 125) & (np.abs(y / w - 74.5) < 75)
    assert area(overlap(Size(300, 200), Size(250, 150), matrix)) == pytest.approx(
        inside.sum(), abs=100
    )


@pytest.mark.parametrize("seed", range(6))
def test_exact_under_shadow_gamma_noise_and_occlusion(seed):
    image, truth = hard_view(np.random.default_rng(seed), PICTURE)
    assert corner_error(rectify(image, PICTURE).matrix, truth, PICTURE) < 0.1


@pytest.mark.parametrize(
    "linear",
    [
        turn(90),
        turn(180),
        turn(-127) * 0.8,
        turn(20) * 0.35,
        turn(70) @ np.diag([1, 0.22]) @ turn(25),
    ],
    ids=["quarter", "half", "odd", "far", "grazing"],
)
def test_finds_its_own_start(linear):
    truth = about_centre(linear, (500, 500))
    result = rectify(view(truth, (500, 500)), PICTURE)
    assert point_error(np.linalg.inv(result.matrix), truth, corners_of(480, 360)) < 0.2


def test_a_close_up_of_a_small_part():
    scene = texture(np.random.default_rng(1), 1600, 1200)
    result = rectify(cv2.resize(scene[500:740, 300:620], None, fx=2, fy=2), scene)
    truth = [[0.5, 0, 299.75], [0, 0.5, 499.75], [0, 0, 1]]
    assert point_error(result.matrix, truth, corners_of(640, 480)) < 0.1


def test_opencv_and_the_layer_repeat_the_picture():
    image = view(MILD, (500, 380))
    result = rectify(image, PICTURE)
    assert result.mse_after < result.mse_before / 10
    assert (
        np.abs(
            cv2.warpPerspective(image, result.matrix, (480, 360)).astype(int) - result.image
        ).max()
        <= 1
    )
    layered = result.to_layer()(torch.from_numpy(image).permute(2, 0, 1)[None].float())
    np.testing.assert_allclose(layered[0].permute(1, 2, 0).detach(), result.image, atol=1)


@pytest.mark.parametrize(
    "stored",
    [
        lambda x: x[..., 1],
        lambda x: x.astype(np.uint16),
        lambda x: x * np.uint16(257),
        lambda x: x * 1e3 - 7,
        lambda x: x / 1e5,
    ],
    ids=["grey", "8 in 16 bits", "16 bits", "large floats", "small floats"],
)
def test_any_depth_range_and_colour(stored):
    image = stored(view(MILD))
    result = rectify(image, PICTURE)
    assert corner_error(result.matrix, MILD, PICTURE) < 0.1
    assert result.image.shape == PICTURE.shape[: image.ndim]


@pytest.mark.parametrize(
    ("motion", "linear"),
    [
        ("translation", np.eye(2)),
        ("similarity", 0.8 * turn(30)),
        ("affine", np.array([[0.9, 0.2], [0, 1.1]])),
    ],
)
def test_a_motion_keeps_to_its_kind_or_fails(motion, linear):
    truth = about_centre(linear, (470.6, 371.4))
    result = rectify(view(truth), PICTURE, motion=motion)
    (a, b, _), (c, d, _), last = result.matrix
    assert corner_error(result.matrix, truth, PICTURE) < 0.05
    np.testing.assert_allclose(last, [0, 0, 1], atol=1e-12)
    assert motion == "affine" or np.allclose([a, b], [d, -c], atol=1e-12)
    assert motion != "translation" or np.allclose([a, b], [1, 0], atol=1e-12)


def test_too_narrow_a_motion_fails():
    assert rectify(view(about_centre(turn(25))), PICTURE, motion="translation").status == "failed"


@pytest.mark.parametrize("hidden_by", ["mask", "the reference's alpha", "the image's alpha"])
def test_ignored_pixels_do_not_vote(hidden_by):
    image = np.hstack([np.roll(PICTURE, 9, axis=0)[:, :320], np.roll(PICTURE, -6, axis=0)[:, 320:]])
    right = np.uint8(np.broadcast_to(np.arange(480) >= 320, (360, 480))) * 255
    assert rectify(image, PICTURE, motion="translation").matrix[1, 2] == pytest.approx(-9, abs=0.05)
    arguments = {
        "mask": {"image": image, "reference": PICTURE, "mask": right},
        "the reference's alpha": {"image": image, "reference": np.dstack([PICTURE, right])},
        "the image's alpha": {"image": np.dstack([image, right]), "reference": PICTURE},
    }
    assert rectify(**arguments[hidden_by], motion="translation").matrix[1, 2] == pytest.approx(
        6, abs=0.05
    )


def test_a_drawing_held_only_in_alpha():
    form = blank_form(0)
    drawing = np.dstack([np.zeros_like(form), 255 - form])
    assert corner_error(rectify(view(MILD, (827, 1169), form), drawing).matrix, MILD, form) < 0.2


@pytest.mark.parametrize("quarter_turns", range(4))
def test_a_filled_form_fits_its_own_template_only(quarter_turns, rng):
    form = blank_form(quarter_turns)
    photo, truth = form_photo(rng, form, quarter_turns, creased=quarter_turns == 3)
    assert corner_error(rectify(photo, form).matrix, truth, form) < (
        8 if quarter_turns == 3 else 0.3
    )
    assert "detail lines up" in rectify(photo, blank_form(10 + quarter_turns)).reason


def sheet_with_heading(lines_of_text):
    sheet = np.full((990, 700), 255, np.uint8)
    cv2.putText(sheet, "Harbour Office", (40, 70), cv2.FONT_HERSHEY_SIMPLEX, 1.2, 0, 2, cv2.LINE_AA)
    for line in range(lines_of_text):
        words = " ".join(np.random.default_rng(line).choice(WORDS, 9))
        cv2.putText(
            sheet, words, (40, 100 + 18 * line), cv2.FONT_HERSHEY_SIMPLEX, 0.45, 0, 1, cv2.LINE_AA
        )
    return sheet


@pytest.mark.parametrize("seed", range(3))
def test_ruled_lines_under_a_small_heading_are_not_off_by_a_row(seed):
    form = sheet_with_heading(1)
    form[140:940:28, 40:660] = 60
    photo, truth = form_photo(np.random.default_rng(seed), form, seed, creased=False)
    assert corner_error(rectify(photo, form).matrix, truth, form) < 1


def test_a_busy_letterhead_does_not_outvote_a_sparse_page(rng):
    forms = [sheet_with_heading(9), sheet_with_heading(9)]
    for form in forms:
        for top in range(int(rng.integers(290, 330)), 900, int(rng.integers(50, 90))):
            left = int(rng.integers(40, 240))
            cv2.putText(
                form,
                rng.choice(WORDS),
                (left, top),
                cv2.FONT_HERSHEY_SIMPLEX,
                0.45,
                0,
                1,
                cv2.LINE_AA,
            )
            form[top, left + 100 : left + 350] = 0
    photo, _ = form_photo(rng, forms[0], 0, creased=False)
    assert [rectify(photo, form).status for form in forms] == ["ok", "failed"]


def test_digits():
    digits = load_named("digits")
    originals, warped = (
        digits.splits["test"].images,
        distort_dataset(digits, Distortion()).splits["test"],
    )
    errors = []
    for original, image, truth in zip(originals[:60], warped.images, warped.matrices, strict=False):
        matrix, ink = rectify(image, original).matrix, np.argwhere(original > 64)[:, ::-1]
        errors.append(np.inf if matrix is None else point_error(np.linalg.inv(matrix), truth, ink))
    assert np.mean(np.less(errors, 0.5)) >= 0.95


@pytest.mark.parametrize(
    "image",
    [
        texture(np.random.default_rng(1), 480, 360),
        PICTURE[:, ::-1],
        np.zeros((90, 70)),
        np.ones((1, 1)),
        PICTURE[:, :1],
        np.full((40, 40), np.nan),
    ],
    ids=["unrelated", "mirrored", "blank", "one pixel", "one column", "nan"],
)
def test_what_cannot_be_aligned_fails_with_a_reason(image):
    small = PICTURE[::2, ::2]
    for result in (rectify(image, small), rectify(small, image)):
        assert (result.status, result.matrix, result.image) == ("failed", None, None)
        with pytest.raises(PtlError, match=result.reason):
            result.to_layer()


@pytest.mark.parametrize("linear", [1.04 * turn(4), turn(120)], ids=["near", "far"])
def test_adam_trains_real_layers(linear, kernel_calls):
    picture, truth = cv2.GaussianBlur(PICTURE[:120, :160], None, 1), np.eye(3)
    truth[:2] = np.column_stack([linear, (80, 60) - linear @ (80, 60)])
    result = rectify(view(truth, (160, 120), picture), picture, solver="adam", stack=2)
    assert corner_error(result.matrix, truth, picture) < 0.3
    assert "backward" in kernel_calls
    assert not np.allclose(*result.stages, atol=1e-4)


def test_scale_auto_keeps_the_detail():
    result = rectify(
        PICTURE, cv2.resize(PICTURE, (160, 120), interpolation=cv2.INTER_AREA), scale="auto"
    )
    assert result.image.shape == PICTURE.shape
    assert corner_error(result.matrix, np.eye(3), PICTURE) < 0.2


@pytest.mark.parametrize("ratio", [1 / 3, 0.707, 2.5])
def test_corners_give_the_true_proportions_in_any_order(ratio):
    sheet = np.array([[-ratio, -1, 0], [ratio, -1, 0], [ratio, 1, 0], [-ratio, 1, 0]]) / max(
        ratio, 1
    )
    camera = np.array([[430.0, 0, 239.5], [0, 430, 179.5], [0, 0, 1]])
    corners = cv2.projectPoints(
        sheet, np.array([0.6, -0.4, 0.1]), np.array([0.1, 0, 3.5]), camera, None
    )[0][:, 0]
    result = rectify(PICTURE, corners=corners[[0, 3, 1, 2]])
    height, width = result.image.shape[:2]
    assert width / height == pytest.approx(ratio, rel=0.02)
    moved = cv2.perspectiveTransform(corners[None], result.matrix)[0]
    np.testing.assert_allclose(moved, corners_of(width + 1, height + 1) - 0.5, atol=1e-6)
    height, width = rectify(PICTURE, corners=corners, aspect="A4").image.shape[:2]
    assert width / height == pytest.approx(2**0.5 if ratio > 1 else 0.5**0.5, rel=0.01)


def test_blas_gets_its_threads_back():
    before = threadpool_info()
    rectify(PICTURE, PICTURE)
    assert threadpool_info() == before
