"""Putting layers into a model that was written without them."""

import difflib
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ptl_cli.errors import InputError, require_choice
from ptl_cli.layers.adaptive import AdaptivePerspectiveLayer
from ptl_cli.layers.perspective import PerspectiveLayer
from ptl_cli.layers.rivals import EquivariantTransformer, OneViewLayer, SpatialTransformer

Layer = PerspectiveLayer | OneViewLayer
INPUT = "input"
_KINDS: dict[str, Callable[..., Layer]] = {
    "pt": PerspectiveLayer,
    "adaptive": AdaptivePerspectiveLayer,
    "stn": SpatialTransformer,
    "etn": EquivariantTransformer,
}
_RUN_THEIR_CHILDREN = (nn.Sequential, nn.ModuleList, nn.ModuleDict)
_MOST_NAMED = 60
Model = TypeVar("Model", bound=nn.Module)


def insert_layer(
    model: Model,
    at: str | Sequence[str] = INPUT,
    example: Tensor | None = None,
    layer: str = "pt",
    **options: Any,
) -> Model:
    """Add a layer after the input or after named modules, in place. Returns `model`.

    The model's `state_dict` keeps its keys. Make the optimiser afterwards, to train the layers.

    Args:
        at: "input", or names from `model.named_modules()` whose output is (N, C, H, W).
        example: a batch, for one pass that finds the channels. By default, a blank 224 px image.
        layer: "pt", "adaptive", "stn" or "etn".
        options: for each layer, such as `views`.
    """
    places = [at] if isinstance(at, str) else list(dict.fromkeys(at))
    require_choice("layer", layer, _KINDS)
    found = _places_by_guess(model) if example is None else find_places(model, example)
    for place in places:
        if place not in found:
            raise InputError(_no_such_place(place, list(found)))
        if hasattr(_host(model), layer_name(place)):
            raise InputError(f"the model already has a layer at {place}")
    for place in places:
        like = found[place]
        new = _KINDS[layer](like.shape[1], **options).to(like.device, like.dtype)
        attach(model, place, new.train(model.training), layer_name(place))
    return model


def attach(model: nn.Module, place: str, module: nn.Module, name: str) -> None:
    """By a hook, so that no module is renamed. At the input, the latest runs first."""
    _host(model).add_module(name, module)
    if place == INPUT:
        model.register_forward_pre_hook(_Before(module), prepend=True, with_kwargs=True)
    else:
        model.get_submodule(place).register_forward_hook(_After(module))


def layer_name(place: str) -> str:
    return "pt_" + place.replace(".", "_")


def layer_at(model: nn.Module, place: str) -> Layer:
    return getattr(_host(model), layer_name(place))


@torch.no_grad()
def find_places(model: nn.Module, example: Tensor) -> dict[str, Tensor]:
    """An empty batch like the feature maps at each place. A module that runs twice is no place."""
    outputs: dict[str, list[Tensor | None]] = defaultdict(list, {INPUT: [_like(example)]})
    modes = {module: module.training for module in model.modules()}
    hooks = [
        module.register_forward_hook(
            lambda _, __, output, name=name: outputs[name].append(_like(output))
        )
        for name, module in model.named_modules()
        if name and not any(part.startswith("pt_") for part in name.split("."))
    ]
    try:
        model.eval()(example)
    finally:
        for hook in hooks:
            hook.remove()
        for module, was_training in modes.items():
            module.training = was_training
    once = {name: one for name, (one, *later) in outputs.items() if one is not None and not later}
    return {name: one for name, one in once.items() if not _is_channels_last(one, example)}


# Objects, not closures, so that a copied or pickled model calls its own layers.
@dataclass(eq=False)
class _Before:
    module: nn.Module

    def __call__(self, _: nn.Module, inputs: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if inputs:
            return (self.module(inputs[0]), *inputs[1:]), named
        name = next(name for name, value in named.items() if _like(value) is not None)
        return inputs, named | {name: self.module(named[name])}


@dataclass(eq=False)
class _After:
    module: nn.Module

    def __call__(self, _: nn.Module, __: tuple[Any, ...], output: Tensor) -> Tensor:
        return self.module(output)


def _host(model: nn.Module) -> nn.Module:
    """The model itself, unless it would run a new child as one more of its steps."""
    return next(module for module in model.modules() if not isinstance(module, _RUN_THEIR_CHILDREN))


def _like(output: Any) -> Tensor | None:
    is_maps = isinstance(output, Tensor) and output.dim() == 4 and output.is_floating_point()
    return output.new_empty((0, *output.shape[1:])) if is_maps else None


def _is_channels_last(maps: Tensor, example: Tensor) -> bool:
    """As inside Swin and ConvNeXt: the image's proportions are in the middle two axes."""
    middle, last = (
        abs(
            math.log(
                maps.shape[axis] / maps.shape[axis + 1] * example.shape[-1] / example.shape[-2]
            )
        )
        for axis in (1, 2)
    )
    return middle < 0.1 and last > 0.25


def _places_by_guess(model: nn.Module) -> dict[str, Tensor]:
    try:
        first = next(module for module in model.modules() if isinstance(module, nn.Conv2d))
        return find_places(model, first.weight.new_zeros(1, first.in_channels, 224, 224))
    except (StopIteration, RuntimeError, AssertionError) as error:
        raise InputError("give an `example` batch; the model takes no 224 px image") from error


def _no_such_place(place: str, places: list[str]) -> str:
    depth = max(
        depth for depth in range(9) if depth == 0 or len(_down_to(places, depth)) <= _MOST_NAMED
    )
    named = dict.fromkeys([*_down_to(places, depth), *difflib.get_close_matches(place, places)])
    more = f", and {len(places) - len(named)} inside those" if len(named) < len(places) else ""
    return f"no layer can follow {place!r}; choose from {', '.join(named)}{more}"


def _down_to(places: list[str], depth: int) -> list[str]:
    return [place for place in places if place.count(".") <= depth]
