"""Finding the images and the labels in what a pipeline passes to `RandomHomography`.

A label that is handed back unmoved spoils a training run without a sign. Whatever could hold
positions must therefore be recognised, or be refused with a word on how to declare it.
"""

import copy
import math
import re
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, fields, is_dataclass, replace
from numbers import Number
from typing import Any, Literal

import numpy as np
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors

from ptl_cli.distortion.layouts import Frame, channels_of, frame_of, has_size
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size

Role = Literal["image", "mask", "boxes", "keypoints"]
Path = tuple[tuple[Any, Any], ...]  # each container on the way to a value, with the key in it

_BY_TYPE: dict[type, Role] = {
    tv_tensors.Image: "image",
    tv_tensors.Video: "image",
    tv_tensors.Mask: "mask",
    tv_tensors.BoundingBoxes: "boxes",
    tv_tensors.KeyPoints: "keypoints",
}
_BY_KEYWORD: dict[str, Role] = {
    "image": "image",
    "mask": "mask",
    "masks": "mask",
    "bboxes": "boxes",
    "keypoints": "keypoints",
}
_ARRAYS = np.ndarray, Tensor
_PICTURES = *_ARRAYS, Image.Image
_POSITIONS = re.compile(
    r"(box(es)?|keypoints|kpts|joints|landmarks|polygons?|segmentation|masks?|^points)$"
)
_HOW_TO_DECLARE = (
    "wrap it in one of torchvision's tv_tensors, or pass it as mask=, masks=, bboxes= or "
    "keypoints=; if it must not move, keep it out of the call"
)


@dataclass(slots=True, eq=False)
class Part:
    """One value in a sample. Moving the sample replaces `value`."""

    value: Any
    role: Role | None  # None for what is handed back as it is
    path: Path = ()
    wrapper: Any = None  # the TVTensor that `value` was taken out of, as those are slow to use
    owner: int | None = None  # in a batch, the one image that a label belongs to

    @property
    def place(self) -> str:
        return "".join(f"[{key!r}]" for _, key in self.path)

    @property
    def is_named_positions(self) -> bool:
        """Whether a key on the way to this part, such as "boxes", says that it holds positions."""
        names = (key.lower() for _, key in self.path if isinstance(key, str))
        return any(
            _POSITIONS.search(name) and not name.startswith(("num", "has")) for name in names
        )

    def frame(self) -> Frame:
        return frame_of(self.value, isinstance(self.wrapper, tv_tensors.Video))

    def result(self) -> Any:
        return (
            self.value if self.wrapper is None else tv_tensors.wrap(self.value, like=self.wrapper)
        )


def part_of(value: Any, path: Path = (), role: Role | None = None) -> Part:
    """Make a part, whose role is the given one or else the one that its type states."""
    if isinstance(value, tv_tensors.TVTensor):
        for kind in type(value).__mro__:
            if kind in _BY_TYPE:
                return Part(value.as_subclass(Tensor), _BY_TYPE[kind], path, value)
    if isinstance(value, Image.Image):  # a palette's indices can never be blended
        role = "mask" if value.mode in ("P", "1") else role or "image"
    return Part(value, None if value is None else role, path)


class Sample:
    """Values in any nesting of tuples, lists, dicts and dataclasses, taken apart into `parts`.

    With `has_keywords`, it is a dict whose keys are Albumentations' names for what they hold.
    """

    def __init__(self, whole: Any, has_keywords: bool = False) -> None:
        if has_keywords and whole.get("image") is None:
            raise InputError("with keywords, give the image as image=")
        self.parts: list[Part] = []
        self._has_keywords = has_keywords
        self._tree = self._taken_apart(whole, (), None)
        self.frame = _settle(self.parts, whole)

    def rebuilt(self) -> Any:
        """The sample in its own structure, with the parts' present values."""
        return _rebuilt(self._tree)

    def _taken_apart(self, value: Any, path: Path, role: Role | None) -> Any:
        """Return a part, or a container together with the same for each of its keys."""
        if self._has_keywords and len(path) == 1:
            role = _BY_KEYWORD.get(path[0][1])
        is_whole = isinstance(value, _PICTURES) or role in ("boxes", "keypoints")
        if is_whole or (items := _items(value)) is None:
            self.parts.append(part := part_of(value, path, role))
            return part
        return value, {
            key: self._taken_apart(one, (*path, (value, key)), role) for key, one in items
        }


def _items(value: Any) -> Iterator[tuple[Any, Any]] | None:
    """The keys and values of a container. A table of numbers counts as one value."""
    if isinstance(value, (tuple, list)):
        return None if _is_number_list(value) else enumerate(value)
    if isinstance(value, (dict, MutableMapping)):
        return iter(value.items())
    if is_dataclass(value) and not isinstance(value, type):
        return ((field.name, getattr(value, field.name)) for field in fields(value) if field.init)
    return None


def _rebuilt(tree: Any) -> Any:
    if isinstance(tree, Part):
        return tree.result()
    container, branches = tree
    values = {key: _rebuilt(branch) for key, branch in branches.items()}
    if isinstance(container, (tuple, list)):
        return getattr(container, "_make", type(container))(values.values())
    if type(container) is dict:
        return values
    if is_dataclass(container) and not isinstance(container, (type, MutableMapping)):
        return replace(container, **values)
    (mapping := copy.copy(container)).update(values)
    return mapping


def _is_number_list(value: Any) -> bool:
    """Whether this is a list that starts with a number and holds no pictures, or rows of those."""
    if not isinstance(value, (tuple, list)) or not value or isinstance(value[0], _PICTURES):
        return False
    if isinstance(value[0], Number):
        return all(isinstance(one, (Number, str)) for one in value)
    return all(map(_is_number_list, value))


def _settle(parts: list[Part], whole: Any) -> Frame:
    """Give each part its final role and its owner, check them all, and return their frame."""
    if photo := _leading_image(parts, is_ordered=isinstance(whole, (tuple, list))):
        photo.role, first, frame = "image", photo, photo.frame()
    elif labels := [part for part in parts if part.role]:
        first, frame = labels[0], Frame(_label_size(labels[0]), ())
    else:
        raise InputError("there is no image: give a (..., C, H, W) tensor, an array or a PIL image")
    for part in parts:
        if part is photo:
            continue
        if part.role is None:
            part.role = _undeclared_role(part, frame, parts)
        elif _is_grey_pil(part.value):
            part.role = "mask"
        if part.role is not None and not _fits(part, frame):
            raise InputError(f"the {part.role} at {part.place} does not fit an image of {frame}")
        if frame.batch and part.role not in (None, "image"):
            part.owner = _owner(part, math.prod(frame.batch), first.path)
    return frame


def _leading_image(parts: list[Part], is_ordered: bool) -> Part | None:
    """The first image. A dict's order means nothing, so there a colour image comes first."""
    images = [part for part in parts if part.role == "image"]
    if len(images) == 1 and not isinstance(images[0].value, Image.Image):
        return images[0]
    if all(_is_grey_pil(part.value) for part in images):  # which may all be a plain image's masks
        images = [part for part in parts if part in images or _may_be_image(part)]
    if not is_ordered:
        images.sort(key=lambda part: (part.is_named_positions, channels_of(part.value) == 1))
    return images[0] if images else None


def _is_grey_pil(value: Any) -> bool:
    return isinstance(value, Image.Image) and channels_of(value) == 1


def _may_be_image(part: Part) -> bool:
    if part.role is not None or not isinstance(part.value, _ARRAYS):
        return False
    fewest_axes = 3 if isinstance(part.value, Tensor) else 2
    return part.value.ndim >= fewest_axes and not part.is_named_positions


def _undeclared_role(part: Part, frame: Frame, parts: list[Part]) -> Role | None:
    """The role of a plain value beside the image: a mask, or none. Anything doubtful is refused."""
    value = part.value
    if has_size(value, frame.size):
        has_one_plane = math.prod(value.shape) <= math.prod((*frame.size, *frame.batch))
        if has_one_plane or part.is_named_positions or "bool" in str(value.dtype):
            return "mask"
        doubt = "could be a second image or a stack of masks"
    elif value is not None and (
        part.is_named_positions or _may_hold_positions(value, frame, parts)
    ):
        doubt = "may hold positions, but does not say in which format"
    else:
        return None
    raise InputError(f"the {type(value).__name__} at {part.place} {doubt}: {_HOW_TO_DECLARE}")


def _may_hold_positions(value: Any, frame: Frame, parts: list[Part]) -> bool:
    """Whether a value is a lone box, a table other than of classes, or an object with arrays."""
    if isinstance(value, (tuple, list)):
        if not isinstance(value[0], Number):
            return True
        value = np.array(value)
    if not isinstance(value, _ARRAYS):
        return any(isinstance(one, _PICTURES) for one in getattr(value, "__dict__", {}).values())
    labels = [part.value for part in parts if part.role not in (None, "image")]
    if value.ndim < 2:  # classes or areas, unless it is four numbers with nothing to count
        return value.shape == (4,) and not (frame.batch or labels or _holds_classes(value[None]))
    counts = {math.prod(frame.batch), *(len(one) for one in labels if hasattr(one, "__len__"))}
    return not (value.ndim == 2 and len(value) in counts and _holds_classes(value))


def _holds_classes(table: Any) -> bool:
    """Whether a table holds text, one column, or classes that are one-hot, many-hot or mixed."""
    table = table.detach().cpu().double().numpy() if isinstance(table, Tensor) else table
    if table.dtype.kind in "SU" or table.shape[1] == 1:
        return True
    is_hot = ((table == 0) | (table == 1)).all()
    return bool(is_hot or (table.dtype.kind == "f" and abs(table.sum(axis=1) - 1).max() < 1e-3))


def _fits(part: Part, frame: Frame) -> bool:
    if part.role == "image":
        return part.frame() == frame
    if part.role == "mask":
        return has_size(part.value, frame.size)
    return part.wrapper is None or _label_size(part) == frame.size


def _label_size(label: Part) -> Size:
    if isinstance(label.value, Image.Image):
        return Size(*label.value.size)
    height, width = label.value.shape[-2:] if label.role == "mask" else label.wrapper.canvas_size
    return Size(width, height)


def _owner(label: Part, count: int, image: Path) -> int | None:
    """The image of a batch that a label belongs to, or None if it is a stack with one for each.

    A label is one image's if it is in a list that is as long as the batch, and that does not also
    hold the batch.
    """
    for holder, key in label.path:
        is_list = isinstance(holder, (tuple, list)) and all(holder is not one for one, _ in image)
        if is_list and len(holder) == count and len(set(map(type, holder))) == 1:
            return key
    is_stack = isinstance(label.value, _ARRAYS) and label.value.ndim > 2 and label.role != "boxes"
    if count == 1 or (is_stack and len(label.value) == count):
        return None
    raise InputError(f"a batch of {count} images needs a list of {count} at {label.place}")
