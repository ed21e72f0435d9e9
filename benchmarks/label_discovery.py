"""How long `ptl distort` takes to tell labels from images, in sets of growing size.

python benchmarks/label_discovery.py [--files 100000]

Each set is measured at a tenth of that size too, so the last column is near 10 if time is linear.
"""

import argparse
import json
import os
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from PIL import Image

from ptl_cli.annotations.discovery import find_layout
from ptl_cli.annotations.options import LabelOptions

# For each image, the files that it has. Frame numbers repeat in every clip.
SETS = {
    "classes, no labels": ["class{clip}/photo{number}.jpg"],
    "clips, no labels": ["clip{clip}/{frame}.jpg"],
    "YOLO, with a list": ["images/clip{clip}/{frame}.jpg", "labels/clip{clip}/{frame}.txt"],
    "Pascal VOC": ["JPEGImages/{number}.jpg", "Annotations/{number}.xml"],
    "LabelMe": ["clip{clip}/{frame}.jpg", "clip{clip}/{frame}.json"],
    "masks": ["frames/clip{clip}/img_{frame}.jpg", "masks/clip{clip}/mask_{frame}.png"],
    "COCO": ["images/clip{clip}/{frame}.jpg"],
}
FRAMES = 20
TEXTS = {
    ".txt": "0 .5 .5 .1 .1",
    ".xml": "<annotation></annotation>",
    ".json": '{"shapes": [], "imagePath": ""}',
}


def write_set(root, title, files):
    """Every file of a kind is a link to the same one, so that large sets are quick to make."""
    names = [
        pattern.format(clip=number // FRAMES, frame=number % FRAMES, number=number)
        for number in range(files // len(SETS[title]))
        for pattern in SETS[title]
    ]
    noise = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    Image.fromarray(noise).resize((640, 480)).save(root / "one.jpg")
    Image.fromarray(noise[..., 0] // 64).resize((640, 480), Image.NEAREST).save(root / "one.png")
    for suffix, text in TEXTS.items():
        (root / f"one{suffix}").write_text(text)
    for folder in set(map(os.path.dirname, names)):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for name in names:
        (root / name).symlink_to(root / f"one{Path(name).suffix}")
    if title == "COCO":
        images = [{"id": n, "file_name": name.partition("/")[2]} for n, name in enumerate(names)]
        boxes = [{"id": n, "image_id": n, "bbox": [1, 2, 3, 4]} for n in range(len(names))]
        (root / "all.json").write_text(json.dumps({"images": images, "annotations": boxes}))
        names.append("all.json")
    if "list" in title:
        (root / "train.txt").write_text("".join(f"set/{name}\n" for name in names[::2]))
        names.append("train.txt")
    return sorted(names)


def measure(title, files):
    """Seconds of CPU time, and the most megabytes that Python held."""
    with tempfile.TemporaryDirectory() as folder:
        names = write_set(root := Path(folder), title, files)
        start = time.process_time()
        layout = find_layout(root, names, LabelOptions())
        seconds = time.process_time() - start
        assert len(layout.labels) == (0 if "no labels" in title else len(layout.images))
        tracemalloc.start()
        find_layout(root, names, LabelOptions())
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
    return seconds, megabytes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    files = parser.parse_args().files
    print("| set | seconds | MB | times a tenth's |\n|---|---|---|---|")
    for title in SETS:
        (small, _), (seconds, megabytes) = measure(title, files // 10), measure(title, files)
        print(f"| {title} | {seconds:.2f} | {megabytes:.0f} | {seconds / small:.1f} |", flush=True)
