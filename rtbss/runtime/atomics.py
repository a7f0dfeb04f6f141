"""Memory that threads share without a lock: counters, and state that C can carry as one pointer."""

from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from rtbss.runtime.jit import realtime


def counter() -> np.ndarray:
    """A number that one thread writes with `publish` and others read with `observe`."""
    return np.zeros(1, np.int64)


@intrinsic
def _load_acquire(_: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(context.make_array(array)(context, builder, args[0]).data, "acquire", 8)

    return types.int64(array), generate


@intrinsic
def _store_release(_: Any, array: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store_atomic(args[1], context.make_array(array)(context, builder, args[0]).data, "release", 8)

    return types.void(array, types.int64), generate


@realtime
def observe(count: np.ndarray) -> int:
    """Reads a counter. All that was written before it was published is then visible."""
    return _load_acquire(count)


@realtime
def publish(count: np.ndarray, value: int) -> None:
    _store_release(count, value)


@intrinsic
def _fence(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.fence("acq_rel")

    return types.void(), generate


@realtime
def fence() -> None:
    """No read moves past it, and no write moves before a write that precedes it. Only x86 sees to that by itself."""
    _fence()


@intrinsic
def _store_state(_: Any, address: Any, state: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[1], builder.inttoptr(args[0], args[1].type.as_pointer()), align=8)

    return types.void(types.intp, state), generate


@realtime
def _pin(address: int, state: tuple) -> None:
    _store_state(address, state)


class Pinned:
    """A NamedTuple of arrays, laid out at `address` for as long as this object lives.

    Passing the address takes a fraction of the time that numba needs to unpack the tuple on each call.
    """

    def __init__(self, state: tuple) -> None:
        self._state = state
        self._words = np.zeros(_words_in(state), np.int64)
        self.address: int = self._words.ctypes.data
        _pin(self.address, state)


def _words_in(state: Any) -> int:
    if isinstance(state, tuple):
        return sum(map(_words_in, state))
    # numba's array is five words, then its shape and its strides.
    return 5 + 2 * state.ndim if isinstance(state, np.ndarray) else 1


def loader(example: tuple) -> Any:
    """Returns the function with which a `realtime` kernel gets state like `example` back from its address."""
    kind = numba.typeof(example)

    @intrinsic
    def load_state(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(builder.inttoptr(args[0], context.get_value_type(kind).as_pointer()), align=8)

        return kind(types.intp), generate

    return load_state
