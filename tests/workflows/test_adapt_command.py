"""`ptl adapt`, its table, and the run that it writes."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from photo_sets import save, settings
from small_models import NAMES, SIDE, bar, save_bars, save_onnx

from ptl_cli import PerspectiveLayer, load_model
from ptl_cli.workflows.adapting import job
from ptl_cli.workflows.adapting.table import Row, Table

ONNX = ["model.onnx", "set", "--normalise", "imagenet", "-o", "run"]
QUARTER_TURN = ["--tilt", 0, "--pan", 0, "--roll", 90]
IMAGES = np.stack([bar(label, 50) for label in range(3)])


@pytest.fixture
def learned_from(monkeypatch):
    """Replaces the training by a layer that undoes a roll of 90 degrees; records its images."""
    images = []

    def undo_quarter_turn(upright, **_):
        images.extend(upright)
        layer = PerspectiveLayer(3, views=1, mix=False, padding="border")
        layer.theta = torch.tensor([[0, 1, 0, -1, 0, 0, 0, 0]])
        return layer.requires_grad_(False)

    monkeypatch.setattr(job, "adapt", undo_quarter_turn)
    return images


def rows_of(result):
    return {row["name"]: (row["upright"], row["angled"]) for row in result["rows"]}


def test_the_table_is_what_eval_measures_and_the_run_stands_alone(ptl, learned_from):
    save_bars("set/train", 4)
    save_bars("set/test", 6, first=10)
    save_onnx("model.onnx", external=True)
    alone = ptl("eval", *ONNX[:-2], *QUARTER_TURN, "--json").json["accuracy"]
    result = ptl("adapt", *ONNX, *QUARTER_TURN, "--json").json
    assert rows_of(result) == {
        "model alone": (1, alone),
        "behind the layer": (alone, 1),
        "true pose undone": (1, 1),
    }
    assert (alone < 0.5, result["layer_helps"], len(learned_from)) == (True, True, 12)
    assert (
        "100% of what undoing the true pose does. On upright images it costs" in result["verdict"]
    )

    for file in Path().glob("model.onnx*"):
        file.unlink()
    shutil.move("run", "moved")
    again = ptl("eval", "moved", *QUARTER_TURN, "--json").json
    assert (again["accuracy"], again["count"], again["trained_on"]) == (1, 18, None)
    save("turned.png", np.rot90(IMAGES[1]))
    assert ptl("predict", "moved", "turned.png", "--json").json["results"][0]["label"] == NAMES[1]
    assert ptl("views", "moved", "--json").json["layers"][0]["at"] == "input"
    assert Path("moved/before-after.png").exists()


def test_damaged_files_are_named_and_left_out(ptl, learned_from):
    for split in ("train", "test"):
        save_bars(f"set/{split}", 2)
        Path(f"set/{split}/{NAMES[0]}/0.png").write_text("no")
    save_onnx("model.onnx")
    outcome = ptl("adapt", *ONNX, "--json")
    assert (outcome.status, len(outcome.json["failures"]), len(learned_from)) == (3, 2, 5)
    assert "5 held-out images are also in train" in outcome.json["verdict"]


def test_related_images_stay_on_one_side(ptl, learned_from):
    for label, name in enumerate(NAMES):
        for seed in range(10):
            for view in range(2):
                save(f"set/{name}/{seed}_{view}.png", bar(label, 2 * seed + view))
    save_onnx("model.onnx")
    assert ptl("adapt", *ONNX).status == 0
    held = json.loads(Path("run/held-out.json").read_text())["test"]
    assert (len(held), len(learned_from)) == (12, 48)
    assert {name.replace("_1.", "_0.") for name in held} < set(held)
    assert ptl("eval", "run", "--json").json["count"] == len(held)


@pytest.mark.parametrize(
    "form",
    [
        {"shape": (1, SIDE, SIDE, 3), "dtype": "uint8", "last": "Softmax", "opset": 11},
        {"dtype": "float16", "opset": 21, "external": True},
    ],
)
def test_without_labels_it_exports_one_file_and_matches_classes_later(ptl, learned_from, form):
    for seed in range(30):
        save(f"set/{seed}.png", bar(seed % 3, seed))
    save_onnx("model.onnx", **form)
    normalise = "none" if form["dtype"] == "uint8" else "imagenet"
    flags = ["--normalise", normalise, *QUARTER_TURN, "-o", "run", "--json"]
    result = ptl("adapt", "model.onnx", "set", *flags).json
    assert set(rows_of(result).values()) == {(None, None)}
    assert result["rows"][1]["agreement"]["angled"] == 1

    assert ptl("export", "run", "-o", "out/robust.onnx").status == 0
    turned = np.rot90(IMAGES[:1], axes=(1, 2)).transpose(0, 3, 1, 2) / np.float32(255)
    (scores,) = onnxruntime.InferenceSession("out/robust.onnx").run(None, {"images": turned})
    original = load_model("model.onnx", normalise=normalise)
    assert scores == pytest.approx(original.scores(IMAGES[:1]), abs=1e-3)
    save_bars("labelled", 1)
    for model in ("run", "out/robust.onnx"):
        assert ptl("eval", model, "labelled", "--roll", 90, "--json").json["accuracy"] == 1


def test_a_fixed_camera_is_measured_on_its_own_pictures_if_they_have_labels(ptl, learned_from):
    save_bars("set", 10)
    save_onnx("model.onnx")
    for label, name in enumerate(NAMES):
        for seed in range(20, 24):
            save(f"gate/{name}/{seed}.png", np.rot90(bar(label, seed)))
            save(f"unsorted/{label}-{seed}.png", np.rot90(bar(label, seed)))
    result = ptl("adapt", *ONNX, "--camera", "gate", "--json").json
    assert [row["angled"] == 1 for row in result["rows"]] == [False, True]
    assert result["verdict"].startswith("The layer helps")
    result = ptl("adapt", *ONNX, "--camera", "unsorted", "--overwrite", "--json").json
    assert [row["angled"] == 1 for row in result["rows"]] == [False, True]
    assert "On the camera's own pictures" in result["verdict"]
    assert result["layer_helps"] is not True  # since the angled images are only simulated
    Path("names.txt").write_text("\n".join(NAMES))
    shutil.rmtree(f"set/{NAMES[0]}")  # a class that only the camera has
    result = ptl(
        "adapt", *ONNX, "--classes", "names.txt", "--camera", "gate", "--overwrite", "--json"
    ).json
    assert result["verdict"].startswith("The layer helps")
    assert ptl("eval", result["run"], "set", "--json").json["trained_on"] is None


def test_fine_tuning_keeps_the_tuned_model_and_gives_the_control_as_long(ptl, refused, monkeypatch):
    save_bars("set", 5)
    donor = timm.create_model("test_resnet", num_classes=3)
    torch.save(donor.state_dict(), "mine.pt")
    budgets, fine_tune = [], job.fine_tune

    def recorded(*arguments, **budget):
        budgets.append(budget)
        fine_tune(
            *arguments,
            **{name: min(one, 1e-3) if name == "seconds" else one for name, one in budget.items()},
        )

    monkeypatch.setattr(job, "fine_tune", recorded)
    flags = ["--weights", "mine.pt", "--size", 40, "--steps", 2, "--fine-tune", "--epochs", 2]
    result = ptl("adapt", "timm:test_resnet", "set", *flags, "--json").json
    assert list(rows_of(result))[3:] == [
        "fine-tuned behind the layer",
        "augmentation alone, same time",
    ]
    assert budgets[0] == {"epochs": 2}
    assert 0 < budgets[1]["seconds"] < result["seconds"]

    Path("mine.pt").unlink()
    model = load_model(result["run"])
    assert (model.classes, settings(result["run"])["version"]) == (NAMES, 5)
    assert not torch.equal(model.module[1].fc.weight, donor.fc.weight)
    logits = model.module(torch.zeros(1, 3, 40, 40)).detach()
    assert logits.softmax(1).numpy() == pytest.approx(model.scores(np.zeros((1, 40, 40, 3))))
    angles = ["--tilt", "-50:50", "--pan", "-50:50", "--roll", "-30:30"]
    assert ptl("eval", *angles, "--json").json["accuracy"] == result["rows"][3]["angled"]
    refused("train", "--resume", result["run"], cause="made by ptl adapt")


@pytest.mark.parametrize(
    ("behind", "undone", "sentence"),
    [
        (52, 90, "does not help: its effect on these 100 images is within chance. More"),
        (52, 51, "and so is that of undoing the true pose"),
        (30, 90, "does not help: it loses 20.0 more points"),
        (70, 90, "wins back 20.0 points on angled images, 50% of"),
    ],
)
def test_the_verdict_is_plain_when_the_layer_does_not_help(behind, undone, sentence):
    rights = {"model alone": 50, "behind the layer": behind, "true pose undone": undone}
    rows = {name: Row(np.ones(100, bool), np.arange(100) < one) for name, one in rights.items()}
    (verdict,) = Table(rows, has_labels=True).verdict()
    assert sentence in verdict


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("set --fine-tune", "cannot be trained"),
        ("set --epochs 2", "is for --fine-tune"),
        ("set --tilt 50:-50", "the lower end first"),
        ("set --camera nowhere", "nowhere"),
        ("set -o set", "set"),
        ("days", "--no-labels"),
        ("nowhere", "nowhere"),
    ],
)
def test_bad_input(refused, arguments, cause):
    save_bars("set", 2)
    save_bars("days", 2, names=["monday", "tuesday"])
    save_onnx("model.onnx")
    refused("adapt", "model.onnx", *arguments.split(), *ONNX[2:4], cause=cause)
