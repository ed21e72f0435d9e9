"""Running the ONNX models that ship beside this file, in OpenCV."""

import threading
from pathlib import Path

import cv2
import numpy as np

_own = threading.local()  # a network keeps its working memory, so each thread needs its own


def run_model(weights: Path, batch: np.ndarray) -> np.ndarray:
    """Return the model's one output for an (N, C, H, W) float32 batch."""
    networks = vars(_own)
    if weights.name not in networks:
        networks[weights.name] = cv2.dnn.readNetFromONNX(np.fromfile(weights, np.uint8))
    networks[weights.name].setInput(np.ascontiguousarray(batch))
    return networks[weights.name].forward().copy()


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)
