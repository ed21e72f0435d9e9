"""The small fast paths against their plain alternatives: python benchmarks/fast_paths.py PHOTOS

PHOTOS is a folder of small JPEGs. A fast path that saves less than a tenth should be deleted.
"""

import sys
import time
from statistics import median
from unittest import mock

import numpy as np
import torch
from torch import nn

from ptl_cli import PerspectiveLayer
from ptl_cli.images.read import read_pages
from ptl_cli.images.warp import warp_image
from ptl_cli.images.write import encode_pages
from ptl_cli.inputs.collection import open_collection
from ptl_cli.native.allocator import keep_freed_memory
from ptl_cli.networks.dropout import Dropout

SHEAR = np.array([[1, 0.1, 0], [0, 1, 0], [0, 0, 1]])


def compare(title, work, without, repeats):
    """Time `work` as it is, and under the patch `without`, in turns."""

    def seconds():
        started = time.perf_counter()
        for _ in range(repeats):
            work()
        return time.perf_counter() - started

    rounds = []
    for _ in range(11):
        fast = seconds()
        with without:
            rounds.append(seconds() / fast)
    print(f"{title}: {median(rounds[2:]):.2f} times as long without it", flush=True)


def training_step(module, images):
    module = module.to(memory_format=torch.channels_last)
    return lambda: module(images).square().mean().backward()


def papers_cnn():
    layers = []
    for number in range(6):
        layers += [nn.Conv2d(32 if number else 1, 32, 3), nn.BatchNorm2d(32), nn.ReLU()]
        layers.append(nn.MaxPool2d(2) if number == 1 else Dropout(0.3))
    return nn.Sequential(*layers, nn.Conv2d(32, 10, 4))


def no_header(_):
    return None


def distort_all(files):
    for file in files:
        pages = read_pages(file)
        warp_image(pages[0].pixels, SHEAR)
        encode_pages("a.jpg", pages)


if __name__ == "__main__":
    keep_freed_memory()
    digits, photos = torch.rand(128, 1, 28, 28), open_collection(sys.argv[1])
    plain_dropout = mock.patch.object(Dropout, "forward", nn.Dropout.forward)
    compare("dropout", training_step(papers_cnn(), digits), plain_dropout, 3)
    own_threads = mock.patch("ptl_cli.native.openmp._OPENMP", None)
    compare("borrowed threads", training_step(PerspectiveLayer(1, 4), digits), own_threads, 50)
    files = [photos.root / name for name in photos.images[:500]]
    pillows_header = mock.patch("ptl_cli.images.jpeg.bare_header", no_header)
    compare("JPEG header parser", lambda: distort_all(files), pillows_header, 1)
