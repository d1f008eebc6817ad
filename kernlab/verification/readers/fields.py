"""Values of a report, checked as they are taken out. What is absent or unusable is None."""

import math
import re
from typing import Any

from kernlab.display.text import printable
from kernlab.inputs import Input

_JSON_START = re.compile(r'^[ \t]*(?:\{\s*["}]|\[\s*\{)', re.MULTILINE)


def json_of(file: Input) -> Any:
    """The file's JSON, from the first line that opens it; a title or a shell prompt may stand above."""
    start = _JSON_START.search(file.text)
    offset = start.start() if start else 0
    return file.json("\n" * file.text.count("\n", 0, offset) + file.text[offset:])


def section(record: Any, key: str) -> dict[str, Any]:
    value = record.get(key) if isinstance(record, dict) else None
    return value if isinstance(value, dict) else {}


def number(value: Any) -> float | None:
    try:
        found = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return None if math.isnan(found) else found


def positive(value: Any) -> float | None:
    """A time or a speed-up. Tools write 0 or -1 for one that they did not measure."""
    found = number(value)
    return found if found is not None and 0 < found < math.inf else None


def whole(value: Any) -> int | None:
    found = number(value)
    return int(found) if found is not None and found.is_integer() and 0 <= found < 2**53 else None


def words(value: Any) -> str | None:
    return None if value is None else printable(str(value)).strip() or None


def flag(value: Any) -> bool | None:
    return value if isinstance(value, bool) else None
