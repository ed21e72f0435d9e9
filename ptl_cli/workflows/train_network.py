"""Training a network."""

import logging
from dataclasses import asdict, replace
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from ptl_cli.batch import OnProgress
from ptl_cli.errors import InputError
from ptl_cli.images.write import write_pages
from ptl_cli.networks.recipes import Recipe, make_recipe
from ptl_cli.networks.specs import LayerSpec
from ptl_cli.runs import folder
from ptl_cli.workflows.train_options import TrainOptions
from ptl_cli.workflows.trained import Trained
from ptl_cli.workflows.training_data import TrainingData

if TYPE_CHECKING:
    from ptl_cli.networks.network import Network
    from ptl_cli.networks.training import Epoch

_EXAMPLES = 6  # images that a run keeps, to draw its views on
_MOST_BATCH_PIXELS = 2**24  # about 16 GB of feature maps and their gradients
_log = logging.getLogger(__name__)


def train_network(options: TrainOptions, data: TrainingData, on_progress: OnProgress) -> Trained:
    recipe = _recipe(options, data)

    # Only now, so that a mistake in the command is reported without waiting for torch.
    from ptl_cli.networks.hardware import fastest_dtype
    from ptl_cli.networks.network import Network
    from ptl_cli.networks.training import evaluate, fit, seeded

    _log.info(_plan(options, data))
    layers = tuple(
        LayerSpec(
            options.layer,
            place,
            options.views,
            options.per_channel,
            options.interpolation,
            recipe.offset_scale,
        )
        for place in options.places
    )
    with seeded(options.seed):
        network = Network(data.classes, data.preprocessing, recipe.model, layers)
        history = fit(
            network,
            data.splits["train"],
            data.splits.get("val"),
            recipe.training,
            options.seed,
            on_progress,
        )
    test = data.splits.get("test")
    precision = str(fastest_dtype()).removeprefix("torch.")
    epoch_seconds = fmean(epoch.seconds for epoch in history)
    return Trained(
        {**network.settings(), "training": {**asdict(recipe.training), "precision": precision}},
        val_accuracy=history[-1].val_accuracy,
        test_accuracy=evaluate(network, test).accuracy if test else None,
        images_per_second=len(data.splits["train"].labels) / epoch_seconds,
        write=partial(_write, network, data, history),
    )


def _recipe(options: TrainOptions, data: TrainingData) -> Recipe:
    count = len(data.splits["train"].labels)
    recipe = make_recipe(options.recipe, count)
    chosen: dict[str, Any] = {
        name: getattr(options, name) for name in ("augment", "epochs", "batch_size", "lr")
    }
    training = replace(
        recipe.training, **{name: value for name, value in chosen.items() if value is not None}
    )
    if (
        min(training.batch_size, count) * data.preprocessing.width * data.preprocessing.height
        > _MOST_BATCH_PIXELS
    ):
        raise InputError(
            f"a batch is over the limit of {_MOST_BATCH_PIXELS:,} pixels; "
            "use a smaller --batch-size or --size"
        )
    return replace(recipe, training=training)


def _plan(options: TrainOptions, data: TrainingData) -> str:
    places = ", ".join(options.places)
    layers = f"a {options.views}-view PT layer at {places}" if places else "no PT layer"
    return f"Training the cnn with {layers} on {data.summary(options.data, options.distort)}"


def _write(
    network: "Network", data: TrainingData, history: list["Epoch"], run: folder.Run, name: str
) -> None:
    from ptl_cli.reports.curves import draw_curves
    from ptl_cli.workflows.views import draw_stored_examples

    shown = data.splits.get("val", data.splits["train"])
    chosen = np.unique(shown.labels, return_index=True)[1][:_EXAMPLES]
    arrays = {
        "examples": data.preprocessing.scaled(shown.images[chosen]),
        "example_labels": shown.labels[chosen],
        "val_indices": data.val_indices,
    }
    run.write_arrays(folder.MODEL, network.weights())
    run.write_arrays(folder.DATA, arrays)
    run.write_metrics([asdict(epoch) for epoch in history])
    write_pages(run.path / folder.CURVES, [draw_curves(history, name)])
    if network.layers:
        write_pages(run.path / folder.VIEWS, [draw_stored_examples(run, network)])
