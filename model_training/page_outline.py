"""Rebuilds the network that finds pages, from generated photos alone.

python -m model_training.page_outline --backgrounds FOLDER
"""

import argparse
import time
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate

from ptl_cli.native.allocator import keep_freed_memory
from ptl_cli.networks.hardware import fastest_dtype
from ptl_cli.networks.optimizers import make_optimizers, rate_factor
from ptl_cli.networks.recipes import Training
from ptl_cli.parallel import map_in_order
from ptl_cli.rectification.page.network import CELLS, SIDE, WEIGHTS, standardised
from scenes import materials, photos

FIRST_SEED = 10**6  # benchmarks and tests draw their photos below it
NOWHERE = np.float32([[2, 2], [3, 2], [3, 3], [2, 3]])


def block(before, after, stride=1, dilation=1, kernel=3):
    padding = (kernel - 1) // 2 * dilation
    convolution = nn.Conv2d(before, after, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


class OutlineNet(nn.Module):
    """A U-Net whose bottom sees the whole picture, so that it can choose one page among several."""

    def __init__(self):
        super().__init__()
        widths = [16, 32, 48, 64, 64]
        self.stem = block(3, widths[0], stride=2, kernel=4)
        self.down = nn.ModuleList(
            nn.Sequential(block(before, after, stride=2), block(after, after))
            for before, after in pairwise(widths)
        )
        self.context = nn.ModuleList(block(64, 64, dilation=step) for step in (2, 3, 1))
        self.whole = nn.Conv2d(64, 64, 1)
        self.narrow = nn.ModuleList(nn.Conv2d(widths[k + 1], widths[k], 1) for k in (3, 2, 1))
        self.up = nn.ModuleList(block(widths[k], widths[k]) for k in (3, 2, 1))
        self.head = nn.Conv2d(widths[1], 2, 3, padding=1)

    def forward(self, images):
        features, skipped = self.stem(images), []
        for down in self.down:
            skipped.append(features)
            features = down(features)
        features = features * self.whole(features.mean((2, 3), keepdim=True)).sigmoid()
        for context in self.context:
            features = features + context(features)
        for narrow, up in zip(self.narrow, self.up, strict=True):
            features = up(interpolate(narrow(features), scale_factor=2) + skipped.pop())
        return self.head(features)


def example(number):
    """A photo as a square JPEG, and its corners in 0..1."""
    rng = np.random.default_rng(FIRST_SEED + number)
    size = photos.random_size(rng, int(rng.integers(340, 480)))
    photo = photos.any_photo(rng, size)
    square = cv2.resize(photo.pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(75, 100))]
    corners = NOWHERE if photo.corners is None else (photo.corners + 0.5) / size
    return cv2.imencode(".jpg", square, quality)[1], np.float32(corners)


def varied(rng, jpeg, corners):
    """Mirrored, turned and recoloured; with how far each cell is inside the page, in cells."""
    image, depth = cv2.imdecode(jpeg, cv2.IMREAD_COLOR), depth_inside(corners * CELLS)
    for flip in (np.fliplr, np.flipud, lambda array: array.swapaxes(0, 1)):
        if rng.random() < 0.5:
            image, depth = flip(image), flip(depth)
    saturation = rng.choice([0, 0.5, 1, 1.4], p=[0.07, 0.2, 0.53, 0.2])
    mix = np.eye(3) * saturation + (1 - saturation) / 3 + rng.normal(0, 0.04 * saturation, (3, 3))
    tones = np.linspace(0, 1, 256) ** np.exp(rng.normal(-0.1, 0.3)) * rng.uniform(220, 310)
    image = cv2.LUT(cv2.transform(np.ascontiguousarray(image), mix), np.uint8(tones.clip(0, 255)))
    return standardised(image), depth


def depth_inside(corners):
    x, y = np.meshgrid(*[np.arange(CELLS, dtype=np.float32) + 0.5] * 2)
    sides = np.roll(corners, -1, axis=0) - corners
    sides /= np.linalg.norm(sides, axis=1, keepdims=True)
    depths = [
        dx * (y - y0) - dy * (x - x0) for (x0, y0), (dx, dy) in zip(corners, sides, strict=True)
    ]
    return np.min(depths, axis=0)


def loss_of(logits, depth):
    inside, outline = (depth + 0.5).clamp(0, 1), torch.exp(-depth.square())
    near = 1 + 3 * torch.exp(-depth.square() / 8)
    on_inside = binary_cross_entropy_with_logits(logits[:, 0], inside, near)
    return on_inside + 4 * binary_cross_entropy_with_logits(logits[:, 1], outline)


def export(network, path):
    example_input = (torch.zeros(1, 3, SIDE, SIDE),)
    program = torch.onnx.export(network.eval(), example_input, opset_version=18, verbose=False)
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.save(path, external_data=False)


def train(examples, training, checkpoint):
    torch.manual_seed(0)
    network, dtype = OutlineNet().to(memory_format=torch.channels_last), fastest_dtype()
    parts = [network, *make_optimizers(network, training, dtype)]
    rates = [(group, group["lr"]) for part in parts[1:] for group in part.param_groups]
    first, steps = 0, len(examples) // training.batch_size
    if checkpoint.exists():
        first, *states = torch.load(checkpoint)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
        groups = [group for part in parts[1:] for group in part.param_groups]
        rates = [(group, rate) for group, (_, rate) in zip(groups, rates, strict=True)]
    for epoch in range(first, training.epochs):
        rng, started, total = np.random.default_rng(epoch), time.monotonic(), 0.0
        batches = rng.permutation(steps * training.batch_size).reshape(steps, -1)
        for step, batch in enumerate(batches, epoch * steps):
            pairs = zip(*(varied(rng, *examples[index]) for index in batch), strict=True)
            images, depth = (torch.from_numpy(np.stack(arrays)) for arrays in pairs)
            with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
                logits = network(images.permute(0, 3, 1, 2))
            loss = loss_of(logits.float(), depth)
            network.zero_grad()
            loss.backward()
            for group, rate in rates:
                group["lr"] = rate * rate_factor(training, step, steps * training.epochs)
            for optimizer in parts[1:]:
                optimizer.step()
            total += loss.item() / steps
        torch.save([epoch + 1, *(part.state_dict() for part in parts)], checkpoint)
        print(
            f"epoch {epoch + 1}: loss {total:.4f}, {time.monotonic() - started:.0f} s", flush=True
        )
    return network


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backgrounds", required=True, help="made by model_training.materials")
    parser.add_argument("--photos", type=int, default=54_000)
    parser.add_argument("--epochs", type=int, default=11)
    parser.add_argument("--checkpoint", type=Path, default=Path("outline.pt"), help="to resume")
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    options = parser.parse_args()
    keep_freed_memory()
    materials.load(options.backgrounds)
    examples = list(map_in_order(example, range(options.photos), holds_gil=True))
    training = Training("muon", "one-cycle", options.epochs, 24, lr=3e-3, weight_decay=0.03)
    export(train(examples, training, options.checkpoint), options.output)


if __name__ == "__main__":
    main()
