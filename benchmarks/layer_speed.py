"""Forward + backward time of the layer with its mix, beside kornia and three torch formulations.

python benchmarks/layer_speed.py [--threads N]
"""

import argparse
import statistics
import time
from typing import NamedTuple

import torch
from peers import TORCH_WARPS, PeerLayer, kornia_per_view

from ptl_cli import PerspectiveLayer


class Case(NamedTuple):
    shape: tuple
    views: int
    input_gradient: bool = False
    per_channel: bool = False
    interpolation: str = "bilinear"

    def __str__(self):
        notes = {
            "input gradient": self.input_gradient,
            "per channel": self.per_channel,
            "bicubic": self.interpolation == "bicubic",
        }
        words = ["x".join(map(str, self.shape)), f"{self.views} views"]
        return ", ".join(words + [note for note, holds in notes.items() if holds])


CASES = [
    Case((128, 1, 28, 28), 16),
    Case((128, 3, 32, 32), 32),
    Case((16, 3, 224, 224), 16),
    Case((128, 32, 26, 26), 4, input_gradient=True),
    Case((1, 3, 224, 224), 4),
    Case((1, 1, 28, 28), 4),
    Case((1, 64, 56, 56), 4, input_gradient=True),
    Case((1, 3, 1024, 768), 1, input_gradient=True),
    Case((7, 5, 97, 61), 3, input_gradient=True),
    Case((32, 256, 14, 14), 4, input_gradient=True),
    Case((64, 3, 64, 64), 8, interpolation="bicubic"),
    Case((64, 3, 64, 64), 8, per_channel=True),
]


def milliseconds(layer, images, gradient, seconds=1.0):
    """The median time of a step, after two to warm up."""
    times = []
    while len(times) < 7 or sum(times[2:]) < seconds:
        layer.zero_grad()
        images.grad = None
        start = time.perf_counter()
        layer(images).backward(gradient)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[2:])


def race(case):
    """Our time, and each peer's. All get the same matrices, and must give the same output."""
    torch.manual_seed(0)
    images = torch.randn(case.shape, requires_grad=case.input_gradient)
    gradient = torch.randn(case.shape)
    options = {"per_channel": case.per_channel, "interpolation": case.interpolation}
    ours = PerspectiveLayer(case.shape[1], case.views, **options)
    ours.theta = ours.theta + 0.05 * torch.randn_like(ours.theta)
    peers = {}
    for warp in [kornia_per_view, *TORCH_WARPS]:
        peer = PeerLayer(warp, case.shape[1], case.views, **options)
        peer.theta.data = ours.theta.detach().reshape(peer.theta.shape)
        peer.mix = ours.mix
        try:
            output = peer(images)
        except NotImplementedError:
            continue
        if warp is not kornia_per_view:  # whose grid has another convention
            torch.testing.assert_close(output, ours(images), atol=5e-3, rtol=0)
        peers[warp] = milliseconds(peer, images, gradient)
    return milliseconds(ours, images, gradient), peers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    torch.set_num_threads(parser.parse_args().threads)
    warps = [kornia_per_view, *TORCH_WARPS]
    names = [warp.__name__ for warp in warps]
    print("| N x C x H x W |", " | ".join(names), "| ptl | against the fastest torch |")
    print("|---" * (len(warps) + 3) + "|")
    ratios = []
    for case in CASES:
        ours, peers = race(case)
        ratios.append(min(peers[warp] for warp in TORCH_WARPS if warp in peers) / ours)
        cells = [f"{peers[warp]:.4g}" if warp in peers else "" for warp in warps]
        print(f"| {case} | {' | '.join(cells)} | {ours:.3g} | {ratios[-1]:.1f}x |", flush=True)
    print(f"\ngeometric mean {statistics.geometric_mean(ratios):.1f}x, worst {min(ratios):.1f}x")


if __name__ == "__main__":
    main()
