"""How fast images are distorted, in memory and from a folder, beside the peers and the codec.

python benchmarks/distortion.py PHOTOS [--only memory,folder,scale]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

from ptl_cli.inputs.collection import open_collection
from ptl_cli.parallel import worker_count

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode

# Each gets a process for each core, with one thread.
SCRIPT = """
import os, sys, multiprocessing
{setup}
source, target, cores = sys.argv[1:]
os.mkdir(target)
def work(name):
    {work}
with multiprocessing.get_context("fork").Pool(int(cores)) as pool:
    pool.map(work, os.listdir(source), 64)
"""
CODEC = SCRIPT.format(
    setup="import cv2; cv2.setNumThreads(1)",
    work="cv2.imwrite(f'{target}/{name}', cv2.imread(f'{source}/{name}'))",
)
TORCHVISION = SCRIPT.format(
    setup="import torch; from PIL import Image; from torchvision.transforms import v2\n"
    "torch.set_num_threads(1); warp = v2.RandomPerspective(0.4, p=1)",
    work="warp(Image.open(f'{source}/{name}')).save(f'{target}/{name}', quality=95)",
)


def best_seconds(work, rounds=7):
    work()
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def in_memory(count, side, channels):
    """Images a second. Each peer gets the type and the batch size that suit it best."""
    import albumentations
    import kornia
    import torch
    from torchvision.transforms import v2

    from ptl_cli import RandomHomography

    pixels = np.random.default_rng(0).integers(0, 256, (count, side, side, channels), np.uint8)
    tensor = torch.from_numpy(pixels).permute(0, 3, 1, 2)
    floats = tensor.float().contiguous()
    theirs = kornia.augmentation.RandomPerspective(0.4, p=1)
    album, vision = albumentations.Perspective(p=1), v2.RandomPerspective(0.4, p=1)
    ours = RandomHomography(0.2)

    def batched(transform, images):
        parts = [images.split(size) for size in (count, count // 4, count // 16)]
        return min(best_seconds(lambda own=own: list(map(transform, own))) for own in parts)

    seconds = [
        batched(theirs, floats),
        best_seconds(lambda: [album(image=image) for image in pixels]),
        best_seconds(lambda: list(map(vision, tensor)), 2),
        batched(ours, tensor),
        batched(ours, floats),
    ]
    return [count / one for one in seconds]


def memory_table():
    import torch

    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    columns = "kornia | Albumentations | torchvision | ptl: bytes | floats"
    print(f"| images a second, on one core | {columns} |\n{'|---' * 6}|")
    for count, side, channels in ((2048, 28, 1), (2048, 32, 3), (128, 224, 3), (16, 1001, 3)):
        speeds = " | ".join(f"{one:,.0f}" for one in in_memory(count, side, channels))
        print(f"| {side} px, {channels} channels | {speeds} |")


def measured(command, output):
    """Seconds, and the peak megabytes of its largest process."""
    shutil.rmtree(output, ignore_errors=True)
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def fill(folder, photos, count, side):
    folder.mkdir()
    files = [photos / name for name in open_collection(str(photos)).images[:500]]
    small = (cv2.resize(cv2.imread(str(file)), (side, side)) for file in files)
    encoded = [cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, 90))[1] for image in small]
    for number, data in enumerate(islice(cycle(encoded), count)):
        data.tofile(folder / f"{number}.jpg")


def ours(source, output):
    return [sys.executable, "-m", "ptl_cli", "distort", source, "-o", output]


def folder_table(photos, scratch):
    print("| seconds for 224 px JPEGs | codec alone | torchvision | ptl |\n|---|---|---|---|")
    for count in (2000, 20_000):
        source, output = scratch / f"{count}-photos", scratch / "output"
        fill(source, photos, count, 224)
        scripts = (
            [sys.executable, "-c", script, source, output, str(worker_count())]
            for script in (CODEC, TORCHVISION)
        )
        commands = zip([*scripts, ours(source, output)], (3, 1, 3), strict=True)
        best = [min(measured(one, output)[0] for _ in range(rounds)) for one, rounds in commands]
        print(f"| {count:,} | {best[0]:.2f} | {best[1]:.2f} | {best[2]:.2f} |")


def scale_table(photos, scratch):
    print("| 96 px JPEGs | seconds | MB |\n|---|---|---|")
    for count in (20_000, 100_000):
        source, output = scratch / f"{count}-small", scratch / "output"
        fill(source, photos, count, 96)
        seconds, megabytes = measured(ours(source, output), output)
        print(f"| {count:,} | {seconds:.1f} | {megabytes:.0f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--only", default="scale,folder,memory")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if "scale" in options.only:  # first, since a child's peak memory includes its parent's
            scale_table(options.photos, Path(scratch))
        if "folder" in options.only:
            folder_table(options.photos, Path(scratch))
    if "memory" in options.only:
        memory_table()


if __name__ == "__main__":
    main()
