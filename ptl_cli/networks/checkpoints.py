"""A trained timm classifier with its own head, from the hub or from a user's checkpoint."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor, nn

from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.networks.backbones import describe_backbone, read_weights, timm_config
from ptl_cli.networks.specs import ModelSpec, Resize

_RESIZE_OF_CROP_MODE: dict[str, Resize] = {"center": "crop", "squash": "squash", "border": "pad"}


@dataclass(frozen=True)
class TrainedClassifier:
    """A model's weights, under timm's names for them, with what they say about its shape."""

    spec: ModelSpec
    state: dict[str, Tensor]
    outputs: int
    channels: int
    size: Size
    resize: Resize

    def load_into(self, backbone: nn.Module) -> None:
        """Load every weight, or refuse: a ResNet-34's file also has all of a ResNet-18's keys."""
        own = backbone.state_dict()
        # Older files lack batch norm's counters, and hold tables that timm now computes.
        needed = [key for key, tensor in own.items() if tensor.dim()]
        computed = {name for name, _ in backbone.named_buffers()}
        wrong = [
            key
            for key in needed
            if key not in self.state or self.state[key].shape != own[key].shape
        ]
        mismatch = f"{self.spec.weights} is not for {self.spec.name}"
        if wrong:
            hint = "; give the --size that it was trained at" if "pos_embed" in wrong[0] else ""
            raise InputError(f"{mismatch}: it lacks a fitting {wrong[0]}{hint}")
        if extra := sorted(self.state.keys() - own.keys() - computed):
            raise InputError(f"{mismatch}, which has no {extra[0]}")
        backbone.load_state_dict(self.state, strict=False)


def open_classifier(name: str, file: Path | None, side: int | None) -> TrainedClassifier:
    """Read the weights of the timm model `name` from `file`, or else fetch the hub's.

    A transformer is built for one size of image, so its checkpoint may need the user's `side`.
    """
    config = timm_config(name, given_as=f"timm:{name}")
    if file and not file.is_file():
        raise InputError(f"{file}: no such file")
    spec, _ = describe_backbone(name, pretrained=True, file=file)
    if file and config.fixed_input_size:
        spec = replace(spec, image_side=side)
    state = read_weights(spec)
    first_filters = f"{_first(config.first_conv)}.weight"
    head = _first(config.classifier)
    if file:
        state = _with_plain_head(_without_prefix(state, first_filters), head)
    if f"{head}.weight" not in state:
        raise InputError(
            f"{spec.weights} has no classifier of {name}'s kind, {head}.weight; "
            "name the right architecture, or export the model to ONNX and give that file"
        )
    is_grey = first_filters in state and state[first_filters].shape[1] == 1
    _, height, width = config.input_size
    resize = _RESIZE_OF_CROP_MODE.get(config.crop_mode, "crop")
    outputs = len(state[f"{head}.weight"])
    if outputs < 2:
        raise InputError(f"{spec.weights} has one output; a score for each class is needed")
    return TrainedClassifier(spec, state, outputs, 1 if is_grey else 3, Size(width, height), resize)


def _first(names: str | tuple[str, ...] | None) -> str | None:
    return names[0] if isinstance(names, tuple | list) else names


def _without_prefix(state: dict[str, Tensor], known_key: str) -> dict[str, Tensor]:
    """Take the model out of a wrapper such as Lightning's, whose keys start with `model.`."""
    found = [key for key in state if f".{key}".endswith(f".{known_key}")]
    prefix = min(found, key=len, default=known_key).removesuffix(known_key)
    return {key.removeprefix(prefix): tensor for key, tensor in state.items()}


def _with_plain_head(state: dict[str, Tensor], head: str | None) -> dict[str, Tensor]:
    """Accept `Sequential(Dropout, Linear)` as the classifier, where timm has the `Linear` alone."""
    pattern = re.compile(rf"{re.escape(str(head))}\.\d+\.(weight|bias)")
    matches = {key: match for key in state if (match := pattern.fullmatch(key))}
    if sum(match[1] == "weight" for match in matches.values()) != 1:
        return state
    return {
        f"{head}.{matches[key][1]}" if key in matches else key: tensor
        for key, tensor in state.items()
    }
