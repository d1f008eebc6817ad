"""Escaped HTML and Markdown fragments. Styles are inline, as untrusted notebooks lose stylesheets."""

import base64
import re

from markupsafe import Markup

from kernlab.display.text import printable
from kernlab.display.theme import INK, MONO, TONES, Tone, wash

MUTED = "opacity:0.7"
CODE = f"{MONO};font-size:92%;padding:0 3px;border-radius:3px;background-color:{wash(INK)}"
# Without containment, a widget grows to its widest line, and is cut off where it should scroll.
SCROLLS = "overflow:auto;contain:inline-size"
_BACKTICKED = re.compile(r"`([^`\n]+)`")


def tag(name: str, *children: str, style: str = "", **attributes: str | None) -> Markup:
    """An element. Children and attribute values are escaped unless they are `Markup` already."""
    pairs = {"style": style or None, **attributes}.items()
    opening = "".join(
        Markup(' {}="{}"').format(key.rstrip("_").replace("_", "-"), value)
        for key, value in pairs
        if value is not None
    )
    return Markup(f"<{name}{opening}>{Markup().join(children)}</{name}>")


def root(*children: str, style: str = "") -> Markup:
    """The outermost element. Its classes keep MathJax away from a `$` in a name."""
    look = f"line-height:1.45;overflow-wrap:anywhere;{style}"
    return tag("div", *children, style=look, class_="tex2jax_ignore mathjax_ignore")


def sentence(text: str) -> Markup:
    """`text`, with what stands between backticks set as code."""
    parts = enumerate(_BACKTICKED.split(text))
    return Markup().join(tag("span", part, style=CODE) if at % 2 else part for at, part in parts)


def data_url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def badge(text: str, tone: Tone) -> Markup:
    look = f"color:{TONES[tone]};background-color:{wash(TONES[tone])};border-radius:4px;padding:1px 7px"
    return tag("b", text, style=f"{look};white-space:nowrap")


def bar(share: float, colour: str, width: int = 48) -> Markup:
    """A small horizontal gauge for a share from 0 to 1."""
    filled = round(width * min(max(share, 0.0), 1.0))
    look = f"border-left:{filled}px solid {colour};background-color:{wash(TONES['muted'], 0.2)}"
    shape = f"display:inline-block;box-sizing:content-box;height:8px;width:{width - filled}px"
    return tag("span", style=f"{shape};{look}")


def markdown_text(text: str) -> str:
    """`text` as one line in which nothing is taken for Markdown, HTML, maths or a mention."""
    escaped = re.sub(r"[\\`*_\[\]<>|$&~#!]", r"\\\g<0>", " ".join(printable(text).split()))
    return escaped.replace("@", "@\u200b")
