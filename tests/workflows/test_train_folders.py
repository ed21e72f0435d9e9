"""Training on folders: their layouts, their splits, and the cache."""

import json
import os
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from photo_sets import CLASSES, photo, save, save_classes, settings
from PIL import Image

from ptl_cli.datasets.groups import by_stem, joined
from ptl_cli.datasets.splits import hold_out
from ptl_cli.distortion.posed import list_labelled
from ptl_cli.images.picture import Picture
from ptl_cli.inputs import labelled
from ptl_cli.networks.preprocessing import Preprocessing

QUICK = ["--epochs", 1, "--layer", "none", "--json"]


def held_out(run):
    return json.loads(Path(run, "held-out.json").read_text())


def test_a_messy_folder_trains_and_names_what_it_left_out(ptl):
    save_classes("set/Train")
    save_classes("set/valid", 2, first=20)
    save_classes("set/Testing", 2, first=30, labels=[2])
    save("set/Train/.ipynb_checkpoints/a.png", photo(0, 0))
    save(f"set/Train/{CLASSES[0]}/more/GREY.JPG", photo(0, 40)[..., 0])
    pages = [Image.fromarray(photo(1, seed)) for seed in (41, 42)]
    pages[0].save(f"set/Train/{CLASSES[1]}/two.tif", save_all=True, append_images=pages[1:])
    Path(f"set/Train/{CLASSES[0]}/broken.jpg").write_text("no")
    Path("set/README.md").write_text("notes")
    outcome = ptl("train", "set", *QUICK)
    assert outcome.status == 3
    assert all(part in outcome.stderr for part in ("broken.jpg", "README.md", "Chose --model cnn"))
    stored = settings(outcome.json["run"])
    assert stored["classes"] == list(CLASSES)
    assert stored["data"]["counts"] == {"train": 33, "val": 6, "test": 2}


def test_its_own_outputs_are_no_classes(ptl, monkeypatch):
    save_classes("set", 4)
    monkeypatch.chdir("set")
    ptl("train", ".", "--epochs", 1)
    ptl("eval")
    ptl("distort", CLASSES[0])
    assert settings(ptl("train", ".", *QUICK).json["run"])["classes"] == list(CLASSES)


def test_a_class_that_cannot_be_read_stops_the_run(ptl):
    save_classes("set", 2, labels=[0])
    Path("set/bad").mkdir()
    Path("set/bad/a.jpg").write_text("no")
    outcome = ptl("train", "set")
    assert (outcome.status, "the class bad has no image" in outcome.stderr) == (2, True)


def test_a_class_may_be_named_train():
    for name in ("bus", "train", "test"):
        save(f"vehicles/{name}/a.png", photo(0, 0))
    assert list_labelled("vehicles")["train"].labels == ["bus", "test", "train"]


def test_bursts_copies_and_groups_stay_on_one_side(ptl, rng):
    for label, name in enumerate(CLASSES):
        for scene in range(10):
            first = photo(label, scene, (80, 60))
            burst = np.roll(first, 1, axis=1) + rng.integers(0, 5, first.shape, np.uint8)
            save(f"set/{name}/{scene}-a.png", first)
            save(f"set/{name}/{scene}-other.png", photo(label, scene + 50))
            save(f"set/{name}/burst{scene}.jpg", burst)
            save(f"set/{name}/copy{scene}.bmp", first)
    ptl("train", "set", "-o", "run", "--group", r"^\d+", "--test-share", 0.2, "--size", 28, *QUICK)
    held = held_out("run")
    assert (len(held["test"]), len(held["val"])) == (24, 12)
    for names in held.values():
        scenes = [(Path(name).parent, next(filter(str.isdigit, Path(name).name))) for name in names]
        assert len(set(scenes)) * 4 == len(names)


def test_copies_that_distort_made_stay_on_one_side(ptl):
    save_classes("set")
    ptl("distort", "set", "-o", "bent", "--copies", 3, "--strength", 0.3)
    ptl("train", "bent", "-o", "run", *QUICK)
    names = held_out("run")["val"]
    assert (len(names), len({name.rpartition("-")[0] for name in names})) == (9, 3)


def test_copies_of_two_views_of_one_object_stay_on_one_side(ptl):
    for label, number, view in product(range(2), range(10), ("front", "side")):
        save(f"set/{label}/{number}_{view}.png", photo(label, 2 * number + len(view)))
    ptl("distort", "set", "-o", "bent", "--copies", 2, "--strength", 0.3)
    ptl("train", "bent", "-o", "run", *QUICK)
    assert set(Counter(name.partition("_")[0] for name in held_out("run")["val"]).values()) == {4}


def test_an_original_stays_with_the_copies_that_are_named_after_it(ptl):
    for label, number in product(range(2), range(10)):
        for view, ending in enumerate(["", "_flip", "_flip-2", " (2)"]):
            save(f"set/{label}/IMG_{number}{ending}.png", photo(label, 4 * number + view))
    ptl("train", "set", "-o", "run", "--test-share", 0.2, *QUICK)
    for names in held_out("run").values():
        assert set(Counter(name[:7] for name in names).values()) == {4}


@pytest.mark.parametrize(("originals", "copies"), [(10, 25), (20, 1)])
def test_variants_form_a_group_each_however_many_they_are(originals, copies):
    endings = ["", *(f"_aug{copy}" for copy in range(copies))]
    names = [
        f"a/IMG_{day}_{n}{end}.jpg" for day in "xy" for n in range(originals) for end in endings
    ]
    assert set(Counter(by_stem(names)).values()) == {copies + 1}


def test_by_default_views_long_bursts_and_added_copies_stay_together(ptl, rng):
    for number in range(8):
        save(f"set/a/{number}.png", photo(0, number))
        for view in range(3):
            save(f"set/b/{number}_{view}.png", photo(1, 3 * number + view))
        save(f"set/c/other{number}.png", photo(2, number))
    for frame in range(12):
        save(
            f"set/c/frame{frame}.png",
            photo(2, 99) // 2 + rng.integers(0, 20, (30, 40, 1), np.uint8),
        )
    ptl("distort", "set/a", "-o", "set/a/more", "--copies", 2, "--strength", 0.3)
    ptl("train", "set", "-o", "run", "--test-share", 0.25, *QUICK)
    for names in held_out("run").values():
        scenes = Counter((name[0], Path(name).name[0]) for name in names if name[0] != "c")
        assert set(scenes.values()) == {3}
        assert not any("frame" in name for name in names)


@pytest.mark.parametrize("seed", range(5))
def test_holding_out_splits_no_group_and_empties_no_class(seed):
    rng = np.random.default_rng(seed)
    labels, links = rng.integers(0, 12, 200), rng.integers(0, 200, (2, 70))
    groups = joined([links], 200)
    held = hold_out(labels, groups, 0.2, seed)
    assert (held[links[0]] == held[links[1]]).all()
    assert set(labels[~held]) == set(labels)
    assert 0.1 < held.mean() < 0.35


def test_the_cache_decodes_only_what_changed(ptl, monkeypatch):
    save_classes("set", 20)
    read, original = [], labelled.read_pages
    monkeypatch.setattr(labelled, "read_pages", lambda path: read.append(path) or original(path))
    monkeypatch.setattr("ptl_cli.workflows.training.sources._SAMPLED_FILES", 2)

    def weights(run):
        read.clear()
        ptl("train", "set", "-o", run, *QUICK)
        return Path(run, "model.safetensors").read_bytes(), len(read) - 2

    first, second = weights("a"), weights("b")
    assert (first[1], second) == (60, (first[0], 0))
    file = Path(f"set/{CLASSES[1]}/3.png")
    dates = file.stat()
    save(file, photo(1, 99))
    os.utime(file, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    changed = weights("c")
    assert (changed[0] != first[0], changed[1]) == (True, 1)
    next(Path(os.environ["PTL_CACHE_DIR"]).rglob("*.json")).unlink()
    assert weights("d") == (changed[0], 60)


@pytest.mark.parametrize(
    ("resize", "row"),
    [("pad", [10, 20, 30, 40]), ("squash", [10, 20, 30, 40]), ("crop", [20, 20, 30, 30])],
)
def test_the_three_ways_to_resize(resize, row):
    wide = np.uint8([10, 20, 30, 40]).repeat(4)[None, :, None].repeat(8, axis=0)
    fitted = Preprocessing(4, 4, 1, "uint8", 255, resize).fitted(Picture(wide))[..., 0]
    assert fitted[1].tolist() == row
    assert fitted[0].any() == (resize != "pad")


def test_deep_grey_files_keep_their_depth(ptl):
    for label in range(2):
        for seed in range(3):
            save(f"set/{label}/{seed}.png", photo(label, seed)[..., 0].astype(np.uint16) * 4)
    save("set/0/preview.png", photo(0, 9)[..., 0])
    stored = settings(ptl("train", "set", *QUICK).json["run"])["preprocessing"]
    assert (stored["dtype"], stored["channels"], 500 < stored["white"] < 1024) == (
        "uint16",
        1,
        True,
    )


def test_a_config_file_sets_options_and_flags_override_it(ptl):
    save_classes("set", 3)
    text = 'data = "set"\nepochs = 9\nbatch-size = 4\nat = ["conv1"]\nlayer = "none"\nmirror = true'
    Path("job.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    training = settings(ptl("train", "--config", "job.toml", *QUICK).json["run"])["training"]
    assert (training["epochs"], training["batch_size"], training["mirror"]) == (1, 4, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("epoch = 3", "did you mean epochs"),
        ("epochs = 2.5", "--epochs"),
        ("lr = [1]", "single"),
        ("=", "TOML"),
    ],
)
def test_bad_configs(refused, text, cause):
    Path("job.toml").write_text(text)
    refused("train", "--config", "job.toml", cause=cause)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("one", "only the class"),
        ("one/=level", "no class folders"),
        ("odd", "is eval a class or a split"),
        ("stranger", "upright é is in the test split"),
        ("set --group (", "no regular expression"),
        ("set --group xyz", "matches no file"),
        ("digits --test-share 0.2", "has a test split"),
        ("set --test-share 2", "from 0 to 0.5"),
        ("set --model cnn --pretrained", "a backbone"),
        ("set --model cnn --device tpu", "not available"),
    ],
)
def test_bad_input(refused, arguments, cause):
    save_classes("set", 2)
    save_classes("one", 2, labels=[0])
    save_classes("stranger/train", 2, labels=[0, 1])
    save_classes("stranger/test", 1)
    save_classes("odd/train", 1)
    save_classes("odd/eval", 1)
    refused("train", *arguments.split(), cause=cause)
