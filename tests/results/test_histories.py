"""Random histories of one folder of results, against a model of what the user owns."""

import random
import shutil
from pathlib import Path

import pytest
from distorted_sets import photo

from ptl_cli.results import files
from ptl_cli.results.journal import Journal

COMMANDS = {  # two settings for each
    "distort": [["--seed", 0], ["--seed", 1, "--copies", 2]],
    "rectify": [
        ["--corners", "1,1,14,1,14,14,1,14"],
        ["--corners", "0,0,9,0,9,9,0,9", "--format", "bmp"],
    ],
}
NAMES = ["a.png", "b.png", "b-1.png", "sub/a.png", "sub/deep/c.png"]
STRANGERS = [*NAMES, "a.txt", "a-1.png", "a.bmp", "notes.md", "results.json", "homographies.jsonl"]


def visible_files(folder):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return sorted(path for path in found if not any(part[0] == "." for part in path.parts))


def every_byte(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


class History:
    def __init__(self, ptl, monkeypatch, command, seed):
        self.ptl, self.monkeypatch, self.command = ptl, monkeypatch, command
        self.random, self.settings = random.Random(seed), COMMANDS[command][0]
        self.owned = {}  # the user's files in the output, with their bytes
        for name in NAMES[:4]:
            photo(f"in/{name}", (16, 16), self.random.randrange(1000))

    def job(self, *flags):
        before = every_byte("in")
        outcome = self.ptl(self.command, "in", "-o", "out", "--jobs", 1, *self.settings, *flags)
        assert every_byte("in") == before
        return outcome

    def run(self):
        self.job()

    def resume(self):
        self.job("--resume")

    def overwrite(self):
        self.settings = self.random.choice(COMMANDS[self.command])
        self.job("--overwrite")

    def stop(self):
        """End a job just before or after any one step on disk, with no chance to tidy up."""
        steps_left = self.random.randrange(24)

        def fatal(original):
            def step(*arguments, **keywords):
                nonlocal steps_left
                if (steps_left := steps_left - 1) == 0:
                    original(*arguments, **keywords)
                if steps_left <= 0:
                    raise SystemExit
                return original(*arguments, **keywords)

            return step

        with self.monkeypatch.context() as patch:
            for owner, name in (
                (files, "move_to_new_name"),
                (Journal, "append"),
                (Path, "replace"),
            ):
                patch.setattr(owner, name, fatal(getattr(owner, name)))
            try:
                self.random.choice([self.run, self.resume, self.overwrite])()
            except SystemExit:
                return

    def edit_an_input(self):
        path, roll = Path("in", self.random.choice(NAMES[1:])), self.random.random()
        photo(path, (16, 16), self.random.randrange(1000))
        if roll < 0.2:
            path.write_text("unreadable")
        elif roll < 0.4:
            path.unlink()
        elif roll < 0.6:
            Path("in/a.txt").write_text(f"0 .5 .5 .3 {roll:.2f}\n")

    def edit_an_output(self):
        if outputs := visible_files("out"):
            self.write(self.random.choice(outputs))

    def add_a_strangers_file(self):
        self.write(Path("out", self.random.choice(STRANGERS)))

    def remove_an_output(self):
        if outputs := visible_files("out"):
            (path := self.random.choice(outputs)).unlink()
            self.owned.pop(path, None)

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        self.owned[path] = self.random.randbytes(12)
        path.write_bytes(self.owned[path])


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("seed", range(20))
def test_nothing_is_lost_and_the_end_is_a_fresh_runs(ptl, monkeypatch, command, seed):
    history = History(ptl, monkeypatch, command, seed)
    jobs = [history.run, history.stop, history.stop, history.resume, history.overwrite]
    edits = [history.edit_an_input, history.edit_an_output, history.add_a_strangers_file]
    history.random.choice(jobs)()
    for _ in range(14):
        history.random.choice([*jobs, *edits, history.remove_an_output])()
        assert {path: path.read_bytes() for path in history.owned} == history.owned

    for path in history.owned:  # the user moves them away, as each message about one asks
        path.unlink()
    # Resuming refuses other settings, and keeps rectify's results of inputs that are gone.
    if history.job("--resume").status == 2 or command == "rectify":
        resumed = {path: path.read_bytes() for path in visible_files("out")}
        is_resumed = history.job("--resume").status != 2
        assert history.job("--overwrite").status in (0, 3)
        for path in visible_files("out") if is_resumed else ():
            assert path.name == "results.json" or resumed[path] == path.read_bytes()
    ended = {path: data for path, data in every_byte("out").items() if data}
    shutil.rmtree("out")
    history.job()
    assert ended == {path: data for path, data in every_byte("out").items() if data}
