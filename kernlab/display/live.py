"""Widgets that repaint fast: a figure that redraws only what moved, and the box that wires controls."""

import atexit
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import ipywidgets as widgets
from IPython.display import DisplayHandle, display
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from kernlab.core.errors import InputError
from kernlab.display.axes import say_empty
from kernlab.display.blocks import Note, fragment
from kernlab.display.canvas import CSS_DPI, encode_png, new_figure
from kernlab.display.controls import NumberControl, set_visible
from kernlab.display.lettering import LetteringCanvas
from kernlab.display.still import LIVE_CLASS, still

Chart = TypeVar("Chart")

_KEPT_SCENES = 6  # Each holds two copies of its pixels.
_STILL_DELAY_S = 0.4  # After the last step, so that dragging a slider does not pay for the still.


class _Scene(NamedTuple):
    canvas: FigureCanvasAgg
    chart: Any  # Whatever its `build` returned.
    background: Any  # Agg's copy of the pixels that stay still; its type is not public.


class LiveFigure(widgets.Image):
    """An image of a matplotlib figure."""

    def __init__(self, size: tuple[float, float] = (9.0, 3.0)) -> None:
        self.width_px = round(size[0] * CSS_DPI)
        layout = {"width": f"{self.width_px}px", "max_width": "100%", "object_fit": "contain"}
        layout["margin"] = "2px 0"  # At the sides, it would bring a scroll bar to a narrow window.
        super().__init__(format="png", layout=layout)
        self._size = size
        self._scenes: OrderedDict[Hashable, _Scene] = OrderedDict()  # The latest shown is last.
        self.chart: Any = None  # What `build` returned for the scene on show.

    def show(
        self,
        scene: Hashable,
        build: Callable[[Figure], Chart],
        update: Callable[[Chart], Iterable[Artist]] = lambda _: (),
    ) -> None:
        """Paint a step.

        `build` draws all that stays still, once for each `scene`. `update` changes the artists that
        move and returns every one of them; only they are drawn again.
        """
        if scene in self._scenes:
            canvas, self.chart, background = self._scenes[scene]
            moving = list(update(self.chart))
            self._scenes.move_to_end(scene)
            canvas.restore_region(background)
        else:
            canvas = LetteringCanvas(new_figure(self._size))
            self.chart = build(canvas.figure)
            moving = list(update(self.chart))
            self._scenes[scene] = _Scene(canvas, self.chart, _draw_without(canvas, moving))
            if len(self._scenes) > _KEPT_SCENES:
                self._scenes.popitem(last=False)
        for artist in moving:
            canvas.figure.draw_artist(artist)
        self.value = encode_png(canvas)


def _draw_without(canvas: FigureCanvasAgg, moving: Sequence[Artist]) -> Any:
    """Draw the background, and return a copy of its pixels."""
    visible = [artist for artist in moving if artist.get_visible()]
    for artist in visible:
        artist.set_visible(False)
    canvas.draw()
    for artist in visible:
        artist.set_visible(True)
    return canvas.copy_from_bbox(canvas.figure.bbox)


def row(*items: widgets.Widget) -> widgets.Box:
    """Controls or figures side by side, as far as the window has room."""
    return widgets.Box(items, layout={"flex_flow": "row wrap", "max_width": "1000px", "overflow": "visible"})


class Explorer(widgets.VBox):
    """Rows of controls, then views. `refresh` runs now, and after any control changes.

    `controls` is one row, or a list of rows. `refresh` may itself set controls. What it raises shows
    in the widget, not in the browser's log.
    """

    def __init__(
        self,
        title: str,
        controls: Mapping[str, widgets.Widget] | Sequence[Mapping[str, widgets.Widget]],
        views: Sequence[widgets.Widget],
        refresh: Callable[[], None],
    ) -> None:
        rows = [controls] if isinstance(controls, Mapping) else controls
        self.title, self.views = title, list(views)
        self.controls = {name: control for each in rows for name, control in each.items()}
        self.rows = [row(*each.values()) for each in rows]
        self.error = widgets.HTML(layout={"display": "none"})
        self._refresh, self._refreshing = refresh, False
        self._stills: list[DisplayHandle] = []
        self._still_timer: threading.Timer | None = None
        super().__init__([*self.rows, self.error, *views])
        refresh()
        for control in self.controls.values():
            control.layout.margin = "2px 16px 2px 0"
            control.observe(lambda _: self.step(), "value")
            if isinstance(control, NumberControl):
                control.on_refusal = lambda message: self._complain(Note(message, "warn"))
            else:
                control.style.description_width = "initial"

    def step(self, change: Callable[[], object] = lambda: None) -> None:
        """Make a change, however many controls it sets, and refresh once."""
        if self._refreshing:
            change()
            return
        self._refreshing = True
        try:
            change()
            self._refresh()
        except InputError as error:
            self._complain(Note(str(error), "warn"))
        except Exception as error:
            stale = "What follows may not match the controls."
            self._complain(Note(str(error), "bad", label=type(error).__name__, detail=stale))
        else:
            self._complain(None)
        finally:
            self._refreshing = False

    def _complain(self, note: Note | None) -> None:
        self.error.value = fragment(note) if note else ""
        set_visible(self.error, note is not None)

    @property
    def figures(self) -> list[LiveFigure]:
        """Every live figure inside, in the order shown."""
        return [each for each in _family(self) if isinstance(each, LiveFigure)]

    def __repr__(self) -> str:
        return f"{self.title} (run the cell in Jupyter for its controls)"

    def _repr_mimebundle_(self, **options: object) -> tuple[dict[str, Any], dict[str, Any]]:
        bundle, metadata = self._still()
        return {**super()._repr_mimebundle_(**options), **bundle}, metadata

    def _ipython_display_(self) -> None:
        """Two outputs, as JupyterLab looks at nothing else in one that holds a widget."""
        self.add_class(LIVE_CLASS)
        display({**super()._repr_mimebundle_(), "text/plain": "", "text/html": "<div></div>"}, raw=True)
        if not self._stills:
            # JupyterLab notices a restart, but would keep the controls of a kernel that was shut down.
            atexit.register(self.close)
            for each in _family(self):
                # Whatever changes a control also changes a view.
                if isinstance(each, widgets.HTML | widgets.Image | widgets.Tab):
                    each.observe(self._update_stills_soon, ["value", "selected_index"])
        bundle, metadata = self._still()
        self._stills.append(display(bundle, metadata=metadata, raw=True, display_id=True))

    def _still(self) -> tuple[dict[str, Any], dict[str, Any]]:
        bundle: dict[str, Any] = {"text/plain": repr(self), "text/html": still(self.title, self)}
        metadata = {}
        # For viewers that show no HTML, such as an export to PDF.
        if figure := next((each for each in self.figures if each.value), None):
            bundle["image/png"] = bytes(figure.value)
            metadata["image/png"] = {"width": figure.width_px}
        return bundle, metadata

    def _update_stills_soon(self, _: object) -> None:
        if self._still_timer:
            self._still_timer.cancel()
        self._still_timer = threading.Timer(_STILL_DELAY_S, self._update_stills)
        self._still_timer.start()

    def _update_stills(self) -> None:
        bundle, metadata = self._still()
        for handle in self._stills:
            handle.update(bundle, metadata=metadata, raw=True)


def nothing_to_explore(message: str = "There is no kernel") -> Explorer:
    figure = LiveFigure((4.0, 0.5))
    figure.show(None, lambda empty: say_empty(empty.add_subplot(), message))
    return Explorer(message, {}, [figure], lambda: None)


def _family(widget: widgets.Widget) -> Iterable[widgets.Widget]:
    yield widget
    for child in getattr(widget, "children", ()):
        yield from _family(child)
