"""timm's models, taking grey or colour images with white at 1."""

import difflib
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from ptl_cli.errors import InputError, PtlError
from ptl_cli.geometry.homography import Size
from ptl_cli.layers.insertion import attach
from ptl_cli.layers.places import INPUT
from ptl_cli.networks.specs import OWN_MODELS, ModelSpec, Sides

_SMALLEST = 32  # most halve their input five times
_SMALLEST_PRETRAINED = 64  # their filters learned on larger things


class Normalise(nn.Module):
    """Grey becomes RGB by broadcasting, which is what pretrained filters expect of it."""

    mean: Tensor
    std: Tensor

    def __init__(self, model: ModelSpec) -> None:
        super().__init__()
        for name, values in (("mean", model.mean), ("std", model.std)):
            self.register_buffer(name, torch.tensor(values)[:, None, None], persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)


def describe_backbone(name: str, pretrained: bool, file: Path | None) -> tuple[ModelSpec, Sides]:
    config = timm_config(name)
    weights = str(file.resolve()) if file else None
    if pretrained and not file:
        if not config.has_weights:
            raise InputError(f"timm has no pretrained weights for {name}; give --weights FILE")
        weights = f"timm:{config.architecture}.{config.tag}"
    own = config.input_size[-1]
    smallest = (config.min_input_size or (0, 0, _SMALLEST))[-1]
    if config.fixed_input_size:
        sides = Sides(own, own, is_square=True)
    else:
        sides = Sides(max(smallest, _SMALLEST_PRETRAINED if weights else 0), own)
    return ModelSpec(name, mean=config.mean, std=config.std, weights=weights), sides


def nearest_usable_size(model: ModelSpec, size: Size) -> Size:
    """Return `size` if the backbone runs on it, and otherwise the nearest size on which it does.

    Models that merge feature maps of several scales, such as DLA and HRNet, need sides that halve
    evenly several times. Those with attention windows may need the size that they were made for.
    """
    rounded = [Size(*(max(round(side / step), 1) * step for side in size)) for step in (32, 64)]
    _, height, width = timm_config(model.name).input_size
    candidates = list(dict.fromkeys([size, *rounded, Size(width, height)]))
    if size == Size(width, height):
        return size
    with torch.random.fork_rng(devices=[]):
        backbone = timm.create_model(model.name).eval()
    return next((one for one in candidates if _runs_on(backbone, one)), size)


@torch.no_grad()
def _runs_on(backbone: nn.Module, size: Size) -> bool:
    try:
        backbone(torch.zeros(1, 3, size.height, size.width))
    except (RuntimeError, AssertionError):
        return False
    return True


def build_backbone(model: ModelSpec, classes: int) -> nn.Module:
    timm_config(model.name)  # timm would take other names for places to fetch from
    options: dict[str, Any] = {"img_size": model.image_side} if model.image_side else {}
    backbone = timm.create_model(
        model.name, num_classes=classes, in_chans=len(model.mean), **options
    )
    attach(backbone, INPUT, Normalise(model), "pt_normalise")
    return backbone


def load_pretrained(backbone: nn.Module, model: ModelSpec) -> None:
    """All but the classifier, which stays new."""
    state = read_weights(model)
    fresh = {id(tensor) for tensor in classifier_parameters(backbone)}
    own = backbone.state_dict(keep_vars=True)
    old = {
        key for key, tensor in own.items() if id(tensor) not in fresh and not key.startswith("pt_")
    }
    needed = sorted(key for key in old if own[key].dim())  # older files lack batch norm's counters
    if wrong := [key for key in needed if key not in state or state[key].shape != own[key].shape]:
        raise InputError(f"{model.weights} is not for {model.name}: it lacks a fitting {wrong[0]}")
    backbone.load_state_dict({key: state[key] for key in old & state.keys()}, strict=False)


def classifier_parameters(backbone: nn.Module) -> list[nn.Parameter]:
    names = backbone.pretrained_cfg["classifier"]  # type: ignore[index]
    heads = [names] if isinstance(names, str) else names
    return [one for name in heads for one in backbone.get_submodule(name).parameters()]


def timm_config(name: str, given_as: str | None = None) -> timm.models.PretrainedCfg:
    """Look a model up. `given_as` is how an error names it, if it did not come from `--model`."""
    if ":" not in name and timm.is_model(name):
        try:
            return timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
        except RuntimeError:  # an unknown tag
            pass
    others = timm.list_pretrained() if "." in name else timm.list_models()
    close = difflib.get_close_matches(name, others if given_as else [*OWN_MODELS, *others], 3, 0.5)
    hint = f"did you mean {' or '.join(close)}?" if close else "timm.list_models() has the names"
    raise InputError(f"{given_as or f'--model {name}'} is unknown; {hint}")


def read_weights(model: ModelSpec) -> dict[str, Tensor]:
    assert model.weights
    return _from_hub(model) if model.weights.startswith("timm:") else _from_file(model.weights)


def _from_hub(model: ModelSpec) -> dict[str, Tensor]:
    assert model.weights
    try:
        return timm.create_model(model.weights.removeprefix("timm:"), pretrained=True).state_dict()
    except Exception as error:  # the hub's client has many of its own
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:120]
        raise PtlError(
            f"cannot fetch the weights of {model.name} ({cause}); "
            "check the network, give --weights FILE, or choose another model"
        ) from error


def _from_file(path: str) -> dict[str, Tensor]:
    try:
        state = timm.models.load_state_dict(path, weights_only=True)
        state = state.get("model_state_dict", state)  # as torch's tutorials save a checkpoint
        return {key: value for key, value in state.items() if isinstance(value, Tensor)}
    except Exception as error:  # as do the readers of damaged files
        raise InputError(f"{path} is not a state_dict in .safetensors or torch's format") from error
