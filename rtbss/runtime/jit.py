"""The compiler's options, in one place."""

from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.core.ccallback import CFunc
from numba.core.cgutils import unpack_tuple
from numba.extending import intrinsic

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


def far_call(compiled: Any, *arguments: Any) -> tuple[Callable[[], int], Any]:
    """For a large kernel that takes `arguments` of these types, and returns nothing.

    Gives a function that finds its address, and one with which other kernels call that address. If they named the
    kernel, they would each compile a copy.
    """

    def address() -> int:
        compiled.compile(arguments)
        result = compiled.overloads[arguments]
        return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        callee = builder.inttoptr(args[0], context.call_conv.get_function_type(types.void, arguments).as_pointer())
        context.call_conv.call_function(builder, callee, types.void, arguments, unpack_tuple(builder, args[1]))

    @intrinsic
    def call(_: Any, place: Any, values: Any) -> Any:
        return types.void(types.intp, types.Tuple(arguments)), generate

    return address, call


def _cached[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    compiled = numba.njit(function, nogil=True, no_cfunc_wrapper=True, pipeline_class=KernelCompiler, **options)
    compiled._cache = cache_for(function)
    return compiled
