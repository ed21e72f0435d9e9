"""Perspective transformation layers, for images seen from the wrong viewpoint."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ptl_cli.errors import PtlError
    from ptl_cli.layers.perspective import PerspectiveLayer

__version__ = "0.1.0"
__all__ = ["PerspectiveLayer", "PtlError"]

# Imported on first use, so that a command pays only for the libraries that it needs.
_HOMES = {
    "PerspectiveLayer": "ptl_cli.layers.perspective",
    "PtlError": "ptl_cli.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
