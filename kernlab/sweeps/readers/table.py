"""A user's own table: long, with a row for each measurement, or wide, with a column for each algorithm."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from kernlab.core.formats import ANY_TABLE
from kernlab.core.inputs import Input
from kernlab.display.text import join, short_paths
from kernlab.hardware.gpus import find_gpu
from kernlab.sweeps.columns import Values, as_text, constant, derive_text, floats, has_fractions
from kernlab.sweeps.names import with_settings
from kernlab.sweeps.readers import cells, checks, roles, timed
from kernlab.sweeps.readers.headers import THEN_NUMBERS, TIMES, TOP
from kernlab.sweeps.readers.reading import Reading
from kernlab.sweeps.readers.roles import PASSED_THROUGH, Roles
from kernlab.sweeps.readers.sheet import Sheet, sheets, snake
from kernlab.sweeps.readers.tidy import free_name
from kernlab.sweeps.readers.timed import Series
from kernlab.sweeps.readers.words import DEVICES, NAMES, measures_error

SIGNATURES = {ANY_TABLE: rf"(?i){TOP}{TIMES}{THEN_NUMBERS}"}
_ESTIMATE = re.compile(r"(?:^|_)(?:est|estimated?|predicted)(?:_|$)")
_ROW = r"[,;\t]|^\W*\d+\W*$"


def read(files: Iterable[Input], reading: Reading) -> Iterator[pd.DataFrame]:
    for sheet in own_sheets(files):
        yield from from_sheet(sheet, reading)


def own_sheets(files: Iterable[Input]) -> Iterator[Sheet]:
    def parse(file: Input) -> Iterable[pa.Table]:
        top = cells.likeliest_header(file, TIMES)
        if top is None:
            raise file.error("is in no known format, and holds no table with a line of column names")
        return cells.tables(file, TIMES, _ROW, top=top)

    return sheets(files, parse)


def exported_problem(names: Sequence[str]) -> list[str] | None:
    """If these are the columns of a sweep's own frame, those of its problem."""
    names = list(names)
    if not {"file", "tool", "device", "algorithm", "status", "time_ms", "too_good", "reason"} <= set(names):
        return None
    return names[names.index("device") + 1 : names.index("algorithm")]


def exported(sheet: Sheet) -> pd.DataFrame:
    """A table that `to_csv` wrote. Text that starts like a formula has an apostrophe before it."""
    columns = {
        name: sheet.columns[name] if name == "algorithm" else sheet.typed(name) for name in sheet.columns
    }
    for name, column in columns.items():
        if column.dtype.kind == "O":
            columns[name] = as_text(column, lambda text: re.sub(r"^'(?=[=+@-])", "", text))
    return pd.DataFrame(columns, copy=False)


def from_sheet(sheet: Sheet, reading: Reading) -> list[pd.DataFrame]:
    if (problem := exported_problem(list(sheet.columns))) is not None and not reading.given:
        reading.problem += problem
        return [exported(sheet)]
    given = roles.given_columns(sheet, reading)
    shared = {"device": take_device(sheet)}
    found = assign(sheet, reading, given, shared, has_shape=False)
    if found.problem:  # As merged cells leave them.
        blank = np.all([pd.isna(sheet.typed(name)) for name in found.problem], axis=0)
        sheet.refuse(found.problem[0], blank & ~blank.all(), "a problem; each row needs its own")
    for name in found.problem:
        shared[free_name(name)] = _whole_if_possible(sheet.typed(name))
        reading.problem.append(free_name(name))
    return measurements(sheet, found, shared)


def take_device(sheet: Sheet) -> pd.Categorical:
    """The column that is named like a device's, or else one that holds only GPUs' names."""
    named = (name for word in DEVICES if (name := sheet.find(word)) and not has_fractions(sheet.typed(name)))
    texts = (
        name for name in sheet.left() if sheet.find(snake(name)) and sheet.typed(name).dtype == "category"
    )
    gpus = (
        name
        for name in texts
        if _are_gpus(as_text(sheet.typed(name)).categories) and _names_nothing_else(name)
    )
    name = next(named, None) or next(gpus, None)
    return sheet.text(name) if name else constant(None, sheet.rows)


def _are_gpus(names: Sequence[str]) -> bool:
    return len(names) > 0 and all(
        re.fullmatch(r"[\w\s-]+", name) and "_" not in name and find_gpu(name) for name in names
    )


def _names_nothing_else(column: str) -> bool:
    return not any(word in snake(column) for word in (*NAMES, "name", "label", "tag"))


def assign(
    sheet: Sheet, reading: Reading, given: dict[str, list[str]], known: dict[str, Values], has_shape: bool
) -> Roles:
    """Work out the roles, and record them. The columns taken so far describe the problem."""
    taken = set(sheet.columns) - set(sheet.left())
    found = roles.assign(sheet, reading, given, list(known.values()), has_shape)
    if not found.series and sheet.find("samples_ms"):
        found.series = [Series(None)]
    if not found.series:
        if not sheet.in_folder:
            raise sheet.error(
                "has no column of times or rates, such as time_ms; name one with time= and unit=. "
                f"It has {join(sheet.columns, 12) or 'no column'}"
            )
        reading.notes.append(f"Skipped {join(short_paths(sheet.files().categories).values())}: no times.")
        return Roles()
    by_column = dict.fromkeys(taken, "problem") | found.by_column() | {sheet.find("samples_ms") or "": "time"}
    reading.roles |= {name: by_column.get(name, "other") for name in sheet.columns}
    return found


def _whole_if_possible(column: Values) -> Values:
    """`perf_report` writes a size as `1024.000000`."""
    if column.dtype.kind != "f" or has_fractions(column) or np.any(np.abs(floats(column)) > 2**53):
        return column
    return pd.array(floats(column), "Int64")


def measurements(sheet: Sheet, found: Roles, shared: dict[str, Values]) -> list[pd.DataFrame]:
    """A frame for each series. `shared` holds the problem's columns, under their names in a sweep."""
    used = {name for name, role in found.by_column().items() if role != "setting"}
    kept: dict[str, Values] = {}
    for name in (name for name in sheet.left() if name not in used):
        if snake(name) in (*PASSED_THROUGH, "tool"):
            kept[snake(name)] = sheet.columns[name]
        else:
            kept[free_name(name, shared)] = sheet.typed(name)
    settings = [sheet.typed(name) for name in found.settings]

    def full_name(name: str | None, *values: object) -> str:
        return with_settings(name, zip(found.settings, values, strict=True))

    is_wide = all(series.name for series in found.series)
    frames = []
    for series in found.series:
        columns: dict[str, Values] = {}
        # The time comes last, so that a word in its place gives the status.
        for each in sorted(series.columns, key=lambda each: each.measure == "time_ms"):
            columns |= timed.measured(each, sheet)
        if any(_ESTIMATE.search(snake(each.column)) for each in series.columns):
            columns["estimated"] = np.ones(sheet.rows, bool)
        names = (
            sheet.text(found.name) if found.name and not series.name else constant(series.name, sheet.rows)
        )
        is_rival = series.name and not is_wide  # A baseline's time, repeated beside each of the user's own.
        own_checks = (
            [] if is_rival else [name for name in found.checks if checks.applies(name, series, found.series)]
        )
        columns |= checks.verdicts(sheet, own_checks, columns.get("status"))
        columns["algorithm"] = names
        if settings and not is_rival:
            columns["algorithm"] = derive_text(full_name, names, *settings)
            columns |= {} if "kernel" in kept or "kernel" in shared else {"kernel": names}
        source = {
            "file": sheet.files(),
            "tool": constant("triton" if is_wide and sheet.has_files else "table", sheet.rows),
        }
        own = {name: column for name, column in kept.items() if not (is_rival and name in PASSED_THROUGH)}
        if series.name:
            own = {k: v for k, v in own.items() if not measures_error(k) or _is_of(k, series, found.series)}
        frame = pd.DataFrame(source | own | shared | columns, copy=False)
        frames.append(frame.drop_duplicates([*shared, *columns]) if is_rival else frame)
    return frames


def _is_of(errors: str, series: Series, every: list[Series]) -> bool:
    """`mine_max_err` is of the series `mine`. A plain `max_err` is of all but a baseline."""
    owners = [each for each in every if each.name and f"_{snake(each.name)}_" in f"_{snake(errors)}_"]
    own = [each for each in every if not timed.is_baseline(each.name or "")]
    # In `max_err_vs_torch`, the baseline is what the others were compared with.
    return series in ([each for each in owners if each in own] or own or every)
