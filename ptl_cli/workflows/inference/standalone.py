"""Prints each image's class and score: python THIS_SCRIPT IMAGE...

Written by `ptl export`. Needs: pip install onnxruntime opencv-python-headless pillow
"""

import io
import json
import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime
from PIL import Image, ImageCms, ImageOps

MODEL = Path(__file__).with_name("model.onnx")


def read(path: str, settings: dict[str, Any]) -> tuple[np.ndarray, bytes | None]:
    """Upright and opaque, as grey or RGB; and any colour profile."""
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode.startswith(("I", "F")) or settings["dtype"] != "uint8":  # Pillow cuts deep colour
        deep = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
        if deep is not None and deep.dtype != np.uint8:
            return at_true_depth(np.atleast_3d(deep)[..., ::-1], settings), None
    profile = image.info.get("icc_profile") if settings["dtype"] == "uint8" else None
    if image.mode == "CMYK" and profile:
        return np.array(in_srgb(image, profile)), None
    is_grey = image.mode in ("1", "L", "LA")
    if image.has_transparency_data:
        image = image.convert("RGBA")
        on = [
            Image.alpha_composite(Image.new("RGBA", image.size, tone), image)
            for tone in ("white", "black")
        ]
        image = on[1] if np.array(on[0]).min() > 229 else on[0]  # white would hide a white drawing
    return np.array(image.convert("L" if is_grey else "RGB")), None if is_grey else profile


def at_true_depth(pixels: np.ndarray, settings: dict[str, Any]) -> np.ndarray:
    """Tools save 8-bit values in 16-bit files."""
    if pixels.dtype != np.uint16:
        return np.nan_to_num(pixels.astype(np.float32), posinf=settings["white"], neginf=0)
    if 1 < settings["white"] <= 255 and pixels.max() <= 255:
        return pixels.astype(settings["dtype"])
    is_full = settings["dtype"] == "uint16" and 1 < settings["white"] <= min(255, pixels.max() / 16)
    return np.rint(pixels / 257).astype(np.uint8) if is_full else pixels


def in_srgb(image: Image.Image, profile: bytes) -> Any:
    return ImageCms.profileToProfile(
        image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
    )


def resized(pixels: np.ndarray, size: np.ndarray, how: str) -> np.ndarray:
    own = np.array(pixels.shape[1::-1])
    if how == "crop":
        kept = np.maximum(np.rint(size / (size / own).max()), 1).astype(int)
        (left, top), own = (own - kept) // 2, kept
        pixels = pixels[top : top + kept[1], left : left + kept[0]]
    if how == "pad":
        size = np.maximum(np.rint(own * (size / own).min()), 1).astype(int)
    method = cv2.INTER_AREA if (size < own).any() else cv2.INTER_LINEAR
    return cv2.resize(pixels, size.tolist(), interpolation=method)


def prepare(path: str, settings: dict[str, Any]) -> np.ndarray:
    """(C, H, W), with white at 1."""
    size, channels = np.array([settings["width"], settings["height"]]), settings["channels"]
    pixels, profile = read(path, settings)
    pixels = resized(pixels, size, settings["resize"])
    pixels = np.atleast_3d(in_srgb(Image.fromarray(pixels), profile) if profile else pixels)
    white = settings["white"]
    if pixels.dtype != settings["dtype"]:
        own = max(pixels.max(), 1) if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
        pixels = pixels * (white / own)
    if pixels.shape[2] > channels:
        pixels = pixels @ np.array([[0.299], [0.587], [0.114]])
    unit = (pixels if settings["dtype"] == "float32" else np.rint(pixels)) / white
    left, top = (size - unit.shape[1::-1]) // 2
    padded = np.zeros((size[1], size[0], channels), np.float32)
    padded[top : top + unit.shape[0], left : left + unit.shape[1]] = unit
    return padded.transpose(2, 0, 1)


if __name__ == "__main__":
    session = onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
    about = {
        key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()
    }
    declared = session.get_inputs()[0].shape[0]
    batch = declared if isinstance(declared, int) else 1
    for name in sys.argv[1:]:
        images = np.stack([prepare(name, about["preprocessing"])] * batch)
        scores = session.run(None, {"images": images})[0][0]
        print(name, about["classes"][scores.argmax()], f"{scores.max():.4f}", sep="\t")
