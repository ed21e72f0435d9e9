"""Reading images as the tangent distance takes them."""

import numpy as np

from ptl_cli.errors import InputError
from ptl_cli.images.picture import Picture, has_alpha
from ptl_cli.inputs.collection import load_pages


def read_one(name: str) -> np.ndarray:
    """An image as a viewer shows it."""
    first, *others = load_pages(name)
    if others:
        raise InputError(f"{name} has {len(others) + 1} pages; to compare each, add --top or -o")
    return as_shown(first)


def as_shown(page: Picture) -> np.ndarray:
    """Opaque bytes stay bytes, which shrink faster."""
    is_plain = page.pixels.dtype == np.uint8 and not has_alpha(page.pixels)
    return page.without_profile().pixels if is_plain else page.shown()
