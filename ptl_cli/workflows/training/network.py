"""Starting a network's run, or picking one up again."""

import logging
import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from ptl_cli.adaptation.api import DEFAULT_STEPS, adapt
from ptl_cli.adaptation.pictures import MOST_IMAGES
from ptl_cli.errors import InputError
from ptl_cli.layers.locator import LocatorSpec, PoseLocator
from ptl_cli.networks.batches import Batches
from ptl_cli.networks.hardware import choose_device, fastest_dtype
from ptl_cli.networks.network import Network
from ptl_cli.networks.preprocessing import Preprocessing
from ptl_cli.networks.recipes import ADAPTIVE_SPREAD, OFFSET_SCALES, Training, training_of
from ptl_cli.networks.specs import LOG_POLAR_STAGES, PAPER_PLACES, LayerSpec, ModelSpec
from ptl_cli.networks.team import Team
from ptl_cli.networks.training import Trainer, seeded
from ptl_cli.parallel import slices, spread
from ptl_cli.progress import OnProgress, in_stage
from ptl_cli.runs.folder import CHECKPOINT, Run
from ptl_cli.workflows.training.data import TrainingData
from ptl_cli.workflows.training.options import TrainOptions

_MOST_BATCH_PIXELS = 2**24  # in one process: about 16 GB of feature maps and their gradients
_OVERRIDES = ("augment", "mirror", "epochs", "batch_size", "lr")
_LOCATOR_STEPS, _FEWEST_LOCATOR_STEPS = 4, 300  # for each of the classifier's, and in all
_log = logging.getLogger(__name__)


def new_network(
    options: TrainOptions,
    model: ModelSpec | None,
    classes: tuple[str, ...],
    preprocessing: Preprocessing,
) -> Network:
    assert model is not None
    device = choose_device(options.device)
    with seeded(options.seed):
        network = Network(classes, preprocessing, model, _layers(options, model, preprocessing))
        network.load_pretrained()
    return network.to(device)


def new_trainer(
    network: Network, options: TrainOptions, data: TrainingData, team: Team, like: Run | None = None
) -> Trainer:
    if like:
        return _trainer(network, _stored_training(like), data, options.seed, team)
    pixels = math.prod(data.preprocessing.size)
    training = training_of(options.recipe, network.model, len(data.splits["train"]), pixels)
    return _trainer(network, _overridden(training, options), data, options.seed, team)


def pose_locator(network: Network) -> PoseLocator | None:
    """The locator that learns from camera angles alone, before the classifier does."""
    return next((one for one in network.module.modules() if isinstance(one, PoseLocator)), None)


def teach_locator(trainer: Trainer, on_progress: OnProgress) -> None:
    """Train the network's pose locator, if it has one and the run has taken no step yet."""
    if trainer.step or not (locator := pose_locator(trainer.network)):
        return
    assert trainer.training.camera
    (tilt, pan, roll, _), batches = trainer.training.camera, trainer.batches
    chosen = np.array(spread(len(batches.subset), MOST_IMAGES))
    taught = adapt(
        (batches.subset.read(chosen[part]).images for part in slices(len(chosen), 256)),
        tilt=tilt,
        pan=pan,
        roll=roll,
        steps=min(max(_LOCATOR_STEPS * batches.total, _FEWEST_LOCATOR_STEPS), DEFAULT_STEPS),
        locator=locator.spec,
        seed=batches.seed,
        device=trainer.network.device,
        on_progress=in_stage(on_progress, "locator"),
    )
    locator.load_state_dict(taught.get_submodule("locator").state_dict())


def _stored_training(run: Run) -> Training:
    stored = dict(run.settings["training"])
    del stored["precision"]  # which is the device's
    return Training(**stored)


def _overridden(training: Training, options: TrainOptions) -> Training:
    given = {name: one for name, one in options.given.items() if name in _OVERRIDES}
    if camera := options.camera:  # the model is to be used at these angles, so they never stop
        given |= {"camera": camera, "augment": 0.0, "unaugmented_share": 0.0}
    return replace(training, **given)


def _trainer(
    network: Network, training: Training, data: TrainingData, seed: int, team: Team
) -> Trainer:
    train, (width, height) = data.splits["train"], data.preprocessing.size
    if min(training.batch_size, len(train)) * width * height > _MOST_BATCH_PIXELS * team.size:
        limit = f"the limit of {_MOST_BATCH_PIXELS:,} pixels"
        raise InputError(f"a batch is over {limit}; use a smaller --batch-size or --size")
    if locator := pose_locator(network):
        locator.requires_grad_(False)
    batches = Batches(network, train, training, seed, team)
    return Trainer(batches, data.splits.get("val"))


def resumed_trainer(run: Run, options: TrainOptions, data: TrainingData, team: Team) -> Trainer:
    has_state = (run.path / CHECKPOINT).exists()
    with run.rebuilding(), seeded(seed := run.settings["seed"]):
        network = Network.from_settings(run.settings)
        training = _overridden(_stored_training(run), options)
    if not has_state:
        network.load_pretrained()
    trainer = _trainer(network.to(choose_device(options.device)), training, data, seed, team)
    if has_state:
        try:
            trainer.restore(torch.load(run.path / CHECKPOINT, "cpu", weights_only=True))
        except Exception as error:  # torch raises nearly anything on a damaged file
            raise InputError(
                f"{run.path / CHECKPOINT} is damaged; delete it to start over"
            ) from error
    if trainer.step > trainer.batches.total:
        raise InputError(f"{run.path} is already past epoch {training.epochs}")
    _log.info("Resuming %s at step %s of %s", run.path, trainer.step, trainer.batches.total)
    return trainer


def settings_of(trainer: Trainer) -> dict[str, Any]:
    precision = str(fastest_dtype(trainer.network.device)).removeprefix("torch.")
    training = {**asdict(trainer.training), "precision": precision}
    return {**trainer.network.settings(), "training": training}


def plan_of(trainer: Trainer, data: str) -> str:
    network, team = trainer.network, trainer.team
    layers = "no layer"
    if network.layers:
        first, places = network.layers[0], ", ".join(layer.at for layer in network.layers)
        views = f" of {first.views} views" if first.has_views else ""
        layers = f"--layer {first.kind}{views} at {places}"
    model = ("a pretrained " if network.model.weights else "the ") + network.model.name
    where = f"{network.device}" + f", in {team.size} processes" * (team.size > 1)
    return f"Training {model} with {layers} on {data}, on the {where}"


def _layers(
    options: TrainOptions, model: ModelSpec, preprocessing: Preprocessing
) -> tuple[LayerSpec, ...]:
    every = ("all",) if model.is_backbone else PAPER_PLACES
    places = [one for place in options.at for one in (every if place == "all" else [place])]
    shape = options.views, options.per_channel, options.interpolation, OFFSET_SCALES[options.recipe]
    kind = options.layer_kind
    stages = LOG_POLAR_STAGES if (kind, model.name) == ("etn", "log-polar") else ()
    chosen = () if kind == "none" else dict.fromkeys(places)
    layers = {place: LayerSpec(kind, place, *shape, stages=stages) for place in chosen}
    if (kind, options.recipe) == ("adaptive", "default"):
        layers = {place: replace(one, spread=ADAPTIVE_SPREAD) for place, one in layers.items()}
    if options.camera and kind == "adaptive" and "input" in layers:
        locator = asdict(LocatorSpec.for_images(max(preprocessing.size)))
        layers["input"] = replace(layers["input"], locator=locator, padding="border")
    return tuple(layers.values())
