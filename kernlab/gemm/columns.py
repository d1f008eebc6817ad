"""The columns of a sweep, and operations that cost one call for each distinct value, not for each row."""

import re
from collections.abc import Callable, Iterable, Sequence, Sized
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from kernlab.display.text import is_missing
from kernlab.numerics.formats import find_format

SIZES = ("m", "n", "k", "batch")
DTYPES = ("dtype_a", "dtype_b", "dtype_c", "dtype_compute")
PROBLEM = ("device", *SIZES, "layout", *DTYPES)
CORE = ("file", "tool", *PROBLEM, "algorithm", "status", "time_ms", "tflops")
STATUSES = ("ok", "incorrect", "failed", "unsupported")
_FEW = 256  # Distinct values to expect. By default pandas makes a hash table as long as the column.

# BLAS libraries size a complex type by its part: `CUDA_C_32F`, `f32_c` and `cf32` are all complex64.
_CUDA_TYPE = re.compile(r"(?:(?:cuda|hip)_([rc])|(?:cu|hip)blas_compute)_(\d+)([a-z]+)(?:_(\w+))?")
_ALIASES = {
    "c_i8": "complex_int8", "c_f32": "complex64", "c_f64": "complex128", "c_f16": "complex32",
    "f8_fnuz": "e4m3fnuz", "bf8_fnuz": "e5m2fnuz", "b1": "bool",
    "c10::complex<float>": "complex64", "c10::complex<double>": "complex128",
}  # fmt: skip


def problem_columns(frame: pd.DataFrame) -> list[str]:
    """What tells problems apart. `qualifier` holds whatever else does, such as sparsity."""
    return [*PROBLEM, "qualifier"] if "qualifier" in frame else list(PROBLEM)


@lru_cache(maxsize=1024)
def type_name(spelling: str) -> str:
    """A tool's name for a type as NumPy spells it. One that is not known stays as it is."""
    name = spelling.lower().removesuffix("_r")
    if cuda := _CUDA_TYPE.fullmatch(name):
        field, bits, kind, detail = cuda.groups()
        name = f"{'c_' * (field == 'c')}{kind}{bits}"
        name = detail if detail and find_format(detail) else name
    elif name.endswith("_c"):
        name = f"c_{name[:-2]}"
    known = find_format(_ALIASES.get(name, name))
    return known.name if known else _ALIASES.get(name, spelling)


def is_complex(dtype: str | None) -> bool:
    return dtype is not None and dtype.startswith("complex")


def spread(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """`table[codes]`, where code -1 is the last entry. Most columns of a sweep hold a single value."""
    if len(codes) > 10_000 and (table[:-1] == table[0]).all() and codes.min() >= 0:
        return np.full(len(codes), table[0])
    return table.take(codes)


@lru_cache(maxsize=512)
def _few_categories(names: tuple[str, ...]) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index(names, dtype=str))


def labels(values: Sequence[str | None], codes: np.ndarray) -> pd.Categorical:
    """`values[codes]` as a categorical with sorted categories. Code -1 is missing."""
    names = tuple(sorted({value for value in values if value is not None}))
    if names != tuple(values):
        position = {name: at for at, name in enumerate(names)}
        table = [-1 if value is None else position[value] for value in (*values, None)]
        codes = spread(np.array(table, np.min_scalar_type(-2 - len(names))), codes)
    dtype = (_few_categories if len(names) < 100 else _few_categories.__wrapped__)(names)
    return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)


def constant(value: str | None, rows: int) -> pd.Categorical:
    return labels([value], np.zeros(rows, np.int8))


def distinct(column: Any) -> tuple[np.ndarray, list[Any]]:
    """A code for each row, -1 where missing, and the values that the codes stand for."""
    values = getattr(column, "array", column)
    if isinstance(values, pd.Categorical):
        return values.codes, np.asarray(values.categories, object).tolist()
    if isinstance(values, pd.arrays.NumpyExtensionArray):
        values = np.asarray(values)
    try:
        codes, unique = pd.factorize(values, size_hint=_FEW)
    except TypeError:  # Cells that hold lists or dicts.
        codes, unique = pd.factorize(pd.Series(values).map(str, na_action="ignore"))
    return codes, unique.tolist()


def spell(value: Any) -> str | None:
    """Any cell as text. A whole number has no `.0`, which a column with gaps would give it."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, type) and issubclass(value, np.generic):
        return np.dtype(value).name
    return None if is_missing(value) else str(value).strip().encode(errors="replace").decode() or None


def as_text(column: Any, change: Callable[[str], str | None] = str) -> pd.Categorical:
    """`column` as text, with `change` applied to each value that is not missing."""
    codes, values = distinct(column)
    return labels([text and change(text) for text in map(spell, values)], codes)


def _group(coded: Iterable[tuple[np.ndarray, Sized]], rows: int) -> tuple[np.ndarray, np.ndarray]:
    key, span = np.zeros(rows, np.int8), 1
    for codes, values in coded:
        if rows == 0 or codes.min() == codes.max():
            continue
        if span * (len(values) + 1) >= 1 << 62:
            key, span = pd.factorize(key)[0], rows
        span *= len(values) + 1
        key = key.astype(np.min_scalar_type(-span - 1), copy=False)
        key *= len(values) + 1
        key += codes
    if span == 1:
        return key, np.arange(min(rows, 1))
    # Sweeps come in runs of equal rows, and only the first of each run needs hashing.
    changes = np.append(True, key[1:] != key[:-1])
    runs = np.count_nonzero(changes) < rows // 2
    starts = np.flatnonzero(changes & runs)
    ids, groups = pd.factorize(key[starts] if runs else key, size_hint=_FEW)
    first = np.searchsorted(np.maximum.accumulate(ids[: ids.argmax() + 1]), np.arange(len(groups)))
    return (np.repeat(ids, np.diff(starts, append=rows)), starts[first]) if runs else (ids, first)


def group_ids(columns: Iterable[Any], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, numbered in order of appearance, and the first row of each group."""
    return _group(map(_coded, columns), rows)


def _coded(column: Any) -> tuple[np.ndarray, Sized]:
    """As `distinct`, but sizes can be their own codes."""
    values = getattr(column, "array", column)
    if isinstance(values, pd.arrays.IntegerArray) and len(values) and not values.isna().any():
        sizes = values.to_numpy(np.int64)
        if sizes.min() >= 0 and (top := int(sizes.max())) < 1 << 20:
            return sizes, range(top + 1)
    return distinct(values)


def _per_group(function: Callable[..., Any], columns: Sequence[Any]) -> tuple[list[Any], np.ndarray]:
    coded = list(map(distinct, columns))
    ids, first = _group(coded, len(columns[0]))
    arguments = [
        [None if code < 0 else values[code] for code in codes[first].tolist()] for codes, values in coded
    ]
    return list(map(function, *arguments)), ids


def derive_text(function: Callable[..., str | None], *columns: Any) -> pd.Categorical:
    """`function` of each row's values in `columns`, with None for a missing one."""
    return labels(*_per_group(function, columns))


def derive_number(function: Callable[..., float | None], *columns: Any) -> np.ndarray:
    """As `derive_text`, for a function that gives a number or None."""
    values, ids = _per_group(function, columns)
    return spread(np.array([*values, None], float), ids)


def optional(frame: pd.DataFrame, name: str) -> pd.Series:
    """A column that only some tools have; all missing where it is absent."""
    return frame[name] if name in frame else pd.Series(constant(None, len(frame)), frame.index)


def floats(column: Any) -> np.ndarray:
    """A column of numbers, with NaN for what is missing."""
    return pd.Series(column, copy=False).to_numpy(float, na_value=np.nan)


def has_fractions(column: Any) -> bool:
    values = floats(column)
    return bool(np.any(np.floor(values) < values))


def flops(frame: pd.DataFrame) -> np.ndarray:
    """The operations in each row's product. A batch that is not stated counts as 1."""
    work = derive_number(lambda dtype: 8 if is_complex(dtype) else 2, frame["dtype_a"])
    for name in SIZES:
        size = frame[name]
        work *= (
            size.to_numpy(float, na_value=1 if name == "batch" else np.nan)
            if size.hasnans
            else size.to_numpy()
        )
    return work


def with_settings(name: str | None, settings: Iterable[tuple[str, Any]]) -> str:
    """An algorithm's full name, such as `gemm_128x128 split_k=4`."""
    stated = [f"{key}={text}" for key, value in settings if (text := spell(value))]
    return " ".join([name, *stated] if name else stated) or "unnamed"
