"""A widget's still: its settings, verdict and pictures as plain HTML, for a notebook that is reopened.

A widget lives in its kernel, so a saved notebook holds only a reference to it. The still is an ordinary
output that follows the widget's own. It is hidden while the widget is alive, and replaces it afterwards.
"""

from collections.abc import Iterator

import ipywidgets as widgets
from markupsafe import Markup

from kernlab.display.controls import NumberControl
from kernlab.display.markup import MUTED, data_url, root, tag
from kernlab.display.text import join, printable

LIVE_CLASS = "kernlab-live"
_ALIVE = f".{LIVE_CLASS}:not(.jupyter-widgets-disconnected)"
_STILL, _OUTPUT = ".kernlab-still", ".jp-OutputArea-child"
_HIDDEN = (
    f"{_OUTPUT}:has({_ALIVE})+{_OUTPUT}:has({_STILL})",
    # What is left of a dead widget: "model not found", or controls that do nothing.
    f"{_OUTPUT}:has(>.lm-Panel):has(+{_OUTPUT} {_STILL}):not(:has({_ALIVE}))",
    # Other front ends lay outputs out in their own ways.
    f"body:has({_ALIVE}) {_STILL}:not({_OUTPUT} *)",
)
# An untrusted notebook loses this, but shows no widgets either.
_STYLE = Markup(f"<style>{','.join(_HIDDEN)}{{display:none!important}}</style>")


def still(title: str, widget: widgets.Widget) -> Markup:
    caption = tag("div", f"{title}, as last shown. Run the cell for its controls.", style=MUTED)
    return _STYLE + tag("div", root(caption, *_parts(widget), style="font-size:13px"), class_=_STILL[1:])


def _parts(widget: widgets.Widget) -> Iterator[Markup]:
    if widget.layout.display == "none":
        return
    if isinstance(widget, widgets.HTML):
        yield Markup(widget.value)
    elif isinstance(widget, widgets.Image):
        image = Markup('<img alt="Chart" src="{}" style="width:{};max-width:100%">')
        if widget.value:
            yield image.format(data_url(widget.value), widget.layout.width)
    elif isinstance(widget, widgets.Tab):
        yield from _parts(widget.children[widget.selected_index])
    elif isinstance(widget, widgets.Box) and not isinstance(widget, NumberControl):
        yield tag("div", *(part for child in widget.children for part in _parts(child)))
    elif setting := _setting(widget):
        name = tag("span", widget.description, style=MUTED)
        yield tag("span", name, " ", printable(setting), style="display:inline-block;margin:2px 20px 2px 0")


def _setting(control: widgets.Widget) -> str:
    """What a control is set to, in words. Empty for one that holds nothing worth saying."""
    if isinstance(control, NumberControl):
        return control.box.value
    if isinstance(control, widgets.SelectMultiple):
        return join(control.label)
    if isinstance(control, widgets.Checkbox):
        return "yes" if control.value else ""
    if isinstance(control, widgets.Text):
        return control.value
    return getattr(control, "label", None) or ""
