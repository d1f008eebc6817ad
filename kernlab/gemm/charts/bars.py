"""One number for each problem, as bars."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from kernlab.display.axes import FONT_SIZE, label, plain, prepare, say_empty
from kernlab.display.text import percent, show, times
from kernlab.display.theme import BLUE, INK
from kernlab.gemm.columns import floats
from kernlab.gemm.names import problem_labels

_MOST_BARS = 16


def draw_bars(ax: Axes | None, problems: pd.DataFrame, column: pd.Series, title: str, origin: float) -> Axes:
    """Bars that start at `origin`, in order of value."""
    ax, values = prepare(ax), floats(column)
    known = np.flatnonzero(np.isfinite(values))
    if not len(known):
        return say_empty(ax, f"{title}: not known for any problem")
    shown = known[np.argsort(-values[known], kind="stable")]
    if len(shown) > _MOST_BARS:
        title += f": the {_MOST_BARS} {'furthest from 1×' if origin else 'lowest'} of {len(shown):,} problems"
        interest = -np.abs(np.log(values[shown])) if origin else values[shown]
        shown = shown[np.sort(np.argsort(interest, kind="stable")[:_MOST_BARS])]
    spell = times if origin else percent if title.startswith("Share") else show
    bars = ax.barh(np.arange(len(shown)), values[shown] - origin, 0.68, origin, color=BLUE, alpha=0.7)
    ax.bar_label(bars, list(map(spell, values[shown])), padding=3, color=INK, size=FONT_SIZE - 1)
    ax.set_yticks(range(len(shown)), [plain(text, 44) for text in problem_labels(problems.iloc[shown])])
    ax.set_ylim(max(len(shown), 5) - 0.5, -0.6)
    low, high = min(values[shown].min(), origin), max(values[shown].max(), origin * 1.05)
    ax.set_xlim(low - (high - low) * 0.1 * (low < origin), high + (high - low or 1) * 0.1)
    ax.axvline(origin, color=INK, linewidth=0.8)
    ax.xaxis.set(major_locator=MaxNLocator(6), major_formatter=FuncFormatter(lambda value, _: spell(value)))
    ax.grid(False)
    label(ax, title)
    return ax
