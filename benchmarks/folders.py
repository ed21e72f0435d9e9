"""Training on folders: python benchmarks/folders.py PHOTOS [PART...]

PHOTOS is a folder of class folders of 224 px photos, with a train folder above them.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from unittest import mock

import cv2
import numpy as np
import torch

from ptl_cli.datasets.dataset import Subset
from ptl_cli.networks.batches import Batches
from ptl_cli.networks.recipes import training_of
from ptl_cli.networks.team import ALONE
from ptl_cli.networks.training import Trainer
from ptl_cli.progress import ignore_progress
from ptl_cli.workflows.training.choice import choose_model
from ptl_cli.workflows.training.network import new_network
from ptl_cli.workflows.training.options import TrainOptions
from ptl_cli.workflows.training.sources import open_source


def steps_of(options, in_memory=False):
    source = open_source(options.source)
    model, preprocessing = choose_model(options, source)
    network = new_network(options, model, source.classes, preprocessing)
    subset = Subset.all_of(source.load(preprocessing, ignore_progress)["train"].examples)
    subset = Subset.all_of(subset.read()) if in_memory else subset
    training = training_of("default", network.model, 1, 1)
    training = replace(training, batch_size=32 if model.is_backbone else 128)
    return Trainer(Batches(network, subset, training, 0, ALONE), None).steps()


def step_seconds(*trainers, rounds):
    """The medians, of steps taken in turn so that any drift is shared."""
    seconds = [[] for _ in trainers]
    for _ in range(rounds):
        for steps, own in zip(trainers, seconds, strict=True):
            started = time.perf_counter()
            next(steps)
            own.append(time.perf_counter() - started)
    return [median(own[2:]) for own in seconds]


def layer(photos):
    options = TrainOptions(photos, "resnet18", views=16)
    plain, with_layer = step_seconds(
        steps_of(replace(options, layer="none")), steps_of(options), rounds=24
    )
    print(f"resnet18: {plain * 1e3:.0f} ms a step; 16 views add {with_layer / plain - 1:.1%}")


def convolutions(photos):
    options = TrainOptions(photos, "resnet18")
    with mock.patch("ptl_cli.networks.training.fastest_dtype", return_value=torch.float32):
        ours = steps_of(options)
        with mock.patch("ptl_cli.networks.training.speed_up_convolutions"):
            plain = steps_of(options)
    own, other = step_seconds(ours, plain, rounds=9)
    print(f"resnet18 in float32: {own:.2f} s a step; with torch's convolutions, {other:.2f} s")


def pipeline(photos):
    for model, rounds in (("resnet18", 16), ("cnn", 100)):
        options = TrainOptions(photos, model)
        cached, held = step_seconds(steps_of(options), steps_of(options, True), rounds=rounds)
        print(f"{model}: a step from the cache takes {cached / held:.3f} of one from memory")


def growth(_):
    rng = np.random.default_rng(0)
    for count in (2_000, 20_000):
        with tempfile.TemporaryDirectory() as scratch:
            for number in range(count):
                file = Path(scratch, "set", str(number % 10), f"{number}.jpg")
                file.parent.mkdir(parents=True, exist_ok=True)
                cv2.imwrite(
                    str(file), cv2.resize(rng.integers(0, 256, (8, 8, 3), np.uint8), (320, 240))
                )
            flags = ["--model", "test_resnet", "--size", "128", "--epochs", "1", "--json"]
            seconds, peak = _watched(
                [sys.executable, "-m", "ptl_cli", "train", "set", *flags], scratch
            )
        print(f"{count:,} files: {seconds:.1f} s, {peak:.0f} MB besides mapped files")


def _watched(command, folder):
    started, peak = time.perf_counter(), 0
    environment, quiet = os.environ | {"PTL_CACHE_DIR": folder}, subprocess.DEVNULL
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=quiet, stderr=quiet)
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        peak = max([peak, *(int(line.split()[1]) for line in status if line.startswith("RssAnon"))])
        time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - started, peak / 1e3


PARTS = [layer, convolutions, pipeline, growth]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("parts", nargs="*", help=", ".join(part.__name__ for part in PARTS))
    arguments = parser.parse_args()
    for part in PARTS:
        if not arguments.parts or part.__name__ in arguments.parts:
            part(arguments.photos)
