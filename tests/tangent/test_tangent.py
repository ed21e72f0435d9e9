"""Tangent distances in Python, against their definitions."""

import cv2
import numpy as np
import pytest
import tangent_oracle as oracle
from scipy import ndimage

from ptl_cli import PtlError, pairwise_tangent_distances, tangent_distance
from ptl_cli.geometry.homography import Size
from ptl_cli.tangent import memory, pairwise
from ptl_cli.tangent.comparison import compare
from ptl_cli.tangent.deformation import deformation_distances
from ptl_cli.tangent.options import GROUPS, TANGENTS, DistanceOptions
from ptl_cli.tangent.space import Space, resized

VARIANTS = ["one-sided", "mean", "two-sided"]


def textures(rng, count, shape=(12, 14), blur=1.0):
    noise = ndimage.gaussian_filter(rng.random((count, *shape)), blur, axes=(1, 2))
    return ((noise - noise.min()) / np.ptp(noise)).astype(np.float32)


def metric_for(images, variant="mean", **options):
    space = Space.for_sizes([Size.of(images[0])], DistanceOptions(**options))
    return pairwise.Metric(space, variant)


def turned(image, degrees=0, scale=1, shift=(0, 0)):
    matrix = cv2.getRotationMatrix2D((np.array(Size.of(image)) - 1) / 2, -degrees, scale)
    matrix[:, 2] += shift
    return cv2.warpAffine(image, matrix, Size.of(image))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("shape", "tangents", "smooth"),
    [
        ((12, 14), "classic", 0.8),
        ((9, 11, 3), "all", 1.5),
        ((16, 16), "projective", 0),
        ((16, 5), "rotation", 0.5),
    ],
)
def test_every_path_matches_least_squares(rng, variant, shape, tangents, smooth):
    a, b = textures(rng, 4, shape), textures(rng, 5, shape)
    true = oracle.matrix(a, b, variant, smooth, names=GROUPS.get(tangents, [tangents]))
    assert pairwise_tangent_distances(a, b, variant, tangents, smooth) == pytest.approx(true, 1e-4)
    assert tangent_distance(a[1], b[2], variant, tangents, smooth) == pytest.approx(
        true[1, 2], 1e-4
    )

    metric, picks = (
        metric_for(a, variant, tangents=tangents, smooth=smooth),
        rng.integers(0, 5, (4, 3)),
    )
    listed = metric.listed(
        *(images.reshape(len(images), *shape[:2], -1) for images in (a, b)), picks
    )
    assert listed == pytest.approx(np.take_along_axis(true, picks, 1), 1e-4)


@pytest.mark.parametrize("variant", VARIANTS)
def test_near_identical_blank_and_striped_images(rng, variant):
    x, y = textures(rng, 2)
    near = [x + rng.normal(0, noise, x.shape) for noise in (1e-6, 1e-4, 1e-2)]
    stripes = np.tile(x[:1], (len(x), 1))  # which have fewer independent tangents
    images = np.float32([x, x, y, 0.9 * x, *near, stripes, stripes * 0.5, 0 * x, 0 * x + 0.3])
    found = pairwise_tangent_distances(images, variant=variant, smooth=1)
    assert found == pytest.approx(oracle.matrix(images, images, variant, 1), rel=1e-4, abs=1e-6)
    assert not found.diagonal().any()
    assert found[0, 1] == 0
    assert found[-1, -2] == pytest.approx(0.3)


def test_the_margin_is_left_out(rng):
    a, b = textures(rng, 2, (20, 20)), textures(rng, 2, (20, 20))
    found = pairwise_tangent_distances(a, b, smooth=1, margin=0.1)
    assert found == pytest.approx(oracle.matrix(a, b, "mean", 1, cut=2), 1e-4)


def test_more_freedom_never_lengthens_a_distance(rng):
    images = textures(rng, 12)
    one, mean, two = (pairwise_tangent_distances(images, None, v, smooth=0) for v in VARIANTS)
    euclidean = np.sqrt(np.mean((images[:, None] - images) ** 2, axis=(2, 3)))
    assert (one <= euclidean + 1e-6).all()
    assert (pairwise_tangent_distances(images, None, "one-sided", "all", 0) <= one + 1e-6).all()
    assert (two <= np.minimum(one, one.T) * 1.001).all()
    assert mean == pytest.approx(np.hypot(one, one.T) / np.sqrt(2), 1e-4)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("alone", [False, True])
def test_tiles_change_nothing(rng, monkeypatch, variant, alone):
    rows = textures(rng, 23, (8, 8, 1))
    columns = rows if alone else textures(rng, 31, (8, 8, 1))
    metric, reports = metric_for(rows, variant), []
    whole = metric.matrix(rows, columns.copy())
    monkeypatch.setitem(pairwise._TILE_SIDE, variant, 4)
    monkeypatch.setattr(pairwise, "_MOST_HELD_TILES", 3)

    assert metric.matrix(rows, columns, reports.append) == pytest.approx(whole, 1e-4)
    assert reports[-1].done == reports[-1].total == whole.size
    nearest = metric.nearest(rows, columns, 6)
    assert (nearest.indices == whole.argsort()[:, :6]).all()
    assert nearest.distances == pytest.approx(np.sort(whole)[:, :6], 1e-4)
    listed = metric.listed(rows, columns, nearest.indices)
    assert listed == pytest.approx(nearest.distances, 1e-4)


def test_depth_channels_and_size_do_not_matter(rng):
    a, b = np.uint8(textures(rng, 2, (16, 16)) * 255)
    opaque = np.dstack([b, b, b, np.full_like(b, 255)])
    for same in (b / 255, b.astype(int), b * np.uint16(257), opaque, b.repeat(4, 0).repeat(3, 1)):
        assert tangent_distance(a, same) == pytest.approx(tangent_distance(a, b), 1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (50, 1, 3), (2, 2)])
def test_tiny_images_have_finite_distances(rng, shape):
    a, b = rng.random((2, *shape))
    assert 0 <= tangent_distance(a, b, "two-sided") <= np.abs(a - b).max() + 1e-6
    assert compare(*np.float32(np.atleast_3d(a, a)), DistanceOptions()).within_reach


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"variant": "both"}, "one-sided"),
        ({"tangents": "twist"}, "'twist'"),
        ({"tangents": []}, "no tangent"),
        ({"smooth": float("nan")}, "smooth"),
        ({"size": 4.5}, "whole"),
        ({"b": np.full((2, 8, 8), np.nan)}, "finite"),
        ({"b": np.zeros((2, 3, 8, 8))}, "shaped"),
        ({"b": np.zeros((0, 8, 8))}, "shaped"),
        ({"b": [np.zeros((8, 8)), np.zeros((9, 9))]}, "one shape"),
        ({"b": np.full((2, 8, 8), 200.0)}, "white level"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(PtlError, match=cause):
        pairwise_tangent_distances(np.full((2, 8, 8), 200, np.uint8), **arguments)


def test_a_matrix_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "usable_bytes", lambda: 1000)
    with pytest.raises(PtlError, match="20 x 20 distances pass the limit"):
        pairwise_tangent_distances(np.zeros((20, 4, 4)))


@pytest.mark.parametrize("name", TANGENTS)
def test_a_tangent_is_its_motions_derivative(name):
    y, x = np.mgrid[:48, :64]
    blobs = [np.exp(-((x - a) ** 2 + (y - b) ** 2) / 50) for a, b in ((22, 20), (40, 28))]
    image = np.float32(sum(blobs))[None, ..., None]
    space = metric_for(image, tangents=name, size=64).space
    change = space.points(space.moved(image, name, 0.02) - space.moved(image, name, -0.02)) / 0.04
    tangent = space.tangents(image)[:, 0]
    assert np.linalg.norm(change - tangent) < 0.1 * np.linalg.norm(tangent)


def test_the_move_is_found_in_its_units(rng):
    photo = textures(rng, 1, (150, 240, 3), blur=6)[0]
    result = compare(photo, turned(photo, -3, 1.02, (3, -2)), DistanceOptions())
    wanted = {"x-shift": 3, "y-shift": -2, "rotation": -3, "scale": 2}
    assert result.move == pytest.approx(dict.fromkeys(result.move, 0) | wanted, abs=0.2)
    assert result.within_reach
    assert result.tangent < 0.5 * result.euclidean


def test_reach(rng):
    photo, other = textures(rng, 2, (150, 200, 3), blur=6)
    noisy = np.float32(photo + rng.normal(0, 0.01, photo.shape))
    seconds = (noisy, turned(photo, 25), turned(photo, shift=(25, 0)), other)
    reached = [compare(photo, second, DistanceOptions()).within_reach for second in seconds]
    assert reached == [True, False, False, False]


def test_closest_points_lie_at_the_one_sided_distances(rng):
    a, b = textures(rng, 2, (12, 14, 3))
    result = compare(a, b, DistanceOptions(smooth=1))
    left = np.sqrt(np.mean((result.closest_points() - result.points[::-1]) ** 2, axis=(1, 2, 3)))
    true = oracle.matrix([a, b], [b, a], "one-sided", 1).diagonal()
    assert left == pytest.approx(true)


@pytest.mark.parametrize("shape", [(7, 9, 1), (6, 5, 3), (1, 1, 1)])
def test_local_deformation_matches_its_definition(rng, shape):
    images, background = np.float32(rng.random((4, *shape))), np.float32(rng.random(shape[2]))
    padded = np.pad(images - background, ((0, 0), (4, 4), (4, 4), (0, 0)))
    filters = ([-1, 0, 1], [1, 2, 1]), ([1, 2, 1], [-1, 0, 1])
    sobel = [ndimage.correlate(padded, np.outer(*f)[None, ..., None]) for f in filters]
    patches = np.lib.stride_tricks.sliding_window_view(np.concatenate(sobel, 3), (3, 3), (1, 2))

    def true(ours, theirs):
        costs = [
            np.sum((theirs[y - 2 : y + 3, x - 2 : x + 3] - ours[y, x]) ** 2, axis=(2, 3, 4)).min()
            for y in range(3, 3 + shape[0])
            for x in range(3, 3 + shape[1])
        ]
        return np.sqrt(np.mean(costs) / shape[2])

    picks = np.array([[3, 0, 1], [2, 2, 0]])
    wanted = [[true(patches[row], patches[pick]) for pick in picks[row]] for row in range(2)]
    found = deformation_distances(images[:2], images, picks, background)
    assert found == pytest.approx(np.array(wanted), 1e-4)


@pytest.mark.parametrize("shape", [(487, 301, 3), (33, 4001, 1), (2000, 70, 1)])
def test_bytes_shrink_as_opencv_averages_their_floats(rng, shape):
    image = rng.integers(0, 256, shape, np.uint8)[::-1]
    wanted = cv2.resize(np.float32(image) / 255, (30, 32), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(resized(image, Size(30, 32)), np.atleast_3d(wanted), atol=1e-4)
