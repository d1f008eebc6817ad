"""The widget: pick a value, and see what it depends on, what uses it, and what it is for each thread."""

from collections.abc import Mapping, Sequence
from typing import Any

import ipywidgets as widgets
import numpy as np
from matplotlib.figure import Figure

from kernlab.display.blocks import Note, Notes, fragment
from kernlab.display.controls import PlaceControl, fitting, width
from kernlab.display.listing import window
from kernlab.display.live import Explorer, LiveFigure
from kernlab.display.text import count, shorten
from kernlab.display.theme import Tone
from kernlab.ir.listing import AnnotatedKernel
from kernlab.ir.ops import IrKernel, Op
from kernlab.ir.plots import TraceChart
from kernlab.ir.summary import kernel_verdict
from kernlab.ir.tables import IrTables
from kernlab.ir.trace import downstream, trace, upstream

_LINES = 32  # In view. The slider moves them, so the page stays light for any kernel.
_CHOICES = 1000  # Values in the drop-down at once; the slider reaches the others.
_LONGEST_CHOICE = 60  # Characters.


class IrExplorer(Explorer):
    """Keeps the kernel, the line and the value in step, and shows the op that they name."""

    def __init__(self, kernels: Sequence[IrKernel], tables: IrTables, first: IrKernel) -> None:
        self._kernels, self._tables = kernels, tables
        names = [(_kernel_option(row), row["kernel"]) for row in tables.kernels.to_dict("records")]
        self._kernel = widgets.Dropdown(
            options=names, value=first.number, description="kernel", layout=fitting()
        )
        self._value = widgets.Dropdown(description="value", layout=width(320))
        self._line = PlaceControl("line", 340, 5)
        self._related = widgets.Checkbox(
            False, description="related lines only", indent=False, layout=width(140)
        )
        self.figure, self.code = LiveFigure((9.0, 1.7)), widgets.HTML(layout={"max_width": "1000px"})
        self.verdict = widgets.HTML()
        self._open_kernel(first)
        rows = [
            {"kernel": self._kernel},
            {"value": self._value, "line": self._line, "related": self._related},
        ]
        super().__init__("Kernel IR explorer", rows, [self.figure, self.code], self._update)
        menu, choices = self.rows
        self.children = [menu, self.verdict, choices, self.error, *self.views]

    def _open_kernel(self, kernel: IrKernel) -> None:
        self._annotated = AnnotatedKernel(kernel, self._tables)
        self.verdict.value = kernel_verdict(kernel, self._tables).html()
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
        access = annotated.accesses.get(op.line)
        traced = trace(annotated.kernel, op, access is not None and access["verdict"] == "out_of_bounds")
        key: list[Note | str] = [traced.extent] if traced.extent else []
        key.append(
            Note(f"{count(len(sources), 'line')} that line {op.line} depends on", "info", label="blue")
        )
        key.append(Note(f"{count(len(users), 'line')} using it", "good", label="green"))
        self.code.value = fragment(Notes(key), annotated.excerpt(ops, ops.index(op), _LINES, None, tones))
        self.figure.show("trace", _chart, lambda chart: chart.update(traced))


def _kernel_option(kernel: Mapping[str, Any]) -> str:
    troubles = {"out of bounds": kernel["out_of_bounds"], "undecided": kernel["unknown"]}
    remarks = [f"{number:,} {words}" for words, number in troubles.items() if number]
    return ", ".join([f"{kernel['kernel']}: {kernel['form']}", f"line {kernel['line']}", *remarks])


def _chart(figure: Figure) -> TraceChart:
    figure.set_layout_engine(None)
    return TraceChart(figure.add_axes((0.1, 0.17, 0.89, 0.68)))
