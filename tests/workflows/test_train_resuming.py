"""Runs that stop, and runs in two processes."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import COMMAND, needs_recent_torch
from photo_sets import CLASSES, photo, save, save_classes, settings
from safetensors.numpy import load_file

from ptl_cli.networks.training import Trainer
from ptl_cli.runs import folder

JOB = ["train", "set", "--model", "cnn", "--size", 28, "--batch-size", 8, "--seed", 3]
WITH_DROPOUT = [*JOB, "--recipe", "paper", "--augment", 0.1, "--mirror", "--epochs", 2]


def model_of(run):
    return Path(run, "model.safetensors").read_bytes()


@pytest.fixture(autouse=True)
def _set(_in_empty_folder):
    save_classes("set")


def test_ctrl_c_in_the_middle_of_an_epoch_loses_nothing(ptl, monkeypatch):
    ptl(*WITH_DROPOUT, "-o", "whole")
    progress = Trainer.progress

    def interrupted(trainer):
        if trainer.step in (2, 6):
            signal.raise_signal(signal.SIGINT)
        return progress(trainer)

    monkeypatch.setattr(Trainer, "progress", interrupted)
    outcome = ptl(*WITH_DROPOUT, "-o", "run")
    assert (outcome.status, outcome.stdout) == (130, "")
    assert outcome.stderr.endswith("ptl train --resume run\n")
    assert "has not trained an epoch" in ptl("predict", "run", "set").stderr
    assert ptl("train", "--resume", "run").status == 130
    assert "at step 6 of 8" in ptl(*WITH_DROPOUT, "--resume", "run").stderr
    assert model_of("run") == model_of("whole")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_stop_before_any_write_resumes_to_the_same_weights(ptl, monkeypatch):
    flags, write, left = [*JOB, "--epochs", 2, "--layer", "none"], folder.Run.write, -1

    def stopping(run, name, data):
        nonlocal left
        if (run.path / "run.json").exists() and (left := left - 1) == -1:
            raise SystemExit
        write(run, name, data)

    monkeypatch.setattr(folder.Run, "write", stopping)
    wanted = ptl(*flags, "-o", "whole", "--json").json["val_accuracy"]
    for writes in range(-left - 1):
        left = writes
        with pytest.raises(SystemExit):
            ptl(*flags, "-o", writes)
        assert ptl("train", "--resume", writes, "--json").json["val_accuracy"] == wanted
        assert model_of(str(writes)) == model_of("whole")
    assert writes >= 3


def test_kill_9(ptl):
    flags = [*map(str, JOB), "--epochs", "12"]
    process = subprocess.Popen([COMMAND, *flags, "-o", "run"], stderr=subprocess.DEVNULL)
    while not Path("run/latest.pt").exists() and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    ptl("train", "--resume", Path("run").rename("moved"))
    ptl(*flags, "-o", "whole")
    assert model_of("moved") == model_of("whole")


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(ptl, monkeypatch):
    rate = lambda _, step, __: 1 if step < 4 else 1e38  # noqa: E731
    with monkeypatch.context() as patch:
        patch.setattr("ptl_cli.networks.training.rate_factor", rate)
        outcome = ptl(*JOB, "--epochs", 3, "-o", "run")
    assert (outcome.status, "finite in epoch 2" in outcome.stderr) == (1, True)
    assert all(np.isfinite(array).all() for array in load_file("run/model.safetensors").values())
    assert ptl("train", "--resume", "run", "--lr", 0.001).status == 0
    assert settings("run")["training"]["lr"] == 0.001


def test_a_finished_run_goes_on_only_for_more_epochs_on_the_same_data(ptl, refused):
    first = ptl(*JOB, "--epochs", 1, "-o", "run", "--json").json
    assert ptl("train", "--resume", "run", "--json").json == first
    chosen = ("--augment", settings("run")["training"]["augment"], "--no-pretrained")
    assert ptl("train", "--resume", "run", *chosen, "--json").json == first
    refused("train", "--resume", "run", "--mirror", cause="without this --mirror")
    refused("train", "--resume", "run", "--views", 9, cause="without this --views")
    refused("train", "--resume", "run", "--seed", 0, cause="without this --seed")  # the default
    assert ptl("train", Path("set").rename("new"), "--resume", "run", "--epochs", 2).status == 0
    assert ptl("eval", "run", "--json").json["trained_on"] == 0
    assert len(Path("run/metrics.csv").read_text().splitlines()) == 3
    save(f"new/{CLASSES[0]}/0.png", photo(0, 77))
    outcome = ptl("train", "--resume", "run", "--epochs", 3)
    assert (outcome.status, "has changed since" in outcome.stderr) == (2, True)


WATCHED = """
import hashlib, json, os, sys
from ptl_cli.cli.main import run
from ptl_cli.networks.training import Trainer
from ptl_cli.workflows.training import session

finish, evaluate, seen = session.finish, session.evaluate, {}
def finishing(trainer, *rest):
    own = b"".join(one.detach().numpy().tobytes() for one in trainer.network.module.parameters())
    seen["weights"] = hashlib.sha1(own).hexdigest()  # before the leader's are copied
    return finish(trainer, *rest)
def evaluating(*arguments):
    score = evaluate(*arguments)
    seen["count"] = score.count
    return score
session.finish, session.evaluate = finishing, evaluating
status = run(sys.argv[1:])
json.dump(seen, open(f"rank{os.environ['RANK']}.json", "w"))
sys.exit(status)
"""


@needs_recent_torch  # whose gloo keeps quiet on stdout
def test_two_processes_under_torchrun(ptl):
    Path("watched.py").write_text(WATCHED)
    launcher = [Path(sys.executable).with_name("torchrun"), "--standalone", "--nproc-per-node", 2]
    flags = [*JOB, "--epochs", 3, "--test-share", 0.3, "--device", "cpu", "--json"]
    command = list(map(str, [*launcher, "--local-addr", "127.0.0.1", "watched.py", *flags]))
    process = subprocess.run(command, capture_output=True, text=True, timeout=200, env=os.environ)
    assert process.returncode == 0, process.stderr
    assert "Warning" not in process.stderr
    result = json.loads(process.stdout)
    first, second = (json.loads(Path(f"rank{rank}.json").read_text()) for rank in (0, 1))
    assert (first, first["count"]) == (second, 9)
    assert [path.name for path in Path("runs").iterdir()] == ["set-adaptive"]
    assert ptl("eval", "--json").json["accuracy"] == result["test_accuracy"]
