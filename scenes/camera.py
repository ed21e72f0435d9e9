"""A pinhole camera over a plane, and what light and lenses do to its picture."""

import cv2
import numpy as np

from scenes import paint
from scenes.paint import SQUARE, clouds, log_uniform, pick, shaded, through


def random_view(rng, size, sides, filling, focal=None):
    """From the plane to pixels. A rectangle of `sides` spans `filling` of the room that it has."""
    focal = (focal or log_uniform(rng, 0.5, 1.3)) * np.hypot(*size)
    axis = pick(rng, [rng.normal(0, 0.3), rng.uniform(0, 7)])
    tilt = min(abs(rng.normal(0, 0.42)), 0.95) * np.array([-np.cos(axis), np.sin(axis), 0])
    roll = pick(rng, [rng.normal(0, 0.03), rng.normal(0, 0.2), rng.uniform(-0.8, 0.8)], [2, 3, 1])
    turn = cv2.Rodrigues(tilt)[0] @ cv2.Rodrigues(np.array([0, 0, roll]))[0]
    centre = (np.array(size) - 1) / 2
    camera = np.array([[focal, 0, centre[0]], [0, focal, centre[1]], [0, 0, 1]])
    place, wanted = np.array([0, 0, 3.0]), rng.uniform(-0.5, 0.5, 2) * rng.uniform(0.3, 1)
    for _ in range(8):
        view = camera @ np.column_stack([turn[:, :2], place])
        corners = through(view, SQUARE * sides)
        span, middle = np.ptp(corners, axis=0), (corners.min(axis=0) + corners.max(axis=0)) / 2
        place[:2] += (centre + wanted * np.abs(size - span) - middle) * place[2] / focal * 0.8
        place[2] = max(place[2] * ((span / size).max() / filling) ** 0.7, 0.6)
    return view


def exposed(rng, scene, blur=1.0):
    """Under uneven, coloured light with shadows and glare, then blurred and noisy."""
    size = scene.shape[1::-1]
    light = 1 + clouds(rng, (96, 96), 2) * rng.uniform(0, 0.14)
    y, x = np.float32(np.mgrid[-1:1:96j, -1:1:96j])
    light *= 1 - (x * x + y * y) * pick(rng, [0, 0.08, 0.3]) * rng.random()
    if rng.random() < 0.4:
        shadow = np.zeros((96, 96), np.uint8)
        outline = paint.ellipse(rng.uniform(-10, 106, 2), rng.uniform(10, 80, 2), rng.uniform(0, 3))
        paint.polygon(shadow, outline[:: pick(rng, [1, 7])], 255)
        shadow = cv2.GaussianBlur(np.float32(shadow) / 255, None, log_uniform(rng, 0.6, 7))
        light *= 1 - shadow * rng.uniform(0.1, 0.6)
    photo = shaded(scene, cv2.resize(light * np.float32(rng.uniform(0.7, 1.1)), size))
    if rng.random() < 0.2:
        across, down = rng.uniform(-1, 1, 2)
        spot = np.exp(-((x - across) ** 2 + (y - down) ** 2) * log_uniform(rng, 3, 60))
        photo = cv2.add(
            photo, cv2.merge([cv2.resize(np.uint8(spot * rng.uniform(30, 170)), size)] * 3)
        )

    haze = rng.uniform(0, pick(rng, [0.03, 0.35]))
    cast = np.diag(rng.normal(1, pick(rng, [0.02, 0.09]), 3)) * (1 - haze)
    photo = cv2.transform(photo, np.column_stack([cast, np.full(3, haze * 130)]))
    softness = blur * max(size) / 400
    if rng.random() < 0.2:
        streak = np.zeros((9, 9), np.uint8)
        paint.stroke(streak, 4 + np.outer([-1, 1], rng.uniform(-2, 2, 2)), 255, 1)
        photo = cv2.filter2D(photo, -1, np.float32(streak) / streak.sum())
    photo = cv2.GaussianBlur(photo, None, max(log_uniform(rng, 0.2, 1.1) * softness, 0.4))
    grain = rng.standard_normal(photo.shape[:2], np.float32) * log_uniform(rng, 0.5, 5)
    return cv2.add(photo, cv2.merge([grain] * 3), dtype=cv2.CV_8U)
