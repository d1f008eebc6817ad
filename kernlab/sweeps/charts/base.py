"""What the views of a sweep share. Each draws its axes once, and its marks for every choice."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.transforms import Transform

from kernlab.core.errors import InputError
from kernlab.display.axes import FONT_SIZE, pin_labels, prepare, say_empty
from kernlab.display.text import join
from kernlab.display.theme import INK, SERIES
from kernlab.sweeps.analyses import standings
from kernlab.sweeps.columns import group_ids, ranks
from kernlab.sweeps.grid import NONE, Grid, at
from kernlab.sweeps.names import short_names
from kernlab.sweeps.schema import XAxis
from kernlab.sweeps.selection import complementary

SIZE = (9.6, 3.7)
MOST_ROWS = 16
SMALL = FONT_SIZE - 1
_USUAL_CURVES = 5
_TELLING_CHARACTERS = 20  # Words that all names share say nothing, and glyphs are most of a step's cost.
# As shares of a figure's width: a name's margin, each of its characters, and the most that names may take.
_NAME_MARGIN, _CHARACTER_SHARE, _MOST_NAME_SHARE = 0.07, 0.0072, 0.29


class Scope:
    """The problems on show, from left to right, and what a plot of throughput puts on its axes."""

    def __init__(
        self, grid: Grid, keep: np.ndarray | None = None, x: str | None = None, y: str | None = None
    ) -> None:
        self.grid, self.schema = grid, grid.schema
        self.keep = (grid.winner != NONE) & (True if keep is None else keep)
        kept = np.flatnonzero(self.keep)
        self.index = kept[grid.schema.plot_order(grid.problems.iloc[kept])]
        self.problems, self.winners = grid.problems.iloc[self.index], grid.winner[self.index]
        self._cells: dict[str, np.ndarray] = {}
        if x is not None and x not in self.schema.problem:
            raise InputError(f"x={x!r} is not a column of the problem; those are {list(self.schema.problem)}")
        known = known_measures(grid)
        if y is not None and y not in known:
            raise InputError(f"y={y!r} is not known for this sweep; it has {join(known) or 'no result'}")
        self._x, self.y = x, y or next(iter(known), "time_ms")

    @cached_property
    def standings(self) -> pd.DataFrame:
        table = standings(self.grid, self.keep)
        return table[table["problems"] > 0]

    @cached_property
    def leaders(self) -> list[str]:
        """Every algorithm: the best all-rounder, those that add most to it, then the rest in order."""
        grid, cells = self.grid, self.keep[self.grid.problem]
        first = complementary(
            grid.problem[cells], grid.algorithm[cells], np.log(grid.slowdown[cells]), MOST_ROWS
        )
        return list(dict.fromkeys([*grid.names[first], *self.standings["algorithm"].tolist()]))

    @cached_property
    def failures(self) -> list[str]:
        """The algorithms that were tried here, and have no valid result."""
        tried = self.grid.names[np.unique(self.grid.row_algorithm[self.keep[self.grid.row_problem]])]
        valid = set(self.leaders)
        return [name for name in tried if name not in valid]

    @cached_property
    def labels(self) -> list[str]:
        return self.schema.labels(self.problems)

    @cached_property
    def x_axis(self) -> XAxis:
        chosen = self._x or self.schema.default_x(self.problems)
        if isinstance(chosen, XAxis):
            return chosen
        # Columns that rise with it, as in m = n = k, do not split a line.
        values, order = self.problems[chosen], ranks(self.problems[chosen])
        varied = [name for name in self.schema.varied(self.problems) if name != chosen]
        others = [name for name in varied if not np.array_equal(ranks(self.problems[name]), order)]
        equal = [name for name in varied if self.problems[name].equals(values)]
        series, _ = group_ids((self.problems[name] for name in others), len(values))
        return XAxis(" = ".join([chosen, *equal]), values, series, tuple(others))

    @cached_property
    def name_share(self) -> float:
        """About how much of a figure's width the longest name needs."""
        longest = max(map(len, [*self.leaders, *self.failures]), default=0)
        return min(_MOST_NAME_SHARE, _NAME_MARGIN + _CHARACTER_SHARE * longest)

    def cells(self, algorithm: str) -> np.ndarray:
        if algorithm not in self._cells:
            self._cells[algorithm] = self.grid.choice(algorithm)[self.index]
        return self._cells[algorithm]

    def slowdowns(self, cells: np.ndarray) -> np.ndarray:
        return at(self.grid.slowdown, cells)

    def measure(self, name: str, cells: np.ndarray) -> np.ndarray:
        return at(self.grid.measures[name], cells)


def known_measures(grid: Grid) -> list[str]:
    """The rates that a sweep has for its winners, and then the time."""
    names = [*grid.rates, "time_ms"]
    return [name for name in names if not np.isnan(at(grid.measures[name], grid.winner)).all()]


@dataclass(frozen=True)
class Choice:
    """With no `algorithms`, each view picks as many as it has room for."""

    algorithms: Sequence[str] = ()
    baseline: str | None = None
    problem: int = -1  # A position in the scope; by default the largest.

    def names(self, scope: Scope, room: int, failures: bool = False) -> list[str]:
        """The algorithms to draw, then the baseline."""
        offered = self.algorithms or [*scope.leaders[: room + 1], *(scope.failures if failures else [])]
        names = [name for name in offered if name != self.baseline]
        return names[:room] + ([self.baseline] if self.baseline else [])

    def curves(self, scope: Scope) -> list[str]:
        """As many as have a colour of their own if they were asked for, and otherwise fewer."""
        return self.names(scope, len(SERIES) if self.algorithms else _USUAL_CURVES)


class Chart:
    """`marks` are the artists that change from one choice to the next."""

    _label_below = 0.085  # In a widget, the x label's distance from the axes, as a share of their height.

    @staticmethod
    def box(names: float) -> tuple[float, float, float, float]:
        """The axes' left, bottom, right and top in a widget, if names take this share of its width."""
        return 0.07, 0.13, min(0.92 - names, 0.8), 0.92

    def __init__(self, ax: Axes, scope: Scope, live: bool = False) -> None:
        self.ax, self.scope = prepare(ax), scope
        self.lacking = "No valid results" if not len(scope.index) else self._set_up()
        self.marks: list[Artist] = []
        ax.set_autoscale_on(False)
        if self.lacking:
            say_empty(ax, self.lacking)
        elif live:
            pin_labels(ax, self._label_below)

    def _set_up(self) -> str | None:
        """Draw the axes, or say what the sweep lacks for this view."""
        raise NotImplementedError

    def _marks(self, choice: Choice) -> list[Artist]:
        raise NotImplementedError

    def redraw(self, choice: Choice) -> list[Artist]:
        """Replace the marks, and return the new ones."""
        while self.marks:
            self.marks.pop().remove()
        self.marks = [] if self.lacking else self._marks(choice)
        return self.marks

    def _text(self, x: float, y: float, text: str, transform: Transform | None = None, **look: Any) -> Artist:
        look = {"color": INK, "size": SMALL, "va": "center", **look}
        return self.ax.text(x, y, text, transform=transform or self.ax.transAxes, **look)


def fitted(names: list[str]) -> list[str]:
    """Names that fit beside the axes: 41 characters, or as few as 32 if many are capitals."""
    capitals = max((sum(map(str.isupper, name[:200])) / len(name[:200]) for name in names), default=0)
    return short_names(names, round(41 - 15 * min(capitals, 0.6)), aim=_TELLING_CHARACTERS)


def thinned(values: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of `values`, evenly spaced, with both ends."""
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)]
