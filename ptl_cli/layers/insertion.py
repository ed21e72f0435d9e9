"""Putting layers into a model that was written without them."""

import difflib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ptl_cli.errors import InputError
from ptl_cli.layers.perspective import PerspectiveLayer

INPUT = "input"
_RUN_THEIR_CHILDREN = (nn.Sequential, nn.ModuleList, nn.ModuleDict)
_MOST_NAMED = 60
Model = TypeVar("Model", bound=nn.Module)


def insert_layer(
    model: Model, at: str | Sequence[str] = INPUT, example: Tensor | None = None, **options: Any
) -> Model:
    """Add a `PerspectiveLayer` after the input or after named modules, in place. Returns `model`.

    The model's `state_dict` keeps its keys. Make the optimiser afterwards, to train the layers.

    Args:
        at: "input", or names from `model.named_modules()` whose output is (N, C, H, W).
        example: a batch, for one pass that finds the channels. By default, a blank 224 px image.
        options: for each layer, such as `views`.
    """
    places = [at] if isinstance(at, str) else list(dict.fromkeys(at))
    found = find_places(model, _blank_image(model) if example is None else example)
    for place in places:
        if place not in found:
            raise InputError(_no_such_place(place, list(found)))
        if hasattr(_host(model), layer_name(place)):
            raise InputError(f"the model already has a layer at {place}")
    for place in places:
        like = found[place]
        layer = PerspectiveLayer(like.shape[1], **options).to(like.device, like.dtype)
        attach(model, place, layer.train(model.training), layer_name(place))
    return model


def attach(model: nn.Module, place: str, module: nn.Module, name: str) -> None:
    """By a hook, so that no module is renamed. At the input, the latest runs first."""
    _host(model).add_module(name, module)
    if place == INPUT:
        model.register_forward_pre_hook(_Before(module), prepend=True)
    else:
        model.get_submodule(place).register_forward_hook(_After(module))


def layer_name(place: str) -> str:
    return "pt_" + place.replace(".", "_")


def layer_at(model: nn.Module, place: str) -> nn.Module:
    return _host(model).get_submodule(layer_name(place))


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
    return {
        name: first for name, (first, *later) in outputs.items() if first is not None and not later
    }


# Objects, not closures, so that a copied or pickled model calls its own layers.
@dataclass(eq=False)
class _Before:
    module: nn.Module

    def __call__(self, _: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        return self.module(inputs[0]), *inputs[1:]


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


def _blank_image(model: nn.Module) -> Tensor:
    first = next((module for module in model.modules() if isinstance(module, nn.Conv2d)), None)
    if first is None:
        raise InputError("give an `example` batch, since the model has no convolution to go by")
    return first.weight.new_zeros(1, first.in_channels, 224, 224)


def _no_such_place(place: str, places: list[str]) -> str:
    depth = max(
        depth for depth in range(9) if depth == 0 or len(_down_to(places, depth)) <= _MOST_NAMED
    )
    named = dict.fromkeys([*_down_to(places, depth), *difflib.get_close_matches(place, places)])
    more = f", and {len(places) - len(named)} inside those" if len(named) < len(places) else ""
    return f"no layer can follow {place!r}; choose from {', '.join(named)}{more}"


def _down_to(places: list[str], depth: int) -> list[str]:
    return [place for place in places if place.count(".") <= depth]
