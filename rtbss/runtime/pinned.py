"""State that kernels and C carry as one pointer.

numba would pass a tuple of arrays as its every word, which makes calls slow and the compiler slower still. Here a
kernel reads only the fields that it names, from where they lie.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

_WORD = ir.IntType(64)


class Pinned:
    """A NamedTuple of arrays and numbers, laid out at `address` for as long as this object lives.

    Kernels take it in place of the tuple, and must not let its arrays outlive it.
    """

    def __init__(self, state: tuple) -> None:
        self._state, self._words = state, np.array(_words_of(state), np.int64)
        self.address: int = self._words.ctypes.data
        self._numba_type_ = _Reference(numba.typeof(state))


def _words_of(value: Any) -> list[int]:
    if isinstance(value, tuple):
        return [word for part in value for word in _words_of(part)]
    if isinstance(value, np.ndarray):  # as numba has it, with no owner
        return [0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides]
    return [np.frombuffer(np.array(value).tobytes().ljust(8, b"\0"), np.int64)[0]]


def loader(example: tuple) -> Any:
    """Returns the function with which a kernel gets state like `example` back from its address."""
    kind = _Reference(numba.typeof(example))

    @intrinsic
    def load_state(_: Any, address: Any) -> Any:
        return kind(types.intp), lambda context, builder, signature, args: builder.inttoptr(args[0], _WORD.as_pointer())

    return load_state


class _Reference(types.Type):
    def __init__(self, state: Any) -> None:
        self.state = state
        super().__init__(f"Pinned({state.instance_class.__module__}.{state.instance_class.__name__})")

    @property
    def key(self) -> Any:
        return self.state

    def field(self, name: str) -> tuple[Any, int]:
        """Its type, and the word at which it starts."""
        place = self.state.fields.index(name)
        kind = self.state[place]
        return _Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind, sum(map(_size, self.state[:place]))


def _size(kind: Any) -> int:
    if isinstance(kind, types.BaseTuple):
        return sum(map(_size, kind))
    return 5 + 2 * kind.ndim if isinstance(kind, types.Array) else 1


@register_model(_Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:
        return kind.field(name)[0] if name in kind.state.fields else None


@lower_getattr_generic(_Reference)
def _load_field(context: Any, builder: Any, kind: _Reference, words: Any, name: str) -> Any:
    field, start = kind.field(name)
    place = builder.gep(words, [_WORD(start)])
    if isinstance(field, _Reference):
        return place
    value = builder.load(builder.bitcast(place, context.get_data_type(field).as_pointer()), align=8)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))  # so that it may leave a loop
    return impl_ret_borrowed(context, builder, field, context.data_model_manager[field].from_data(builder, value))


@unbox(_Reference)
def _unbox(_: _Reference, pinned: Any, call: Any) -> NativeValue:
    address = call.pyapi.object_getattr_string(pinned, "address")
    words = call.builder.bitcast(call.pyapi.long_as_voidptr(address), _WORD.as_pointer())
    call.pyapi.decref(address)
    return NativeValue(words)
