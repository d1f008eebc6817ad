"""The occupancy what-if widget."""

from collections.abc import Sequence

import ipywidgets as widgets

from kernlab.display.axes import say_empty
from kernlab.display.blocks import Report
from kernlab.display.controls import CountControl, width
from kernlab.display.live import Explorer, LiveFigure
from kernlab.display.text import join
from kernlab.hardware.architectures import ARCHITECTURES, KIB, find_architecture
from kernlab.hardware.gpus import model_names
from kernlab.hardware.launch import Launch, LaunchPreset
from kernlab.hardware.plots import OccupancyCurves
from kernlab.hardware.summary import launch_report


class WhatIf(Explorer):
    """A GPU picker, three sliders and their curves. With `kernels`, also a picker for those.

    It opens on `start` if that is given, and otherwise on the `chosen` kernel.
    """

    def __init__(
        self, kernels: Sequence[LaunchPreset] = (), chosen: int = 0, start: LaunchPreset | None = None
    ) -> None:
        self._kernels, self._opened = kernels, chosen
        self._gpu = widgets.Dropdown(options=_gpu_options(), description="GPU", layout=width(250))
        self._sliders = {
            "block_size": CountControl("threads", 295, 4, least=1),
            "regs_per_thread": CountControl("registers", 295, 3),
            "shared_bytes": CountControl("shared bytes", 380, 7, in_bytes=True),
        }
        for name in ("block_size", "regs_per_thread"):  # Their choices are the same on every GPU.
            self._sliders[name].set_stops(Launch(ARCHITECTURES[LaunchPreset.arch]).choices(name))
        self.summary = widgets.HTML(layout={"min_height": "92px"})  # So that nothing jumps under the mouse.
        self.figure = LiveFigure((10.0, 2.7))
        pickers = {"arch": self._gpu}
        if kernels:
            options = [(kernel.label, position) for position, kernel in enumerate(kernels)]
            self._picker = widgets.Dropdown(
                options=options, value=chosen, description="kernel", layout=width(560)
            )
            pickers = {"kernel": self._picker, **pickers}
        self._set_controls(start or (kernels[chosen] if kernels else LaunchPreset()))
        rows = [pickers, self._sliders]
        super().__init__("Occupancy what-if", rows, [self.summary, self.figure], self._update)

    def load(self, preset: LaunchPreset) -> None:
        """Move every control at once."""
        self.step(lambda: self._set_controls(preset))

    @property
    def launch(self) -> Launch | None:
        """The configuration on show; None while no GPU is picked."""
        if self._gpu.value is None:
            return None
        fixed = {"barriers": self._preset.barriers, "carveout": self._preset.carveout}
        return Launch(ARCHITECTURES[self._gpu.value], **self._slider_values(), **fixed)

    def _slider_values(self) -> dict[str, int]:
        return {name: slider.value for name, slider in self._sliders.items()}

    def _set_controls(self, preset: LaunchPreset) -> None:
        self._preset = preset
        arch = find_architecture(preset.arch)
        self._gpu.value = arch.name if arch else None
        for name, slider in self._sliders.items():
            slider.value = getattr(preset, name)

    def _update(self) -> None:
        if self._kernels and self._picker.value != self._opened:
            self._opened = self._picker.value
            self._set_controls(self._kernels[self._opened])
        if (launch := self.launch) is None:
            unknown = f"The limits of {self._preset.arch} are not known; pick a GPU"
            self.summary.value = Report("?", "muted", unknown).html()
            self.figure.show(None, lambda figure: say_empty(figure.add_subplot(), "No GPU is picked"))
            return
        self._sliders["shared_bytes"].set_stops(range(0, launch.arch.shared_per_block + 1, KIB))
        self.figure.show(
            launch.arch.shared_per_block,
            lambda figure: OccupancyCurves(figure, launch.arch),
            lambda curves: curves.show(launch),
        )
        self.summary.value = launch_report(launch, self._caveats(launch)).html()

    def _caveats(self, launch: Launch) -> list[str]:
        """What the kernel's own figures leave open, for as long as the user has not set it."""
        preset = self._preset
        doubts = [
            why for name, why in preset.doubts.items() if getattr(launch, name) == getattr(preset, name)
        ]
        return [f"{join(doubts).capitalize()}."] if doubts else []


def _gpu_options() -> list[tuple[str, str]]:
    return [
        (f"{name} · {', '.join(model_names(name)) or arch.family}", name)
        for name, arch in ARCHITECTURES.items()
    ]
