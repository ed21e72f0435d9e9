"""What lies behind a page: desks, floors, cloth, walls, rooms and photographs."""

from functools import cache

import cv2
import numpy as np

from scenes import paint
from scenes.materials import CUTOUTS, PANORAMAS, PHOTOS, TEXTURES
from scenes.paint import SQUARE, clouds, colour, flat, log_uniform, pick, shaded


def surface(rng, size):
    if TEXTURES and rng.random() < 0.2:
        return texture(rng, size)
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
    if PANORAMAS and rng.random() < 0.6:
        return panorama(rng, size)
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


def texture(rng, size):
    """A photograph of wood, stone or tiles, repeated and tinted."""
    tile = pick(rng, TEXTURES)
    scale = max(size) / len(tile) * log_uniform(rng, 0.2, 1.2)
    tiled = cv2.warpAffine(tile, np.eye(2, 3) * scale, size, borderMode=cv2.BORDER_WRAP)
    contrast = rng.uniform(0.3, 1)
    tint = np.multiply(colour(rng), 1 - contrast)
    return cv2.transform(tiled, np.column_stack([np.eye(3) * contrast, tint]))


def panorama(rng, size):
    """A view of a real room or street, through a wide lens."""
    whole, focal = pick(rng, PANORAMAS), max(size) * rng.uniform(0.35, 0.9)
    x, y = np.meshgrid(*(np.arange(side, dtype=np.float32) - side / 2 for side in size))
    turn = cv2.Rodrigues(np.array([rng.normal(-0.15, 0.3), 0, rng.normal(0, 0.1)]))[0]
    x, y, z = cv2.split(cv2.transform(cv2.merge([x, y, np.full_like(x, focal)]), turn))
    across = (np.arctan2(x, z) / (2 * np.pi) + rng.random()) * whole.shape[1]
    down = (np.arctan2(y, cv2.magnitude(x, z)) / np.pi + 0.5) * len(whole)
    return cv2.remap(whole, across, down, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)


def keyboard(rng, size):
    body = pick(rng, [colour(rng, 5, 50), colour(rng, 170, 240)], [3, 1])
    canvas, pitch = flat(size, np.multiply(body, 0.5)), max(int(max(size) / rng.uniform(9, 26)), 5)
    legend, gap = colour(rng, 90, 220) if body[0] < 128 else colour(rng, 0, 90), pitch // 8 + 1
    for top in range(0, size[1], pitch):
        for left in range(-int(rng.integers(pitch)), size[0], pitch):
            corner = left + pitch - gap, top + pitch - gap
            cv2.rectangle(canvas, (left, top), corner, body, -1)
            canvas[top + pitch // 4 :][:gap, max(left + gap, 0) :][:, :gap] = legend
    return cv2.add(canvas, shaded(flat(size, (25,) * 3), clouds(rng, size, 9)))


def facade(rng, size):
    """A wall with rows of windows, none of which is the subject of a photo."""
    canvas = pick(rng, [plain, pale, surface])(rng, size)
    pitch = (np.divide(size, log_uniform(rng, 2.5, 14)) * rng.uniform(0.7, 1.4, 2)).astype(int) + 6
    width, height = (pitch * rng.uniform(0.35, 0.9, 2)).astype(int) + 1
    glass = pick(rng, [picture, lambda *_: plain(rng, size) // 3], [1, 2])(rng, size)
    frame, bar, panes = colour(rng), int(width * rng.uniform(0, 0.07)) + 1, rng.integers(1, 4, 2)
    for top in range(int(rng.integers(pitch[1])), size[1], pitch[1]):
        if bar % 2:
            canvas[max(top - 3 * bar, 0) :][:bar] = frame
        for left in range(int(pitch[0] - width) // 2, size[0], pitch[0]):
            place = np.s_[top : top + height, left : left + width]
            window = canvas[place]
            window[:] = glass[place]
            for lines, length, count in zip(
                (window, window.swapaxes(0, 1)), (height, width), panes, strict=True
            ):
                for start in np.linspace(0, max(length - bar, 0), count + 1).astype(int):
                    lines[start : start + bar] = frame
    return canvas


def clutter(rng, size):
    """A surface that is strewn with objects."""
    canvas = surface(rng, size)
    for _ in range(rng.integers(3, 25)):
        strew(rng, canvas, rng.uniform(0, size), max(size) * log_uniform(rng, 0.1, 0.6))
    return canvas


def strew(rng, canvas, centre, length, may_be_box=True):
    """Put an object on the canvas: a photographed one if there are any, or a coloured box."""
    if not CUTOUTS or (may_be_box and rng.random() < 0.3):
        box = SQUARE * length * (0.7, log_uniform(rng, 0.08, 0.45))
        outline = paint.turned(box, rng.uniform(0, 7)) + centre
        paint.polygon(canvas, outline, pick(rng, [colour, paint.vivid])(rng))
        return
    cutout = pick(rng, CUTOUTS)
    middle = np.divide(cutout.shape[1::-1], 2)
    matrix = cv2.getRotationMatrix2D(middle, rng.uniform(0, 360), length / max(cutout.shape))
    matrix[:, 2] += centre - middle
    seen = cv2.warpAffine(cutout, matrix, canvas.shape[1::-1])
    is_covered = cv2.inRange(cv2.extractChannel(seen, 3), 160, 255)
    cv2.copyTo(cv2.cvtColor(seen, cv2.COLOR_RGBA2RGB), is_covered, canvas)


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
