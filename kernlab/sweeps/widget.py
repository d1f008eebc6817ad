"""The algorithm comparison widget: controls and wiring."""

from collections.abc import Callable, Hashable, Mapping
from typing import Protocol

import ipywidgets as widgets
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kernlab.display.axes import label, pin_labels, say_empty
from kernlab.display.blocks import Note, fragment
from kernlab.display.controls import fitting, set_visible, width
from kernlab.display.live import Explorer, LiveFigure
from kernlab.display.text import join, printable
from kernlab.sweeps.charts.base import SIZE, Chart, Choice, Scope, known_measures
from kernlab.sweeps.columns import Values, as_text, ranks
from kernlab.sweeps.grid import Grid
from kernlab.sweeps.names import short_names
from kernlab.sweeps.plots import CHARTS, view_named
from kernlab.sweeps.schema import MEASURES
from kernlab.sweeps.tables import standings_table, unsolved, wrong_results

ALL = "all"
_MOST_OPTIONS = 200  # A browser is slow with longer lists. The search box reaches the rest.
_MOST_PROBLEMS = 3000
_TABLE_ROWS = 8
_BARS_BOX = (0.34, 0.08, 0.64, 0.84)  # Left, bottom, width and height, with room for the longest labels.
_OWN_CONTROLS = ("view", "baseline", "problem", "algorithms", "search", "x", "y")


class _Filters:
    """A picker for each column. One with nothing to choose from, or too much, is hidden."""

    def __init__(self, columns: Mapping[str, Values], rows: int) -> None:
        self._rows, self._columns = rows, [as_text(values) for values in columns.values()]
        self.controls = {}
        for name, values in zip(columns, self._columns, strict=True):
            offered = values.categories if len(values.categories) <= _MOST_OPTIONS else values.categories[:0]
            options = [(printable(text), text) for text in offered[np.argsort(ranks(offered.to_numpy()))]]
            picker = widgets.Dropdown(
                options=[(ALL, ALL), *options],
                description=printable("type" if name == "dtype" else name),
                layout={"width": "auto", "max_width": "280px"},
            )
            set_visible(picker, bool(options) and len(values.unique()) > 1)
            self.controls[f"{name}_" if name in _OWN_CONTROLS else name] = picker

    @property
    def values(self) -> tuple[str, ...]:
        return tuple(control.value for control in self.controls.values())

    def keep(self) -> np.ndarray:
        keep = np.ones(self._rows, bool)
        for values, control in zip(self._columns, self.controls.values(), strict=True):
            if control.index:
                keep &= values == control.value
        return keep


class AlgorithmExplorer(Explorer):
    def __init__(self, grid: Grid, view: str | None = None) -> None:
        self._grid = grid
        self._filters = _Filters(grid.schema.filters(grid.problems), len(grid.problems))
        self._scopes: dict[Hashable, Scope] = {}
        self._listed: tuple[object, ...] = ()
        self._tabled: tuple[object, ...] = ()
        views = [("heat map" if name == "heatmap" else name, name) for name in CHARTS]
        first = view_named(view, self._scope(None, None))
        varied = grid.schema.varied(grid.problems)
        x_options = [("automatic", ""), *((printable(name), name) for name in varied)]
        y_options = [(MEASURES[name], name) for name in known_measures(grid)]
        rows = [
            {"view": widgets.ToggleButtons(options=views, value=first, style={"button_width": "110px"})},
            self._filters.controls,
            {
                "x": widgets.Dropdown(options=x_options, description="x axis", layout={"width": "auto"}),
                "y": widgets.Dropdown(options=y_options, description="y axis", layout={"width": "auto"}),
                "baseline": widgets.Dropdown(description="baseline", layout=fitting()),
                "problem": widgets.Dropdown(description="problem", layout=fitting()),
            },
            {
                "algorithms": widgets.SelectMultiple(
                    description="algorithms",
                    tooltip="Hold Ctrl or ⌘ to pick several, or to drop one. With none, the leaders show.",
                    rows=4,
                    layout=width(590),
                ),
                "search": widgets.Text(placeholder="part of a name", description="search", layout=width(210)),
            },
        ]
        self.controls = {name: control for row in rows for name, control in row.items()}
        self.figure, self.table = LiveFigure(SIZE), widgets.HTML()
        super().__init__("Algorithm comparison", rows, [self.figure, self.table], self._repaint)

    def _scope(self, x: str | None, y: str | None) -> Scope:
        key = self._filters.values, x, y
        if key not in self._scopes:
            self._scopes[key] = Scope(self._grid, self._filters.keep(), x, y)
        return self._scopes[key]

    def _repaint(self) -> None:
        controls, filters = self.controls, self._filters.values
        view, search = controls["view"].value, controls["search"].value.lower()
        x, y = controls["x"].value or None, controls["y"].value if controls["y"].index else None
        scope = self._scope(x, y) if view == "throughput" else self._scope(None, None)
        found = [name for name in (*scope.leaders, *scope.failures) if search in name.lower()]
        if self._listed != (filters, search):
            self._list(scope, found, new_scope=self._listed[:1] != (filters,))
            self._listed = filters, search
        set_visible(controls["problem"], view == "ranking" and len(scope.index) > 1)
        set_visible(controls["x"], view == "throughput" and len(controls["x"].options) > 2)
        set_visible(controls["y"], view == "throughput" and len(controls["y"].options) > 1)
        chosen = controls["algorithms"].value or (found if search else ())
        if search and not chosen:
            self.figure.show(
                None, lambda blank: say_empty(blank.add_subplot(), "No algorithm matches the search")
            )
            self.table.value, self._tabled = "", ()
            return
        choice = Choice(chosen, controls["baseline"].value or None, controls["problem"].value or 0)

        def build(figure: Figure) -> Chart:
            figure.set_layout_engine(None)
            figure.subplots_adjust(*CHARTS[view].box(scope.name_share))
            return CHARTS[view](figure.add_subplot(), scope, live=True)

        self.figure.show((view, id(scope)), build, lambda chart: chart.redraw(choice))
        names = choice.names(scope, _TABLE_ROWS)
        failed = [name for name in scope.failures if not chosen or name in chosen]
        if self._tabled != (filters, names, chosen):
            shown = scope.standings[scope.standings["algorithm"].isin(names)]
            problems = np.flatnonzero(self._filters.keep())
            self.table.value = fragment(
                *wrong_results(self._grid, [*names, *(chosen or self._grid.wrong)], problems),
                standings_table(shown, len(scope.index), len(names)),
                Note(f"No valid result here: {join(failed)}.", "warn") if failed else None,
                *unsolved(self._grid, problems),
            )
            self._tabled = filters, names, chosen

    def _list(self, scope: Scope, found: list[str], new_scope: bool) -> None:
        """Offer what the filters and the search leave, and keep what was picked."""
        algorithms, baseline, problem = (
            self.controls[name] for name in ("algorithms", "baseline", "problem")
        )
        picked = [name for name in algorithms.value if name in (*scope.leaders, *scope.failures)]
        names = list(dict.fromkeys([*picked, *found[:_MOST_OPTIONS]]))
        algorithms.options = _options(names, 80)
        algorithms.value = picked
        default = list(filter(None, [self._grid.default]))
        before = baseline.value if self._listed else "".join(default)
        kept = [before] if before in scope.leaders else []
        baseline.options = [("none", ""), *_options(list(dict.fromkeys([*default, *kept, *names])), 44)]
        baseline.value = before if kept or before in default else ""
        if new_scope:
            listed = list(enumerate(scope.labels))[-_MOST_PROBLEMS:]
            problem.options = [(printable(text), position) for position, text in listed]
            problem.value = listed[-1][0] if listed else None


def _options(names: list[str], characters: int) -> list[tuple[str, str]]:
    return list(zip(map(printable, short_names(names, characters)), names, strict=True))


class Shown(Protocol):
    def plot(self, ax: Axes) -> object: ...
    def _repr_html_(self) -> str: ...


def _replot(ax: Axes, part: Shown) -> list[Artist]:
    """The axes stay, with their ticks: making those and laying them out is most of a plot's cost."""
    for artist in (*ax.patches, *ax.texts, *ax.lines):
        artist.remove()
    ax.containers.clear()
    label(ax)
    ax.set_axis_on()
    part.plot(ax)
    return [ax]


def explore_problems(
    title: str, columns: Mapping[str, Values], rows: int, select: Callable[[np.ndarray], Shown]
) -> Explorer:
    """The plot and report of a result that has a row for each problem, under a filter for each column."""
    filters, figure, report = _Filters(columns, rows), LiveFigure(SIZE), widgets.HTML()

    def build(blank: Figure) -> Axes:
        blank.set_layout_engine(None)
        return pin_labels(blank.add_axes(_BARS_BOX))

    def repaint() -> None:
        part = select(np.flatnonzero(filters.keep()))
        figure.show(None, build, lambda ax: _replot(ax, part))
        report.value = part._repr_html_()

    return Explorer(title, filters.controls, [figure, report], repaint)
