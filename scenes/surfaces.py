"""What lies behind a page: desks, floors, cloth, walls, rooms and photographs."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from scenes import paint
from scenes.paint import SQUARE, clouds, colour, flat, log_uniform, pick, shaded

PHOTOS: list[np.ndarray] = []  # without any, generated pictures stand in


def load_photos(folder):
    for file in sorted(Path(folder).rglob("*.jpg")):
        if file.is_symlink() or file.stat().st_size < 150_000:
            continue  # a copy or a thumbnail
        photo = cv2.imread(str(file), cv2.IMREAD_COLOR_RGB)
        scale = 1100 / max(photo.shape)
        PHOTOS.append(cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))


def surface(rng, size):
    kinds = [plain, pale, wood, cloth, tiles, picture]
    return pick(rng, kinds, [4, 6, 5, 2, 2, 2])(rng, size)


def plain(rng, size, low=0):
    mottle = clouds(rng, size, log_uniform(rng, 2, 150)) * log_uniform(rng, 0.002, 0.04)
    return shaded(flat(size, colour(rng, low)), 1 + mottle)


def pale(rng, size):
    tone = rng.uniform(190, 250) + rng.normal(0, pick(rng, [2, 8]), 3)
    return shaded(flat(size, tone), 1 + clouds(rng, size, 3) * 0.015)


def wood(rng, size):
    tone = np.array([1, rng.uniform(0.5, 0.9), 0]) * rng.uniform(40, 240)
    tone[2] = tone[1] * rng.uniform(0.4, 0.9)
    grain = clouds(rng, size, 3, 25) + clouds(rng, size, 10, 170)
    planks = shaded(flat(size, tone), 1 + grain * log_uniform(rng, 0.015, 0.15))
    if rng.random() < 0.35:
        pitch = max(int(size[1] * rng.uniform(0.04, 0.3)), 2)
        for top in range(0, size[1], pitch):
            planks[top : top + pitch] = planks[top : top + pitch] * rng.uniform(0.8, 1)
            planks[top] //= 2
    return planks


def cloth(rng, size):
    weave = sum(clouds(rng, size, log_uniform(rng, 8, 300)) for _ in range(2))
    if rng.random() < 0.3:
        return np.where(weave[..., None] > rng.normal(), *np.uint8([colour(rng), colour(rng)]))
    return shaded(flat(size, colour(rng)), 1 + weave * log_uniform(rng, 0.03, 0.3))


def tiles(rng, size):
    """Tiles, stripes, checks, or a facade's windows."""
    across = int(log_uniform(rng, 5, 40))
    down = pick(rng, [1, across, across, int(log_uniform(rng, 5, 40))])
    tones = np.uint8([colour(rng) for _ in range(rng.integers(1, 4))])
    checks = np.indices((down, across)).sum(axis=0) % len(tones)
    cells = pick(rng, [checks, rng.integers(len(tones), size=checks.shape)])
    canvas = cv2.resize(tones[cells], size, interpolation=cv2.INTER_NEAREST)
    grout, share = colour(rng), pick(rng, [0, 0.04, 0.1, 0.5])
    canvas[:, np.arange(size[0]) * across / size[0] % 1 < share] = grout
    canvas[np.arange(size[1]) * down / size[1] % 1 < share * (down > 1)] = grout
    return shaded(canvas, 1 + clouds(rng, size, 60) * 0.04)


def picture(rng, size):
    """Part of a photograph, or of overlapping shapes that have a photograph's statistics."""
    is_real = PHOTOS and rng.random() < 0.7
    whole = pick(rng, PHOTOS) if is_real else _leaves(rng.integers(40))
    height, width = whole.shape[:2]
    scale = min(width / size[0], height / size[1]) * rng.uniform(0.25, 1)
    across, down = (max(int(side * scale), 1) for side in size)
    left, top = rng.integers(0, (width - across + 1, height - down + 1))
    part = cv2.resize(whole[top : top + down, left : left + across], size)
    mix = np.eye(3)[rng.permutation(3)] if rng.random() < 0.4 else np.eye(3)
    return cv2.transform(part, mix * rng.uniform(0.6, 1.3))


def room(rng, size):
    """Walls, doors and furniture, out of focus."""
    canvas = pick(rng, [plain, pale, picture, tiles])(rng, size)
    lean = rng.normal(0, 0.25)
    for reach in np.sort(rng.uniform(0.05, 1, rng.integers(3, 14)))[::-1]:
        sides = max(size) * reach * np.array([log_uniform(rng, 0.05, 2), log_uniform(rng, 0.3, 2)])
        shape = paint.turned(
            SQUARE * sides * rng.normal(1, 0.12, (4, 2)), lean + pick(rng, [0, 1.6])
        )
        paint.polygon(canvas, shape + rng.uniform(0, size), colour(rng))
    canvas = shaded(canvas, 1 + clouds(rng, size, 8) * 0.08)
    return cv2.GaussianBlur(canvas, None, rng.uniform(0.4, 2))


@cache
def _leaves(seed):
    rng, size = np.random.default_rng(seed), (700, 700)
    canvas, base = plain(rng, size), np.array(colour(rng, 60, 190))
    for radius in np.sort(rng.pareto(1.3, 700) + 1)[::-1].clip(0, 30) * 7:
        outline = paint.ellipse(0, radius * rng.uniform(0.2, 1, 2), rng.uniform(0, 3))
        outline = outline[:: pick(rng, [1, 1, 9])]
        outline *= rng.normal(1, 0.08, (len(outline), 1))
        paint.polygon(canvas, outline + rng.uniform(0, size), ((base + colour(rng)) / 2).tolist())
    return shaded(canvas, 1 + clouds(rng, size, 12) * 0.15 + clouds(rng, size, 200) * 0.08)
