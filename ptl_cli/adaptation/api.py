"""`adapt`: a layer that undoes camera angles in front of a model that stays as it is."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from ptl_cli.adaptation.camera import fit_camera
from ptl_cli.adaptation.examples import ExampleMaker
from ptl_cli.adaptation.pictures import Images, gather
from ptl_cli.adaptation.training import train_locator
from ptl_cli.errors import InputError
from ptl_cli.geometry.poses import CameraTurns, Degrees, camera_ranges
from ptl_cli.layers.adaptive import AdaptivePerspectiveLayer
from ptl_cli.layers.locator import LocatorSpec, PoseLocator
from ptl_cli.layers.perspective import PerspectiveLayer, require_positive
from ptl_cli.networks.training import seeded
from ptl_cli.progress import OnProgress, ignore_progress

DEFAULT_STEPS = 2500
_LOOKS = 2
_ONE_VIEW: dict[str, Any] = {"views": 1, "mix": False, "padding": "border"}
_LAYERS = {"pt": PerspectiveLayer, "adaptive": AdaptivePerspectiveLayer}


def adapt(
    upright_images: Images,
    *,
    tilt: Degrees = (-50, 50),
    pan: Degrees = (-50, 50),
    roll: Degrees = (-30, 30),
    fov: Degrees = (30, 80),
    camera: Images | None = None,
    steps: int = DEFAULT_STEPS,
    locator: LocatorSpec | None = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    on_progress: OnProgress = ignore_progress,
) -> PerspectiveLayer:
    """Learn a layer that turns angled images upright, to go in front of any network.

    The images are shown at random camera angles, and a small network learns to predict those.
    It therefore needs neither labels nor the model.

    Example:
        layer = adapt("photos/", tilt=(-50, 50), pan=(-50, 50), roll=(-30, 30))
        robust = torch.nn.Sequential(layer, model)

    Args:
        upright_images: pictures as the model likes them, a few hundred or more. They may be a
            folder, a batch as a tensor or an array, or a list, data set or data loader of tensors,
            arrays, PIL images or paths. Sizes may differ, and any range or normalisation will do.
        tilt, pan, roll: the lowest and highest angle to undo, in degrees, as in `RandomHomography`.
        fov: the range of the lenses' fields of view, in degrees.
        camera: a few dozen pictures from one camera that is mounted askew, in any of those forms.
            The result is then a `PerspectiveLayer` that undoes this camera's pose and no other.
        steps: how long to train. The default takes three or four minutes of one core.
        locator: the shape of the network. By default it suits the size of the images.
        seed: for the new weights and the poses. torch's own random state is left alone.
        device: where to train. The result is on the CPU.
        on_progress: called after each step with (done, total, detail).

    Returns:
        A frozen layer in evaluation mode, which maps (N, C, H, W) to the same shape at any size and
        normalisation. Its `homographies(images)` gives the (N, 3, 3) matrices that it applies,
        from output to input, with both frames spanning -1..1.
    """
    require_positive(steps=steps)
    turns = CameraTurns(camera_ranges(tilt=tilt, pan=pan, roll=roll, fov=fov) or ())
    askew = None if camera is None else gather(camera, "camera")
    pictures, device = gather(upright_images, "upright_images"), torch.device(device)
    channels, spec = pictures.channels, locator or LocatorSpec.for_images(pictures.side)
    if askew and askew.channels != channels:
        raise InputError(f"camera has {askew.channels} channels, but upright_images has {channels}")

    with seeded(seed), torch.inference_mode(False), torch.enable_grad():
        layer: PerspectiveLayer = AdaptivePerspectiveLayer(
            channels, steps=_LOOKS, locator=spec, **_ONE_VIEW
        )
        network, side = layer.locator.to(device), min(pictures.side, spec.source_side)
        assert isinstance(network, PoseLocator)
        maker = ExampleMaker(pictures, turns, side, np.random.default_rng(seed), device)
        train_locator(network, maker, _LOOKS, steps, on_progress)
        if askew:
            layer = PerspectiveLayer(channels, **_ONE_VIEW)
            layer.theta = fit_camera(network, askew.batch(slice(None), device)).view(1, 9)[:, :8]
    return layer.cpu().eval().requires_grad_(False)


def describe_layer(layer: PerspectiveLayer) -> dict[str, Any]:
    """A layer from `adapt` as plain values for JSON. Its weights are in its `state_dict`."""
    names = ("in_channels", "views", "interpolation", "padding")
    settings = {name: getattr(layer, name) for name in names} | {"mix": layer.mix is not None}
    if not isinstance(layer, AdaptivePerspectiveLayer):
        return {"kind": "pt", **settings}
    spec = asdict(layer.locator.spec) if isinstance(layer.locator, PoseLocator) else None
    return {"kind": "adaptive", **settings, "steps": layer.steps, "locator": spec}


def rebuild_layer(description: Mapping[str, Any]) -> PerspectiveLayer:
    """The frozen layer that `describe_layer` described, ready for `load_state_dict`."""
    arguments = dict(description)
    with seeded(0):
        return _LAYERS[arguments.pop("kind")](**arguments).eval().requires_grad_(False)
