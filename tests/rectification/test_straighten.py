"""`rectify` with no reference, against pictures whose geometry is known."""

import cv2
import numpy as np
import pytest
import torch
from page_photos import PAGE, SIZE, seen
from straightening import aspect_error, jaccard, straight_page

from ptl_cli import PtlError, rectify
from ptl_cli.geometry.camera import Camera
from ptl_cli.geometry.homography import Size
from ptl_cli.rectification.page.edges import fit_edge
from ptl_cli.rectification.page.network import WEIGHTS
from ptl_cli.rectification.page.outline import Outline
from ptl_cli.rectification.photo import Photo
from ptl_cli.rectification.straighten import _as_part
from scenes import patterns, photos, sheets, surfaces
from scenes.camera import random_view
from scenes.paint import SQUARE, through


def worst_miss(result, corners):
    assert (result.status, result.method) == ("ok", "page"), result.reason
    return np.linalg.norm(result.corners - corners, axis=1).max()


def test_a_page_is_found_to_a_fraction_of_a_pixel_and_keeps_its_shape_and_detail():
    photo, corners = seen()
    result = rectify(photo)
    assert worst_miss(result, corners) < 0.6
    assert aspect_error(result, 594 / 840) < 0.005
    assert result.image.shape[1] >= np.linalg.norm(corners[2] - corners[3]) - 1
    redrawn = cv2.warpPerspective(photo, result.matrix, result.image.shape[1::-1])
    assert np.abs(redrawn.astype(int) - result.image).mean() < 1


def test_white_on_white():
    photo, corners = seen(desk=(243, 243, 243))
    assert worst_miss(rectify(photo), corners) < 1


def test_a_hidden_corner():
    photo, corners = seen()
    cv2.circle(photo, np.int32(corners[2]), 45, (200, 150, 120), -1)
    assert worst_miss(rectify(photo), corners) < 1


def test_a_corner_out_of_frame():
    photo, corners = seen(turn=(-0.3, 0.1, 0.5), place=(0, 130, 1300))
    assert corners[:, 1].max() > 720
    assert worst_miss(rectify(photo), corners) < 1.5


@pytest.mark.parametrize(("repeats", "place"), [(1, (0, 230, 1150)), (3, (0, 0, 1500))])
def test_a_page_with_its_ends_out_of_frame_is_level_and_loses_nothing(repeats, place):
    sheet = np.vstack([PAGE] * repeats)
    photo, corners = seen(sheet, turn=(-0.25, 0.15, 0.08), place=place)
    result = rectify(photo)
    assert (result.status, result.method) == ("ok", "page")
    sides = np.abs(np.diff(through(result.matrix, corners), axis=0))
    assert (sides.min(axis=1) / sides.max(axis=1)).max() < 0.01
    shown = np.float32(result.corners)
    visible = cv2.intersectConvexConvex(np.float32(corners), np.float32((SQUARE + 0.5) * SIZE))
    assert cv2.intersectConvexConvex(visible[1], shown)[0] > 0.99 * visible[0]


@pytest.mark.parametrize(("aspect", "focal"), [(1 / 3, 600), (1, 1700), (3, 1100)])
def test_proportions_at_any_focal_length(aspect, focal):
    size = round(840 * min(aspect, 1)), round(840 / max(aspect, 1))
    photo, _ = seen(
        cv2.resize(PAGE, size), turn=(-0.5, 0.35, 0), place=(0, 0, focal * 1.8), focal=focal
    )
    assert aspect_error(rectify(photo), aspect) < 0.015


def test_a_stated_focal_length_settles_what_the_outline_cannot():
    photo, _ = seen(turn=(-0.7, 0, 0), place=(0, 0, 3200), focal=2100)
    assert aspect_error(rectify(photo), 594 / 840) > 0.1
    assert aspect_error(rectify(photo, focal_length=2100 / 1140 * 43.3), 594 / 840) < 0.01


def test_a_given_aspect_wins():
    height, width, _ = rectify(seen()[0], aspect="2:1").image.shape
    assert width / height == pytest.approx(2, abs=0.01)


def test_most_cluttered_pages_are_found():
    rng = np.random.default_rng(50_000)
    taken = [photos.page_photo(rng, photos.random_size(rng, 600)) for _ in range(20)]
    scores = [jaccard(rectify(photo.pixels).corners, photo.corners) for photo in taken]
    assert np.mean(np.array(scores) > 0.9) >= 0.75


@pytest.mark.parametrize(
    "convert",
    [
        lambda photo: photo.astype(np.uint16) * 257,
        lambda photo: photo.astype(np.uint16),
        lambda photo: photo / 255,
        lambda photo: photo[..., 1],
        lambda photo: np.dstack([photo, np.full(photo.shape[:2], 255, np.uint8)]),
    ],
)
def test_any_depth_and_channels_give_the_same_page(convert):
    photo, corners = seen()
    result = rectify(convert(photo))
    assert worst_miss(result, corners) < 0.6
    assert result.image.shape[2:] == convert(photo).shape[2:]


def test_a_large_photo_is_fitted_at_its_own_size():
    photo, corners = seen()
    large = cv2.resize(photo, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
    assert worst_miss(rectify(large), corners * 3 + 1) < 1.8


def test_an_edge_is_located_between_pixels():
    y, x = np.mgrid[:200, :400]
    picture = 100 + 50 * np.tanh(y - (60.3 + 0.05 * x))
    edge = fit_edge(np.float32(picture)[..., None], np.array([10.0, 64]), np.array([390.0, 77]), 8)
    assert np.abs(np.array([[0, 60.3, 1], [400, 80.3, 1]]) @ edge.line).max() < 0.05


@pytest.mark.parametrize("pattern", [patterns.text, patterns.grid])
@pytest.mark.parametrize("seed", range(3))
def test_lines_come_out_level_and_upright_and_not_mirrored(pattern, seed):
    rng = np.random.default_rng(seed)
    picture, truth = patterns.warped(rng, pattern(rng), SIZE)
    result = rectify(picture)
    assert (result.status, result.method, result.corners) == ("ok", "lines", None)
    assert patterns.worst_angle(result.matrix, truth, SIZE) < 0.5
    middle = np.divide(SIZE, 2)
    steps = through(result.matrix, middle + np.eye(2)) - through(result.matrix, [middle])
    assert np.linalg.det(steps) > 0
    assert np.trace(steps) > abs(steps[0, 1] - steps[1, 0])  # turned by under 45 degrees


def test_a_horizon_in_the_picture_gives_a_bounded_result():
    y, x = np.mgrid[:1400, :1800] / 2
    depth = 1500 / np.maximum(y - 150, 1e-3)
    across = (x - 450) * depth / 800
    floor = np.where((np.floor(across * 2) + np.floor(depth * 2)) % 2, 60, 200)
    picture = cv2.resize(
        np.uint8(np.where(y > 160, floor, 235)), SIZE, interpolation=cv2.INTER_AREA
    )
    result = rectify(picture, method="lines")
    assert result.status == "ok"
    assert result.image.size <= 2.01 * picture.size
    # One tile's corners, from the formula above.
    tile = [
        (450 + 800 * a / d, 150 + 1500 / d) for a, d in [(0.5, 4), (1, 4), (1, 3.5), (0.5, 3.5)]
    ]
    sides = np.abs(np.diff(through(result.matrix, tile), axis=0))
    assert (sides.min(axis=1) / sides.max(axis=1)).max() < 0.01


@pytest.mark.parametrize("seed", range(8))
def test_a_straight_scan_is_unchanged(seed):
    scan = straight_page(np.random.default_rng(seed))
    result = rectify(scan)
    assert result.status == "unchanged"
    assert np.array_equal(result.image, scan)
    assert np.array_equal(result.matrix, np.eye(3))


def illustrated(rng):
    scan = np.full((1000, 750, 3), 255, np.uint8)
    sheets.write(rng, scan[50:200, 60:-60], 22)
    scan[250:850, 120:630] = surfaces.picture(rng, (510, 600)) // 2
    return scan


def test_a_scan_is_not_cropped_to_its_picture(rng):
    scan = illustrated(rng)
    assert rectify(scan).status == "unchanged"
    turn = np.vstack([cv2.getRotationMatrix2D((375, 500), 2, 1), [0, 0, 1]])
    result = rectify(cv2.warpPerspective(scan, turn, (750, 1000), borderValue=(255,) * 3))
    assert (result.status, result.method) == ("ok", "lines")
    assert np.allclose((result.matrix @ turn)[:2, :2], np.eye(2), atol=0.004)


def test_a_scan_does_not_take_the_perspective_of_its_picture(rng):
    scan = np.full((1000, 750, 3), (250, 248, 240), np.uint8)
    sheets.write(rng, scan[50:110, 60:-60], 40)
    scan[180:930, 50:700] = patterns.warped(rng, patterns.grid(rng), (650, 750))[0] // 2
    turn = np.vstack([cv2.getRotationMatrix2D((375, 500), 2, 1), [0, 0, 1]])
    result = rectify(cv2.warpPerspective(scan, turn, (750, 1000), borderValue=(250, 248, 240)))
    assert np.allclose((result.matrix @ turn)[:2, :2], np.eye(2), atol=0.004)
    assert result.image[0, 0].tolist() == [250, 248, 240]


def test_italics_and_blank_pages_are_unchanged(rng):
    scan = np.full((900, 700, 3), 250, np.uint8)
    assert rectify(scan).status == "unchanged"
    sheets.write(rng, scan[60:-60, 60:-60], 30, fonts=["STIXGeneralItalic"])
    assert rectify(scan).status == "unchanged"


@pytest.mark.parametrize("seed", range(4))
def test_two_rows_of_text_on_a_scan_are_unchanged(seed):
    rng = np.random.default_rng(seed)
    scan = np.full((1100, 850, 3), 240, np.uint8)
    sheets.write(rng, scan[90:140, 70:-70], 22)
    assert rectify(scan + rng.integers(0, 5, (1100, 850, 1), np.uint8)).status == "unchanged"


@pytest.mark.parametrize("form", ["one bit", "drawing", "chart", "lid", "dark slide"])
def test_a_crooked_scan_is_only_turned(rng, form):
    scan = 255 - illustrated(rng) if form == "dark slide" else PAGE.copy()
    if form == "drawing":
        scan[360:] = scan[0, 0]
        cv2.polylines(
            scan, [np.int32([[200, 400], [380, 400], [540, 800], [130, 800]])], True, 0, 3
        )
    if form == "chart":  # whose two longest strokes outweigh its rows
        scan[:] = 245
        sheets.write(rng, scan[60:110, 60:-60], 14)
        axes, stroke = [[60, 200], [60, 800], [540, 800]], [[150, 800], [400, 180]]
        cv2.polylines(scan, [np.int32(axes), np.int32(stroke)], False, 0, 2, cv2.LINE_AA)
    size, turn = (
        scan.shape[1::-1],
        np.vstack([cv2.getRotationMatrix2D((300, 400), 1.5, 1), [0, 0, 1]]),
    )
    crooked = cv2.warpPerspective(scan, turn, size, borderValue=scan[0, 0].tolist())
    if form == "lid":
        crooked[-30:] = crooked[:, -20:] = 12
    result = rectify(crooked[..., 0] > 150 if form == "one bit" else crooked)
    assert (result.status, result.method) == ("ok", "lines")
    both = result.matrix @ turn
    assert np.allclose(both[:2, :2], np.eye(2), atol=0.005)
    assert np.abs(both[2, :2]).max() < 1e-5


@pytest.mark.parametrize(("tone", "across", "down"), [(255, 5, 5), (0, 0, 150)])
def test_a_straight_border_does_not_hide_a_crooked_page(tone, across, down):
    photo, corners = seen()
    framed = np.pad(photo, ((down, down), (across, across), (0, 0)), constant_values=tone)
    assert worst_miss(rectify(framed), corners + np.array([across, down])) < 0.6


@pytest.mark.parametrize(("place", "is_window"), [((-300, 150), True), ((0, 0), False)])
def test_a_doubtful_outline_off_to_a_side_is_a_window_in_its_wall(place, is_window):
    wall = np.full((2400, 2400, 3), 190, np.uint8)
    wall[::120] = wall[1::120] = wall[2::120] = wall[:, ::90] = wall[:, 1::90] = 40
    photo, corners = seen(wall, turn=(-0.3, 0.2, 0.1))
    matrix = cv2.getPerspectiveTransform(SQUARE * 2400, np.float32(corners))
    outline = Outline(through(matrix, SQUARE * 330 + place), 0.68, 0.01, False)
    assert (_as_part(Photo(photo), outline) is not None) == is_window


@pytest.mark.parametrize("method", ["auto", "page", "lines"])
def test_no_plane_fails_and_says_what_to_do(rng, method):
    clouds = cv2.resize(rng.integers(0, 200, (24, 30, 3), np.uint8), (600, 480), interpolation=2)
    result = rectify(clouds, method=method)
    assert (result.status, result.matrix, result.image) == ("failed", None, None)
    assert "--corners" in result.reason
    assert "--reference" in result.reason


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (32, 32), (33, 3000, 3), (200, 300, 2)])
def test_odd_shapes_give_a_verdict(rng, shape):
    assert rectify(rng.integers(0, 256, shape, np.uint8)).status == "failed"
    assert rectify(np.zeros(shape, np.uint8)).status == "failed"


def test_a_thin_band_of_stripes_is_left_alone():
    band = np.full((33, 400), 255, np.uint8)
    band[:, ::15] = 0
    assert rectify(band).status != "ok"


@pytest.mark.parametrize("method", ["page", "lines"])
def test_the_fit_is_a_layer(method):
    photo = seen()[0]
    result = rectify(photo, method=method)
    assert result.method == method
    made = result.to_layer()(torch.tensor(photo).permute(2, 0, 1)[None].float())
    assert np.abs(made[0].permute(1, 2, 0).detach().numpy() - result.image).mean() < 1.5


@pytest.mark.parametrize(
    "options",
    [
        {"method": "edges"},
        {"method": "page", "reference": PAGE},
        {"method": "lines", "aspect": "a4"},
        {"motion": "affine"},
        {"focal_length": -1},
    ],
)
def test_options_that_make_no_sense(options):
    with pytest.raises(PtlError):
        rectify(PAGE, **options)


@pytest.mark.parametrize("seed", range(5))
def test_the_camera_recovers_true_lengths_and_right_angles(seed):
    view = random_view(np.random.default_rng(seed), SIZE, np.ones(2), 0.7, focal=0.8)
    camera = Camera(Size(*SIZE), 0.8 * np.hypot(36, 24))
    assert np.divide(*camera.lengths(view[:, :2] * (3, 1), 0.001)) == pytest.approx(3, rel=1e-6)
    found = camera.perpendicular(view[:, 0], np.cross(view[:, 1], view[:, 2] + view[:, 0]))
    assert np.allclose(np.cross(found / np.linalg.norm(found), view[:, 1]), 0, atol=1e-6)


def test_the_network_is_small():
    assert WEIGHTS.stat().st_size < 2_000_000
