"""Numba, set up once for all of kernlab's compiled loops."""

import contextlib
import re
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

from kernlab.core.collector import collector_paused
from kernlab.core.notices import status

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^(?:from|import) ([\w.]+)(?: import (\([^)]*|.*))?", re.MULTILINE)
# No loop allocates, so none counts references. Each wrapper that is left out saves compiling it.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def jit(function: Callable[..., Any] | None = None, **options: object) -> Any:
    """`numba.njit` with a disk cache and without the GIL. Use as `@jit` or `@jit(fastmath=True)`.

    The result is `Any`, as Numba has no type hints and compiled code passes types that Python lacks.
    """
    if function is None:
        return lambda function: jit(function, **options)
    # Numba's cache watches only a function's own file, yet callees and constants are compiled into it.
    # The name is part of the cache's key, so it carries a checksum of every file that they can come from.
    function.__qualname__ += f"_{fingerprint(Path(function.__code__.co_filename)):08x}"
    compiled = numba.njit(function, **(_OPTIONS | options))
    with contextlib.suppress(RuntimeError, AttributeError):  # Nowhere to write, or JIT is switched off.
        compiled.enable_caching()
    return compiled


# For functions that only compiled code calls. LLVM inlines them much sooner than Numba itself would.
helper = jit(no_cpython_wrapper=True)
inlined = jit(no_cpython_wrapper=True, forceinline=True)


class Deferred:
    """A loop that runs as Python until that has taken about a second, and is compiled only then.

    Compiling takes several, which a first small input need not wait for. Its callees must be `portable`.
    """

    _turns_left = 500_000  # Of all such loops, in this process.

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._compiled = function, jit(function)

    def run(self, turns: int, *arguments: object) -> Any:
        """`turns` is about how often its innermost loop goes round."""
        if turns > Deferred._turns_left or self._is_ready():
            return self._compiled(*arguments)
        Deferred._turns_left -= turns
        with np.errstate(over="ignore"):  # Integers wrap, as they do once compiled.
            return self._function(*arguments)

    def _is_ready(self) -> bool:
        if self._compiled is self._function or self._compiled.signatures:
            return True
        folder = self._compiled.stats.cache_path
        return bool(folder) and any(Path(folder).glob(f"*.{self._function.__qualname__}-*.nbi"))


portable = register_jitable(_nrt=False, forceinline=True, error_model="numpy")


@cache
def fingerprint(file: Path, package: Path = _PACKAGE) -> int:
    """A checksum of `file` and of the package's modules that it imports, directly or not."""
    found, waiting = {file}, [file]
    while waiting:
        new = _imported_files(waiting.pop(), package) - found
        found |= new
        waiting += new
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(found)))


@cache
def _imported_files(file: Path, package: Path) -> frozenset[Path]:
    """Only imports at the top level count, as compiled code sees no others. Nor does it ever draw."""
    names = []
    for module, members in _IMPORT.findall(file.read_text("utf-8")):
        names += [module, *(f"{module}.{member}" for member in re.findall(r"\w+", members))]
    own = [name for name in names if name.startswith(f"{package.name}.") and ".display" not in name]
    paths = (package.parent / f"{name.replace('.', '/')}.py" for name in own)
    return frozenset(path for path in paths if path.is_file())


class _CompileNotice(event.Listener):
    """Explains the pause on first use. Numba sends no event when its cache has the code.

    It also holds off the garbage collector, which would add a twentieth to the pause and free little.
    """

    outermost: object = None  # The function being compiled, whose callees are compiled meanwhile.

    def on_start(self, started: event.Event) -> None:
        dispatcher = started.data["dispatcher"]
        if self.outermost or not dispatcher.py_func.__module__.startswith("kernlab."):
            return
        self.outermost, self.undo = dispatcher, contextlib.ExitStack()
        self.undo.enter_context(status("compiling for this machine; this happens once"))
        self.undo.enter_context(collector_paused())

    def on_end(self, ended: event.Event) -> None:
        if ended.data["dispatcher"] is self.outermost:
            self.outermost = None
            self.undo.close()


event.register("numba:compile", _CompileNotice())
