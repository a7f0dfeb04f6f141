"""The compiler's options, in one place."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core.ccallback import CFunc

from rtbss.runtime.kernel_cache import cache_for
from rtbss.runtime.pipelines import KernelCompiler, PartCompiler

# No `nnan` or `ninf`, so that tests for them survive, and no `reassoc`, so that sums keep one order.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "nsz"}}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles for the updater: releases the GIL, and may allocate."""
    return _cached(function, **_OPTIONS)


def realtime[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles for the audio thread. Without numba's runtime, code that would allocate does not compile."""
    return _cached(function, _nrt=False, **_OPTIONS)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of other kernels, never called from Python. It may not allocate."""
    options = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(function, pipeline_class=PartCompiler, **options, **_OPTIONS)


def c_callback(function: Callable[..., Any], signature: Any) -> Any:
    """Compiles `function`, now, into one that C can call."""
    callback = CFunc(function, (signature.args, signature.return_type), {}, {"_nrt": False, **_OPTIONS})
    callback._cache = cache_for(function)
    callback.compile()
    return callback


def _cached[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    compiled = numba.njit(function, nogil=True, no_cfunc_wrapper=True, pipeline_class=KernelCompiler, **options)
    compiled._cache = cache_for(function)
    return compiled
