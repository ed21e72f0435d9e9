"""From a fit to the finished picture: the quarter turn, and the one warp."""

from dataclasses import replace

import cv2
import numpy as np

from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import (
    Size,
    affine,
    local_affine,
    pixels_from_unit,
    project,
    unit_turns,
)
from ptl_cli.images.colours import Fill, as_pixel
from ptl_cli.images.picture import Picture
from ptl_cli.images.warp import warp_extra_bands, warp_image, warp_mask
from ptl_cli.rectification.cleaning import cleaned
from ptl_cli.rectification.methods import OutputOptions, resized
from ptl_cli.rectification.options import Clean
from ptl_cli.rectification.page.orientation import quarter_turns
from ptl_cli.rectification.result import Rectified

_WHITE = (255, 255, 255)
_INK = 60  # of 255: how much darker than the paper a mark is
_READABLE_SIDE = 1300  # of a square as large as a page whose smallest print can be made out
_LOOKED_AT = 1000  # pixels along the longer side


def upright(result: Rectified, picture: Picture, options: OutputOptions) -> Rectified:
    """Put any quarter turn into the matrix of a result that did not fail."""
    if options.keeps_frame or options.paper:
        result = _in_own_frame(result, picture)
    if isinstance(options.rotate, int):
        return _turned(result, options.rotate // 90, options.aspect)
    if result.method == "verticals":  # a building's rows of windows can pass for sideways print
        return result
    return _turned(result, -quarter_turns(_small_copy(result, picture)), options.aspect)


def as_shot(picture: Picture) -> Rectified:
    """Return the result that leaves a picture as it is."""
    size = Size.of(picture.pixels)
    return Rectified("lines", size, np.eye(3), size=size, dpi=picture.dpi, was_straight=True)


def drawn(result: Rectified, picture: Picture, clean: Clean | None = None) -> Picture:
    """Resample the picture through the result's matrix, unless that changes nothing."""
    if result.was_straight and not clean:
        return replace(picture, dpi=result.dpi)
    matrix, size = result.placement
    left, top, window = result.window or (0, 0, size)
    matrix = affine(1.0, np.array([-left, -top])) @ matrix
    if clean:
        picture = _cleaned(picture, matrix, window, result.fill, clean)
        pixels = picture.pixels
    else:
        pixels = warp_image(picture.pixels, matrix, window, as_pixel(result.fill, picture.pixels))
    bands = warp_extra_bands(picture, matrix, window, result.fill)
    if result.window:
        margins = (top, size.height - top - window.height), (left, size.width - left - window.width)
        sheet = np.full(
            (size.height, size.width, pixels.shape[2]), as_pixel(_WHITE, pixels), pixels.dtype
        )
        sheet[top : top + window.height, left : left + window.width] = pixels
        pixels, bands = sheet, None if bands is None else np.pad(bands, (*margins, (0, 0)))
    return replace(picture, pixels=pixels, extra_bands=bands, dpi=result.dpi)


def _cleaned(
    picture: Picture, matrix: np.ndarray, size: Size, fill: Fill | None, clean: Clean
) -> Picture:
    """Warp and clean. Where the input does not reach, the result is bare paper."""
    if picture.band_layout:
        raise InputError("cleaning would lose the extra bands of this TIFF")
    source = np.ones((*picture.pixels.shape[:2], 1), np.uint8)
    warped = warp_image(picture.pixels, matrix, size, as_pixel(fill or "edge", picture.pixels))
    picture = replace(picture, pixels=warped).without_profile()
    centre = project(np.linalg.inv(matrix), np.array([size.centre]))[0]
    enlarged = np.sqrt(abs(np.linalg.det(local_affine(matrix, np.nan_to_num(centre)))))
    pixels = cleaned(picture.pixels, clean, enlarged)
    if fill is None:
        pixels[warp_mask(source, matrix, size)[..., 0] == 0] = 255
    return replace(picture, pixels=pixels, profile=None)


def _small_copy(result: Rectified, picture: Picture) -> np.ndarray:
    """Draw the result just large enough for its print to be read, and with square pixels."""
    size = np.array(result.placement[1])
    extent = size * (max(result.dpi) / np.array(result.dpi) if result.dpi else 1)
    sides = np.ceil(extent * min(_READABLE_SIDE / np.sqrt(extent.prod()), 1)).astype(int)
    small = resized(result, Size(*sides.tolist()))
    pixels, times = picture.pixels, int((size / sides).min() + 0.25)
    if times > 1:  # which is several times as fast as the warp's own filter
        pixels = np.atleast_3d(cv2.resize(pixels, None, None, 1 / times, 1 / times, cv2.INTER_AREA))
    return warp_image(pixels, *small.seen_in(Size.of(pixels)).placement, "edge")


def _turned(result: Rectified, turns: int, aspect: str | float | None) -> Rectified:
    """Turn the result clockwise by so many quarters."""
    if turns % 4 == 0:
        return result
    matrix, before = result.placement
    size = Size(*before[::-1]) if turns % 2 else before
    turn = pixels_from_unit(size) @ unit_turns(turns) @ np.linalg.inv(pixels_from_unit(before))
    result = replace(
        result,
        matrix=turn.round(9) @ matrix,
        size=size,
        dpi=(result.dpi[1], result.dpi[0]) if result.dpi and turns % 2 else result.dpi,
        corners=None if result.corners is None else np.roll(result.corners, turns, axis=0),
        was_straight=False,
    )
    if isinstance(aspect, float) and result.corners is not None and turns % 2:
        result = replace(resized(result, before), dpi=None)  # W:H is that of the upright page
    return result


def _in_own_frame(result: Rectified, picture: Picture) -> Rectified:
    """Give a turned scan the page size that it had, unless that would cut off any of its marks."""
    if not (result.is_only_turned and result.method == "lines" and result.dpi and picture.dpi):
        return result
    matrix, size = result.placement[0], Size.of(picture.pixels)
    frame = Size(*np.rint(np.divide(size, picture.dpi) * result.dpi).astype(int).tolist())
    matrix = affine(1.0, frame.centre - project(matrix, np.array([size.centre]))[0]) @ matrix
    step = max(max(size) // _LOOKED_AT, 1)
    grey = Picture(picture.pixels[::step, ::step]).shown().mean(axis=2) * 255
    marks = (grey < np.median(grey[::5, ::5]) - _INK).view(np.uint8)
    # What touches the picture's edge is the scanner's lid, or the shadow of the sheet.
    marks = cv2.copyMakeBorder(marks, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=1)
    is_dark = marks.mean() > 0.5
    cv2.floodFill(marks, None, (0, 0), [0])
    points = (np.argwhere(marks)[:, ::-1] - 1) * step
    moved = project(matrix, points.astype(float))
    if is_dark or ((moved < -0.5) | (moved > np.subtract(frame, 0.5))).any():
        return result
    return replace(result, matrix=matrix, size=frame)
