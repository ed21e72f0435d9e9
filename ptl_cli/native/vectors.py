"""SIMD vectors for numba: `load`, `store`, `+`, `*` and `total`.

A tap is one vector, so there is no inner loop for LLVM to vectorise: we say it outright, and LLVM
lowers it for any CPU. Positions count elements from the start of a contiguous array, unchecked.

numba compiles a function once for each length of a tuple, so a tuple of zeros carries a
compile-time number. `lanes` is such a tuple, and its length is the vector's width.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Constant = tuple[int, ...]
_LANE = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype} x {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


class Emitter:
    """What an intrinsic needs to write its LLVM instructions."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self.context, self.builder, self.types, self.args = context, builder, signature.args, args

    def array(self, argument: int) -> Any:
        struct = self.context.make_array(self.types[argument])
        return struct(self.context, self.builder, self.args[argument])

    def address(self, argument: int, step: int = 0, target: Any = None) -> Any:
        """In the array at `argument`, `step` elements past the position that follows it."""
        first = self.builder.gep(self.array(argument).data, [self.args[argument + 1]])
        pointer = self.builder.gep(first, [_LANE(step)])
        return pointer if target is None else self.pointer_to(target, pointer)

    def pointer_to(self, target: Any, pointer: Any) -> Any:
        return self.builder.bitcast(pointer, self.context.get_value_type(target).as_pointer())

    def shuffle(self, first: Any, second: Any, picks: list[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(_LANE, len(picks))(picks))

    def arithmetic(self, instruction: str, vector: Any, other: Any) -> Any:
        if other.type != vector.type:
            other = self.builder.insert_element(vector, other, _LANE(0))
            other = self.shuffle(other, other, [0] * vector.type.count)
        return getattr(self.builder, instruction)(vector, other, flags=["contract"])  # allows FMA


def emitting(write: Callable[[Emitter], Any]) -> Callable[..., Any]:
    return lambda context, builder, *call: write(Emitter(context, builder, *call))


@intrinsic
def zeros(_: Any, like: Any, lanes: Any) -> Any:
    """A vector of zeros, with the dtype of the array `like`."""
    vector = Vector(like.dtype, len(lanes))
    return vector(like, lanes), emitting(lambda emit: emit.context.get_constant_null(vector))


@intrinsic
def load(_: Any, array: Any, position: Any, lanes: Any) -> Any:
    vector = Vector(array.dtype, len(lanes))

    def write(emit: Emitter) -> Any:
        return emit.builder.load(emit.address(0, target=vector), align=1)

    return vector(array, types.intp, lanes), emitting(write)


@intrinsic
def store(_: Any, array: Any, position: Any, vector: Any) -> Any:
    def write(emit: Emitter) -> None:
        emit.builder.store(emit.args[2], emit.address(0, target=vector), align=1)

    return types.none(array, types.intp, vector), emitting(write)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a vector's lanes."""

    def write(emit: Emitter) -> Any:
        (value,) = emit.args
        while (half := value.type.count // 2) > 0:
            low = emit.shuffle(value, value, list(range(half)))
            value = emit.builder.fadd(low, emit.shuffle(value, value, list(range(half, 2 * half))))
        return emit.builder.extract_element(value, _LANE(0))

    return vector.dtype(vector), emitting(write)


def _define(operation: Callable[..., Any], instruction: str) -> None:
    """Teach numba `vector <operation> vector` and `vector <operation> scalar`."""

    @type_callable(operation)
    def infer(_: Any) -> Any:
        def result(left: Any, right: Any) -> Vector | None:
            return left if isinstance(left, Vector) and right in (left, left.dtype) else None

        return result

    for right in (Vector, types.Float):
        lower_builtin(operation, Vector, right)(
            emitting(lambda emit: emit.arithmetic(instruction, *emit.args))
        )


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.mul, "fmul")
