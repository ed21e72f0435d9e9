"""The small network that says where the page is. benchmarks/train_outline.py rebuilds it."""

import threading
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

WEIGHTS = Path(__file__).with_name("outline.onnx")
SIDE, CELLS = 256, 64  # of its square input and output; any other shape is squeezed to fit
_own = threading.local()  # a network keeps its working memory, so each thread needs one


class Belief(NamedTuple):
    """(CELLS, CELLS) probabilities."""

    inside: np.ndarray  # that a cell is on the page, even where something covers it
    outline: np.ndarray  # that it is on the page's edge


def believe(rgb: np.ndarray) -> Belief:
    """The mean of two runs, one of them on the picture turned over."""
    square = cv2.resize(rgb, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    planes = standardised(square).transpose(2, 0, 1)
    return Belief(*(_run(planes) + _turned_over(_run(_turned_over(planes)))) / 2)


def standardised(rgb: np.ndarray) -> np.ndarray:
    """Without the light's colour and strength."""
    means, deviations = cv2.meanStdDev(rgb)
    gain = np.eye(3) / (deviations.mean() + 8)
    return cv2.transform(rgb.astype(np.float32), np.hstack([gain, -gain @ means]))


def _turned_over(planes: np.ndarray) -> np.ndarray:
    return planes[:, ::-1, ::-1].swapaxes(1, 2)


def _run(planes: np.ndarray) -> np.ndarray:
    if not hasattr(_own, "network"):
        _own.network = cv2.dnn.readNetFromONNX(np.fromfile(WEIGHTS, np.uint8))
    _own.network.setInput(np.ascontiguousarray(planes[None]))
    return (1 + np.tanh(_own.network.forward()[0] / 2)) / 2
