"""Images a second in `ptl train`'s loop, against the usual script on the same network.

    python benchmarks/training_speed.py [--data mnist] [--images 6400]

The usual script has a DataLoader, float32, Adam and kornia for each view. It does no augmentation,
and ours does all that its recipe asks for.
"""

import argparse
import time
from dataclasses import replace
from unittest import mock

import torch
from peers import PeerLayer, kornia_per_view
from torch import nn

from ptl_cli.datasets.dataset import Subset
from ptl_cli.networks import training
from ptl_cli.networks.batches import Batches
from ptl_cli.networks.network import Network
from ptl_cli.networks.preprocessing import Preprocessing
from ptl_cli.networks.recipes import OFFSET_SCALES, own_model, training_of
from ptl_cli.networks.specs import OWN_NETWORKS, LayerSpec
from ptl_cli.networks.team import ALONE
from ptl_cli.progress import ignore_progress
from ptl_cli.workflows.training.data import TrainingData
from ptl_cli.workflows.training.sources import open_source

CASES = [("default", 4), ("default", 16), ("paper", 4)]
EPOCHS = 4  # the first warms up, and the fastest counts


def ours(data, examples, recipe, views, dtype):
    layer = LayerSpec("pt", "input", views, False, "bilinear", OFFSET_SCALES[recipe])
    network = Network(data.classes, data.preprocessing, own_model("cnn", recipe), (layer,))
    settings = replace(training_of(recipe, network.model, 1, 1), epochs=EPOCHS, unaugmented_share=0)
    with mock.patch.object(training, "fastest_dtype", return_value=dtype):
        batches = Batches(network, Subset.all_of(examples), settings, 0, ALONE)
        trainer = training.Trainer(batches, None)
        list(trainer.steps())
    return len(examples.labels) / min(epoch.seconds for epoch in trainer.history)


def usual_network(channels, classes, model, views):
    modules = [PeerLayer(kornia_per_view, channels, views)]
    for number, filters in enumerate(model.filters, 1):
        modules += [
            nn.Conv2d(channels, filters, 3, bias=False),
            nn.BatchNorm2d(filters),
            nn.ReLU(inplace=True),
        ]
        modules.append(nn.MaxPool2d(2) if number == 2 else nn.Dropout(model.dropout))
        channels = filters
    return nn.Sequential(
        *modules, nn.Conv2d(channels, classes, 4), nn.AdaptiveMaxPool2d(1), nn.Flatten()
    )


def usual(data, examples, recipe, views):
    images = (torch.from_numpy(examples.images).permute(0, 3, 1, 2) / 255).contiguous()
    dataset = torch.utils.data.TensorDataset(images, torch.from_numpy(examples.labels))
    loader = torch.utils.data.DataLoader(dataset, 128, shuffle=True)
    model = usual_network(images.shape[1], len(data.classes), own_model("cnn", recipe), views)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)
    seconds = []
    for _ in range(EPOCHS):
        start = time.perf_counter()
        for batch, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch), labels).backward()
            optimizer.step()
        seconds.append(time.perf_counter() - start)
    return len(dataset) / min(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="mnist")
    parser.add_argument("--images", type=int, default=6400)
    options = parser.parse_args()
    source = open_source(options.data)
    preprocessing = Preprocessing.chosen(source.sample(), None, OWN_NETWORKS["cnn"], "pad")
    loaded = source.load(preprocessing, ignore_progress)
    data = TrainingData(source.classes, preprocessing, None, loaded, {})
    examples = Subset.all_of(loaded["train"].examples).read(slice(options.images))
    print("| recipe, views | usual script | ptl | ptl, held to float32 |\n|---|---|---|---|")
    # The usual scripts go first, since our loop changes how the process allocates memory.
    bases = [usual(data, examples, *case) for case in CASES]
    for (recipe, views), base in zip(CASES, bases, strict=True):
        speeds = [
            ours(data, examples, recipe, views, dtype)
            for dtype in (training.fastest_dtype(), torch.float32)
        ]
        cells = " | ".join(f"{speed:,.0f} ({speed / base:.1f}x)" for speed in speeds)
        print(f"| {recipe}, {views} | {base:,.0f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
