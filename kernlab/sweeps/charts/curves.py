"""The views with a curve for each algorithm: throughput, performance profile and roofline."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from kernlab.display.axes import label, legend, plain
from kernlab.display.scales import log_axis
from kernlab.display.text import join, show
from kernlab.display.theme import INK, SERIES
from kernlab.sweeps.charts.base import SMALL, Chart, Choice, fitted, thinned
from kernlab.sweeps.columns import floats, is_numeric, ranks, spell
from kernlab.sweeps.grid import DEFAULT
from kernlab.sweeps.names import short_names

_MOST_POINTS = 1000
_MOST_MARKED = 60  # With more points than this, markers hide the lines.
_MOST_STEPS = 300
_SHORT_NAME = 8  # Characters. The narrowest legend has room for a remark after these.
_MOST_TICKS, _AXIS_CHARACTERS = 8, 90  # For an axis of words.
_MOST_ROOFS, _MOST_NAMED_LINES = 4, 6
_LOG_FROM = 8  # The ratio of largest to smallest from which an axis is logarithmic.
_MARKERS = "osD^vPXh"
_BEST = {"color": INK, "alpha": 0.3, "linewidth": 6, "solid_capstyle": "round"}

Style = dict[str, Any]  # Keywords of `Line2D`.


class _Curves(Chart):
    """A curve for each algorithm, with a legend on the right."""

    _best: Line2D | None = None  # The best of all algorithms, if it is drawn.

    def _curve(self, cells: np.ndarray, style: Style) -> Line2D:
        raise NotImplementedError

    def _marks(self, choice: Choice) -> list[Artist]:
        names = choice.curves(self.scope)
        lines, texts = [], []
        for position, (name, short) in enumerate(zip(names, fitted(names), strict=True)):
            text = plain(short)
            if name == choice.baseline:
                style = {"color": INK, "linestyle": "--", "marker": "x"}
                if name != DEFAULT:
                    text += " (baseline)" if len(short) <= _SHORT_NAME else "\n(baseline)"
            else:
                style = {"color": SERIES[position], "linestyle": "-", "marker": _MARKERS[position]}
            lines.append(
                self._curve(
                    self.scope.cells(name), style | {"markersize": 4, "linewidth": 1.4, "label": name}
                )
            )
            texts.append(text)
        drawn = [self.ax.add_artist(line) for line in reversed(lines)]  # The leader comes last, on top.
        if self._best:
            lines, texts = [self._best, *lines], ["best of all", *texts]
        if (left_out := len(choice.algorithms or self.scope.leaders) - len(set(names) - {DEFAULT})) > 0:
            lines.append(Line2D([], [], linestyle="none"))
            texts.append(f"and {left_out:,} more")
        return [
            *drawn,
            legend(self.ax, lines, texts, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1.8),
        ]


class Throughput(_Curves):
    """A rate, or the time, along one column of the problem."""

    def _set_up(self) -> str | None:
        scope, ax = self.scope, self.ax
        title, values, series, others = scope.x_axis
        x = floats(values) if is_numeric(values) else ranks(values).astype(float)
        best = scope.measure(scope.y, scope.winners)
        shown = thinned(np.flatnonzero(np.isfinite(x) & (best > 0)), _MOST_POINTS)
        if not len(shown):
            return "Throughput needs the problems' sizes"
        self._joined = series is not None and is_numeric(values)
        self._shown = shown if series is None else shown[np.lexsort([x[shown], series[shown]])]
        # A gap ends each line that differs from the next in another column.
        lines = np.zeros(len(x)) if series is None else series
        self._gaps = np.flatnonzero(np.diff(lines[self._shown])) + 1
        self._x = x
        if is_numeric(values):
            self._fit_numbers(x[shown])
        else:
            self._fit_words(x[shown], np.asarray(values)[shown])
        self._fit_y(best[shown])
        self._best = ax.add_line(self._line(best, _BEST if self._joined else _best_dots(len(shown))))
        heading = "Time" if scope.y == "time_ms" else "Throughput"
        if len(self._gaps) and self._joined:
            heading += f", with a line for each {plain(join(others, 3), 40)}"
            self._name_lines(best, others)
        label(ax, heading, plain(title), scope.grid.schema.unit(scope.y))
        return None

    def _fit_numbers(self, x: np.ndarray) -> None:
        if x.min() > 0 and x.max() >= _LOG_FROM * x.min():
            log_axis(self.ax.xaxis, x, base=2)
            return
        margin = np.ptp(x) * 0.05 or 1
        self.ax.set_xlim(x.min() - margin, x.max() + margin)
        self.ax.xaxis.set_major_locator(MaxNLocator(6, integer=bool(np.all(x % 1 == 0))))

    def _fit_words(self, x: np.ndarray, values: np.ndarray) -> None:
        places, first = np.unique(x, return_index=True)
        ticks = thinned(np.arange(len(places)), _MOST_TICKS)
        width = _AXIS_CHARACTERS // len(ticks)
        words = short_names([spell(value) or "" for value in values[first[ticks]]], width)
        self.ax.set_xticks(places[ticks], list(map(plain, words)), size=SMALL)
        self.ax.set_xlim(places[0] - 0.5, places[-1] + 0.5)

    def _fit_y(self, best: np.ndarray) -> None:
        scope = self.scope
        if scope.y == "time_ms":  # Slower is higher, so the axis must reach the slowest of the leaders.
            slower = [scope.measure("time_ms", scope.cells(name)) for name in scope.leaders[: len(SERIES)]]
            times = np.concatenate([best, *slower])
            log_axis(self.ax.yaxis, times[times > 0])
        else:
            self.ax.set_ylim(0, best.max() * 1.12)
            self.ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))

    def _name_lines(self, best: np.ndarray, columns: tuple[str, ...]) -> None:
        """Say on the best line of each series which it is, at a different place along each."""
        lines = np.split(self._shown, self._gaps)
        for number, line in enumerate(lines if len(lines) <= _MOST_NAMED_LINES else []):
            at = line[(number + 1) * len(line) // (len(lines) + 1)]
            words = " ".join(f"{name}={spell(self.scope.problems[name].iloc[at])}" for name in columns)
            point = self._x[at], best[at]
            self.ax.annotate(
                plain(words, 30),
                point,
                (0, 9),
                textcoords="offset points",
                ha="center",
                color=INK,
                size=SMALL,
            )

    def _line(self, y: np.ndarray, style: Style) -> Line2D:
        return Line2D(
            *(np.insert(values[self._shown], self._gaps, np.nan) for values in (self._x, y)), **style
        )

    def _curve(self, cells: np.ndarray, style: Style) -> Line2D:
        if not self._joined:
            style |= {"linestyle": "none"}
        if len(self._shown) > _MOST_MARKED:
            style |= {"marker": "none"} if self._joined and not len(self._gaps) else {"markersize": 2.5}
        return self._line(self.scope.measure(self.scope.y, cells), style)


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

    def _curve(self, cells: np.ndarray, style: Style) -> Line2D:
        slowdown = self.scope.slowdowns(cells)
        slowdown = np.sort(slowdown[~np.isnan(slowdown)])
        steps = np.unique(thinned(slowdown, _MOST_STEPS))
        x = np.concatenate([[1.0], steps, [max(self._reach, steps.max(initial=1))]])
        share = np.searchsorted(slowdown, x, side="right") / len(cells)
        style |= {"marker": "none", "linewidth": 1.8}
        return Line2D(x, share, drawstyle="steps-post", **style)


class Roofline(_Curves):
    """TFLOP/s against FLOP per byte, under what each device allows."""

    def _set_up(self) -> str | None:
        scope, ax = self.scope, self.ax
        rows = scope.grid.frame.iloc[scope.grid.row[scope.winners]]
        roofs = scope.schema.roofs(rows).assign(device=rows["device"])
        self._intensity = roofs["intensity"].to_numpy()
        self._shown = thinned(np.flatnonzero(self._intensity > 0), _MOST_POINTS)
        if not len(self._shown):
            return f"A roofline needs {scope.schema.roofline_needs}"
        x, best = self._intensity[self._shown], scope.measure("tflops", scope.winners)[self._shown]
        roofs = roofs.dropna(subset=["peak_tflops", "bandwidth_gb_s"])
        roofs = roofs.drop_duplicates(["device", "peak_tflops"])[:_MOST_ROOFS]
        ridges = (roofs["peak_tflops"] / roofs["bandwidth_gb_s"] * 1e3).to_numpy()
        log_axis(ax.xaxis, x, include=np.concatenate([ridges / 2, ridges * 2]))
        log_axis(ax.yaxis, best, include=np.concatenate([best / 3, roofs["peak_tflops"] * 1.5]))
        self._best = ax.add_line(Line2D(x, best, **_best_dots(len(x))))
        left, right = ax.get_xlim()
        for roof, ridge in zip(roofs.itertuples(), ridges, strict=True):
            peak = roof.peak_tflops
            corners = [left, ridge, right], [peak * left / ridge, peak, peak]
            ax.add_line(Line2D(*corners, color=INK, linewidth=1.2, label="roof"))
            words = plain(f"{roof.device} {spell(roof.types) or 'at most'}: {show(peak)} TFLOP/s", 56)
            self._text(0.99, peak * 1.04, words, ax.get_yaxis_transform(), ha="right", va="bottom")
        title = "Roofline" if len(roofs) else "Roofline (no peaks are known for this device)"
        label(ax, title, scope.schema.intensity_title, "TFLOP/s")
        return None

    def _curve(self, cells: np.ndarray, style: Style) -> Line2D:
        style |= {"linestyle": "none", "markersize": 4.5 if len(self._shown) < _MOST_MARKED else 2.5}
        return Line2D(self._intensity[self._shown], self.scope.measure("tflops", cells)[self._shown], **style)


def _best_dots(points: int) -> Style:
    size = 10 if points < 200 else 5
    return _BEST | {"linestyle": "none", "marker": "o", "markersize": size, "markeredgewidth": 0}
