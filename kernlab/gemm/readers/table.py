"""A user's own table, with a row for each measurement."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from kernlab.display.text import join
from kernlab.gemm.columns import (
    DTYPES,
    as_text,
    derive_text,
    distinct,
    group_ids,
    has_fractions,
    problem_columns,
    type_name,
    with_settings,
)
from kernlab.gemm.readers.cells import tables
from kernlab.gemm.readers.sheet import Reading, Sheet, sheets, snake, to_number
from kernlab.gemm.readers.units import is_rate, measured, stated_unit, unit_of
from kernlab.inputs import Input
from kernlab.numerics.formats import find_format
from kernlab.signatures.gemm import ALGORITHM, HEADERS, TIME, UNIT

ROW = r"[,;\t]|^\W*\d+\W*$"
_NAME = "|".join(f"{word}|{word}_name|{word}_id" for word in ALGORITHM.split("|")) + "|name|library"
_STATUSES = {
    "ok": "ok pass passed success succeeded true yes 1 valid correct done not_verified",
    "incorrect": "incorrect wrong mismatch",
    "failed": "failed fail failure error false no 0 oom timeout crash crashed",
    "unsupported": "unsupported not_supported skipped skip n_a invalid not_run",
}
_STATUS = {word: status for status, words in _STATUSES.items() for word in words.split()}
# Columns that count repeats, record conditions or hold results. Any other may be a setting.
_NOT_A_SETTING = re.compile(
    rf"(?:\w*_)?(?:{TIME}|{UNIT}|run|runs|trial|rep|reps|repeat|repetition|round|iter|iters|iteration|iterations|seed"
    r"|sample|samples|index|row|date|timestamp|notes?|comments?|host|node|worker|versions?|commit|error|err|std|stddev"
    r"|min|max|power|energy|temp|temperature|clock|freq|mhz|w|bytes|flops|cycles|rank|waves|speedup|bandwidth|gbps)"
    r"(?:_(?:id|no|number|idx|c))?|id|i|unnamed\w*|alpha|beta|ld[a-d]|file|tool|reason|is_default|too_good"
)


def read(files: Iterable[Input], reading: Reading) -> Iterator[pd.DataFrame]:
    for sheet in sheets(files, lambda file: tables(file, HEADERS["table"], ROW)):
        yield measurements(sheet, reading)


def problem(sheet: Sheet) -> dict[str, Any]:
    """The columns that describe a problem, under the names that people give them."""
    columns = {name: sheet.size(name) for name in "mnk"}
    columns["batch"] = sheet.size("batch|batch_count|batches" + "|b|batch_size" * bool(sheet.find("m")))
    columns["device"] = sheet.text("device|gpu|device_name|gpu_name")
    columns["layout"] = sheet.text("layout|trans")
    if sheet.find("transa|trans_a") and sheet.find("transb|trans_b"):
        flags = (sheet.text(f"trans{operand}|trans_{operand}", _letter) for operand in "ab")
        columns["layout"] = derive_text(lambda a, b: a and b and a + b, *flags)
    # A column that is called `type` may be about something else.
    kinds = as_text(sheet.columns[name]).categories if (name := sheet.find("type")) else []
    shared = "|dtype|precision|datatype|data_type" + "|type" * all(
        find_format(type_name(kind)) for kind in kinds
    )
    for name in DTYPES:
        part = name.removeprefix("dtype_")
        common = "|accum|acc_dtype" if part == "compute" else shared
        columns[name] = sheet.text(f"{name}|{part}_type|{part}_dtype{common}")
    return columns


def _letter(flag: str) -> str:
    return {"true": "T", "1": "T", "false": "N", "0": "N"}.get(flag.lower(), flag[-1].upper())


def is_long(sheet: Sheet) -> bool:
    """Whether each row is one measurement. In a wide table, each cell is."""
    return bool(sheet.find(f"{_NAME}|samples_ms")) or any(
        re.fullmatch(rf"(?:{TIME})(?:_(?:{UNIT}))?|{UNIT}", snake(name)) for name in sheet.columns
    )


def measurements(sheet: Sheet, reading: Reading) -> pd.DataFrame:
    columns = problem(sheet) | {"algorithm": sheet.text(_NAME)}
    columns |= _times(sheet, reading)
    columns["status"] = _status(sheet, columns.pop("words", None))
    for name in ("samples_ms", "qualifier"):
        if sheet.find(name):
            columns[name] = sheet.take(name)
    rest = sheet.rest(str)
    frame = pd.DataFrame({"file": sheet.files()} | rest | columns, copy=False)
    settings = _settings(frame, list(rest), sheet, reading)
    if settings:
        frame["kernel"] = frame["algorithm"]
        frame["algorithm"] = derive_text(
            lambda name, *values: with_settings(name, zip(settings, values, strict=True)),
            *(frame[name] for name in ["algorithm", *settings]),
        )
    return frame


def _times(sheet: Sheet, reading: Reading) -> dict[str, Any]:
    """The time and the rate, whichever the table has. `words` are those that stand in a time's place."""
    names = [name for name in sheet.columns if name != "samples_ms"]
    rates = [name for name in names if is_rate(stated_unit(name))]
    plain = [name for name in names if re.fullmatch(rf"(?:(?:{TIME})_)*(?:{TIME}|{UNIT})", snake(name))]
    others = [name for name in names if stated_unit(name) or re.search(rf"_(?:{TIME})$", snake(name))]
    times = [name for name in plain if name not in rates] or [name for name in others if name not in rates]
    times.sort(
        key=lambda name: (snake(name) != "time_ms", not stated_unit(name), "median" not in snake(name))
    )
    if len(times) > 1 and times[0] not in plain:
        raise sheet.error(f"has several columns of times ({join(times)}); name the one to use time_ms")
    columns: dict[str, Any] = {}
    for name in [*rates[:1], *times[:1]]:
        columns |= measured(sheet.number(name, words=True), unit_of(name, sheet, reading))
        if sheet.columns[name].dtype.kind not in "iuf":
            columns["words"] = _failure_words(sheet, name)
    if not columns and not sheet.find("samples_ms"):
        raise sheet.error(
            f"has no column of times or rates, such as time_ms; it has {join(sheet.columns, 12) or 'none'}"
        )
    if sheet.find("reported_tflops"):
        columns["reported_tflops"] = sheet.number("reported_tflops")
    return columns


def _failure_words(sheet: Sheet, name: str) -> pd.Categorical:
    """A word such as `OOM` marks a failure. Anything else that is no number is a mistake."""
    codes, values = distinct(sheet.take(name))
    words = [None if to_number(value) is not None else _STATUS.get(snake(value), "ok") for value in values]
    sheet.refuse(name, np.array([word == "ok" for word in [*words, None]])[codes], "a number")
    return as_text(np.array([*words, None], object)[codes])


def _status(sheet: Sheet, words: pd.Categorical | None) -> pd.Categorical:
    stated = sheet.text("status|disposition", lambda word: _STATUS.get(snake(word), "?"))
    sheet.refuse("status|disposition", np.asarray(stated == "?"), f"a status ({join(_STATUSES)})")
    checked = sheet.text("correct|passed|verified|valid", lambda word: _STATUS.get(snake(word)))

    def status(said: str | None, word: str | None, check: str | None) -> str | None:
        return "incorrect" if check in ("failed", "incorrect") and said in (None, "ok") else said or word

    return derive_text(status, stated, stated if words is None else words, checked)


def _settings(frame: pd.DataFrame, extra: list[str], sheet: Sheet, reading: Reading) -> list[str]:
    """The columns that tell apart rows of one problem and name, unless the caller says which they are."""
    if reading.settings is not None:
        names = {name: name if name in extra else sheet.find(snake(name)) for name in reading.settings}
        if absent := [name for name, found in names.items() if found not in extra]:
            raise sheet.error(f"has no setting {join(absent)}; its other columns are {join(extra, 12)}")
        return [str(found) for found in names.values()]
    if sheet.find("tool") and sheet.find("too_good"):  # A sweep that was exported.
        return []
    candidates = [name for name in extra if _may_be_setting(name, frame[name])]
    if not candidates or frame["algorithm"].isna().all():
        return candidates
    # What the name alone settles is ruled out first, which is cheap and usually leaves nothing.
    varied = _varying(
        frame, _varying(frame, candidates, ["algorithm"]), [*problem_columns(frame), "algorithm"]
    )
    if varied:
        reading.notes.append(
            f"Taken for settings of an algorithm: {join(varied, 8)}. To choose, pass settings=[...]."
        )
    return varied


def _varying(frame: pd.DataFrame, names: list[str], keys: list[str]) -> list[str]:
    """The columns that differ between rows which agree in `keys`."""
    if not names:
        return []
    groups, first = group_ids((frame[key] for key in keys), len(frame))
    return [name for name in names if ((codes := distinct(frame[name])[0]) != codes[first][groups]).any()]


def _may_be_setting(name: str, column: pd.Series) -> bool:
    measured_values = column.dtype.kind == "M" or (column.dtype.kind == "f" and has_fractions(column))
    return not (measured_values or _NOT_A_SETTING.fullmatch(snake(name)))
