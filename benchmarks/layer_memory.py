"""Peak memory of a forward and backward pass, by the number of views. Linux only.

python benchmarks/layer_memory.py
"""

import re
from multiprocessing import get_context
from pathlib import Path

import torch
from peers import PeerLayer, grid_sample_per_view

from ptl_cli import PerspectiveLayer

SHAPE, VIEWS = (16, 3, 224, 224), (4, 16, 64)


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def extra_megabytes(ours, views):
    layer = PerspectiveLayer(3, views) if ours else PeerLayer(grid_sample_per_view, 3, views)
    layer(torch.randn(*SHAPE[:2], 8, 8)).sum().backward()  # loads the code
    images = torch.randn(SHAPE)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    layer(images).sum().backward()
    return megabytes("VmHWM") - before


def main():
    print("| MB |", " | ".join(f"{views} views" for views in VIEWS), "|")
    print("|---" * (len(VIEWS) + 1) + "|")
    with get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, ours in (("grid_sample_per_view", False), ("ptl", True)):
            peaks = [pool.apply(extra_megabytes, (ours, views)) for views in VIEWS]
            print(f"| {name} |", " | ".join(f"{peak:.0f}" for peak in peaks), "|")


if __name__ == "__main__":
    main()
