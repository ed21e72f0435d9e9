"""The forward and backward passes over one thread's share of the work.

Tensors are (images, channels, pixels). `matrices` is (1 or images, views, 1 or channels, 3, 3).
`mix` holds a matrix for each view, ready to multiply a block, and is empty when there is no mix.
A share is a range of stripes, counted through all the blocks.
"""

import numpy as np

from ptl_cli.layers.fused.blocks import (
    Layout,
    as_block,
    as_matrix,
    copy,
    new_buffer,
    pack,
    pack_rows_under,
    window,
)
from ptl_cli.layers.fused.compiling import helper
from ptl_cli.layers.fused.interpolation import interpolate, interpolate_and_pull, spread
from ptl_cli.layers.fused.products import add_product, add_row_dots
from ptl_cli.layers.fused.taps import (
    Geometry,
    add_matrix_gradient,
    find_taps,
    new_taps,
    output_points,
    project,
)
from ptl_cli.layers.fused.vectors import Constant


def forward(
    output: np.ndarray,
    images: np.ndarray,
    matrices: np.ndarray,
    mix: np.ndarray,
    bias: np.ndarray,
    geometry: Geometry,
    layout: Layout,
    order: Constant,
    lanes: Constant,
    share: tuple[int, int],
) -> None:
    channels, pixels = images.shape[1:]
    source = as_block(new_buffer(layout, pixels, images), layout, pixels)
    packed = np.empty(geometry.height, np.bool_)
    warped_buffer = new_buffer(layout, layout.tile, images)
    mixed_buffer = new_buffer(layout, layout.tile, images)
    points, sources = np.empty((2, layout.tile)), np.empty((3, layout.tile))
    across = new_taps(len(order), layout.tile, images)
    down = new_taps(len(order), layout.tile, images)

    for block in _blocks(share, layout):
        views = matrices[block if len(matrices) > 1 else 0]
        unpacked = window(images, layout, block)
        packed.fill(False)
        start, stop = _output_range(share, layout, block, output.shape[2])
        for first in range(start, stop, layout.tile):
            count = min(layout.tile, stop - first)
            warped = as_block(warped_buffer, layout, count)
            mixed = as_block(mixed_buffer, layout, count)
            output_points(first, count, geometry, points)
            if len(mix):
                _fill_with_bias(as_matrix(mixed, layout), bias, layout)
            for view in range(len(views)):
                for plane in range(layout.planes):
                    if plane < views.shape[1]:
                        project(views[view, plane], points, count, sources)
                        find_taps(sources, 0, count, geometry, across)
                        find_taps(sources, 1, count, geometry, down)
                        pack_rows_under(down, count, source, packed, unpacked, lanes)
                    interpolate(warped[plane], source[plane], across, down, order, lanes)
                if len(mix):
                    _add_mixed(mixed, mix[view], warped, layout, lanes)
                else:
                    part = output[:, view * channels : (view + 1) * channels, first : first + count]
                    copy(window(part, layout, block), warped, lanes)
            if len(mix):
                copy(window(output[:, :, first : first + count], layout, block), mixed, lanes)


def backward(
    to_images: np.ndarray,
    to_matrices: np.ndarray,
    to_mix: np.ndarray,
    to_output: np.ndarray,
    images: np.ndarray,
    matrices: np.ndarray,
    transposed_mix: np.ndarray,
    geometry: Geometry,
    layout: Layout,
    order: Constant,
    lanes: Constant,
    share: tuple[int, int],
) -> None:
    """`to_x` is the gradient to x. `to_images` has a copy for each stripe, or none if unwanted."""
    channels, pixels = images.shape[1:]
    source = as_block(new_buffer(layout, pixels, images), layout, pixels)
    wanted = pixels if len(to_images) else 0
    to_source = as_block(new_buffer(layout, wanted, images), layout, wanted)
    packed = np.empty(geometry.height, np.bool_)
    warped_buffer = new_buffer(layout, layout.tile, images)
    to_warped_buffer = new_buffer(layout, layout.tile, images)
    to_mixed_buffer = new_buffer(layout, layout.tile, images)
    points, sources = np.empty((2, layout.tile)), np.empty((3, layout.tile))
    pull = np.empty((2, layout.tile), images.dtype)
    across = new_taps(len(order), layout.tile, images)
    down = new_taps(len(order), layout.tile, images)

    for block in _blocks(share, layout):
        owner = block if len(matrices) > 1 else 0
        views = matrices[owner]
        unpacked = window(images, layout, block)
        packed.fill(False)
        to_source.fill(0)
        start, stop = _output_range(share, layout, block, to_output.shape[2])
        for first in range(start, stop, layout.tile):
            count = min(layout.tile, stop - first)
            warped = as_block(warped_buffer, layout, count)
            to_warped = as_block(to_warped_buffer, layout, count)
            to_mixed = as_block(to_mixed_buffer, layout, count)
            output_points(first, count, geometry, points)
            if len(to_mix):
                pack(to_mixed, 0, window(to_output[:, :, first : first + count], layout, block), lanes)
            for view in range(len(views)):
                if len(to_mix):
                    to_warped.fill(0)
                    _add_mixed(to_warped, transposed_mix[view], to_mixed, layout, lanes)
                else:
                    part = to_output[:, view * channels : (view + 1) * channels, first : first + count]
                    pack(to_warped, 0, window(part, layout, block), lanes)
                for plane in range(layout.planes):
                    if plane < views.shape[1]:
                        project(views[view, plane], points, count, sources)
                        find_taps(sources, 0, count, geometry, across)
                        find_taps(sources, 1, count, geometry, down)
                        pack_rows_under(down, count, source, packed, unpacked, lanes)
                        pull.fill(0)
                    interpolate_and_pull(
                        warped[plane], pull, to_warped[plane], source[plane], across, down, order, lanes
                    )
                    if wanted:
                        spread(to_source[plane], to_warped[plane], across, down, order, lanes)
                    if views.shape[1] > 1 or plane == layout.planes - 1:
                        to_matrix = to_matrices[owner, view, min(plane, views.shape[1] - 1)]
                        add_matrix_gradient(to_matrix, pull, points, sources, count, geometry)
                if len(to_mix):
                    _add_mix_gradient(to_mix[view], to_mixed, warped, layout, lanes)
        if wanted:
            stripe = max(share[0] - block * layout.stripes, 0)
            copy(window(to_images[stripe], layout, block), to_source, lanes)


@helper
def _blocks(share: tuple[int, int], layout: Layout) -> range:
    return range(share[0] // layout.stripes, (share[1] - 1) // layout.stripes + 1)


@helper
def _output_range(share: tuple[int, int], layout: Layout, block: int, pixels: int) -> tuple[int, int]:
    """The output pixels of `block` that lie in `share`."""
    first = max(share[0] - block * layout.stripes, 0)
    last = min(share[1] - block * layout.stripes, layout.stripes)
    return pixels * first // layout.stripes, pixels * last // layout.stripes


@helper
def _fill_with_bias(mixed: np.ndarray, bias: np.ndarray, layout: Layout) -> None:
    for row in range(len(mixed)):
        if layout.images_in_lanes:
            mixed[row].fill(bias[row])
        else:
            for column in range(len(bias)):
                mixed[row, column] = bias[column]


@helper
def _add_mixed(
    result: np.ndarray, mix: np.ndarray, block: np.ndarray, layout: Layout, lanes: Constant
) -> None:
    samples = as_matrix(block, layout)
    left, right = (mix, samples) if layout.images_in_lanes else (samples, mix)
    add_product(as_matrix(result, layout), left, right, lanes)


@helper
def _add_mix_gradient(
    to_mix: np.ndarray, to_mixed: np.ndarray, warped: np.ndarray, layout: Layout, lanes: Constant
) -> None:
    if layout.images_in_lanes:
        add_row_dots(to_mix, as_matrix(to_mixed, layout), as_matrix(warped, layout), lanes)
    else:
        add_product(to_mix, warped[0].T, to_mixed[0], lanes)
