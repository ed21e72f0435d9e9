"""`ptl views`: a picture of what a run's PT layers learned."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ptl_cli.errors import InputError
from ptl_cli.images.picture import Picture
from ptl_cli.images.write import OutputFigure
from ptl_cli.inputs.collection import load_pages, paths_read
from ptl_cli.layers.places import INPUT
from ptl_cli.networks.inspection import LayerViews, inspect_layers, layer_views
from ptl_cli.networks.network import Network
from ptl_cli.reports.views import draw_views
from ptl_cli.runs.folder import DATA, Run
from ptl_cli.text import one_line, page_name
from ptl_cli.workflows.inference.loading import model_of_run
from ptl_cli.workflows.inference.models import AdaptedModel, Model, NetworkModel

MOST_ROWS = 64


@dataclass(frozen=True)
class Views:
    output: Path
    layers: list[LayerViews]


def show_views(
    run: Run, sources: Sequence[str], places: Sequence[str], output: Path | None, overwrite: bool
) -> Views:
    """Draw the layers at `places`, or all, on `sources`, or on the examples that the run holds."""
    figure = OutputFigure(output, overwrite, paths_read(sources), "views.png")
    model = model_of_run(run)
    inner = model.inner if isinstance(model, AdaptedModel) else model
    if model is inner and not isinstance(inner, NetworkModel):
        raise InputError(f"{run.path} is a tangent model, which has no views; name a network's run")
    images, labels = _given_images(model, sources) if sources else stored_examples(run, model.names)
    layers = []
    if isinstance(model, AdaptedModel):
        given = torch.from_numpy(images).permute(0, 3, 1, 2)
        kind = run.settings["adapted_layer"]["kind"]
        layers.append(layer_views(model.layer, INPUT, kind, given, model.layer(given)))
        images = layers[0].mixed
    if isinstance(inner, NetworkModel):
        layers += inspect_layers(inner.network, images)
    if not (available := list(dict.fromkeys(layer.at for layer in layers))):
        raise InputError(f"{run.path} has no PT layer to show; train with --layer pt")
    if unknown := [place for place in places if place not in available]:
        raise InputError(f"{run.path} has no layer at {unknown[0]}, only at {', '.join(available)}")
    layers = [layer for layer in layers if layer.at in (places or available)]
    return Views(figure.draw(draw_views(layers, labels)), layers)


def draw_stored_examples(run: Run, network: Network) -> Picture:
    images, labels = stored_examples(run, network.classes)
    return draw_views(inspect_layers(network, images), labels)


def stored_examples(run: Run, classes: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Return the run's examples and their captions. Those of an adapted run have no labels."""
    arrays = run.arrays(DATA)
    if "example_labels" not in arrays:
        return arrays["examples"], [f"example {one + 1}" for one in range(len(arrays["examples"]))]
    return arrays["examples"], [f"class {classes[label]}" for label in arrays["example_labels"]]


def _given_images(model: Model, sources: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    images, labels = [], []
    for source in sources:
        pages = load_pages(source)
        for number, page in enumerate(pages, 1):
            images.append(model.preprocessing.prepared(page))
            labels.append(
                page_name(one_line(Path(source).name), number if len(pages) > 1 else None)
            )
        if len(images) > MOST_ROWS:
            raise InputError(f"over the limit of {MOST_ROWS} images in one grid, at {source}")
    return np.stack(images), labels
