"""Progress and notices. `KERNLAB_QUIET=1` turns them off.

A notebook paints stderr red and saves it, so there they are ordinary outputs. Progress shows only in a
notebook or a terminal, and is gone when the work is done.
"""

import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.display import DisplayHandle
    from tqdm import tqdm

_DELAY_S = 1.0  # Quicker work shows no progress.
_NOTEBOOK_COLUMNS = 90


def _quiet() -> bool:
    return os.environ.get("KERNLAB_QUIET", "0") not in ("", "0")


def _running_cell() -> int | None:
    """The number of the notebook's cell that this process is running. None outside a Jupyter kernel."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell.execution_count if shell and hasattr(shell, "kernel") else None


class _CellLine:
    """A file for tqdm: one output in each cell, which holds the last line written."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._cell: int | None = None
        self._output: DisplayHandle | None = None

    def write(self, text: str) -> None:
        from IPython.display import display

        line = text.strip()
        # An output cannot be taken back without clearing the user's own, so it is left empty.
        bundle = {"text/plain": line} if line else {"text/plain": "", "text/html": "<div></div>"}
        if self._output and self._cell == _running_cell():
            self._output.update(bundle, raw=True)
        elif line:
            self._cell, self._output = _running_cell(), display(bundle, raw=True, display_id=True)

    def flush(self) -> None:
        pass


_CELL_LINE = _CellLine()


def notify(message: str) -> None:
    """Say something that is still worth knowing once the work is done."""
    if not _quiet():
        print(f"kernlab: {message}", file=sys.stderr if _running_cell() is None else sys.stdout, flush=True)


def progress(
    items: Iterable[object] | None, description: str, *, unit: str, total: int | None = None
) -> "tqdm":
    """A bar that appears once the work has taken a second."""
    return _passing_line(iterable=items, desc=description, total=total, unit=unit, delay=_DELAY_S, miniters=0)


def status(message: str) -> "tqdm":
    """A line that shows at once, and until it is closed."""
    return _passing_line(desc=f"kernlab: {message}", bar_format="{desc}")


def _passing_line(**options: Any) -> "tqdm":
    from tqdm import tqdm

    if _running_cell() is not None:
        options |= {"file": _CELL_LINE, "ncols": _NOTEBOOK_COLUMNS, "position": 0}
    # With None, tqdm keeps quiet on a file that says that it is no terminal.
    return tqdm(leave=False, disable=True if _quiet() else None, **options)
