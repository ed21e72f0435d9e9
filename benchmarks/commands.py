"""Whole commands on a 1 MP image, beside a script that only imports cv2, reads it and writes it.

python benchmarks/start_up.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import cv2
import numpy as np

PHOTO = Path(__file__).parent.parent / "samples" / "img.png"
PTL = [sys.executable, "-m", "ptl_cli"]
COMMANDS = {
    "the script": [sys.executable, "-c", "import cv2; cv2.imwrite('out.png', cv2.imread('a.png'))"],
    "ptl distort": [*PTL, "distort", "a.png", "-o", "out.png", "--overwrite"],
    "ptl tdist": [*PTL, "tdist", "a.png", "b.png"],
    "ptl rectify": [*PTL, "rectify", "a.png", "-o", "out.png", "--overwrite"],
}


def main(rounds=9):
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    seconds = {name: [] for name in COMMANDS}
    with tempfile.TemporaryDirectory() as folder:
        photo = cv2.resize(cv2.imread(str(PHOTO)), (1155, 866), interpolation=cv2.INTER_CUBIC)
        grain = np.random.default_rng(0).normal(0, 3, photo.shape)  # as a camera's, for the codec
        photo = np.uint8((photo + grain).clip(0, 255))
        cv2.imwrite(f"{folder}/a.png", photo)
        cv2.imwrite(f"{folder}/b.png", np.roll(photo, 12, axis=1))
        for _ in range(rounds):
            for name, command in COMMANDS.items():
                started = time.perf_counter()
                subprocess.run(command, cwd=folder, check=True, capture_output=True)
                seconds[name].append(time.perf_counter() - started)
    print("| command | seconds | times the script's |\n|---|---|---|")
    for name, own in seconds.items():
        print(f"| {name} | {median(own):.3f} | {median(own) / median(seconds['the script']):.2f} |")


if __name__ == "__main__":
    main()
