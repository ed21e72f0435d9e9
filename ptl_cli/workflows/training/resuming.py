"""Going on with a run, on the same data and options."""

import logging
import time
from pathlib import Path
from typing import Any

from ptl_cli.distortion.settings import stored_distortion
from ptl_cli.errors import InputError
from ptl_cli.networks.preprocessing import Preprocessing
from ptl_cli.networks.team import Team, connected, current_team
from ptl_cli.progress import OnProgress
from ptl_cli.runs import folder
from ptl_cli.runs.folder import Run
from ptl_cli.workflows.training.data import TrainingData
from ptl_cli.workflows.training.options import TrainOptions, flag
from ptl_cli.workflows.training.record import (
    Results,
    TrainingOutcome,
    given_as_json,
    lasting_name,
)
from ptl_cli.workflows.training.sources import open_source

_MAY_CHANGE = ("data", "device", "epochs", "lr")
_log = logging.getLogger(__name__)


def resume(
    path: Path, options: TrainOptions, named: set[str], on_progress: OnProgress
) -> TrainingOutcome:
    """The `named` options must be as they were at the start."""
    started, team, run = time.perf_counter(), current_team(), folder.open_run(path)
    if "adaptation" in run.settings:
        raise InputError(f"{path} was made by ptl adapt, so it has no training to resume")
    _check_same_options(run, options, named)
    epochs = run.settings.get("training", {}).get("epochs")
    if run.is_finished and options.epochs in (None, epochs):
        _log.info("%s has already finished", path)
        return TrainingOutcome(run if team.leads else None, Results(**run.settings["results"]), [])
    if run.is_finished and not (path / folder.CHECKPOINT).exists():
        raise InputError(f"{path} has no {folder.CHECKPOINT} to go on from")

    from ptl_cli.workflows.training import network, session

    with connected(team, options.device):
        with team.leader_first():
            data = _same_data(run, options, on_progress)
        trainer = network.resumed_trainer(run, options, data, team)
        own = _reopened(run, team, training=network.settings_of(trainer)["training"])
        session.train_to_end(trainer, own, on_progress)
        return TrainingOutcome(own, session.finish(trainer, own, data, started), data.failures)


def _reopened(run: Run, team: Team, **settings: object) -> Run | None:
    team.any(False)  # waits until all have read it
    if not team.leads:
        return None
    run.update(version=folder.VERSION, results=None, **settings)
    return run


def _check_same_options(run: Run, options: TrainOptions, named: set[str]) -> None:
    """The first command may be repeated with --resume added, and with what was chosen for it."""
    with run.rebuilding():
        first = _chosen_options(run.settings) | run.settings.get("options", {})
    now = given_as_json(options)  # neither has those that are at their defaults
    for name in sorted(named.difference(_MAY_CHANGE)):
        if first.get(name) != now.get(name):
            given = flag(name, now.get(name))
            raise InputError(f"{run.path} was started without this {given}; leave it out")


def _chosen_options(settings: dict[str, Any]) -> dict[str, Any]:
    """Those that the data or the recipe decides, unless they are given."""
    layers, frame = settings.get("layers"), settings["preprocessing"]
    return {
        "model": settings["model"]["name"],
        "pretrained": bool(settings["model"].get("weights")),
        "layer": layers[0]["kind"] if layers else "none",
        "size": frame["width"] if frame["width"] == frame["height"] else None,
    } | {name: settings["training"].get(name) for name in ("augment", "mirror", "batch_size")}


def _same_data(run: Run, options: TrainOptions, on_progress: OnProgress) -> TrainingData:
    arrays = run.arrays(folder.DATA)
    with run.rebuilding():
        stored, preprocessing = run.settings["data"], Preprocessing(**run.settings["preprocessing"])
        distortion = stored_distortion(run.settings["distortion"])
        held = {name: arrays[f"{name}_indices"] for name in ("test", "val")}
    source = open_source(options.data or stored["source"], distortion)
    loaded = source.load(preprocessing, on_progress)
    data = TrainingData(source.classes, preprocessing, source.distortion, loaded, held)
    if data.fingerprint != stored["sha256"] or list(data.classes) != run.settings["classes"]:
        raise InputError(f"{source.name} has changed since {run.path} began, so it cannot resume")
    stored["source"] = lasting_name(source.name)
    return data
