"""The rows of a comparison. Light enough for `--help` to import."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

from ptl_cli.errors import InputError
from ptl_cli.networks.specs import WITH_VIEWS
from ptl_cli.workflows.training.options import LayerName

_LAYERS = ("none", *(name for name in get_args(LayerName) if name != "none"))


class Row(NamedTuple):
    layer: str
    views: int | None
    at: tuple[str, ...]

    @property
    def title(self) -> str:
        views = f", {self.views} views" if self.views else ""
        return self.layer + views + (f" at {'+'.join(self.at)}" if self.at else "")

    @property
    def folder(self) -> str:
        return "-".join(str(part) for part in (self.layer, self.views, *self.at) if part)


def make_rows(
    layers: Sequence[str] | None, views: Sequence[str] | None, places: Sequence[str] | None
) -> list[Row]:
    """Each is a list of comma-separated texts. One text of `places` is one row's."""
    names, counts = _parts(",".join(layers or _LAYERS)), _parts(",".join(views or ["4"]))
    if unknown := [name for name in names if name not in _LAYERS]:
        raise InputError(f"--layer {unknown[0]} is unknown; choose from {', '.join(_LAYERS)}")
    if wrong := [count for count in counts if not (count.isdecimal() and 1 <= int(count) <= 256)]:
        raise InputError(f"--views takes whole numbers from 1 to 256, not {wrong[0]!r}")
    rows = [
        Row(name, int(count) if name in WITH_VIEWS else None, () if name == "none" else _parts(at))
        for name in names
        for at in places or ["input"]
        for count in counts
    ]
    return list(dict.fromkeys(rows))


def _parts(text: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in text.split(","))
