"""Models that ptl did not train: opening them, matching their classes, and sweeping them."""

import math
import os
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import timm
import torch
from PIL import Image
from small_models import NAMES, SIDE, bar, probabilities, save_bars, save_onnx

from ptl_cli import PtlError, load_model, viewpoint_sweep
from ptl_cli.workflows.inference.sweeps import Point, describe_breaks, find_breaks, sweep_entries

LABELS = np.arange(18) // 6
IMAGES = np.stack([bar(label, seed % 6) for seed, label in enumerate(LABELS)])
ONNX = ["model.onnx", "set", "--normalise", "imagenet"]


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ({}, {}),
        ({"shape": (1, SIDE, SIDE, 3), "last": "Softmax"}, {}),
        ({"shape": (4, 3, SIDE, SIDE), "last": "LogSoftmax", "external": True}, {}),
        ({"dtype": "float16"}, {"normalise": "0.485,0.456,0.406:0.229,0.224,0.225"}),
        ({"dtype": "uint8", "shape": ("n", SIDE, SIDE, 3)}, {"normalise": None}),
        ({"shape": ("n", "channels", "height", "width")}, {"size": SIDE}),
    ],
)
def test_every_form_of_onnx_file_gives_the_same_probabilities(form, options):
    save_onnx("model.onnx", **form)
    model = load_model("model.onnx", **{"normalise": "imagenet"} | options)
    assert model.scores(IMAGES) == pytest.approx(probabilities(IMAGES), abs=1e-3)


@pytest.mark.parametrize("saved_as", ["plain", "lightning", "dropout-head", "grey"])
def test_a_checkpoint_keeps_its_own_classifier(saved_as):
    channels = 1 if saved_as == "grey" else 3
    donor = timm.create_model("test_resnet", num_classes=3, in_chans=channels).eval()
    state = donor.state_dict()
    if saved_as == "lightning":
        state = {"state_dict": {f"net.{key}": one for key, one in state.items()}, "epoch": 3}
    if saved_as == "dropout-head":
        state = {key.replace("fc.", "fc.1."): one for key, one in state.items()}
    torch.save(state, "mine.pt")
    model = load_model("timm:test_resnet", weights="mine.pt", size=SIDE, normalise="0.4:0.2")
    images = IMAGES[..., :channels]
    wanted = donor((torch.tensor(images).permute(0, 3, 1, 2) / 255 - 0.4) / 0.2).softmax(1)
    assert model.scores(images) == pytest.approx(wanted.detach().numpy(), abs=1e-5)


def test_a_checkpoint_of_a_deeper_model_is_refused_though_it_has_every_key():
    torch.save(timm.create_model("test_resnet", layers=(1, 2, 1, 1)).state_dict(), "deeper.pt")
    with pytest.raises(PtlError, match=r"which has no layer2\.1"):
        load_model("timm:test_resnet", weights="deeper.pt")


@pytest.mark.parametrize(
    ("folders", "outputs", "count", "lines"),
    [
        (NAMES, (0, 1, 2), 3, None),
        (("10", "2", "007"), (10, 2, 7), 12, None),
        (("n03888257", "n01440764", "n02102040"), (701, 0, 217), 1000, None),
        (("é", "b", "a, or A"), (3, 0, 1), 4, "\ufeffb\r\na, or A \r\nunused\r\ne\u0301\r\n\r\n"),
        (("1", "2", "3"), (0, 1, 2), 3, "1\n2\n3"),
    ],
)
def test_folders_match_outputs(ptl, folders, outputs, count, lines):
    save_bars("set", 2, names=folders)
    save_onnx("model.onnx", outputs=outputs, count=count)
    Path("names.txt").write_text(lines or "", encoding="utf-8", newline="")
    result = ptl("eval", *ONNX, *(["--classes", "names.txt"] if lines else []), "--json").json
    assert (result["accuracy"], len(result["classes"])) == (1, count)
    assert [result["classes"][output] for output in outputs] == list(folders)


def test_sorted_names_come_from_all_splits_and_an_npz_goes_by_its_numbers(ptl):
    save_onnx("model.onnx")
    save_bars("set/train", 1)
    Path("set/test/upright").mkdir(parents=True)
    Image.fromarray(bar(2, 9)).save("set/test/upright/a.png")
    assert ptl("eval", *ONNX, "--json").json["per_class"] == {
        "upright": {"accuracy": 1, "count": 1}
    }
    np.savez("set.npz", test_images=IMAGES, test_labels=LABELS, classes=["z", "y", "x"])
    result = ptl("eval", "model.onnx", "set.npz", *ONNX[2:], "--json").json
    assert (result["accuracy"], result["classes"]) == (1, ["z", "y", "x"])


def rolled(degrees):
    matrix = cv2.getRotationMatrix2D(((SIDE - 1) / 2,) * 2, degrees, 1)
    return [
        cv2.warpAffine(one, matrix, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT) for one in IMAGES
    ]


def accuracy_at(degrees):
    return (probabilities(rolled(degrees)).argmax(axis=1) == LABELS).mean()


def test_a_sweep_agrees_with_opencv_and_says_where_the_model_breaks(ptl):
    save_bars("set")
    save_onnx("model.onnx")
    flags = ["--sweep", "roll", "--sweep", "tilt", "--roll", "-90:90", "--tilt", 5]
    result = ptl("eval", *ONNX, *flags, "--json").json
    rolls = {one["roll"]: one for one in result["sweep"] if "roll" in one}
    assert list(rolls) == list(range(-90, 91, 15))
    for degrees, one in rolls.items():
        wanted = accuracy_at(degrees)
        assert one["accuracy"] == wanted
        assert one["standard_error"] == pytest.approx(math.sqrt(wanted * (1 - wanted) / 18))
    assert (result["accuracy"], result["breaks"]) == (1, {"roll": [-30, 30], "tilt": []})
    assert Path("model-eval/sweep.png").exists()
    printed = ptl("eval", *ONNX, *flags).stdout
    assert "holds to 15° (100.0%) and breaks at 30°" in printed
    assert "holds all the way to 5°" in printed


def test_angles_are_those_that_distort_draws(ptl):
    save_bars("set")
    save_onnx("model.onnx")
    angles = ["--tilt", "-70:70", "--roll", "-50:50", "--fov", 40, "--fill", "white"]
    ptl("distort", "set", "-o", "angled", *angles)
    direct = ptl("eval", *ONNX, *angles, "--json").json
    assert direct["accuracy"] < 0.9
    copy = ptl("eval", "model.onnx", "angled", *ONNX[2:], "--json").json
    assert direct["confusion"] == copy["confusion"]


def test_a_drop_on_a_handful_of_images_is_not_called_a_break():
    results = {Point("pan", 0): np.ones(4, bool), Point("pan", 30): np.arange(4) > 0}
    assert find_breaks(results) == {"pan": []}
    assert "too few to tell" in describe_breaks(sweep_entries(results), "pan", [])


class FromTensors(torch.nn.Module):
    def forward(self, images):
        assert not self.training
        return torch.tensor(probabilities(images.mul_(255).permute(0, 2, 3, 1).numpy()))


@pytest.mark.parametrize(
    ("model", "images", "labels"),
    [
        (probabilities, IMAGES, LABELS),
        (FromTensors(), torch.tensor(IMAGES).permute(0, 3, 1, 2) / 255, torch.tensor(LABELS)),
        (
            lambda batch: [probabilities(batch.transpose(0, 2, 3, 1))],
            IMAGES.transpose(0, 3, 1, 2).astype(float),
            LABELS,
        ),
        (
            lambda batch: [NAMES[probabilities([one.convert("RGB")]).argmax()] for one in batch],
            list(map(Image.fromarray, IMAGES)),
            [NAMES[label] for label in LABELS],
        ),
    ],
)
def test_any_callable_is_swept_on_images_of_its_own_form(model, images, labels):
    rows = viewpoint_sweep(model, images, labels, roll=range(0, 91, 45), pan=[0], batch_size=7)
    assert [(row.get("roll"), row["accuracy"]) for row in rows] == [
        (None, 1),
        *((degrees, accuracy_at(degrees)) for degrees in (0, 45, 90)),
    ]
    assert getattr(model, "training", True)


def test_a_loaded_model_is_swept_on_files_and_labels_that_cannot_match_are_refused():
    save_bars("set")
    save_onnx("model.onnx")
    model, files = load_model("model.onnx", normalise="imagenet"), sorted(Path().rglob("*.png"))
    assert viewpoint_sweep(model, files, LABELS, roll=45)[0]["accuracy"] == accuracy_at(45)
    for labels in (LABELS + 1, LABELS.astype(str), LABELS[1:]):
        with pytest.raises(PtlError, match="labels must be"):
            viewpoint_sweep(probabilities, IMAGES, labels)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("model.onnx set", "give --normalise none, imagenet"),
        ("model.onnx set --normalise 124,116,104:58,57,57", "divide"),
        ("model.onnx set --normalise 0.5,0.5", "--normalise takes"),
        ("model.onnx set --normalise none --size 20", "only images of 16 x 16"),
        ("open.onnx set --normalise none", "give --size"),
        ("wide.onnx set --normalise none", "3 classes, but the model has 5 outputs"),
        ("wide.onnx set --normalise none --classes names.txt", "has 2 lines"),
        ("model.onnx from-one --normalise none", "outputs are 0 to 2"),
        ("model.onnx --normalise none", "give DATA"),
        ("damaged.onnx set --normalise none", "cannot be opened as ONNX"),
        ("model.onnx set --weights mine.pt", "timm:NAME"),
        ("mine.pt set", "timm:resnet18 --weights mine.pt"),
        ("timm:resnet81 set", "did you mean"),
        ("model.onnx set --sweep zoom", "--sweep must be one of"),
        ("model.onnx set --sweep tilt --tilt 100", "tilt must lie between"),
        ("model.onnx set --tilt 10 --tilt 20", "more than once"),
        ("model.onnx set --tilt 10 --distort 0.2", "not both"),
    ],
)
def test_bad_input(refused, arguments, cause):
    save_bars("set", 1)
    save_bars("from-one", 1, names="123")
    save_onnx("model.onnx")
    save_onnx("open.onnx", shape=("n", 3, "height", "width"))
    save_onnx("wide.onnx", count=5)
    for name in ("names.txt", "damaged.onnx", "mine.pt"):
        Path(name).write_text("a\nb\n")
    refused("eval", *arguments.split(), cause=cause)


def test_a_graph_with_a_batch_of_one_built_in_runs_image_by_image():
    save_onnx("model.onnx")
    expected = load_model("model.onnx", normalise="imagenet").scores(IMAGES)
    model = onnx.load("model.onnx")
    (flatten,) = (node for node in model.graph.node if node.op_type == "Flatten")
    flatten.attribute.append(onnx.helper.make_attribute("axis", 0))  # as x.view(1, -1) is traced
    onnx.save(model, "traced.onnx")
    scores = load_model("traced.onnx", normalise="imagenet").scores(IMAGES)
    np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_a_transformer_loads_at_the_size_that_it_was_trained_at():
    donor = timm.create_model("test_vit", num_classes=3, img_size=32).eval()
    torch.save(donor.state_dict(), "mine.pt")
    with pytest.raises(PtlError, match="the --size that it was trained at"):
        load_model("timm:test_vit", weights="mine.pt")
    model = load_model("timm:test_vit", weights="mine.pt", size=32, normalise="none")
    images = torch.rand(2, 3, 32, 32)
    torch.testing.assert_close(model.module(images), donor(images))


@pytest.mark.parametrize("name", [b"v$1_$2.onnx", b"caf\xe9\n.onnx"])
def test_a_model_may_have_an_odd_name(ptl, name):
    save_bars("set", 1)
    save_onnx("model.onnx")
    Path("model.onnx").rename(os.fsdecode(name))
    assert ptl("eval", os.fsdecode(name), *ONNX[1:], "--json").json["accuracy"] == 1


def test_predictions_do_not_replace_the_list_of_classes(refused):
    save_bars("set", 1)
    save_onnx("model.onnx")
    Path("names.csv").write_text("\n".join(NAMES))
    flags = "--classes", "names.csv", "-o", "names.csv", "--overwrite"
    refused("predict", *ONNX, *flags, cause="also an input")


def test_a_colour_is_no_fill_for_normalised_images():
    with pytest.raises(PtlError, match="already normalised"):
        viewpoint_sweep(lambda batch: [0, 0], torch.randn(2, 3, 8, 8), [0, 0], fill="black")
