"""Sixteen real or complex float64 values as one value in kernels, for the algebra of 16 bins at once.

They have +, -, * and division by real values. In memory they are the last axes of an array: (real | imaginary, 16).
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from rtbss.runtime.simd import LANES, WIDTH, pointer

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_ZERO = _VECTOR([0.0] * WIDTH)
_FUSED = ["contract"]


class _Wide(types.Type):
    def __init__(self, parts: int) -> None:
        self.parts = parts
        super().__init__(f"Wide{parts}")


_REAL, _COMPLEX = _Wide(1), _Wide(2)


@register_model(_Wide)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.ArrayType(_VECTOR, kind.parts))


def _parts(context: Any, builder: Any, value: Any, kind: Any) -> list[Any]:
    if isinstance(kind, _Wide):
        return cgutils.unpack_tuple(builder, value)
    if kind == LANES:
        return [builder.fpext(value, _VECTOR)]
    first = builder.insert_element(_ZERO, context.cast(builder, value, kind, types.float64), cgutils.int32_t(0))
    return [builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, WIDTH)([0] * WIDTH))]


def _generator(instructions: Callable[..., list[Any]]) -> Any:
    """`instructions` get the builder and each operand's parts, and give the result's."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = (_parts(context, builder, *operand) for operand in zip(args, signature.args, strict=True))
        found = instructions(builder, *operands)
        return found[0] if signature.return_type == LANES else cgutils.pack_array(builder, found)

    return generate


def _unary(result: Any, instructions: Callable[..., list[Any]]) -> Any:
    return intrinsic(lambda _, value: (result(value), _generator(instructions)))


def _both(parts: list[Any]) -> list[Any]:
    return [*parts, _ZERO][:2]


def _sum(name: str) -> Callable[..., list[Any]]:
    def instructions(builder: Any, left: list[Any], right: list[Any]) -> list[Any]:
        pairs = list(zip(_both(left), _both(right), strict=True))[: max(len(left), len(right))]
        return [getattr(builder, name)(*pair, flags=_FUSED) for pair in pairs]

    return instructions


def _product(builder: Any, left: list[Any], right: list[Any]) -> list[Any]:
    terms = [builder.fmul(one, other, flags=_FUSED) for one in left for other in right]
    if len(terms) < 4:
        return terms
    return [builder.fsub(terms[0], terms[3], flags=_FUSED), builder.fadd(terms[1], terms[2], flags=_FUSED)]


def _quotient(builder: Any, left: list[Any], right: list[Any]) -> list[Any]:
    (divisor,) = right
    return _product(builder, left, [builder.fdiv(_VECTOR([1.0] * WIDTH), divisor)])


def _root(builder: Any, value: list[Any]) -> list[Any]:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    return [builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f64"), value)]


def _widest(*kinds: Any) -> Any:
    return _COMPLEX if _COMPLEX in kinds else _REAL if _REAL in kinds else None


def _define(instructions: Callable[..., list[Any]], *operators: Any) -> None:
    for symbol in operators:
        type_callable(symbol)(lambda _: lambda left, right: _widest(left, right))
        for kinds in (_Wide, _Wide), (_Wide, types.Number), (types.Number, _Wide):
            lower_builtin(symbol, *kinds)(_generator(instructions))


_define(_sum("fadd"), operator.add, operator.iadd)
_define(_sum("fsub"), operator.sub, operator.isub)
_define(_product, operator.mul, operator.imul)
_define(_quotient, operator.truediv)

widened = _unary(_REAL, lambda builder, value: value)  # from a number, or from float32 lanes
narrowed = _unary(LANES, lambda builder, value: [builder.fptrunc(value[0], ir.VectorType(ir.FloatType(), WIDTH))])
real = _unary(_REAL, lambda builder, value: value[:1])
imaginary = _unary(_REAL, lambda builder, value: value[1:])
conjugate = _unary(_COMPLEX, lambda builder, value: [value[0], builder.fneg(value[1])])
squared = _unary(_REAL, lambda builder, value: _product(builder, value, [value[0], builder.fneg(value[1])])[:1])
root = _unary(_REAL, _root)


@intrinsic
def joined(_: Any, real_part: Any, imaginary_part: Any) -> Any:
    """Each may be a number, float32 lanes or real values."""
    return _COMPLEX(real_part, imaginary_part), _generator(lambda builder, first, second: first + second)


@intrinsic
def if_positive(_: Any, test: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane. NaN is not positive."""
    result = _widest(test, then, otherwise)

    def instructions(builder: Any, sign: list[Any], first: list[Any], second: list[Any]) -> list[Any]:
        positive = builder.fcmp_ordered(">", sign[0], _ZERO)
        return [builder.select(positive, *pair) for pair in zip(_both(first), _both(second), strict=True)][
            : result.parts
        ]

    return result(test, then, otherwise), _generator(instructions)


def _places(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    first = pointer(context, builder, signature, args, _VECTOR)
    return [first, builder.gep(first, [cgutils.int32_t(1)])]


@intrinsic
def get(_: Any, array: Any, index: Any) -> Any:
    """The complex values at `array[index]`, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = _places(context, builder, signature, args)
        return cgutils.pack_array(builder, [builder.load(place, align=8) for place in places])

    return (_COMPLEX(array, index), generate) if array.dtype == types.float64 else None


@intrinsic
def put(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        parts = _both(_parts(context, builder, args[2], value))
        for part, place in zip(parts, _places(context, builder, signature, args), strict=True):
            builder.store(part, place, align=8)

    return (types.void(array, index, value), generate) if array.dtype == types.float64 else None
