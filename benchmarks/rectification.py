"""Accuracy and time of `rectify`, beside OpenCV's SIFT + ratio test + MAGSAC, then ECC.

    python benchmarks/rectification.py DATA [NAME...]

A NAME is that of a function below, such as oxford; by default all run.
DATA holds pairs/oxford-*/{1..6}.png and H_1_k; pairs/evd-*/{1,2}.jpg and points.txt; and photos in
pages/, planes/ and imagenette-3k/. MNIST comes from $PTL_DATA_DIR.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import repository_root  # noqa: F401

from ptl_cli import rectify
from ptl_cli.distortion.sets import distort_dataset
from ptl_cli.distortion.settings import Distortion
from ptl_cli.inputs.collection import load_dataset
from scenes.pairs import (
    blank_form,
    corner_error,
    corners_of,
    form_photo,
    hard_view,
    point_error,
    texture,
)

SEED = 2027  # not one that the method was developed on


def ours(image, reference):
    """From the reference to the image, or None for a failure."""
    matrix = rectify(image, reference).matrix
    return None if matrix is None else np.linalg.inv(matrix)


def opencv(image, reference, ecc=True):
    greys = [
        cv2.cvtColor(one, cv2.COLOR_RGB2GRAY) if one.ndim == 3 else one
        for one in (reference, image)
    ]
    (ours, our_words), (theirs, their_words) = (
        cv2.SIFT.create().detectAndCompute(grey, None) for grey in greys
    )
    if min(len(ours), len(theirs)) < 4:
        return None
    matches = [
        best
        for best, second in cv2.BFMatcher().knnMatch(our_words, their_words, k=2)
        if best.distance < 0.75 * second.distance
    ]
    if len(matches) < 4:
        return None
    sources, targets = np.float32(
        [(ours[one.queryIdx].pt, theirs[one.trainIdx].pt) for one in matches]
    ).swapaxes(0, 1)
    matrix = cv2.findHomography(sources, targets, cv2.USAC_MAGSAC, 3.0)[0]
    if matrix is None:
        return None
    if ecc:
        with suppress(cv2.error):  # if it does not converge, the script keeps SIFT's answer
            matrix = cv2.findTransformECC(*greys, np.float32(matrix), cv2.MOTION_HOMOGRAPHY)[1]
    cv2.warpPerspective(
        image, matrix, reference.shape[1::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )
    return matrix


METHODS = {
    "ptl": ours,
    "OpenCV": opencv,
    "OpenCV without ECC": lambda *pair: opencv(*pair, ecc=False),
}


def say(*parts):
    print(*parts, sep="; ", flush=True)


def read(path, flags=cv2.IMREAD_COLOR_RGB):
    return cv2.imread(str(path), flags)


def race(title, cases, limit):
    """Each case is an image, its reference, and the function that measures a matrix's error."""
    for name, method in METHODS.items():
        method(*cases[0][:2])
        start = time.perf_counter()
        matrices = [method(image, reference) for image, reference, _ in cases]
        seconds = time.perf_counter() - start
        errors = np.array(
            [
                np.inf if matrix is None else case[2](matrix)
                for matrix, case in zip(matrices, cases, strict=True)
            ]
        )
        wrong = np.sum((errors > 20) & np.isfinite(errors))
        say(
            f"{title}, {name}: {np.sum(errors < limit)} of {len(cases)} under {limit} px",
            f"median {np.median(errors):.3f} px",
            f"{wrong} answers over 20 px",
            f"{seconds:.1f} s",
        )


def against(truth, reference):
    return lambda matrix: point_error(matrix, truth, corners_of(*reference.shape[1::-1]))


def photo_files(data):
    return [
        *sorted(data.glob("pages/*.jpg"))[1::3],
        *sorted(data.glob("planes/*.jpg")),
        *sorted(data.glob("pairs/*/1.*")),
        *sorted(data.glob("imagenette-3k/test/*/*"))[::84],
    ]


def oxford(data):
    cases = []
    for folder in sorted(data.glob("pairs/oxford-*")):
        first, *others = (
            read(folder / f"{number}.png", cv2.IMREAD_GRAYSCALE) for number in range(1, 7)
        )
        cases += [
            (image, first, against(np.loadtxt(folder / f"H_1_{number}"), first))
            for number, image in enumerate(others, 2)
        ]
    race("Oxford", cases, 3)


def evd(data):
    def error(points):
        return lambda matrix: np.linalg.norm(
            cv2.perspectiveTransform(points[None, :, :2], np.float64(matrix))[0] - points[:, 2:],
            axis=1,
        ).mean()

    folders = sorted(data.glob("pairs/evd-*"))
    race(
        "EVD",
        [
            (read(one / "2.jpg"), read(one / "1.jpg"), error(np.loadtxt(one / "points.txt")))
            for one in folders
        ],
        5,
    )


def synthetic(data):
    rng, cases = np.random.default_rng(SEED), []
    for picture in map(read, photo_files(data) * 2):
        view, truth = hard_view(rng, picture)
        cases.append((view, picture, against(truth, picture)))
    race("synthetic", cases, 1)


def ink(digit):
    return np.argwhere(digit > 64)[:, ::-1]


def digits(_, count=1000):
    mnist = load_dataset("mnist")
    originals, warped = (
        mnist.splits["test"].images,
        distort_dataset(mnist, Distortion(0.2, seed=SEED)).splits["test"],
    )
    results = [rectify(warped.images[i], originals[i]) for i in range(count)]
    fits = [(i, result) for i, result in enumerate(results) if result.status == "ok"]
    good = sum(
        point_error(np.linalg.inv(result.matrix), warped.matrices[i], ink(originals[i])) < 0.5
        for i, result in fits
    )
    before = np.mean(np.square((warped.images[:count] - originals[:count].astype(float)) / 255))
    after = np.mean(
        [
            np.square(
                (
                    (warped.images[i] if one.image is None else one.image)
                    - originals[i].astype(float)
                )
                / 255
            )
            for i, one in enumerate(results)
        ]
    )
    others = [i for i in range(300) if warped.labels[i] != warped.labels[i + 1]]
    mistaken = sum(rectify(warped.images[i], originals[i + 1]).status == "ok" for i in others)
    say(
        f"digits: {good} of {count} ok and within 0.5 px",
        f"MSE cut {before / after:.0f}-fold",
        f"{mistaken} of {len(others)} ok against a digit of another class",
    )


def stack(_):
    mnist, errors = load_dataset("mnist"), []
    for seed in range(5):
        with tempfile.TemporaryDirectory() as folder:
            np.savez(
                f"{folder}/a.npz",
                **{
                    f"{name}_{field}": getattr(split, field)[:500]
                    for name, split in mnist.splits.items()
                    for field in ("images", "labels")
                },
            )
            ptl(
                "distort",
                f"{folder}/a.npz",
                "-o",
                f"{folder}/b.npz",
                "--shared",
                "--seed",
                SEED + seed,
            )
            flags = "--shared", "--solver", "adam", "--stack", 2, "-o", f"{folder}/c.npz"
            results = ptl("rectify", f"{folder}/b.npz", "--reference", f"{folder}/a.npz", *flags)[
                "results"
            ][500:]
            truth = np.load(f"{folder}/b.npz")["test_matrices"][0]
        pairs = zip(results, mnist.splits["test"].images, strict=False)
        errors.append(
            [
                point_error(np.linalg.inv(one["matrix"]), truth, ink(digit))
                if one["matrix"]
                else np.nan
                for one, digit in pairs
            ]
        )
    say(
        f"stack: {np.isfinite(errors).mean():.1%} of unseen digits ok",
        f"mean error by distortion {np.nanmean(errors, 1).round(3)} px",
    )


def forms(_, count=200):
    rng, errors, mistaken = np.random.default_rng(SEED), [], 0
    for number in range(count):
        form = blank_form(SEED + number % 25)
        photo, truth = form_photo(rng, form, quarter_turns=number % 4, creased=number % 3 == 0)
        matrix = rectify(photo, form).matrix
        errors.append(np.nan if matrix is None else corner_error(matrix, truth, form))
        if number % 4 == 0:
            mistaken += rectify(photo, blank_form(2 * SEED + number)).status == "ok"
    say(
        f"forms: {np.isfinite(errors).sum()} of {count} ok",
        f"median {np.nanmedian(errors):.2f} px, worst {np.nanmax(errors):.1f} px",
        f"{mistaken} of {count // 4} ok against another layout",
    )


def unrelated(data, count=100):
    # The pages share desks and grids, and planes/cafe.jpg shows the same wall as EVD's cafe.
    files = [one for one in photo_files(data) if one.parent.name != "pages" and one.stem != "cafe"]
    rng, pictures = np.random.default_rng(SEED), list(map(read, files))
    start = time.perf_counter()
    results = [
        rectify(*(pictures[i] for i in rng.choice(len(pictures), 2, replace=False)))
        for _ in range(count)
    ]
    say(
        f"unrelated: {sum(one.status == 'ok' for one in results)} of {count} ok",
        f"highest confidence {max(one.confidence for one in results):.2f}",
        f"{(time.perf_counter() - start) / count:.1f} s a pair",
    )


def large(_):
    """Run it first: the peak is that of all child processes so far."""
    picture = cv2.resize(
        texture(np.random.default_rng(SEED), 2000, 1500),
        (8000, 6000),
        interpolation=cv2.INTER_CUBIC,
    )
    with tempfile.TemporaryDirectory() as folder:
        cv2.imwrite(f"{folder}/a.jpg", picture)
        truth = np.array(ptl("distort", f"{folder}/a.jpg", "-o", f"{folder}/b.jpg")["matrix"])
        start = time.perf_counter()
        (result,) = ptl(
            "rectify", f"{folder}/b.jpg", "--reference", f"{folder}/a.jpg", "-o", f"{folder}/c.jpg"
        )["results"]
        seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    error = corner_error(result["matrix"], truth, picture)
    say(f"48 MP: {error:.2f} px", f"{seconds:.1f} s", f"{peak:.2f} GB")


def ptl(*arguments):
    command = [sys.executable, "-m", "ptl_cli", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)


if __name__ == "__main__":
    everything = large, oxford, evd, synthetic, digits, stack, forms, unrelated
    for benchmark in everything:
        if benchmark.__name__ in sys.argv[2:] or not sys.argv[2:]:
            benchmark(Path(sys.argv[1]))
