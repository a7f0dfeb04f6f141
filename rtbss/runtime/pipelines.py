"""Leaner ways through numba's compiler, which halve the first run's wait.

numba optimizes each function three times and makes machine code for it, even if it only ever lives inside others.
"""

from typing import Any

from numba.core import codegen, compiler


class _Whole(codegen.JITCodeLibrary):
    def _optimize_functions(self, _: Any) -> None:
        """The module's passes do the same again."""

    def _optimize_final_module(self) -> None:
        """Once, at level 2: level 3 copies whole loops for each branch in them, and they run no faster."""
        passes, builder = self._codegen._module_pass_manager(opt=2)
        passes.run(self._final_module, builder)


class _Part(_Whole):
    """Stays as it was lowered, for the kernels that it is linked into."""

    @property
    def codegen(self) -> Any:
        return self

    def set_env(self, *_: Any) -> None:
        """Only machine code needs one."""

    def get_pointer_to_function(self, _: str) -> int:
        self._ensure_finalized()
        return 0

    def _optimize_final_module(self) -> None:
        """Each kernel does it, with all its parts."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(compiler.Compiler):
    library_class = _Whole

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class PartCompiler(KernelCompiler):
    library_class = _Part
