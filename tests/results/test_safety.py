"""No command loses a user's file: the ways in which one could, each through the real command."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import COMMAND, STORED
from distorted_sets import contents, photo, record
from PIL import Image

from ptl_cli.results import locks, output_file
from ptl_cli.workflows.distort.files import Distorter
from ptl_cli.workflows.rectify.rectifier import Rectifier

CORNERS = "--corners", "1,1,14,1,14,14,1,14"
RECTIFY, DISTORT = ("rectify", *CORNERS), ("distort",)
both_commands = pytest.mark.parametrize("command", [RECTIFY, DISTORT], ids=lambda one: one[0])


def photos(folder, count=3, first_seed=0):
    for number in range(count):
        photo(f"{folder}/{number}.png", (16, 16), first_seed + number)


@pytest.fixture
def meanwhile(monkeypatch):
    """Makes something happen once, in the middle of the next job, after it has read an image."""

    def arrange(action):
        waiting = [action]
        for owner, name in ((Rectifier, "rectify_page"), (Distorter, "distort")):
            method = getattr(owner, name)

            def wrapped(*arguments, original=method):
                result = original(*arguments)
                while waiting:
                    waiting.pop()()
                return result

            monkeypatch.setattr(owner, name, wrapped)

    return arrange


@pytest.mark.parametrize("flag", ["--resume", "--overwrite"])
def test_a_file_under_a_name_that_was_only_planned_stays(stopped, refused, flag):
    photos("in")
    stopped(*RECTIFY, "in", "-o", "out", "--jobs", 1)
    Path("out/2.png").write_text("mine")
    refused(*RECTIFY, "in", "-o", "out", flag, cause="out/2.png was not written by ptl")


@both_commands
@pytest.mark.parametrize("flag", ["--resume", "--overwrite"])
@pytest.mark.parametrize("fate", ["unreadable", "edited", "gone"])
def test_a_retouched_result_stays_whatever_becomes_of_its_input(ptl, command, flag, fate):
    photos("in")
    ptl(*command, "in", "-o", "out")
    Path("out/2.png").write_text("retouched")
    Path("in/2.png").unlink()
    if fate != "gone":
        photo("in/2.png", (16, 16), 9) if fate == "edited" else Path("in/2.png").touch()
    outcome = ptl(*command, "in", "-o", "out", flag)
    assert Path("out/2.png").read_text() == "retouched"
    assert outcome.status == (0 if fate == "gone" else 3)
    assert fate == "gone" or "was changed after ptl wrote it" in outcome.stderr + outcome.stdout


@both_commands
def test_inputs_are_known_from_any_working_directory(ptl, refused, monkeypatch, tmp_path, command):
    photos("jan/scans")
    photos("feb/scans", first_seed=10)
    monkeypatch.chdir("jan")
    ptl(*command, "scans", "-o", "../all")
    january = contents("../all")
    monkeypatch.chdir("../feb")
    assert ptl(*command, "scans", "-o", "../all", "--resume").status == 2
    assert contents("../all") == january
    monkeypatch.chdir(tmp_path)
    assert "Resuming after 3 of 3" in ptl(*command, "jan/scans", "-o", "all", "--resume").stderr


@both_commands
def test_inputs_are_known_through_a_link(ptl, command):
    photos("real/in")
    Path("link").symlink_to("real")
    ptl(*command, "link/in", "-o", "out")
    photo("real/in/0.png", (16, 16), seed=9)
    assert "Resuming after 2 of 3" in ptl(*command, "real/in", "-o", "out", "--resume").stderr


def test_a_correction_stays_in_its_place_and_spares_a_namesake(ptl):
    for seed, name in enumerate(["in/a.jpg", "in/a.png", "more/b.png"]):
        photo(name, (16, 16), seed)
    flags = "-o", "out", "--format", "png"
    ptl(*RECTIFY, "in", *flags)
    ptl("rectify", "in/a.jpg", "--corners", "0,0,8,0,8,8,0,8", *flags, "--overwrite")
    ptl(*RECTIFY, "in", "more", *flags, "--resume")
    sizes = {str(path): Image.open(path).width for path in Path("out").rglob("*.png")}
    assert sizes == {"out/a.jpg.png": 8, "out/a.png": 13, "out/more/b.png": 13}


def test_predictions_do_not_replace_their_run(refused):
    shutil.copytree(STORED / "run-version-3", "run")
    photos(".", 1)
    refused("predict", "run", "0.png", "-o", "run/run.json", "--overwrite", cause="also an input")


def test_a_folder_resumes_after_it_has_moved(ptl):
    photos("in")
    ptl(*RECTIFY, "in", "-o", "out")
    Path("archive").mkdir()
    Path("out").rename("archive/out")
    outcome = ptl(*RECTIFY, "in", "-o", "archive/out", "--resume")
    assert "Resuming after 3 of 3" in outcome.stderr
    assert len(json.loads(Path("archive/out/results.json").read_text())["results"]) == 3


@both_commands
@pytest.mark.parametrize("link", ["file", "folder", "behind a link in the output"])
def test_an_input_that_is_linked_into_the_output_stays(ptl, refused, command, link):
    photos("first/sub")
    ptl(*command, "first", "-o", "out")
    Path("in").mkdir()
    if link == "file":
        Path("in/other.png").symlink_to("../out/sub/0.png")
    elif link == "folder":
        Path("in/sub").symlink_to("../out/sub")
    else:
        Path("out/sub").rename("in/sub")
        Path("out/sub").symlink_to("../in/sub")
    refused(*command, "in", "-o", "out", "--overwrite", cause="out holds the input")


def test_labels_beside_one_image_are_replaced_only_if_they_are_ours(ptl, refused):
    photos(".")
    Path("0.txt").write_text("0 .5 .5 .4 .4\n")
    Path("notes.txt").write_text("my shopping list")
    refused("distort", "0.png", "-o", "notes.png", "--overwrite", cause="notes.txt was not written")
    for seed in (0, 1):
        assert ptl("distort", "0.png", "-o", "out.png", "--overwrite", "--seed", seed).status == 0
    written = Path("out.txt").read_text()
    Path("out.txt").write_text("1 .5 .5 .4 .4\n")
    refused("distort", "1.png", "-o", "out.png", "--overwrite", cause="out.txt was changed")
    Path("out.txt").write_text(written)
    assert ptl("distort", "1.png", "-o", "out.png", "--overwrite").status == 0
    assert not Path("out.txt").exists()
    ptl("distort", "0.png", "-o", "gone.png")
    Path("gone.png").unlink()
    assert ptl("distort", "1.png", "-o", "gone.png").status == 0
    assert not Path("gone.txt").exists()


@both_commands
@pytest.mark.parametrize("source", ["in", "in/0.png"])
def test_two_commands_at_once_get_two_names(ptl, meanwhile, command, source):
    photos("in", 1)
    meanwhile(lambda: subprocess.run([COMMAND, *command, source], check=True, capture_output=True))
    assert ptl(*command, source).status == 0
    assert len(list(Path().glob("*-*ed*"))) == 2


@both_commands
def test_a_second_job_in_one_folder_is_refused(ptl, refused, command):
    photos("in")
    ptl(*command, "in", "-o", "out")
    with locks.locked(Path("out")):
        refused(*command, "in", "-o", "out", "--overwrite", cause="another ptl is writing to out")


@both_commands
@pytest.mark.parametrize("has_hard_links", [True, False])
def test_a_file_that_appears_during_a_job_stays(
    ptl, meanwhile, monkeypatch, command, has_hard_links
):
    def no_links(*_):
        raise PermissionError

    if not has_hard_links:
        monkeypatch.setattr(os, "link", no_links)
    photos("in/sub")
    meanwhile(lambda: Path("one.png").write_text("mine"))
    outcome = ptl(*command, "in/sub/0.png", "-o", "one.png")
    assert (outcome.status, Path("one.png").read_text()) == (1, "mine")
    assert "the result is in one-2.png" in outcome.stderr
    assert Image.open("one-2.png").format == "PNG"

    meanwhile(lambda: Path("out/2.png").write_text("mine"))
    photos("in")
    assert ptl(*command, "in", "-o", "out", "--jobs", 1).status == 3
    assert (Path("out/2.png").read_text(), len(list(Path("out/sub").iterdir()))) == ("mine", 3)


@both_commands
def test_an_input_that_changes_during_a_job_is_done_again(ptl, meanwhile, command):
    photos("in", 2)
    meanwhile(lambda: photo("in/0.png", (16, 16), seed=9))
    ptl(*command, "in", "-o", "out", "--jobs", 1)
    ptl(*command, "in", "-o", "out", "--resume")
    ptl(*command, "in", "-o", "fresh")
    assert Path("out/0.png").read_bytes() == Path("fresh/0.png").read_bytes()


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="looks for the workers in /proc")
def test_workers_end_with_a_job_that_is_killed_and_it_resumes(ptl):
    photo("in/0.png", (16, 16))
    for number in range(1, 3000):
        os.link("in/0.png", f"in/{number}.png")
    job = subprocess.Popen([COMMAND, "distort", "in", "--jobs", "2"], stderr=subprocess.PIPE)
    while not Path("in-distorted/1100.png").exists():
        assert job.poll() is None
        time.sleep(0.002)
    job.send_signal(signal.SIGKILL)
    job.communicate(timeout=60)  # which waits for the workers too, since they share its pipe
    assert ptl("distort", "in", "--json").json["count"] == 3000
    assert ptl("distort", "in", "-o", "whole").status == 0
    assert contents("in-distorted").items() <= contents("whole").items()


def test_a_run_is_not_written_among_its_images(refused):
    photos("data/cats")
    photos("data/dogs", first_seed=5)
    refused("train", "data", "-o", "data/cats", "--overwrite", cause="data/cats holds the input")


def test_a_run_does_not_replace_a_folder_that_appeared_during_its_training(ptl, monkeypatch):
    from ptl_cli.tangent import storage

    def arrays_of(estimator, original=storage.arrays_of):
        Path("run").mkdir()
        Path("run/metrics.csv").write_text("mine")
        return original(estimator)

    monkeypatch.setattr(storage, "arrays_of", arrays_of)
    images = np.random.default_rng(0).integers(0, 256, (12, 8, 8), np.uint8)
    np.savez("set.npz", train_images=images, train_labels=np.arange(12) % 2)
    outcome = ptl("train", "set.npz", "--model", "tangent-knn", "--no-rerank", "-o", "run")
    assert (outcome.status, contents("run")) == (1, {Path("metrics.csv"): b"mine"})
    assert ptl("predict", "run-2", "set.npz:train:0").status == 0


@pytest.mark.parametrize("name", ["../victim.png", "{}/victim.png"])
def test_a_journal_cannot_lead_out_of_its_folder(ptl, name):
    photos("in", 1)
    ptl("distort", "in", "-o", "out")
    shutil.copy("out/0.png", "victim.png")
    line = Path("out/.ptl-journal").read_text().splitlines()[-1]
    with Path("out/.ptl-journal").open("a") as journal:
        journal.write(line.replace('"0.png"', json.dumps(name.format(Path.cwd()))) + "\n")
    assert ptl("distort", "in", "-o", "out", "--overwrite").status == 0
    assert Path("victim.png").exists()


@pytest.mark.parametrize("journal", ["out/.ptl-journal", output_file.LOOSE_JOURNAL])
def test_a_journal_from_a_newer_ptl_is_refused(ptl, refused, journal):
    photos("in", 1)
    ptl("distort", "in", "-o", "out")
    Path(journal).write_text('[2,{"anything":"at all"}]\n')
    refused("distort", ".", "-o", "out", "--overwrite", cause="newer ptl")


class TestFoldersFromTheRelease:
    """They have no journal, and were written by version 0.3.0."""

    @pytest.fixture(autouse=True)
    def _copied(self, _in_empty_folder):
        shutil.copytree(STORED / "folders-0.3.0", ".", dirs_exist_ok=True)

    def test_they_are_passed_over(self, ptl):
        assert ptl("distort", ".", "--json").json["count"] == 2

    def test_rectify_resumes_only_what_has_changed(self, ptl):
        kept = Path("flat/a.png").stat().st_mtime_ns
        photo("photos/trip/b.png", (16, 16), seed=9)
        outcome = ptl(*RECTIFY, "photos", "-o", "flat", "--resume", "--json")
        assert "Resuming after 1 of 2" in outcome.stderr
        assert Path("flat/a.png").stat().st_mtime_ns == kept
        assert (
            json.loads(Path("flat/results.json").read_text())["results"] == outcome.json["results"]
        )
        ptl(*RECTIFY, "photos", "-o", "fresh")
        assert np.array_equal(Image.open("flat/trip/b.png"), Image.open("fresh/trip/b.png"))

    def test_a_namesake_from_elsewhere_does_not_replace_their_results(self, refused, monkeypatch):
        photo("feb/photos/a.png", (16, 16), seed=9)
        monkeypatch.chdir("feb")
        refused(*RECTIFY, "photos", "-o", "../flat", "--resume", cause="a.png is the result of")

    def test_a_namesake_from_above_does_not_either(self, refused):
        Path("jan").mkdir()
        for name in ("photos", "flat"):
            Path(name).rename(f"jan/{name}")
        photo("photos/a.png", (16, 16), seed=9)
        refused(*RECTIFY, "photos", "-o", "jan/flat", "--resume", cause="result of another input")

    @pytest.mark.parametrize("seconds_later", [1, 60])
    def test_a_planned_name_is_ours_only_if_it_was_written_with_the_rest(self, ptl, seconds_later):
        stopped = json.loads(Path("flat/results.json").read_text())
        del stopped["results"][1]
        Path("flat/results.json").write_text(json.dumps(stopped))
        Path("flat/trip/b.png").write_text("whose?")
        os.utime("flat/trip/b.png", (time.time() + seconds_later,) * 2)
        status = ptl(*RECTIFY, "photos", "-o", "flat", "--resume").status
        is_kept = Path("flat/trip/b.png").read_bytes() == b"whose?"
        assert (status, is_kept) == ((0, False) if seconds_later == 1 else (2, True))

    def test_one_image_is_corrected_in_its_place(self, ptl):
        flags = "--corners", "0,0,8,0,8,8,0,8", "-o", "flat", "--overwrite"
        assert ptl("rectify", "photos/trip/b.png", *flags).status == 0
        assert ptl(*RECTIFY, "photos", "-o", "flat", "--resume").status == 0
        assert Image.open("flat/trip/b.png").size == (8, 8)

    def test_distort_overwrites_what_its_record_lists(self, ptl, refused):
        Path("warped/mine.txt").write_text("mine")
        refused("distort", "photos", "-o", "warped", "--resume", cause="did not record")
        assert ptl("distort", "photos", "-o", "warped", "--overwrite", "--copies", 2).status == 0
        ptl("distort", "photos", "-o", "fresh", "--copies", 2)
        assert contents("warped") == contents("fresh") | {Path("mine.txt"): b"mine"}

    def test_a_seed_gives_the_same_record(self, ptl):
        ptl("distort", "photos", "-o", "fresh")
        for ours, theirs in zip(record("fresh"), record("warped"), strict=True):
            np.testing.assert_allclose(ours.pop("matrix"), theirs.pop("matrix"), atol=1e-9)
            assert ours == theirs
