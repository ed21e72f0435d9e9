"""Rebuilds the network that tells which way up a patch of print is, from generated print alone.

python -m model_training.materials MATERIALS
python -m model_training.page_orientation MATERIALS
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from model_training.fitting import block, export, fit, generated
from ptl_cli.native.allocator import keep_freed_memory
from ptl_cli.networks.hardware import fastest_dtype
from ptl_cli.networks.optimizers import make_optimizers
from ptl_cli.networks.recipes import Training
from ptl_cli.rectification.page.orientation import BATCH, NO_TEXT, PATCH, WEIGHTS, standardised
from scenes import materials, writing
from scenes.paint import pick

_SCRAP = 128  # pixels; patches are cut from a scrap at random places
_LEAST_INK = 4  # the mean, of 255, in a patch that has a few letters
_TRAINING = Training("muon", "one-cycle", epochs=1, batch_size=128, lr=2e-3, weight_decay=0.02)


def orientation_network():
    """Its classes are the four quarter turns that make a patch upright, and `NO_TEXT`."""
    return nn.Sequential(
        block(1, 16, stride=2, kernel=4),
        block(16, 32, stride=2),
        block(32, 32),
        block(32, 64, stride=2),
        block(64, 64),
        block(64, 96, stride=2),
        nn.Conv2d(96, 96, 3, padding=1),
        nn.ReLU(),
        nn.AvgPool2d(PATCH // 16),
        nn.Conv2d(96, NO_TEXT + 1, 1),
        nn.Flatten(),
    )


def random_patch(rng, scraps):
    """Return a turned patch and its class. One with only a trace of ink has no clear class."""
    while True:
        grey, ink = scraps[rng.integers(len(scraps))]
        top, left, turns = rng.integers([_SCRAP - PATCH + 1, _SCRAP - PATCH + 1, 4])
        place = np.s_[top : top + PATCH, left : left + PATCH]
        amount = ink[place].mean()
        if amount == 0 or amount > _LEAST_INK:
            return np.rot90(grey[place], -turns), turns if amount else NO_TEXT


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("materials", type=Path, help="examples and checkpoints are kept there too")
    parser.add_argument("--scraps", type=int, default=30_000)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    options = parser.parse_args()
    keep_freed_memory()
    materials.load(options.materials)
    styles = cache(lambda: writing.typeset(np.random.default_rng(0), options.materials, 1500))
    folder = options.materials / "orientation"
    scraps = generated(lambda rng: writing.scrap(rng, styles(), _SCRAP), options.scraps, folder)
    clean = generated(
        lambda rng: writing.clean_scrap(rng, styles(), _SCRAP), 8000, folder / "clean"
    )
    english = generated(lambda rng: writing.english_scrap(rng, _SCRAP), 1000, folder / "english")
    torch.manual_seed(0)
    network = orientation_network().to(memory_format=torch.channels_last)

    def loss_of_batch(rng, progress):
        # On worn print in every script at once, the network stays at chance between a patch and
        # its half turn for thousands of steps. So it begins with English, and then clean print.
        shares = [max(1 - 10 * progress, 0) * 4, max(1 - 1.5 * progress, 0.1), min(4 * progress, 1)]
        pools = (pick(rng, [english, clean, scraps], shares) for _ in range(8))
        drawn = [
            random_patch(rng, pool) for pool in pools for _ in range(_TRAINING.batch_size // 16)
        ]
        patches, classes = map(np.array, zip(*drawn, strict=True))
        # Each patch comes with its upside-down twin, so what they share cancels in the gradient.
        patches = np.concatenate([patches, patches[:, ::-1, ::-1]])
        classes = np.append(classes, np.where(classes == NO_TEXT, NO_TEXT, (classes + 2) % 4))
        logits = network(torch.from_numpy(standardised(patches)))
        return cross_entropy(logits.float(), torch.from_numpy(classes))

    optimizers = make_optimizers(network, _TRAINING, fastest_dtype())
    fit(network, optimizers, _TRAINING, options.steps, loss_of_batch, folder / "checkpoint.pt")
    export(network, (BATCH, 1, PATCH, PATCH), options.output)


if __name__ == "__main__":
    main()
