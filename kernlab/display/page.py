"""A self-contained HTML page: no scripts, and nothing fetched."""

import base64
from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from kernlab.display.blocks import Report
from kernlab.display.canvas import SCALE
from kernlab.display.markup import tag

_HEAD = Markup("""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark"><title>kernlab report</title>
<style>body{font-family:system-ui,sans-serif;max-width:1040px;margin:24px auto;padding:0 16px}
h1{font-size:22px}h2{font-size:17px;margin:32px 0 8px}img{display:block;max-width:100%;margin:16px 0}</style>
</head>""")


class Section(NamedTuple):
    title: str
    report: Report
    pictures: Sequence[bytes]


def page(sections: Sequence[Section]) -> str:
    parts = [
        tag("section", tag("h2", title), report.html(), *(_image(png, title) for png in pictures))
        for title, report, pictures in sections
    ]
    return f"{_HEAD}{tag('body', tag('h1', 'kernlab report'), *parts)}</html>\n"


def _image(png: bytes, title: str) -> Markup:
    width = int.from_bytes(png[16:20]) // SCALE
    element = Markup('<img alt="Chart: {}" width="{}" src="data:image/png;base64,{}">')
    return element.format(title, width, base64.b64encode(png).decode())
