"""The Python API on one core, first and later calls, beside the fastest peer or a floor.

python benchmarks/calls.py

Each case has a process of its own. Its first call includes any compiling.
"""

import os
import subprocess
import sys
import tempfile
import time

import cv2
import numpy as np
import repository_root  # noqa: F401
from commands import as_photo, moved
from distortion import best_seconds

import ptl_cli
from scenes import photos

RNG = np.random.default_rng(200_000)


def page(size):
    return as_photo(photos.page_photo(RNG, (1000, 750), is_tidy=True).pixels, size)


def augmenting(shape, **options):
    import torch
    from random_homography import calls

    peer, ours, *_ = calls(shape, **options)
    torch.manual_seed(0)
    # Each call has another pose, and so more or less filtering.
    return ours, "Albumentations", peer


def adapting(*shape):
    import torch

    images = torch.randn(shape)
    ours, plain = (
        ptl_cli.AdaptivePerspectiveLayer(shape[1], backend=backend) for backend in ("auto", "torch")
    )
    return (
        lambda: ours(images).sum().backward(),
        "plain torch",
        lambda: plain(images).sum().backward(),
    )


def from_corners():
    photo, corners = page((4000, 3000)), [[500, 400], [3500, 500], [3600, 2600], [400, 2500]]
    frame = np.float32([[0, 0], [3200, 0], [3200, 2200], [0, 2200]])
    matrix = cv2.getPerspectiveTransform(np.float32(corners), frame)
    return (
        lambda: ptl_cli.rectify(photo, corners=corners, aspect=32 / 22),
        "OpenCV's warp",
        lambda: cv2.warpPerspective(photo, matrix, (3200, 2200)),
    )


def aligning(size):
    from rectification import opencv

    reference = page(size)
    photo = moved(reference, RNG)
    return (
        lambda: ptl_cli.rectify(photo, reference),
        "SIFT + MAGSAC",
        lambda: opencv(photo, reference, False),
    )


def measuring():
    pair = [page((4000, 3000)) for _ in range(2)]
    return (
        lambda: ptl_cli.tangent_distance(*pair),
        "OpenCV's shrinking",
        lambda: [cv2.resize(one, (32, 32), interpolation=cv2.INTER_AREA) for one in pair],
    )


CASES = {
    "`RandomHomography`, 641 x 481": lambda: augmenting((481, 641, 3)),
    "the same, with a mask": lambda: augmenting((481, 641, 3), mask=True),
    "the same, with 50 boxes": lambda: augmenting((481, 641, 3), boxes=50),
    "the same, in floats": lambda: augmenting((481, 641, 3), dtype=np.float32),
    "257 x 255, with 13 channels of floats": lambda: augmenting((255, 257, 13), dtype=np.float32),
    "12 MP": lambda: augmenting((3000, 4000, 3)),
    "`AdaptivePerspectiveLayer` and its gradients, 128x1x28x28": lambda: adapting(128, 1, 28, 28),
    "1x3x224x224": lambda: adapting(1, 3, 224, 224),
    "32x3x224x224": lambda: adapting(32, 3, 224, 224),
    "32x64x28x28": lambda: adapting(32, 64, 28, 28),
    "`rectify` from corners, 12 MP": from_corners,
    "`rectify` onto a reference, 1 MP": lambda: aligning((1155, 866)),
    "`tangent_distance`, 12 MP": measuring,
}


def run(name):
    cv2.setNumThreads(1)
    ours, peer_name, peer = CASES[name]()
    started = time.perf_counter()
    ours()
    first = time.perf_counter() - started
    count = 1 if best_seconds(ours, 1) > 0.05 else 20
    own, other = (
        best_seconds(lambda work=work: [work() is None for _ in range(count)], 3) / count * 1000
        for work in (ours, peer)
    )
    print(f"| {name} | {first:.2f} | {own:.3g} | {peer_name}: {other:.3g} | {other / own:.1f}x |")


if __name__ == "__main__":
    if sys.argv[1:]:
        run(sys.argv[1])
    else:
        print(
            "| call | first, s | later, ms | beside, ms | our speed over theirs |\n"
            + "|---" * 5
            + "|",
            flush=True,
        )
        for name in CASES:
            with tempfile.TemporaryDirectory() as cache:
                own = {
                    "NUMBA_CACHE_DIR": cache,
                    "OMP_NUM_THREADS": "1",
                    "OPENBLAS_NUM_THREADS": "1",
                }
                subprocess.run([sys.executable, __file__, name], env=os.environ | own, check=True)
