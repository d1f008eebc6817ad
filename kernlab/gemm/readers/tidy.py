"""From any reader's columns to the one table. Applying this twice changes nothing."""

import re
from typing import Any

import numpy as np
import pandas as pd

from kernlab.gemm.columns import (
    CORE,
    DTYPES,
    SIZES,
    STATUSES,
    as_text,
    derive_text,
    distinct,
    flops,
    labels,
    type_name,
)
from kernlab.gemm.peaks import lowered_math, too_good
from kernlab.gemm.readers.sheet import Sheet, typed
from kernlab.gemm.readers.words import status_of

_LEADING = (
    "reported_tflops",
    "too_good",
    "reason",
    "qualifier",
    "kernel",
    "is_default",
    "math",
    "tile",
    "split_k",
)
_TEXT = ("reason", "qualifier", "kernel", "tile")
_TIMES_MS = 1e-9, 1e12  # Outside these, a time is a placeholder.


def tidy(frame: pd.DataFrame) -> pd.DataFrame:
    sheet = Sheet.from_frame(frame)
    columns: dict[str, Any] = {name: sheet.text(name) for name in ("file", "tool", "device", *_TEXT)}
    columns |= {name: sheet.size(name) for name in SIZES}
    columns |= {name: sheet.text(name, type_name) for name in DTYPES}
    columns["layout"] = sheet.text("layout", lambda text: text.upper() if len(text) < 4 else text)
    columns["algorithm"] = sheet.text("algorithm")
    if columns["algorithm"].isna().any():
        columns["algorithm"] = derive_text(lambda name: name or "unnamed", columns["algorithm"])
    time_ms = sheet.number("time_ms")
    if "samples_ms" in frame:
        columns["samples_ms"] = _samples(sheet)
        lacking = np.flatnonzero(np.isnan(time_ms) & pd.notna(columns["samples_ms"]))
        time_ms = time_ms.copy()
        time_ms[lacking] = [np.median(samples) for samples in columns["samples_ms"][lacking]]
    _settle(columns, sheet, time_ms)
    named = [columns["algorithm"], columns["dtype_a"], columns["dtype_compute"]]
    columns["math"] = derive_text(lowered_math, sheet.text("math", type_name), *named)
    columns["reported_tflops"] = sheet.number("reported_tflops")
    columns["is_default"] = _flags(sheet, "is_default")
    for derived in ("tflops", "too_good"):
        sheet.take(derived)
    table = pd.DataFrame(columns, copy=False)
    table["tflops"] = flops(table) / columns["time_ms"] / 1e9
    table["too_good"] = too_good(table)
    extra = dict(table.items()) | sheet.rest(str, _stored)
    names = dict.fromkeys([*CORE, *(name for name in _LEADING if name in extra), *extra])
    kept = [name for name in names if name in (*CORE, "too_good", "reason") or pd.notna(extra[name]).any()]
    return pd.DataFrame({name: _used(extra[name]) for name in kept}, copy=False)


def _settle(columns: dict[str, Any], sheet: Sheet, time_ms: np.ndarray) -> None:
    """Set the time, the status and its reason. No row is ok with a time of zero or less."""
    stated = sheet.text("status", lambda word: status_of(word) or word)
    sheet.refuse("status", ~(stated.isin(STATUSES) | stated.isna()), f"one of {STATUSES}")
    usable = (time_ms > _TIMES_MS[0]) & (time_ms < _TIMES_MS[1])
    state = labels(["nonsense", "blank", "timed"], np.isnan(time_ms) + 2 * usable.view(np.int8))

    def spoilt(status: str | None, time: str) -> bool:
        return (status is None and time != "timed") or (status == "ok" and time == "nonsense")

    columns["time_ms"] = np.where(usable, time_ms, np.nan)
    columns["status"] = derive_text(lambda *row: "failed" if spoilt(*row) else row[0] or "ok", stated, state)
    columns["reason"] = derive_text(
        lambda why, *row: why or ("no usable time" if spoilt(*row) else None),
        columns["reason"],
        stated,
        state,
    )


def _flags(sheet: Sheet, name: str) -> Any:
    codes, values = distinct(sheet.text(name, str.lower))
    return pd.array([*(status_of(value) == "ok" for value in values), None], "boolean").take(codes)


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


def _stored(column: Any) -> Any:
    """Text as a categorical, and Python's numbers as NumPy's, so that every column can be saved."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = pd.Series(column).sparse.to_dense().array
    if getattr(column, "unit", None) == "s":  # Parquet has no seconds.
        column = column.as_unit("ms")
    if column.dtype.kind != "O":
        return column
    texts = isinstance(column, pd.Categorical) or pd.api.types.infer_dtype(column) == "string"
    return as_text(column) if texts else typed(column)


def _used(column: Any) -> Any:
    """Without categories that no row has, which a filter leaves behind."""
    values = getattr(column, "array", column)
    if not isinstance(values, pd.Categorical):
        return values
    if len(values.categories) < 16:
        used = [(values.codes == code).any() for code in range(len(values.categories))]
    else:
        used = np.bincount(values.codes + np.intp(1), minlength=len(values.categories) + 1)[1:].tolist()
    if all(used):
        return values
    return labels(
        [name if kept else None for name, kept in zip(values.categories, used, strict=True)], values.codes
    )
