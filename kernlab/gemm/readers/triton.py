"""A wide table, as Triton's `perf_report` saves it: the sizes, then a column for each series."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any

import pandas as pd

from kernlab.gemm.columns import constant, derive_text, distinct, has_fractions, with_settings
from kernlab.gemm.readers.cells import tables
from kernlab.gemm.readers.sheet import Reading, Sheet, sheets, snake, to_number, typed
from kernlab.gemm.readers.table import ROW, problem
from kernlab.gemm.readers.units import measured, stated_unit, unit_of
from kernlab.inputs import Input
from kernlab.signatures.gemm import HEADERS, ROWS, SIZE, UNIT

_ARGUMENT = re.compile(r"\w*_(?:size|len|dim|tokens|groups|experts)|num_\w+|block\w*|split_?k|topk|[a-z]")
_NOT_A_SERIES = re.compile(r"unnamed\w*|diff|speedup\w*|ratio")
_LABEL = re.compile(rf"(?i) ?\([^()]*(?:\([^()]*\))?\)$| ?\[[^\[\]]*\]$|[ _](?:{UNIT})$")


def read(files: Iterable[Input], reading: Reading) -> Iterator[pd.DataFrame]:
    for sheet in sheets(files, lambda file: tables(file, HEADERS["triton"], ROW)):
        yield from series(sheet, reading)


def series(sheet: Sheet, reading: Reading) -> Iterator[pd.DataFrame]:
    """A table for each series."""
    shared = {"file": sheet.files(), **problem(sheet)}
    _fill_shape(shared, sheet, reading)
    left = [name for name in sheet.rest(str) if not _NOT_A_SERIES.fullmatch(snake(name))]
    arguments = list(takewhile(lambda name: _is_argument(name, sheet), left[:-1]))
    if arguments:
        columns = [typed(sheet.take(name)) for name in arguments]
        shared["qualifier"] = derive_text(
            lambda *row: with_settings(None, zip(arguments, row, strict=True)), *columns
        )
    names = [name for name in left if name not in arguments and not re.search(r"-(?:min|max)\b", name)]
    names = [name for name in names if not _is_text(name, sheet)] or names
    if not names:
        raise sheet.error("has no column of times or rates")
    for name in names:
        if re.search(r"(?i)[gt]i?b(?:/s|ps)\)", name):
            raise sheet.error(f"gives a bandwidth in column {name!r}; the unit must be a time or FLOP/s")
    short = [_LABEL.sub("", name) if stated_unit(name) else name for name in names]
    for name, label in zip(names, short, strict=True):
        # A series may come both as a time and as a rate, and the time is the measurement.
        if short.count(label) > 1 and "flop" in name.lower():
            continue
        values = measured(sheet.number(name, words=True), unit_of(name, sheet, reading))
        yield pd.DataFrame({**shared, "algorithm": constant(label or name, sheet.rows), **values})


def _is_text(name: str, sheet: Sheet) -> bool:
    numbers = list(map(to_number, distinct(sheet.columns[name])[1]))
    return bool(numbers) and all(number is None for number in numbers) and not stated_unit(name)


def _is_argument(name: str, sheet: Sheet) -> bool:
    if _is_text(name, sheet):
        return True
    return bool(_ARGUMENT.fullmatch(snake(name))) and not has_fractions(sheet.number(name, words=True))


def _fill_shape(shared: dict[str, Any], sheet: Sheet, reading: Reading) -> None:
    """A lone column of sizes is what `shape` leaves open, or else stands for m, n and k."""
    stated = [name for name in "mnk" if sheet.find(name)]
    open_sizes = [name for name, size in zip("mnk", reading.shape, strict=True) if size is None]
    lone = stated[0] if len(stated) == 1 else None
    if not stated:
        lone = next((name for name in sheet.columns if re.fullmatch(f"{SIZE}|{ROWS}", snake(name))), None)
    if lone is None:
        return
    if len(open_sizes) == 3 and re.fullmatch(ROWS, snake(lone)):
        raise sheet.error(f"varies {lone!r} and states no other size; pass shape=(None, n, k)")
    shared |= dict.fromkeys(open_sizes, sheet.size(lone))
    if len(open_sizes) == 3:
        reading.notes.append("One column is taken for m, n and k. If two are fixed, pass shape=(None, n, k).")
