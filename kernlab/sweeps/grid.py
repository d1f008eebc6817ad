"""A sweep as cells: one for each problem and algorithm with a valid result, with repeats combined."""

import difflib
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kernlab.core.errors import InputError
from kernlab.core.timing import median_interval
from kernlab.display.text import join, shorten
from kernlab.sweeps.columns import Values, compacted, floats, group_ids, optional
from kernlab.sweeps.schema import Schema

DEFAULT = "library default"  # As a baseline: whichever algorithm is marked as the default of each problem.
NONE = -1  # In place of a cell.
_FEWEST_SAMPLES = 3
_MOST_SUGGESTED = 2000  # Names that are searched for one like a misspelt name.

Interval = tuple[np.ndarray, np.ndarray]


def at(values: np.ndarray, positions: np.ndarray, missing: Any = np.nan) -> np.ndarray:
    """`values[positions]`, with `missing` at `NONE`."""
    found = values.take(positions) if len(values) else np.empty(len(positions), values.dtype)
    found[positions == NONE] = missing
    return found


def geomean(ratios: np.ndarray) -> float:
    known = ratios[~np.isnan(ratios)]
    return float(np.exp(np.log(known).mean())) if len(known) else np.nan


def largest(values: np.ndarray) -> float:
    return float(np.fmax.reduce(values, initial=np.nan))


def overlap(first: Interval, second: Interval) -> pd.arrays.BooleanArray:
    """Whether two intervals meet; missing where either is."""
    meet = (first[0] <= second[1]) & (second[0] <= first[1])
    return pd.arrays.BooleanArray(meet, np.isnan(first[0] + second[0]))


class Grid:
    """`problem`, `algorithm`, `cost`, `time_ms`, `row` and `repeats` have an entry for each cell.

    A cell has a measured `ok` row and no `incorrect` one. Its `cost` is the median time of its rows or, for
    a problem of which only rates are known, one over the rate. `problem` is a position in `problems`, and
    `algorithm` one in `names`.
    """

    def __init__(self, frame: pd.DataFrame, schema: Schema) -> None:
        self.frame, self.schema = frame, schema
        self.names = np.array(frame["algorithm"].cat.categories, object)
        self.rates = [name for name in schema.rates if name in frame]
        self.problems, self.row_problem = _problems(frame, schema)
        self.row_algorithm = frame["algorithm"].cat.codes.to_numpy()
        self.row_pair = self.row_problem * len(self.names) + self.row_algorithm
        self.basis, self._row_cost = self._costs()
        self._flags: dict[str, np.ndarray] = {}

        self._rows = np.flatnonzero(self._usable_rows())
        pairs = self.row_pair[self._rows]
        unique, _ = compacted(pairs, len(self.problems) * len(self.names))
        if len(unique) == len(pairs):  # As in most tuners' files, and then there is nothing to combine.
            self._row_cell, self.row = np.arange(len(pairs)), self._rows
        else:
            self._row_cell, first = group_ids([pairs], len(pairs))
            self.row = self._rows[first]
        self.repeats = np.bincount(self._row_cell, minlength=len(self.row))
        self.problem, self.algorithm = self.row_problem[self.row], self.row_algorithm[self.row]
        self.cost = self._medians(self._row_cost)
        self.time_ms = self._medians(floats(frame["time_ms"])) if self.basis.any() else self.cost

        self.candidates = np.bincount(self.problem, minlength=len(self.problems))
        # TunableOp stores only winners, so two results for a problem are two runs, not a contest.
        self.contested = (self.candidates > 1) & (list(frame["tool"].cat.categories) != ["tunableop"])
        self.winner = self.fastest(np.arange(len(self.row)))
        self.best_cost = at(self.cost, self.winner)

    def _costs(self) -> tuple[np.ndarray, np.ndarray]:
        """What each problem is judged by (0 for the time, else 1 + a position in `rates`), and row costs."""
        times = floats(self.frame["time_ms"])
        rates = [floats(self.frame[name]) for name in self.rates]
        if not any((np.isnan(times) & ~np.isnan(rate)).any() for rate in rates):
            return np.zeros(len(self.problems), int), times
        costs = np.array([times, *(1 / rate for rate in rates)])
        known = [np.bincount(self.row_problem, ~np.isnan(cost), len(self.problems)) for cost in costs]
        basis = np.argmax(known, axis=0)
        return basis, costs[basis[self.row_problem], np.arange(len(times))]

    def _usable_rows(self) -> np.ndarray:
        status = self.frame["status"]
        usable = (status == "ok").to_numpy() & ~np.isnan(self._row_cost)
        if (wrong := (status == "incorrect").to_numpy()).any():
            usable &= ~np.isin(self.row_pair, self.row_pair[wrong])
        if "finished" in self.frame and pd.api.types.is_bool_dtype(self.frame["finished"]):
            usable &= self.frame["finished"].to_numpy(bool, na_value=True)  # Half a problem has no winner.
        return usable

    def _medians(self, of_rows: np.ndarray) -> np.ndarray:
        if len(self.row) == len(self._rows):
            return of_rows[self.row]
        return pd.Series(of_rows[self._rows]).groupby(self._row_cell).median().to_numpy()

    def fastest(self, cells: np.ndarray) -> np.ndarray:
        """For each problem, the fastest of `cells`. A tie goes to the first name."""
        problem, cost = self.problem[cells], self.cost[cells]
        least = np.full(len(self.problems), np.inf)
        np.minimum.at(least, problem, cost)
        tied = cells[cost == least[problem]]
        tied = tied[np.argsort(self.algorithm[tied], kind="stable")]
        solved, first = np.unique(self.problem[tied], return_index=True)
        found = np.full(len(self.problems), NONE)
        found[solved] = tied[first]
        return found

    @cached_property
    def slowdown(self) -> np.ndarray:
        """Each cell's cost over its problem's best."""
        return self.cost / self.best_cost[self.problem]

    @cached_property
    def measures(self) -> dict[str, np.ndarray]:
        """Each cell's `time_ms`, and its rates that the sweep has."""
        measures = {"time_ms": self.time_ms}
        for name in self.rates:
            rate = floats(self.frame[name])
            # The rate of the median time, which for an even count is not the median rate.
            from_time = rate[self.row] * (floats(self.frame["time_ms"])[self.row] / self.time_ms)
            measures[name] = np.where(np.isnan(from_time), self._medians(rate), from_time)
        return measures

    def flag(self, name: str) -> np.ndarray:
        """Whether a column of truth values holds for any row of each cell."""
        if name not in self._flags:
            self._flags[name] = flags = np.zeros(len(self.row), bool)
            if name in self.frame and self.frame[name].any():
                flags[self._row_cell[self.frame[name].to_numpy(bool, na_value=False)[self._rows]]] = True
        return self._flags[name]

    @cached_property
    def wrong(self) -> dict[str, np.ndarray]:
        """For each algorithm that gave a wrong result, the positions of the problems on which it did."""
        rows = (self.frame["status"] == "incorrect").to_numpy()
        problems = pd.Series(self.row_problem[rows]).groupby(self.row_algorithm[rows])
        return {self.names[algorithm]: own.unique() for algorithm, own in problems}

    @cached_property
    def default(self) -> str | None:
        """The library's default as a baseline: by name, if it is the same algorithm everywhere."""
        marked = np.unique(self.algorithm[self.flag("is_default")])
        if len(marked) == 0:
            return None
        return self.names[marked[0]] if len(marked) == 1 else DEFAULT

    def rows_of(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The frame's rows behind `cells`, and for each row its cell's position in `cells`."""
        if len(self.row) == len(self._rows):
            return self.row[cells], np.arange(len(cells))
        position = np.full(len(self.row), NONE)
        position[cells] = np.arange(len(cells))
        owner = position[self._row_cell]
        return self._rows[owner != NONE], owner[owner != NONE]

    def choice(self, algorithm: str) -> np.ndarray:
        """For each problem, the cell of an algorithm; given a kernel's name, the best of its settings."""
        named = np.flatnonzero(self.names == algorithm)
        if len(named):
            return self.fastest(np.flatnonzero(self.algorithm == int(named[0])))
        if algorithm == DEFAULT:
            return self.fastest(np.flatnonzero(self.flag("is_default")))
        of_kernel = (optional(self.frame, "kernel") == algorithm).to_numpy()
        if not of_kernel.any():
            names = list(self.names[:_MOST_SUGGESTED])
            close = [name for name in names if algorithm.lower() in name.lower()]
            close = close or difflib.get_close_matches(algorithm[:200], names) or list(self.names)
            listed = join((repr(shorten(name, 160)) for name in close), 3)
            raise InputError(f"no algorithm is named {algorithm!r}; there are {listed or 'none'}")
        return self.fastest(np.flatnonzero(of_kernel[self.row]))

    @cached_property
    def has_intervals(self) -> bool:
        return "samples_ms" in self.frame or self.repeats.max(initial=0) >= _FEWEST_SAMPLES

    def interval(self, cells: np.ndarray) -> Interval:
        """About a 95% interval for each cell's cost, from samples or repeats. NaN with too few of them."""
        low, high = np.full((2, len(cells)), np.nan)
        if not self.has_intervals:
            return low, high
        present = np.flatnonzero(cells != NONE)
        rows, owner = self.rows_of(cells[present])
        values, owner = self._row_cost[rows], present[owner]
        if "samples_ms" in self.frame and len(rows) and not self.basis.any():
            samples = self.frame["samples_ms"].to_numpy()[rows]
            arrays = [[time] if own is None else own for own, time in zip(samples, values, strict=True)]
            values, owner = np.concatenate(arrays), np.repeat(owner, list(map(len, arrays)))
        counts = np.bincount(owner, minlength=len(cells))
        if counts.max(initial=0) >= _FEWEST_SAMPLES:
            ordered, starts = values[np.lexsort([values, owner])], np.cumsum(counts) - counts
            for size in np.unique(counts[counts >= _FEWEST_SAMPLES]):
                alike = counts == size
                first, last = map(int, median_interval(np.arange(size)))
                low[alike], high[alike] = ordered[starts[alike] + first], ordered[starts[alike] + last]
        return low, high

    def describe(self, cells: np.ndarray, **more: Values) -> pd.DataFrame:
        """The problems, each with the algorithm, time and rates of its entry in `cells`, and `more`."""
        measures = {name: at(values, cells) for name, values in self.measures.items()}
        columns = {**self.problems, "algorithm": self.name_of(cells), **measures, **more}
        return pd.DataFrame(columns, self.problems.index)

    def name_of(self, cells: np.ndarray) -> np.ndarray:
        return at(self.names, at(self.algorithm, cells, NONE), None)


def _problems(frame: pd.DataFrame, schema: Schema) -> tuple[pd.DataFrame, np.ndarray]:
    """The distinct problems in order, and each row's position among them."""
    ids, first = group_ids((frame[name] for name in schema.problem), len(frame))
    columns = {name: frame[name].array.take(first) for name in schema.problem}
    for name, column in columns.items():
        if isinstance(column, pd.Categorical):
            columns[name] = at(np.array(column.categories, object), column.codes, None)
    problems = pd.DataFrame(columns, pd.RangeIndex(len(first)))
    order = np.lexsort([problems.index, *reversed(schema.sort_keys(problems))])
    return problems.iloc[order].reset_index(drop=True), np.argsort(order)[ids]
