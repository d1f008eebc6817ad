"""Occupancy against block size, registers and shared memory, with the current point marked."""

from typing import NamedTuple

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from kernlab.display.axes import label, prepare
from kernlab.display.theme import BLUE, ORANGE
from kernlab.hardware.architectures import KIB, MAX_BLOCK_SIZE, Architecture
from kernlab.hardware.launch import MAX_REGISTERS, Launch

_PERCENTS = range(0, 101, 25)


class _Panel(NamedTuple):
    field: str  # Of `Launch`.
    title: str
    limiters: tuple[str, ...]  # Those that this field relieves.
    end: int
    tick_step: int
    unit: int = 1


def _panels(arch: Architecture) -> list[_Panel]:
    most_kib = arch.shared_per_block // KIB
    kib_step = 16 if most_kib < 100 else 32
    return [
        _Panel("block_size", "threads per block", ("warps", "blocks"), MAX_BLOCK_SIZE, 256),
        _Panel("regs_per_thread", "registers per thread", ("registers",), MAX_REGISTERS + 1, 64),
        _Panel("shared_bytes", "shared memory per block (KiB)", ("shared memory",), most_kib, kib_step, KIB),
    ]


class OccupancyCurves:
    """Three panels whose axes suit every launch with `arch`'s shared memory."""

    def __init__(self, figure: Figure, arch: Architecture) -> None:
        figure.set_layout_engine(None)
        figure.subplots_adjust(left=0.07, right=0.985, top=0.95, bottom=0.18, wspace=0.1)
        self._panels = _panels(arch)
        self.lines: list[Line2D] = []
        self.points: list[Line2D] = []
        self._axes = figure.subplots(1, len(self._panels))
        for ax, panel in zip(self._axes, self._panels, strict=True):
            label(prepare(ax), x=panel.title)
            # A little room at the ends, for a point that lies on them.
            ax.set(xlim=(0, panel.end * 1.02), ylim=(0, 104), xticks=range(0, panel.end + 1, panel.tick_step))
            ax.set_yticks(_PERCENTS, [])
            self.lines += ax.plot([], [], linewidth=1.8, drawstyle="steps-pre")
            self.points += ax.plot([], [], "o", markersize=7, markeredgecolor="white", clip_on=False)
        label(self._axes[0], x=self._panels[0].title, y="occupancy")
        self._axes[0].set_yticks(_PERCENTS, [f"{share}%" for share in _PERCENTS])

    def show(self, launch: Launch) -> list[Artist]:
        """Move the curves to `launch`. Those of the limiting resources are orange."""
        share = launch.occupancy()
        for ax, panel, line, point in zip(self._axes, self._panels, self.lines, self.points, strict=True):
            values = launch.choices(panel.field)
            shares = launch.occupancy(**{panel.field: values})
            colour = ORANGE if set(launch.limiters) & set(panel.limiters) and share < 1 else BLUE
            line.set(data=(values / panel.unit, shares * 100), color=colour)
            here = min(getattr(launch, panel.field) / panel.unit, ax.get_xlim()[1])
            point.set(data=([here], [share * 100]), markerfacecolor=colour)
        return [*self.lines, *self.points]
