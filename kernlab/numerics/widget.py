"""The error widget: histograms under tolerance sliders, beside the map."""

import math
from collections.abc import Mapping
from typing import Protocol

import ipywidgets as widgets
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kernlab.core.errors import InputError
from kernlab.display.axes import prepare
from kernlab.display.blocks import Block, Note, Report, Snippets, fragment
from kernlab.display.controls import NumberControl, fitting, read_number, set_visible
from kernlab.display.live import Explorer, LiveFigure, row
from kernlab.display.text import count, percent, printable, shorten
from kernlab.numerics import plots
from kernlab.numerics.histograms import KINDS, Failures, choose_axes, map_axes, nearest_fixed
from kernlab.numerics.measurement import Measurement
from kernlab.numerics.outcomes import Outcome
from kernlab.numerics.passing import Demands, as_literal
from kernlab.numerics.summary import notes

_KIND_NAMES = ("absolute", "relative", "ulps", "over tolerance")
_DECADE_STOPS = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
_LOWEST_POWER, _HIGHEST_POWER = -307, 308  # Of ten, in a float64.
_LONGEST_LEAF_NAME = 50


class Shown(Protocol):
    """What the widget reads of a `Comparison`."""

    @property
    def leaves(self) -> Mapping[str, "Shown"]: ...
    @property
    def _outcome(self) -> Outcome: ...
    @property
    def _demands(self) -> Demands: ...
    def _report(self) -> Report: ...


class _ToleranceControl(NumberControl):
    """Any tolerance can be typed. The slider moves over 0 and round numbers."""

    def __init__(self, description: str) -> None:
        super().__init__(description, 400, 9)

    def read(self, text: str) -> float:
        if not 0 <= (number := float(read_number(text))) < math.inf:
            raise InputError("is not a finite number of at least 0")
        return abs(number)  # Not -0.

    def write(self, value: float) -> str:
        return as_literal(value)

    def span(self, low: float, high: float) -> None:
        first = math.floor(math.log10(max(low, 10.0**_LOWEST_POWER)))
        last = min(_HIGHEST_POWER, math.ceil(math.log10(high)))
        stops = [float(f"{digits}e{power}") for power in range(first, last) for digits in _DECADE_STOPS]
        self.set_stops([0.0, *stops, float(f"1e{last}")])


class ErrorView(Explorer):
    """Shows a `Comparison`. Another widget can embed one, and `show` it each comparison in turn."""

    def __init__(self, comparison: Shown | None = None, *, verdict: bool = True) -> None:
        self.comparison: Shown | None = None
        self._states_verdict = verdict
        self.verdict, self.count, self.offer = widgets.HTML(), widgets.HTML(), widgets.HTML()
        self.histogram, self.map = LiveFigure((4.6, 3.0)), LiveFigure((3.9, 3.0))
        self._opened: Outcome | None = None
        self._mapped: object = None
        self._map_axes: tuple[int | None, int | None] = None, None
        kinds = list(zip(_KIND_NAMES, KINDS, strict=True))
        choices = {
            "leaf": widgets.Dropdown(description="array", layout=fitting()),
            "kind": widgets.Dropdown(options=kinds, description="error", layout=fitting()),
            "x": widgets.Dropdown(description="map across", layout=fitting()),
            "y": widgets.Dropdown(description="down", layout=fitting()),
        }
        sliders = {name: _ToleranceControl(name) for name in ("rtol", "atol")}
        views = [self.count, row(self.histogram, self.map), self.offer]
        super().__init__("Errors of a comparison", [choices, sliders], views, self._paint)
        self.children: tuple[widgets.Widget, ...] = (self.verdict, *self.children)
        if comparison is not None:
            self.show(comparison)

    def show(self, comparison: Shown) -> None:
        self.step(lambda: self._adopt(comparison))

    def _adopt(self, comparison: Shown) -> None:
        self.comparison, self._opened = comparison, None
        self._outcomes = [leaf._outcome for leaf in comparison.leaves.values()] or [comparison._outcome]
        picker = self.controls["leaf"]
        picker.options = [(_leaf_option(each), at) for at, each in enumerate(self._outcomes)]
        picker.value = self._outcomes.index(comparison._outcome)
        set_visible(picker, len(self._outcomes) > 1)
        for name, value in nearest_fixed(comparison._outcome.found)._asdict().items():
            self.controls[name].value = value

    def _open(self, comparison: Shown, outcome: Outcome) -> None:
        found = outcome.found
        axes = map_axes(found)
        options = [(f"{plots.axis_name(found, axis)} ({found.shape[axis]:,})", axis) for axis in axes]
        for name, axis in zip("xy", choose_axes(found), strict=True):
            control = self.controls[name]
            control.options = options
            control.value = axis
            set_visible(control, len(axes) > 1)
        set_visible(self.map, bool(axes))
        typical, start = found.typical or 1.0, nearest_fixed(found)
        largest = found.max_abs_error if math.isfinite(found.max_abs_error) else 0.0
        finest = (found.format.unit or 1e-6) / 1e3  # Far below any rounding error.
        self.controls["rtol"].span(min(finest, start.rtol or math.inf), max(1.0, start.rtol))
        self.controls["atol"].span(
            min(finest * typical, start.atol or math.inf), max(typical, largest, start.atol)
        )
        report = comparison._report()
        detail = f"Tolerance: {found.tolerance.text}."
        verdict = [Note(f"{report.headline}.", report.tone, report.label, detail=detail)]
        self.verdict.value = fragment(*(verdict if self._states_verdict else []), *notes(outcome))
        self._opened = outcome

    def _paint(self) -> None:
        if self.comparison is None:
            return
        controls = self.controls
        outcome = self._outcomes[controls["leaf"].value]
        if outcome is not self._opened:
            self._open(self.comparison, outcome)
        found, rtol, atol = outcome.found, controls["rtol"].value, controls["atol"].value
        failing, kind = outcome.failing(rtol, atol), controls["kind"].value
        self.histogram.show(
            (found, kind),
            lambda figure: plots.Histogram(_axes(figure, 0.14, 0.98), found, kind, live=True),
            lambda chart: chart.mark(failing, rtol, atol),
        )
        self.count.value = fragment(_sentence(failing.failures, outcome, rtol, atol))
        self.offer.value = fragment(_offer(self.comparison._demands, rtol))
        self._paint_map(outcome, failing.measured if outcome.copies else None)

    def _paint_map(self, outcome: Outcome, measured: Measurement | None) -> None:
        """Without the arrays there is nothing to measure again, so the map stays the verdict's."""
        found, across, down = outcome.found, self.controls["x"], self.controls["y"]
        if across.value is not None and across.value == down.value:  # Choosing the other axis swaps the two.
            down.value, across.value = self._map_axes
        self._map_axes = x, y = across.value, down.value
        shown = measured or found
        if self._mapped != (state := (found, x, y, shown.tolerance)):
            title = "Where they lie" if measured else "Where, at the verdict's tolerance"
            self.map.show(
                (found, x, y),
                lambda figure: plots.ErrorMap(_axes(figure, 0.2, 0.85), found, x, y, title),
                lambda chart: chart.mark(shown),
            )
            self._mapped = state


def _leaf_option(outcome: Outcome) -> str:
    name = shorten(printable(f"out{outcome.path}"), _LONGEST_LEAF_NAME)
    return f"{name} ({'PASS' if outcome.found.passed else 'FAIL'})"


def _axes(figure: Figure, left: float, right: float) -> Axes:
    figure.set_layout_engine(None)  # Fixed margins draw in half the time.
    return prepare(figure.add_axes((left, 0.19, right - left, 0.71)))


def _sentence(failures: Failures, outcome: Outcome, rtol: float, atol: float) -> Note:
    """It has no colour, as it is no verdict."""
    at, size = f"With rtol = {as_literal(rtol)} and atol = {as_literal(atol)}", outcome.found.size
    elements = f"{count(size, 'element')} in out{outcome.path}" if outcome.path else count(size, "element")
    if outcome.found.tolerance.rule == "auto":
        at += " in place of the default rule"
    if not failures.exact:
        bounds = f"from {failures.least:,} to {failures.most:,} of {elements}"
        return Note(f"{at}, {bounds} would fail. The red bars are approximate: the arrays were not kept.")
    if not failures.count:
        return Note(f"{at}, none of {elements} would fail.")
    return Note(f"{at}, {failures.count:,} of {elements} ({percent(failures.count / size)}) would fail.")


def _offer(demands: Demands, rtol: float) -> Block:
    if (absolute := demands.smallest_atol(0.0)) is None:
        return Note("No tolerance passes: a NaN or an infinity does not match the reference.")
    offers = {"atol alone": absolute}
    relative, mixed = demands.smallest_rtol(0.0), demands.smallest_atol(rtol)
    if relative and relative != absolute and relative.rtol < 1:  # From 1 on, an output of zeros would pass.
        offers["rtol alone"] = relative
    if mixed and mixed.atol < absolute.atol:
        offers["with this rtol" if demands.exact else "with this rtol (a smaller atol may do)"] = mixed
    title = "The smallest fixed tolerances that pass. If these errors come from a fault, they will hide it."
    return Snippets(title, {label: demands.as_code(each) for label, each in offers.items()})
