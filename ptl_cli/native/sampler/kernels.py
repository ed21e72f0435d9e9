"""The forward and backward passes.

Tensors are (images, channels, pixels), and `to_x` is the gradient to `x`. `matrices` is
(1 or images, views, 1 or channels, 3, 3). `mix` has an entry for each view, or none at all.
"""

from typing import Any

import numpy as np

from ptl_cli.native.compiling import helper
from ptl_cli.native.openmp import Team, for_each_share
from ptl_cli.native.sampler.interpolation import interpolate, interpolate_and_pull, spread
from ptl_cli.native.sampler.mixing import (
    add_mix_gradient,
    apply_mix,
)
from ptl_cli.native.sampler.packing import clear, pack, pack_rows_under_taps, unpack
from ptl_cli.native.sampler.plan import TILE, Job
from ptl_cli.native.sampler.scratch import Scratch, shifted
from ptl_cli.native.sampler.taps import add_matrix_gradient, find_taps, place_tile, project
from ptl_cli.native.vectors import Constant


def forward(team: Team, arguments: Any) -> None:
    for_each_share(team, _forward, arguments)


def backward(team: Team, arguments: Any) -> None:
    for_each_share(team, _backward, arguments)


@helper
def _forward(
    share: int,
    output: np.ndarray,
    images: np.ndarray,
    matrices: np.ndarray,
    mix: np.ndarray,
    first_scratch: Scratch,
    stride: int,
    job: Job,
    order: Constant,
    lanes: Constant,
) -> None:
    scratch, stripes = shifted(first_scratch, share * stride), _stripes(share, job)
    channels, tile = images.shape[1], TILE // len(lanes)
    for block in range(*_blocks(stripes, job)):
        views = matrices[block if len(matrices) > 1 else 0]
        scratch.packed[0] = scratch.packed[1] = 0
        start, stop = _output_range(stripes, block, job, lanes)
        for first in range(start, stop, tile):
            part = output[:, :, first : first + tile]
            count = _whole_squares(part.shape[2], lanes)
            place_tile(scratch.points, first, job, lanes)
            for view in range(len(views)):
                for plane in range(len(scratch.source)):
                    if plane < views.shape[1]:
                        _aim(scratch, views[view, plane], images, block, job, order, lanes)
                    interpolate(scratch, plane, count, order, lanes)
                if len(mix):
                    apply_mix(scratch.mixed, mix[view], scratch.warped, count, view > 0, job, lanes)
                else:
                    one_view = part[:, view * channels : (view + 1) * channels]
                    unpack(one_view, scratch.warped, block, job, lanes)
            if len(mix):
                unpack(part, scratch.mixed, block, job, lanes)


@helper
def _backward(
    share: int,
    to_output: np.ndarray,
    images: np.ndarray,
    to_images: np.ndarray,
    matrices: np.ndarray,
    transposed_mix: np.ndarray,
    first_scratch: Scratch,
    stride: int,
    job: Job,
    order: Constant,
    lanes: Constant,
) -> None:
    """`to_images` has a copy for each stripe, or none. The other gradients go to the scratch."""
    scratch, stripes = shifted(first_scratch, share * stride), _stripes(share, job)
    channels, tile, planes = images.shape[1], TILE // len(lanes), len(scratch.source)
    scratch.pull.fill(0)
    scratch.to_matrices.fill(0)
    scratch.to_mix.fill(0)
    for block in range(*_blocks(stripes, job)):
        owner = block if len(matrices) > 1 else 0
        views = matrices[owner]
        scratch.packed[0] = scratch.packed[1] = 0
        if len(to_images):
            clear(scratch.to_source, 0, images.shape[2], lanes)
        start, stop = _output_range(stripes, block, job, lanes)
        for first in range(start, stop, tile):
            part = to_output[:, :, first : first + tile]
            count = _whole_squares(part.shape[2], lanes)
            place_tile(scratch.points, first, job, lanes)
            clear(
                scratch.mixed if len(transposed_mix) else scratch.to_warped,
                part.shape[2],
                count,
                lanes,
            )
            if len(transposed_mix):
                pack(scratch.mixed, 0, part, block, job, lanes)
            for view in range(len(views)):
                if len(transposed_mix):
                    mix = transposed_mix[view]
                    apply_mix(scratch.to_warped, mix, scratch.mixed, count, False, job, lanes)
                else:
                    one_view = part[:, view * channels : (view + 1) * channels]
                    pack(scratch.to_warped, 0, one_view, block, job, lanes)
                for plane in range(planes):
                    if plane < views.shape[1]:
                        _aim(scratch, views[view, plane], images, block, job, order, lanes)
                    interpolate_and_pull(scratch, plane, count, order, lanes)
                    if len(to_images):
                        spread(scratch, plane, count, order, lanes)
                    if views.shape[1] > 1 or plane == planes - 1:
                        to_matrix = scratch.to_matrices[owner, view, min(plane, views.shape[1] - 1)]
                        add_matrix_gradient(
                            to_matrix, scratch.pull, scratch.points, count, job, lanes
                        )
                if len(transposed_mix):
                    add_mix_gradient(
                        scratch.to_mix[view],
                        scratch.mixed,
                        scratch.warped,
                        part.shape[2],
                        job,
                        lanes,
                    )
        if len(to_images):
            stripe = max(stripes[0] - block * job.stripes, 0)
            unpack(to_images[stripe], scratch.to_source, block, job, lanes)


@helper
def _aim(
    scratch: Scratch,
    matrix: np.ndarray,
    images: np.ndarray,
    block: int,
    job: Job,
    order: Constant,
    lanes: Constant,
) -> None:
    """Get ready to sample the current tile through `matrix`."""
    project(scratch.points, matrix, lanes)
    for axis in range(2):
        find_taps(scratch.offsets, scratch.weights, scratch.points, axis, job, order, lanes)
    pack_rows_under_taps(scratch, images, block, job, order, lanes)


@helper
def _stripes(share: int, job: Job) -> tuple[int, int]:
    count = job.blocks * job.stripes
    return count * share // job.shares, count * (share + 1) // job.shares


@helper
def _blocks(stripes: tuple[int, int], job: Job) -> tuple[int, int]:
    return stripes[0] // job.stripes, (stripes[1] - 1) // job.stripes + 1


@helper
def _output_range(
    stripes: tuple[int, int], block: int, job: Job, lanes: Constant
) -> tuple[int, int]:
    """The output pixels of `block` that lie in these stripes, in whole tiles."""
    tile = TILE // len(lanes)
    tiles = (job.output_height * job.output_width + tile - 1) // tile
    first = max(stripes[0] - block * job.stripes, 0)
    last = min(stripes[1] - block * job.stripes, job.stripes)
    return tiles * first // job.stripes * tile, tiles * last // job.stripes * tile


@helper
def _whole_squares(pixels: int, lanes: Constant) -> int:
    return (pixels + len(lanes) - 1) // len(lanes) * len(lanes)
