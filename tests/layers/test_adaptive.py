"""The layers that find a matrix for each image: ours, the STN and the ETN."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from distorted_sets import save_set
from photo_sets import save_classes, settings
from torch.nn.functional import affine_grid, grid_sample, interpolate, pad

from ptl_cli import AdaptivePerspectiveLayer, PerspectiveLayer
from ptl_cli.layers.canonical import STAGES
from ptl_cli.layers.rivals import EquivariantTransformer, SpatialTransformer
from ptl_cli.networks.log_polar import LogPolarCnn, _CyclicConv
from ptl_cli.networks.recipes import own_model

KINDS = [AdaptivePerspectiveLayer, SpatialTransformer, EquivariantTransformer]


def shaken(layer, amount=0.3):
    for parameter in layer.parameters():
        parameter.data += amount * torch.randn_like(parameter)
    return layer


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(2, 1, 28, 28), (2, 9, 5, 3), (2, 3, 150, 97)])
def test_it_starts_at_the_identity_and_learns_from_there(kind, shape):
    layer, images = kind(shape[1]), torch.rand(shape)
    torch.testing.assert_close(layer.homographies(images), torch.eye(3).expand(2, 3, 3))
    output = layer(images)
    assert (output - images).abs().mean() < 0.03
    (output * images.roll(1, 3)).mean().backward()
    torch.optim.SGD(layer.parameters(), 0.1).step()
    first, second = layer.homographies(images)
    assert not torch.equal(first, second)


def test_each_image_gets_the_pt_layer_behind_its_own_homography():
    layer, images = (
        shaken(AdaptivePerspectiveLayer(2, 3)).double(),
        torch.rand(3, 2, 20, 17).double(),
    )
    plain = PerspectiveLayer(2, 3, backend="torch").double()
    plain.mix = layer.mix
    for image, homography, output in zip(
        images, layer.homographies(images), layer(images), strict=True
    ):
        both = homography @ layer.matrices[0, :, 0]
        plain.theta = (both / both[:, 2:, 2:]).flatten(1)[:, :8]
        torch.testing.assert_close(plain(image[None])[0], output)


@pytest.mark.parametrize("amount", [0.1, 0.2, 0.3, 1])
def test_no_weights_make_it_collapse_or_mirror(amount):
    layer = shaken(AdaptivePerspectiveLayer(1), amount)
    assert torch.linalg.det(layer.homographies(torch.randn(64, 1, 28, 28))).min() > 0


def test_weights_that_blow_up_leave_the_image_as_it_is():
    layer = shaken(AdaptivePerspectiveLayer(1), 30)
    assert (layer.homographies(torch.randn(8, 1, 28, 28)) - torch.eye(3)).abs().max() < 0.01


def test_it_learns_to_undo_each_images_own_shift():
    target = interpolate(torch.rand(1, 1, 4, 4), 16, mode="bicubic")
    layer = AdaptivePerspectiveLayer(1, views=1, mix=False, padding="border")
    optimizer, losses = torch.optim.Adam(layer.parameters(), 5e-3), []
    for _ in range(120):
        theta = torch.cat([torch.eye(2).expand(8, 2, 2), torch.rand(8, 2, 1) * 0.5 - 0.25], dim=2)
        grid = affine_grid(theta, (8, 1, 16, 16), align_corners=False)
        moved = grid_sample(target.expand(8, -1, -1, -1), grid, "bilinear", "border", False)
        loss = (layer(moved) - target)[..., 4:-4, 4:-4].square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert np.mean(losses[-10:]) < np.mean(losses[:5]) / 5


def test_the_stn_is_torchs_affine_sampling_with_about_36000_weights():
    layer, images = shaken(SpatialTransformer(1), 0.03), torch.rand(2, 1, 28, 28)
    grid = affine_grid(layer.homographies(images)[:, :2], images.shape, align_corners=False)
    torch.testing.assert_close(layer(images), grid_sample(images, grid, align_corners=False))
    assert sum(one.numel() for one in layer.parameters()) == pytest.approx(36_000, rel=0.02)


@pytest.mark.parametrize("name", STAGES)
def test_an_etn_stage_is_a_shift_of_its_grid(name):
    stage, side = STAGES[name], 16
    grid = stage.grid(side).view(side, side, 2)
    amounts = torch.tensor([[2 * stage.half_range / side, 0]], dtype=torch.float64)  # one column
    moved = (
        torch.cat([grid, torch.ones(side, side, 1)], 2)
        @ stage.matrix(amounts[:, : stage.shifts])[0].T
    )
    torch.testing.assert_close((moved[..., :2] / moved[..., 2:])[:, :-1], grid[:, 1:])


@pytest.mark.parametrize("kind", ["adaptive", "stn", "etn"])
def test_it_trains_anywhere_shows_its_views_and_exports(ptl, kind):
    save_classes("set", 4)
    place = "input,conv2" if kind == "adaptive" else "input"
    flags = ["--layer", kind, "--at", place, "--views", 2, "--size", 28, "--epochs", 2, "--json"]
    assert ptl("train", "set", "-o", "run", *flags).json["layer"] == kind
    matrices = np.array(ptl("views", "--json").json["layers"][0]["matrices"])
    assert matrices.shape == (3, 2 if kind == "adaptive" else 1, 3, 3)
    assert not np.array_equal(matrices[0], matrices[1])
    exported = ptl("export", "--json")  # which holds the graph to the run's own scores
    assert Path(json.loads(exported.stdout)["output"]).exists()


def test_the_log_polar_network_is_blind_to_quarter_turns():
    network = LogPolarCnn(own_model("log-polar", "default"), 1, 5).eval()
    images = torch.rand(2, 1, 64, 64)
    scores = network(images)
    torch.testing.assert_close(network(images.rot90(1, (2, 3))), scores, atol=1e-5, rtol=0)
    assert not torch.allclose(network(images.flip(3)), scores, atol=1e-4)


def test_its_cyclic_convolution_is_torchs_circular_padding():
    convolution, features = _CyclicConv(2, 3).double(), torch.rand(1, 2, 3, 4).double()
    padded = pad(features, (1, 1, 0, 0), "circular")
    torch.testing.assert_close(convolution(features), torch.nn.Conv2d.forward(convolution, padded))
    assert torch.autograd.gradcheck(convolution, features.requires_grad_())


def test_a_projective_run_is_evaluated_on_its_own_poses_and_exports(ptl):
    save_set(train=30, test=4)
    flags = ["--distort", "projective-mnist-8", "--model", "log-polar", "--epochs", 1, "--json"]
    trained = ptl("train", "set.npz", "-o", "run", *flags).json
    assert settings("run")["data"]["counts"] == {"train": 160, "val": 10, "test": 32}
    for split in ("val", "test"):
        evaluated = ptl("eval", "--split", split, "--json").json
        assert evaluated["accuracy"] == trained[f"{split}_accuracy"]
    assert ptl("export").status == 0
