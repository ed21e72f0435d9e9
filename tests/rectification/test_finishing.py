"""What comes after the fit: exact skew, quarter turns, paper and cleaning."""

import cv2
import numpy as np
import pytest
from paper_pages import crooked, degrees_of, typed

from ptl_cli import rectify
from ptl_cli.errors import InputError
from scenes.pairs import texture

PAGE = typed()
WHOLE = np.array([[0, 0], [640, 0], [640, 860], [0, 860]]) - 0.5


@pytest.mark.parametrize("angle", [0.08, -0.4, 13])
def test_a_scan_is_turned_exactly_and_gets_no_perspective(angle):
    result = rectify(crooked(PAGE, angle))
    assert degrees_of(result.matrix) == pytest.approx(angle, abs=0.02)
    assert result.matrix[2].tolist() == [0, 0, 1]


@pytest.mark.parametrize("turns", [0, 1])
@pytest.mark.parametrize("white", [True, np.uint8(255)])
def test_a_coarse_black_and_white_scan_goes_by_its_rows(turns, white):
    result = rectify(np.rot90(crooked(PAGE, 3) > 127, turns) * white, rotate="none")
    assert degrees_of(result.matrix) == pytest.approx(3, abs=0.05)
    assert result.image[0, 0] == 255


def test_columns_whose_rows_do_not_line_up_are_no_skew():
    columns = np.hstack([PAGE[:, :-70], np.roll(PAGE, 2, axis=0)[:, 40:]])
    assert rectify(columns).status == "unchanged"


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_quarter_turn_is_clockwise_exact_and_in_the_matrix(degrees):
    result = rectify(
        PAGE, corners=WHOLE, rotate=degrees, aspect="640:860" if degrees == 180 else None
    )
    assert np.array_equal(result.image, np.rot90(PAGE, -degrees // 90))
    top_left = cv2.perspectiveTransform(result.corners[None], result.matrix)[0, 0]
    assert top_left == pytest.approx((-0.5, -0.5))


def test_print_is_stood_upright_unless_corners_say_which_way_is_up():
    assert np.array_equal(rectify(np.rot90(PAGE, 2)).image, PAGE)
    assert np.array_equal(rectify(np.rot90(PAGE, 2), corners=WHOLE).image, np.rot90(PAGE, 2))


def test_an_aspect_is_that_of_the_upright_page():
    result = rectify(PAGE, corners=WHOLE, rotate=90, aspect="2:1")
    assert result.size.width == 2 * result.size.height


def test_a_receipt_is_centred_on_its_sheet_without_the_desk():
    photo = np.full((500, 400), 30, np.uint8)
    photo[50:450, 150:250] = 200
    corners = np.array([[150, 50], [250, 50], [250, 450], [150, 450]]) - 0.5
    result = rectify(photo, corners=corners, paper="a4", dpi=30)
    assert result.image.shape == (351, 248)
    assert result.dpi == pytest.approx((30, 30), rel=0.002)
    assert np.flatnonzero(result.image[175] < 255)[[0, -1]].tolist() == [80, 167]
    assert result.image[3:-3, 83:-83].min() == 200
    shown = cv2.perspectiveTransform(corners[None], result.matrix)[0]
    assert shown[[0, 2]].ravel() == pytest.approx([79.5, -0.5, 167.5, 350.5])


def test_dpi_goes_by_the_scans_own_or_else_by_a4():
    assert rectify(PAGE, corners=WHOLE, input_dpi=200, dpi=100).size == (320, 430)
    assert rectify(PAGE, corners=WHOLE, dpi=100).size.height == 1169


def marked_page():
    """With a highlight, a stamp, a grey panel and a photo. Also returns where each is."""
    page = np.dstack([PAGE] * 3).astype(np.float32)
    marks = {
        "highlight": np.s_[162:184, 100:400],
        "stamp": np.s_[40:100, 420:560],
        "panel": np.s_[300:380, 60:580],
        "photo": np.s_[500:740, 200:520],
    }
    page[marks["highlight"]] *= 1, 0.97, 0.55
    cv2.ellipse(page, ((490, 70), (130, 50), 0), (210, 50, 60), 4)
    page[marks["panel"]] *= 0.85
    page[marks["photo"]] = texture(np.random.default_rng(0), 320, 240)
    return page, marks


def test_cleaning_removes_the_light_and_keeps_what_is_printed(rng):
    page, marks = marked_page()
    shadow = cv2.circle(np.ones((860, 640), np.float32), (40, 420), 260, 0.5, -1)
    light = cv2.GaussianBlur(shadow, (0, 0), 12)[..., None] * np.linspace(0.7, 0.9, 640)[:, None]
    photo = np.uint8((page * light * (1, 0.9, 0.7) + rng.normal(0, 2, page.shape)).clip(0, 255))
    clean = rectify(photo, corners=WHOLE, clean="colour").image
    is_bare = cv2.erode(page.min(axis=2), np.ones((7, 7))) == 255
    assert np.quantile(clean[is_bare], 0.01) > 245
    for name, place in marks.items():
        means = (one[place].mean(axis=(0, 1)) for one in (clean, page))
        assert np.abs(np.subtract(*means)).max() < 20, name
    assert np.abs(clean - page)[marks["photo"]].mean() < 20  # the shadow ends on it
    ink = rectify(photo, corners=WHOLE, clean="black-white").image
    assert set(np.unique(ink)) == {0, 255}
    assert (ink[:490][PAGE[:490] < 60] == 0).all()
    assert (ink[is_bare] == 255).all()


def test_a_portrait_with_soft_edges_is_no_shadow():
    page = cv2.circle(np.full((860, 640), 220, np.uint8), (320, 300), 90, 110, -1)
    clean = rectify(cv2.GaussianBlur(page, (0, 0), 20), corners=WHOLE, clean="grey").image
    assert int(clean[300, 320]) == pytest.approx(128, abs=15)
    assert clean[600:].min() == 255


@pytest.mark.parametrize("shape", [(3, 50), (40, 40, 2), (40, 40, 4)])
@pytest.mark.parametrize("level", [0, 65535])
def test_any_picture_can_be_cleaned(shape, level):
    corners = np.array([[0, 0], [shape[1], 0], shape[1::-1], [0, shape[0]]])
    image = rectify(np.full(shape, level, np.uint16), corners=corners - 0.5, clean="grey").image
    assert np.median(image) == level // 257


@pytest.mark.parametrize(
    "options", [{"rotate": 45}, {"clean": "gray"}, {"paper": "a9"}, {"input_dpi": "x"}, {"dpi": -1}]
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        rectify(PAGE, **options)
