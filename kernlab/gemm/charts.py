"""The five views of a sweep. Each draws its axes once, and its marks for every choice of algorithms."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from kernlab.display.axes import FONT_SIZE, label, plain, prepare, say_empty
from kernlab.display.text import count, join, percent, show, times
from kernlab.display.theme import BLUE, GREEN, INK, ORANGE, RED, SERIES
from kernlab.errors import InputError
from kernlab.gemm.columns import SIZES, floats
from kernlab.gemm.grid import DEFAULT, NONE, Grid, at, standings
from kernlab.gemm.limits import roofline
from kernlab.gemm.names import problem_labels, short_names, type_labels

SIZE = (9.6, 3.7)
MOST_SERIES = len(SERIES)
MOST_ROWS = 16
_NAME_WIDTH = 40
_MOST_POINTS = 1500
_MOST_COLUMNS = 160
_SMALL = FONT_SIZE - 1
_MARKERS = "osD^vPXh"
_HEAT = LinearSegmentedColormap.from_list(
    "share",
    [
        (0, to_rgba(RED, 0.75)),
        (0.5, to_rgba(ORANGE, 0.5)),
        (0.8, to_rgba(GREEN, 0.2)),
        (1, to_rgba(GREEN, 0.9)),
    ],
)


class Scope:
    """The problems on show, in order of size."""

    def __init__(self, grid: Grid, keep: np.ndarray | None = None) -> None:
        self.grid = grid
        self.keep = (grid.winner != NONE) & (True if keep is None else keep)
        kept = np.flatnonzero(self.keep)
        self.index = kept[np.argsort(grid.flops[kept], kind="stable")]
        self.problems = grid.problems.iloc[self.index]
        self.flops, self.best_ms = grid.flops[self.index], grid.best_ms[self.index]
        self._cells: dict[str, np.ndarray] = {}

    @cached_property
    def standings(self) -> Any:
        table = standings(self.grid, self.keep)
        return table[table["problems"] > 0]

    @cached_property
    def leaders(self) -> list[str]:
        """Every algorithm: the best all-rounder, those that win most often, then the rest in order."""
        names, wins = self.standings["algorithm"].to_numpy(), self.standings["wins"].to_numpy()
        return list(dict.fromkeys([*names[:1], *names[np.argsort(-wins, kind="stable")]]))

    @cached_property
    def labels(self) -> list[str]:
        return problem_labels(self.problems)

    def cells(self, algorithm: str) -> np.ndarray:
        if algorithm not in self._cells:
            self._cells[algorithm] = self.grid.choice(algorithm)[self.index]
        return self._cells[algorithm]

    def times(self, algorithm: str) -> np.ndarray:
        return at(self.grid.time_ms, self.cells(algorithm))

    def rate(self, time_ms: np.ndarray) -> np.ndarray:
        return self.flops / time_ms / 1e9


@dataclass(frozen=True)
class Choice:
    """With no `algorithms`, each view picks as many as it has room for."""

    algorithms: Sequence[str] = ()
    baseline: str | None = None
    problem: int = -1  # A position in the scope; by default the largest.

    def names(self, scope: Scope, room: int) -> list[str]:
        """The algorithms to draw, then the baseline."""
        names = [name for name in self.algorithms or scope.leaders[: room + 1] if name != self.baseline]
        return names[:room] + ([self.baseline] if self.baseline else [])


class _Entry(NamedTuple):
    text: str
    style: dict[str, Any]


class Chart:
    """`marks` are the artists that change from one choice to the next."""

    margins = (0.07, 0.66)  # Where the axes lie in a widget's figure, leaving room for names.

    def __init__(self, ax: Axes, scope: Scope) -> None:
        self.ax, self.scope = prepare(ax), scope
        self.lacking = "No valid results" if not len(scope.index) else self._set_up()
        self.marks: list[Artist] = []
        ax.set_autoscale_on(False)
        if self.lacking:
            say_empty(ax, self.lacking)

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

    def _text(self, x: float, y: float, text: str, transform: Any = None, **look: Any) -> Artist:
        look = {"color": INK, "size": _SMALL, "va": "center"} | look
        return self.ax.text(x, y, text, transform=transform or self.ax.transAxes, **look)


class _Curves(Chart):
    """A curve for each algorithm, with a key on the right."""

    def _curve(self, time_ms: np.ndarray, style: dict[str, Any]) -> Line2D:
        raise NotImplementedError

    def _fixed_entries(self) -> list[_Entry]:
        return []

    def _marks(self, choice: Choice) -> list[Artist]:
        names = choice.names(self.scope, MOST_SERIES if choice.algorithms else 6)
        artists: list[Artist] = []
        entries = []
        for position, (name, short) in enumerate(zip(names, short_names(names, _NAME_WIDTH), strict=True)):
            if name == choice.baseline:
                style = {"color": INK, "linestyle": "--", "marker": "x"}
                short += "" if name == DEFAULT else " (baseline)"
            else:
                style = {"color": SERIES[position], "linestyle": "-", "marker": _MARKERS[position]}
            line = self._curve(
                self.scope.times(name), style | {"markersize": 4, "linewidth": 1.4, "label": name}
            )
            drawn = {"linestyle": line.get_linestyle(), "marker": line.get_marker(), "markersize": 4}
            artists.append(line)
            entries.append(_Entry(short, style | drawn))
        artists.reverse()  # The leader is drawn last, on top.
        for line in artists:
            self.ax.add_artist(line)
        left_out = len(choice.algorithms or self.scope.leaders) - len(set(names) - {DEFAULT})
        more = [_Entry(f"and {left_out:,} more", {"linestyle": "none"})] if left_out > 0 else []
        return artists + self._key(self._fixed_entries() + entries + more)

    def _key(self, entries: list[_Entry]) -> list[Artist]:
        """A legend would take longer to lay out than the whole chart takes to draw."""
        artists: list[Artist] = []
        for position, (text, style) in enumerate(entries):
            y = 0.96 - position * 0.082
            swatch = Line2D([1.03, 1.055, 1.08], [y] * 3, transform=self.ax.transAxes, markevery=[1], **style)
            swatch.set_clip_on(False)
            artists += [self.ax.add_artist(swatch), self._text(1.095, y, plain(text, 60))]
        return artists


_BEST = {"color": INK, "alpha": 0.3, "linewidth": 6, "solid_capstyle": "round"}


class Throughput(_Curves):
    def _set_up(self) -> str | None:
        scope, ax = self.scope, self.ax
        sizes = {name: floats(scope.problems[name]) for name in SIZES}
        varied = [name for name, values in sizes.items() if len(np.unique(values)) > 1]
        self._size, name = (
            np.cbrt(sizes["m"] * sizes["n"] * sizes["k"] * np.nan_to_num(sizes["batch"], nan=1)),
            "size: cube root of m·n·k",
        )
        if len(varied) == 1:
            self._size, name = sizes[varied[0]], varied[0]
        elif "batch" not in varied and all(np.array_equal(sizes["m"], sizes[other]) for other in "nk"):
            self._size, name = sizes["m"], "m = n = k"
        elif np.any(sizes["batch"] > 1):
            name += "·batch"
        self._shown = _thinned(np.flatnonzero((self._size > 0) & (scope.flops > 0)))
        if not len(self._shown):
            return "Throughput needs the shape: pass shape=(m, n, k)"
        x, best = self._size[self._shown], scope.rate(scope.best_ms)[self._shown]
        # A line through unrelated shapes or types would suggest a trend that is not there.
        self._joined = not name.startswith("size") and len(np.unique(x)) == len(x) > 1
        self._best = (
            _BEST
            if self._joined
            else _BEST
            | {
                "linestyle": "none",
                "marker": "o",
                "markersize": 10 if len(x) < 200 else 5,
                "markeredgewidth": 0,
            }
        )
        ax.plot(x, best, **self._best)
        _log_axis(ax, "x", x, base=2)
        ax.set_ylim(0, best.max() * 1.08)
        ax.yaxis.set_major_locator(MaxNLocator(5))
        label(ax, "Throughput", name, "TFLOP/s")
        return None

    def _fixed_entries(self) -> list[_Entry]:
        return [_Entry("best of all", self._best)]

    def _curve(self, time_ms: np.ndarray, style: dict[str, Any]) -> Line2D:
        style |= {} if self._joined else {"linestyle": "none"}
        if len(self._shown) > 60:
            style |= {"marker": "none"} if self._joined else {"markersize": 2.5}
        return Line2D(self._size[self._shown], self.scope.rate(time_ms)[self._shown], **style)


class Profile(_Curves):
    """For each slowdown, the share of problems on which an algorithm is within it of the best."""

    def _set_up(self) -> str | None:
        ax, table = self.ax, self.scope.standings
        worst = table["worst"][table["algorithm"].isin(self.scope.leaders[:6])].max()
        self._reach = float(np.clip(worst * 1.05, 1.1, 8))
        ax.set_xscale("log")
        ax.set(xlim=(self._reach**-0.01, self._reach), ylim=(0, 1.03))
        ticks = [
            tick
            for tick in MaxNLocator(6, steps=[1, 2, 5]).tick_values(1, self._reach)
            if 1 < tick <= self._reach
        ]
        ax.set_xticks([1, *ticks], [f"{tick:g}×" for tick in [1, *ticks]])
        ax.xaxis.set_minor_locator(NullLocator())
        ax.set_yticks([0, 0.25, 0.5, 0.75, 1], ["0", "25%", "50%", "75%", "100%"])
        label(ax, "Performance profile", "time allowed, relative to each problem's best", "share of problems")
        return None

    def _curve(self, time_ms: np.ndarray, style: dict[str, Any]) -> Line2D:
        slowdown = np.sort((time_ms / self.scope.best_ms)[~np.isnan(time_ms)])
        steps = np.unique(_thinned(slowdown, 300))
        x = np.concatenate([[1.0], steps, [max(self._reach, steps.max(initial=1))]])
        share = np.searchsorted(slowdown, x, side="right") / len(time_ms)
        return Line2D(x, share, drawstyle="steps-post", **(style | {"marker": "none", "linewidth": 1.8}))


class Roofline(_Curves):
    def _set_up(self) -> str | None:
        scope, ax = self.scope, self.ax
        roofs = roofline(scope.problems).assign(
            types=type_labels(scope.problems), device=scope.problems["device"]
        )
        self._intensity = roofs["intensity"].to_numpy()
        self._shown = _thinned(np.flatnonzero(self._intensity > 0))
        if not len(self._shown):
            return "A roofline needs shapes and types: pass shape= or dtype="
        x, best = self._intensity[self._shown], scope.rate(scope.best_ms)[self._shown]
        roofs = roofs.dropna(subset=["peak_tflops", "bandwidth_gb_s"]).drop_duplicates(
            ["device", "peak_tflops"]
        )[:4]
        ridges = (roofs["peak_tflops"] / roofs["bandwidth_gb_s"] * 1e3).to_numpy()
        _log_axis(ax, "x", np.concatenate([x, ridges / 2, ridges * 2]))
        _log_axis(ax, "y", np.concatenate([best, best / 3, roofs["peak_tflops"] * 1.5]))
        left, right = ax.get_xlim()
        for roof, ridge in zip(roofs.itertuples(), ridges, strict=True):
            peak = roof.peak_tflops
            ax.plot(
                [left, ridge, right],
                [peak * left / ridge, peak, peak],
                color=INK,
                linewidth=1.2,
                label="roof",
            )
            words = plain(f"{roof.device} {roof.types}: {show(peak)} TFLOP/s", 56)
            self._text(0.99, peak * 1.04, words, ax.get_yaxis_transform(), ha="right", va="bottom")
        title = "Roofline" if len(roofs) else "Roofline (no peaks are known for this device)"
        label(ax, title, "FLOP per byte, if A, B and C move once", "TFLOP/s")
        return None

    def _curve(self, time_ms: np.ndarray, style: dict[str, Any]) -> Line2D:
        style |= {"linestyle": "none", "markersize": 4.5 if len(self._shown) < 60 else 2.5}
        return Line2D(self._intensity[self._shown], self.scope.rate(time_ms)[self._shown], **style)


class _Rows(Chart):
    """A row for each algorithm, with its name on the left."""

    margins = (0.31, 0.98)

    def _frame(self) -> None:
        self.ax.set_yticks([])
        self.ax.spines["left"].set_visible(False)

    def _names(self, names: list[str], baseline: str | None) -> list[Artist]:
        self.ax.set_ylim(max(len(names), self._fewest_rows) - 0.5, -0.5)
        beside = self.ax.get_yaxis_transform()
        return [
            self._text(
                -0.012, row, plain(short), beside, ha="right", weight="bold" if name == baseline else "normal"
            )
            for row, (name, short) in enumerate(zip(names, short_names(names, _NAME_WIDTH), strict=True))
        ]

    _fewest_rows = 1


class Heatmap(_Rows):
    """Each algorithm's speed as a share of each problem's best. Many problems are averaged into columns."""

    margins = (0.31, 0.92)

    def _set_up(self) -> str | None:
        ax, problems = self.ax, len(self.scope.index)
        self._frame()
        self._edges = np.unique(np.linspace(0, problems, _MOST_COLUMNS + 1).astype(int))
        ticks = _thinned(np.arange(problems), 14)
        words = [plain(text, 26) for text in problem_labels(self.scope.problems.iloc[ticks])]
        ax.set_xticks(ticks + 0.5, words, rotation=30, ha="right", rotation_mode="anchor", size=_SMALL - 1)
        ax.set_xlim(0, problems)
        shares = np.linspace(0, 1, 41)
        steps = [[(1.02, low), (1.04, low), (1.04, high), (1.02, high)] for low, high in pairwise(shares)]
        scale = PolyCollection(
            steps, facecolors=_HEAT(shares[1:]), transform=ax.transAxes, clip_on=False, antialiased=False
        )
        ax.add_collection(scale, autolim=False)
        for share in (0, 0.5, 0.8, 1):
            self._text(1.05, share, percent(share))
        label(ax, "Speed as a share of each problem's best (dot: the winner; blank: no result)")
        return None

    def _marks(self, choice: Choice) -> list[Artist]:
        names = choice.names(self.scope, MOST_ROWS - bool(choice.baseline))
        share = np.array([self.scope.best_ms / self.scope.times(name) for name in names])
        starts = self._edges[:-1]
        with np.errstate(invalid="ignore"):
            means = np.add.reduceat(np.nan_to_num(share), starts, 1) / np.add.reduceat(
                share > 0, starts, 1, int
            )
        fine = len(starts) <= 40
        mesh = self.ax.pcolormesh(
            self._edges, np.arange(len(names) + 1) - 0.5, means, cmap=_HEAT, norm=Normalize(0, 1)
        )
        rows, columns = np.nonzero(means == 1)
        middles = (starts + self._edges[1:]) / 2
        dots = Line2D(
            middles[columns],
            rows,
            linestyle="none",
            marker="o",
            color="white",
            markersize=4 if fine else 1.5,
            markeredgewidth=0,
        )
        return [mesh, self.ax.add_artist(dots), *self._names(names, choice.baseline)]


class Ranking(_Rows):
    """One problem's algorithms, fastest first. A whisker is about a 95% interval for the median."""

    _fewest_rows = 6

    def _set_up(self) -> str | None:
        self._frame()
        self.ax.set_xlim(0, 1.42)
        self.ax.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "25%", "50%", "75%", "100%"])
        self.ax.spines["bottom"].set_bounds(0, 1)
        label(self.ax, x="speed as a share of the best (whisker: 95% interval, where there are samples)")
        return None

    def _cells(self, choice: Choice) -> tuple[np.ndarray, np.ndarray, int]:
        """The cells to draw, all of the problem's cells in order, and the baseline's."""
        grid, problem = self.scope.grid, self.scope.index[choice.problem]
        ranked = np.arange(*np.searchsorted(grid.problem, [problem, problem + 1]))
        ranked = ranked[np.argsort(grid.time_ms[ranked], kind="stable")]
        baseline = self.scope.cells(choice.baseline)[choice.problem] if choice.baseline else NONE
        wanted = set(choice.algorithms)
        cells = [cell for cell in ranked if grid.names[grid.algorithm[cell]] in wanted] if wanted else ranked
        shown = np.isin(ranked, [ranked[0], baseline, *cells[: MOST_ROWS - 4]])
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
                    1.1, -0.03, "× is speed over the baseline", ax.get_xaxis_transform(), size=_SMALL - 1
                )
            )
        return artists + self._names(list(grid.name_of(cells)), grid.name_of(np.array([baseline]))[0])


CHARTS: dict[str, type[Chart]] = {
    "throughput": Throughput,
    "heatmap": Heatmap,
    "profile": Profile,
    "roofline": Roofline,
    "ranking": Ranking,
}


def view_named(kind: str | None, scope: Scope) -> str:
    """`kind`, or with none the view that suits the sweep."""
    if kind is not None:
        if kind not in CHARTS:
            raise InputError(f"there is no view {kind!r}; there are {join(CHARTS)}")
        return kind
    if len(scope.index) <= 1:
        return "ranking"
    return "throughput" if np.any(scope.flops > 0) else "heatmap"


def _thinned(values: np.ndarray, most: int = _MOST_POINTS) -> np.ndarray:
    """At most `most` of `values`, evenly spaced, with both ends."""
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)]


def _log_axis(ax: Axes, which: str, values: np.ndarray, base: int = 10) -> None:
    low, high = values.min(), values.max()
    margin = max((high / low) ** 0.04, 1.5 if high < 1.5 * low else 1.05)
    ax.set(**{f"{which}scale": "log", f"{which}lim": (low / margin, high * margin)})
    axis = getattr(ax, f"{which}axis")
    if high / low < 4 and base == 2:
        axis.set_major_locator(MaxNLocator(5))
    else:
        axis.set_major_locator(
            LogLocator(base, (1, 2, 5) if base == 10 and high / low < 200 else (1,), numticks=9)
        )
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: show(value)))


def draw(
    grid: Grid,
    kind: str | None,
    algorithms: str | Sequence[str],
    baseline: str | None,
    problem: int | Sequence[int] | None,
    ax: Axes | None,
) -> Axes:
    """One view, for `GemmSweep.plot`."""
    scope = Scope(grid)
    chart = CHARTS[view_named(kind or (None if problem is None else "ranking"), scope)]
    names = [algorithms] if isinstance(algorithms, str) else list(algorithms)
    if baseline is None and grid.flag("is_default").any():
        baseline = DEFAULT
    for name in filter(None, [*names, baseline]):
        scope.cells(name)  # Refuses an unknown name before anything is drawn.
    choice = Choice(names, baseline, _position(scope, problem))
    ax = prepare(ax, SIZE)
    chart(ax, scope).redraw(choice)
    return ax


def _position(scope: Scope, problem: int | Sequence[int] | None) -> int:
    if problem is None:
        return -1
    if isinstance(problem, Sequence):
        shapes = scope.problems[["m", "n", "k"]].to_numpy(float, na_value=np.nan)
        found = np.flatnonzero([tuple(shape) == tuple(problem) for shape in shapes])
    else:
        found = np.flatnonzero(scope.index == problem)
    if len(found) != 1:
        how_many = count(len(found), "problem")
        raise InputError(
            f"problem={problem!r} matches {how_many} with a result; give a row number of .best()"
        )
    return int(found[0])
