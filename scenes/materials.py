"""Real pictures that scenes are made from. `model_training.materials` collects them.

Until `load` is called the lists are empty, and generated pictures stand in.
"""

from pathlib import Path

import cv2
import numpy as np

PHOTOS: list[np.ndarray] = []
TEXTURES: list[np.ndarray] = []  # each repeats without a seam
PANORAMAS: list[np.ndarray] = []  # equirectangular
CUTOUTS: list[np.ndarray] = []  # RGBA


def load(folder):
    lists = {"photos": PHOTOS, "textures": TEXTURES, "panoramas": PANORAMAS, "cutouts": CUTOUTS}
    for name, images in lists.items():
        order = cv2.COLOR_BGRA2RGBA if images is CUTOUTS else cv2.COLOR_BGR2RGB
        files = sorted((Path(folder) / name).glob("*.png"))
        images[:] = [cv2.cvtColor(cv2.imread(str(f), cv2.IMREAD_UNCHANGED), order) for f in files]
