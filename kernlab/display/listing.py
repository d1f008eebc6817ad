"""A code listing with highlighting, a gauge beside each line, notes and folding."""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

from markupsafe import Markup, escape

from kernlab.display.markup import MUTED, SCROLLS, bar, tag
from kernlab.display.text import printable, shorten
from kernlab.display.theme import BLUE, INK, MONO, TONES, Tone, wash

_LONGEST_LINE = 220  # Characters; a mangled name can run to thousands.
_DEEPEST_FOLD = 16  # Deeper blocks do not fold, as browsers limit how far elements nest.


class Lexicon:
    """Colours by regular expression. The first pattern that matches wins; none may capture."""

    def __init__(self, colours: Mapping[str, str]) -> None:
        self._pattern = re.compile("|".join(f"({pattern})" for pattern in colours))
        self._colours = list(colours.values())

    def highlight(self, code: str) -> str:
        parts, done = [], 0
        for match in self._pattern.finditer(code):
            colour = self._colours[(match.lastindex or 1) - 1]
            parts += [escape(code[done : match.start()]), f'<span style="color:{colour}">']
            parts += [escape(match[0]), "</span>"]
            done = match.end()
        return "".join([*parts, escape(code[done:])])


@dataclass(frozen=True)
class Line:
    number: int | None
    code: str  # With its indentation.
    tone: Tone | None = None  # Tints the line.
    above: str = ""  # Shown over the line, such as the source that it came from.
    notes: Sequence[tuple[Tone, str]] = ()  # Shown under it.
    gauge: float | None = None  # From 0 to 1, with `gauge_label` beside it.
    gauge_label: str = ""
    opens: bool = False  # Starts a block that folds, up to the matching `closes` line.
    closes: bool = False


def window(total: int, centre: int, size: int) -> range:
    """At most `size` positions out of `total`, around `centre`. Build `Line`s for these alone."""
    start = max(0, min(centre - size // 2, total - size))
    return range(start, min(total, start + size))


@dataclass(frozen=True, eq=False)
class Listing:
    """A report block. `before` and `after` count the lines that lie outside `lines`."""

    lines: Sequence[Line]
    lexicon: Lexicon
    before: int = 0
    after: int = 0
    height: int | None = 420  # Pixels, past which it scrolls.

    def only(self, numbers: Container[int | None]) -> "Listing":
        """The lines with these numbers. They no longer fold, as a block may have lost an end."""
        kept = [replace(line, opens=False, closes=False) for line in self.lines if line.number in numbers]
        return replace(self, lines=kept, before=0, after=0)

    def html(self) -> Markup:
        digits = len(str(max((line.number or 0 for line in self.lines), default=0)))
        gauged = any(line.gauge is not None for line in self.lines)
        parts = [self._gap(self.before, "above")]
        folded: list[bool] = []  # For each open block, whether it got a `<details>`.
        for line in self.lines:
            row = self._row(line, digits, gauged)
            if line.opens:
                folded.append(len(folded) < _DEEPEST_FOLD)
                if folded[-1]:
                    row = f'<details open><summary style="display:block;cursor:pointer">{row}</summary>'
            parts.append(row)
            if line.closes and folded and folded.pop():
                parts.append("</details>")
        parts += ["</details>" * sum(folded), self._gap(self.after, "below")]
        box = f"background-color:{wash(INK, 0.07)};padding:6px 8px;margin:6px 0 0 0;border-radius:4px"
        scroll = SCROLLS + (f";max-height:{self.height}px" if self.height else "")
        return tag(
            "div", Markup("".join(parts)), style=f"{MONO};font-size:12px;white-space:pre;{box};{scroll}"
        )

    def text(self) -> str:
        rows = []
        for line in self.lines:
            if line.above:
                rows.append(f"{'':7}// {line.above}")
            rows.append(f"{line.number or '':>6} {shorten(line.code, _LONGEST_LINE)}".rstrip())
            rows += [f"{'':7}^ {note}" for _, note in line.notes]
        return "\n".join(rows)

    def markdown(self) -> str:
        return "\n".join(f"    {row}" for row in self.text().splitlines())

    @staticmethod
    def _gap(lines: int, side: str) -> str:
        return tag("div", f"… {lines:,} lines {side}", style=MUTED) if lines else ""

    def _row(self, line: Line, digits: int, gauged: bool) -> str:
        gutter = f"{line.number or '':>{digits}} {'▾' if line.opens else ' '} "
        gauge = ""
        if gauged:
            colour = TONES[line.tone] if line.tone else BLUE
            gauge = f"{bar(line.gauge or 0, colour, 40)} {escape(line.gauge_label.rjust(3))}  "
        code = self.lexicon.highlight(shorten(printable(line.code).expandtabs(4), _LONGEST_LINE))
        tint = f' style="background-color:{wash(TONES[line.tone], 0.18)}"' if line.tone else ""
        rows = [f'<div{tint}><span style="opacity:0.5">{gutter}</span>{gauge}{code}</div>']
        if line.above:
            above = shorten(printable(line.above), _LONGEST_LINE)
            rows.insert(0, tag("div", above, style=f"{MUTED};font-style:italic;margin:3px 0 0 0"))
        for tone, note in line.notes:
            look = f"color:{TONES[tone]};white-space:normal;margin:0 0 2px {digits + 3}em"
            rows.append(tag("div", "▲ ", printable(note), style=look))
        return "".join(rows)
