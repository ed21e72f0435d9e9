"""Small inputs for `ptl distort`, and ways to read what it wrote."""

import json
from pathlib import Path

import cv2
import numpy as np
from PIL import Image


def photo(name, size=(60, 40), seed=0):
    """A smooth picture, on which filtering changes little."""
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC).save(name)
    return np.asarray(Image.open(name))


def save_set(name="set.npz", train=48, test=24):
    rng = np.random.default_rng(0)
    arrays = {}
    for split, count in (("train", train), ("test", test)):
        coarse = rng.integers(0, 256, (count, 3, 3), np.uint8)
        arrays[f"{split}_images"] = np.stack([cv2.resize(image, (28, 28)) for image in coarse])
        arrays[f"{split}_labels"] = np.arange(count)[:, None] % 3
    np.savez(name, **arrays)
    return arrays


def assert_made_by(matrix, original, distorted):
    size = original.shape[1::-1]
    covered = cv2.warpPerspective(np.ones(original.shape[:2]), np.array(matrix), size) > 0.999
    inner = cv2.erode(np.uint8(covered), np.ones((3, 3))) > 0
    expected = cv2.warpPerspective(original, np.array(matrix), size)
    assert np.abs(expected.astype(int) - distorted)[inner].mean() < 2


def record(folder):
    return [
        json.loads(line) for line in Path(folder, "homographies.jsonl").read_text().splitlines()
    ]


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file() and path.name != ".ptl-journal"
    }
