"""`ptl train`, through the command."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from ptl_cli.datasets.named import load_named
from ptl_cli.networks.dropout import Dropout
from ptl_cli.networks.optimizers import Muon

QUICK = ["--epochs", 1, "--json"]


def save_bars(name="bars.npz", count=10, shape=(28, 28), labels=(0, 1), dtype=np.uint8, **more):
    """Two classes: a level bar, and an upright one."""
    images = np.random.default_rng(0).integers(0, 30, (count, *shape))
    images[::2, shape[0] // 2] = images[1::2, :, shape[1] // 2] = 255
    np.savez(
        name,
        **{"train_images": images.astype(dtype), "train_labels": np.resize(labels, count), **more},
    )


def settings(run):
    return json.loads(Path(run, "run.json").read_text())


def test_learns_digits_through_the_kernel_and_the_moved_run_scores_the_same(ptl, kernel_calls):
    outcome = ptl("train", "digits", "--epochs", 6, "--json")
    result = outcome.json
    assert result.keys() == {
        "run",
        "model",
        "layer",
        "val_accuracy",
        "test_accuracy",
        "seconds",
        "images_per_second",
    }
    assert result["test_accuracy"] > 0.9
    assert kernel_calls.count("backward") == 6 * 11 * 3  # two glimpses, and the output
    assert all(word in outcome.stderr for word in ("loss", "accuracy", "left"))

    run = Path(result["run"]).rename("moved")
    assert {"curves.png", "views.png", "model.safetensors"} < {path.name for path in run.iterdir()}
    with (run / "metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    best = max(float(row["val_accuracy"]) for row in rows)
    assert (len(rows), best) == (6, result["val_accuracy"])
    assert ptl("eval", run, "--split", "val", "--json").json["accuracy"] == best
    assert ptl("eval", run, "--json").json["accuracy"] == result["test_accuracy"]


def test_a_short_run_on_8_bit_values_in_16_bits_still_scores(ptl):
    splits = load_named("digits").splits
    arrays = {f"{name}_images": split.images.astype(np.uint16) for name, split in splits.items()}
    np.savez(
        "deep.npz", **arrays, **{f"{name}_labels": split.labels for name, split in splits.items()}
    )
    assert ptl("train", "deep.npz", "--epochs", 2, "--json").json["test_accuracy"] > 0.8


def test_distort_trains_on_the_copy_that_the_command_writes(ptl, rng):
    save_bars(count=24, train_images=rng.integers(0, 256, (24, 28, 28), np.uint8))  # no two alike
    ptl("distort", "bars.npz", "-o", "copy.npz", "--preset", "paper-mnist", "--seed", 3)
    ptl("train", "copy.npz", "-o", "a", *QUICK)
    ptl("train", "bars.npz", "-o", "b", "--distort", "paper-mnist", "--distort-seed", 3, *QUICK)
    ptl("train", "copy.npz", "-o", "c", "--seed", 1, *QUICK)
    a, b, c = (Path(run, "model.safetensors").read_bytes() for run in "abc")
    assert a == b != c
    assert (settings("b")["distortion"]["strength"], settings("b")["distortion"]["seed"]) == (
        0.3,
        3,
    )


def test_the_test_split_chooses_nothing(ptl, rng):
    for run in "ab":
        save_bars(
            test_images=rng.integers(0, 256, (4, 28, 28), np.uint8),
            test_labels=rng.integers(0, 2, 4),
        )
        ptl("train", "bars.npz", "-o", run, "--distort", 0.2, "--epochs", 2)
    assert Path("a/model.safetensors").read_bytes() == Path("b/model.safetensors").read_bytes()


def test_near_duplicates_stay_on_one_side_in_any_poses(ptl, rng):
    scenes = rng.integers(0, 250, (20, 28, 28), np.uint8).repeat(2, axis=0)
    bursts = scenes + rng.integers(0, 5, scenes.shape, np.uint8)
    save_bars(count=40, labels=(0, 0, 1, 1), train_images=bursts)
    ptl("train", "bars.npz", "-o", "run", "--distort", 0.3, *QUICK)
    held = load_file("run/data.safetensors")["val_indices"]
    assert len(held) == 2 * len(set(held // 2)) == 4


def test_copies_of_one_image_stay_on_one_side(ptl):
    save_bars(count=20)
    ptl("distort", "bars.npz", "-o", "copies.npz", "--copies", 3)
    ptl("train", "copies.npz", "-o", "run", *QUICK)
    sources, held = (
        np.load("copies.npz")["train_sources"],
        load_file("run/data.safetensors")["val_indices"],
    )
    assert len(held) == 6
    assert not set(sources[held]) & set(np.delete(sources, held))


def test_the_papers_recipe_steps_on_raw_matrices_at_every_place(ptl):
    save_bars()
    ptl("train", "bars.npz", "-o", "run", "--recipe", "paper", "--at", "all", "--views", 2, *QUICK)
    stored, weights = settings("run"), load_file("run/model.safetensors")
    assert [layer["at"] for layer in stored["layers"]] == ["input", "conv1", "conv2", "conv3"]
    assert (stored["model"]["filters"], stored["model"]["dropout"]) == ([32] * 6, 0.3)
    assert stored["training"]["augment"] == 0
    # Adam's first step is its learning rate, and the first view starts at the identity.
    step = weights["pt_conv1.offset"][0] * weights["pt_conv1.offset_scale"]
    np.testing.assert_allclose(np.abs(step), 1e-4, rtol=0.01)


@pytest.mark.parametrize(
    ("data", "flags", "size"),
    [
        ({"count": 10}, ["--batch-size", 7], (28, 28)),  # a last batch of one
        ({"count": 2}, [], (28, 28)),  # nothing to validate on
        ({"shape": (8, 12)}, [], (42, 28)),
        ({"shape": (96, 64, 3)}, ["--per-channel", "--interpolation", "bicubic"], (32, 48)),
        ({"shape": (40, 1), "dtype": np.float64}, ["--size", 30, "--layer", "none"], (30, 30)),
        ({"labels": ["=level", "$up$ [b]"], "dtype": np.int64}, ["--augment", "none"], (28, 28)),
    ],
)
def test_awkward_sets_train(ptl, data, flags, size):
    save_bars(**data)
    result = ptl("train", "bars.npz", *flags, *QUICK).json
    stored = settings(result["run"])
    assert result["test_accuracy"] is None
    assert (stored["preprocessing"]["width"], stored["preprocessing"]["height"]) == size
    assert stored["preprocessing"]["white"] == 255
    assert stored["classes"] == sorted(map(str, data.get("labels", (0, 1))))


def test_a_class_missing_from_a_split_shifts_no_label(ptl):
    save_bars(count=40)
    upright = np.load("bars.npz")["train_images"][1::2]
    save_bars(count=40, labels=(3, 7), test_images=upright, test_labels=np.full(20, 7))
    assert (
        ptl("train", "bars.npz", "--epochs", 12, "--batch-size", 12, "--json").json["test_accuracy"]
        == 1
    )


def test_overwrite_replaces_the_run_and_nothing_else(ptl, refused):
    save_bars()
    ptl("train", "bars.npz", "-o", "run", *QUICK)
    Path("run/notes.txt").write_text("mine")
    refused("train", "bars.npz", "-o", "run", cause="run already exists")
    ptl("train", "bars.npz", "-o", "run", "--overwrite", "--layer", "none", *QUICK)
    assert settings("run")["layers"] == []
    assert not Path("run/views.png").exists()
    assert Path("run/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.npz", "missing.npz: no such"),
        ("--views 0", "--views"),
        ("--at conv9", "conv9"),
        ("--layer big", "--layer"),
        ("--distort wild", "wild"),
        ("--augment 3", "strength"),
        ("--lr 0", "--lr"),
        ("--size 1024", "limit"),
        ("one.npz", "only the class 0"),
        ("stranger.npz", "the class 5 is in the test split"),
        ("scales.npz", "different scales"),
        ("first.npz", "(10, 3, 28, 28)"),
        ("-o other --overwrite", "metrics.csv was not written by ptl"),
    ],
)
def test_bad_input(refused, arguments, cause):
    save_bars("one.npz", labels=[0])
    save_bars("stranger.npz", test_images=np.zeros((1, 28, 28), np.uint8), test_labels=[5])
    save_bars("scales.npz", dtype=float, valid_images=np.ones((1, 28, 28)), valid_labels=[1])
    save_bars("first.npz", shape=(3, 28, 28))
    Path("other").mkdir()
    Path("other/metrics.csv").write_text("mine")
    refused("train", *arguments.split(), cause=cause)


def test_dropout_drops_its_share_and_keeps_the_mean():
    ones = torch.ones(16, 8, 30, 30).to(memory_format=torch.channels_last)
    first, second = Dropout(0.3)(ones), Dropout(0.3)(ones)
    assert (first == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.09, abs=0.01)


def test_muon_steps_along_the_gradients_singular_vectors():
    weight = torch.zeros(8, 4, 3, 3, requires_grad=True)
    weight.grad = torch.randn_like(weight)
    Muon([weight], lr=1, weight_decay=0, dtype=torch.float32).step()
    left, _, right = torch.linalg.svd(weight.grad.flatten(1), full_matrices=False)
    in_their_basis = -left.T @ weight.detach().flatten(1) @ right.T
    torch.testing.assert_close(in_their_basis, torch.eye(8), atol=0.35, rtol=0)
