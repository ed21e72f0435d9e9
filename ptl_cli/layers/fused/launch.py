"""From tensors to kernel calls: choose a layout, share the work out, and gather the results."""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import numba
import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from torch import Tensor

from ptl_cli.layers.fused import kernels
from ptl_cli.layers.fused.blocks import Layout
from ptl_cli.layers.fused.compiling import compile_kernel
from ptl_cli.layers.fused.taps import Geometry
from ptl_cli.layers.fused.threads import run_shares
from ptl_cli.layers.fused.vectors import Constant
from ptl_cli.layers.sampling import PADDINGS, Sampling

_VECTOR_BYTES = 64 if get_host_cpu_features().get("avx512f") else 32
_NARROW = 4  # lanes, for a few images of a few channels
_TILE_BYTES = 12 * 1024  # three tiles and their taps fit the first-level cache
_SHARE_TAPS = 50_000  # vector loads that repay waking a thread
_STRIPE_BYTES = 256 * 2**20  # for all the stripes' copies of the input gradient


class Plan(NamedTuple):
    geometry: Geometry
    layout: Layout
    order: Constant
    lanes: Constant
    shares: list[tuple[int, int]]


def forward(
    images: Tensor, matrices: Tensor, weight: Tensor | None, bias: Tensor | None, sampling: Sampling
) -> Tensor:
    output = new_output(images, matrices, weight is not None, sampling.size)
    plan = _plan(images.shape, images.itemsize, matrices.shape, sampling, torch.get_num_threads())
    source = _flat(images)
    mix = _mix_blocks(weight, source, plan.layout, transposed=False)
    offsets = np.zeros(mix.shape[1], mix.dtype)
    if bias is not None:
        offsets[: len(bias)] = bias.numpy(force=True)
    arrays = _flat(output), source, _float64(matrices), mix, offsets
    kernel = _kernel(kernels.forward, source.dtype, plan.order, plan.lanes)
    run_shares(lambda share: kernel(*arrays, *plan[:4], plan.shares[share]), len(plan.shares))
    return output


def backward(
    to_output: Tensor,
    images: Tensor,
    matrices: Tensor,
    weight: Tensor | None,
    sampling: Sampling,
    wants_images: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients to the images, the matrices and the weight. An unwanted one is empty."""
    plan = _plan(images.shape, images.itemsize, matrices.shape, sampling, torch.get_num_threads())
    source, shares, channels = _flat(images), len(plan.shares), images.shape[1]
    mix = _mix_blocks(weight, source, plan.layout, transposed=True)
    copies = plan.layout.stripes if wants_images else 0
    to_images = _new_like(images, (copies * len(images), *images.shape[1:]))
    if copies > 1:
        to_images.zero_()  # a thread with several stripes of a block writes only the first's copy
    to_stripes = _flat(to_images).reshape(copies, *source.shape)
    to_matrices = np.zeros((shares, *matrices.shape))
    to_mix = np.zeros((shares, *mix.shape), mix.dtype)
    arrays = _flat(to_output), source, _float64(matrices), mix
    kernel = _kernel(kernels.backward, source.dtype, plan.order, plan.lanes)

    def work(share: int) -> None:
        kernel(to_stripes, to_matrices[share], to_mix[share], *arrays, *plan[:4], plan.shares[share])

    run_shares(work, shares)
    if copies > 1:
        to_images = torch.sum(
            to_images.unflatten(0, (copies, -1)), 0, out=_new_like(images, images.shape)
        )
    to_blocks = to_mix.sum(0)[:, :channels, :channels]
    to_weight = to_blocks.transpose((1, 0, 2) if plan.layout.images_in_lanes else (2, 0, 1))
    return (
        to_images,
        torch.from_numpy(to_matrices.sum(0)).to(matrices.dtype),
        torch.from_numpy(np.ascontiguousarray(to_weight)).flatten(1),
    )


def new_output(images: Tensor, matrices: Tensor, mixed: bool, size: tuple[int, int]) -> Tensor:
    channels = images.shape[1] * (1 if mixed else matrices.shape[1])
    return _new_like(images, (images.shape[0], channels, *size))


def _new_like(images: Tensor, shape: tuple[int, ...]) -> Tensor:
    channels_last = images.shape[1] > 1 and images.stride(1) == 1
    layout = torch.channels_last if channels_last else torch.contiguous_format
    return torch.empty(shape, dtype=images.dtype, device=images.device, memory_format=layout)


def _flat(tensor: Tensor) -> np.ndarray:
    """(images, channels, pixels): a view, for contiguous and channels-last tensors alike."""
    images, channels, height, width = tensor.shape
    return tensor.numpy(force=True).reshape(images, channels, height * width)


def _float64(matrices: Tensor) -> np.ndarray:
    return np.ascontiguousarray(matrices.numpy(force=True), np.float64)


def _mix_blocks(weight: Tensor | None, like: np.ndarray, layout: Layout, transposed: bool) -> np.ndarray:
    """The (channels, views * channels) weight as one square matrix for each view."""
    channels = like.shape[1]
    side = channels if layout.images_in_lanes else layout.lanes
    if weight is None:
        return np.zeros((0, side, side), like.dtype)
    by_view = weight.numpy(force=True).reshape(channels, -1, channels)
    blocks = np.zeros((by_view.shape[1], side, side), like.dtype)
    outputs_in_rows = layout.images_in_lanes != transposed
    blocks[:, :channels, :channels] = by_view.transpose((1, 0, 2) if outputs_in_rows else (1, 2, 0))
    return blocks


@lru_cache(maxsize=256)
def _plan(
    shape: torch.Size, itemsize: int, matrices: torch.Size, sampling: Sampling, threads: int
) -> Plan:
    count, channels, height, width = shape
    per_image, views, per_channel = matrices[0] > 1, matrices[1], matrices[2] > 1
    wide = _VECTOR_BYTES // itemsize
    sharing = 1 if per_image else count  # images that can lie in one vector

    def filled(used: int) -> float:
        return used / _round_up(used, wide)

    images_in_lanes = per_channel or filled(sharing) > filled(channels)
    used = min(sharing, wide * max(4 // channels, 1)) if images_in_lanes else channels
    vector = _NARROW if used <= _NARROW else wide
    planes, lanes = channels if images_in_lanes else 1, _round_up(used, vector)
    images = used if images_in_lanes else 1
    blocks = math.ceil(count / images)

    order = 4 if sampling.interpolation == "bicubic" else 2
    taps = blocks * planes * lanes // vector * views * math.prod(sampling.size) * order**2
    threads = max(min(threads, taps // _SHARE_TAPS), 1)
    stripes = 1 if blocks >= 8 * threads else threads // math.gcd(blocks, threads)
    stripes = max(min(stripes, _STRIPE_BYTES // (math.prod(shape) * itemsize)), min(stripes, 2))
    threads = min(threads, blocks * stripes)
    edges = [blocks * stripes * share // threads for share in range(threads + 1)]
    tile = min(max(_TILE_BYTES // (planes * lanes * itemsize) // 32 * 32, 64), 256)
    return Plan(
        Geometry(height, width, *sampling.size, PADDINGS.index(sampling.padding), sampling.alpha),
        Layout(images_in_lanes, images, planes, lanes, tile, stripes),
        (0,) * order,
        (0,) * vector,
        list(zip(edges, edges[1:], strict=False)),
    )


def _round_up(number: int, multiple: int) -> int:
    return math.ceil(number / multiple) * multiple


@cache
def _kernel(
    function: Callable[..., None], dtype: np.dtype, order: Constant, lanes: Constant
) -> Callable[..., None]:
    # Left to itself, numba would compile again for every mix of contiguous and strided tensors.
    real = numba.from_dtype(dtype)
    tensor, mix, matrices = real[:, :, :], real[:, :, ::1], numba.float64[:, :, :, :, ::1]
    if function is kernels.forward:
        arrays = [tensor, tensor, matrices, mix, real[::1]]
    else:
        arrays = [real[:, :, :, :], matrices, mix, tensor, tensor, matrices, mix]
    examples = Geometry(0, 0, 0, 0, 0, 0.0), Layout(True, 0, 0, 0, 0, 0), order, lanes, (0, 0)
    return compile_kernel(function, (*arrays, *map(numba.typeof, examples)))
