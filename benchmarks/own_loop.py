"""The layer in a user's own loop, under ordinary optimisers, against no layer.

python benchmarks/own_loop.py [--data mnist] [--images 20000] [--epochs 4] [--seeds 3]
"""

import argparse
import itertools
import statistics

import torch
from torch import nn

from ptl_cli import PerspectiveLayer
from ptl_cli.distortion.sets import distort_dataset
from ptl_cli.distortion.settings import Distortion
from ptl_cli.inputs.collection import load_dataset

OPTIMIZERS = {
    "SGD(0.1, momentum 0.9, weight decay 5e-4)": lambda weights: torch.optim.SGD(
        weights, 0.1, 0.9, weight_decay=5e-4
    ),
    "AdamW(1e-3)": lambda weights: torch.optim.AdamW(weights, 1e-3),
}
CORNERS = torch.tensor([[-1.0, -1, 1], [1, -1, 1], [1, 1, 1], [-1, 1, 1]])


def block(before, after, stride=1):
    return nn.Conv2d(before, after, 3, stride, padding=1), nn.BatchNorm2d(after), nn.ReLU()


def pooled_head():
    blocks = *block(1, 16, 2), *block(16, 32), *block(32, 48, 2), *block(48, 48)
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(48, 10))


def dense_head():
    """At the edge of stability under SGD at 0.1, with or without a layer."""
    stages = (
        nn.Sequential(*block(*widths), nn.MaxPool2d(2)) for widths in ((1, 16), (16, 32), (32, 64))
    )
    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(576, 10))


def corners(layer):
    mapped = (CORNERS @ layer.matrices.detach()[0, :, 0].mT).double()
    return mapped[..., :2] / mapped[..., 2:]


def trial(data, classifier, optimizer_name, with_layer, seed, epochs):
    """Accuracy; the farthest move of a view's corner; and the views' spread, before and after."""
    torch.manual_seed(seed)
    model, layer = classifier(), PerspectiveLayer(1)
    spread_before = torch.pdist(layer.theta.detach()).mean()
    model = (nn.Sequential(layer, model) if with_layer else model).to(
        memory_format=torch.channels_last
    )
    (images, labels), (held_images, held_labels) = data
    optimizer = OPTIMIZERS[optimizer_name](model.parameters())
    batches = [batch for _ in range(epochs) for batch in torch.randperm(len(labels)).split(128)]
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
    for batch in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        guesses = torch.cat([model.eval()(part).argmax(1) for part in held_images.split(256)])
    move = (corners(layer) - CORNERS[:, :2]).abs().max() / 2
    values = (
        (guesses == held_labels).float().mean(),
        move,
        spread_before,
        torch.pdist(layer.theta.detach()).mean(),
    )
    return [value.item() for value in values]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="mnist")
    parser.add_argument("--images", type=int, default=20_000)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    train = distort_dataset(load_dataset(options.data), Distortion(0.2)).splits["train"]
    images, labels = torch.from_numpy(train.images)[:, None] / 255, torch.from_numpy(train.labels)
    held = min(10_000, len(labels) // 5)
    data = (
        (images[held:][: options.images], labels[held:][: options.images]),
        (images[:held], labels[:held]),
    )

    print("| network, optimiser | no layer | with the layer | farthest corner | views apart |")
    print("|---|---|---|---|---|")
    for classifier, name in itertools.product((pooled_head, dense_head), OPTIMIZERS):
        without, within = (
            list(
                zip(
                    *(
                        trial(data, classifier, name, layer, seed, options.epochs)
                        for seed in range(options.seeds)
                    ),
                    strict=True,
                )
            )
            for layer in (False, True)
        )
        plain, accuracy, before, after = map(statistics.mean, (without[0], within[0], *within[2:]))
        cells = f"{plain:.2%} | {accuracy:.2%} | {max(within[1]):.0%} | {before:.2f} to {after:.2f}"
        print(f"| {classifier.__name__}, {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
