"""Colours that users name, as pixel values."""

import numpy as np
from PIL import ImageColor

from ptl_cli.errors import InputError
from ptl_cli.images.picture import has_alpha, white_level, with_channels

Colour = tuple[int, int, int]


def parse_colour(text: str) -> Colour:
    """A CSS colour such as `white` or `#ff8800`, `R,G,B`, or one grey level, all in 0..255."""
    css = text
    if text.replace(",", "").replace(" ", "").isdecimal():
        css = f"rgb({text})" if "," in text else f"rgb({text},{text},{text})"
    try:
        red, green, blue = ImageColor.getrgb(css.replace(" ", ""))[:3]
        if max(red, green, blue) <= 255:
            return red, green, blue
    except ValueError:
        pass
    raise InputError(f"{text!r} is not a colour: use a name, #rrggbb, R,G,B or a level in 0..255")


def as_pixel(colour: Colour | None, like: np.ndarray) -> list[float] | None:
    """An opaque pixel of that colour, for images with the channels and the range of `like`."""
    if colour is None:
        return None
    alpha = [white_level(like[..., -1])] if has_alpha(like) else []
    values = with_channels(np.array(colour) / 255, like.shape[-1] - len(alpha)) * white_level(like)
    return [*(np.rint(values) if like.dtype.kind == "u" else values).tolist(), *alpha]
