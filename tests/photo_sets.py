"""Small folders of class folders, for the tests of training and of using a run."""

import json
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

CLASSES = ("=level", "slant [b]", "upright é")


def photo(label, seed, size=(40, 30)):
    """Stripes that tell the class, over blotches that tell the photo."""
    rng = np.random.default_rng([label, seed])
    blotches = cv2.resize(rng.integers(0, 195, (5, 5, 3), np.uint8), size)
    y, x = np.indices(size[::-1]) * 40 // max(size)
    return blotches + np.uint8([y, x + y, x][label] // 2 % 2 * 60)[..., None]


def save(path, pixels, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def save_classes(folder, count=10, first=0, labels=range(3)):
    for label in labels:
        for seed in range(first, first + count):
            size = (40, 30) if seed % 2 else (27, 36)
            save(f"{folder}/{CLASSES[label]}/{seed}.png", photo(label, seed, size))


def settings(run):
    return json.loads(Path(run, "run.json").read_text())
