"""Tangent distances: their precision, their speed, and their use on photos.

python benchmarks/tangent.py PHOTOS... [--only precision,speed,photos,command]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import tangent_oracle
from threadpoolctl import threadpool_limits

from ptl_cli import pairwise_tangent_distances
from ptl_cli.images.read import read_pages
from ptl_cli.inputs.collection import load_dataset, open_collection
from ptl_cli.tangent.comparison import compare
from ptl_cli.tangent.options import DistanceOptions

VARIANTS = ("one-sided", "mean", "two-sided")
PHOTOS_A_FOLDER = 50
FLOOR = "import cv2; cv2.imwrite('copy.png', cv2.imread('a.png'))"


def training_images(name):
    return load_dataset(name).splits["train"].images / np.float32(255)


def photos_in(folders):
    for folder in folders:
        files = open_collection(str(folder)).images
        for file in files[:: -(-len(files) // PHOTOS_A_FOLDER)]:
            yield read_pages(folder / file)[0].shown()


def precision(folders):
    rng = np.random.default_rng(0)
    small = [
        cv2.resize(photo, (32, 32), interpolation=cv2.INTER_AREA) for photo in photos_in(folders)
    ]
    sets = {name: training_images(name)[:20] for name in ("usps", "mnist")}
    sets["photos"] = np.array([photo for photo in small if photo.ndim == 3][:20])
    print("| images | variant | worst error | worst relative error, over 0.001 | worst d(x, x) |")
    for name, originals in sets.items():
        few = originals[:4]
        near = [few + rng.normal(0, noise, few.shape) for noise in (1e-6, 1e-4, 1e-2)]
        blank = [np.full_like(few[:1], level) for level in (0, 0.3, 1)]
        images = np.concatenate([originals, *near, few * 0.9, *blank], dtype=np.float32)
        for variant in VARIANTS:
            true = tangent_oracle.matrix(images, images, variant, 0.8)
            ours = pairwise_tangent_distances(images, images, variant, smooth=0.8)
            # Rows with no close pair stay in float32, so they are checked apart.
            apart = pairwise_tangent_distances(images[:10], images[10:20], variant, smooth=0.8)
            wanted = np.append(true, true[:10, 10:20])
            errors = np.abs(np.append(ours, apart) - wanted)
            relative = (errors[wanted > 1e-3] / wanted[wanted > 1e-3]).max()
            worst = f"{errors.max():.0e} | {relative:.0e} | {ours.diagonal().max():g}"
            print(f"| {name} | {variant} | {worst} |")


def cpu_seconds(work, *arguments, repeats):
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work(*arguments)
        times.append(time.process_time() - started)
    return min(times)


def speed(_):
    """On one core. Ours starts from the images; the GEMM writes into memory that it already has."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(cores)])
    print("| pairs | GEMM, ms |", " | ".join(VARIANTS), "|")
    sets = {name: training_images(name) for name in ("usps", "mnist")}
    for name, count, others in (
        ("usps", 2000, 5000),
        ("mnist", 2000, 4000),
        ("usps", 1000, 1000),
        ("mnist", 500, 500),
    ):
        rows, columns = sets[name][:count], sets[name][count : count + others]
        flat = rows.reshape(count, -1), columns.reshape(others, -1).T
        with threadpool_limits(1):
            gemm = cpu_seconds(np.matmul, *flat, np.empty((count, others), np.float32), repeats=9)
            ratios = [
                cpu_seconds(pairwise_tangent_distances, rows, columns, variant, repeats=3) / gemm
                for variant in VARIANTS
            ]
        cells = " | ".join(f"{ratio:.1f}" for ratio in ratios)
        print(f"| {name}, {count} x {others} | {gemm * 1000:.1f} | {cells} |")
    os.sched_setaffinity(0, cores)


def moved(photo, degrees, share):
    """Clockwise, and to the right. What is uncovered is black."""
    height, width = photo.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), -degrees, 1)
    matrix[0, 2] += share * width
    return np.atleast_3d(cv2.warpAffine(photo, matrix, (width, height)))


def photos(folders):
    originals = list(photos_in(folders))
    print(f"| {len(originals)} photos | tangent | over Euclidean | in reach | degrees off |")
    for degrees, share in ((3, 0), (0, 0.02), (6, 0), (10, 0), (20, 0), (0, 0.1)):
        results = [compare(x, moved(x, degrees, share), DistanceOptions()) for x in originals]
        errors = [abs(r.move["rotation"] - degrees) for r in results if r.within_reach] or [np.nan]
        summarise(
            f"turned {degrees}, moved {share:.0%}",
            results,
            f"{np.median(errors):.2f}, {max(errors):.2f}",
        )
    others = originals[len(originals) // 2 :] + originals[: len(originals) // 2]
    pairs = zip(originals, others, strict=True)
    summarise("unrelated", [compare(*pair, DistanceOptions()) for pair in pairs], "")


def summarise(case, results, last):
    tangent = np.median([result.tangent for result in results])
    ratio = np.median([result.tangent / result.euclidean for result in results])
    reached = sum(result.within_reach for result in results)
    print(f"| {case} | {tangent:.4f} | {ratio:.2f} | {reached} | {last} |")


def command(folders):
    """A pair of 1 MP PNG files, against a script that reads one and writes it."""
    photo = cv2.resize(max(photos_in(folders), key=np.size), (1155, 866))
    commands = {"floor": ["-c", FLOOR], "ptl": ["-m", "ptl_cli", "tdist", "a.png", "b.png"]}
    seconds = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as folder:
        for name, image in (("a.png", photo), ("b.png", moved(photo, 3, 0))):
            cv2.imwrite(f"{folder}/{name}", np.uint8(image * 255))
        # With its bytecode cached, as an installed package has it.
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        for _ in range(15):
            for name, arguments in commands.items():
                started = time.perf_counter()
                subprocess.run(
                    [sys.executable, *arguments],
                    cwd=folder,
                    env=environment,
                    check=True,
                    capture_output=True,
                )
                seconds[name].append(time.perf_counter() - started)
    floor, ours = map(np.median, seconds.values())
    print(f"ptl tdist: {ours:.3f} s; the floor: {floor:.3f} s; {ours / floor:.2f} times")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (precision, speed, photos, command)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="of photos")
    parser.add_argument("--only", default=",".join(parts))
    options = parser.parse_args()
    for name in options.only.split(","):
        parts[name](options.folders)
        print()
