"""Every command, cold and warm, beside its floor: a script that only imports, reads and writes.

python benchmarks/commands.py [WORD...] [--inputs FOLDER]

Words choose the commands that contain one. The inputs are generated, and kept in FOLDER if given.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import cv2
import numpy as np
import repository_root  # noqa: F401

from scenes import patterns, photos

PTL = [sys.executable, "-m", "ptl_cli"]
FLOOR = """
import glob, os, sys
import cv2
work, *patterns = sys.argv[1:]
if work == "torch":
    import torch
os.mkdir("out")
def handle(name):
    pixels = cv2.imread(name, cv2.IMREAD_UNCHANGED)
    if work == "write":
        cv2.imwrite("out/" + os.path.basename(name), pixels)
names = [name for pattern in patterns for name in glob.glob(pattern)]
if len(names) > 2:
    from concurrent.futures import ThreadPoolExecutor
    list(ThreadPoolExecutor(os.cpu_count()).map(handle, names))
else:
    list(map(handle, names))
"""
JOBS = {  # each command, and its floor's work
    "distort 1mp.png -o out/a.png": "write 1mp.png",
    "distort 12mp.jpg -o out/a.jpg": "write 12mp.jpg",
    "distort alpha.png -o out/a.png": "write alpha.png",
    "distort deep.tif -o out/a.tif": "write deep.tif",
    "distort pages -o out": "write pages/*",
    "distort classes -o out": "write classes/*/*",
    "rectify 1mp.png -o out/a.png": "write 1mp.png",
    "rectify 12mp.jpg -o out/a.jpg": "write 12mp.jpg",
    "rectify 12mp.jpg -o out/a.jpg --report out/b.png": "write 12mp.jpg",
    "rectify alpha.png -o out/a.png": "write alpha.png",
    "rectify deep.tif -o out/a.tif": "write deep.tif",
    "rectify 12mp-moved.jpg --reference 12mp.jpg -o out/a.jpg": "write 12mp.jpg 12mp-moved.jpg",
    "rectify pages -o out": "write pages/*",
    "rectify planes -o out": "write planes/*",
    "rectify frames --reference 1mp.png -o out": "write frames/*",
    "tdist 1mp.png 1mp-moved.png": "write 1mp.png",
    "tdist 12mp.jpg 12mp-moved.jpg": "read 12mp.jpg 12mp-moved.jpg",
    "tdist 12mp.jpg 12mp-moved.jpg --align": "read 12mp.jpg 12mp-moved.jpg",
    "tdist 1mp.png 1mp-moved.png --report out/a.png": "write 1mp.png",
    "tdist 1mp.png --sweep rotation -o out/a.png": "write 1mp.png",
    "tdist classes --top 5 -o out/a.csv": "read classes/*/*",
    "tdist pages -o out/a.csv": "read pages/*",
    "train classes --model cnn --size 32 --epochs 1 -o out": "torch classes/*/*",
    "eval run classes -o out": "torch classes/*/*",
    "predict run 12mp.jpg": "torch 12mp.jpg",
    "predict run classes": "torch classes/*/*",
    "views run -o out/a.png": "torch",
    "export run -o out/a.onnx": "torch",
}


def as_photo(pixels, size):
    """With a camera's grain, which the codecs' time depends on."""
    pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC)
    return cv2.add(pixels, cv2.randu(np.empty_like(pixels), (0, 0, 0), (6, 6, 6)))


def moved(pixels, rng):
    height, width = pixels.shape[:2]
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), *rng.uniform((-4, 0.95), (4, 1.05)))
    return cv2.warpAffine(pixels, turn, (width, height), borderMode=cv2.BORDER_REPLICATE)


def generated():
    """Each input's name and pixels."""
    rng = np.random.default_rng(200_000)
    pages = [photos.page_photo(rng, (1000, 750), is_tidy=True).pixels for _ in range(40)]
    small, large = as_photo(pages[0], (1155, 866)), as_photo(pages[1], (4000, 3000))
    yield from {"1mp.png": small, "1mp-moved.png": moved(small, rng)}.items()
    yield from {"12mp.jpg": large, "12mp-moved.jpg": moved(large, rng)}.items()
    yield "alpha.png", cv2.cvtColor(as_photo(pages[2], (2999, 2251)), cv2.COLOR_BGR2BGRA)
    yield "deep.tif", as_photo(pages[3], (2999, 2251)) * np.uint16(257)
    for number, page in enumerate(pages):
        yield f"pages/{number}.jpg", as_photo(page, (4000, 3000))
    for number, pattern in enumerate([patterns.text, patterns.grid] * 10):
        plane, _ = patterns.warped(rng, pattern(rng), (1000, 750))
        yield f"planes/{number}.jpg", as_photo(plane, (4000, 3000))
    for number in range(200):
        yield f"frames/{number}.jpg", moved(small, rng)
    for number in range(5000):
        (left, top), kind = rng.integers(0, 400, 2), number % 10
        yield f"classes/{kind}/{number}.jpg", as_photo(pages[kind][top:, left:], (251, 187))


def make_inputs(folder):
    for name, pixels in generated():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / name), pixels)
    seconds_of(
        [
            *PTL,
            *["train", "classes", "--model", "cnn", "--size", "32", "--epochs", "1", "-o", "run"],
        ],
        folder,
    )


def seconds_of(command, folder):
    shutil.rmtree(folder / "out", ignore_errors=True)
    started = time.perf_counter()
    outcome = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert outcome.returncode in (0, 3), outcome.stderr
    return time.perf_counter() - started


def timed(job, folder):
    """The first run's seconds, with empty caches; then the medians of the job and of its floor."""
    commands = [*PTL, *job.split()], [sys.executable, "-c", FLOOR, *JOBS[job].split()]
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(NUMBA_CACHE_DIR=cache, PTL_CACHE_DIR=cache)
        cold = seconds_of(commands[0], folder)
        rounds = [
            [seconds_of(one, folder) for one in commands] for _ in range(9 if cold < 1 else 3)
        ]
    return cold, *map(median, zip(*rounds, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--inputs", type=Path)
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.inputs or Path(scratch)
        if not (folder / "run").exists():
            make_inputs(folder)
        print("| ptl ... | cold | warm | floor | ratio |\n|---|---|---|---|---|")
        for job in JOBS:
            if not options.words or any(word in job for word in options.words):
                cold, warm, floor = timed(job, folder)
                name = re.sub(r" -o \S+| out/\S+", "", job)
                cells = f"{cold:.2f} | {warm:.2f} | {floor:.2f} | {warm / floor:.1f}"
                print(f"| `{name}` | {cells} |", flush=True)


if __name__ == "__main__":
    main()
