"""The widget: pick a value, and see what it depends on, what uses it, and what it is for each thread."""

from collections.abc import Sequence

import ipywidgets as widgets
import numpy as np
from matplotlib.figure import Figure

from kernlab.display.blocks import Note, Notes, fragment
from kernlab.display.controls import PlaceControl, width
from kernlab.display.listing import window
from kernlab.display.live import Explorer, LiveFigure
from kernlab.display.text import count, shorten
from kernlab.display.theme import Tone
from kernlab.ir.listing import AnnotatedKernel
from kernlab.ir.ops import IrKernel, Op
from kernlab.ir.plots import TraceChart
from kernlab.ir.tables import IrTables
from kernlab.ir.trace import downstream, trace, upstream

_LINES = 32  # In view. The slider moves them, so the page stays light for any kernel.
_CHOICES = 1000  # Values in the drop-down at once; the slider reaches the others.
_LONGEST_CHOICE = 60  # Characters.


class IrExplorer(Explorer):
    """Keeps the kernel, the line and the value in step, and shows the op that they name."""

    def __init__(self, kernels: Sequence[IrKernel], tables: IrTables, first: IrKernel) -> None:
        self._kernels, self._tables = kernels, tables
        names = [
            (f"{row.kernel}: {row.form}, line {row.line}", row.kernel) for row in tables.kernels.itertuples()
        ]
        self._kernel = widgets.Dropdown(
            options=names, value=first.number, description="kernel", layout=width(210)
        )
        self._value = widgets.Dropdown(description="value", layout=width(290))
        self._line = PlaceControl("line", 240, 7)
        self._related = widgets.Checkbox(
            False, description="related lines only", indent=False, layout=width(140)
        )
        self.figure, self.code = LiveFigure((9.0, 1.7)), widgets.HTML(layout={"max_width": "1000px"})
        self._open_kernel(first)
        controls = {
            "kernel": self._kernel,
            "value": self._value,
            "line": self._line,
            "related": self._related,
        }
        super().__init__("Kernel IR explorer", controls, [self.figure, self.code], self._update)

    def _open_kernel(self, kernel: IrKernel) -> None:
        self._annotated = AnnotatedKernel(kernel, self._tables)
        self._lines = np.array([op.line for op in self._annotated.ops])
        self._offered = range(0)
        self._line.set_stops(self._lines)
        self._select(self._annotated.focus())

    def _select(self, position: int) -> None:
        ops = self._annotated.ops
        if position not in self._offered:
            self._offered = window(len(ops), position, _CHOICES)
            offered = (ops[each] for each in self._offered)
            self._value.options = [(shorten(op.code, _LONGEST_CHOICE), op.line) for op in offered]
        self._selected = ops[position]
        self._value.value = self._line.value = self._selected.line

    def _update(self) -> None:
        if self._kernel.value != self._annotated.kernel.number:
            self._open_kernel(self._kernels[self._kernel.value])
        for control in (self._value, self._line):
            if control.value != self._selected.line:
                self._select(int(np.searchsorted(self._lines, control.value)))
        self._show_selected()

    def _show_selected(self) -> None:
        annotated, op = self._annotated, self._selected
        sources, users = upstream(annotated.kernel, op), downstream(annotated.kernel, op)
        tones: dict[Op, Tone] = {**dict.fromkeys(users, "good"), **dict.fromkeys(sources, "info"), op: "warn"}
        ops = [each for each in annotated.ops if each in tones] if self._related.value else annotated.ops
        traced = trace(annotated.kernel, op)
        key: list[Note | str] = [traced.extent] if traced.extent else []
        key.append(
            Note(f"{count(len(sources), 'line')} that line {op.line} depends on", "info", label="blue")
        )
        key.append(Note(f"{count(len(users), 'line')} that use it", "good", label="green"))
        self.code.value = fragment(Notes(key), annotated.excerpt(ops, ops.index(op), _LINES, None, tones))
        self.figure.show("trace", _chart, lambda chart: chart.update(traced))


def _chart(figure: Figure) -> TraceChart:
    figure.set_layout_engine(None)
    return TraceChart(figure.add_axes((0.1, 0.17, 0.89, 0.68)))
