"""Numba, set up once for all of kernlab's compiled loops."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

from kernlab.notices import notify


def jit(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit` with a disk cache and without the GIL. Use as `@jit` or `@jit(inline="always")`."""
    if function is None:
        return lambda function: jit(function, **options)
    compiled = numba.njit(function, **{"nogil": True, "error_model": "numpy", **options})
    with contextlib.suppress(RuntimeError, AttributeError):  # Nowhere to write, or JIT is switched off.
        compiled.enable_caching()
    return compiled


class _CompileNotice(event.Listener):
    """Explains the pause on first use. Numba sends no event when its cache has the code."""

    told = False

    def on_start(self, started: Any) -> None:
        if not self.told and started.data["dispatcher"].py_func.__module__.startswith("kernlab."):
            self.told = True
            notify("compiling for this machine; this takes a few seconds and happens once")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
