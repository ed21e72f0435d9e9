"""`ptl views`, through the command."""

import json
import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image, ImageColor
from safetensors.numpy import load_file, save_file

from ptl_cli.cli.main import run
from ptl_cli.networks.network import Network
from ptl_cli.reports.grid import PALETTE
from ptl_cli.runs.folder import open_run


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    images = np.random.default_rng(0).integers(0, 256, (8, 28, 36), np.uint8)
    np.savez(folder / "set.npz", train_images=images, train_labels=np.arange(8) % 2)
    flags = [
        "--at",
        "input,conv2",
        "--layer",
        "pt",
        "--views",
        "3",
        "--epochs",
        "1",
        "-o",
        str(folder / "run"),
    ]
    assert run(["train", str(folder / "set.npz"), *flags]) == 0
    (folder / "set.npz").unlink()
    return folder / "run"


@pytest.fixture(autouse=True)
def _run_here(trained, _in_empty_folder):
    shutil.copytree(trained, "runs/old")


def test_the_newest_run_is_named_and_nothing_is_replaced(ptl):
    shutil.copytree("runs/old", "new")
    os.utime("runs/old/run.json", (0, 0))
    assert ptl("views").stdout == "Drew the views of new in views.png\n"
    assert ptl("views", "--json").json["output"] == "views-2.png"
    assert Path("views.png").read_bytes() == Path("new/views.png").read_bytes()


def test_matrices_go_straight_into_opencv(ptl, rng):
    first, second = ptl("views", "runs/old", "--json").json["layers"]
    assert (first["at"], first["size"], second["at"], second["size"]) == (
        "input",
        [36, 28],
        "conv2",
        [16, 12],
    )
    image = cv2.GaussianBlur(rng.random((28, 36), np.float32), None, 2)
    layer = Network.load(open_run(Path("runs/old"))).inserted()["input"]
    views = layer.unmixed(torch.from_numpy(image)[None, None])[0].detach()
    for view, matrix in zip(views, first["matrices"], strict=True):
        np.testing.assert_allclose(
            cv2.warpPerspective(image, np.array(matrix), (36, 28)), view, atol=0.02
        )


def test_a_row_for_each_image_with_every_views_outline(ptl):
    Image.new("RGB", (300, 200), "white").save("[b]é.JPG")
    ptl("views", "[b]é.JPG", "--at", "input", "-o", "one.png")
    ptl("views", "runs/old", "[b]é.JPG", "digits:test:3", "--at", "input", "-o", "two.png")
    one, two = (np.asarray(Image.open(name)).astype(int) for name in ("one.png", "two.png"))
    second_row = two[len(one) - 20 :]
    assert len(second_row) > 100
    drawn = [
        (np.abs(second_row - ImageColor.getrgb(colour)).sum(2) < 40).any() for colour in PALETTE[:4]
    ]
    assert drawn == [True, True, True, False]


def test_views_that_collapse_or_cross_the_horizon_can_be_shown(ptl):
    weights = load_file("runs/old/model.safetensors")
    offsets = np.array(
        [[0, 0, 0, 0, 0, 0, 3, 0], [-1, 0, 0, 0, -1, 0, 0, 0], [0, 0, 1e4, 0, 0, 0, 0, 0]]
    )
    weights["pt_input.offset"] = np.float32(offsets / weights["pt_input.offset_scale"])
    save_file(weights, "runs/old/model.safetensors")
    assert np.isfinite(ptl("views", "--json").json["layers"][0]["matrices"]).all()


def test_bad_input(refused):
    Path("taken.png").write_text("mine")
    refused("views", "runs/missing", cause="runs/missing: no such run")
    refused("views", "runs", cause="not a run")
    refused("views", "missing.png", cause="missing.png")
    refused("views", "taken.png", cause="not an image")
    refused("views", "-o", "taken.png", cause="already exists")
    refused("views", "--at", "conv1", cause="only at input, conv2")
    Path("runs/old/model.safetensors").write_bytes(b"cut")
    refused("views", cause="model.safetensors is missing or damaged")
    Path("runs/old/run.json").write_text(json.dumps({"version": 99}))
    refused("views", "runs/old", cause="newer ptl")
    shutil.rmtree("runs")
    refused("views", cause="ptl train")
