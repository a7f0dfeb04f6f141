"""Sixteen float32 values as one value in kernels, with +, -, * and /.

LLVM gives up on vectorizing a loop that writes to several arrays. This type is its vector type, which it maps
to whatever the processor has (AVX-512, AVX2, NEON), and each lane's arithmetic keeps a fixed order.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from rtbss.runtime.jit import inlined

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_TWO_VECTORS = ir.VectorType(ir.FloatType(), 2 * WIDTH)
_INT = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


LANES = _Vector()


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def aligned_zeros(*shape: int) -> np.ndarray:
    """float32 zeros that start on a cache line, so that no load straddles two."""
    count = math.prod(shape)
    spare = np.zeros(count + WIDTH, np.float32)
    skip = -spare.ctypes.data // spare.itemsize % WIDTH
    return spare[skip : skip + count].reshape(shape)


@intrinsic
def shaped(_: Any, array: Any, last_sizes: Any) -> Any:
    """`array`, with the promise that its shape ends in these constants. Its addresses then cost no multiplications."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        view, known = context.make_array(array)(context, builder, args[0]), cgutils.unpack_tuple(builder, args[1])
        view.shape = cgutils.pack_array(builder, cgutils.unpack_tuple(builder, view.shape)[: -len(known)] + known)
        return impl_ret_borrowed(context, builder, array, view._getvalue())

    return (array(array, last_sizes), generate) if array.layout == "C" else None


def pointer(context: Any, builder: Any, signature: Any, args: Any, vector: Any = _VECTOR) -> Any:
    """For intrinsics whose first arguments are an array and an index."""
    kind, index_kinds = signature.args[:2]
    index = cgutils.unpack_tuple(builder, args[1])
    index = [context.cast(builder, i, own, types.intp) for i, own in zip(index, index_kinds, strict=True)]
    index += [context.get_constant(types.intp, 0)] * (kind.ndim - len(index))
    array = context.make_array(kind)(context, builder, args[0])
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kind, array, index), vector.as_pointer())


def _is_plain(array: Any, kind: Any = types.float32) -> bool:
    return array.dtype == kind and array.layout == "C"


def _widened(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == LANES:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), context.cast(builder, value, kind, types.float32), _INT(0))
    return _shuffled(builder, first, first, [0] * WIDTH)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The 16 values from `array[index]` on, unchecked. Indices left out at the end are 0."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(pointer(context, builder, signature, args), align=4)

    return (LANES(array, index), generate) if _is_plain(array) else None


@intrinsic
def load_shorts(_: Any, array: Any, index: Any) -> Any:
    """The same from int16."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shorts = pointer(context, builder, signature, args, ir.VectorType(ir.IntType(16), WIDTH))
        return builder.sitofp(builder.load(shorts, align=2), _VECTOR)

    return (LANES(array, index), generate) if _is_plain(array, types.int16) else None


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], pointer(context, builder, signature, args), align=4)

    return (types.void(array, index, LANES), generate) if _is_plain(array) else None


def _shuffled(builder: Any, first: Any, second: Any, places: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(places))(list(places)))


@intrinsic
def load_complex(_: Any, array: Any, index: Any) -> Any:
    """The real and the imaginary parts of 16 complex64 values."""
    pair = types.UniTuple(LANES, 2)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        both = builder.load(pointer(context, builder, signature, args, _TWO_VECTORS), align=4)
        parts = [_shuffled(builder, both, both, range(part, 2 * WIDTH, 2)) for part in range(2)]
        return context.make_tuple(builder, pair, parts)

    return (pair(array, index), generate) if _is_plain(array, types.complex64) else None


@intrinsic
def store_complex(_: Any, array: Any, index: Any, real: Any, imaginary: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        both = _shuffled(builder, args[2], args[3], [n // 2 + n % 2 * WIDTH for n in range(2 * WIDTH)])
        builder.store(both, pointer(context, builder, signature, args, _TWO_VECTORS), align=4)

    return (types.void(array, index, LANES, LANES), generate) if _is_plain(array, types.complex64) else None


@intrinsic
def flipped(_: Any, value: Any) -> Any:
    """The last lane first."""
    return LANES(LANES), lambda context, builder, signature, args: _shuffled(
        builder, args[0], args[0], range(WIDTH)[::-1]
    )


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """`number` in every lane."""
    return LANES(number), lambda context, builder, signature, args: _widened(context, builder, args[0], number)


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, width = args[0], WIDTH
        while width := width // 2:
            sums = builder.fadd(*[_shuffled(builder, sums, sums, range(start, start + width)) for start in (0, width)])
        return builder.extract_element(sums, _INT(0))

    return types.float32(LANES), generate


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f32"), args)

    return LANES(LANES), generate


@intrinsic
def rough_log2(_: Any, value: Any) -> Any:
    """Of positive lanes, to within 0.09: a float's bits, read as an integer, are nearly its logarithm."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.sitofp(builder.bitcast(args[0], ir.VectorType(_INT, WIDTH)), _VECTOR)
        return builder.fsub(builder.fmul(bits, _VECTOR([2.0**-23] * WIDTH)), _VECTOR([127.0] * WIDTH))

    return LANES(LANES), generate


@intrinsic
def rough_exp2(_: Any, value: Any) -> Any:
    """The inverse of `rough_log2`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.fmul(builder.fadd(args[0], _VECTOR([127.0] * WIDTH)), _VECTOR([2.0**23] * WIDTH))
        return builder.bitcast(builder.fptosi(bits, ir.VectorType(_INT, WIDTH)), _VECTOR)

    return LANES(LANES), generate


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """left * right + addend. In a sum of two products the compiler would fuse either, not always the same one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{WIDTH}f32"), args)

    return LANES(LANES, LANES, LANES), generate


def _binary(instruction: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on two operands, of which one may be a plain number."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return instruction(builder, *map(_widened, [context] * 2, [builder] * 2, args, signature.args, strict=True))

        return LANES(left, right), generate

    return apply


larger = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
smaller = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


def _result_type(left: Any, right: Any) -> Any:
    plain = all(kind == LANES or isinstance(kind, types.Number) for kind in (left, right))
    return LANES if plain and LANES in (left, right) else None


def _define(name: str, *operators: Any) -> None:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = map(_widened, [context] * 2, [builder] * 2, args, signature.args, strict=True)
        return getattr(builder, name)(*operands, flags=["contract"])

    for symbol in operators:
        type_callable(symbol)(lambda _: _result_type)
        for kinds in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
            lower_builtin(symbol, *kinds)(generate)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)


@inlined
def clamped(value: Any, lowest: float, highest: float) -> Any:
    """NaN becomes `lowest`."""
    return smaller(larger(value, lowest), highest)
