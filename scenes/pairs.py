"""Generated pairs with a known matrix: hard photos of a picture, and of filled forms."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

_VOCABULARY = """
name surname address street town postcode country telephone signature date birth place account
number reference amount total income employer occupation policy claim vehicle witness description
period start end department office remarks nationality passport issued valid
"""
WORDS = _VOCABULARY.split()


def corners_of(width, height):
    return np.float32([[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]])


def point_error(matrix, truth, points):
    """The mean distance between where two matrices send (n, 2) points."""
    ours, theirs = (
        cv2.perspectiveTransform(np.float64(points)[None], np.float64(m))[0]
        for m in (matrix, truth)
    )
    return np.linalg.norm(ours - theirs, axis=1).mean()


def corner_error(reference_from_image, image_from_reference, reference):
    """In the reference's pixels: how far its corners land from themselves."""
    corners = corners_of(*reference.shape[1::-1])
    return point_error(np.asarray(reference_from_image) @ image_from_reference, np.eye(3), corners)


def texture(rng, width, height):
    """A colour picture with detail at every scale."""
    canvas = cv2.resize(
        rng.integers(60, 200, (4, 4, 3), np.uint8), (width, height), interpolation=cv2.INTER_CUBIC
    )
    for radius in np.sort(rng.pareto(1.5, 900) + 1)[::-1] * min(width, height) / 90:
        centre = rng.uniform(0, (width, height))
        points = centre + rng.normal(0, min(radius, min(width, height) / 8), (3, 2))
        cv2.fillPoly(canvas, [np.int32(points)], rng.integers(0, 256, 3).tolist(), cv2.LINE_AA)
    return cv2.GaussianBlur(canvas, None, 0.7)


def badly_lit(rng, image, noise=0.02):
    """Under a soft-edged shadow, another gamma, and sensor noise."""
    height, width = image.shape[:2]
    y, x = np.ogrid[:height, :width]
    angle, softness = rng.uniform(0, 2 * np.pi), rng.uniform(0.01, 0.1) * width
    across = (x - width * rng.uniform(0.3, 0.7)) * np.cos(angle) + (y - height / 2) * np.sin(angle)
    light = np.float32(1 - rng.uniform(0.3, 0.6) * (1 + np.tanh(across / softness)) / 2)
    lit = (
        np.float32(image / 255) * light.reshape(height, width, *[1] * (image.ndim - 2))
    ) ** rng.uniform(0.6, 1.6)
    return np.uint8(
        (lit + noise * rng.standard_normal(lit.shape, np.float32)).clip(0, 1) * 255 + 0.5
    )


def hard_view(rng, picture, strength=0.25):
    """The picture with its corners moved, a fifth of it hidden, in bad light; and the matrix."""
    height, width = picture.shape[:2]
    corners = corners_of(width, height)
    moved = corners + np.float32(rng.uniform(-strength, strength, (4, 2)) * (width, height))
    matrix = cv2.getPerspectiveTransform(corners, moved)
    view = cv2.warpPerspective(picture, matrix, (width, height))
    cover_width, cover_height = round(width * 0.2**0.5), round(height * 0.2**0.5)
    left, top = rng.integers(0, (width - cover_width, height - cover_height))
    cover = texture(rng, cover_width, cover_height)
    view[top : top + cover_height, left : left + cover_width] = (
        cover if view.ndim == 3 else cover[..., 0]
    )
    return badly_lit(rng, view), matrix


def blank_form(layout):
    """A4 at 100 dpi. All have one letterhead, border and footer; `layout` seeds the rest."""
    rng, sheet = np.random.default_rng(layout), Image.new("L", (827, 1169), 255)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default
    pen.rectangle((30, 30, 797, 1139), outline=0, width=2)
    pen.regular_polygon((105, 105, 48), 6, fill=70)
    pen.text((105, 105), "OR", 255, font(36), anchor="mm")
    pen.text((175, 58), "Office of Records and Licences", 0, font(36))
    pen.text(
        (175, 108),
        "Applications, renewals and changes. Write in capitals, in black ink.",
        0,
        font(17),
    )
    pen.text(
        (175, 134), "Return this sheet to the front desk within thirty days of issue.", 0, font(17)
    )
    pen.text(
        (60, 1108),
        "Keep a copy for yourself. Incomplete forms are sent back. Page 1 of 1",
        0,
        font(14),
    )
    pitch, column = rng.integers(38, 62), rng.integers(240, 340)
    for top in range(rng.integers(190, 230), 1080 - pitch, pitch):
        pen.text((60, top + 8), " ".join(rng.choice(WORDS, 2)).capitalize(), 0, font(16))
        for left in range(column, 730, 28) if rng.random() < 0.3 else [column]:
            pen.rectangle((left, top, 760, top + 30), outline=0)
    return np.asarray(sheet)


def form_photo(rng, form, quarter_turns, creased):
    """The form filled in, perhaps creased, on a desk; and the matrix from the form to the photo."""
    filled = cv2.cvtColor(
        cv2.resize(form, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC), cv2.COLOR_GRAY2RGB
    )
    height, width = filled.shape[:2]
    for top in range(460, height - 180, 95):
        words, place = (
            " ".join(rng.choice(WORDS, rng.integers(1, 4))),
            (int(rng.integers(560, 800)), top + int(rng.integers(-15, 15))),
        )
        cv2.putText(
            filled,
            words,
            place,
            cv2.FONT_HERSHEY_SCRIPT_SIMPLEX,
            1.8,
            (20, 30, 130),
            3,
            cv2.LINE_AA,
        )
    if creased:
        y, x = np.float32(np.mgrid[:height, :width])
        fold = np.abs(y / height - rng.uniform(0.3, 0.7)), np.abs(x / width - 0.5)
        lift = np.float32(rng.uniform(-24, 24, 2))
        moves = [
            amount * (distance - distance.mean())
            for amount, distance in zip(lift, fold, strict=True)
        ]
        filled = cv2.remap(
            filled,
            x + moves[0],
            y + moves[1] + moves[0] / 2,
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )
        filled = np.uint8(filled * (1 - 0.3 * np.exp(-np.minimum(*fold) * 300))[..., None])

    size = (1500, 2000) if quarter_turns % 2 == 0 else (2000, 1500)
    spots = (
        (corners_of(2, 2) - 0.5) * rng.uniform(0.6, 0.85) + 0.5 + rng.uniform(-0.07, 0.07, (4, 2))
    )
    from_filled = cv2.getPerspectiveTransform(
        corners_of(width, height), np.float32(np.roll(spots, quarter_turns, 0) * size)
    )
    desk = cv2.resize(texture(rng, size[0] // 4, size[1] // 4), size)
    photo = cv2.warpPerspective(
        cv2.GaussianBlur(filled, None, 0.8),
        from_filled,
        size,
        desk,
        borderMode=cv2.BORDER_TRANSPARENT,
    )
    photo = badly_lit(rng, cv2.GaussianBlur(photo, None, rng.uniform(0.5, 1.5)))
    return photo, from_filled @ np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])
