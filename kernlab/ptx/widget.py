"""The widgets of PTX results."""

from collections.abc import Callable, Sequence
from functools import cache

import ipywidgets as widgets
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from kernlab.display.axes import pin_labels, prepare
from kernlab.display.blocks import Facts, Notes, Report, fragment
from kernlab.display.controls import KernelMenu, PlaceControl, fitting, set_visible
from kernlab.display.findings import tally
from kernlab.display.live import Explorer, LiveFigure
from kernlab.display.text import percent, short_paths, size
from kernlab.hardware.widget import WhatIf
from kernlab.ptx.analysis.code import Code
from kernlab.ptx.analysis.findings import worst_first
from kernlab.ptx.analysis.rules import TITLES
from kernlab.ptx.analysis.subject import Subject
from kernlab.ptx.launches import preset_of
from kernlab.ptx.names import Row, short_name, short_names
from kernlab.ptx.plots import Mix, Pressure, plot_caps
from kernlab.ptx.summary import advised, diagnosis, place, registers

_SIZES = ("shared", "dynamic_shared", "local", "spill_store", "spill_load")
_LISTED = 17  # Instructions in view. The slider moves them, so the page stays light for any kernel.
_MOST_FINDINGS = 10
_NAME_WIDTH = 50  # Characters, which leaves room in the menu for a kernel's figures.
_FIGURE_SIZE = (10.0, 2.5)  # Inches.
_NO_PTX = "The binary holds no PTX for this kernel, so there is no code to show."


def _menu(kernels: Sequence[Row], remarks: Sequence[str], order: Sequence[int], chosen: int) -> KernelMenu:
    names = short_names(kernels, _NAME_WIDTH)
    labels = [f"{name}: {remark}" for name, remark in zip(names, remarks, strict=True)]
    return KernelMenu(labels, chosen, order, [kernel["demangled"] for kernel in kernels])


def _origins(kernels: Sequence[Row]) -> list[list[str]]:
    """For each kernel, its file and architecture, where those differ among them."""
    files = short_paths(str(kernel["file"]) for kernel in kernels)
    columns = [[files[str(kernel["file"])] for kernel in kernels], [kernel["arch"] for kernel in kernels]]
    telling = [column for column in columns if len(set(column)) > 1]
    return [[column[at] for column in telling] for at in range(len(kernels))]


def _panels(figure: Figure, widths: list[float]) -> list[Axes]:
    figure.set_layout_engine(None)  # Fixed margins, so that a step need not lay the figure out again.
    figure.subplots_adjust(left=0.045, right=0.99, top=0.88, bottom=0.19, wspace=0.05)
    panels = figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0]
    return [pin_labels(prepare(ax), below=0.16) for ax in panels]


class KernelExplorer(Explorer):
    """A kernel's findings, live registers, instruction mix, listing and occupancy."""

    def __init__(
        self,
        frame: pd.DataFrame,
        findings: pd.DataFrame,
        chosen: int,
        code_of: Callable[[int], Code | None],
        notes_of: Callable[[int], list[str]],
    ) -> None:
        self._kernels, self._labels = frame.to_dict("records"), frame.index
        self._all_findings, self._code_of, self._notes_of = findings, code_of, notes_of
        self._picker = _menu(self._kernels, self._remarks(), worst_first(frame, findings), chosen)
        self._goal = widgets.Dropdown(description="go to", layout=fitting())
        self._position = PlaceControl("instruction", 560, 5)
        self.summary, self.listing = widgets.HTML(), widgets.HTML(layout={"max_width": "960px"})
        self.figure, self.what_if = LiveFigure(_FIGURE_SIZE), WhatIf()
        self._tabs = widgets.Tab([self.listing, self.what_if], titles=["Listing", "Occupancy"])
        self._tabs.layout.max_width = "1000px"
        self._opened: int | None = None
        self._goal_shown: int | None = None
        rows = [self._picker.controls, {"go_to": self._goal, "instruction": self._position}]
        super().__init__("PTX explorer", rows, [self.summary, self.figure, self._tabs], self._update)
        # The cursor's controls belong between the curve and the listing that they move.
        menus, slider = self.rows
        self.children = [menus, self.error, self.summary, self.figure, slider, self._tabs]

    def _remarks(self) -> list[str]:
        loud = self._all_findings.query("severity != 'info'").drop_duplicates("kernel_row")
        worst = dict(zip(loud["kernel_row"], loud["code"], strict=True))
        remarks = []
        for label, kernel, origin in zip(self._labels, self._kernels, _origins(self._kernels), strict=True):
            words = [TITLES[worst[label]]] if label in worst else []
            words += [f"{registers(kernel)} registers", f"{percent(kernel['occupancy'])} occupancy", *origin]
            remarks.append(", ".join(words))
        return remarks

    def _open(self, at: int) -> None:
        kernel, code = self._kernels[at], self._code_of(at)
        found = self._all_findings[self._all_findings["kernel_row"] == self._labels[at]]
        self._code, self._findings = code, found.to_dict("records")
        threads = kernel["block_size"]
        if kernel["block_size_source"] == "assumed":
            threads = f"{threads} (assumed)"
        facts = {"arch": kernel["arch"], "threads": threads, "registers": registers(kernel)}
        facts |= {name.replace("_", " "): size(kernel[f"{name}_bytes"]) for name in _SIZES}
        facts |= {"occupancy": percent(kernel["occupancy"]), "instructions": kernel["instructions"]}
        facts["operations a load"] = kernel["arithmetic_per_load"]
        headline = f"{short_name(kernel['demangled'], _NAME_WIDTH)} {diagnosis(kernel, found)}"
        blocks = (
            Facts(facts),
            advised(found, _MOST_FINDINGS, {}, with_kernel=False),
            Notes(self._notes_of(at)),
        )
        self.summary.value = Report(*tally(found), headline, blocks).html()

        goals = [("peak of live registers", code.peak if code else 0)]
        if code:
            goals += [(f"{f['code']} at {place(f, {})}", code.position_of(f["line"])) for f in self._findings]
        self._goals = [position for _, position in goals]
        self._goal.options = [(name, number) for number, (name, _) in enumerate(goals)]
        has_warning = len(goals) > 1 and self._findings[0]["severity"] != "info"
        self._goal.value, self._goal_shown = 1 if has_warning else 0, None
        self._position.set_stops(range(len(code) if code else 1))
        self.what_if.load(preset_of(kernel))

    def _update(self) -> None:
        picked = self._picker.picked()
        if is_new := self._opened != picked:
            self._open(picked)
            self._opened = picked
        if (goal := self._goal.value) is not None:
            if goal != self._goal_shown:
                self._position.value = self._goals[goal]
            elif self._position.value != self._goals[goal]:
                self._goal.value = None  # The cursor has left it, and picking it again must go back.
        self._goal_shown = self._goal.value
        at, code = self._position.value, self._code
        self.listing.value = fragment(
            Notes([_NO_PTX]) if code is None else code.listing(at, _LISTED, self._findings)
        )
        set_visible(self.figure, code is not None)
        set_visible(self.rows[1], code is not None)
        # One figure serves for picking any kernel. Each gets its own once the cursor moves, and only that.
        if is_new:
            self.figure.show(None, self._build, lambda charts: [*self._fill(*charts), charts[0].point(at)])
        else:
            self.figure.show(self._opened, self._build, lambda charts: [charts[0].point(at)])

    def _build(self, figure: Figure) -> tuple[Pressure, Mix]:
        left, right = _panels(figure, [3, 1])
        pressure, mix = Pressure(left), Mix(right)
        self._fill(pressure, mix)
        return pressure, mix

    def _fill(self, pressure: Pressure, mix: Mix) -> list[Artist]:
        counts = {} if self._code is None else self._code.subject.facts.counts
        return [*pressure.show(self._code, self._findings), *mix.show(counts)]


def explore_diff(
    kernels: Sequence[Row],
    pairs: Sequence[tuple[Subject | None, Subject | None]],
    order: Sequence[int],
    chosen: int,
    report_of: Callable[[int], Report],
) -> Explorer:
    """One kernel's changes, and its live registers before and after."""
    origins = zip(kernels, _origins(kernels), strict=True)
    picker = _menu(
        kernels, [", ".join([each["verdict"], *origin]) for each, origin in origins], order, chosen
    )
    summary, figure = widgets.HTML(), LiveFigure(_FIGURE_SIZE)

    def build(canvas: Figure) -> Pressure:
        (ax,) = _panels(canvas, [1])
        chart = Pressure(ax)
        chart.name_sides()
        return chart

    html_of = cache(lambda at: report_of(at).html())

    def refresh() -> None:
        at = picker.picked()
        before, after = (Code(side) if side and side.facts.has_code else None for side in pairs[at])
        summary.value = html_of(at)
        figure.show(None, build, lambda chart: chart.show(after, old=before))

    return Explorer("PTX diff", picker.controls, [summary, figure], refresh)


def explore_caps(frame: pd.DataFrame, kernel: Row) -> Explorer:
    """A slider over the caps that ptxas accepted, which moves the occupancy what-if."""
    builds = frame.dropna(subset="regs_per_thread").set_index("cap")
    slider = PlaceControl("register cap", 400, 4)
    slider.set_stops(sorted(builds.index))
    slider.value = builds.index[0]
    figure, what_if = LiveFigure((8.0, 3.0)), WhatIf()

    def build(canvas: Figure) -> Line2D:
        ax = plot_caps(frame, canvas.add_subplot())
        return ax.plot([], [], "o", markersize=13, markerfacecolor="none", scalex=False, scaley=False)[0]

    def refresh() -> None:
        row = builds.loc[slider.value]

        def move(ring: Line2D) -> list[Artist]:
            ring.set_data([row["spill_store_bytes"] + row["spill_load_bytes"]], [row["occupancy"]])
            return [ring]

        figure.show(None, build, move)
        what_if.load(preset_of({**kernel, "regs_per_thread": row["regs_per_thread"], "reg_source": "ptxas"}))

    return Explorer("Register caps", {"cap": slider}, [figure, what_if], refresh)
