"""`quarter_turns`, on print that its network was not trained on, and on pictures with none."""

import numpy as np
import pytest
from page_photos import PAGE

from ptl_cli.rectification.page.orientation import quarter_turns
from scenes import sheets, surfaces
from scenes.pairs import blank_form, texture


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("page", [PAGE, blank_form(1)[..., None]], ids=["page", "form"])
def test_a_page_is_turned_back(page, turns):
    assert quarter_turns(np.rot90(page, -turns)) == turns


@pytest.mark.parametrize(
    "convert",
    [
        lambda page: page.astype(np.uint16) * 257,
        lambda page: np.float32(page / 255),
        lambda page: 255 - page,
        lambda page: np.dstack([page, np.full(page.shape[:2], 255, np.uint8)]),
    ],
)
def test_any_depth_and_channels_give_the_same_turn(convert):
    assert quarter_turns(convert(np.rot90(PAGE))) == 3


@pytest.mark.parametrize("kind", [surfaces.tiles, surfaces.wood, surfaces.facade, sheets.barcode])
def test_a_picture_without_print_is_left_alone(rng, kind):
    picture = kind(rng, (500, 400))
    assert [quarter_turns(np.rot90(picture, turns)) for turns in range(4)] == [0] * 4


def test_print_that_runs_both_ways_is_left_alone():
    assert quarter_turns(np.hstack([np.rot90(PAGE), np.rot90(PAGE, 3)])) == 0


@pytest.mark.parametrize("size", [(1, 1), (3000, 20), (33, 33), (64, 64), (40, 900)])
def test_odd_shapes_are_left_alone(rng, size):
    assert quarter_turns(texture(rng, *size)) == 0
    assert quarter_turns(np.zeros((*size, 1), np.uint8)) == 0
