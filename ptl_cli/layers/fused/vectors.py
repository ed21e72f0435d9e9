"""SIMD vectors for numba: `load`, `store`, `+`, `*` and `total`.

The kernels' inner loops are often a single vector long, where LLVM's loop vectoriser costs more
than it saves. Explicit vectors also stay in registers across a loop. LLVM lowers them for any CPU.

numba compiles a function once per length of a tuple, so a tuple of zeros carries a compile-time
number. `lanes` is such a tuple, and its length is the vector's width.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Constant = tuple[int, ...]
_INDEX = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype} x {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def _address(context: Any, builder: Any, signature: Any, args: Any, target: Any) -> Any:
    """Where `args[0][args[1], args[2]]` lies, as a pointer to a `target`."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = [context.cast(builder, args[i], signature.args[i], types.intp) for i in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, signature.args[0], array, index)
    return builder.bitcast(pointer, context.get_value_type(target).as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(picks))(picks))


@intrinsic
def zeros(_: Any, like: Any, lanes: Any) -> Any:
    """A vector of zeros, with the dtype of the array `like`."""
    vector = Vector(like.dtype, len(lanes))
    return vector(like, lanes), lambda context, *_: context.get_constant_null(vector)


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    """`array[row, column : column + len(lanes)]`, unchecked."""
    vector = Vector(array.dtype, len(lanes))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, vector), align=1)

    return vector(array, row, column, lanes), emit


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """`array[row, column : column + width] = vector`, unchecked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, signature, args, vector), align=1)

    return types.none(array, row, column, vector), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a vector's lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (value,) = args
        while (half := value.type.count // 2) > 0:
            low = _shuffle(builder, value, value, list(range(half)))
            high = _shuffle(builder, value, value, list(range(half, 2 * half)))
            value = builder.fadd(low, high)
        return builder.extract_element(value, _INDEX(0))

    return vector.dtype(vector), emit


@intrinsic
def column_of(_: Any, array: Any, column: Any, length: Any) -> Any:
    """`array[: len(length), column]` as a tuple, which stays in registers."""
    result = types.UniTuple(array.dtype, len(length))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        indexed = result(array, types.intp, column)
        rows = [context.get_constant(types.intp, row) for row in range(len(length))]
        places = [_address(context, builder, indexed, (args[0], row, args[1]), array.dtype) for row in rows]
        return context.make_tuple(builder, result, [builder.load(place) for place in places])

    return result(array, column, length), emit


@intrinsic
def copy_transposed(_: Any, target: Any, source: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Copy the square of `source` at (row, column) to `target` at (column, row), transposed."""
    width = len(lanes)
    vector = Vector(source.dtype, width)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def line(array: int, first: int, second: int, step: int) -> Any:
            indexed = vector(signature.args[array], types.intp, types.intp)
            index = builder.add(args[first], args[first].type(step)), args[second]
            return _address(context, builder, indexed, (args[array], *index), vector)

        lines = [builder.load(line(1, 2, 3, step), align=1) for step in range(width)]
        half = width // 2
        zipped = [lane // 2 + width * (lane % 2) for lane in range(2 * width)]
        for _ in range(width.bit_length() - 1):  # log2(width) perfect shuffles transpose a square
            lines = [
                _shuffle(builder, lines[i], lines[i + half], picks)
                for i in range(half)
                for picks in (zipped[:width], zipped[width:])
            ]
        for step, value in enumerate(lines):
            builder.store(value, line(0, 3, 2, step), align=1)

    return types.none(target, source, types.intp, types.intp, lanes), emit


def _define(operation: Callable[..., Any], instruction: str) -> None:
    """Teach numba `vector <operation> vector` and `vector <operation> scalar`."""

    @type_callable(operation)
    def infer(_: Any) -> Any:
        def result(left: Any, right: Any) -> Vector | None:
            return left if isinstance(left, Vector) and right in (left, left.dtype) else None

        return result

    @lower_builtin(operation, Vector, Vector)
    @lower_builtin(operation, Vector, types.Float)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = args
        if right.type != left.type:
            right = builder.insert_element(left, right, _INDEX(0))
            right = _shuffle(builder, right, right, [0] * left.type.count)
        return getattr(builder, instruction)(left, right, flags=["contract"])  # allows FMA


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.mul, "fmul")
