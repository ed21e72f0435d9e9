"""`ptl eval`, `ptl predict`, `ptl export` and `load_model`, on one trained run."""

import csv
import io
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
from conftest import STORED
from photo_sets import CLASSES, photo, save, save_classes, settings
from PIL import Image, ImageCms
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

from ptl_cli import load_model
from ptl_cli.cli.main import run as run_command
from ptl_cli.images.read import read_pages
from ptl_cli.networks.preprocessing import Preprocessing
from ptl_cli.workflows.inference import standalone


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    home = tmp_path_factory.mktemp("trained")
    save_classes(home / "set", 20)
    flags = ["--epochs", "20", "--batch-size", "16", "--size", "28", "--test-share", "0.2"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PTL_CACHE_DIR", str(home / "cache"))
        assert run_command(["train", str(home / "set"), "-o", str(home / "run"), *flags]) == 0
    return home


@pytest.fixture
def run(trained):
    return shutil.copytree(trained / "run", Path("run"))


def labels(ptl, *arguments):
    return [entry["label"] for entry in ptl("predict", *arguments, "--json").json["results"]]


def test_eval_repeats_the_runs_score_and_draws(ptl, run):
    result = ptl("eval", "--sweep", "strength", "--json").json
    assert result["accuracy"] == settings(run)["results"]["test_accuracy"] > 0.9
    assert (result["count"], result["trained_on"]) == (12, 0)
    assert result["sweep"][0] == {"strength": 0} | {
        key: result[key] for key in ("accuracy", "standard_error")
    }
    assert result["sweep"][-1]["accuracy"] < result["accuracy"]
    assert {"confusion.png", "sweep.png"} < {file.name for file in Path("run-eval").iterdir()}


def test_evals_figures_are_scikit_learns_and_match_classes_by_name(ptl, run):
    save_classes("new", 4, first=100, labels=[1, 2])
    save(f"new/{CLASSES[2]}/misfiled.png", photo(1, 200))
    result = ptl("eval", run, "new", "--json").json
    files = sorted(Path("new").rglob("*.png"))
    truth, said = [file.parent.name for file in files], load_model(run).predict(files)
    assert result["confusion"] == confusion_matrix(truth, said, labels=CLASSES).tolist()
    assert result["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(truth, said))
    assert result["per_class"][CLASSES[2]] == {"accuracy": 0.8, "count": 5}
    assert Path(result["output"], "mistakes.png").exists()


def test_eval_knows_training_images_under_other_names(ptl, run, trained):
    shutil.copytree(trained / "set", "copy")
    outcome = ptl("eval", run, "copy", "--json")
    assert outcome.json["trained_on"] == settings(run)["data"]["counts"]["train"] == 42
    assert "trained on 42 of these 60" in outcome.stderr


def test_a_distorted_run_is_scored_on_the_copy_that_distort_writes(ptl):
    save_classes("set/train", 8)
    save_classes("set/test", 8, first=50)
    flags = ["--distort", 0.35, "--distort-seed", 4, "--epochs", 2, "--size", 28]
    wanted = ptl("train", "set", "-o", "run", *flags, "--json").json["test_accuracy"]
    ptl("distort", "set", "-o", "bent", "--strength", 0.35, "--seed", 4)
    own, copy = (ptl("eval", "run", *data, "--json").json for data in ([], ["bent"]))
    assert (own["accuracy"], own["confusion"]) == (wanted, copy["confusion"])


def test_predict_goes_on_past_bad_files_and_keeps_text_as_text(ptl, run):
    save("in/=a.png", photo(0, 300))
    Path("in/b.jpg").write_text("no")
    pages = [Image.fromarray(photo(label, 301)) for label in (1, 2)]
    pages[0].save("in/c.tif", save_all=True, append_images=pages[1:])
    outcome = ptl("predict", run, "in", "--top", 9, "--json")
    results = outcome.json["results"]
    assert (outcome.status, "b.jpg" in outcome.stderr) == (3, True)
    assert [entry["label"] for entry in results] == [CLASSES[0], None, *CLASSES[1:]]
    assert sum(one["score"] for one in results[3]["top"]) == pytest.approx(1, abs=1e-4)
    assert f"in/c.tif, page 2  {CLASSES[2]} " in ptl("predict", run, "in").stdout

    shutil.move("in/=a.png", "=a.png")
    ptl("predict", run, "=a.png", "in", "--top", 2, "-o", "out.csv")
    printed = ptl("predict", run, "=a.png", "in", "--top", 2, "--csv").stdout
    assert printed == Path("out.csv").read_text(encoding="utf-8")
    row = next(csv.DictReader(io.StringIO(printed)))
    assert (row["file"], row["label"], row["label_2"] in CLASSES) == ("./=a.png", "'=level", True)
    (unsure,) = ptl("predict", run, "=a.png", "--min-score", 1, "--json").json["results"]
    assert (unsure["status"], unsure["label"]) == ("unsure", None)


def test_every_way_in_gives_the_same_labels_for_turned_phone_photos(ptl, run):
    exif, files = Image.Exif(), [f"phone/{name}/a.jpg" for name in CLASSES]
    exif[0x0112] = 6
    for label, file in enumerate(files):
        upright = Image.fromarray(photo(label, 400)).resize((4000, 3000), Image.Resampling.NEAREST)
        save(file, np.rot90(upright), exif=exif)
    exported = ptl("export", "--json").json
    assert ptl("eval", run, "phone", "--json").json["accuracy"] == 1
    assert labels(ptl, run, "phone") == load_model(run).predict(files).tolist() == list(CLASSES)

    command = [sys.executable, "-X", "importtime", exported["script"], *files]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert [line.split("\t")[1] for line in process.stdout.splitlines()] == list(CLASSES)
    assert not {"torch", "ptl_cli"} & {
        line.split("|")[-1].strip() for line in process.stderr.splitlines()
    }

    script, session = runpy.run_path(exported["script"]), onnxruntime.InferenceSession("run.onnx")
    about = json.loads(session.get_modelmeta().custom_metadata_map["preprocessing"])
    batch = np.stack([script["prepare"](file, about) for file in files])
    model = load_model(run)
    own = np.stack([model.preprocessing.prepared(read_pages(Path(file))[0]) for file in files])
    own = own.transpose(0, 3, 1, 2)
    assert batch == pytest.approx(own, abs=0.25 / 255)
    assert session.run(None, {"images": own})[0] == pytest.approx(model.scores(files), abs=1e-5)
    assert b"ptl_cli" not in Path("run.onnx").read_bytes()


@pytest.mark.parametrize("resize", ["pad", "squash", "crop"])
@pytest.mark.parametrize("channels", [1, 3])
def test_the_script_prepares_files_as_ptl_does(resize, channels):
    pixels, profile = (
        photo(0, 0, (83, 51)),
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")),
    )
    save("colour.jpg", pixels, icc_profile=profile.tobytes())
    save("small.png", pixels[:9, :20, 0])
    save("deep.png", pixels[..., 0].astype(np.uint16) * 257)
    save("alpha.png", np.dstack([pixels, pixels[..., 0]]))
    save("white.png", np.dstack([pixels * 0 + 255, pixels[..., 0]]))
    preprocessing = Preprocessing(32, 28, channels, "uint8", 255, resize)
    for file in Path().glob("*.??g"):
        wanted = preprocessing.prepared(read_pages(file)[0]).transpose(2, 0, 1)
        assert standalone.prepare(file, vars(preprocessing)) == pytest.approx(wanted, abs=2.1 / 255)


def test_the_script_keeps_deep_colour():
    pixels = photo(0, 0).astype(np.uint16) * 15
    cv2.imwrite("deep.png", pixels[..., ::-1])
    prepared = standalone.prepare("deep.png", vars(Preprocessing(40, 30, 3, "uint16", 4000)))
    assert prepared.transpose(1, 2, 0) == pytest.approx(pixels / 4000)


@pytest.mark.parametrize("model", ["tangent-knn", "tangent-svm"])
def test_tangent_models_take_folders_and_are_used_alike(ptl, refused, trained, model):
    flags = ["--model", model, "--test-share", 0.2, "--size", 16, "-o", "run", "--json"]
    wanted = ptl("train", trained / "set", *flags).json["test_accuracy"]
    assert ptl("eval", "--json").json["accuracy"] == wanted
    files = sorted((trained / "set").rglob("1.png"))
    results = ptl("predict", "run", *files, "--json").json["results"]
    assert [entry["label"] for entry in results] == load_model("run").predict(files).tolist()
    assert all(0 < entry["score"] <= 1 for entry in results)
    refused("export", cause="only networks")


@pytest.mark.parametrize(
    ("version", "places"), [(1, ["input", "conv2"]), (2, ["input"]), (3, ["input"]), (4, ["input"])]
)
def test_a_run_of_an_earlier_version_opens_whole(ptl, version, places):
    old = STORED / f"run-version-{version}"
    for split in ("val", "test"):
        result = ptl("eval", old, "--split", split, "--json").json
        # Version 1's images were distorted through a filter that blurred them slightly more.
        expected, slack = settings(old)["results"][f"{split}_accuracy"], 0.015 * (version == 1)
        assert result["accuracy"] == pytest.approx(expected, rel=0, abs=slack)
    if version == 1:  # on images that no filter touches, it scores exactly as under 0.3.0
        assert ptl("eval", old, "--distort", "none", "--json").json["accuracy"] == 332 / 359
    assert [layer["at"] for layer in ptl("views", old, "--json").json["layers"]] == places


def test_a_tangent_run_is_not_scored_on_what_it_learned(ptl, refused):
    save_classes("only-train", 4)
    ptl("train", "only-train", "--model", "tangent-knn", "--no-rerank", "-o", "knn")
    refused("eval", "knn", cause="no test images")


def test_a_machine_from_before_edges_decides_as_it_did(ptl):
    old = STORED / "svm-version-3"
    result = ptl("eval", old, "--split", "test", "--json").json
    assert result["accuracy"] == settings(old)["results"]["test_accuracy"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("eval run strange", "the class other"),
        ("eval run nowhere", "nowhere: no such"),
        ("eval run strange --split test", "no test split"),
        ("eval gone", "is gone; give DATA"),
        ("predict run nowhere.png", "nowhere.png"),
        ("predict run run/run.json", "not an image"),
        ("predict strange strange", "not a run"),
        ("predict run strange -o out.txt", ".csv or .json"),
        ("export -o model.pt", ".onnx"),
        ("export -o mine.onnx", "mine_predict.py was not written"),
    ],
)
def test_bad_input(refused, run, arguments, cause):
    save("strange/other/a.png", photo(0, 0))
    Path("mine_predict.py").write_text("mine")
    moved = settings(shutil.copytree(run, "gone"))
    moved["data"]["source"] += "-moved"
    Path("gone/run.json").write_text(json.dumps(moved))
    refused(*arguments.split(), cause=cause)
