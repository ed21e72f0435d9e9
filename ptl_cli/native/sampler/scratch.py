"""The kernels' working memory, kept between calls: fresh pages cost as much as filling them."""

import math
import threading
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from ptl_cli.native.sampler.plan import CACHE_LINE, POINT_ROWS, TILE, Plan, aligned
from ptl_cli.native.vectors import Emitter, emitting

_KEPT_BYTES = 64 * 2**20
_KEPT_PLANS = 256
_GAP = 8192  # between shares, or one core's prefetcher keeps taking lines from the other


class Scratch(NamedTuple):
    """One share's memory. A table has a row of TILE // lanes entries for each of its quantities."""

    source: np.ndarray  # a block of the input
    to_source: np.ndarray  # the gradient to it
    warped: np.ndarray  # a tile of one view
    to_warped: np.ndarray
    mixed: np.ndarray  # a tile of the mix's output, or of the gradient to it
    pull: np.ndarray  # (2, TILE): the gradient to the sampled column and row, lane by lane
    packed: np.ndarray  # the range of the source's pixels that is filled
    points: np.ndarray  # table of x, y; u, v, 1 / w
    offsets: np.ndarray  # table of the taps' columns, then their rows; a pair adds up to a place
    weights: np.ndarray  # table of the same taps' weights, then of the weights' slopes
    to_matrices: np.ndarray  # this share's part of each sum
    to_mix: np.ndarray


class TeamScratch(NamedTuple):
    first: Scratch
    stride: int  # bytes from one share's scratch to the next
    by_share: Scratch  # all of them, along a new first axis


class _Kept(threading.local):
    def __init__(self) -> None:
        self.memory = np.empty(0, np.uint8)
        self.carved: dict[tuple[Plan, bool], TeamScratch] = {}


_kept = _Kept()


def team_scratch(plan: Plan, wants_images: bool) -> TeamScratch:
    """Scratch for each of the plan's shares. This thread's next call may overwrite it."""
    if team := _kept.carved.get((plan, wants_images)):
        return team
    parts = _parts(plan, wants_images)
    lines = [math.ceil(math.prod(shape) * dtype.itemsize / CACHE_LINE) for shape, dtype in parts]
    *starts, end = (np.cumsum([0, *lines]) * CACHE_LINE).tolist()
    stride, memory = end + _GAP, _kept.memory
    if plan.job.shares * stride > len(memory) or len(_kept.carved) > _KEPT_PLANS:
        memory = aligned((plan.job.shares * stride,), memory.dtype)

    first = Scratch(*(np.ndarray(*part, memory, starts[i]) for i, part in enumerate(parts)))
    by_share = (
        np.ndarray((plan.job.shares, *one.shape), one.dtype, memory, start, (stride, *one.strides))
        for one, start in zip(first, starts, strict=True)
    )
    team = TeamScratch(first, stride, Scratch(*by_share))
    if len(memory) <= _KEPT_BYTES:
        if memory is not _kept.memory:
            _kept.memory, _kept.carved = memory, {}
        _kept.carved[plan, wants_images] = team
    return team


@intrinsic
def shifted(_: Any, scratch: Any, distance: Any) -> Any:
    """The same arrays, `distance` bytes further on."""

    def write(emit: Emitter) -> Any:
        arrays = []
        for kind, value in zip(
            scratch, cgutils.unpack_tuple(emit.builder, emit.args[0]), strict=True
        ):
            array = emit.context.make_array(kind)(emit.context, emit.builder, value)
            start = emit.builder.bitcast(array.data, cgutils.voidptr_t)
            array.data = emit.builder.bitcast(
                emit.builder.gep(start, [emit.args[1]]), array.data.type
            )
            arrays.append(array._getvalue())
        return emit.context.make_tuple(emit.builder, scratch, arrays)

    return scratch(scratch, distance), emitting(write)


def _parts(plan: Plan, wants_images: bool) -> list[tuple[tuple[int, ...], np.dtype]]:
    """The shape and dtype of each of Scratch's fields."""
    tile, taps = TILE // len(plan.lanes), 2 * len(plan.order)
    block = _staggered(plan.job.height * plan.job.width * len(plan.lanes))
    return [
        ((plan.planes, block), plan.dtype),
        ((plan.planes, block if wants_images else 0), plan.dtype),
        *[((plan.planes, _staggered(TILE)), plan.dtype)] * 3,
        ((2, _staggered(TILE)), plan.dtype),
        ((2,), np.dtype(np.int64)),
        ((POINT_ROWS * tile,), np.dtype(np.float64)),
        ((taps * tile,), np.dtype(np.uint32)),
        ((2 * taps * tile,), plan.dtype),
        (plan.matrices, np.dtype(np.float64)),
        (plan.mix, plan.dtype),
    ]


def _staggered(size: int) -> int:
    """A little more than `size`, so that planes do not all compete for the same cache sets."""
    return (math.ceil(size / 16) | 1) * 16
