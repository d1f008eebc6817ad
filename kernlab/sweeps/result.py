"""`read_sweep` and its result."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd

from kernlab.core.errors import InputError
from kernlab.core.inputs import Source
from kernlab.core.result import Result, matching
from kernlab.display.blocks import Report
from kernlab.sweeps import analyses, diff
from kernlab.sweeps.answers import Cover, Regret, SweepDiff
from kernlab.sweeps.grid import DEFAULT, Grid
from kernlab.sweeps.readers.reading import Contents, Names, Reading
from kernlab.sweeps.readers.sources import SweepReader, save
from kernlab.sweeps.summary import Particulars, summary
from kernlab.sweeps.tables import write_csv

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from kernlab.display.live import Explorer
    from kernlab.sweeps.plots import ProblemChoice

SweepSource: TypeAlias = "Source | pd.DataFrame | Sweep | Sequence[Source | pd.DataFrame | Sweep]"

_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


@dataclass(frozen=True, repr=False, eq=False, init=False)
class Sweep(Result):
    """The times of several algorithms on several problems, for any kernel.

    `read_sweep` and `sweep` return one. ``Sweep(frame)`` wraps a table of your own, and leaves it as it is.

    Parameters
    ----------
    frame : pandas.DataFrame
        A table as `read_sweep` takes it, or another sweep's `.frame`.
    notes : sequence of str, optional
        Remarks for the report.

    Examples
    --------
    >>> import kernlab as kl
    >>> import pandas as pd
    >>> table = pd.DataFrame({"seq_len": [512, 4096], "flash_ms": [0.2, 1.5], "naive_ms": [0.1, 6.0]})
    >>> kl.Sweep(table).best()[["seq_len", "algorithm", "time_ms"]]
       seq_len algorithm  time_ms
    0      512     naive      0.1
    1     4096     flash      1.5
    """

    _contents: Contents

    _reader: ClassVar[SweepReader] = SweepReader()
    _page_plot_size = (9.6, 3.8)

    def __init__(self, frame: pd.DataFrame, notes: Sequence[str] = ()) -> None:
        if not isinstance(frame, pd.DataFrame):
            reader = self._reader.domain.function
            raise InputError(f"expected a DataFrame, not {type(frame).__name__}; kl.{reader} reads files")
        object.__setattr__(self, "_contents", self._reader.read([frame], Reading(notes=list(notes))))

    @classmethod
    def _of(cls, contents: Contents) -> Self:
        sweep = object.__new__(cls)
        object.__setattr__(sweep, "_contents", contents)
        return sweep

    @classmethod
    def _read(cls, source: SweepSource, reading: Reading) -> Self:
        parts = list(source) if isinstance(source, list | tuple) else [source]
        return cls._of(cls._reader.read([p._contents if isinstance(p, Sweep) else p for p in parts], reading))

    @cached_property
    def _grid(self) -> Grid:
        return Grid(self._contents.frame, self._contents.schema)

    @property
    def frame(self) -> pd.DataFrame:
        """A row for each measurement. It is a copy: to analyse a changed table, make a sweep of that.

        The columns are `file`, `tool`, `device`, those of the problem, `algorithm`, `status` (`ok`,
        `incorrect`, `failed` or `unsupported`), `time_ms`, where known `tflops`, `gb_s` and `rate`,
        `too_good`, `reason`, and then the tool's own.
        """
        return self._contents.frame.copy(deep=not _COPIES_ON_WRITE)

    @property
    def problem_columns(self) -> list[str]:
        """The columns that tell problems apart. Every table of problems starts with them."""
        return list(self._contents.schema.problem)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the readers assumed or left out."""
        return self._contents.notes

    @property
    def roles(self) -> dict[str, str]:
        """For each column of your own table: `problem`, `name`, `setting`, `time`, `check` or `other`."""
        return dict(self._contents.roles)

    def best(self) -> pd.DataFrame:
        """The winner of each problem. Repeats are combined by median, and a wrong result never wins.

        Returns
        -------
        pandas.DataFrame
            The problem, `algorithm`, `time_ms` and rates, `runner_up`, `margin` (0.05 if the runner-up takes
            5% longer), `within_noise` (missing without samples), `candidates`, `too_good` and `warning`.
        """
        return analyses.best(self._grid)

    def algorithms(self) -> pd.DataFrame:
        """A row for each algorithm, the best all-rounder first.

        Returns
        -------
        pandas.DataFrame
            `algorithm`, `wins`, `problems` (those that it runs), and the `geomean` and `worst` of its time
            over the best time on those.
        """
        return analyses.standings(self._grid)

    def regret(self, baseline: str | None = None) -> Regret:
        """What one algorithm loses against the best.

        Parameters
        ----------
        baseline : str, optional
            An algorithm, or a kernel for the best of its settings. By default, the library's default.

        Returns
        -------
        Regret
            With `.geomean` and `.worst`.
        """
        name = DEFAULT if baseline is None else str(baseline)
        return Regret(analyses.regret(self._grid, name), self._grid.schema, name)

    def cover(self, n: int) -> Cover:
        """The few algorithms that together run the most problems, at the least geometric mean slowdown.

        Parameters
        ----------
        n : int
            The most algorithms to ship.

        Returns
        -------
        Cover
            With the dispatch table as `.frame`, `.algorithms`, `.geomean`, `.worst` and `.uncovered`.
        """
        if not isinstance(n, Integral) or n < 1:
            raise InputError(f"n={n!r} is not a number of algorithms, 1 or more")
        return Cover._of(self._grid, int(n), np.arange(len(self._grid.problems)))

    def diff(self, baseline: SweepSource, *, by: str = "problem", threshold: float = 0.02) -> SweepDiff:
        """What regressed or improved since another build, or against another GPU.

        Parameters
        ----------
        baseline : Sweep, or anything that its reader takes
        by : {"problem", "algorithm"}
            Whether `.frame` compares each problem's winners, or each algorithm with itself.
        threshold : float
            A change is within noise if it is at most this share, or if the samples' intervals overlap.

        Returns
        -------
        SweepDiff
            Its `.algorithms` sums up by name.
        """
        if by not in ("problem", "algorithm"):
            raise InputError(f"by={by!r} is neither 'problem' nor 'algorithm'")
        if not (isinstance(threshold, Real) and 0 <= threshold < 1):
            raise InputError(f"threshold={threshold!r} is not a share, such as 0.02 for 2%")
        other = baseline if isinstance(baseline, type(self)) else self._read(baseline, Reading())
        return SweepDiff._of(diff.changes(self._grid, other._grid, threshold), threshold, by == "algorithm")

    def query(self, expr: str) -> Self:
        """The sweep of the measurements that meet a condition.

        Parameters
        ----------
        expr : str
            As for `pandas.DataFrame.query`, such as ``"m >= 1024 and not too_good"``.
        """
        part = self._contents._replace(frame=matching(self._contents.frame, expr))
        return self._of(self._reader.read([part], Reading()))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a file, whole or not at all, from which the sweep's reader gives back the same frame.

        Parameters
        ----------
        path : str or path
            Only a saved sweep of the same kind is replaced.
        """
        return save(self._contents, path)

    def to_csv(self, path: str | os.PathLike[str]) -> Path:
        """Write `.frame`, without folders and host names. Text that starts like a formula gets an apostrophe.

        Parameters
        ----------
        path : str or path
            Only a table that this method wrote is replaced.
        """
        return write_csv(self._contents.frame, path, ("file", "tool", "status", "reason"))

    def plot(
        self,
        kind: str | None = None,
        *,
        x: str | None = None,
        y: str | None = None,
        algorithms: str | Sequence[str] = (),
        baseline: str | None = None,
        problem: "ProblemChoice" = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw one view.

        Parameters
        ----------
        kind : {"throughput", "heatmap", "profile", "roofline", "ranking"}, optional
            By default, the one that suits the sweep.
        x : str, optional
            For `throughput`, any column of the problem.
        y : {"tflops", "gb_s", "rate", "time_ms"}, optional
            For `throughput`. By default, the first of these that the sweep has.
        algorithms : str or sequence of str, optional
            By default, the best all-rounder and those that add most to it.
        baseline : str, optional
            By default, the library's default.
        problem : int, tuple or dict, optional
            For `ranking`: a row number of `best`, or the values of its columns. By default, the last.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        from kernlab.sweeps.plots import draw

        return draw(self._grid, kind, x, y, algorithms, baseline, problem, ax)

    def explore(self, kind: str | None = None) -> "Explorer":
        """The views of `plot` in a widget, with filters and a choice of axes, algorithms and baseline.

        Parameters
        ----------
        kind : str, optional
            The view that shows first.
        """
        from kernlab.sweeps.widget import AlgorithmExplorer

        return AlgorithmExplorer(self._grid, kind)

    def _report(self, full: bool = False) -> Report:
        return summary(self._grid, Particulars(self.notes, self.roles), full)

    def _page_plots(self) -> Sequence[str | None]:
        contested = np.count_nonzero(self._grid.contested)
        return ["heatmap", "throughput", "profile"] if contested > 1 else [None]


def read_sweep(
    source: SweepSource,
    *,
    problem: Names = None,
    algorithm: Names = None,
    time: Names = None,
    unit: str | None = None,
    settings: Names = None,
    check: Names = None,
    other: Names = None,
    tolerance: Mapping[str, float] | None = None,
    device: str | None = None,
    flops: Callable[..., float] | None = None,
    bytes: Callable[..., float] | None = None,
) -> Sweep:
    """Read the benchmark results of any kernel.

    The format is told by content: your own table, Triton's `perf_report` or autotune cache, nvbench's or
    Google Benchmark's JSON, AutoKernel's `results.tsv`, or a saved sweep. Each column of a table gets one
    role, which the report shows and the arguments override.

    Parameters
    ----------
    source : path, folder, glob, open file, text, DataFrame or Sweep, or a list of them
    problem : str or list of str, optional
        The columns that tell problems apart.
    algorithm : str or list of str, optional
        The column of names. Any further ones are settings.
    time : str or list of str, optional
        The column of times or rates; or several, if each is one algorithm's.
    unit : str, optional
        Of a column that states none: `s`, `ms`, `us`, `ns`, `tflops`, `gflops`, `gb/s`, or `rate` for any
        other figure of which more is better.
    settings : str or list of str, optional
        The columns that tell apart the variants of an algorithm, and join its name.
    check : str or list of str, optional
        The columns that say whether a result was right.
    other : str or list of str, optional
        Columns to keep and not use.
    tolerance : dict of str to float, optional
        For a column of errors such as `max_err`, the most that a right result may have.
    device : str, optional
        The GPU, for a file that does not state it.
    flops, bytes : callable, optional
        The work in a problem, from those of its columns that the function names as parameters.

    Returns
    -------
    Sweep

    Examples
    --------
    >>> import kernlab as kl
    >>> text = "cols,impl,time_us\\n4096,fused,20\\n4096,eager,64\\n512,fused,8\\n512,eager,5\\n"
    >>> sweep = kl.read_sweep(text, bytes=lambda cols: 2 * 4 * 1000 * cols)
    >>> sweep.best()[["cols", "algorithm", "gb_s"]]
       cols algorithm    gb_s
    0   512     eager   819.2
    1  4096     fused  1638.4
    >>> sweep.roles
    {'cols': 'problem', 'impl': 'name', 'time_us': 'time'}
    """
    given: Mapping[str, Names] = {
        "problem": problem,
        "algorithm": algorithm,
        "time": time,
        "settings": settings,
        "check": check,
        "other": other,
    }
    reading = Reading.of(given, unit, {"device": device}, {"flops": flops, "bytes": bytes}, tolerance)
    return Sweep._read(source, reading)
