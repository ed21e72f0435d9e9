"""Put layers into a model that was written without them."""

import difflib
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from torch import Tensor, nn
from torch.fx._symbolic_trace import is_fx_symbolic_tracing

from ptl_cli.errors import InputError, PtlError, require_choice
from ptl_cli.layers.adaptive import AdaptivePerspectiveLayer
from ptl_cli.layers.perspective import PerspectiveLayer
from ptl_cli.layers.places import INPUT, Place, find_places, holds_images, map_images
from ptl_cli.layers.rivals import EquivariantTransformer, OneViewLayer, SpatialTransformer

Layer = PerspectiveLayer | OneViewLayer
_KINDS: dict[str, Callable[..., Layer]] = {
    "pt": PerspectiveLayer,
    "adaptive": AdaptivePerspectiveLayer,
    "stn": SpatialTransformer,
    "etn": EquivariantTransformer,
}
_RUN_THEIR_CHILDREN = (nn.Sequential, nn.ModuleList, nn.ModuleDict)
# The methods by which images enter a model, in torch, timm and their kin.
_ENTRANCES = (
    "forward",
    "forward_features",
    "forward_intermediates",
    "get_intermediate_layers",
    "extract_features",
)
_MOST_NAMED = 60
Model = TypeVar("Model", bound=nn.Module)


def insert_layer(
    model: Model,
    at: str | Sequence[str] = INPUT,
    example: Any = None,
    layer: str = "pt",
    **options: Any,
) -> Model:
    """Add a layer after the input or after named modules, in place, and return `model`.

    The model's `state_dict` keeps its keys. Make the optimiser afterwards, to train the layers.

    Args:
        at: "input", or names from `model.named_modules()` whose output is (N, C, H, W).
        example: an input for the model, for one pass that finds the channels. It may be a batch,
            or a list or dict that holds images. By default it is a blank 224 px image.
        layer: "pt", "adaptive", "stn" or "etn".
        options: for each layer, such as `views`.

    Example:
        >>> insert_layer(timm.create_model("resnet18"), at=["input", "layer1"], views=8)
    """
    require_choice("layer", layer, _KINDS)
    found = _places_by_guess(model) if example is None else find_places(model, example)
    images = {name: place for name, place in found.items() if place.is_image}
    insert_at(model, images, at, layer, **options)
    return model


def insert_at(
    model: nn.Module,
    found: Mapping[str, Place],
    at: str | Sequence[str],
    layer: str,
    **options: Any,
) -> None:
    """Add layers as `insert_layer` does, at places that have been found already."""
    places = [at] if isinstance(at, str) else list(dict.fromkeys(at))
    for place in places:
        if place not in found:
            raise InputError(_no_such_place(place, list(found)))
        if hasattr(_host(model), layer_name(place)):
            raise InputError(f"the model already has a layer at {place}")
    for place in places:
        like = found[place].like
        new = _KINDS[layer](like.shape[1], **options).to(like.device, like.dtype)
        attach(model, place, new.train(model.training), layer_name(place))


def attach(model: nn.Module, place: str, module: nn.Module, name: str) -> None:
    """Make `module` run at a place, without renaming any of the model's own modules.

    Of several modules at the input, the one that was attached last runs first.
    """
    _host(model).add_module(name, module)
    module.add_module("fx_guard", _FxGuard().train(module.training))
    if place != INPUT:
        model.get_submodule(place).register_forward_hook(_After(module))
        return
    first = _first_step(model)
    for entrance in _ENTRANCES:
        if method := getattr(first, entrance, None):
            wrapper = partial(_enter, _Before(module), method)
            wrapper.__wrapped__ = method  # type: ignore[attr-defined]  # keeps its signature
            setattr(first, entrance, wrapper)


def layer_name(place: str) -> str:
    return "pt_" + place.replace(".", "_")


def layer_at(model: nn.Module, place: str) -> Layer:
    return getattr(_host(model), layer_name(place))


# These two are objects, not closures, so that a copied or pickled model calls its own layers.
@dataclass(eq=False)
class _Before:
    """Passes the images among a call's arguments through a module. It can serve as a pre-hook."""

    module: nn.Module

    def __call__(self, _: object, inputs: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if inputs:
            return (map_images(self.module, inputs[0]), *inputs[1:]), named
        name = next(name for name, value in named.items() if holds_images(value))
        return inputs, named | {name: map_images(self.module, named[name])}


@dataclass(eq=False)
class _After:
    module: nn.Module

    def __call__(self, _: nn.Module, __: tuple[Any, ...], output: Tensor) -> Tensor:
        return self.module(output)


_this_thread = threading.local()


def _enter(before: _Before, method: Callable[..., Any], /, *inputs: Any, **named: Any) -> Any:
    """Call one of a model's entrances, with its images passed through the layer exactly once.

    One entrance often calls another, as timm's `forward` calls `forward_features`.
    """
    applied = getattr(_this_thread, "applied", ())
    if any(module is before.module for module in applied):
        return method(*inputs, **named)
    inputs, named = before(None, inputs, named)
    _this_thread.applied = (*applied, before.module)
    try:
        return method(*inputs, **named)
    finally:
        _this_thread.applied = applied


class _FxGuard(nn.Module):
    """Makes `torch.fx` raise, where it would otherwise trace the model without its layers.

    The tracer runs the `forward` of the model's class and none of the hooks on torch's own modules.
    The one call that reaches an inserted layer is its listing of all modules, before it starts.
    """

    def named_modules(self, *args: Any, **kwargs: Any) -> Any:
        if is_fx_symbolic_tracing():
            raise PtlError(
                "torch.fx would leave out the inserted layers; "
                "trace the model first, and insert them into the traced model"
            )
        return super().named_modules(*args, **kwargs)


def _host(model: nn.Module) -> nn.Module:
    """Return the model itself, unless it would run a new child as one more of its steps."""
    return next(module for module in model.modules() if not isinstance(module, _RUN_THEIR_CHILDREN))


def _first_step(model: nn.Module) -> nn.Module:
    """Return the module that takes the input: in a plain `Sequential`, that is its first step.

    A slice of the `Sequential` is a new module, which keeps a layer only if the step has it.
    """
    if type(model) is not nn.Sequential:
        return model
    uses = sum(one is model[0] for _, one in model.named_modules(remove_duplicate=False))
    return _first_step(model[0]) if uses == 1 else model


def _places_by_guess(model: nn.Module) -> dict[str, Place]:
    try:
        first = next(module for module in model.modules() if isinstance(module, nn.Conv2d))
        return find_places(model, first.weight.new_zeros(1, first.in_channels, 224, 224))
    except Exception as error:  # a model's own code may raise anything on a wrong input
        raise InputError("give an `example` input; the model takes no 224 px batch") from error


def _no_such_place(place: str, places: list[str]) -> str:
    depth = max(
        depth for depth in range(9) if depth == 0 or len(_down_to(places, depth)) <= _MOST_NAMED
    )
    named = dict.fromkeys([*_down_to(places, depth), *difflib.get_close_matches(place, places)])
    more = f", and {len(places) - len(named)} inside those" if len(named) < len(places) else ""
    return f"no layer can follow {place!r}; choose from {', '.join(named)}{more}"


def _down_to(places: list[str], depth: int) -> list[str]:
    return [place for place in places if place.count(".") <= depth]
