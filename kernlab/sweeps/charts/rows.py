"""The views with a row for each algorithm: the heat map and the ranking."""

from itertools import pairwise

import numpy as np
from matplotlib.artist import Artist
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba
from matplotlib.lines import Line2D

from kernlab.display.axes import FONT_SIZE, label, plain
from kernlab.display.text import percent, show, times
from kernlab.display.theme import BLUE, GREEN, INK, ORANGE, RED
from kernlab.sweeps.charts.base import MOST_ROWS, SMALL, Chart, Choice, fitted, thinned
from kernlab.sweeps.grid import NONE
from kernlab.sweeps.names import short_names

_MOST_COLUMNS = 64  # As many as can each have a label.
_LABEL_CHARACTERS, _ABOVE_A_KEY = 26, 22  # What fits below the heat map, without and with an x label.
_MOST_BARS, _MOST_FAILURES = 10, 4
_FAILURES = ("incorrect", "failed", "unsupported", "ok")  # Statuses, the gravest first.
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
            self._text(
                -0.012, row, plain(short), beside, ha="right", weight="bold" if name == baseline else "normal"
            )
            for row, (name, short) in enumerate(zip(names, fitted(names), strict=True))
        ]


class Heatmap(_Rows):
    """Each algorithm's speed as a share of each problem's best. Of many problems, an even sample."""

    _label_below = 0.69

    @staticmethod
    def box(names: float) -> tuple[float, float, float, float]:
        return names + 0.02, 0.4, 0.92, 0.92

    def _set_up(self) -> str | None:
        ax, problems = self.ax, len(self.scope.index)
        self._frame()
        self._shown = thinned(np.arange(problems), _MOST_COLUMNS)
        labels, key = self.scope.schema.brief_labels(self.scope.problems, _ABOVE_A_KEY)
        labels = [labels[at] for at in self._shown]
        words = [plain(text) for text in short_names(labels, _ABOVE_A_KEY if key else _LABEL_CHARACTERS)]
        slant = 40 if len(words) <= _MOST_COLUMNS // 3 else 90
        size = SMALL - 1.5 if len(words) > _MOST_COLUMNS // 2 or (key and slant == 90) else SMALL
        middles = np.arange(len(words)) + 0.5
        ax.set_xticks(
            middles, words, size=size, rotation=slant, ha="right", va="center", rotation_mode="anchor"
        )
        ax.set_xlim(0, len(words))
        shares = np.linspace(0, 1, 41)
        steps = [[(1.02, low), (1.04, low), (1.04, high), (1.02, high)] for low, high in pairwise(shares)]
        scale = PolyCollection(
            steps, facecolors=_HEAT(shares[1:]), transform=ax.transAxes, clip_on=False, antialiased=False
        )
        ax.add_collection(scale, autolim=False)
        for share in (0, 0.5, 0.8, 1):
            self._text(1.05, share, percent(share))
        sample = "" if len(words) == problems else f", {len(words)} of {problems:,} problems"
        label(ax, f"Speed as a share of the best{sample} (• winner, × wrong, – no result)", plain(key, 90))
        return None

    def _marks(self, choice: Choice) -> list[Artist]:
        names = choice.names(self.scope, MOST_ROWS - 1 if choice.baseline else MOST_ROWS, failures=True)
        names.sort(key=lambda name: name != choice.baseline)
        shares = 1 / np.array([self.scope.slowdowns(self.scope.cells(name)[self._shown]) for name in names])
        edges = np.arange(len(self._shown) + 1)
        mesh = self.ax.pcolormesh(
            edges, np.arange(len(names) + 1) - 0.5, shares, cmap=_HEAT, norm=Normalize(0, 1)
        )
        marks: list[Artist] = [mesh]
        problems = self.scope.index[self._shown]
        wrong = np.array([np.isin(problems, self.scope.grid.wrong.get(name, [])) for name in names])
        signs = (shares == 1, "o", "white"), (wrong, "x", RED), (np.isnan(shares) & ~wrong, "_", ORANGE)
        for where, marker, colour in signs:
            rows, columns = np.nonzero(where)
            points = Line2D(columns + 0.5, rows, ls="none", marker=marker, color=colour, ms=4, mew=1)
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
        ranked = np.flatnonzero(grid.problem == problem)
        ranked = ranked[np.lexsort([grid.algorithm[ranked], grid.cost[ranked]])]
        baseline = self.scope.cells(choice.baseline)[choice.problem] if choice.baseline else NONE
        wanted = set(choice.algorithms)
        cells = [cell for cell in ranked if grid.names[grid.algorithm[cell]] in wanted] if wanted else ranked
        kernels = [self.scope.cells(name)[choice.problem] for name in wanted.difference(grid.names)]
        shown = np.isin(ranked, [ranked[0], baseline, *[*kernels, *cells][:_MOST_BARS]])
        return ranked[shown], ranked, baseline

    def _failures(self, choice: Choice, ranked: np.ndarray) -> dict[str, str]:
        """Why each algorithm that was tried on the problem has no valid result, the wrong ones first."""
        grid = self.scope.grid
        rows = np.flatnonzero(grid.row_problem == self.scope.index[choice.problem])
        rows = rows[~np.isin(grid.row_algorithm[rows], grid.algorithm[ranked])]
        pairs = list(zip(grid.names[grid.row_algorithm[rows]], grid.frame["status"].array[rows], strict=True))
        failures: dict[str, str] = {}
        for name, status in sorted(pairs, key=lambda pair: _FAILURES.index(pair[1])):
            if name in choice.algorithms or not choice.algorithms:
                failures.setdefault(name, "no time" if status == "ok" else status)
        return failures

    def _marks(self, choice: Choice) -> list[Artist]:
        grid, ax = self.scope.grid, self.ax
        cells, ranked, baseline = self._cells(choice)
        costs, best, rows = grid.cost[cells], grid.cost[ranked[0]], np.arange(len(cells))
        doubtful = grid.flag("too_good")[cells]
        colours = np.where(
            doubtful, ORANGE, np.where(cells == baseline, INK, np.where(rows == 0, GREEN, BLUE))
        )
        boxes = [
            [(0, y - 0.34), (x, y - 0.34), (x, y + 0.34), (0, y + 0.34)]
            for y, x in zip(rows, best / costs, strict=True)
        ]
        ends = np.minimum(best / np.array(grid.interval(cells)), 1.08)
        whiskers = [[(ends[1, y], y), (ends[0, y], y)] for y in rows if not np.isnan(ends[0, y])]
        bars = PolyCollection(boxes, facecolors=list(colours), alpha=0.6, linewidths=0)
        spread = LineCollection(whiskers, colors=INK, linewidths=1.8)
        artists: list[Artist] = [ax.add_collection(each, autolim=False) for each in (bars, spread)]
        measure = ["time_ms", *grid.rates][grid.basis[self.scope.index[choice.problem]]]
        for row, cell in enumerate(cells):
            words = [f"{show(grid.measures[measure][cell])} {grid.schema.unit(measure)}"]
            words += [] if baseline == NONE else [times(grid.cost[baseline] / grid.cost[cell])]
            words += ["too good"] if doubtful[row] else []
            artists.append(self._text(1.1, row, "  ".join(words), ax.transData))
        failures = self._failures(choice, ranked)
        failed = list(failures)[:_MOST_FAILURES]
        for row, name in enumerate(failed, len(cells)):
            colour = RED if failures[name] in ("incorrect", "failed") else INK
            artists.append(self._text(0.01, row, failures[name], ax.transData, color=colour))
        shown, tried = len(cells) + len(failed), len(ranked) + len(failures)
        title = self.scope.labels[choice.problem] + (f": {shown} of {tried:,}" if shown < tried else "")
        artists.append(self._text(0, 1.05, plain(title, 70), weight="bold", size=FONT_SIZE + 1))
        if baseline != NONE:
            artists.append(
                self._text(
                    1.1, -0.03, "× is speed over the baseline", ax.get_xaxis_transform(), size=SMALL - 1
                )
            )
        return artists + self._names([*grid.name_of(cells), *failed], grid.name_of(np.array([baseline]))[0])
