"""Compiled kernels on disk. The only user of numba's private cache classes.

numba notices edits to a kernel's own file only, so the folder is named after all that the file imports.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core import caching
from numba.core.runtime import rtsys
lazy from numba.misc.appdirs import user_cache_dir

_LONGEST_WINDOWS_FOLDER = 140  # characters: the names in it add up to 100, and a path may have 260


def cache_for(function: Callable[..., Any]) -> Any:
    return _Cache(function) if _home() else caching.NullCache()


class _Locator:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @classmethod
    def from_function(cls, function: Callable[..., Any], _: str) -> _Locator:
        return cls(function)

    def get_cache_path(self) -> str:
        return f"{_home()}{os.sep}kernels-{self.get_source_stamp()}"

    def ensure_cache_path(self) -> None:
        Path(self.get_cache_path()).mkdir(parents=True, exist_ok=True)

    def get_source_stamp(self) -> str:
        return _fingerprint(self._function.__module__)

    def get_disambiguator(self) -> str:
        return str(self._function.__code__.co_firstlineno)


class _Storage(caching.CompileResultCacheImpl):
    """The LLVM bitcode is read only if another kernel is compiled around this one: it would take 0.1 s and 20 MB."""

    _locator_classes = (_Locator,)

    def reduce(self, compiled: Any) -> tuple:
        module = compiled.library._get_module_for_linking()
        symbols = {one.name for one in (*module.functions, *module.global_variables) if not one.is_declaration}
        return symbols, super().reduce(compiled)

    def rebuild(self, context: Any, stored: tuple) -> Any:
        symbols, ((name, kind, (code, bitcode)), *rest) = stored
        context.codegen()._engine._defined_symbols |= symbols
        compiled = super().rebuild(context, ((name, kind, (code, binding.parse_assembly("").as_bitcode())), *rest))
        compiled.library._get_module_for_linking = functools.cache(lambda: binding.parse_bitcode(bitcode))
        return compiled


class _Cache(caching.FunctionCache):
    _impl_class = _Storage

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            rtsys.initialize(context)  # numba would also load all that only compiling needs, which takes 0.2 s
            return self._load_overload(signature, context)
        except Exception:  # an empty or cut file fails in many ways. Without its index, all is compiled again
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):  # on a full disk, the next run compiles too
            super().save_overload(signature, compiled)


@functools.cache
def _home() -> Path | None:
    """The first that can be written: the folder that the user chose, the package's own, or the user's."""

    places = numba.config.CACHE_DIR, Path(__file__).parents[1] / "__pycache__", user_cache_dir("rtbss", False)
    for place in (Path(place).absolute() for place in places if place):
        if sys.platform != "win32" or len(str(place)) <= _LONGEST_WINDOWS_FOLDER:
            with contextlib.suppress(OSError):
                place.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=place).close()
                return place
    return None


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
