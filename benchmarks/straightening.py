"""Straightening with no reference: python benchmarks/straightening.py DATA [PART...]

DATA holds pages/ with its corners.csv, and imagenette-3k/. Generated parts need neither.
"""

import argparse
import csv
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import repository_root  # noqa: F401

from ptl_cli import rectify
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.poses import CornerMoves, kept_in_frame
from ptl_cli.images.warp import warp_image
from ptl_cli.parallel import map_in_order
from scenes import patterns, photos, sheets
from scenes.paint import SQUARE, log_uniform, through

NO_PLANES = ("n02102040", "n01440764", "n03888257")  # dogs, fish and parachutes
FIRST_SEED = 200_000  # development used those below


def jaccard(corners, truth):
    """In the page's own frame, as SmartDoc scores it."""
    if corners is None:
        return 0.0
    page = SQUARE * 1000
    found = np.float32(through(cv2.getPerspectiveTransform(np.float32(truth), page), corners))
    shared = cv2.intersectConvexConvex(found, page)[0]
    return shared / (cv2.contourArea(found) + cv2.contourArea(page) - shared)


def aspect_error(result, aspect):
    if result.corners is None:
        return np.inf
    found = result.image.shape[1] / result.image.shape[0]
    return min(abs(found / aspect - 1), abs(1 / found / aspect - 1))


def worst_side(corners):
    """Its degrees off level or upright."""
    sides = np.abs(np.roll(corners, -1, axis=0) - corners)
    return np.degrees(np.arctan(sides.min(axis=1) / sides.max(axis=1))).max()


def contour_recipe(rgb):
    """The usual script: Canny, then the largest contour that has four corners."""
    scale = 500 / len(rgb)
    grey = cv2.cvtColor(cv2.resize(rgb, None, fx=scale, fy=scale), cv2.COLOR_RGB2GRAY)
    edges = cv2.Canny(cv2.GaussianBlur(grey, (5, 5), 0), 75, 200)
    contours = cv2.findContours(edges, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    for contour in sorted(contours, key=cv2.contourArea, reverse=True)[:5]:
        corners = cv2.approxPolyDP(contour, 0.02 * cv2.arcLength(contour, True), True)
        if len(corners) == 4:
            return corners[:, 0] / scale
    return None


def read(path):
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)


def in_stage(data, is_sudoku):
    for row in csv.DictReader((data / "pages" / "corners.csv").read_text().splitlines()):
        if (row["group"] == "sudoku") == is_sudoku:
            corners = np.float64(list(row.values())[1:9]).reshape(4, 2)
            yield read(data / "pages" / row["file"]), corners, float(row["aspect"] or 0)


def labelled_cards(data):
    for file in sorted((data / "cards").iterdir()):
        yield read(file), np.loadtxt(data / "card-corners" / f"{file.stem}.txt")


def labelled_buildings(data):
    for file in sorted((data / "buildings").iterdir()):
        yield read(file), np.loadtxt(data / "building-zeniths" / f"{file.stem}.txt")


def lean(matrix, zenith, size):
    """In degrees: the most that a true vertical leans after `matrix`, across the middle half."""
    places = np.multiply([(0.25, 0.5), (0.5, 0.5), (0.75, 0.5)], size)
    steps = (zenith - places) / np.linalg.norm(zenith - places, axis=1, keepdims=True)
    matrix = np.eye(3) if matrix is None else matrix
    across, down = np.abs(through(matrix, places + steps) - through(matrix, places)).T
    return np.degrees(np.arctan2(across, down)).max()


def seeded(work, count):
    seeds = range(FIRST_SEED, FIRST_SEED + count)
    return list(map_in_order(lambda seed: work(np.random.default_rng(seed)), seeds))


def say_jaccard(name, scores):
    good = np.mean(np.array(scores) >= 0.9)
    print(f"{name}: mean Jaccard {np.mean(scores):.3f}, {good:.0%} of {len(scores)} at 0.9 or more")


def pages(data):
    cases = [(rectify(rgb), rgb, truth, aspect) for rgb, truth, aspect in in_stage(data, False)]
    say_jaccard("real pages", [jaccard(result.corners, truth) for result, _, truth, _ in cases])
    say_jaccard(
        "  Canny + contour", [jaccard(contour_recipe(rgb), truth) for _, rgb, truth, _ in cases]
    )
    errors = [aspect_error(result, aspect) for result, *_, aspect in cases if aspect]
    print(f"  aspect of the {len(errors)} known to be A4: median error {np.median(errors):.2%}")


def buildings(data):
    leans = [
        lean(rectify(rgb, method="verticals").matrix, zenith, Size.of(rgb))
        for rgb, zenith in labelled_buildings(data)
    ]
    for half, part in (("seen in development", leans[::2]), ("held out", leans[1::2])):
        print(f"buildings, {half}: {sum(np.less(part, 1))} of {len(part)} within 1 degree")


def sudoku(data):
    angles, kept = [], []
    for rgb, grid, _ in in_stage(data, True):
        result, frame = rectify(rgb), np.float32((SQUARE + 0.5) * rgb.shape[1::-1])
        if result.status == "failed":
            angles.append(np.inf)
            continue
        angles.append(worst_side(through(result.matrix, grid)))
        shown = through(np.linalg.inv(result.matrix), (SQUARE + 0.5) * result.image.shape[1::-1])
        kept.append(cv2.intersectConvexConvex(np.float32(shown), frame)[0] / cv2.contourArea(frame))
    print(
        f"sudoku: worst labelled side {np.median(angles):.2f} degrees off (median), "
        f"{max(angles):.2f} at most; at least {min(kept):.0%} of each photo kept"
    )


def generated(_):
    def score(kind):
        def work(rng):
            photo = kind(rng, photos.random_size(rng, 1000))
            return jaccard(rectify(photo.pixels).corners, photo.corners)

        return work

    say_jaccard("generated pages", seeded(score(photos.page_photo), 300))
    say_jaccard("generated books", seeded(score(photos.book_photo), 100))


def aspects(_):
    def work(rng):
        aspect, size = log_uniform(rng, 1 / 3, 3), photos.random_size(rng, 1200)
        photo = photos.page_photo(rng, size, aspect, log_uniform(rng, 0.45, 1.8), is_tidy=True)
        result = rectify(photo.pixels)
        if result.corners is None:
            return np.inf, np.inf
        misses = np.linalg.norm(result.corners[:, None] - photo.corners, axis=2).min(axis=1)
        return aspect_error(result, aspect), misses.mean()

    errors, misses = np.transpose(seeded(work, 200))
    print(
        f"1:3 to 3:1: median aspect error {np.median(errors):.2%}, {np.mean(errors < 0.03):.0%} "
        f"within 3%; median corner error {np.median(misses):.2f} px"
    )


def lines(_):
    for pattern in (patterns.text, patterns.grid):

        def work(rng, pattern=pattern):
            size = photos.random_size(rng, int(rng.integers(600, 1600)))
            picture, truth = patterns.warped(rng, pattern(rng), size)
            matrix = rectify(picture, method="lines").matrix
            return np.inf if matrix is None else patterns.worst_angle(matrix, truth, size)

        angles = np.array(seeded(work, 100))
        good = np.mean(angles <= 0.5)
        print(f"{pattern.__name__}: {good:.0%} within 0.5 degrees, median {np.median(angles):.3f}")


def no_planes(data):
    files = [file for name in NO_PLANES for file in (data / "imagenette-3k/test" / name).iterdir()]
    statuses = map_in_order(lambda file: rectify(read(file)).status, files)
    print("dogs, fish and parachutes:", dict(Counter(statuses)))


def straight_page(rng):
    kind = sheets.page if rng.random() < 0.8 else sheets.magazine
    width = int(rng.integers(600, 1700))
    return kind(rng, (width, round(width * rng.choice([1.414, 1.294, 0.707]))))


def scans(_):
    print("scans:", dict(Counter(seeded(lambda rng: rectify(straight_page(rng)).status, 200))))


def illustrated_scans(data):
    churches = sorted((data / "imagenette-3k/test/n03028079").iterdir())

    def work(rng):
        size, scan = (1000, 1350), np.full((1350, 1000, 3), rng.integers(235, 256), np.uint8)
        sheets.write(rng, scan[90:170, 100:-100], 50)
        width, height = rng.integers((400, 500), (800, 1000))
        scan[220 : 220 + height, 100 : 100 + width] = cv2.resize(
            read(rng.choice(churches)), (width, height)
        )
        angle = rng.choice([-1, 1]) * rng.uniform(0.4, 5)
        turn = np.vstack([cv2.getRotationMatrix2D((500, 675), angle, 1), [0, 0, 1]])
        result = rectify(cv2.warpPerspective(scan, turn, size, borderValue=scan[0, 0].tolist()))
        if result.method != "lines" or result.matrix is None:
            return np.inf
        return worst_side(through(result.matrix @ turn, (SQUARE + 0.5) * size))

    good = np.mean(np.array(seeded(work, 100)) <= 0.3)
    print(f"crooked scans of a heading and a photo: {good:.0%} whole and within 0.3 degrees")


def round_trips(_):
    def work(rng):
        page = straight_page(rng)
        moves, size = CornerMoves(0.2), Size.of(page)
        matrix = kept_in_frame(moves.matrices(moves.draw(rng, 1), size), size, size)[0]
        result, frame = rectify(warp_image(page, matrix)), (SQUARE + 0.5) * Size.of(page)
        if result.matrix is None:
            return np.inf
        return np.abs(through(result.matrix @ matrix, frame) - frame).max()

    errors = np.array(seeded(work, 100))
    good = np.mean(errors < 2)
    print(f"distort, then rectify: {good:.0%} within 2 px, median {np.median(errors):.2f} px")


PARTS = [
    pages, buildings, sudoku, generated, aspects, lines, no_planes, scans, illustrated_scans,
    round_trips,
]  # fmt: skip

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(part.__name__ for part in PARTS))
    options = parser.parse_args()
    for part in PARTS:
        if not options.parts or part.__name__ in options.parts:
            part(options.data)
