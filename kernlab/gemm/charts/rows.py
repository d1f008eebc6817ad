"""The views with a row for each algorithm: the heat map and the ranking."""

from itertools import pairwise

import numpy as np
from matplotlib.artist import Artist
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba
from matplotlib.lines import Line2D

from kernlab.display.axes import FONT_SIZE, label, plain
from kernlab.display.text import count, percent, show, times
from kernlab.display.theme import BLUE, GREEN, INK, ORANGE
from kernlab.gemm.charts.base import MOST_ROWS, SMALL, Chart, Choice, fitted
from kernlab.gemm.grid import NONE
from kernlab.gemm.names import problem_labels

_MOST_COLUMNS = 160
_MOST_BARS = 10
# One hue, whose strength changes most near the best, where the choice is made.
_HEAT = LinearSegmentedColormap.from_list(
    "share", [(share, to_rgba(BLUE, alpha)) for share, alpha in ((0, 0.06), (0.5, 0.2), (0.8, 0.5), (1, 1))]
)


class _Rows(Chart):
    """A row for each algorithm, with its name on the left."""

    _fewest_rows = 1

    def _frame(self) -> None:
        # With no y label at all, Jupyter's inline backend would put a white card behind the figure.
        self.ax.set_yticks([0], [""])
        self.ax.tick_params(axis="y", length=0, gridOn=False)
        self.ax.spines["left"].set_visible(False)

    def _names(self, names: list[str], baseline: str | None) -> list[Artist]:
        self.ax.set_ylim(max(len(names), self._fewest_rows) - 0.5, -0.5)
        beside = self.ax.get_yaxis_transform()
        return [
            self._name(
                -0.012, row, short, beside, ha="right", weight="bold" if name == baseline else "normal"
            )
            for row, (name, short) in enumerate(zip(names, fitted(names), strict=True))
        ]


class Heatmap(_Rows):
    """Each algorithm's speed as a share of each problem's best. Many problems are averaged into columns."""

    @staticmethod
    def box(names: float) -> tuple[float, float, float, float]:
        return names + 0.02, 0.25, 0.92, 0.92

    def _set_up(self) -> str | None:
        ax, problems = self.ax, len(self.scope.index)
        self._frame()
        self._edges = np.unique(np.linspace(0, problems, _MOST_COLUMNS + 1).astype(int))
        ticks = np.arange(0, problems, -(-problems // 12))
        words = [plain(text, 26) for text in problem_labels(self.scope.problems.iloc[ticks])]
        ax.set_xticks(ticks + 0.5, words, rotation=30, ha="right", rotation_mode="anchor", size=SMALL - 1)
        ax.set_xlim(0, problems)
        shares = np.linspace(0, 1, 41)
        steps = [[(1.02, low), (1.04, low), (1.04, high), (1.02, high)] for low, high in pairwise(shares)]
        scale = PolyCollection(
            steps, facecolors=_HEAT(shares[1:]), transform=ax.transAxes, clip_on=False, antialiased=False
        )
        ax.add_collection(scale, autolim=False)
        for share in (0, 0.5, 0.8, 1):
            self._text(1.05, share, percent(share))
        label(ax, "Speed as a share of each problem's best (dot: the winner; cross: no result)")
        return None

    def _marks(self, choice: Choice) -> list[Artist]:
        names = choice.names(self.scope, MOST_ROWS - bool(choice.baseline))
        names.sort(key=lambda name: name != choice.baseline)
        share = np.array([self.scope.best_ms / self.scope.times(name) for name in names])
        starts = self._edges[:-1]
        with np.errstate(invalid="ignore"):
            means = np.add.reduceat(np.nan_to_num(share), starts, 1) / np.add.reduceat(
                share > 0, starts, 1, int
            )
        mesh = self.ax.pcolormesh(
            self._edges, np.arange(len(names) + 1) - 0.5, means, cmap=_HEAT, norm=Normalize(0, 1)
        )
        middles, size = (starts + self._edges[1:]) / 2, min(4, 200 / len(starts))
        marks: list[Artist] = [mesh]
        for where, marker, colour in ((means == 1, "o", "white"), (np.isnan(means), "x", ORANGE)):
            rows, columns = np.nonzero(where)
            points = Line2D(
                middles[columns], rows, ls="none", marker=marker, color=colour, ms=size, mew=size / 4
            )
            marks.append(self.ax.add_artist(points))
        return marks + self._names(names, choice.baseline)


class Ranking(_Rows):
    """One problem's algorithms, fastest first. A whisker is about a 95% interval for the median."""

    _fewest_rows = 6

    @staticmethod
    def box(names: float) -> tuple[float, float, float, float]:
        return names + 0.02, 0.13, 0.98, 0.92

    def _set_up(self) -> str | None:
        self._frame()
        self.ax.set_xlim(0, 1.48)
        self.ax.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "25%", "50%", "75%", "100%"])
        self.ax.spines["bottom"].set_bounds(0, 1)
        label(self.ax, x="speed as a share of the best (whisker: 95% interval, where there are samples)")
        return None

    def _cells(self, choice: Choice) -> tuple[np.ndarray, np.ndarray, int]:
        """The cells to draw, all of the problem's cells in order, and the baseline's."""
        grid, problem = self.scope.grid, self.scope.index[choice.problem]
        ranked = np.arange(*grid.bounds[problem : problem + 2])
        ranked = ranked[np.argsort(grid.time_ms[ranked], kind="stable")]
        baseline = self.scope.cells(choice.baseline)[choice.problem] if choice.baseline else NONE
        wanted = set(choice.algorithms)
        cells = [cell for cell in ranked if grid.names[grid.algorithm[cell]] in wanted] if wanted else ranked
        kernels = [self.scope.cells(name)[choice.problem] for name in wanted.difference(grid.names)]
        shown = np.isin(ranked, [ranked[0], baseline, *[*kernels, *cells][:_MOST_BARS]])
        return ranked[shown], ranked, baseline

    def _marks(self, choice: Choice) -> list[Artist]:
        grid, ax = self.scope.grid, self.ax
        cells, ranked, baseline = self._cells(choice)
        time_ms, best, rows = grid.time_ms[cells], grid.time_ms[ranked[0]], np.arange(len(cells))
        doubtful = grid.flag("too_good")[cells]
        colours = np.where(
            doubtful, ORANGE, np.where(cells == baseline, INK, np.where(rows == 0, GREEN, BLUE))
        )
        boxes = [
            [(0, y - 0.34), (x, y - 0.34), (x, y + 0.34), (0, y + 0.34)]
            for y, x in zip(rows, best / time_ms, strict=True)
        ]
        ends = np.minimum(best / np.array(grid.interval(cells)), 1.08)
        whiskers = [[(ends[1, y], y), (ends[0, y], y)] for y in rows if not np.isnan(ends[0, y])]
        bars = PolyCollection(boxes, facecolors=list(colours), alpha=0.6, linewidths=0)
        spread = LineCollection(whiskers, colors=INK, linewidths=1.8)
        artists: list[Artist] = [ax.add_collection(each, autolim=False) for each in (bars, spread)]
        for row, time in enumerate(time_ms):
            against = "" if baseline == NONE else f"  {times(grid.time_ms[baseline] / time)}"
            words = f"{show(time)} ms{against}{'  too good' * bool(doubtful[row])}"
            artists.append(self._text(1.1, row, words, ax.transData))
        title = f"{self.scope.labels[choice.problem]}: {len(cells)} of {count(len(ranked), 'algorithm')}"
        artists.append(self._text(0, 1.05, plain(title, 70), weight="bold", size=FONT_SIZE + 1))
        if baseline != NONE:
            artists.append(
                self._text(
                    1.1, -0.03, "× is speed over the baseline", ax.get_xaxis_transform(), size=SMALL - 1
                )
            )
        return artists + self._names(list(grid.name_of(cells)), grid.name_of(np.array([baseline]))[0])
