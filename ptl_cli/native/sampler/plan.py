"""How a call's data is laid out, and its work shared among threads.

The kernels work on *blocks*, shaped (planes, pixels * lanes). Either a block holds several images,
with a lane for each image and a plane for each channel, or it holds one image, with a lane for
each channel and as many planes as that takes. Spare lanes hold zeros.
"""

import ctypes
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from llvmlite.binding import get_host_cpu_features

from ptl_cli.geometry.sampling import PADDINGS, Sampling
from ptl_cli.native.vectors import Constant

# Numbers in one plane of a tile, the output pixels that are made at a time. Fixed, so that the
# tables' strides are constants, and small, so that a tile stays in the first-level cache.
TILE = 1024
POINT_ROWS = 5
CACHE_LINE = 64

_VECTOR_BYTES = 64 if get_host_cpu_features().get("avx512f") else 32
_NARROW = 4  # lanes, for a few images of a few channels
_SHARE_TAPS = 20_000  # vector loads that repay another thread
_STRIPE_BYTES = 256 * 2**20  # for all the stripes' copies of the input gradient


class Job(NamedTuple):
    height: int
    width: int
    output_height: int
    output_width: int
    padding: int  # an index into PADDINGS
    alpha: float
    images_in_lanes: bool
    images: int  # in a block
    stripes: int  # parts of a block's output that different threads may make
    blocks: int
    shares: int  # each is a run of stripes, counted through all the blocks


@dataclass(frozen=True, eq=False)
class Plan:
    job: Job
    order: Constant  # taps along each axis
    lanes: Constant
    planes: int
    channels: int
    dtype: np.dtype
    matrices: tuple[int, ...]  # their shape
    mix: tuple[int, ...]  # the shape of its blocks

    def mix_blocks(self, by_view: np.ndarray) -> np.ndarray:
        """A (views, output channels, input channels) mix, as `mixing` wants it."""
        if self.job.images_in_lanes:
            return np.ascontiguousarray(by_view)
        views, width, side = len(by_view), len(self.lanes), self.planes * len(self.lanes)
        if side > self.channels:
            padded = np.zeros((views, side, side), self.dtype)
            padded[:, : self.channels, : self.channels] = by_view
            by_view = padded
        blocks = aligned((views, self.planes, side, width), self.dtype)
        blocks[:] = by_view.reshape(views, self.planes, width, side).swapaxes(2, 3)
        return blocks.reshape(self.mix)

    def mix_by_view(self, blocks: np.ndarray) -> np.ndarray:
        """The reverse of `mix_blocks`."""
        if self.job.images_in_lanes:
            return blocks
        views, width, side = len(blocks), len(self.lanes), self.planes * len(self.lanes)
        by_view = blocks.reshape(views, self.planes, side, width).swapaxes(2, 3)
        return by_view.reshape(views, side, side)[:, : self.channels, : self.channels]


@lru_cache(maxsize=256)
def make_plan(
    shape: tuple[int, ...],
    dtype: np.dtype,
    matrices: tuple[int, ...],
    mixes: bool,
    sampling: Sampling,
    threads: int,
) -> Plan:
    (count, channels, height, width), (output_height, output_width) = shape, sampling.size
    per_image, views, per_channel = matrices[0] > 1, matrices[1], matrices[2] > 1
    wide = max(_VECTOR_BYTES // dtype.itemsize, _NARROW)
    sharing = 1 if per_image else count  # images that may lie in one vector

    def vectors(used: int) -> int:
        return math.ceil(used / wide)

    images_in_lanes = (
        per_channel or channels == 1 or vectors(sharing) * channels < sharing * vectors(channels)
    )
    lanes = _NARROW if (sharing if images_in_lanes else channels) <= _NARROW else wide
    line = CACHE_LINE // dtype.itemsize
    if images_in_lanes and -sharing % line <= sharing // 4:  # few of its lanes would be spare
        # Two short vectors share each tap's lookups. The channels' mix lacks the registers.
        lanes = line
    images, planes = (min(sharing, lanes), channels) if images_in_lanes else (1, vectors(channels))
    order = 4 if sampling.interpolation == "bicubic" else 2
    blocks = math.ceil(count / images)

    taps = blocks * planes * views * output_height * output_width * order**2
    threads = max(min(threads, taps // _SHARE_TAPS), 1)
    stripes = 1 if blocks >= 8 * threads else threads // math.gcd(blocks, threads)
    stripes = min(stripes, max(_STRIPE_BYTES // (math.prod(shape) * dtype.itemsize), 2))
    work = images_in_lanes, images, stripes, blocks, min(threads, blocks * stripes)

    padding = PADDINGS.index(sampling.padding)
    job = Job(height, width, output_height, output_width, padding, sampling.alpha, *work)
    mix = views if mixes else 0, planes, planes if images_in_lanes else planes * lanes**2
    return Plan(job, (0,) * order, (0,) * lanes, planes, channels, dtype, tuple(matrices), mix)


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty array in which no vector straddles two cache lines."""
    memory = np.empty(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(
        shape, dtype, memory, -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % CACHE_LINE
    )
