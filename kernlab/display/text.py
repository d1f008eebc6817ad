"""Numbers and names as people read them."""

import re
from collections import Counter
from collections.abc import Iterable
from numbers import Integral, Real
from pathlib import PurePath

MISSING = "–"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def is_missing(value: object) -> bool:
    """None, NaN or `pandas.NA`. Types are told by name, so that this module loads neither library."""
    return value is None or type(value).__name__ == "NAType" or (isinstance(value, Real) and value != value)


def show(value: object) -> str:
    """Any table value. Floats get three significant digits, and what is missing a dash."""
    if is_missing(value):
        return MISSING
    if type(value).__name__ in ("bool", "bool_"):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        # Sizes such as 4096 read better with no comma.
        return f"{int(value):,}" if abs(int(value)) >= 10_000 else str(value)
    if isinstance(value, Real):
        number = float(value)
        if 100 <= abs(number) < 1e7:
            return show(round(number))
        return re.sub(r"e\+?(-?)0?", r"e\1", f"{number:.3g}")  # 1e+07 is 1e7.
    return printable(str(value))


def printable(text: str) -> str:
    """`text` with no character that could steer a terminal or fail to encode."""
    return _CONTROL.sub("\ufffd", text)


def percent(share: float) -> str:
    """0.375 is "37.5%". A share that is not quite 0 or 1 is never shown as one."""
    if is_missing(share):
        return MISSING
    if 0 < abs(share) < 0.001:
        return f"{show(share * 100)}%"
    if 0.9995 <= share < 1:
        return ">99.9%"
    return f"{share * 100:,.1f}".removesuffix(".0") + "%"


def times(ratio: float) -> str:
    if is_missing(ratio):
        return MISSING
    return f"{ratio:.2f}×" if 0.1 <= ratio < 100 else f"{show(ratio)}×"


def size(n_bytes: float) -> str:
    """Bytes in binary units."""
    if is_missing(n_bytes):
        return MISSING
    for unit in ("B", "KiB", "MiB", "GiB"):
        if abs(n_bytes) < 1024:
            return f"{n_bytes:.4g} {unit}"
        n_bytes /= 1024
    return f"{n_bytes:.4g} TiB"


def count(n: int, noun: str, plural: str | None = None) -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def join(words: Iterable[str], limit: int = 5) -> str:
    """A list in words, such as "a, b and c", with those past `limit` counted."""
    items = list(words)
    if len(items) > limit:
        items[limit:] = [f"{len(items) - limit:,} more"]
    # In "a, b, c and d", nobody could tell that "a, b" is one name. A comma in brackets does no harm.
    separator = "; " if any(re.match(r"[^(<\[]*, ", item) for item in items) else ", "
    return f"{separator.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def shorten(text: str, width: int) -> str:
    """Cut the middle out: kernel names differ at both ends."""
    if len(text) <= width:
        return text
    tail = (width - 1) * 2 // 5
    return f"{text[: width - 1 - tail]}…{text[len(text) - tail :]}"


def short_paths(paths: Iterable[str]) -> dict[str, str]:
    """Each path cut down to its file name, with as many folders as it takes to tell them apart."""
    parts = {path: PurePath(path).parts or (path,) for path in paths}
    short: dict[str, str] = {}
    for depth in range(1, max(map(len, parts.values()), default=0) + 1):
        uses = Counter(split[-depth:] for split in parts.values())
        for path, split in parts.items():
            if path not in short and uses[split[-depth:]] == 1:
                short[path] = PurePath(*split[-depth:]).as_posix()
    return {path: short.get(path, path) for path in parts}
