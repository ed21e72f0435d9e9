"""Colours and fills that users name, as pixel values."""

from typing import Literal, cast, get_args, overload

import numpy as np
from PIL import ImageColor

from ptl_cli.errors import InputError
from ptl_cli.images.picture import has_alpha, white_level, with_channels

Colour = tuple[int, int, int]
# The fills that are not a colour. "reflect" mirrors the image at its borders, and "edge" repeats
# its outermost pixels. "crop" zooms in until no border shows, which is a change to the matrix: see
# `geometry.poses.Framed`.
FillMode = Literal["reflect", "edge", "crop"]
FILL_MODES = get_args(FillMode)
Fill = Colour | FillMode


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


def parse_fill(text: str) -> Fill:
    """Read `reflect`, `edge`, `crop`, or a colour as `parse_colour` takes it."""
    if text.lower() in FILL_MODES:
        return cast(FillMode, text.lower())
    try:
        return parse_colour(text)
    except InputError:
        colours = "a colour: a name, #rrggbb, R,G,B or a level in 0..255"
        raise InputError(f"{text!r} is not {', '.join(FILL_MODES)} or {colours}") from None


@overload
def as_pixel(colour: Colour | None, like: np.ndarray) -> list[float] | None: ...
@overload
def as_pixel(colour: Fill | None, like: np.ndarray) -> list[float] | FillMode | None: ...
def as_pixel(colour: Fill | None, like: np.ndarray) -> list[float] | FillMode | None:
    """An opaque pixel of that colour, for images with the channels and the range of `like`.

    A fill that is not a colour is returned as it is, so the result always suits `warp_image`.
    """
    if colour is None or isinstance(colour, str):
        return colour
    alpha = [white_level(like[..., -1])] if has_alpha(like) else []
    values = with_channels(np.array(colour) / 255, like.shape[-1] - len(alpha)) * white_level(like)
    return [*(np.rint(values) if like.dtype.kind == "u" else values).tolist(), *alpha]
