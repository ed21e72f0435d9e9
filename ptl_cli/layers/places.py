"""Find the places in a model where a layer can go, by watching one forward pass."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ptl_cli.errors import InputError

INPUT = "input"
_IMAGE_KEYS = ("image", "images", "img", "imgs", "pixel_values")
# The torch functions with one of these in their name treat their last two axes as a picture's.
_SPATIAL_FUNCTIONS = ("conv2d", "conv_transpose2d", "pool2d", "interpolate", "pixel_", "batch_norm")


class Place(NamedTuple):
    """A point in a model through which one four-dimensional tensor passes."""

    like: Tensor  # an empty batch with that tensor's shape, type and device
    is_image: bool  # false for a tensor such as attention's (N, heads, tokens, features)


@torch.no_grad()
def find_places(model: nn.Module, example: Any) -> dict[str, Place]:
    """Return the input and each module that runs once and gives four axes, in the order they run.

    The model is left exactly as it was.
    """
    images = _first_images(example)
    outputs: dict[str, list[Tensor | None]] = defaultdict(list)
    with _state_restored(model), _SpatialSizes() as spatial:
        hooks = [
            module.register_forward_hook(
                lambda _, __, output, name=name: outputs[name].append(_empty_like_maps(output))
            )
            for name, module in model.named_modules()
            if name and not any(part.startswith("pt_") for part in name.split("."))
        ]
        try:
            model.eval()(example)
        finally:
            for hook in hooks:
                hook.remove()
    sizes = spatial.sizes | {images.shape[2:]}
    return {INPUT: Place(images[:0], True)} | {
        name: Place(maps, maps.shape[2:] in sizes)
        for name, (maps, *later) in outputs.items()
        if maps is not None and not later and not _is_channels_last(maps, images)
    }


def map_images(function: Callable[[Tensor], Tensor], given: Any) -> Any:
    """Apply a function of (N, C, H, W) batches to the images in a model's input.

    The input may be a batch, a list of (C, H, W) images as torchvision's detectors take it, or a
    dict or tuple that holds images among other things. All else is passed on unchanged.
    """
    if isinstance(given, Tensor):
        return function(given[None])[0] if given.dim() == 3 else function(given)
    if not holds_images(given):
        raise InputError(f"the model's input, a {type(given).__name__}, holds no float images")
    if isinstance(given, Mapping):
        key = _image_key(given)
        return {**given, key: map_images(function, given[key])}
    if isinstance(given, list):
        return [map_images(function, one) if holds_images(one) else one for one in given]
    first = next(number for number, one in enumerate(given) if holds_images(one))
    mapped = [*given[:first], map_images(function, given[first]), *given[first + 1 :]]
    return getattr(given, "_make", tuple)(mapped)


def holds_images(given: Any) -> bool:
    if isinstance(given, Tensor):
        return given.dim() in (3, 4) and given.is_floating_point()
    parts = given.values() if isinstance(given, Mapping) else given
    return isinstance(given, Mapping | list | tuple) and any(holds_images(one) for one in parts)


def _image_key(given: Mapping[Any, Any]) -> Any:
    keys = [key for key, value in given.items() if holds_images(value)]
    chosen = [key for key in keys if key in _IMAGE_KEYS] or keys
    if len(chosen) > 1:
        raise InputError(
            f"both {chosen[0]!r} and {chosen[1]!r} may hold the model's images; "
            "name the right one 'image', or insert the layer after a module"
        )
    return chosen[0]


def _first_images(example: Any) -> Tensor:
    found: list[Tensor] = []

    def record(images: Tensor) -> Tensor:
        found.append(images)
        return images

    map_images(record, example)
    if found[0].dim() != 4:
        raise InputError(f"the example must hold (N, C, H, W) images, got {tuple(found[0].shape)}")
    return found[0]


@contextmanager
def _state_restored(model: nn.Module) -> Iterator[None]:
    """Undo what a forward pass changes in the modules: their modes, and anything that they cache.

    Some of timm's attention blocks cache a copy of their weights on their first pass in eval mode.
    Left in place, that copy would be used instead of any weights that are loaded later.
    """
    saved = [(module, dict(vars(module))) for module in model.modules() if not _is_lazy(module)]
    containers = [
        (value, dict(value))
        for _, attributes in saved
        for value in attributes.values()
        if isinstance(value, dict)
    ]
    modes = {module: module.training for module in model.modules()}
    try:
        yield
    finally:
        for current, before in [*containers, *((vars(one), before) for one, before in saved)]:
            if _identities(current) != _identities(before):  # some, such as configs, are read-only
                current.clear()
                current.update(before)
        for module, was_training in modes.items():
            module.training = was_training


def _identities(container: Mapping[Any, Any]) -> dict[Any, int]:
    return {key: id(value) for key, value in container.items()}


def _is_lazy(module: nn.Module) -> bool:
    """Whether it makes its parameters on its first pass, which is a change that has to stay."""
    return any(map(nn.parameter.is_lazy, [*module.parameters(False), *module.buffers(False)]))


class _SpatialSizes(TorchFunctionMode):
    """Records the (height, width) of all that convolutions, pools and the like take and give."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes: set[torch.Size] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if any(part in getattr(func, "__name__", "") for part in _SPATIAL_FUNCTIONS):
            self.sizes.update(one.shape[2:] for one in (*args[:1], result) if _is_maps(one))
        return result


def _is_maps(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dim() == 4 and value.is_floating_point()


def _empty_like_maps(output: Any) -> Tensor | None:
    return output.new_empty((0, *output.shape[1:])) if _is_maps(output) else None


def _is_channels_last(maps: Tensor, images: Tensor) -> bool:
    """Whether the image's proportions are in the middle two axes, as inside Swin and ConvNeXt."""
    aspect = images.shape[-2] / images.shape[-1]
    middle, last = (
        abs(math.log(maps.shape[axis] / maps.shape[axis + 1] / aspect)) for axis in (1, 2)
    )
    return middle < 0.1 and last > 0.25
