"""`viewpoint_sweep`: the sweeps of `ptl eval`, for any Python callable."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from ptl_cli.distortion.settings import Distortion
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.poses import DEFAULT_FOV, Degrees
from ptl_cli.images.colours import as_pixel, parse_fill
from ptl_cli.images.picture import to_depth
from ptl_cli.images.warp import warp_planes
from ptl_cli.parallel import slices
from ptl_cli.workflows.inference import sweeps
from ptl_cli.workflows.inference.models import Model, as_picture
from ptl_cli.workflows.inference.sweeps import Point

_WARPED_TYPES = (np.uint8, np.uint16, np.float32)


def viewpoint_sweep(
    model: Callable[[Any], Any] | Model,
    images: Any,
    labels: ArrayLike,
    *,
    tilt: Iterable[float] | None = None,
    pan: Iterable[float] | None = None,
    roll: Iterable[float] | None = None,
    strength: Iterable[float] | None = None,
    fov: Degrees = DEFAULT_FOV,
    fill: str = "reflect",
    batch_size: int = 64,
    seed: int = 0,
) -> list[dict[str, float]]:
    """Measure a classifier's accuracy as the camera turns away from each image.

    Each angle that is given is swept by itself, with the others at zero. If none is given, tilt,
    pan and roll each go from 0 to 60 degrees.

    Args:
        model: a function from a batch of images to (N, classes) scores or to N labels; or what
            `load_model` returns. A torch module runs in eval mode and without gradients.
        images: an (N, C, H, W) tensor, an (N, H, W[, C]) or (N, C, H, W) array, or a list of
            tensors, arrays, PIL images or file names. The model gets batches of the same form,
            type and range, except that files become RGB or grey arrays of bytes.
        labels: each image's class. For a model that returns scores, that is the output's number.
        tilt, pan, roll: the angles to try, in degrees, as in `RandomHomography`.
        strength: strengths of random corner moves to try.
        fov: the camera's field of view, in degrees.
        fill: what shows outside the picture: "reflect", "edge", "crop", or a colour.
        batch_size: how many images the model gets at a time.
        seed: for the corner moves, and for a range of `fov`.

    Returns:
        A dict for each angle, such as `{"tilt": 30, "accuracy": 0.91, "standard_error": 0.01}`.

    Example:
        >>> rows = viewpoint_sweep(network, images, labels, tilt=range(0, 61, 10))
    """
    given = {"tilt": tilt, "pan": pan, "roll": roll, "strength": strength}
    if all(values is None for values in given.values()):
        given = dict.fromkeys(sweeps.ANGLES, sweeps.swept_angles(None))
    points = [Point(name, one) for name, values in given.items() for one in _numbers(values)]
    distortions = {one: one.distortion({"fov": fov}, parse_fill(fill), seed) for one in points}
    truth = _as_numpy(labels)
    if not hasattr(images, "__len__") or isinstance(images, str) or not len(images):
        raise InputError("images must be a batch or a list, with at least one image")
    if truth.shape != (len(images),):
        raise InputError(f"labels must be one class for each of {len(images)} images")
    poses = {point: one.poses(len(images), "test") for point, one in distortions.items() if one}

    are_right = {point: np.zeros(len(images), bool) for point in points}
    with _ready_to_classify(model) as classify:
        for part in slices(len(images), batch_size):
            batch, upright = _decoded(images[part]), None
            for point, distortion in distortions.items():
                if distortion:
                    said = classify(_warped_batch(batch, distortion, poses[point][part]))
                else:  # all sweeps share this point. The model may normalise its input in place
                    said = upright = classify(_copied(batch)) if upright is None else upright
                are_right[point][part] = _are_right(said, truth[part])
    return sweeps.sweep_entries(are_right)


def _numbers(values: Any) -> list[float]:
    return (
        [] if values is None else np.ravel(list(values) if np.iterable(values) else values).tolist()
    )


@contextmanager
def _ready_to_classify(model: Any) -> Iterator[Callable[[Any], Any]]:
    """Yield the function to call. A torch module is in eval mode only for as long as it is used."""
    torch = sys.modules.get("torch")
    if isinstance(model, Model):
        yield lambda batch: model.predict([_channels_last(one)[0] for one in batch])
    elif torch and isinstance(model, torch.nn.Module):
        modes = {module: module.training for module in model.modules()}
        try:
            with torch.no_grad():
                yield model.eval()
        finally:
            for module, was_training in modes.items():
                module.training = was_training
    else:
        yield model


def _decoded(batch: Any) -> Any:
    if _is_tensor(batch) or (isinstance(batch, np.ndarray) and batch.dtype.kind not in "OU"):
        if batch.ndim not in (3, 4):
            raise InputError(f"images must have 3 or 4 axes, got the shape {tuple(batch.shape)}")
        return batch.detach() if _is_tensor(batch) else batch
    return [
        to_depth(as_picture(one).shown(), np.uint8) if isinstance(one, str | PathLike) else one
        for one in batch
    ]


def _copied(batch: Any) -> Any:
    """Copy a batch. `deepcopy` would copy all the storage that a slice of a tensor refers to."""
    if isinstance(batch, list):
        return list(map(_copied, batch))
    return batch.clone() if _is_tensor(batch) else batch.copy()


def _warped_batch(batch: Any, distortion: Distortion, poses: np.ndarray) -> Any:
    warped = [_warped(image, distortion, pose) for image, pose in zip(batch, poses, strict=True)]
    if isinstance(batch, list):
        return warped
    return sys.modules["torch"].stack(warped) if _is_tensor(batch) else np.stack(warped)


def _warped(image: Any, distortion: Distortion, pose: np.ndarray) -> Any:
    """Warp one image of any form, and return it in that form."""
    pixels, restore = _channels_last(image)
    source = pixels if pixels.dtype in _WARPED_TYPES else pixels.astype(np.float32)
    size = Size.of(source)
    if not isinstance(distortion.fill, str) and source.min() < 0:
        raise InputError(
            "a colour has no known value in images that are already normalised; give images with "
            "black at 0 and normalise inside the model, or fill by reflect, edge or crop"
        )
    matrices = distortion.matrices(pose[None], size)
    # Each channel is warped by itself, since a fourth one need not be alpha.
    planes = np.ascontiguousarray(source.transpose(2, 0, 1))[None, ..., None]
    fill: Any = as_pixel(distortion.fill, source if source.shape[2] == 3 else source[..., :1])
    fill = fill if isinstance(fill, str) else np.reshape(fill, (-1, 1))
    warped = warp_planes(planes, matrices, size, fill)[0, ..., 0].transpose(1, 2, 0)
    return restore(warped.astype(pixels.dtype))


def _channels_last(image: Any) -> tuple[np.ndarray, Callable[[np.ndarray], Any]]:
    """Return an image as an (H, W, C) array, and a function that gives such an array its form."""
    if isinstance(image, Image.Image):
        opened = image if image.mode in ("L", "RGB", "RGBA", "F") else image.convert("RGB")
        pixels = np.asarray(opened)
        return np.atleast_3d(pixels), lambda new: Image.fromarray(new.reshape(pixels.shape))
    given = _as_numpy(image)
    if given.ndim not in (2, 3):
        raise InputError(f"each image must have 2 or 3 axes, got the shape {given.shape}")
    is_channels_first = given.ndim == 3 and len(given) < given.shape[2] + _is_tensor(image)

    def restore(new: np.ndarray) -> Any:
        new = np.ascontiguousarray(new.transpose(2, 0, 1) if is_channels_first else new)
        new = new.reshape(given.shape)
        return image.new_tensor(new) if _is_tensor(image) else new

    return given.transpose(1, 2, 0) if is_channels_first else np.atleast_3d(given), restore


def _are_right(output: Any, truth: np.ndarray) -> np.ndarray:
    output = getattr(output, "logits", output)  # as the transformers library returns them
    if isinstance(output, list | tuple) and len(output) == 1 and np.ndim(output[0]) == 2:
        (output,) = output  # as onnxruntime does
    said = _as_numpy(output)
    if said.ndim == 2 and len(said) == len(truth) and said.shape[1] > 1:
        if truth.dtype.kind not in "iuf" or not 0 <= truth.min() <= truth.max() < said.shape[1]:
            raise InputError(f"labels must be output numbers from 0 to {said.shape[1] - 1}")
        return said.argmax(axis=1) == truth
    if said.shape != truth.shape or (said.dtype.kind == "f" and (said % 1).any()):
        raise InputError(
            f"the model must return (N, classes) scores or N labels, but gave {said.dtype} values "
            f"of the shape {said.shape} for {len(truth)} images"
        )
    if (said.dtype.kind in "UO") != (truth.dtype.kind in "UO"):
        raise InputError(f"the model gives labels such as {said[0]}, unlike the given {truth[0]}")
    return said == truth


def _is_tensor(value: Any) -> bool:
    """Tell a torch tensor without importing torch, which a caller may not be using."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _as_numpy(value: Any) -> np.ndarray:
    if _is_tensor(value):  # NumPy has no bfloat16
        return (value.float() if value.is_floating_point() else value).numpy(force=True)
    return np.asarray(value)
