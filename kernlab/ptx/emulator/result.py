"""`kl.emulate` and its result."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from kernlab.core.errors import InputError
from kernlab.core.frames import typed_frame
from kernlab.core.result import Result, matching
from kernlab.display.blocks import Report
from kernlab.display.text import join
from kernlab.ptx.emulator import summary
from kernlab.ptx.emulator.analysis import ranking, tables
from kernlab.ptx.emulator.analysis.tables import Analysis
from kernlab.ptx.emulator.launch.request import launch
from kernlab.ptx.emulator.launch.start import TIME_LIMIT_S

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from kernlab.display.live import Explorer

_KINDS = ("lanes", "lines", "time", "launches")


@dataclass(frozen=True, repr=False, eq=False)
class Emulation(Result):
    """Kernels that ran on the CPU: their faults, and what a GPU's counters would say.

    `emulate` gives one with a single launch, and `emulated_gpu` one with all the launches of its block.

    Attributes
    ----------
    frame : pandas.DataFrame
        A row per launch.
    findings, accesses, lines, instructions, resources : pandas.DataFrame
        Each has a column `launch`, and is described under its own name.
    passed : bool
        Whether something ran, and no finding is an error. Also the result's truth value.

    Examples
    --------
    >>> import kernlab as kl
    >>> import numpy as np
    >>> x, y = np.ones((2, 1024, 1024), np.float32)
    >>> ptx = kl.example("ptx/transpose/transpose.ptx")
    >>> run = kl.emulate(ptx, "synced", grid=(32, 32), block=(32, 8), args=(1024, x, y), sample=True)
    >>> run.lines.query("shared_wavefronts > 0")[["source_line", "shared_wavefronts"]]
       source_line  shared_wavefronts
    2           23              32768
    4           26            1048576
    >>> run.findings[["code", "severity", "source_line"]]
         code severity  source_line
    0  PTX012  warning           26
    """

    _launches: tuple[Analysis, ...]

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A row per launch.

        `launch`, `name`, `demangled`, `grid`, `block`, `gpu`, `sampled`, `completed` (false if it stopped),
        `fully_checked` (false if races through flags and locks were only partly checked), `blocks_run`, the
        counts of `lines`, and the estimates `estimated_ms` and `bound`.
        """
        return typed_frame(
            (row for each in self._launches for row in each.launch_rows()), tables.LAUNCH_COLUMNS
        )

    @cached_property
    def findings(self) -> pd.DataFrame:
        """A row per finding, worst first.

        `launch`, `name`, `code`, `severity`, `message`, `help`, `line` (of the PTX), `source_file`,
        `source_line`, and for an access pattern its `cost`, an estimate of the slowdown.
        """
        return tables.findings_table(self._launches)

    @cached_property
    def accesses(self) -> pd.DataFrame:
        """A row per memory instruction that ran, and space that it touched.

        `launch`, `name`, `line`, `source_file`, `source_line`, `opcode`, `space`, `kind`, `bytes_per_lane`,
        `requests`, `sectors_per_request` or `wavefronts_per_request`, and the `ideal_` of each.
        """
        rows = (row for each in self._launches for row in each.access_rows())
        return typed_frame(rows, {"launch": "int64", **tables.ACCESS_COLUMNS})

    @cached_property
    def lines(self) -> pd.DataFrame:
        """A row per source line that ran.

        `launch`, `name`, `source_file`, `source_line`, and the counts: `thread_instructions`, `active_lanes`
        (0 to 1), `flops`, `global_load_requests`, `global_load_sectors`, `global_load_ideal_sectors`, the
        same for stores, `shared_wavefronts` and `shared_ideal_wavefronts`.
        """
        return typed_frame((row for each in self._launches for row in each.line_rows()), tables.LINE_COLUMNS)

    @cached_property
    def instructions(self) -> pd.DataFrame:
        """A row per PTX instruction that ran: `line`, `text`, and the columns of `lines`."""
        rows = (row for each in self._launches for row in each.instruction_rows())
        return typed_frame(rows, tables.INSTRUCTION_COLUMNS)

    @cached_property
    def resources(self) -> pd.DataFrame:
        """A row per launch and `resource`, with `estimated_ms`: how long that one alone would need."""
        return typed_frame(
            (row for each in self._launches for row in each.resource_rows()), tables.RESOURCE_COLUMNS
        )

    @property
    def printed(self) -> str:
        """What the kernels printed."""
        return "".join(each.record.printed for each in self._launches)

    @property
    def passed(self) -> bool:
        """Whether something ran, and no finding is an error. Also the result's truth value."""
        return bool(self._launches) and all(each.passed for each in self._launches)

    def __bool__(self) -> bool:
        return self.passed

    def query(self, expr: str) -> "Emulation":
        """Keep the launches for which a condition holds. They keep their numbers.

        Parameters
        ----------
        expr : str
            A condition on the columns of `frame`, as `pandas.DataFrame.query` takes it.

        Returns
        -------
        Emulation
        """
        kept = set(matching(self.frame, expr)["launch"])
        return Emulation(tuple(each for each in self._launches if each.number in kept))

    def plot(
        self,
        kind: str | None = None,
        launch: int | None = None,
        *,
        access: int | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw where a warp's lanes land, the traffic of each line, or the estimate of time.

        Parameters
        ----------
        kind : {"lanes", "lines", "time", "launches"}, optional
            `lanes` is the most wasteful request of one access, on sectors or banks. `lines` is the memory
            traffic of each source line, `time` the estimate for each resource, and `launches` the estimate
            for each kernel. By default `launches` if there are several, `lanes` if an access is wasteful,
            and otherwise `time`.
        launch : int, optional
            A number in `frame["launch"]`. By default, the one that the report leads with.
        access : int, optional
            For `lanes`, a row of `accesses`. By default, the launch's most wasteful.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from kernlab.ptx.emulator import plots

        if kind is not None and kind not in _KINDS:
            raise InputError(f"kind must be one of {join(map(repr, _KINDS))}, not {kind!r}")
        if access is not None:
            if kind not in (None, "lanes"):
                raise InputError(f"access= chooses what 'lanes' draws, and does not apply to {kind!r}")
            return plots.plot_lanes(*ranking.access_at(self._launches, access), ax)
        is_overview = kind is None and launch is None and len(self._launches) > 1
        if kind == "launches" or is_overview or not self._launches:
            return plots.plot_launches(self._launches, ax)
        return plots.plot_launch(ranking.chosen_launch(self._launches, launch), kind, ax)

    def explore(
        self, launch: int | None = None, *, source_root: str | os.PathLike[str] | None = None
    ) -> "Explorer":
        """See the source with its counts, and where the lanes of a chosen access land.

        Parameters
        ----------
        launch : int, optional
            The launch to open on: a number in `frame["launch"]`. By default, the one the report leads with.
        source_root : path, optional
            Source text is quoted from files below this, the PTX's folder or the current one.

        Returns
        -------
        ipywidgets.Widget
        """
        from kernlab.display.live import nothing_to_explore
        from kernlab.ptx.emulator.widget import EmulationExplorer

        if not self._launches:
            return nothing_to_explore("No kernel was launched")
        root = None if source_root is None else Path(source_root).expanduser().resolve()
        return EmulationExplorer(self._launches, ranking.chosen_launch(self._launches, launch), root)

    def _report(self, full: bool = False) -> Report:
        return summary.report(self._launches, full)

    def _page_plots(self) -> Sequence[str | None]:
        return ["launches", "lines", "lanes"] if len(self._launches) > 1 else ["lines", "lanes"]


def emulate(
    source: object,
    kernel: str | int | None = None,
    *,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    args: Sequence[object],
    gpu: str | None = None,
    dynamic_shared_bytes: int = 0,
    sample: bool = False,
    options: Sequence[str] = (),
    variables: Mapping[str, object] | None = None,
    time_limit_s: float = TIME_LIMIT_S,
) -> Emulation:
    """Run a kernel on the CPU, with every check on, and count what a GPU would.

    Parameters
    ----------
    source : object
        Whatever `read_ptx` takes, such as CUDA source, a `.cu` file, PTX or a CuPy `RawKernel`; or a report.
    kernel : str or int, optional
        Its name, a part of that, or its position. A template's instance, such as `"scale<float>"`, is
        compiled if the source is CUDA text. It may be left out if there is one kernel.
    grid, block : int or tuple of int
        Blocks in the grid, and threads in a block.
    args : sequence
        NumPy arrays and CPU tensors, which are written in place; numbers; None for a null pointer. A struct
        is a tuple, dict or dataclass of those, or a NumPy record.
    gpu : str, optional
        A GPU's name or an architecture. By default, the usual GPU for the PTX, and an A100 for source code.
    dynamic_shared_bytes : int
        The size of `extern __shared__` memory.
    sample : bool
        Run only a few blocks, scale their counts to the grid, and write nothing.
    options : sequence of str
        For the compiler, such as `["-DTILE=32"]`.
    variables : dict, optional
        Arrays for `__constant__` and `__device__` variables, by name. They too are written in place.
    time_limit_s : float, default 120
        The CPU time for which the blocks that are running may go on, in case a loop never ends.

    Returns
    -------
    Emulation

    Raises
    ------
    InputError
        If a GPU would refuse the launch, an argument does not fit its parameter, a thread reaches an
        instruction that is not implemented, or time runs out. Nothing is written then.

    Examples
    --------
    >>> import kernlab as kl
    >>> import numpy as np
    >>> ptx = kl.example("ptx/transpose/transpose.ptx")
    >>> x, y = np.arange(64 * 64, dtype=np.float32).reshape(64, 64), np.zeros((64, 64), np.float32)
    >>> run = kl.emulate(ptx, "padded", grid=(2, 2), block=(32, 8), args=(64, x, y))
    >>> run.passed, np.array_equal(y, x.T)
    (True, True)

    A race is found from who touched what, whether or not it spoils the result.

    >>> kl.emulate(ptx, "racy", grid=(2, 2), block=(32, 8), args=(64, x, y))
    FAULT: racy has a data race at transpose.cu:16
    <BLANKLINE>
    - RUN003 transpose.cu:16: thread (1, 0) of block (0, 0) reads `tile[1][0]` while thread (0, 1) of the
      same block writes it at transpose.cu:14, and nothing orders the two
        Put __syncthreads() between the two.
    ...
    """
    record = launch(
        source,
        kernel,
        grid,
        block,
        args,
        gpu,
        dynamic_shared_bytes,
        sample,
        options,
        variables or {},
        time_limit_s,
    )
    sys.stdout.write(record.printed)
    return Emulation((Analysis(0, record),))
