"""The columns of a user's table that say whether a result counts."""

import numpy as np
import pandas as pd

from kernlab.sweeps.columns import Values, as_text, constant, derive_text, floats, has_fractions, is_numeric
from kernlab.sweeps.readers.sheet import Sheet, is_blank, snake, to_number
from kernlab.sweeps.readers.timed import Series
from kernlab.sweeps.readers.units import heading
from kernlab.sweeps.readers.words import checked_part, counts_faults, measures_error, status_of, truth_of

_MESSAGES = ("error", "exception")
_CHECKS_IF_TRUTHS = ("check", "match", "pass")  # `pass` may also be forward or backward.
_CHECKS_IF_WORDED = ("result", "outcome", *_CHECKS_IF_TRUTHS)
_MOST_WORDS = 100  # Looked at, of a column's distinct cells.


def _is_status(name: str) -> bool:
    return snake(name) in ("status", "disposition") or snake(name).endswith("_status")


def _is_error_size(name: str, sheet: Sheet) -> bool:
    """Such as `max_err`. An infinite one fails whatever the tolerance."""
    return (measures_error(name) or snake(name).endswith("diff")) and sheet.typed(name).dtype.kind == "f"


def is_check(name: str, sheet: Sheet) -> bool:
    if _is_status(name) or counts_faults(name):
        return True
    words, column = snake(name), sheet.typed(name)
    if _is_error_size(name, sheet):
        return bool(np.isinf(floats(column)).any())
    if heading(name).unit or has_fractions(column):
        return False
    if checked_part(name) is not None:
        return True
    if is_numeric(column) and words not in _CHECKS_IF_TRUTHS:
        return False
    cells = list(as_text(column).categories[:_MOST_WORDS])
    if words in _CHECKS_IF_TRUTHS and all(truth_of(cell) is not None for cell in cells):
        return True
    if words in _MESSAGES:
        return bool(cells)
    worded = [
        cell for cell in cells if truth_of(cell) is None and status_of(cell) not in (None, "unsupported")
    ]
    if words in _CHECKS_IF_WORDED:
        return bool(worded) or column.dtype.kind == "b"
    return len(worded) == len(cells) and any(
        snake(cell).startswith("pass") or status_of(cell) != "ok" for cell in cells
    )


def applies(check: str, series: Series, every: list[Series]) -> bool:
    """`mine_correct` is about the series `mine` alone."""
    whose = checked_part(check) or snake(check).removesuffix("_status")
    return whose == snake(series.name) or all(whose != snake(other.name) for other in every)


def verdicts(sheet: Sheet, checks: list[str], words: Values | None) -> dict[str, Values]:
    """The status, from `words` that stand in a time's place and from the columns of checks."""

    def worst(word: str | None, *said: str | None) -> str | None:
        stated = [verdict for verdict in said if verdict not in (None, "ok")]
        if word:  # With no time there was no result, so a check that says "false" adds nothing.
            return next((verdict for verdict in stated if verdict != "incorrect"), word)
        if stated:
            return "failed" if "failed" in stated else stated[0]
        return "ok" if "ok" in said else None

    said = [_check(sheet, name) for name in checks]
    columns = {"status": derive_text(worst, constant(None, sheet.rows) if words is None else words, *said)}
    if message := next((name for name in checks if snake(name) in _MESSAGES), None):
        columns["reason"] = sheet.text(message, lambda text: None if is_blank(text) else text)
    return columns


def _check(sheet: Sheet, name: str) -> pd.Categorical:
    """One column's verdicts. A status may say why there is no result; any other check is about the result."""
    words, is_error_size = snake(name), _is_error_size(name, sheet)

    def verdict(cell: str) -> str | None:
        if is_error_size:
            return "incorrect" if np.isinf(float(cell)) else None
        if words in _MESSAGES:
            return None if is_blank(cell) or status_of(cell) == "ok" or truth_of(cell) is False else "failed"
        if counts_faults(name):
            faults = to_number(cell) if truth_of(cell) is None else float(bool(truth_of(cell)))
            bad = "failed" if words.endswith(("failed", "oom", "code")) else "incorrect"
            return "?" if faults is None else (bad if faults > 0 else None)
        if _is_status(name):
            return status_of(cell) or "?"
        status = status_of(cell.lower().replace("invalid", "wrong"))
        return {"failed": "incorrect", "unsupported": None, None: "?"}.get(status, status)

    said = sheet.text(name, verdict)
    expected = (
        f"a status, such as ok, incorrect, failed or unsupported; other={name!r} leaves the column unused"
    )
    sheet.refuse(name, np.asarray(said == "?"), expected)
    return said
