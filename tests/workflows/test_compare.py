"""`ptl compare`, through the command."""

import csv
import shutil
from pathlib import Path
from statistics import fmean, stdev

import pytest
from conftest import ROOT
from photo_sets import save_classes, settings

from ptl_cli.networks import recipes
from ptl_cli.networks.recipes import Training
from ptl_cli.networks.specs import ModelSpec
from ptl_cli.workflows.training import network

JOB = ["compare", "set", "--size", 28, "--epochs", 1, "--test-share", 0.3, "-o", "out"]


def test_a_dry_run_lists_each_row_once_and_writes_nothing(ptl):
    flags = ["--layer", "none,pt,stn", "--views", "2,8", "--at", "input", "--at", "conv1,conv2"]
    rows = ptl("compare", "nowhere", *flags, "--dry-run", "--json").json["rows"]
    assert [(row["layer"], row["views"], len(row["at"])) for row in rows] == [
        ("none", None, 0),
        *(("pt", views, places) for places in (1, 2) for views in (2, 8)),
        *(("stn", None, places) for places in (1, 2)),
    ]
    assert not list(Path().iterdir())


@pytest.mark.parametrize("flags", ["--augment none --augment 0.2", "--lr=0.1 --lr 0.2"])
def test_a_repeated_flag_that_adds_no_rows_is_refused(refused, flags):
    refused("compare", *flags.split(), "--dry-run", cause="is given more than once")


def test_the_table_is_of_plain_runs_and_a_second_call_does_only_what_is_missing(ptl, refused):
    save_classes("set")
    job = [*JOB, "--layer", "none,pt", "--views", 3, "--seeds", 2, "--json"]
    plain, with_layer = ptl(*job).json["rows"]
    scores = [
        settings(f"out/pt-3-input/seed-{seed}")["results"]["test_accuracy"] for seed in (0, 1)
    ]
    assert (with_layer["test_accuracy"], with_layer["test_spread"]) == (
        fmean(scores),
        stdev(scores),
    )
    assert with_layer["parameters"] - plain["parameters"] == 3 * 8 + 3 * 9
    table = list(csv.DictReader(Path("out/table.csv").read_text().splitlines()))
    assert float(table[1]["test_accuracy"]) == fmean(scores)
    assert {"table.md", "errors.png", "outputs.png"} < {file.name for file in Path("out").iterdir()}

    ptl("train", *JOB[1:-1], "alone", "--layer", "pt", "--views", 3, "--seed", 1)
    kept = Path("out/pt-3-input/seed-1/model.safetensors")
    assert kept.read_bytes() == Path("alone/model.safetensors").read_bytes()
    written = kept.stat().st_mtime_ns
    shutil.rmtree("out/none/seed-1")
    assert ptl(*job).json["rows"][0]["test_accuracy"] == plain["test_accuracy"]
    assert kept.stat().st_mtime_ns == written
    refused(*job, "--lr", 0.1, cause="another --lr")


def test_rows_are_added_to_the_table_on_the_same_data_alone(ptl):
    save_classes("set", 4)
    for layer in ("none", "pt"):
        assert ptl(*JOB, "--layer", layer, "--seeds", 1).status == 0
    table = csv.DictReader(Path("out/table.csv").read_text().splitlines())
    assert [(row["layer"], row["seeds"]) for row in table] == [("none", "1"), ("pt", "1")]
    save_classes("set", 1, first=4)
    assert "set has changed" in ptl(*JOB, "--layer", "stn", "--seeds", 1).stderr
    assert not Path("out/stn-input").exists()


def test_later_rows_have_the_first_ones_recipe_though_the_defaults_change(ptl, monkeypatch):
    save_classes("set", 4)
    ptl(*JOB, "--layer", "none", "--seeds", 1)
    monkeypatch.setitem(recipes._OWN_MODELS, ("cnn", "default"), ModelSpec("cnn", (8,) * 6))
    monkeypatch.setattr(network, "training_of", lambda *_: Training("adam", "constant", 1, 4, 0.1))
    ptl(*JOB, "--layer", "none,pt", "--seeds", 1)
    first, later = settings("out/none/seed-0"), settings("out/pt-4-input/seed-0")
    assert (later["model"], later["training"]) == (first["model"], first["training"])


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.toml")))
def test_the_papers_tables_have_its_rows(ptl, config):
    rows = ptl("compare", "--config", config, "--dry-run", "--json").json["rows"]
    assert len(rows) == (6 if "positions" in config.name else 7)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--layer pt,big", "big"),
        ("--views 4,0", "'0'"),
        ("--at input --at conv9", "conv9"),
        ("-o set", "no comparison"),
    ],
)
def test_bad_input(refused, flags, cause):
    save_classes("set", 2)
    refused(*JOB, "--model", "cnn", *flags.split(), cause=cause)
