"""The compiler's options and its cache, in one place."""

import functools
import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# No `nnan` or `ninf`, so that tests for them survive, and no `reassoc`, so that sums keep one order.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "nsz"}}
_ANY_ORDER = {"contract", "nsz", "reassoc"}


def kernel(function: Function) -> Function:
    """Compiles for the updater: releases the GIL, and may allocate."""
    return _cached(function, functools.partial(numba.njit, nogil=True, **_OPTIONS))


def summing(function: Function) -> Function:
    """A `kernel` whose sums may be taken in any order, so that they vectorize. The order is the same in every run."""
    return _cached(function, functools.partial(numba.njit, nogil=True, error_model="numpy", fastmath=_ANY_ORDER))


def realtime(function: Function) -> Function:
    """Compiles for the audio thread. Without numba's runtime, code that would allocate does not compile."""
    return _cached(function, functools.partial(numba.njit, nogil=True, _nrt=False, **_OPTIONS))


def inlined(function: Function) -> Function:
    """A part of other kernels, never called from Python. It may not allocate."""
    options = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(**options, **_OPTIONS)(function)


def c_callback(function: Callable[..., Any], signature: Any) -> Any:
    """Compiles `function`, now, into one that C can call."""
    return _cached(function, functools.partial(numba.cfunc, signature, _nrt=False, **_OPTIONS))


def _cached(function: Function, compiler: Callable[..., Any]) -> Function:
    """numba notices edits to a kernel's own file only, so the folder is named after all that it imports."""
    chosen = numba.config.CACHE_DIR
    base = Path(chosen) if chosen else Path(__file__).parents[1] / "__pycache__"
    numba.config.CACHE_DIR = str(base / f"kernels-{_fingerprint(function.__module__)}")
    try:
        return compiler(cache=True)(function)
    except RuntimeError:  # no folder is writable
        return compiler(cache=False)(function)
    finally:
        numba.config.CACHE_DIR = chosen


@functools.cache
def _fingerprint(name: str) -> str:
    module = sys.modules[name]
    source = Path(inspect.getfile(module)).read_text(encoding="utf-8")
    homes = {value.__name__ for value in vars(module).values() if inspect.ismodule(value)}
    homes |= set(re.findall(r"^from (rtbss\S*) import", source, re.MULTILINE))
    digest = hashlib.sha256(source.encode())
    for home in sorted(homes):
        if home.startswith("rtbss.") and not hasattr(sys.modules[home], "__path__"):  # a package holds no code
            digest.update(_fingerprint(home).encode())
    return digest.hexdigest()[:12]
