"""Perspective transformation layers, for images seen from the wrong viewpoint."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ptl_cli.adaptation.api import adapt
    from ptl_cli.distortion.random_homography import RandomHomography
    from ptl_cli.errors import PtlError
    from ptl_cli.layers.adaptive import AdaptivePerspectiveLayer
    from ptl_cli.layers.insertion import insert_layer
    from ptl_cli.layers.perspective import PerspectiveLayer
    from ptl_cli.rectification.api import rectify
    from ptl_cli.tangent.api import pairwise_tangent_distances, tangent_distance
    from ptl_cli.tangent.knn import TangentKNN
    from ptl_cli.tangent.svm import TangentSVC
    from ptl_cli.workflows.inference.loading import load_model
    from ptl_cli.workflows.inference.viewpoint import viewpoint_sweep

__version__ = "0.4.0"
__all__ = [
    "AdaptivePerspectiveLayer",
    "PerspectiveLayer",
    "PtlError",
    "RandomHomography",
    "TangentKNN",
    "TangentSVC",
    "adapt",
    "insert_layer",
    "load_model",
    "pairwise_tangent_distances",
    "rectify",
    "tangent_distance",
    "viewpoint_sweep",
]

# Imported on first use, so that a command pays only for the libraries that it needs.
_HOMES = {
    "AdaptivePerspectiveLayer": "ptl_cli.layers.adaptive",
    "PerspectiveLayer": "ptl_cli.layers.perspective",
    "PtlError": "ptl_cli.errors",
    "RandomHomography": "ptl_cli.distortion.random_homography",
    "adapt": "ptl_cli.adaptation.api",
    "rectify": "ptl_cli.rectification.api",
    "TangentKNN": "ptl_cli.tangent.knn",
    "TangentSVC": "ptl_cli.tangent.svm",
    "insert_layer": "ptl_cli.layers.insertion",
    "load_model": "ptl_cli.workflows.inference.loading",
    "pairwise_tangent_distances": "ptl_cli.tangent.api",
    "tangent_distance": "ptl_cli.tangent.api",
    "viewpoint_sweep": "ptl_cli.workflows.inference.viewpoint",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
