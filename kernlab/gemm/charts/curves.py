"""The views with a curve for each algorithm: throughput, performance profile and roofline."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from kernlab.display.axes import label, plain
from kernlab.display.text import show
from kernlab.display.theme import INK, SERIES
from kernlab.gemm.charts.base import Chart, Choice, fitted
from kernlab.gemm.grid import DEFAULT
from kernlab.gemm.limits import roofline
from kernlab.gemm.names import type_labels

_MOST_POINTS = 1000
_MARKERS = "osD^vPXh"
_BEST = {"color": INK, "alpha": 0.3, "linewidth": 6, "solid_capstyle": "round"}


class _Entry(NamedTuple):
    text: str
    style: dict[str, Any]


class _Curves(Chart):
    """A curve for each algorithm, with a key on the right."""

    _best: dict[str, Any] | None = None  # How the best of all algorithms is drawn, if it is.

    def _curve(self, time_ms: np.ndarray, style: dict[str, Any]) -> Line2D:
        raise NotImplementedError

    def _marks(self, choice: Choice) -> list[Artist]:
        names = choice.curves(self.scope)
        artists: list[Artist] = []
        entries = []
        for position, (name, short) in enumerate(zip(names, fitted(names), strict=True)):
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
        for artist in artists:
            self.ax.add_artist(artist)
        left_out = len(choice.algorithms or self.scope.leaders) - len(set(names) - {DEFAULT})
        more = [_Entry(f"and {left_out:,} more", {"linestyle": "none"})] if left_out > 0 else []
        return artists + self._key(
            ([_Entry("best of all", self._best)] if self._best else []) + entries + more
        )

    def _key(self, entries: list[_Entry]) -> list[Artist]:
        """A legend would take longer to lay out than the whole chart takes to draw."""
        artists: list[Artist] = []
        for position, (text, style) in enumerate(entries):
            y = 0.96 - position * 0.082
            swatch = Line2D([1.03, 1.055, 1.08], [y] * 3, transform=self.ax.transAxes, markevery=[1], **style)
            swatch.set_clip_on(False)
            artists += [self.ax.add_artist(swatch), self._name(1.095, y, text, self.ax.transAxes)]
        return artists


class Throughput(_Curves):
    def _set_up(self) -> str | None:
        scope, ax = self.scope, self.ax
        self._size, name, self._joined = scope.sizes
        self._shown = _thinned(np.flatnonzero((self._size > 0) & (scope.flops > 0)))
        if not len(self._shown):
            return "Throughput needs the shape: pass shape=(m, n, k)"
        x, best = self._size[self._shown], scope.rate(scope.best_ms)[self._shown]
        self._best = _BEST if self._joined else _best_dots(len(x))
        ax.plot(x, best, **self._best)
        _log_axis(ax, "x", x, base=2)
        ax.set_ylim(0, best.max() * 1.08)
        ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        label(ax, "Throughput", name, "TFLOP/s")
        return None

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
        style |= {"marker": "none", "linewidth": 1.8}
        return Line2D(x, share, drawstyle="steps-post", **style)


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
        self._best = _best_dots(len(x))
        ax.plot(x, best, **self._best)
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


def _best_dots(points: int) -> dict[str, Any]:
    size = 10 if points < 200 else 5
    return _BEST | {"linestyle": "none", "marker": "o", "markersize": size, "markeredgewidth": 0}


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
