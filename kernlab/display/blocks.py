"""A report is a conclusion and a list of blocks. Each renders as HTML, plain text and Markdown."""

import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from markupsafe import Markup

from kernlab.display.markup import CODE, MUTED, SCROLLS, badge, bar, markdown_text, root, sentence, tag
from kernlab.display.text import MISSING, is_missing, printable, shorten, show
from kernlab.display.theme import BLUE, INK, TONES, Tone, wash

if TYPE_CHECKING:
    import pandas as pd

    from kernlab.core.result import Drawing

_GAP = "margin:8px 0 0 0"
# In characters, so that no input can flood a cell.
_LONGEST_NOTE, _LONGEST_FACT, _LONGEST_TOOLTIP = 1200, 200, 600
_LONGEST_UNWRAPPED_CELL = 24


class Block(Protocol):
    def html(self) -> Markup: ...
    def text(self) -> str: ...
    def markdown(self) -> str: ...


def _as_html(blocks: Iterable[Block | None]) -> list[Markup]:
    return [part for block in blocks if block is not None and (part := block.html())]


def _as_text(blocks: Iterable[Block | None]) -> list[str]:
    return [part for block in blocks if block is not None and (part := block.text())]


def _as_markdown(blocks: Iterable[Block | None]) -> list[str]:
    return [part for block in blocks if block is not None and (part := block.markdown())]


def _more(omitted: int, where: str) -> str:
    if omitted <= 0:
        return ""
    return f"… and {omitted:,} more in {where}" if where else f"… and {omitted:,} more"


def _aside(text: str) -> Markup:
    return tag("div", sentence(text), style=f"{MUTED};font-size:12px") if text else Markup()


@dataclass(frozen=True)
class Report:
    """`label` is a word or two on a coloured badge, `headline` the conclusion. None blocks are skipped."""

    label: str
    tone: Tone
    headline: str
    blocks: Sequence[Block | None] = ()

    def html(self) -> Markup:
        headline = tag("b", sentence(shorten(printable(self.headline), _LONGEST_NOTE)))
        head = tag("div", badge(self.label, self.tone), " ", headline, style="font-size:14px")
        edge = f"border-left:3px solid {TONES[self.tone]};padding:4px 0 4px 12px;margin:4px 0"
        return root(head, *_as_html(self.blocks), style=f"{edge};font-size:13px;max-width:1000px")

    def text(self) -> str:
        return printable("\n\n".join([f"{self.label}: {self.headline}", *_as_text(self.blocks)]))

    def markdown(self) -> str:
        head = f"**{markdown_text(self.label)}:** {markdown_text(self.headline)}"
        return "\n\n".join([head, *_as_markdown(self.blocks)]) + "\n"

    def page(self, title: str, drawings: "Sequence[Drawing]", size: tuple[float, float] | None) -> bytes:
        """An HTML page with this report, and a picture of `size` inches for each drawing."""
        from kernlab.display.page import Section, page  # It loads matplotlib.

        return page([Section(title, self.html(), drawings, size)])


@dataclass(frozen=True)
class Facts:
    """Labelled values in a row that wraps. Missing ones are left out."""

    values: Mapping[str, object]

    def _pairs(self) -> list[tuple[str, str]]:
        known = {label: show(value) for label, value in self.values.items()}
        return [(label, shorten(value, _LONGEST_FACT)) for label, value in known.items() if value != MISSING]

    def html(self) -> Markup:
        look = "display:inline-block;vertical-align:top;margin:0 22px 4px 0"
        tiles = [tag("div", _aside(label), value, style=look) for label, value in self._pairs()]
        return tag("div", *tiles, style=_GAP) if tiles else Markup()

    def text(self) -> str:
        width = max((len(label) for label, _ in self._pairs()), default=0)
        return "\n".join(f"{label:{width}}  {value}" for label, value in self._pairs())

    def markdown(self) -> str:
        return "\n".join(f"- {markdown_text(k)}: {markdown_text(v)}" for k, v in self._pairs())


@dataclass(frozen=True)
class Note:
    """A sentence, perhaps with a badge (`label`), where it applies (`place`) and a quieter second line."""

    message: str
    tone: Tone = "muted"
    label: str = ""
    place: str = ""
    detail: str = ""

    def _parts(self) -> tuple[str, str]:
        detail = "" if is_missing(self.detail) else self.detail
        return shorten(printable(self.message), _LONGEST_NOTE), shorten(printable(detail), _LONGEST_NOTE)

    def html(self) -> Markup:
        message, detail = self._parts()
        mark = (
            badge(self.label, self.tone) if self.label else tag("b", "•", style=f"color:{TONES[self.tone]}")
        )
        place = tag("b", printable(self.place), ": ") if self.place else ""
        quiet = f";{MUTED}" if self.tone == "muted" and not self.label else ""
        return tag(
            "div", mark, " ", place, sentence(message), _aside(detail), style=f"margin:4px 0 0 0{quiet}"
        )

    def text(self) -> str:
        message, detail = self._parts()
        place = f"{self.place}:" if self.place else ""
        # Without a badge or a place to set it off, a label in lower case would run into the sentence.
        label = f"[{self.label}]" if self.label.islower() and not place else self.label
        first = " ".join(filter(None, ["-", label, place, message]))
        return f"{first}\n    {detail}" if detail else first

    def markdown(self) -> str:
        message, detail = map(markdown_text, self._parts())
        label = f"**{markdown_text(self.label)}**" if self.label else ""
        place = f"{markdown_text(self.place)}:" if self.place else ""
        first = " ".join(filter(None, ["-", label, place, message]))
        return f"{first}  \n  {detail}" if detail else first


@dataclass(frozen=True)
class Notes:
    """A list of notes; a bare string is a quiet one. `omitted` more are to be found in `where`."""

    notes: Sequence[Note | str]
    omitted: int = 0
    where: str = ""

    def _each(self) -> list[Note]:
        return [Note(note) if isinstance(note, str) else note for note in self.notes]

    def html(self) -> Markup:
        more = _aside(_more(self.omitted, self.where))
        return tag("div", *_as_html(self._each()), more, style=_GAP) if self.notes else Markup()

    def text(self) -> str:
        return "\n".join([*_as_text(self._each()), _more(self.omitted, self.where)]).rstrip()

    def markdown(self) -> str:
        return "\n".join([*_as_markdown(self._each()), "", _more(self.omitted, self.where)]).strip()


@dataclass(frozen=True)
class Snippets:
    """Lines of code to paste, each with a label. One click selects a line."""

    title: str
    lines: Mapping[str, str]

    def html(self) -> Markup:
        look = f"{CODE};user-select:all"
        lines = [
            tag(
                "div",
                tag("span", code, style=look),
                " ",
                tag("span", label, style=MUTED),
                style="margin:3px 0",
            )
            for label, code in self.lines.items()
        ]
        return tag("div", tag("div", self.title), *lines, style=_GAP)

    def text(self) -> str:
        return "\n".join([self.title, *(f"    {code}  # {label}" for label, code in self.lines.items())])

    def markdown(self) -> str:
        return self.text().replace("\n", "\n\n", 1)


@dataclass(frozen=True)
class Column:
    """How one DataFrame column is shown."""

    name: str
    label: str | None = None
    format: Callable[[Any], str] = show  # Never called on a missing value.
    tone: Callable[[dict[str, Any]], Tone | None] | None = None  # Given the row.
    gauge: bool = False  # The value is a share from 0 to 1, and gets a bar.
    right: bool | None = None  # Alignment; by default, numbers go right.
    width: int = 48  # Longer text loses its middle, and shows whole on hover.
    wraps: bool = False  # Even short text may break at a space, if the table is too wide.


class _Filled(NamedTuple):
    """A column with its defaults settled and its cells as text."""

    column: Column
    heading: str
    right: bool
    cells: list[str]

    def shortened(self) -> list[str]:
        return [shorten(cell, self.column.width) for cell in self.cells]


@dataclass(frozen=True, eq=False)
class Table:
    """The first `limit` rows of a frame. A column with nothing in it is left out."""

    frame: "pd.DataFrame"
    columns: Sequence[Column | str]
    limit: int = 12
    where: str = ".frame"
    total: int | None = None  # Rows in all, if `frame` holds only the first of them.

    def _fill(self) -> tuple[list[dict[str, Any]], list[_Filled]]:
        """The rows on show, and the columns that hold anything."""
        head = self.frame.head(self.limit)
        rows, filled = head.to_dict("records"), []
        for column in (Column(each) if isinstance(each, str) else each for each in self.columns):
            values = [row[column.name] for row in rows]
            if all(map(is_missing, values)):
                continue
            right = head[column.name].dtype.kind in "iuf" if column.right is None else column.right
            heading = column.name.replace("_", " ") if column.label is None else column.label
            cells = [MISSING if is_missing(value) else column.format(value) for value in values]
            filled.append(_Filled(column, heading, right, [" ".join(printable(c).split()) for c in cells]))
        return rows, filled

    def _rest(self) -> str:
        return _more((self.total or len(self.frame)) - min(self.limit, len(self.frame)), self.where)

    def html(self) -> Markup:
        rows, columns = self._fill()
        if not columns:
            return Markup()
        heads = [tag("th", each.heading, style=f"{_cell_style(each.right)};{MUTED}") for each in columns]
        rule = f"background:none;border-bottom:1px solid {wash(INK, 0.25)}"
        body = [
            tag("tr", *(_html_cell(each, row, position) for each in columns), style=rule)
            for position, row in enumerate(rows)
        ]
        look = "border-collapse:collapse;margin:0;font-size:12.5px;table-layout:auto;color:inherit"
        table = tag("table", tag("tr", *heads, style=rule), *body, style=f"{look};overflow-wrap:normal")
        return tag("div", table, _aside(self._rest()), style=f"{_GAP};{SCROLLS}")

    def text(self) -> str:
        _, columns = self._fill()
        padded = []
        for each in columns:
            texts = [each.heading, *each.shortened()]
            width = max(map(len, texts))
            padded.append([text.rjust(width) if each.right else text.ljust(width) for text in texts])
        lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
        return "\n".join([*lines, self._rest()]).rstrip()

    def markdown(self) -> str:
        _, columns = self._fill()
        texts = [
            [
                markdown_text(each.heading),
                "--:" if each.right else "---",
                *map(markdown_text, each.shortened()),
            ]
            for each in columns
        ]
        lines = [f"| {' | '.join(row)} |" for row in zip(*texts, strict=True)]
        return "\n".join([*lines, "", self._rest()]).strip()


def _cell_style(right: bool) -> str:
    return f"padding:3px 14px 3px 0;text-align:{'right' if right else 'left'}"


def _html_cell(filled: _Filled, row: dict[str, Any], position: int) -> Markup:
    column, text = filled.column, filled.cells[position]
    tone = column.tone(row) if column.tone else None
    short = shorten(text, column.width)
    style = _cell_style(filled.right)
    if len(short) <= _LONGEST_UNWRAPPED_CELL and not column.wraps:
        style += ";white-space:nowrap"
    if tone:
        style += f";color:{TONES[tone]};font-weight:bold"
    gauge = []
    if column.gauge and not is_missing(row[column.name]):
        gauge = [" ", bar(row[column.name], TONES[tone] if tone else BLUE)]
    whole = shorten(text, _LONGEST_TOOLTIP) if short != text else None
    # On a phone, a page shows each row as a card, whose cells need labels of their own.
    return tag("td", short, *gauge, style=style, title=whole, data_label=filled.heading)


@dataclass(frozen=True)
class Details:
    """Blocks under a heading that folds. Plain text leaves out a closed one."""

    summary: str
    blocks: Sequence[Block | None]
    open: bool = False

    def html(self) -> Markup:
        inside = _as_html(self.blocks)
        summary = tag("summary", printable(self.summary), style="cursor:pointer;font-weight:bold")
        state = "" if self.open else None
        return tag("details", summary, *inside, style=_GAP, open=state) if inside else Markup()

    def text(self) -> str:
        inside = "\n\n".join(_as_text(self.blocks)) if self.open else ""
        return f"{self.summary}\n{textwrap.indent(inside, '  ')}" if inside else ""

    def markdown(self) -> str:
        inside = "\n\n".join(_as_markdown(self.blocks))
        summary = tag("summary", " ".join(self.summary.split()))
        opening = "<details open>" if self.open else "<details>"
        return f"{opening}{summary}\n\n{inside}\n\n</details>" if inside else ""


def fragment(*blocks: Block | None) -> Markup:
    """Blocks as HTML with no headline, for a panel of a widget."""
    return root(*_as_html(blocks), style="font-size:13px")
