"""What a name stands for, what a walk passes over, and how odd names are shown."""

import csv
import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import STORED
from distorted_sets import photo, save_set

from ptl_cli.inputs.collection import gather_items

CORNERS = "--corners", "1,1,30,1,30,30,1,30"
RUN = STORED / "run-version-3"


def found(*names):
    return [item.place for item in gather_items(names)]


def test_every_command_takes_one_split_of_a_set(ptl):
    arrays = save_set(train=4, test=3)
    assert ptl("distort", "set.npz:test", "--json").json == {
        "output": "set.npz-test-distorted.npz",
        "count": 3,
    }
    assert (
        len(
            ptl("rectify", "set.npz:Testing", "--corners=1,1,20,1,20,20,1,20", "--json").json[
                "results"
            ]
        )
        == 3
    )
    results = ptl("predict", RUN, "set.npz:test", "--json").json["results"]
    assert [entry["file"] for entry in results] == [f"set.npz:test:{number}" for number in range(3)]
    (item,) = gather_items([results[2]["file"]])
    assert np.array_equal(item.pages()[0].pixels[..., 0], arrays["test_images"][2])


def test_a_set_is_not_replaced_by_one_of_its_splits(refused):
    save_set()
    refused("distort", "set.npz:test", "-o", "set.npz", "--overwrite", cause="also an input")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("results.json", '{"status": "written", "written": [], "results": []}'),
        ("homographies.jsonl", '{"H": [1, 0, 0]}\n'),
        ("run.json", '{"version": 1}'),
    ],
)
def test_a_users_folder_is_not_taken_for_ours(name, text):
    photo("in/mine/views.png")
    Path("in/mine", name).write_text(text)
    assert found("in") == ["mine/views.png"]


def test_only_a_runs_own_files_are_passed_over():
    shutil.copytree(RUN, "data/cats")
    for name in ("views.png", "curves.png", "tom.png"):
        photo(f"data/cats/{name}")
    assert found("data") == ["cats/tom.png"]


def test_only_the_results_in_a_users_folder_are_passed_over(ptl):
    photo("data/cats/tom.png")
    photo("new.png")
    assert ptl("rectify", "new.png", *CORNERS, "-o", "data/cats", "--resume").status == 0
    assert found("data") == ["cats/tom.png"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_in_a_folder_is_not_waited_for():
    photo("in/a.png")
    os.mkfifo("in/b.png")
    assert found("in") == ["a.png"]


def test_links_that_loop_do_not_end_a_job(ptl):
    photo("in/a.png")
    Path("in/self").symlink_to("self")
    Path("in/self.png").symlink_to("self.png")
    Path("in/up").symlink_to(".")
    outcome = ptl("distort", "in", "--json")
    assert (outcome.status, outcome.json["count"], len(outcome.json["failures"])) == (3, 1, 1)


def test_single_results_and_figures_are_not_read_back_beside_their_originals(ptl):
    photo("in/a.png")
    ptl("distort", "in/a.png", "-o", "in/warped.png")
    ptl("rectify", "in/a.png", *CORNERS, "-o", "in/flat/a.png", "--report", "in/flat/report.png")
    for _ in range(2):
        outcome = ptl("rectify", "in", *CORNERS, "-o", "in/all.pdf", "--overwrite", "--json")
        assert [entry["file"] for entry in outcome.json["results"]] == ["in/a.png"]
    assert found("in/flat") == ["a.png"]  # whose original is not there
    assert found("in/warped.png") == ["warped.png"]
    photo("in/warped.png", seed=1)  # which makes it the user's own
    assert found("in") == ["a.png", "warped.png"]


@pytest.mark.parametrize("raw", [b"line\nbreak", b"caf\xe9", b"\x1b[31mred\x07", b"$\\frac{$"])
def test_odd_names_are_shown_as_text(ptl, raw):
    name = os.fsdecode(raw)
    try:
        first, second = (f"{name}/{name}{number}.png" for number in range(2))
        photo(first)
    except OSError:
        pytest.skip("this file system does not allow such names")
    photo(second, seed=1)
    Path(name, f"{name}-empty.png").touch()
    for command in (
        ["distort", name, "--preview"],
        ["distort", name],
        ["rectify", name, *CORNERS, "--report", "sheet.png"],
        ["rectify", first, *CORNERS, "--report", "one.png"],
        ["tdist", first, second, "--report", "pair.png"],
        ["tdist", first, "--sweep", "rotation", "--range", "0:5:5"],
        ["tdist", name, "--top", 1, "-o", "near.csv"],
        ["views", RUN, first],
        ["predict", RUN, name],
        ["predict", RUN, name, "--csv"],
    ):
        outcome = ptl(*command)
        assert outcome.status in (0, 3), outcome.stderr
        assert (outcome.stdout + outcome.stderr).replace("\n", "").isprintable()
    assert len(list(csv.reader(io.StringIO(outcome.stdout)))) == 4
    recorded = json.loads(Path(f"{name}-rectified/results.json").read_text())["results"]
    assert first in [entry["file"] for entry in recorded]
