"""Counters that threads share without a lock."""

from typing import Any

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
