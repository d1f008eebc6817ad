"""Controls that widgets share: a number with a slider, and a menu of kernels with a search."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal

import ipywidgets as widgets
import numpy as np
import traitlets

from kernlab.core.errors import InputError
from kernlab.display.text import count, printable, shorten, show
from kernlab.display.theme import BLUE

_GROUPED = re.compile(r"[1-9]\d{0,2}([,_' \u00a0\u202f]\d{3})+(?![\d,])")  # 100,000; but not 0,001 or 1,5.
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?)\s*([a-z]*)", re.ASCII)
_BYTE_UNITS = {"b": 1, "bytes": 1, "k": 1024, "kb": 1024, "kib": 1024}  # CUDA's documents mean KiB by KB.
_LARGEST_COUNT = 10**15  # Products of a count and a warp's size still fit in 64 bits.
_LONGEST_QUOTE = 30  # Characters.
_BOX_PADDING = 3  # Characters' widths, around a box's label and its text.
_MOST_OPTIONS = 500  # A longer menu is slow to send and to scroll. The search finds the rest.


def width(pixels: int) -> dict[str, str]:
    """The layout of a control, which shrinks in a narrow window."""
    return {"width": f"{pixels}px", "max_width": "100%"}


def fitting() -> dict[str, str]:
    """The layout of a menu that is as wide as its longest option, if the window allows."""
    return {"width": "max-content", "max_width": "100%"}


def set_visible(widget: widgets.Widget, visible: bool) -> None:
    widget.layout.display = None if visible else "none"


def place_handle(slider: widgets.IntSlider, position: int, last: int) -> None:
    """Set a slider's value and its end, in an order that never leaves the handle out of the range.

    The browser would move a handle that is, and report that as the user's doing.
    """
    last = max(last, 1)  # It cannot draw a range of no length.
    slider.max = max(last, slider.max)
    slider.value = position
    slider.max = last


def read_number(text: str, units: dict[str, int] | None = None) -> Decimal:
    """A number as people type it, exactly: `100000`, `100,000`, `1e5`, or `48 KiB` if `units` has `kib`."""
    plain = text.strip().lower()
    if grouped := _GROUPED.match(plain):
        plain = re.sub(r"\D", "", grouped[0]) + plain[grouped.end() :]
    factors = {"": 1, **(units or {})}
    if not (match := _NUMBER.fullmatch(plain)) or match[2] not in factors:
        raise InputError("is not a number")
    return Decimal(match[1]) * factors[match[2]]


class NumberControl(widgets.HBox):
    """A number in a box, with a slider beside it. The number in the box is always the one in use.

    ipywidgets' own sliders cannot promise that. The browser rounds their value to a step, clamps it to
    their range, and drops what is typed into their readout unless Enter follows. Here `value` is what was
    typed or set, or else the one of `stops` that the slider was moved to.
    """

    value = traitlets.Any(0)

    def __init__(self, description: str, pixels: int, digits: int) -> None:
        """The control is at most `pixels` wide, and its box has room for at least `digits` characters."""
        self.description, self.stops, self._digits = description, np.zeros(1, int), digits
        self.on_refusal: Callable[[str], object] = lambda message: None
        self.box = widgets.Text(
            description=description,
            continuous_update=False,  # The text arrives on Enter, on Tab and on a click elsewhere.
            style={"description_width": "initial"},
            layout={"flex": "none", "margin": "0"},
        )
        # It counts stops from 0, so the browser has nothing to round.
        self.slider = widgets.IntSlider(
            readout=False,
            style={"handle_color": BLUE},
            layout={"width": "auto", "min_width": "60px", "flex": "1", "margin": "0 4px 0 8px"},
        )
        # It gives up a fifth of its width before its row wraps.
        layout = {"flex": f"1 1 {pixels * 4 // 5}px", "max_width": f"min({pixels}px, 100%)"}
        super().__init__([self.box, self.slider], layout=layout)
        self._show_value()
        self.add_class("kernlab-number")
        self.box.observe(self._take_text, "value")
        self.slider.observe(self._take_position, "value")
        self.observe(lambda _: self._show_value(), "value")

    def read(self, text: str) -> float:
        """The value for what was typed. An `InputError` says what is wrong with it."""
        return float(read_number(text))

    def write(self, value: float) -> str:
        return show(value)

    def set_stops(self, stops: Sequence[float] | np.ndarray) -> None:
        """Give the slider other values to move over, in rising order. `value` stays as it is."""
        self.stops = np.asarray(stops)
        self._show_value()

    @property
    def _position(self) -> int:
        return self._stop_from(self.value)

    def _stop_from(self, value: float) -> int:
        """The position of the first stop that is no less than `value`, or else of the last."""
        return min(int(np.searchsorted(self.stops, value)), len(self.stops) - 1)

    def _show_value(self) -> None:
        self.box.value = text = self.write(self.value)
        self.box.layout.width = f"{len(self.description) + max(self._digits, len(text)) + _BOX_PADDING}ch"
        place_handle(self.slider, self._position, len(self.stops) - 1)

    def _take_position(self, _: object) -> None:
        if self.slider.value != self._position:
            self.value = self.stops[min(self.slider.value, len(self.stops) - 1)].item()

    def _take_text(self, _: object) -> None:
        if (text := self.box.value) == self.write(self.value):
            return
        try:
            self.value = self.read(text)
        except InputError as error:
            typed = shorten(text, _LONGEST_QUOTE)
            self.on_refusal(f"“{typed}” {error}, so {self.description} stays at {self.write(self.value)}.")
        self._show_value()


class CountControl(NumberControl):
    """A whole number from `least` on, which may lie between the stops or beyond them."""

    def __init__(
        self, description: str, pixels: int, digits: int, least: int = 0, *, in_bytes: bool = False
    ) -> None:
        self._least, self._units = least, _BYTE_UNITS if in_bytes else None
        super().__init__(description, pixels, digits)

    def read(self, text: str) -> int:
        number = read_number(text, self._units)
        if number < self._least:
            raise InputError(f"is less than {self._least}")
        if number > _LARGEST_COUNT:
            raise InputError("is too large")
        if number != int(number):
            raise InputError("is not a whole number")
        return int(number)


class PlaceControl(CountControl):
    """One of the stops, such as a line of a listing. Any other number becomes the next stop, or the last."""

    @traitlets.validate("value")
    def _on_a_stop(self, proposal: dict[str, int]) -> int:
        return int(self.stops[self._stop_from(proposal["value"])])

    @property
    def max(self) -> int:
        return int(self.stops[-1])


class KernelMenu:
    """A `menu` of kernels, whose value is a position; and a box to `search` it."""

    def __init__(
        self, labels: Sequence[str], chosen: int, order: Sequence[int] = (), names: Sequence[str] = ()
    ) -> None:
        """`order` is that of the menu. A search looks in the labels, and in the full `names`."""
        self._labels = [printable(label) for label in labels]
        self._order = list(order) or range(len(labels))
        self._texts = [f"{name} {label}".lower() for name, label in zip(names or labels, labels, strict=True)]
        self.menu = widgets.Dropdown(description="kernel", layout=width(560))
        self.search = widgets.Text(placeholder=f"search {count(len(labels), 'kernel')}", layout=width(160))
        set_visible(self.search, len(labels) > 1)
        self.controls = {"kernel": self.menu, "search": self.search}
        self._searched = ""
        self._offer(self._order, chosen)

    def picked(self) -> int:
        """Narrow the menu to the search, and give its kernel. Call it once in each step."""
        if (text := self.search.value.strip().lower()) != self._searched:
            self._searched, at = text, self.menu.value
            if found := [each for each in self._order if text in self._texts[each]]:
                self._offer(found, at if at in found else found[0])
            else:
                self.menu.options = [(f"No kernel matches. Still on show: {self._labels[at]}", at)]
                self.menu.value = at
        return self.menu.value

    def _offer(self, positions: Sequence[int], chosen: int) -> None:
        offered = dict.fromkeys([*positions[:_MOST_OPTIONS], chosen])
        self.menu.options = [(self._labels[at], at) for at in offered]
        self.menu.value = chosen
