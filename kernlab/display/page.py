"""A self-contained HTML page: no scripts, and nothing fetched."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from markupsafe import Markup
from matplotlib.axes import Axes

from kernlab.core.pages import PAGE_MARK
from kernlab.display.axes import PLOT_SIZE
from kernlab.display.canvas import CSS_DPI, drawn, encode_png, narrow
from kernlab.display.markup import data_url, tag

_SMALLEST_SCALE = 0.85  # Of a chart. Below it the labels cannot be read, so a chart scrolls instead.
_PHONE_INCHES = 4.3  # A window of 400 pixels shows this at about that scale.
_PHONE = "screen and (max-width:640px)"
_STYLE = """
body{font-family:system-ui,sans-serif;max-width:1040px;margin:24px auto;padding:0 16px}
h1{font-size:22px}h2{font-size:17px;margin:32px 0 8px;overflow-wrap:anywhere}
figure{margin:16px 0;overflow-x:auto}img{display:block;max-width:100%}
figcaption{display:none;position:sticky;left:0;font-size:12px;opacity:0.7}
@media PHONE{
figcaption,table,tbody{display:block}tr{display:flex;flex-wrap:wrap}tr:has(th){display:none}
td{text-align:left!important;overflow-wrap:anywhere}
td::before{content:attr(data-label);display:block;font-size:11px;font-weight:normal;color:GrayText}
}""".replace("PHONE", _PHONE)
_HEAD = f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">{PAGE_MARK}
<style>{_STYLE}</style>
</head>"""


class Section(NamedTuple):
    title: str
    report_html: str
    drawings: Sequence[Callable[[Axes], object]]
    plot_size: tuple[float, float] | None = None  # In inches.


def page(sections: Sequence[Section]) -> bytes:
    body = tag("body", tag("h1", "kernlab report"), *map(_section, sections))
    return f"{_HEAD}{body}</html>\n".encode(errors="replace")


def _section(section: Section) -> Markup:
    figures = (_figure(section.title, draw, section.plot_size or PLOT_SIZE) for draw in section.drawings)
    return tag("section", tag("h2", section.title), Markup(section.report_html), *figures)


def _figure(title: str, draw: Callable[[Axes], object], size: tuple[float, float]) -> Markup:
    """A phone gets the chart laid out again for its width or, if that is illegible, has to scroll."""
    canvas, width = drawn(draw, size), round(size[0] * CSS_DPI)
    image = Markup('<img alt="Chart: {}" width="{}" src="{}">').format(
        title, width, data_url(encode_png(canvas))
    )
    if narrow(canvas, _PHONE_INCHES):
        source = Markup('<source media="{}" srcset="{}">').format(_PHONE, data_url(encode_png(canvas)))
        return tag("figure", tag("picture", source, image))
    hint = tag("figcaption", "Scroll sideways for the rest of this chart.")
    return tag("figure", tag("div", image, style=f"min-width:{round(width * _SMALLEST_SCALE)}px"), hint)
