"""SIMD operations on a block of neighbouring output pixels, for the image warp's kernel.

A block is one float32 `Vector` that holds its pixels in the output's own order (RGBRGB...), so it
can be stored as it is. Its width is padded to a power of two, because LLVM takes any other vector
apart at every branch. `channels` is a tuple whose length is the number of channels, as in
`vectors.py`. Nothing here checks bounds.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ptl_cli.native.vectors import Emitter, Vector, emitting

_INT, _FLOAT = ir.IntType(32), ir.FloatType()


def _block_pixels(channels: Any) -> int:
    """Sixteen pixels fill the widest registers. A pixel with many channels fills them alone."""
    return 16 if len(channels) <= 4 else 1


def _block_type(channels: Any) -> Vector:
    return Vector(types.float32, _power_of_two(_block_pixels(channels) * len(channels)))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


@intrinsic
def block_length(_: Any, channels: Any) -> Any:
    """The number of pixels in a block, as a constant."""
    length = _block_pixels(channels)
    return types.intp(channels), emitting(
        lambda emit: emit.context.get_constant(types.intp, length)
    )


@intrinsic
def interpolate(
    _: Any, image: Any, offsets: Any, across: Any, down: Any, first: Any, channels: Any
) -> Any:
    """Sample a contiguous (H, W, C) image bilinearly, for the block that starts at `first`.

    `offsets` holds the position of each sample's top left neighbour, and `across` and `down` how
    far past that pixel the sample lies. A left and a right neighbour are read in one load, whose
    length is rounded up to a power of two. To stay inside the image, the upper load has its spare
    values after the pair, and the lower load has them before it.
    """
    pixels, depth, size = _block_pixels(channels), len(channels), image.dtype.bitwidth // 8
    length = _power_of_two(max(2 * depth, 4 // size))
    spare = length - 2 * depth

    def write(emit: Emitter) -> Any:
        build, top, at = emit.builder, emit.array(0).data, emit.args[4]
        row = build.udiv(build.extract_value(emit.array(0).strides, 0), at.type(size))
        bottom = build.gep(top, [build.sub(row, at.type(spare))])
        table = build.gep(emit.array(1).data, [at])
        starts = [
            build.zext(build.load(build.gep(table, [_INT(n)])), at.type) for n in range(pixels)
        ]
        weight_across, weight_down = (_per_channel(emit, one, at, channels) for one in (2, 3))

        def along_row(base: Any, skip: int) -> Any:
            pairs = _gather(emit, [build.gep(base, [start]) for start in starts], length, size)
            lanes = [
                lane for lane in range(pixels * length) if skip <= lane % length < skip + depth
            ]
            left = _as_floats(emit, pairs, lanes)
            right = _as_floats(emit, pairs, [lane + depth for lane in lanes])
            return _mix(emit, left, right, weight_across)

        return _mix(emit, along_row(top, 0), along_row(bottom, spare), weight_down)

    signature = _block_type(channels)(image, offsets, across, down, types.intp, channels)
    return signature, emitting(write)


@intrinsic
def repeated(_: Any, pixel: Any, channels: Any) -> Any:
    """A block in which every pixel is the float32 array `pixel`."""

    def write(emit: Emitter) -> Any:
        values = _load(emit, emit.array(0).data, len(channels))
        return _picked(emit, values, list(range(len(channels))) * _block_pixels(channels))

    return _block_type(channels)(pixel, channels), emitting(write)


@intrinsic
def all_equal(_: Any, table: Any, first: Any, value: Any, channels: Any) -> Any:
    """Whether a float32 table has `value` for every pixel of the block that starts at `first`."""
    pixels = _block_pixels(channels)

    def write(emit: Emitter) -> Any:
        build, bits = emit.builder, ir.IntType(pixels)
        entries = _load(emit, emit.address(0), pixels)
        wanted = _picked(emit, build.insert_element(entries, emit.args[2], _INT(0)), [0] * pixels)
        matches = build.bitcast(build.fcmp_ordered("==", entries, wanted), bits)
        return build.icmp_unsigned("==", matches, bits(-1))

    return types.boolean(table, types.intp, types.float32, channels), emitting(write)


@intrinsic
def over(_: Any, block: Any, ground: Any, opacity: Any, first: Any, channels: Any) -> Any:
    """Lay `block` over `ground`. At an opacity of 0 or 1, a NaN in the other does not show."""

    def write(emit: Emitter) -> Any:
        build, (front, back) = emit.builder, emit.args[:2]
        share = _per_channel(emit, 2, emit.args[3], channels)
        is_clear, is_opaque = (
            build.fcmp_ordered("==", share, share.type([end] * block.width)) for end in (0.0, 1.0)
        )
        mixed = build.select(is_opaque, front, _mix(emit, back, front, share))
        return build.select(is_clear, back, mixed)

    return block(block, ground, opacity, types.intp, channels), emitting(write)


@intrinsic
def store_block(_: Any, array: Any, position: Any, block: Any, channels: Any) -> Any:
    """Store a block in a contiguous array, rounded if that holds whole numbers."""
    count = _block_pixels(channels) * len(channels)

    def write(emit: Emitter) -> None:
        build, values = emit.builder, emit.args[2]
        if isinstance(array.dtype, types.Integer):
            raised = emit.arithmetic("fadd", values, _FLOAT(0.5))
            whole = build.fptosi(raised, ir.VectorType(_INT, block.width))
            values = build.trunc(
                whole, ir.VectorType(ir.IntType(array.dtype.bitwidth), block.width)
            )
        values = emit.shuffle(values, values, list(range(count)))
        build.store(values, build.bitcast(emit.address(0), values.type.as_pointer()), align=1)

    return types.none(array, types.intp, block, channels), emitting(write)


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Ask for an element to be brought into the cache. One outside the array does no harm."""

    def write(emit: Emitter) -> None:
        place = emit.builder.bitcast(emit.address(0), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [place.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(emit.builder.module, kind, "llvm.prefetch.p0")
        for_reading, second_level, as_data = _INT(0), _INT(2), _INT(1)
        emit.builder.call(function, [place, for_reading, second_level, as_data])

    return types.none(array, types.intp), emitting(write)


def _load(emit: Emitter, place: Any, count: int) -> Any:
    vector = ir.VectorType(_FLOAT, count)
    return emit.builder.load(emit.builder.bitcast(place, vector.as_pointer()), align=1)


def _picked(emit: Emitter, vector: Any, lanes: Sequence[int]) -> Any:
    """Those lanes of a vector, padded with undefined ones to a power of two."""
    padding = _power_of_two(len(lanes)) - len(lanes)
    return emit.shuffle(vector, vector.type(ir.Undefined), [*lanes, *[vector.type.count] * padding])


def _per_channel(emit: Emitter, argument: int, first: Any, channels: Any) -> Any:
    """A block from a table that has one number for each pixel."""
    pixels = _block_pixels(channels)
    entries = _load(emit, emit.builder.gep(emit.array(argument).data, [first]), pixels)
    return _picked(emit, entries, [pixel for pixel in range(pixels) for _ in range(len(channels))])


def _gather(emit: Emitter, places: list[Any], length: int, size: int) -> Any:
    """Load `length` values of `size` bytes from each place, and join them in one vector.

    Ordinary loads are used, because gather instructions are slower on many processors.
    """
    build = emit.builder
    word_bytes = min(length * size, 8)
    part = ir.VectorType(ir.IntType(8 * word_bytes), length * size // word_bytes)
    parts = [build.load(build.bitcast(place, part.as_pointer()), align=1) for place in places]
    while len(parts) > 1:
        both = list(range(2 * parts[0].type.count))
        parts = [emit.shuffle(*two, both) for two in zip(parts[::2], parts[1::2], strict=True)]
    return build.bitcast(parts[0], ir.VectorType(ir.IntType(8 * size), length * len(places)))


def _as_floats(emit: Emitter, values: Any, lanes: list[int]) -> Any:
    """Those lanes of a vector of unsigned integers, or of the bits of floats, as a block."""
    width, parts = _power_of_two(len(lanes)), 32 // values.type.element.width
    floats = ir.VectorType(_FLOAT, width)
    if parts == 1:
        return emit.builder.bitcast(_picked(emit, values, lanes), floats)
    # One shuffle both picks the values and widens them, by putting zeros above each.
    zero = values.type.count
    picks = [pick for lane in lanes for pick in (lane, *[zero] * (parts - 1))]
    widened = emit.shuffle(values, values.type(None), picks + [zero] * (width * parts - len(picks)))
    return emit.builder.sitofp(emit.builder.bitcast(widened, ir.VectorType(_INT, width)), floats)


def _mix(emit: Emitter, start: Any, end: Any, share: Any) -> Any:
    step = emit.arithmetic("fmul", emit.arithmetic("fsub", end, start), share)
    return emit.arithmetic("fadd", start, step)
