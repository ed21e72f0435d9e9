"""Square matrices held in registers, a vector to a row, for products and transposes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ptl_cli.native.vectors import Emitter, Vector, emitting


def _square(dtype: Any, width: int) -> Any:
    return types.UniTuple(Vector(dtype, width), width)


def _rows(emit: Emitter, argument: int) -> list[Any]:
    return list(cgutils.unpack_tuple(emit.builder, emit.args[argument]))


@intrinsic
def zero_square(_: Any, like: Any, lanes: Any) -> Any:
    square = _square(like.dtype, len(lanes))
    return square(like, lanes), emitting(lambda emit: emit.context.get_constant_null(square))


@intrinsic
def load_square(_: Any, array: Any, position: Any, lanes: Any) -> Any:
    square = _square(array.dtype, len(lanes))

    def write(emit: Emitter) -> Any:
        places = [emit.address(0, row * len(lanes), square.dtype) for row in range(len(lanes))]
        return cgutils.pack_array(emit.builder, [emit.builder.load(at, align=1) for at in places])

    return square(array, types.intp, lanes), emitting(write)


@intrinsic
def store_square(_: Any, array: Any, position: Any, square: Any) -> Any:
    def write(emit: Emitter) -> None:
        for row, value in enumerate(_rows(emit, 2)):
            emit.builder.store(value, emit.address(0, row * len(square), square.dtype), align=1)

    return types.none(array, types.intp, square), emitting(write)


def _strided_row(emit: Emitter, row: int, vector: Vector) -> tuple[Any, Any]:
    """Where a row of the first argument starts, and whether it exists: if not, row 0 stands in."""
    matrix, builder = emit.array(0), emit.builder
    number = emit.context.get_constant(types.intp, row)
    exists = builder.icmp_signed("<", number, builder.extract_value(matrix.shape, 0))
    step = builder.mul(
        builder.select(exists, number, number.type(0)), builder.extract_value(matrix.strides, 0)
    )
    first = builder.bitcast(emit.address(0), ir.IntType(8).as_pointer())
    return emit.pointer_to(vector, builder.gep(first, [step])), exists


@intrinsic
def load_columns(_: Any, matrix: Any, column: Any, lanes: Any) -> Any:
    """`matrix[:, column : column + width]`, over zeros. Each row must be contiguous."""
    square = _square(matrix.dtype, len(lanes))

    def write(emit: Emitter) -> Any:
        nothing = emit.context.get_constant_null(square.dtype)
        places = [_strided_row(emit, row, square.dtype) for row in range(len(lanes))]
        rows = [
            emit.builder.select(exists, emit.builder.load(at, align=1), nothing)
            for at, exists in places
        ]
        return cgutils.pack_array(emit.builder, rows)

    return square(matrix, types.intp, lanes), emitting(write)


@intrinsic
def store_columns(_: Any, matrix: Any, column: Any, square: Any) -> Any:
    """The reverse of `load_columns`."""

    def write(emit: Emitter) -> None:
        # Backwards, so that the first row overwrites the spare ones that were sent to its place.
        for row, value in reversed(list(enumerate(_rows(emit, 2)))):
            emit.builder.store(value, _strided_row(emit, row, square.dtype)[0], align=1)

    return types.none(matrix, types.intp, square), emitting(write)


@intrinsic
def transposed(_: Any, square: Any) -> Any:
    width, half = len(square), len(square) // 2
    zipped = [lane // 2 + width * (lane % 2) for lane in range(2 * width)]

    def write(emit: Emitter) -> Any:
        rows = _rows(emit, 0)
        for _ in range(width.bit_length() - 1):  # log2(width) perfect shuffles make a transpose
            rows = [
                emit.shuffle(rows[row], rows[row + half], picks)
                for row in range(half)
                for picks in (zipped[:width], zipped[width:])
            ]
        return cgutils.pack_array(emit.builder, rows)

    return square(square), emitting(write)


@intrinsic
def add_outer(_: Any, square: Any, vector: Any, array: Any, position: Any, stride: Any) -> Any:
    """Add `vector * array[position + row * len(stride)]` to each row."""

    def write(emit: Emitter) -> Any:
        rows = _rows(emit, 0)
        for row, value in enumerate(rows):
            factor = emit.builder.load(emit.address(2, row * len(stride)))
            rows[row] = emit.arithmetic(
                "fadd", value, emit.arithmetic("fmul", emit.args[1], factor)
            )
        return cgutils.pack_array(emit.builder, rows)

    return square(square, vector, array, types.intp, stride), emitting(write)
