"""`adapt`: what it learns, what it takes, and what its layer can do afterwards."""

import json
import pickle
from functools import cache

import cv2
import numpy as np
import pytest
import torch
from photo_sets import save, save_classes, settings
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

from ptl_cli import AdaptivePerspectiveLayer, PerspectiveLayer, PtlError, adapt
from ptl_cli.adaptation import pictures
from ptl_cli.adaptation.api import describe_layer, rebuild_layer
from ptl_cli.adaptation.camera import fit_camera
from ptl_cli.adaptation.examples import ExampleMaker
from ptl_cli.geometry.poses import CameraTurns
from ptl_cli.layers.locator import LocatorSpec, pose_errors

SIDE, TINY = 32, LocatorSpec(32, (16, 32), 64)
CORNERS = np.array([[[8.0, 8], [23, 8], [23, 23], [8, 23]]])


def letters(count, seed=0):
    """A bright T of varying thickness, on dim blotches."""
    rng = np.random.default_rng(seed)
    images = [cv2.resize(rng.random((4, 4)) * 80, (SIDE, SIDE)) for _ in range(count)]
    for image, thickness in zip(images, rng.integers(2, 4, count), strict=True):
        image[6 : 6 + 2 * thickness, 6:26] = image[6:26, 16 - thickness : 16 + thickness] = 255
    return np.float32(images) / 255


def turned(images, degrees):
    """By OpenCV, on a fill that the locator never sees. Also gives the matrices, in pixels."""
    matrices = [cv2.getRotationMatrix2D((15.5, 15.5), float(angle), 1) for angle in degrees]
    views = [
        cv2.warpAffine(image, matrix, (SIDE, SIDE), borderMode=cv2.BORDER_WRAP)
        for image, matrix in zip(images, matrices, strict=True)
    ]
    return torch.tensor(np.array(views))[:, None], matrices


def misses(homographies, matrices):
    """The mean distance, in pixels, between where each of the two puts the `CORNERS`."""
    found = [cv2.perspectiveTransform((CORNERS - 15.5) / 16, one) for one in homographies.numpy()]
    wanted = [cv2.transform(CORNERS, matrix) for matrix in matrices]
    return np.linalg.norm(np.array(found) * 16 + 15.5 - wanted, axis=-1).mean()


@cache
def trained():
    return adapt(
        letters(40), tilt=(-20, 20), pan=(-20, 20), roll=(-40, 40), steps=200, locator=TINY
    )


def test_it_undoes_turns_that_opencv_drew():
    views, matrices = turned(letters(16, seed=1), np.r_[-35:-15:8j, 15:35:8j])
    before = misses(torch.eye(3).expand(16, 3, 3), matrices)
    assert misses(trained().homographies(views), matrices) < before / 2


def test_it_leaves_upright_images_in_place():
    views, matrices = turned(letters(16, seed=1), [0] * 16)
    assert misses(trained().homographies(views), matrices) < 0.3


def test_one_matrix_undoes_a_fixed_camera():
    views, matrices = turned(letters(16, seed=1), [30] * 16)
    assert misses(fit_camera(trained().locator, views)[None], matrices[:1]) < 1.2
    layer = adapt(letters(4), camera=views, steps=2, locator=TINY)
    assert type(layer) is PerspectiveLayer
    assert layer.homographies(views).shape == (16, 3, 3)


def test_neither_normalisation_nor_mode_nor_the_batch_changes_a_homography():
    layer, (views, _) = pickle.loads(pickle.dumps(trained())), turned(letters(4), [-30, 0, 20, 35])
    wanted = layer.homographies(views)
    for others in (views * 255, (views - 0.45) / 0.22):
        torch.testing.assert_close(layer.homographies(others), wanted, atol=1e-4, rtol=0)
    torch.testing.assert_close(layer.train().homographies(views[:1]), wanted[:1], atol=1e-4, rtol=0)


def test_it_takes_any_size_a_blank_image_and_an_empty_batch():
    for shape in [(2, 1, 201, 130), (1, 1, 1, 1), (0, 1, 32, 32)]:
        output = trained()(torch.ones(shape))
        assert output.shape == shape
        assert output.isfinite().all()
    assert AdaptivePerspectiveLayer(3)(torch.ones(0, 3, 9, 7)).shape == (0, 3, 9, 7)


def test_its_description_and_weights_rebuild_it():
    again = rebuild_layer(json.loads(json.dumps(describe_layer(trained()))))
    again.load_state_dict(trained().state_dict())
    views, _ = turned(letters(2), [-30, 20])
    assert torch.equal(again(views), trained()(views))


def test_the_seed_decides_the_layer_and_the_callers_state_is_left_alone():
    state, steps = torch.get_rng_state(), []
    with torch.no_grad():
        first = adapt(letters(4), steps=2, locator=TINY, on_progress=steps.append)
    second, third = (adapt(letters(4), steps=2, locator=TINY, seed=seed) for seed in (0, 1))
    assert torch.equal(first.locator.output.weight, second.locator.output.weight)
    assert not torch.equal(first.locator.output.weight, third.locator.output.weight)
    assert torch.equal(state, torch.get_rng_state())
    assert [step[:2] for step in steps] == [(1, 2), (2, 2)]
    assert not any(one.requires_grad for one in first.parameters())


def test_an_examples_pose_undoes_it(rng):
    """Upright, each row of a vertical ramp is level, however it was cropped or recoloured."""
    ramps = pictures.gather([np.indices(shape)[0] for shape in [(60, 60), (40, 70)]], "ramps")
    turns = CameraTurns([(-30, 30), (-30, 30), (-40, 40), (30, 80)])
    images, poses, _, _ = ExampleMaker(ramps, turns, 64, rng, torch.device("cpu")).draw(64)
    points = torch.tensor([[-0.25, 0, 1], [0.25, 0, 1], [0, -0.25, 1], [0, 0.25, 1]]) @ poses.mT
    grid = (points[..., :2] / points[..., 2:])[:, None]
    smooth = torch.nn.functional.avg_pool2d(images, 5, 1, 2)
    left, right, top, bottom = torch.grid_sampler(smooth, grid, 0, 0, False)[:, 0, 0].T
    assert ((right - left) / (bottom - top)).abs().quantile(0.9) < 0.15


def test_pose_errors_are_distances_and_leeway_forgives_a_shift():
    shift, identity = torch.tensor([[[1, 0, 0.3], [0, 1, 0.4], [0, 0, 1]]]), torch.eye(3)[None]
    assert pose_errors(shift, identity).item() == pytest.approx(0.5, abs=0.001)
    assert pose_errors(shift, identity, torch.ones(1)).item() < 0.011


def test_every_form_of_the_same_images_gives_the_same_pixels(rng):
    images = rng.integers(0, 256, (5, 12, 20, 3), np.uint8)
    tensors, paths = torch.tensor(images).permute(0, 3, 1, 2), [f"all/{n}.png" for n in range(5)]
    for path, image in zip(paths, images, strict=True):
        save(path, image)
    labelled, wanted = TensorDataset(tensors / 255, torch.arange(5)), pictures.gather(images, "x")
    forms = [tensors, (tensors - 99.0) / 58, images.astype(np.uint16) * 257, iter(images), paths]
    forms += ["all", map(Image.fromarray, images), labelled, DataLoader(labelled, 2)]
    for form in forms:
        found = pictures.gather(form, "x")
        assert (found.pixels.int() - wanted.pixels).abs().max() <= 1
        assert found.aspects.tolist() == [20 / 12] * 5


def test_mixed_sizes_and_grey_among_colour_and_too_many(monkeypatch):
    mixed = [np.ones((300, 200)), np.ones((30, 40, 3)), torch.ones(3, 50, 20)]
    assert pictures.gather(mixed, "x").pixels.shape == (3, 50, 50, 3)
    assert pictures.gather(torch.ones(2, 6, 333, 200), "x").pixels.shape == (2, 160, 160, 6)
    monkeypatch.setattr(pictures, "MOST_IMAGES", 3)
    widths = [np.ones((10, width)) for width in (10, 20, 30, 40, 50)]
    assert pictures.gather(widths, "x").aspects.tolist() == [1, 3, 5]


@pytest.mark.parametrize(
    ("images", "options", "cause"),
    [
        ([], {}, "no images"),
        ("missing", {}, "no such"),
        (np.ones((9, 9, 3)), {}, "a batch of images"),
        ([np.full((9, 9), np.nan)], {}, "NaN"),
        ([1, 2], {}, "got int"),
        (torch.nn.ReLU(), {}, "got ReLU"),
        (np.ones((2, 9, 9)), {"camera": np.ones((2, 9, 9, 3))}, "3 channels"),
        (np.ones((2, 9, 9)), {"tilt": (0, 95)}, "tilt must lie"),
        (np.ones((2, 9, 9)), {"steps": 0}, "steps must be"),
    ],
)
def test_bad_arguments_are_named(images, options, cause):
    with pytest.raises(PtlError, match=cause):
        adapt(images, **options)


def test_angles_in_train_teach_a_locator_that_then_stays_frozen(ptl, refused, monkeypatch):
    from ptl_cli import load_model
    from ptl_cli.workflows.training import network

    save_classes("set", 4)
    monkeypatch.setattr(network, "_FEWEST_LOCATOR_STEPS", 1)
    flags = ["set", "--size", 28, "--tilt", "-40:40", "--roll", 10]
    assert ptl("train", *flags, "--epochs", 1, "-o", "run").status == 0
    assert settings("run")["training"]["camera"] == [[-40, 40], [0, 0], [10, 10], [60, 60]]
    first = load_model("run").module.pt_input
    assert ptl("train", *flags, "--epochs", 2, "--resume", "run").status == 0
    second = load_model("run").module.pt_input
    assert first.locator.output.weight.any()
    assert torch.equal(first.locator.output.weight, second.locator.output.weight)
    refused("train", "--resume", "run", "--pan", "5", cause="without this --pan")
    refused("train", *flags, "--augment", 0.1, cause="--augment or --tilt")
    refused("compare", "set", "--pan", "left", cause="--pan takes degrees")
    refused("train", "set", "--model", "tangent-knn", "--pan", 5, cause="--pan is for")
