"""The widget: pick a run and a kernel, and see its card and its errors."""

import ipywidgets as widgets
from matplotlib.figure import Figure

from kernlab.display.axes import prepare, say_empty
from kernlab.display.blocks import Note, fragment
from kernlab.display.controls import fitting, set_visible
from kernlab.display.live import Explorer, LiveFigure
from kernlab.display.text import printable, shorten
from kernlab.numerics.widget import ErrorView
from kernlab.verification import plots
from kernlab.verification.grid_plot import GridChart
from kernlab.verification.selection import deciding_name, is_grid, kept_names, telling_case
from kernlab.verification.summary import TONE_OF, card, titles
from kernlab.verification.tables import ERROR, FAIL, OUTPUT, Row, Tables, of_run

_FEW_GRID_ROWS = 2  # They would leave most of the usual figure empty.


class RunsView(Explorer):
    """The card has the one verdict. Below it are the errors of one array, under that array's name."""

    def __init__(self, tables: Tables) -> None:
        self._tables, self._is_grid = tables, is_grid(tables.frame)
        self._shown: int | None = None
        self._rows = tables.frame.to_dict("records")
        self._cards: dict[int, str] = {}
        self._subjects: dict[str, Row] = {}  # The shown run's row and its kernels' rows, by name.
        names = zip(self._rows, titles(tables.frame), strict=True)
        options = [
            (f"{row['run']}: {shorten(printable(name), 60)} ({row['verdict']})", at)
            for at, (row, name) in enumerate(names)
        ]
        controls = {
            "run": widgets.Dropdown(options=options, description="run", layout=fitting()),
            "kernel": widgets.Dropdown(description="errors of", layout=fitting()),
        }
        if self._is_grid:
            controls["run"].value = tables.frame["run"].tolist().index(telling_case(tables.frame)["run"])
        set_visible(controls["run"], len(self._rows) != 1)
        is_flat = self._is_grid and len(tables.frame.drop_duplicates(["model", "dtype"])) <= _FEW_GRID_ROWS
        self.figure = LiveFigure((9.0, 2.1 if is_flat else 2.8))
        self.card, self.caption = widgets.HTML(), widgets.HTML()
        self.errors = ErrorView(verdict=False)
        views = [self.card, self.caption, self.errors]
        if len(self._rows) != 1 or not tables.comparisons:  # Or else the histogram is the picture.
            views.insert(0, self.figure)
        super().__init__("Verification runs", controls, views, self._paint)

    def _paint(self) -> None:
        at, picker = self.controls["run"].value, self.controls["kernel"]
        if at is None:
            self.figure.show("empty", lambda figure: say_empty(figure.add_subplot(), "There is no run."))
            picker.layout.display = self.errors.layout.display = "none"
            return
        if at != self._shown:
            self._show_run(at)
        comparison = self._tables.comparisons.get((self._rows[at]["run"], picker.value))
        set_visible(picker, bool(picker.options))
        set_visible(self.errors, comparison is not None)
        if comparison is None:
            self.caption.value = fragment(Note(self._why_no_errors(picker.value)))
            return
        subject = self._subjects.get(picker.value, {})
        what = subject.get("compared") or "its worst array"
        verdict = "within the tolerance" if comparison.passed else "wrong"
        tone = "muted" if comparison.passed else TONE_OF[FAIL]
        note = Note(f"the errors below are those of {what}, which is {verdict}.", tone, place=picker.value)
        self.caption.value = fragment(note)
        if comparison is not self.errors.comparison:
            self.errors.show(comparison)

    def _why_no_errors(self, name: str | None) -> str:
        if not self.controls["kernel"].options:
            return "This run has no error histograms."
        if name is None:
            return "The verdict is not about the values of an array. Pick one above to see its errors."
        return f"{name} has no error histograms: {self._subjects[name]['reason'].splitlines()[0]}."

    def _show_run(self, at: int) -> None:
        tables, row, self._shown = self._tables, self._rows[at], at
        if len(self._rows) > 1:
            self.figure.show("runs", self._chart, lambda chart: chart.mark(at))
        elif not tables.comparisons:
            self.figure.show("run", lambda figure: plots.plot(tables, None, None, figure.add_subplot()))
        kernels, layers = (of_run(table, row["run"]) for table in (tables.kernels, tables.layers))
        if at not in self._cards:
            self._cards[at] = card(row, kernels, layers).html()
        self.card.value = self._cards[at]
        self._subjects = {OUTPUT: row, **{each["kernel"]: each for each in kernels.to_dict("records")}}
        kept = kept_names(tables, row["run"])
        guilty = list(kernels["kernel"][kernels["verdict"].isin([FAIL, ERROR])]) if kept else []
        picker = self.controls["kernel"]
        picker.options = list(dict.fromkeys([*kept, *guilty]))
        picker.value = guilty[0] if guilty else deciding_name(tables, row)

    def _chart(self, figure: Figure) -> GridChart | plots.Overview:
        chart = GridChart if self._is_grid else plots.Overview
        return chart(prepare(figure.add_subplot()), self._tables.frame)
