"""The error histogram and the error map. `plot` and the widget draw with the same classes."""

import math
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter, MaxNLocator

from kernlab.core.errors import InputError
from kernlab.display.axes import FONT_SIZE, label, legend, prepare
from kernlab.display.text import show
from kernlab.display.theme import BLUE, INK, ORANGE, RED
from kernlab.numerics.histograms import (
    KINDS,
    Failing,
    choose_axes,
    counted,
    error_map,
    finite_ratios,
    histogram,
    octaves,
)
from kernlab.numerics.measurement import Measurement
from kernlab.numerics.rule.tally import FIRST_RATIO, RATIOS

_DECADE = math.log2(10)
_FLOOR = -0.4  # Where bars start, in decades, so that a count of 1 shows.
_WIDEST = 72  # Octaves. Smaller errors join the first bar.
_MOST_CELLS = 128  # Along an axis of the map, so that each is at least two pixels wide.
_NARROWEST = 8  # Octaves.
_MARKED = 8  # Up to this many failing cells get a ring, or they would be too small to find.
_MAP_DECADES = 3  # To either side of the tolerance.
_SHADE = 0.03  # Decades by which a cell is kept from the middle of the colours, so that its verdict shows.
_RATIO_OCTAVES = np.arange(RATIOS) + FIRST_RATIO
# Error over tolerance from 1/1000 to 1000. Passing is a translucent blue; failing is opaque.
_STOPS: Any = [(0, to_rgba(BLUE, 0.04)), (0.5, to_rgba(BLUE, 0.5)), (0.5, ORANGE), (0.75, RED), (1, RED)]
_COLOURS = LinearSegmentedColormap.from_list("errors", _STOPS)


def _power_of_ten(power: float, _: object = None) -> str:
    return f"{10.0**power:,g}" if -3 <= power <= 3 else f"1e{power:.0f}"


class Histogram:
    """Counts of one kind of error, an octave a bar, with the part that fails in red."""

    def __init__(self, ax: Axes, found: Measurement, kind: str, *, live: bool = False) -> None:
        """If `live`, it will be marked with tolerances other than the verdict's."""
        self.found, self.kind = found, kind
        self.zeros, *_, self.unmatched = histogram(found, kind)["count"]
        each, counts, top = octaves(found, kind)
        if kind == "tolerance":
            shown = _RATIO_OCTAVES if live else np.append(each, 1)
            each = _RATIO_OCTAVES
        else:
            shown = each if len(each) else np.array([1])
        last = shown.max()
        first = max(min(shown.min(), last - _NARROWEST), last - _WIDEST)
        self.slots = np.clip(each - first, 0, last - first)
        gap = (last - first + 1) / 9
        # Exact results get a bar on the left, and NaNs and infinities one on the right.
        centres = np.array([first - 1 - gap, *np.arange(first, last + 1) - 0.5, last + gap])
        halves = np.array([gap / 4, *[0.44] * (last - first + 1), gap / 4])
        self.edges = np.stack([centres - halves, centres + halves], 1).ravel()
        self.counts = self._bars(self.zeros, finite_ratios(found) if kind == "tolerance" else counts)
        look: dict[str, Any] = {"baseline": _FLOOR, "fill": True, "linewidth": 0}
        self.passing = ax.stairs(self._heights(self.counts), self.edges, color=BLUE, **look)
        self.failing = ax.stairs(self._heights(0 * self.counts), self.edges, color=RED, **look)
        self.marker = ax.axvline(
            0, color=INK, linewidth=1, linestyle=(0, (4, 3)), visible=kind == "tolerance"
        )

        decades = MaxNLocator(6, integer=True).tick_values((first - 1) / _DECADE, last / _DECADE)
        ticks = {d * _DECADE: _power_of_ten(d) for d in decades if first - 1 <= d * _DECADE <= last}
        ticks[centres[0]] = "0"
        if self.unmatched:
            ticks[centres[-1]] = "NaN, inf"
        ax.set_xticks(list(ticks), list(ticks.values()))
        ax.set_xlim(centres[0] - gap / 2, centres[-1] + gap * 0.7 if self.unmatched else last + gap / 4)
        ax.set_ylim(_FLOOR, max(1.0, math.log10(found.size if live else self.counts.max())) * 1.06)
        ax.yaxis.set(major_locator=MaxNLocator(5, integer=True), major_formatter=FuncFormatter(_power_of_ten))
        names = "|out − ref|", "|out − ref| / |ref|", f"error in ulps of {found.format}", "error / tolerance"
        more = f" (the last bar has all above {show(2.0 ** (top - 1))})" if last >= top else ""
        elements = "elements (large counts estimated)" if found.sampled else "elements"
        label(ax, "How large the errors are", names[KINDS.index(kind)] + more, elements)
        if found.pattern and not live:
            _say_pattern(ax)
        above = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0, "ncols": 2}
        legend(
            ax,
            [self.passing, self.failing],
            ["within", "outside"],
            handlelength=0.8,
            columnspacing=1,
            **above,
        )

    @staticmethod
    def _heights(counts: np.ndarray) -> np.ndarray:
        heights = np.full(2 * len(counts) - 1, _FLOOR)
        heights[::2] = np.where(counts >= 0.5, np.log10(np.maximum(counts, 1)), _FLOOR)
        return heights

    def _bars(self, zeros: int, counts: np.ndarray) -> np.ndarray:
        octave_bars = len(self.edges) // 2 - 2
        return np.array([zeros, *np.bincount(self.slots, counts, octave_bars), self.unmatched])

    def mark(self, failing: Failing, rtol: float = 0.0, atol: float = 0.0) -> list[Artist]:
        """Colour what fails, and draw a line at a fixed tolerance. Return the artists that changed."""
        moved: list[Artist] = [self.failing, self.marker]
        failures = failing.by_bin
        if self.kind == "tolerance":
            failures = np.where(_RATIO_OCTAVES > 0, failing.ratios, 0)
            self.passing.set_data(self._heights(self._bars(self.zeros, failing.ratios)))
            moved.insert(0, self.passing)
        else:
            limit = {"absolute": atol, "relative": rtol}.get(self.kind, 0.0)
            self.marker.set(xdata=[math.log2(limit or 1)] * 2, visible=limit > 0)
        self.failing.set_data(self._heights(self._bars(0, failures)))
        return moved


def _say_pattern(ax: Axes) -> None:
    """No element is outside its tolerance, so the picture alone would look like a pass."""
    label(ax, "FAIL: small errors, but not rounding", ax.get_xlabel(), ax.get_ylabel())


def _pooled(cells: np.ndarray, combine: np.ufunc) -> tuple[np.ndarray, list[int]]:
    steps = [1 << max(0, math.ceil(math.log2(length / _MOST_CELLS))) for length in cells.shape]
    for axis, step in enumerate(steps):
        cells = combine.reduceat(cells, np.arange(0, cells.shape[axis], step), axis)
    return cells, steps


def axis_name(found: Measurement, axis: int) -> str:
    names = {1: ["index"], 2: ["row", "column"]}.get(len(found.shape))
    return names[axis] if names else f"axis {axis}"


class ErrorMap:
    """Each cell shows its worst element, over all the other axes too."""

    def __init__(self, ax: Axes, found: Measurement, x: int | None, y: int | None, title: str) -> None:
        self._x, self._y = x, y
        peaks, steps = _pooled(error_map(found, x, y)[0], np.maximum)
        rows, columns = (1 if axis is None else found.shape[axis] for axis in (y, x))
        self._height, self._width = (
            step * (1 if axis is None else found.cell_lengths[axis])
            for step, axis in zip(steps, (y, x), strict=True)
        )
        self.image = ax.imshow(
            peaks,
            _COLOURS,
            vmin=-_MAP_DECADES,
            vmax=_MAP_DECADES,
            extent=(-0.5, self._width * peaks.shape[1] - 0.5, self._height * peaks.shape[0] - 0.5, -0.5),
            aspect="auto",
            interpolation="nearest",
        )
        (self.rings,) = ax.plot([], [], "o", color=RED, fillstyle="none", markersize=11, clip_on=False)
        self._marks: list[Artist] = [self.image, self.rings]
        ax.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5))
        ax.grid(False)
        for axis, ruler in ((x, ax.xaxis), (y, ax.yaxis)):
            length = 0 if axis is None else found.shape[axis]
            ticks = range(0, length, 1 << max(0, math.ceil(math.log2(max(length, 1) / 5))))
            ruler.set_ticks(ticks, [show(tick) for tick in ticks])
        label(ax, title, *("" if axis is None else axis_name(found, axis) for axis in (x, y)))
        if found.pattern:
            _say_pattern(ax)
            self._outline_pattern(ax, found)
        self._draw_scale(ax)

    def _outline_pattern(self, ax: Axes, found: Measurement) -> None:
        (left, right), (top, bottom) = (
            (0, 1) if axis is None else found.box[axis] for axis in (self._x, self._y)
        )
        outline = Rectangle((left - 0.5, top - 0.5), right - left, bottom - top, fill=False)
        outline.set(edgecolor=RED, linewidth=2, clip_on=False, zorder=3)
        self._marks.append(ax.add_patch(outline))

    def _draw_scale(self, ax: Axes) -> None:
        beside = ax.inset_axes((1.025, 0, 0.025, 1))
        bar = ax.figure.colorbar(self.image, cax=beside, ticks=[-_MAP_DECADES, 0, _MAP_DECADES])
        bar.ax.set_yticklabels(["0", "1", "1000"])
        bar.ax.tick_params(colors=INK, labelsize=FONT_SIZE - 0.5, length=2, width=0.6)
        bar.set_label("worst error / tolerance", color=INK, fontsize=FONT_SIZE, labelpad=-8)
        bar.ax.set_facecolor("none")
        bar.ax.spines["outline"].set_visible(False)

    def mark(self, found: Measurement) -> list[Artist]:
        """Colour the cells by a measurement of the same arrays. Return the artists that changed."""
        peaks, failures = error_map(found, self._x, self._y)
        (peaks, _), (failures, _) = _pooled(peaks, np.maximum), _pooled(failures, np.add)
        decades = np.log10(np.clip(peaks, 10.0**-_MAP_DECADES, 10.0**_MAP_DECADES))
        self.image.set_data(np.where(failures > 0, np.maximum(decades, _SHADE), np.minimum(decades, -_SHADE)))
        rows, columns = np.nonzero(failures)
        self.rings.set_data((columns + 0.5) * self._width - 0.5, (rows + 0.5) * self._height - 0.5)
        self.rings.set_visible(len(rows) <= _MARKED and peaks.size > 8 * _MARKED)
        return self._marks


def plot(found: Measurement, kind: str, x: int | None, y: int | None, ax: Axes | None) -> Axes:
    if kind not in (*KINDS, "map"):
        raise InputError(f"kind must be one of {', '.join(KINDS)} or map, not {kind!r}")
    x, y = choose_axes(found, x, y)
    ax = prepare(ax)
    if kind == "map":
        ErrorMap(ax, found, x, y, "Where the errors lie").mark(found)
        return ax
    own = found.tolerance
    fixed = () if own.rule == "auto" else (own.relative, own.absolute)
    Histogram(ax, found, kind).mark(counted(found), *fixed)
    return ax
