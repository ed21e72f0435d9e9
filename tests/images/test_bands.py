"""Every band of a TIFF is kept, and all of them move together."""

from pathlib import Path

import numpy as np
import pytest
import tifffile

from ptl_cli.images.read import read_pages
from ptl_cli.images.write import write_pages

LAYOUTS = {
    "infrared": (4, "u1", {"photometric": "rgb", "extrasamples": [0]}),
    "grey": (4, "u2", {"photometric": "minisblack", "planarconfig": "contig"}),
    "two": (2, "u1", {"photometric": "minisblack", "extrasamples": [0]}),
    "alpha last": (5, "u1", {"photometric": "rgb", "extrasamples": [0, 2]}),
    "planar": (13, "f4", {"photometric": "minisblack", "planarconfig": "separate"}),
}


def save(rng, name):
    """Write a.tif, and return its samples and a function that reads any file in their order."""
    count, dtype, options = LAYOUTS[name]
    samples = rng.integers(0, 200, (24, 32, count)).astype(dtype)
    axis = 0 if options.get("planarconfig") == "separate" else 2
    if name == "alpha last":
        samples[..., -1] = 255
    tifffile.imwrite("a.tif", np.moveaxis(samples, 2, axis), **options)
    return samples, lambda path: np.moveaxis(tifffile.imread(path), axis, 2)


@pytest.mark.parametrize("name", LAYOUTS)
def test_distort_and_rectify_move_every_band(name, rng, ptl):
    samples, read = save(rng, name)
    assert ptl("distort", "a.tif", "-o", "b.tif", "--matrix", "1,0,5,0,1,0").status == 0
    np.testing.assert_allclose(read("b.tif")[:, 5:], samples[:, :-5], atol=1e-3)
    corners = "3.5,1.5 23.5,1.5 23.5,17.5 3.5,17.5"
    assert ptl("rectify", "a.tif", "-o", "c.tif", "--corners", corners).status == 0
    np.testing.assert_allclose(read("c.tif"), samples[2:18, 4:24], atol=1e-3)
    with tifffile.TiffFile("a.tif") as before, tifffile.TiffFile("b.tif") as after:
        assert before.pages[0].extrasamples == after.pages[0].extrasamples


def test_an_extra_band_is_not_alpha(ptl):
    samples = np.full((24, 32, 4), (200, 100, 50, 0), np.uint8)
    tifffile.imwrite("a.tif", samples, photometric="rgb", extrasamples=[0])
    ptl("distort", "a.tif", "-o", "b.tif", "--fill", "reflect")
    assert np.array_equal(tifffile.imread("b.tif"), samples)
    assert "extra bands" in ptl("distort", "a.tif", "-o", "b.png").stderr


def test_a_mask_has_all_its_bands_in_its_pixels(rng):
    samples, read = save(rng, "planar")
    (page,) = read_pages(Path("a.tif"), as_stored=True)
    write_pages(Path("b.tif"), [page])
    assert np.array_equal(page.pixels, samples)
    assert np.array_equal(read("b.tif"), samples)
