"""Make a kernel and all that it calls into one private piece of machine code.

Numba optimizes a function once alone and again inside each caller. That is slow, and the copies
can sum in different orders. Which copy runs depends on what the process compiled or loaded before,
so one seed could give two sets of draws. Numba has no option for this, so these classes override
methods of its code library, and ``pyproject.toml`` bounds its version.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


def _relink(module: Any, old: set[Linkage], new: Linkage) -> None:
    for function in module.functions:
        if not function.is_declaration and function.linkage in old:
            function.linkage = new


class _Part(JITCodeLibrary):
    """A kernel that another calls. It stays source, for that one to optimize."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        _relink(self._shared_module, {Linkage.external}, Linkage.linkonce_odr)
        _relink(self._final_module, set(Linkage), Linkage.available_externally)  # emits no code


class _Whole(JITCodeLibrary):
    """A kernel that Python calls. It shares no function with any other."""

    def _optimize_final_module(self) -> None:
        _relink(self._final_module, {Linkage.linkonce_odr}, Linkage.internal)
        super()._optimize_final_module()


class Linker(Compiler):
    """Numba's usual pipeline, writing to one of the two libraries."""

    def compile_extra(self, func: Any) -> Any:
        """Choose the library, then compile."""
        kind = _Part if self.state.flags.no_cpython_wrapper else _Whole
        self.state.library = kind(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)
