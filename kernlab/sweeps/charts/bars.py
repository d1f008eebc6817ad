"""One number for each problem, as bars."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from kernlab.display.axes import FONT_SIZE, label, plain, prepare, say_empty
from kernlab.display.text import times
from kernlab.display.theme import BLUE, INK

_MOST_BARS = 16


def draw_ratios(ax: Axes | None, labels: Sequence[str], key: str, ratios: np.ndarray, title: str) -> Axes:
    """Bars that start at 1×. Of many, those furthest from it. `key` says what the labels hold."""
    ax = _draw(ax, labels, ratios, title, times, 1.0, -np.abs(np.log(ratios)), "furthest from 1×")
    ax.set_ylabel(plain(key, 50))
    return ax


def draw_lowest(
    ax: Axes | None, labels: Sequence[str], values: np.ndarray, title: str, spell: Callable[[float], str]
) -> Axes:
    """Bars that start at 0. Of many, the shortest."""
    return _draw(ax, labels, values, title, spell, 0.0, values, "lowest")


def _draw(
    ax: Axes | None,
    labels: Sequence[str],
    values: np.ndarray,
    title: str,
    spell: Callable[[float], str],
    origin: float,
    priority: np.ndarray,
    kept: str,
) -> Axes:
    ax, known = prepare(ax), np.flatnonzero(np.isfinite(values))
    if not len(known):
        return say_empty(ax, f"{title}: not known for any problem")
    if len(known) > _MOST_BARS:
        title += f": of {len(known):,}, the {_MOST_BARS} {kept}"
    shown = known[np.argsort(priority[known], kind="stable")[:_MOST_BARS]]
    is_rising = values[shown[0]] < values[shown].max()  # The one that stands out most goes on top.
    shown = shown[np.argsort(values[shown] if is_rising else -values[shown], kind="stable")]
    bars = ax.barh(np.arange(len(shown)), values[shown] - origin, 0.68, origin, color=BLUE, alpha=0.7)
    ax.bar_label(bars, list(map(spell, values[shown])), padding=3, color=INK, size=FONT_SIZE - 1)
    ax.set_yticks(range(len(shown)), [plain(labels[at], 44) for at in shown])
    ax.set_ylim(max(len(shown), 5) - 0.5, -0.6)
    low, high = min(values[shown].min(), origin), max(values[shown].max(), origin * 1.05)
    room = (high - low or 1) * 0.16  # For the numbers at the bars' ends.
    ax.set_xlim(low - 2 * room if low < origin else low, high + room)
    ax.axvline(origin, color=INK, linewidth=0.8)
    ax.xaxis.set(major_locator=MaxNLocator(6), major_formatter=FuncFormatter(lambda value, _: spell(value)))
    ax.grid(False)
    label(ax, title)
    return ax
