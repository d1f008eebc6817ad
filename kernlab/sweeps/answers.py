"""What `regret`, `cover` and `diff` return: a table of problems, and a report on it."""

import dataclasses
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import pandas as pd

from kernlab.core.result import Result, matching
from kernlab.display.blocks import Report
from kernlab.sweeps import analyses, answer_reports, diff
from kernlab.sweeps.columns import Values, floats
from kernlab.sweeps.grid import NONE, Grid, geomean, largest
from kernlab.sweeps.names import short_names
from kernlab.sweeps.schema import Schema
from kernlab.sweeps.tables import write_csv, wrong_results

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from kernlab.display.live import Explorer

_BAR_LABEL_CHARACTERS = 34


@dataclass(frozen=True, repr=False, eq=False)
class Answer(Result):
    """A result with a row for each problem."""

    frame: pd.DataFrame
    _schema: Schema

    _csv_marks: ClassVar[tuple[str, ...]]  # Columns that no other kind of table has together.
    _plotted: ClassVar[tuple[str, str]] = "slowdown", "Time over the best"  # A column of ratios, in words.

    def _select(self, rows: np.ndarray, by_problem: bool) -> Self:
        """The answer for some `rows`. `by_problem` says that nothing but the problem picked them."""
        return dataclasses.replace(self, frame=self.frame.iloc[rows].reset_index(drop=True))

    def query(self, expr: str) -> Self:
        """The same answer for the rows that meet a condition.

        Parameters
        ----------
        expr : str
            As for `pandas.DataFrame.query`, such as ``"m >= 1024"``.
        """
        rows = matching(self.frame, expr).index.to_numpy()
        named = set(re.findall(r"\w+", expr)) & set(self.frame)
        return self._select(rows, by_problem=named <= set(self._schema.problem))

    def to_csv(self, path: str | os.PathLike[str]) -> Path:
        """Write `.frame`. A name that starts like a formula gets a leading apostrophe.

        Parameters
        ----------
        path : str or path
            Only an earlier table of the same kind is replaced.
        """
        return write_csv(self.frame, path, self._csv_marks)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a bar for each problem or, with many, for those that stand out.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.
        """
        from kernlab.sweeps.charts.bars import draw_ratios

        column, title = self._plotted
        return draw_ratios(ax, *self._bar_labels(), floats(self.frame[column]), title)

    def _bar_labels(self) -> tuple[list[str], str]:
        return self._schema.brief_labels(self.frame, _BAR_LABEL_CHARACTERS)

    def explore(self) -> "Explorer":
        """The plot and the report, with a filter for each column of the problem."""
        from kernlab.sweeps.widget import explore_problems

        title, select = self._page_title or type(self).__name__, partial(self._select, by_problem=True)
        return explore_problems(title, self._filters(), len(self.frame), select)

    def _filters(self) -> Mapping[str, Values]:
        return self._schema.filters(self.frame)


class _Slowdowns(Answer):
    @property
    def geomean(self) -> float:
        """The geometric mean of `slowdown`, where 1 is no loss. NaN if it is nowhere known."""
        return geomean(floats(self.frame["slowdown"]))

    @property
    def worst(self) -> float:
        """The largest `slowdown`."""
        return largest(floats(self.frame["slowdown"]))


@dataclass(frozen=True, repr=False, eq=False)
class Regret(_Slowdowns):
    """What a baseline loses against the best, as `Sweep.regret` returns it.

    Attributes
    ----------
    frame : pandas.DataFrame
        The problem, the winner's `algorithm`, `time_ms` and rates, `baseline`, `baseline_ms`, `slowdown`
        (the baseline's time over the best), `within_noise`, `too_good`, and the `reason` where the sweep
        cannot tell.
    baseline : str

    Examples
    --------
    >>> import kernlab as kl
    >>> kl.read_sweep("n,a_ms,b_ms\\n8,1,2\\n16,8,4\\n").regret("a").worst
    2.0
    """

    baseline: str

    _csv_marks = ("baseline", "slowdown")

    def _report(self, full: bool = False) -> Report:
        return answer_reports.regret(self.frame, self._schema, self.baseline, full)


@dataclass(frozen=True, repr=False, eq=False)
class Cover(_Slowdowns):
    """A few algorithms and the dispatch table for them, as `Sweep.cover` returns it.

    A filter or a `query` on the problem's columns chooses again, for the problems that are left.

    Attributes
    ----------
    frame : pandas.DataFrame
        The problem, `algorithm`, `time_ms` and rates, `best_ms`, `slowdown` and `too_good`.
    algorithms : list of str
        The most useful first.
    optimal : bool
        Whether the search proved that no other choice is better.

    Examples
    --------
    >>> import kernlab as kl
    >>> cover = kl.read_sweep("n,a_ms,b_ms\\n8,1,2\\n16,12,4\\n").cover(1)
    >>> cover.algorithms, cover.query("n == 8").algorithms
    (['b'], ['a'])
    """

    algorithms: list[str]
    optimal: bool
    _grid: Grid
    _size: int
    _problems: np.ndarray  # Each row's position in the grid.

    _csv_marks = ("best_ms", "slowdown")

    @classmethod
    def _of(cls, grid: Grid, size: int, problems: np.ndarray) -> Self:
        table, algorithms, optimal = analyses.cover(grid, size, problems)
        return cls(table, grid.schema, algorithms, optimal, grid, size, problems)

    def _select(self, rows: np.ndarray, by_problem: bool) -> Self:
        if len(rows) == len(self.frame):
            return self
        if by_problem:
            return self._of(self._grid, self._size, self._problems[rows])
        part = super()._select(rows, by_problem)
        return dataclasses.replace(part, optimal=False, _problems=self._problems[rows])

    @property
    def uncovered(self) -> int:
        """Problems that some algorithm can run, but none of these."""
        return int((self.frame["algorithm"].isna() & (self._grid.winner[self._problems] != NONE)).sum())

    def _report(self, full: bool = False) -> Report:
        dispatch = analyses.Dispatch(self.frame, self.algorithms, self.optimal)
        wrong = wrong_results(self._grid, self.algorithms, self._problems)
        return answer_reports.cover(dispatch, self._schema, self.uncovered, wrong, full)


@dataclass(frozen=True, repr=False, eq=False)
class SweepDiff(Answer):
    """A sweep against an earlier one, as `Sweep.diff` returns it.

    Attributes
    ----------
    frame : pandas.DataFrame
        The problem, `algorithm`, `time_ms`, `baseline_device`, `baseline_algorithm`, `baseline_ms`,
        `speedup`, `sampled`, `too_good` and `verdict`: `faster`, `slower`, `within noise`, `broken`, `fixed`,
        `new`, `missing` or `no result`. By problem, it also has `winner_changed`.
    threshold : float

    Examples
    --------
    >>> import kernlab as kl
    >>> before, after = (kl.read_sweep(f"n,a_ms,b_ms\\n8,{a},2\\n") for a in (1, 4))
    >>> after.diff(before).algorithms[["algorithm", "verdict", "geomean"]]
      algorithm       verdict  geomean
    0         a        slower     0.25
    1         b  within noise     1.00
    """

    threshold: float
    _changes: diff.Changes
    _by_algorithm: bool

    _page_title = "Changes between two sweeps"
    _csv_marks = ("speedup", "verdict")
    _plotted = "speedup", "Speed over the baseline"

    @classmethod
    def _of(cls, changes: diff.Changes, threshold: float, by_algorithm: bool) -> Self:
        frame = changes.by_algorithm() if by_algorithm else changes.winners
        return cls(frame, changes.schema, threshold, changes, by_algorithm)

    def _select(self, rows: np.ndarray, by_problem: bool) -> Self:
        changes = self._changes
        owners = np.arange(len(changes.pairs)) if self._by_algorithm else changes.pair_problem
        return self._of(changes.of_pairs(np.isin(owners, rows)), self.threshold, self._by_algorithm)

    @property
    def geomean(self) -> float:
        """The geometric mean of `speedup`; above 1 is faster than the baseline."""
        return geomean(floats(self.frame["speedup"]))

    @cached_property
    def algorithms(self) -> pd.DataFrame:
        """Each algorithm against itself, the worst first.

        The columns are `algorithm`, its `verdict`, the `geomean` and `worst` of its speedups, its number of
        `problems`, and on how many of them it is `broken`, `slower`, `faster` and `missing`.
        """
        return diff.by_name(self._changes.pairs, self.threshold)

    def _bar_labels(self) -> tuple[list[str], str]:
        if not self._by_algorithm:
            return super()._bar_labels()
        labels, key = self._schema.brief_labels(self.frame, _BAR_LABEL_CHARACTERS * 2 // 3)
        names = self.frame["algorithm"].tolist()
        if key:
            names = short_names(names, _BAR_LABEL_CHARACTERS // 2)
        return [f"{name}, {label}" for name, label in zip(names, labels, strict=True)], key

    def _report(self, full: bool = False) -> Report:
        return answer_reports.diff(self.frame, self._changes, self.algorithms, self.threshold, full)
