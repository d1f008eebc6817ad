"""Numbers and units as NVIDIA's tools print them, in any locale."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from kernlab.core.inputs import Input
from kernlab.display.text import shorten

_PREFIXES = {"": 1, "K": 1e3, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
_PREFIXES |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
_NANOSECONDS = {"n": 1, "u": 1e3, "µ": 1e3, "μ": 1e3, "m": 1e6, "": 1e9}
_TIME = re.compile(r"([nuµμm]?)(?:s|secs?|seconds?)")
_SCALED = re.compile(r"([KMG]i|[kKMGTP]?)(bytes?|B|[hH]z)")
_COUNTED = ("ns", "byte", "byte/block", "cycle", "inst", "sector", "thread", "request", "")

_OTHER_MARK = {".": ",", ",": "."}
_SPACING = str.maketrans("", "", " \u00a0\u202f'’")  # France and Switzerland group digits with these.
_NUMBERS = {
    # Groups have three digits, or in India two before the last.
    mark: re.compile(
        rf"[-+]?(?:\d+|[1-9]\d{{0,2}}(?:\{group}\d{{2,3}})*\{group}\d{{3}})(?:\{mark}(\d+))?(?:[eE]([-+]?\d\d?))?"
    )
    for mark, group in _OTHER_MARK.items()
}
_ABSENT = re.compile(r"(?i)(?:\(!\))?\s*(?:n/a|-?nan|-?inf|none|null|-|)")
_QUOTED_WIDTH = 40


class Unit(NamedTuple):
    base: str
    factor: float  # From the printed unit to the base.


@lru_cache(maxsize=256)
def base_unit(printed: str) -> Unit:
    """As `ncu --print-units base` has them: `ns`, `byte`, `hz`, and rates per `s`. Prefixes are decimal."""
    top, _, bottom = printed.strip().partition("/")
    base, factor = top, 1.0
    if time := _TIME.fullmatch(top):
        base, factor = "ns", _NANOSECONDS[time[1]]
    elif scaled := _SCALED.fullmatch(top):
        base, factor = "hz" if scaled[2].endswith("z") else "byte", _PREFIXES[scaled[1]]
    if time := _TIME.fullmatch(bottom):
        return Unit(
            "hz" if base == "cycle" else f"{base}/s", factor * _NANOSECONDS[""] / _NANOSECONDS[time[1]]
        )
    return Unit(f"{base}/{bottom}" if bottom else base, factor)


class Notation:
    """One file's way to write numbers. `1,024` alone may mean two things, but few files have only such."""

    def __init__(self, file: Input, samples: Iterable[str]) -> None:
        self._file = file
        witnesses: dict[str, str] = {}
        for text in samples:
            if not text.isdecimal() and len(marks := _marks_that_fit(text)) == 1:
                witnesses.setdefault(marks[0], text)
        if len(witnesses) > 1:
            point, comma = _quoted(witnesses["."]), _quoted(witnesses[","])
            raise file.error(f"mixes decimal points ({point}) with decimal commas ({comma})")
        self._decimal_mark = next(iter(witnesses), None)

    def value(self, text: str, unit: str) -> float:
        """The number in base units; NaN if `text` is none."""
        match = self._match(text, unit)
        if not match:
            return math.nan
        mark = next(mark for mark, pattern in _NUMBERS.items() if pattern is match.re)
        number = float(match[0].replace(_OTHER_MARK[mark], "").replace(mark, ".")) * base_unit(unit).factor
        return number if math.isfinite(number) else math.nan

    def rounding(self, text: str, unit: str) -> float:
        """How far from `value` the true figure may lie, where it was printed in a larger unit."""
        match, factor = self._match(text, unit), base_unit(unit).factor
        if not (match and factor > 1):
            return 0.0
        return factor * 10.0 ** (int(match[2] or 0) - len(match[1] or "")) / 2

    def nanoseconds(self, text: str, unit: str, line: int | None = None) -> float:
        """A time, which must be a number with a unit, or plainly absent."""
        value = self.value(text, unit)
        if math.isnan(value):
            if _ABSENT.fullmatch(text.strip()):
                return value
            raise self._file.error(f"has the time {_quoted(text)}, which is not a number", line)
        if base_unit(unit).base != "ns":
            stated = f"in {_quoted(unit)}, which is no unit of time" if unit else "with no unit"
            raise self._file.error(f"has the time {_quoted(text)} {stated}", line)
        return value

    def _match(self, text: str, unit: str) -> re.Match[str] | None:
        digits = text.translate(_SPACING)
        return _NUMBERS[self._decimal_mark or self._mark_of(digits, unit)].fullmatch(digits)

    def _mark_of(self, digits: str, unit: str) -> str:
        """The decimal mark to read one number with, in a file that has no number to tell it by."""
        marks = _marks_that_fit(digits)
        used = next((mark for mark in _OTHER_MARK if mark in digits), None)
        if len(marks) < 2 or used is None:
            return marks[0] if marks else "."
        if base_unit(unit).base in _COUNTED and base_unit(unit).factor == 1:
            return _OTHER_MARK[used]  # The tools give no thousandths of a nanosecond or a byte.
        raise self._file.error(
            f"has {_quoted(f'{digits} {unit}')}, and no other number shows whether {used!r} is its "
            "decimal mark or groups thousands; export it again with LC_ALL=C, or in base units"
        )


def _marks_that_fit(text: str) -> list[str]:
    digits = text.translate(_SPACING)
    return [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(digits)]


def _quoted(text: str) -> str:
    return repr(shorten(text, _QUOTED_WIDTH))
