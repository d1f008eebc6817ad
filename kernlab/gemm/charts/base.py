"""What the views of a sweep share. Each draws its axes once, and its marks for every choice."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.text import Text

from kernlab.display.axes import FONT_SIZE, plain, prepare, say_empty
from kernlab.display.theme import INK, SERIES
from kernlab.gemm.columns import SIZES, floats
from kernlab.gemm.grid import NONE, Grid, at, standings
from kernlab.gemm.names import problem_labels, short_names
from kernlab.gemm.selection import complementary

SIZE = (9.6, 3.7)
MOST_ROWS = 16
SMALL = FONT_SIZE - 1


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
        """Every algorithm: the best all-rounder, those that add most to it, then the rest in order."""
        grid, cells = self.grid, self.keep[self.grid.problem]
        first = complementary(
            grid.problem[cells], grid.algorithm[cells], np.log(grid.slowdown[cells]), MOST_ROWS
        )
        return list(dict.fromkeys([*grid.names[first], *self.standings["algorithm"].tolist()]))

    @cached_property
    def labels(self) -> list[str]:
        return problem_labels(self.problems)

    @cached_property
    def sizes(self) -> tuple[np.ndarray, str, bool]:
        """A size for each problem, what it is, and whether the problems form one series along it."""
        sizes = {name: floats(self.problems[name]) for name in SIZES}
        m, n, k, batch = sizes.values()
        varied = [name for name, values in sizes.items() if len(np.unique(values)) > 1]
        if varied and all(np.array_equal(sizes[varied[0]], sizes[name]) for name in varied):
            size = sizes[varied[0]]
            return size, " = ".join(varied), len(np.unique(size)) == len(size)
        name = "size: cube root of m·n·k" + "·batch" * bool(np.any(batch > 1))
        return np.cbrt(m * n * k * np.nan_to_num(batch, nan=1)), name, False

    @cached_property
    def name_share(self) -> float:
        """About how much of a figure's width the longest name needs."""
        return min(0.29, 0.07 + 0.0072 * max(map(len, self.leaders), default=0))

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

    def curves(self, scope: Scope) -> list[str]:
        """As many as have a colour of their own if they were asked for, and otherwise fewer."""
        return self.names(scope, len(SERIES) if self.algorithms else 5)


class _Name(Text):
    """Text that recurs from step to step. Glyphs are most of a step's cost, so its pixels are kept."""

    def draw(self, renderer: Any) -> None:
        if self.get_visible():
            font, side = self.get_fontproperties(), self.get_horizontalalignment()
            pixels, corner = _rendered(self.get_text(), font, side, _blank_figure(renderer.dpi))
            x, y = self.get_transform().transform(self.get_position()).round() + corner
            renderer.draw_image(renderer.new_gc(), x, y, pixels)


@lru_cache(maxsize=1)
def _blank_figure(dpi: float) -> Figure:
    return Figure(dpi=dpi)


@lru_cache(maxsize=256)
def _rendered(words: str, font: Any, side: Any, figure: Figure) -> tuple[np.ndarray, np.ndarray]:
    """A name's pixels, and their lower left corner as seen from its anchor."""
    text = Text(text=words, color=INK, fontproperties=font, ha=side, va="center", figure=figure)
    box = text.get_window_extent(RendererAgg(1, 1, figure.dpi)).padded(3)
    renderer, corner = RendererAgg(int(box.width), int(box.height), figure.dpi), box.p0.round()
    text.set_position(tuple(-corner))
    text.draw(renderer)
    return np.asarray(renderer.buffer_rgba())[::-1].copy(), corner


class Chart:
    """`marks` are the artists that change from one choice to the next."""

    @staticmethod
    def box(names: float) -> tuple[float, float, float, float]:
        """The axes' left, bottom, right and top in a widget, if names take this share of its width."""
        return 0.07, 0.13, min(0.94 - names, 0.8), 0.92

    def __init__(self, ax: Axes, scope: Scope, live: bool = False) -> None:
        self.ax, self.scope, self._live = prepare(ax), scope, live
        self.lacking = "No valid results" if not len(scope.index) else self._set_up()
        self.marks: list[Artist] = []
        ax.set_autoscale_on(False)
        if self.lacking:
            say_empty(ax, self.lacking)
        elif live:  # With fixed places for these, the first draw need not measure every tick's label.
            ax.set_title("", y=1)
            ax.xaxis.set_label_coords(0.5, -0.085)
            ax.yaxis.set_label_coords(0.022, 0.525, ax.figure.transFigure)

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
        look = {"color": INK, "size": SMALL, "va": "center", **look}
        return self.ax.text(x, y, text, transform=transform or self.ax.transAxes, **look)

    def _name(self, x: float, y: float, name: str, transform: Any, **look: Any) -> Artist:
        kind = _Name if self._live else Text
        text = kind(
            x, y, plain(name), color=INK, size=SMALL, va="center", transform=transform, clip_on=False, **look
        )
        return self.ax.add_artist(text)


def fitted(names: list[str]) -> list[str]:
    """Names that fit beside the axes. Capitals are wider."""
    capitals = max((sum(map(str.isupper, name[:200])) / len(name[:200]) for name in names), default=0)
    return short_names(names, round(41 - 15 * min(capitals, 0.6)))
