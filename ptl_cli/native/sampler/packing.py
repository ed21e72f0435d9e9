"""Moving pixels between blocks and (images, channels, pixels) tensors of any strides."""

import numpy as np

from ptl_cli.native.compiling import helper
from ptl_cli.native.sampler.plan import TILE, Job
from ptl_cli.native.sampler.scratch import Scratch
from ptl_cli.native.squares import (
    load_columns,
    load_square,
    store_columns,
    store_square,
    transposed,
)
from ptl_cli.native.vectors import Constant, load, store, zeros


@helper
def pack(
    planes: np.ndarray, start: int, tensor: np.ndarray, block: int, job: Job, lanes: Constant
) -> None:
    """Copy a block's part of `tensor` into `planes`, from their pixel `start` on."""
    width, pixels = len(lanes), tensor.shape[2]
    for plane in range(len(planes)):
        if job.images_in_lanes:
            sheet = tensor[block * job.images : (block + 1) * job.images, plane]
        else:
            sheet = tensor[block, plane * width : (plane + 1) * width]
        target, done = planes[plane, start * width :], 0
        if sheet.strides[1] == sheet.itemsize:
            done = pixels - pixels % width
            for pixel in range(0, done, width):
                store_square(target, pixel * width, transposed(load_columns(sheet, pixel, lanes)))
        elif sheet.strides[0] == sheet.itemsize and len(sheet) == width:
            done = pixels
            for pixel in range(pixels):
                store(target, pixel * width, load(sheet[:, pixel], 0, lanes))
        for pixel in range(done, pixels):
            store(target, pixel * width, zeros(target, lanes))
        for lane in range(len(sheet)):
            for pixel in range(done, pixels):
                target[pixel * width + lane] = sheet[lane, pixel]


@helper
def unpack(tensor: np.ndarray, planes: np.ndarray, block: int, job: Job, lanes: Constant) -> None:
    """The reverse of `pack`, from the planes' first pixel."""
    width, pixels = len(lanes), tensor.shape[2]
    for plane in range(len(planes)):
        if job.images_in_lanes:
            sheet = tensor[block * job.images : (block + 1) * job.images, plane]
        else:
            sheet = tensor[block, plane * width : (plane + 1) * width]
        source, done = planes[plane], 0
        if sheet.strides[1] == sheet.itemsize:
            done = pixels - pixels % width
            for pixel in range(0, done, width):
                store_columns(sheet, pixel, transposed(load_square(source, pixel * width, lanes)))
        elif sheet.strides[0] == sheet.itemsize and len(sheet) == width:
            done = pixels
            for pixel in range(pixels):
                store(sheet[:, pixel], 0, load(source, pixel * width, lanes))
        for lane in range(len(sheet)):
            for pixel in range(done, pixels):
                sheet[lane, pixel] = source[pixel * width + lane]


@helper
def pack_rows_under_taps(
    scratch: Scratch, images: np.ndarray, block: int, job: Job, order: Constant, lanes: Constant
) -> None:
    """Grow the packed part of the source to cover what the taps read.

    Packing on demand leaves the rows in the cache, and spares a stripe the rest of the image.
    """
    tile, pixels, packed = TILE // len(lanes), images.shape[2], scratch.packed
    if packed[1] - packed[0] == pixels:
        return
    rows = scratch.offsets[len(order) * tile :]
    lowest = highest = rows[0]
    for at in range(len(order) * tile):
        lowest, highest = min(lowest, rows[at]), max(highest, rows[at])
    start = lowest // TILE * tile
    stop = min((highest // len(lanes) + job.width + tile - 1) // tile * tile, pixels)
    if packed[0] == packed[1]:
        packed[0] = packed[1] = start
    for first, last in ((start, packed[0]), (packed[1], stop)):
        if first < last:
            pack(scratch.source, first, images[:, :, first:last], block, job, lanes)
    packed[0], packed[1] = min(packed[0], start), max(packed[1], stop)


@helper
def clear(planes: np.ndarray, start: int, stop: int, lanes: Constant) -> None:
    for plane in range(len(planes)):
        for pixel in range(start, stop):
            store(planes[plane], pixel * len(lanes), zeros(planes, lanes))
