"""`ptl eval --sweep tilt,pan,roll`, beside a script that does the same with OpenCV and onnxruntime.

python benchmarks/sweeps.py MODEL.onnx FOLDER [--enlarge 4000x3000] [--count 20]

MODEL takes (N, 3, H, W) with ImageNet's normalisation, and FOLDER has a folder for each class.
`--enlarge` first saves the images at a camera's size. Both sides decode each image once and use one
thread. The times are CPU seconds, without imports, and the least of three interleaved rounds.
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.poses import CameraTurns
from ptl_cli.parallel import limit_workers, spread
from ptl_cli.workflows.inference.evaluate import EvalOptions, evaluate
from ptl_cli.workflows.inference.loading import ModelOptions

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
POSES = [np.zeros(3), *(axis * degrees for axis in np.eye(3) for degrees in range(10, 61, 10))]
CAMERA = CameraTurns([[0, 0], [0, 0], [0, 0], [60, 60]])


def script(model, folder, resizes_first):
    """If it `resizes_first`, it does the least possible, but warps a blurred and squashed image."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    (given,) = session.get_inputs()
    size = given.shape[:1:-1]
    for file in sorted(folder.glob("*/*")):
        image = cv2.imread(file, cv2.IMREAD_COLOR_RGB)
        if resizes_first:
            image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        own, batch = Size.of(image), []
        for pose in POSES:
            matrix = CAMERA.matrices(np.radians([*pose, 60]), own)
            warped = cv2.warpPerspective(image, matrix, own, borderMode=cv2.BORDER_REFLECT)
            small = cv2.resize(warped, size, interpolation=cv2.INTER_AREA)
            batch.append(((small / np.float32(255) - MEAN) / STD).transpose(2, 0, 1))
        for part in np.array(batch)[:, None] if given.shape[0] == 1 else [np.array(batch)]:
            session.run(None, {given.name: part})


def with_ptl(model, folder):
    options = EvalOptions(str(folder), sweeps=["tilt", "pan", "roll"])
    preparation = ModelOptions("cpu", normalise="imagenet", resize="squash")
    evaluate(model, preparation, options, folder.with_name("eval"), overwrite=True)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--enlarge", type=lambda text: tuple(map(int, text.split("x"))))
    parser.add_argument("--count", type=int, default=20)
    arguments = parser.parse_args()
    limit_workers(1)
    cv2.setNumThreads(1)
    files = sorted(arguments.folder.glob("*/*"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "images")
        for file in (files[number] for number in spread(len(files), arguments.count)):
            image, copy = cv2.imread(file), folder / file.parent.name / f"{file.stem}.jpg"
            copy.parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(copy, cv2.resize(image, arguments.enlarge) if arguments.enlarge else image)
        rivals = {
            "ptl eval": lambda: with_ptl(arguments.model, folder),
            "script": lambda: script(arguments.model, folder, resizes_first=False),
            "script that resizes first": lambda: script(
                arguments.model, folder, resizes_first=True
            ),
        }
        seconds = dict.fromkeys(rivals, np.inf)
        for name in list(rivals) * 3:
            started = time.process_time()
            rivals[name]()
            seconds[name] = min(seconds[name], time.process_time() - started)
    for name, taken in seconds.items():
        print(f"{name:26} {taken:6.1f} s")


if __name__ == "__main__":
    main()
