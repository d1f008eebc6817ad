"""From any reader's columns to the one table. Applying this twice changes nothing."""

import re
from collections.abc import Container, Mapping, Sequence

import numpy as np
import pandas as pd

from kernlab.sweeps.columns import Values, as_text, derive_text, distinct, floats, labels
from kernlab.sweeps.readers.sheet import Sheet, snake, typed
from kernlab.sweeps.readers.words import status_of
from kernlab.sweeps.schema import MEASURES, STATUSES, Schema

_TIMES_MS = 1e-9, 1e12  # Outside these, a time is a placeholder.
_AMOUNTS = 1e-30, 1e30  # Likewise for a rate or a count of work.
_WORK = {"tflops": ("flops", 1e9), "gb_s": ("bytes", 1e6)}  # For each rate: what, over this, gives it per ms.
# The columns that kernlab itself fills, in a sweep or in a table of problems.
_RESERVED = {
    "file", "tool", "device", "algorithm", "status", *MEASURES, "too_good", "reason", "samples_ms",
    "finished", "fingerprint", "runner_up", "margin", "within_noise", "candidates", "warning", "baseline",
    "baseline_ms", "best_ms", "slowdown", "speedup", "sampled", "verdict",
}  # fmt: skip


def free_name(name: str, taken: Container[str] = ()) -> str:
    """A user's column under its own name, with `_` after it if it could pass for one of kernlab's."""
    return f"{name}_" if snake(name) in _RESERVED or snake(name) in taken or name in taken else name


def tidy(frame: pd.DataFrame, problem: Sequence[str]) -> tuple[pd.DataFrame, Schema]:
    """The table of a sweep of any kernel, whose problems differ in the columns `problem`."""
    sheet = Sheet.from_frame(frame)
    sheet.reserve(problem)
    sizes = {name: _problem_column(frame[name].array) for name in dict.fromkeys(problem) if name in frame}
    sizes = {name: column for name, column in sizes.items() if pd.notna(column).any() or frame.empty}
    work = {rate: _work(sheet, name) / scale for rate, (name, scale) in _WORK.items() if name in frame}
    stated = [name for name in Schema.rates if name in work or sheet.find(name)]
    rates = {name: _positive(sheet.number(name)) for name in stated}
    time_ms = sheet.number("time_ms")
    for name, amount in work.items():
        time_ms = np.where(np.isnan(time_ms), amount / rates[name], time_ms)
    has_rate = ~np.isnan(np.fmax.reduce(list(rates.values()))) if rates else None
    columns = common_columns(sheet, time_ms, has_rate)
    for name, amount in work.items():
        rates[name] = np.where(np.isnan(amount), rates[name], amount / columns["time_ms"])

    has_device = pd.notna(columns["device"]).any()
    schema = Schema(("device", *sizes) if has_device else tuple(sizes))
    table = pd.DataFrame(columns | sizes | rates, copy=False)
    table["too_good"] = schema.too_good(table)
    core = ["file", "tool", "device", *sizes, "algorithm", "status", "time_ms"]
    return arranged(table, sheet, core, [*rates, "too_good", "reason"]), schema


def _work(sheet: Sheet, name: str) -> np.ndarray:
    return _positive(floats(pd.to_numeric(pd.Series(sheet.typed(name)), errors="coerce")))


def _positive(values: np.ndarray) -> np.ndarray:
    return np.where((values > _AMOUNTS[0]) & (values < _AMOUNTS[1]), values, np.nan)


def _problem_column(column: Values) -> Values:
    """NumPy's own types where nothing is missing, so that a size is an `int64` as in the user's table."""
    values = pd.Series(_stored(column))
    if values.dtype.kind in "iu":
        return values.astype("Int64" if values.hasnans else "int64").array
    return values.astype(bool).array if values.dtype.kind == "b" and not values.hasnans else values.array


def common_columns(
    sheet: Sheet, time_ms: np.ndarray, has_rate: np.ndarray | None = None
) -> dict[str, Values]:
    """The columns that every sweep has, whatever its problems."""
    columns: dict[str, Values] = {name: sheet.text(name) for name in ("file", "tool", "device", "reason")}
    columns["algorithm"] = sheet.text("algorithm")
    if pd.isna(columns["algorithm"]).any():
        columns["algorithm"] = derive_text(lambda name: name or "unnamed", columns["algorithm"])
    if "samples_ms" in sheet.columns:
        columns["samples_ms"] = samples = _samples(sheet)
        lacking = np.flatnonzero(np.isnan(time_ms) & pd.notna(samples))
        time_ms = time_ms.copy()
        time_ms[lacking] = [np.median(each) for each in samples[lacking]]
    if sheet.find("is_default"):
        codes, words = distinct(sheet.text("is_default", str.lower))
        answers = pd.array([*(status_of(word) == "ok" for word in words), None], "boolean")
        columns["is_default"] = answers.take(codes)
    sheet.take("too_good")  # It is worked out afresh.
    return columns | _outcome(sheet, time_ms, has_rate, columns["reason"])


def _outcome(
    sheet: Sheet, time_ms: np.ndarray, has_rate: np.ndarray | None, reason: Values
) -> dict[str, Values]:
    """The time, the status and its reason. No row is ok with a time of zero or less."""
    stated = sheet.text("status", lambda word: status_of(word) or word)
    if unknown := [word for word in stated.categories if word not in STATUSES]:
        sheet.refuse("status", stated.isin(unknown), f"one of {STATUSES}")
    usable = (time_ms > _TIMES_MS[0]) & (time_ms < _TIMES_MS[1])
    measured = usable if has_rate is None else usable | (has_rate & np.isnan(time_ms))
    unstated, timed_wrongly = stated.isna(), ~measured & ~np.isnan(time_ms)
    spoilt = (unstated & ~measured) | ((stated == "ok") & timed_wrongly)
    return {
        "time_ms": np.where(usable, time_ms, np.nan),
        "status": _filled(_filled(stated, unstated, "ok"), spoilt, "failed"),
        "reason": _filled(reason, spoilt & pd.isna(reason), "no usable time"),
    }


def _filled(column: pd.Categorical, where: np.ndarray, text: str) -> pd.Categorical:
    if not where.any():
        return column
    return labels([*column.categories, text], np.where(where, len(column.categories), column.codes))


def _samples(sheet: Sheet) -> np.ndarray:
    """An array of positive times for each row, or None."""
    arrays = np.full(sheet.rows, None, object)
    for row, cell in enumerate(np.asarray(sheet.take("samples_ms"), object)):
        try:
            listed = re.findall(r"[^\s,;\[\]()]+", cell) if isinstance(cell, str) else cell
            samples = np.asarray([] if listed is None or listed is pd.NA else listed, float).ravel()
        except (ValueError, TypeError, OverflowError):
            sheet.refuse("samples_ms", np.arange(sheet.rows) == row, "a list of times")
        samples = samples[(samples > _TIMES_MS[0]) & (samples < _TIMES_MS[1])]
        arrays[row] = samples if len(samples) else None
    return arrays


def arranged(table: pd.DataFrame, sheet: Sheet, core: Sequence[str], leading: Sequence[str]) -> pd.DataFrame:
    """`core`, `leading`, and the rest of `table` and `sheet`. Only `core` may be all missing."""
    rest = {name: _stored(sheet.columns[name]) for name in sheet.left() if name not in table}
    columns: Mapping[str, Values] = dict(table.items()) | rest
    names = dict.fromkeys([*core, *(name for name in leading if name in columns), *columns])
    kept = [name for name in names if name in (*core, "too_good", "reason") or pd.notna(columns[name]).any()]
    return pd.DataFrame({name: _used(columns[name]) for name in kept}, copy=False)


def _stored(column: Values) -> Values:
    """Text as a categorical, and Python's numbers as NumPy's, so that every column can be saved."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = pd.Series(column).sparse.to_dense().array
    if getattr(column, "unit", None) == "s":  # Parquet has no seconds.
        column = pd.Series(column).dt.as_unit("ms").array
    if column.dtype.kind != "O":
        return column
    texts = isinstance(column, pd.Categorical) or pd.api.types.infer_dtype(column) == "string"
    return as_text(column) if texts else typed(column)


def _used(column: Values) -> Values:
    """Without categories that no row has, which a filter leaves behind."""
    values = getattr(column, "array", column)
    if not isinstance(values, pd.Categorical) or not len(values.categories):
        return values
    if len(values.categories) == 1:
        used = [bool((values.codes == 0).any())]
    else:
        used = np.bincount(values.codes + np.intp(1), minlength=len(values.categories) + 1)[1:].tolist()
    if all(used):
        return values
    names = [name if kept else None for name, kept in zip(values.categories, used, strict=True)]
    return labels(names, values.codes)
