"""Arrays for kernels that run without numba's runtime, and so can neither allocate nor reshape."""

import math
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from ptl_cli.native.vectors import Emitter, emitting

_CACHE_LINE = 64


@intrinsic(prefer_literal=True)
def on_stack(_: Any, shape: Any, dtype: Any) -> Any:
    """An uninitialised array of a constant shape, which lasts until its function returns.

    Each thread has its own, and the compiler knows that it overlaps no other array.
    """
    if not all(isinstance(side, types.IntegerLiteral) for side in shape):
        return None
    sides = [side.literal_value for side in shape]
    kind = types.Array(dtype.dtype, len(sides), "C")

    def write(emit: Emitter) -> Any:
        element = emit.context.get_data_type(kind.dtype)
        room = cgutils.alloca_once(emit.builder, element, math.prod(sides))
        room.align = _CACHE_LINE
        return _array(emit, kind, room, [cgutils.intp_t(side) for side in sides])

    return kind(shape, dtype), emitting(write)


@intrinsic
def flat(_: Any, array: Any) -> Any:
    """A contiguous array, viewed as one row."""
    kind = array.copy(ndim=1)

    def write(emit: Emitter) -> Any:
        return _array(emit, kind, emit.array(0).data, [emit.array(0).nitems])

    return kind(array), emitting(write)


def _array(emit: Emitter, kind: Any, data: Any, shape: list[Any]) -> Any:
    item_size = cgutils.intp_t(kind.dtype.bitwidth // 8)
    strides = [item_size]
    for side in shape[:0:-1]:
        strides.insert(0, emit.builder.mul(strides[0], side))
    array = emit.context.make_array(kind)(emit.context, emit.builder)
    return populate_array(array, data, shape, strides, item_size, meminfo=None)._getvalue()
