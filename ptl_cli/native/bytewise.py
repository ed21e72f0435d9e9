"""What numba lacks for the warp's kernel: memory by the byte. Nothing here checks bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def word_at(_: Any, array: Any, offset: Any) -> Any:
    """The 64 bits that start `offset` bytes into the array."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.bitcast(_data(context, builder, array, args[0]), cgutils.voidptr_t)
        place = builder.bitcast(builder.gep(start, [args[1]]), ir.IntType(64).as_pointer())
        return builder.load(place, align=1)

    return types.uint64(array, types.intp), write


@intrinsic
def copy_bytes(_: Any, target: Any, source: Any, count: Any) -> Any:
    """A loop would spend most of a digit's short row in its slow tail."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
        to, start = (
            _data(context, builder, *one) for one in ((target, args[0]), (source, args[1]))
        )
        cgutils.raw_memcpy(builder, to, start, args[2], 1)

    return types.none(target, source, types.intp), write


def _data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return context.make_array(kind)(context, builder, array).data
