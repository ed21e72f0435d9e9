"""The whole job, for a new run."""

import logging
import time
from pathlib import Path

from ptl_cli.distortion.settings import parse_distortion
from ptl_cli.errors import InputError
from ptl_cli.geometry.poses import check_strength
from ptl_cli.networks.preprocessing import Preprocessing
from ptl_cli.networks.team import Team, connected, current_team
from ptl_cli.progress import OnProgress, ignore_progress, note_failures
from ptl_cli.runs import folder
from ptl_cli.runs.folder import Run
from ptl_cli.workflows.training.choice import choose_model
from ptl_cli.workflows.training.data import TrainingData, choose_held_out
from ptl_cli.workflows.training.options import TrainOptions
from ptl_cli.workflows.training.record import (
    Destination,
    TrainingOutcome,
    shared_settings,
)
from ptl_cli.workflows.training.sources import Source, open_source
from ptl_cli.workflows.training.tangent import train_tangent

_log = logging.getLogger(__name__)


def train(
    options: TrainOptions,
    output: Path | None = None,
    overwrite: bool = False,
    on_progress: OnProgress = ignore_progress,
    like: Run | None = None,
) -> TrainingOutcome:
    """A network may have the model and the recipe of a run that it is to be `like`."""
    started, team = time.perf_counter(), current_team()
    destination = Destination(output, overwrite, options, started)
    if team.leads:
        destination.folder()
    if team.size > 1 and not options.is_network:
        raise InputError(f"{options.model} trains in one process; run it without torchrun")
    check_strength(options.augment or 0)
    with connected(team, options.device):
        if options.is_network:
            return _train_network(options, destination, team, on_progress, like)
        source = checked_source(options)
        data = _divided(source, choose_model(options, source)[1], options, on_progress)
        return TrainingOutcome(
            *train_tangent(options, data, destination, on_progress), data.failures
        )


def _train_network(
    options: TrainOptions,
    destination: Destination,
    team: Team,
    on_progress: OnProgress,
    like: Run | None,
) -> TrainingOutcome:
    with team.leader_first():
        source = checked_source(options)
        spec, preprocessing = choose_model(options, source, like)
        # Only now, so that a mistake in the command is reported without waiting for torch.
        from ptl_cli.workflows.training import network, session

        model = network.new_network(options, spec, source.classes, preprocessing)
        data = _divided(source, preprocessing, options, on_progress)
    if like and data.fingerprint != like.settings["data"]["sha256"]:
        raise InputError(f"{options.source} has changed since {like.path}; choose another name")
    trainer, run = network.new_trainer(model, options, data, team, like), None
    _log.info("%s", network.plan_of(trainer, data.summary(options)))
    if team.leads:
        output = destination.folder(
            options.layer_kind if model.model.name == "cnn" else model.model.name
        )
        settings = network.settings_of(trainer) | shared_settings(options, data)
        with folder.writing_run(output, settings) as new:
            data.write(new, data.splits["train"])
        run = folder.open_run(output.path)
    session.train_to_end(trainer, run, on_progress)
    return TrainingOutcome(
        run, session.finish(trainer, run, data, destination.started), data.failures
    )


def checked_source(options: TrainOptions) -> Source:
    source = open_source(options.source, parse_distortion(options.distortion, options.distort_seed))
    if options.test_share and "test" in source.splits:
        raise InputError(f"{options.source} has a test split; leave --test-share out")
    if options.group is not None:
        source.check_group(options.group)
    return source


def _divided(
    source: Source, preprocessing: Preprocessing, options: TrainOptions, on_progress: OnProgress
) -> TrainingData:
    loaded = source.load(preprocessing, on_progress)
    held = choose_held_out(loaded, source.classes, options)
    data = TrainingData(source.classes, preprocessing, source.distortion, loaded, held)
    note_failures(data.failures)
    return data
