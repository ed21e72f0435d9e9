"""`method="verticals"`, `fill="crop"` and `border`, against pictures whose geometry is known."""

import cv2
import numpy as np
import pytest
from page_photos import seen
from straightening import lean

from ptl_cli import PtlError, rectify
from scenes import surfaces
from scenes.paint import SQUARE, through

SIZE = (800, 600)


def building(pitch, heading=0.5, roll=0.05):
    """Return a photo of a facade, and the matrix from the facade to it."""
    facade = np.full((1200, 1200, 3), 200, np.uint8)
    for top, left in np.ndindex(8, 10):
        facade[40 + 150 * top :][:90, 30 + 120 * left :][:, :60] = 70
    turns = [(0, 0, roll), (-pitch, 0, 0), (0, heading, 0)]
    turn = np.linalg.multi_dot([cv2.Rodrigues(np.float64(one))[0] for one in turns])
    camera = np.array([[700, 0, 399.5], [0, 700, 299.5], [0, 0, 1]])
    matrix = camera @ np.column_stack([turn[:, :2], (0, 0, 1300) - turn[:, :2] @ (600, 600)])
    doubled = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]]) @ matrix
    photo = cv2.warpPerspective(facade, doubled, (1600, 1200), borderValue=(150, 180, 230))
    return cv2.resize(photo, SIZE, interpolation=cv2.INTER_AREA), matrix


@pytest.mark.parametrize("pitch", [0.4, -0.2])
def test_verticals_stand_upright_and_the_facade_still_recedes(pitch):
    photo, matrix = building(pitch)
    result = rectify(photo, method="verticals")
    assert (result.status, result.method) == ("ok", "verticals")
    assert lean(result.matrix, matrix[:2, 1] / matrix[2, 1], SIZE) < 0.2
    top_left, top_right, bottom_right, bottom_left = through(
        result.matrix @ matrix, (SQUARE + 0.5) * 1200
    )
    assert top_left[0] < top_right[0]
    assert (bottom_right - top_right)[1] > 1.3 * (bottom_left - top_left)[1] > 0


def test_an_upright_building_is_unchanged():
    assert rectify(building(0, roll=0)[0], method="verticals").status == "unchanged"


def test_a_picture_with_no_verticals_fails(rng):
    result = rectify(surfaces.pale(rng, SIZE), method="verticals")
    assert (result.status, result.method) == ("failed", "verticals")
    assert "no verticals" in result.reason


def test_fill_crop_leaves_no_wedge_and_little_is_lost():
    photo, _ = building(0.4)
    filled, cropped = (rectify(photo, method="verticals", fill=fill) for fill in ("red", "crop"))
    is_wedge = filled.image[..., 1] < 60
    left, top = np.rint(through(filled.matrix @ np.linalg.inv(cropped.matrix), [(0, 0)])[0])
    left, top, (width, height) = int(left), int(top), cropped.size
    assert is_wedge.mean() > 0.1
    assert not is_wedge[top : top + height, left : left + width].any()
    assert is_wedge[top : top + height, max(left - 6, 0) : left + width + 6].any()
    assert width * height > 0.6 * (~is_wedge).sum()


def test_a_border_keeps_a_rim_of_the_desk():
    photo, corners = seen()
    tight, wide = (rectify(photo, corners=corners, border=border) for border in (0, 0.05))
    rim = int(np.ceil(0.05 * min(tight.size)))
    assert np.abs(wide.image[rim:-rim, rim:-rim].astype(int) - tight.image).mean() < 0.5
    assert wide.image[: rim - 3].max() < 130


@pytest.mark.parametrize(
    "options",
    [
        {"border": -0.1},
        {"border": float("nan")},
        {"border": 0.1, "method": "lines"},
        {"aspect": "a4", "method": "verticals"},
    ],
)
def test_options_that_make_no_sense(options):
    with pytest.raises(PtlError):
        rectify(seen()[0], **options)


def test_the_command_with_its_report(ptl):
    cv2.imwrite("street.png", building(0.3)[0])
    flags = "--method", "verticals", "--fill", "crop", "--report", "report.png", "--json"
    (result,) = ptl("rectify", "street.png", *flags).json["results"]
    assert (result["status"], result["method"]) == ("ok", "verticals")
    assert cv2.imread(result["output"]).min() > 30
