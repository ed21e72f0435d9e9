"""Moving data between tensors, whatever their strides, and the kernels' blocks.

A block is shaped (planes, pixels, lanes). Either it holds several images, with a plane for each
channel and a lane for each image, or it holds one image in one plane, with a lane for each channel.
"""

from typing import NamedTuple

import numpy as np

from ptl_cli.layers.fused.compiling import helper
from ptl_cli.layers.fused.taps import Taps
from ptl_cli.layers.fused.vectors import Constant, copy_transposed, load, store

_CACHE_LINE = 64


class Layout(NamedTuple):
    images_in_lanes: bool
    images: int  # in a block
    planes: int
    lanes: int  # padded with zeros to a whole number of vectors
    tile: int  # output pixels made at a time
    stripes: int  # parts of a block's output that different threads may make


@helper
def new_buffer(layout: Layout, pixels: int, like: np.ndarray) -> np.ndarray:
    """Room for a block's `pixels`, starting on a cache line so that no vector straddles two."""
    size = layout.planes * pixels * layout.lanes
    memory = np.empty(size + _CACHE_LINE, like.dtype)
    skip = -np.int64(memory.ctypes.data) % _CACHE_LINE // memory.itemsize
    return memory[skip : skip + size]


@helper
def as_block(buffer: np.ndarray, layout: Layout, pixels: int) -> np.ndarray:
    return buffer[: layout.planes * pixels * layout.lanes].reshape(layout.planes, pixels, layout.lanes)


@helper
def as_matrix(block: np.ndarray, layout: Layout) -> np.ndarray:
    """A block as the mix sees it: (channels, samples) or (samples, channels)."""
    planes, pixels, lanes = block.shape
    rows = planes if layout.images_in_lanes else pixels
    return block.reshape(rows, planes * pixels * lanes // rows)


@helper
def window(tensor: np.ndarray, layout: Layout, block: int) -> np.ndarray:
    """One block's part of an (images, channels, pixels) tensor, with a block's axes."""
    images = tensor[block * layout.images : (block + 1) * layout.images]
    return images.transpose(1, 2, 0) if layout.images_in_lanes else images.transpose(0, 2, 1)


@helper
def copy(target: np.ndarray, source: np.ndarray, lanes: Constant) -> None:
    """Copy between a window and a block, as far as both have lanes."""
    pixels, used = source.shape[1], min(source.shape[2], target.shape[2])
    for plane in range(len(source)):
        to, of = target[plane], source[plane]
        whole_pixels, whole_lanes = pixels - pixels % len(lanes), used - used % len(lanes)
        if of.strides[1] == to.strides[1] == of.itemsize:
            whole_pixels = pixels
            for pixel in range(pixels):
                for lane in range(0, whole_lanes, len(lanes)):
                    store(to, pixel, lane, load(of, pixel, lane, lanes))
        elif of.strides[0] == to.strides[1] == of.itemsize and whole_pixels:
            whole_pixels = pixels
            _transpose(to, of.T, whole_lanes, pixels, lanes)
        elif of.strides[1] == to.strides[0] == of.itemsize and whole_pixels:
            whole_pixels = pixels
            _transpose(to.T, of, pixels, whole_lanes, lanes)
        else:
            whole_lanes = 0
        for lane in range(whole_lanes, used):
            for pixel in range(pixels):
                to[pixel, lane] = of[pixel, lane]


@helper
def _transpose(target: np.ndarray, source: np.ndarray, rows: int, columns: int, lanes: Constant) -> None:
    width = len(lanes)
    for row in range(0, rows, width):
        for column in range(0, columns, width):
            # The last square overlaps the one before it, and so needs no remainder loop.
            copy_transposed(target, source, min(row, rows - width), min(column, columns - width), lanes)


@helper
def pack(block: np.ndarray, start: int, source: np.ndarray, lanes: Constant) -> None:
    """Copy a window's pixels into `block` from pixel `start` on, and zero the spare lanes."""
    stop = start + source.shape[1]
    if source.shape[2] < block.shape[2]:
        for plane in range(len(block)):
            block[plane, start:stop].fill(0)
    copy(block[:, start:stop], source, lanes)


@helper
def pack_rows_under(
    down: Taps, count: int, block: np.ndarray, packed: np.ndarray, source: np.ndarray, lanes: Constant
) -> None:
    """Pack the rows that these taps read, unless `packed` says that they already are.

    Packing on demand leaves the rows in the cache, and spares a stripe the rest of the image.
    """
    width = block.shape[1] // len(packed)
    lowest = highest = down.offset[0, 0]
    for tap in range(len(down.offset)):
        for t in range(count):
            lowest, highest = min(lowest, down.offset[tap, t]), max(highest, down.offset[tap, t])
    for row in range(lowest // width, highest // width + 1):
        if not packed[row]:
            pack(block, row * width, source[:, row * width : (row + 1) * width], lanes)
            packed[row] = True
