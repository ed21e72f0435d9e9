"""`RandomHomography`, one image a call, beside Albumentations' `Perspective` on one core.

python benchmarks/random_homography.py [WORDS IN A ROW'S NAME]

Both use their default poses, and take turns, so that a busy machine slows them alike. Times are the
mean CPU time of a call, in the best of several rounds. Each round draws the same poses.
"""

import os
import sys
import time

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations
import cv2
import numpy as np
import repository_root  # noqa: F401
import torch
from torchvision import tv_tensors

from ptl_cli import RandomHomography

ROUNDS = 5
CASES = {
    "28 px, grey": {"shape": (28, 28, 1)},
    "32 px": {"shape": (32, 32, 3)},
    "96 px": {"shape": (96, 96, 3)},
    "224 px": {"shape": (224, 224, 3)},
    "224 px, with a mask": {"shape": (224, 224, 3), "mask": True},
    "224 px, with 50 boxes": {"shape": (224, 224, 3), "boxes": 50},
    "224 px, in floats": {"shape": (224, 224, 3), "dtype": np.float32},
    "224 px, in planes of floats": {"shape": (224, 224, 3), "dtype": np.float32, "planes": True},
    "641 x 481": {"shape": (481, 641, 3)},
    "641 x 481, with a mask": {"shape": (481, 641, 3), "mask": True},
    "641 x 481, with 50 boxes": {"shape": (481, 641, 3), "boxes": 50},
    "641 x 481, in floats": {"shape": (481, 641, 3), "dtype": np.float32},
    "257 x 255, with 13 channels of floats": {"shape": (255, 257, 13), "dtype": np.float32},
    "12 MP": {"shape": (3000, 4000, 3)},
}


def calls(shape, dtype=np.uint8, mask=False, boxes=0, planes=False):
    """Albumentations' call, then ours on tensors and arrays, with the filter and without."""
    rng = np.random.default_rng(0)
    arrays = {"image": rng.integers(0, 256, shape).astype(dtype)}
    image = torch.from_numpy(arrays["image"]).permute(2, 0, 1)
    tensors = [tv_tensors.Image(image.contiguous() if planes else image)]
    peer = albumentations.Perspective(p=1)
    if mask:
        arrays["mask"] = rng.integers(0, 9, shape[:2], np.uint8)
        tensors.append(tv_tensors.Mask(arrays["mask"]))
    if boxes:
        corners = np.sort(rng.uniform(0, shape[0], (boxes, 2, 2)), axis=1).reshape(-1, 4)
        arrays["bboxes"] = corners
        tensors.append(tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=shape[:2]))
        peer = albumentations.Compose([peer], albumentations.BboxParams("pascal_voc"))
    found = [lambda: peer(**arrays)]
    for warp in (RandomHomography(), RandomHomography(antialias=False)):
        found += [lambda warp=warp: warp(*tensors), lambda warp=warp: warp(**arrays)]
    return found


def microseconds(works, count):
    best = np.full(len(works), np.inf)
    for _ in range(ROUNDS):
        for number, work in enumerate(works):
            work()
            torch.manual_seed(0)
            started = time.process_time()
            for _ in range(count):
                work()
            best[number] = min(best[number], time.process_time() - started)
    return best / count * 1e6


def main():
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    print(
        "| image | Albumentations, µs | tensors | arrays | tensors, no filter | arrays, no filter |"
    )
    print("|---" * 6 + "|")
    for name, case in CASES.items():
        if " ".join(sys.argv[1:]) in name:
            count = int(np.clip(2e8 // np.prod(case["shape"]), 20, 400))
            peer, *ours = microseconds(calls(**case), count)
            cells = " | ".join(f"{own:,.0f} ({peer / own:.1f}x)" for own in ours)
            print(f"| {name} | {peer:,.0f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
