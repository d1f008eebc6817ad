"""Picking a kernel: of a profile, with the occupancy what-if on its launch; or of any table with a chart."""

from collections.abc import Callable, Sequence

import ipywidgets as widgets
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from kernlab.display.axes import INCHES_PER_BAR
from kernlab.display.blocks import Notes, Report, fragment
from kernlab.display.controls import KernelMenu, fitting, set_visible
from kernlab.display.live import Explorer, LiveFigure
from kernlab.display.text import count, is_missing, percent
from kernlab.display.theme import INK
from kernlab.hardware.launch import Launch, LaunchPreset
from kernlab.hardware.widget import WhatIf
from kernlab.profiles.plots import BARS
from kernlab.profiles.summary import Row, kernel_report, sides, time_in_launches
from kernlab.profiles.tables import Tables

_MOST_CONFIGURATIONS = 200  # Dynamic shapes give a kernel thousands, which a list cannot show.
_MARGINS_INCHES = 1.0  # Above and below the bars of a chart.


class ProfileExplorer(Explorer):
    def __init__(self, tables: Tables, findings: pd.DataFrame, chosen: int) -> None:
        self._tables, self._findings = tables, findings
        self._shown: tuple[int | None, int | None] = None, None
        kernels = tables.kernels
        labels = [f"{percent(row.time_share)}  {row.label}" for row in kernels.itertuples()]
        self._kernels = KernelMenu(labels, kernels.index.get_loc(chosen), names=kernels["name"].tolist())
        self._configuration = widgets.Dropdown(description="launch", layout=fitting())
        self.summary, self.what_if = widgets.HTML(), WhatIf()
        pickers = {**self._kernels.controls, "configuration": self._configuration}
        super().__init__("Profile", pickers, [self.summary, self.what_if], self._update)
        self.controls |= self.what_if.controls

    @property
    def launch(self) -> Launch | None:
        """The what-if's configuration; None if the profile does not say which GPU it is."""
        return self.what_if.launch

    def _update(self) -> None:
        configurations = self._tables.configurations
        position = self._tables.kernels.index[self._kernels.picked()]
        if position != self._shown[0]:
            own = configurations[configurations["kernel_row"] == position].head(_MOST_CONFIGURATIONS)
            self._configuration.options = [(_describe(row), at) for at, row in own.to_dict("index").items()]
            self._configuration.value = own.index[0]
        if self._shown == (position, self._configuration.value):
            return  # A search that keeps the kernel keeps what was set in the what-if, too.
        self._shown = position, self._configuration.value
        configuration = configurations.loc[self._configuration.value].to_dict()
        findings = self._findings[self._findings["kernel_row"] == position]
        self.summary.value = kernel_report(
            self._tables.kernels.loc[position].to_dict(), configuration, findings
        ).html()
        preset = _preset(configuration)
        self.what_if.load(preset or LaunchPreset(arch="this GPU"))
        set_visible(self.what_if, preset is not None)
        if not preset:
            self.summary.value += fragment(
                Notes(["The what-if needs a block and registers, which this profile lacks."])
            )


def _describe(configuration: Row) -> str:
    time = time_in_launches(configuration)
    if is_missing(configuration["grid"]) or is_missing(configuration["block"]):
        return time
    return f"grid {sides(configuration['grid'])}, block {sides(configuration['block'])}: {time}"


def _preset(configuration: Row) -> LaunchPreset | None:
    if is_missing(configuration["block_size"]) or is_missing(configuration["regs_per_thread"]):
        return None
    doubts, shared = {}, configuration["shared_bytes"]
    if is_missing(shared):
        doubts["shared_bytes"], shared = "shared memory is taken as 0", 0
    elif rounding := configuration["shared_rounding_bytes"]:
        doubts["shared_bytes"] = f"the file rounds shared memory, by up to {count(rounding, 'byte')}"
    return LaunchPreset(
        arch="this GPU" if is_missing(configuration["arch"]) else configuration["arch"],
        block_size=int(configuration["block_size"]),
        regs_per_thread=int(configuration["regs_per_thread"]),
        shared_bytes=int(shared),
        doubts=doubts,
    )


class KernelPicker(Explorer):
    """A report for the kernel that is picked, by its position, under a chart of all."""

    def __init__(
        self,
        title: str,
        labels: Sequence[str],
        report: Callable[[int], Report],
        draw: Callable[[Axes], object],
        chosen: int = 0,
    ) -> None:
        menu, self.summary = KernelMenu(labels, chosen), widgets.HTML()
        self.figure = LiveFigure((8.5, _MARGINS_INCHES + INCHES_PER_BAR * min(len(labels), BARS)))

        def build(figure: Figure) -> Rectangle:
            draw(ax := figure.add_subplot())
            return ax.axhspan(-0.5, 0.5, color=INK, alpha=0.15, linewidth=0, in_layout=False)

        def update() -> None:
            at = menu.picked()
            self.summary.value = report(at).html()
            self.figure.show(None, build, lambda band: _shade_row(band, at))

        super().__init__(title, menu.controls, [self.figure, self.summary], update)


def _shade_row(band: Rectangle, row: int) -> list[Artist]:
    """The chart has a bar for each of the first kernels, so a later one has no row to shade."""
    band.set(y=row - 0.5, visible=band.axes is not None and row < len(band.axes.patches) - 1)
    return [band]
