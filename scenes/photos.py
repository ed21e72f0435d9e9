"""Whole photos: a page or an open book, on a desk or in a hand; and photos with no outline."""

from typing import NamedTuple

import cv2
import numpy as np

from scenes import paint, props, sheets, surfaces
from scenes.camera import exposed, random_view
from scenes.paint import SQUARE, clouds, colour, log_uniform, pick, shaded, through, turned


class Photo(NamedTuple):
    pixels: np.ndarray
    corners: np.ndarray | None  # of the page, which may lie outside the frame
    aspect: float | None = None  # its width over its height


def random_size(rng, longest):
    shorter = round(longest * pick(rng, [0.75, 0.5625, 0.667, 1], [5, 3, 1, 1]))
    return pick(rng, [(longest, shorter), (shorter, longest)])


def any_photo(rng, size):
    kinds = [page_photo, book_photo, warped_scan, close_up, scan, no_page]
    return pick(rng, kinds, [60, 14, 3, 8, 3, 12])(rng, size)


def page_photo(rng, size, aspect=None, focal=None, is_tidy=False):
    """A tidy photo has a flat page, wholly in view, with nothing on it."""
    aspect = aspect or pick(rng, [0.707, 0.773, 1.414, log_uniform(rng, 0.3, 3)], [5, 2, 1, 3])
    sides = np.array([aspect, 1]) / max(aspect, 1)
    filling = pick(
        rng, [rng.uniform(0.3, 0.75), rng.uniform(0.65, 1), rng.uniform(0.9, 1.15)], [4, 4, 1]
    )
    view = random_view(rng, size, sides, rng.uniform(0.5, 0.9) if is_tidy else filling, focal)
    is_held = not is_tidy and rng.random() < 0.22
    canvas = surfaces.room(rng, size) if is_held else _desk(rng, size, view, sides, is_tidy)
    sheet = sheets.any_sheet(rng, _resolution(view, sides))
    if not is_tidy:
        _underlay(rng, canvas, view, sides, sheet)
    _lay(
        rng,
        canvas,
        sheet,
        view,
        sides,
        bow=0 if is_tidy else pick(rng, [0, 0.002, 0.006, 0.012], [3, 4, 2, 1]),
    )
    if not is_tidy:
        _obstruct(rng, canvas, view, sides, is_held)
    return Photo(exposed(rng, canvas), through(view, SQUARE * sides), aspect)


def book_photo(rng, size):
    """The subject is the whole spread, or one page if the frame cuts much of the other off."""
    leaf = np.array([rng.uniform(0.62, 0.8), 1])
    wants_spread, hand = rng.random() < 0.45, pick(rng, [-1, 1])
    subject = leaf * (2, 1) if wants_spread else leaf
    view = random_view(rng, size, subject, rng.uniform(0.65, 1.02))
    spine = np.array([0 if wants_spread else hand * leaf[0] / 2, 0])
    is_held = rng.random() < 0.25
    canvas = surfaces.room(rng, size) if is_held else _desk(rng, size, view, subject * 1.3, False)
    paper = (rng.uniform(205, 250) + rng.normal(0, 3, 3) - (0, 0, rng.uniform(0, 20))).tolist()
    if rng.random() < 0.6:  # the cover, and the edges of the other leaves
        for grown, tone in ((1, colour(rng)), (0.7, np.multiply(paper, 0.8).tolist())):
            block = SQUARE * (leaf * (2, 1) + np.array([0.06, 0.02]) * grown) + spine
            paint.polygon(canvas, through(view, block), tone)
    arch, gutter, is_glossy = rng.uniform(-0.04, 0.04), rng.uniform(0.1, 0.6), rng.random() < 0.5
    for side in (-1, 1):
        pixels = _resolution(view, leaf)
        is_pictorial = is_glossy and rng.random() < 0.6
        sheet = sheets.magazine(rng, pixels) if is_pictorial else sheets.page(rng, pixels, paper)
        outward = np.linspace(0, 1, pixels[0], dtype=np.float32)[::side]
        sheet = shaded(sheet, np.tile(1 - gutter * np.exp(-outward * 18), (pixels[1], 1)))
        lift = arch * 4 * (np.sqrt(outward) - outward)
        _lay(rng, canvas, sheet, view @ _moved(spine + side * leaf * (0.5, 0)), leaf, lift=lift)
    facing = through(view, SQUARE * leaf + 2 * spine)
    if not wants_spread and _share_in_frame(facing, size) > 0.75:
        view, subject = view @ _moved(spine), leaf * (2, 1)
    _obstruct(rng, canvas, view, subject, is_held or rng.random() < 0.3)
    return Photo(exposed(rng, canvas), through(view, SQUARE * subject), subject[0] / subject[1])


def warped_scan(rng, size):
    """As software leaves it: on one flat colour, and touching the frame or nearly so."""
    corners = (SQUARE + rng.uniform(-0.22, 0.22, (4, 2))) * size
    corners -= (corners.min(axis=0) + corners.max(axis=0)) / 2
    corners = corners / (np.ptp(corners, axis=0) / size).max() * rng.uniform(0.8, 1.05)
    corners += np.array(size) / 2
    matrix = cv2.getPerspectiveTransform(np.float32((SQUARE + 0.5) * size), np.float32(corners))
    sheet = pick(rng, [sheets.any_sheet, surfaces.picture], [3, 1])(rng, size)
    fill = pick(rng, [(0, 0, 0), colour(rng, 0, 200)])
    return Photo(cv2.warpPerspective(sheet, matrix, size, borderValue=fill), corners)


def close_up(rng, size):
    """Paper that fills the frame, or nearly: a table or picture on it is not the subject."""
    sides = np.array(size) / max(size)
    view = random_view(rng, size, sides, rng.uniform(1.25, 1.9))
    canvas = surfaces.surface(rng, size)
    sheet = sheets.page(rng, _resolution(view, sides), rows=log_uniform(rng, 10, 60))
    if rng.random() < 0.6:
        _feature(rng, sheet, 0.62)
    _lay(rng, canvas, sheet, view, sides)
    return Photo(exposed(rng, canvas), through(view, SQUARE * sides))


def scan(rng, size):
    sheet = pick(rng, [sheets.page, sheets.page, sheets.magazine, sheets.notes])(rng, size)
    if rng.random() < 0.5:
        _feature(rng, sheet, 0.85)
    angle = pick(rng, [0, rng.normal(0, 3)])
    turn = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), angle, 1)
    sheet = cv2.warpAffine(sheet, turn, size, borderValue=sheet[-1, -1].tolist())
    return Photo(sheet, (SQUARE * 2 + 0.5) * size)


def no_page(rng, size):
    view = random_view(rng, size, np.ones(2), rng.uniform(0.4, 1.2))
    if rng.random() < 0.25:
        canvas = _spread(rng, surfaces.tiles, size, view)
    else:
        canvas = pick(rng, [surfaces.picture, surfaces.surface], [3, 1])(rng, size)
    for _ in range(rng.integers(3)):  # a creature or a ball: bright, perhaps, but no quadrilateral
        body = np.zeros(size[::-1], np.uint8)
        outline = paint.ellipse(0, rng.uniform(0.08, 0.4, 2) * max(size), rng.uniform(0, 3))
        outline *= 1 + 0.15 * clouds(rng, (1, len(outline)), 1, 8)
        paint.polygon(body, outline + rng.uniform(0.2, 0.8, 2) * size, 255)
        cv2.copyTo(surfaces.surface(rng, size), body, canvas)
    for _ in range(rng.integers(3)):
        pick(rng, [props.pen, props.cable, props.cup])(rng, canvas, view, rng.normal(0, 0.4, 2))
    return Photo(exposed(rng, canvas), None)


def _feature(rng, sheet, largest):
    """One large table or picture, in the middle."""
    height, width = sheet.shape[:2]
    top, left = (rng.uniform((1 - largest) / 2, 0.32, 2) * (height, width)).astype(int)
    sheet[top - 6 : 6 - top, left - 6 : 6 - left] = sheet[0, 0]
    block = sheet[top:-top, left:-left]
    if rng.random() < 0.7:
        sheets.table(rng, block, height / 35)
    else:
        block[:] = surfaces.picture(rng, block.shape[1::-1])


def _desk(rng, size, view, sides, is_tidy):
    canvas = _spread(rng, surfaces.surface, size, view)
    for _ in range(pick(rng, [0, 1, 2], [4, 2, 1])):  # what lies past the desk's edges
        angle = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.2)
        near = np.abs(turned(SQUARE * sides, -angle)[:, 0]).max() + log_uniform(rng, 0.03, 0.7)
        beyond = paint.clipped_view(view, turned(SQUARE * (2, 6) + (near + 1, 0), angle))
        mask = np.zeros(size[::-1], np.uint8)
        paint.polygon(mask, beyond, 255)
        cv2.copyTo(pick(rng, [surfaces.surface, surfaces.room])(rng, size), mask, canvas)
    for _ in range(0 if is_tidy else pick(rng, [0, 1, 2], [5, 2, 1])):
        _neighbour(rng, canvas, view, sides)
    for _ in range(pick(rng, [0, 3, 9])):
        props.any_prop(
            rng, canvas, view, turned(np.array([rng.uniform(0.5, 1.2), 0]), rng.uniform(0, 7))
        )
    return canvas


def _spread(rng, texture, size, view):
    """Over the page's plane."""
    side = max(size)
    angle = pick(rng, [0, np.pi / 2, rng.uniform(0, 7)])
    to_plane = _moved(rng.uniform(-1, 1, 2), angle) @ np.diag(
        [*[rng.uniform(1.5, 4) / side] * 2, 1]
    )
    pattern = texture(rng, (side, side))
    return cv2.warpPerspective(pattern, view @ to_plane, size, borderMode=cv2.BORDER_REFLECT)


def _neighbour(rng, canvas, view, sides):
    """Another document, which is not the subject: it is smaller, or runs out of the frame."""
    other = sides * rng.uniform(0.25, 1.1)
    place = turned(np.array([rng.uniform(0.6, 1.4), 0]), rng.uniform(0, 7))
    beside = view @ _moved(place, rng.normal(0, 0.4))
    outline = paint.clipped_view(beside, SQUARE * other)
    is_minor = _share_in_frame(outline, canvas.shape[1::-1]) * other.prod() < 0.55 * sides.prod()
    if len(outline) == 4 and is_minor:
        _lay(rng, canvas, sheets.any_sheet(rng, _resolution(view, other)), beside, other)


def _underlay(rng, canvas, view, sides, sheet):
    """A loose pile of sheets, or a folder, mat or clipboard."""
    if rng.random() < (0.36 if sheet[0, 0].min() > 190 else 0.1):
        for _ in range(rng.integers(1, 5)):
            spread = pick(rng, [0.02, 0.06, 0.12])
            under = view @ _moved(rng.normal(0, spread * 0.6, 2), rng.normal(0, spread * 1.5))
            paper = sheet[0, 0].clip(200) * rng.uniform(0.94, 1.02)
            _lay(rng, canvas, sheets.page(rng, sheet.shape[1::-1], paper.tolist()), under, sides)
    elif rng.random() < 0.13:
        spare = rng.uniform(0.1, 0.6, 2)
        under = view @ _moved(spare * rng.uniform(-0.3, 0.3, 2), rng.normal(0, 0.04))
        _lay(rng, canvas, surfaces.plain(rng, (64, 64)), under, sides + spare)


def _obstruct(rng, canvas, view, sides, is_held):
    for _ in range(rng.integers(1, 3) if is_held else rng.random() < 0.08):
        direction = turned(np.array([1, 0]), rng.uniform(0, 7))
        props.hand(rng, canvas, view, direction / np.abs(direction).max() * sides / 2)
    for _ in range(0 if is_held else pick(rng, [0, 1, 4], [5, 2, 3])):
        prop = pick(rng, [props.pen, props.cable, props.cup], [3, 2, 1])
        prop(rng, canvas, view, rng.uniform(-0.6, 0.6, 2) * sides)


def _lay(rng, canvas, sheet, view, sides, bow=0.0, lift=0.0):
    """With its shadow. `bow` bends the sides, and `lift` raises each column; the corners stay."""
    size, pad = np.array(sheet.shape[1::-1]), 16
    if bow:
        sheet = shaded(sheet, 1 + clouds(rng, sheet.shape[1::-1], rng.integers(2, 9)) * bow * 6)
    layer = cv2.cvtColor(sheet, cv2.COLOR_RGB2RGBA)
    if bow and rng.random() < 0.15:  # a dog-ear, or a torn corner
        tip = rng.integers(2, size=2) * size
        reach = rng.uniform(0.02, 0.1, 2) * size.max()
        paint.polygon(layer, tip + np.array([[1, 0], [0, 1], [-1, 0], [0, -1]]) * reach, (0,) * 4)
    elif bow and rng.random() < 0.1:  # a card's round corners
        radius = int(size.min() * rng.uniform(0.02, 0.08))
        core = np.pad(np.zeros(size[::-1] - 2 * radius, np.uint8), radius, constant_values=1)
        layer[cv2.distanceTransform(core, cv2.DIST_L2, 5) > radius] = 0
    layer = cv2.copyMakeBorder(layer, *[pad] * 4, cv2.BORDER_CONSTANT)
    if bow or np.any(lift):
        layer = _bent(rng, layer, pad, bow * size.max(), np.multiply(lift, size[1]))
    to_plane = np.diag([*(sides / size), 1]) @ _moved(0.5 - pad - size / 2)
    seen = cv2.warpPerspective(layer, view @ to_plane, canvas.shape[1::-1])
    cover, unit = seen[..., 3] / np.float32(255), max(canvas.shape) / 400
    reach = pick(rng, [0.5, 1, 3]) * unit
    shadow = cv2.warpAffine(cover, _moved(rng.normal(0, reach * 0.7, 2))[:2], cover.shape[::-1])
    shadow = cv2.blur(shadow, (2 * round(reach) + 1,) * 2) * np.float32(rng.uniform(0.04, 0.5))
    canvas[:] = cv2.add(
        shaded(canvas, (1 - shadow) * (1 - cover)), cv2.cvtColor(seen, cv2.COLOR_RGBA2RGB)
    )


def _bent(rng, layer, pad, bow, lift):
    height, width = layer.shape[:2]
    x, y = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
    moves = rng.normal(0, bow, (2, 4, 4)).astype(np.float32)
    moves[:, ::3, ::3] = 0
    across, down = (
        cv2.resize(move, (width, height), interpolation=cv2.INTER_CUBIC) for move in moves
    )
    down += np.float32(np.pad(np.broadcast_to(lift, width - 2 * pad), pad))
    return cv2.remap(layer, x + across, y + down, cv2.INTER_LINEAR)


def _moved(shift, angle=0.0):
    return np.vstack([np.column_stack([turned(np.eye(2), angle).T, shift]), [0, 0, 1]])


def _resolution(view, sides):
    """A little finer than the photo will show it."""
    longest = np.ptp(through(view, SQUARE * sides), axis=0).max() * 1.2
    return tuple(max(round(side), 24) for side in sides / sides.max() * longest)


def _share_in_frame(outline, size):
    if len(outline) < 3:
        return 0
    outline, frame = np.float32(outline), np.float32((SQUARE + 0.5) * size)
    return cv2.intersectConvexConvex(outline, frame)[0] / max(cv2.contourArea(outline), 1)
