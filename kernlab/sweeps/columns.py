"""Operations on columns that cost one call for each distinct value, not one for each row.

A sweep repeats a few thousand names over a million rows, so its text is held as categoricals.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, reduce
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from kernlab.display.text import is_missing

Values: TypeAlias = pd.Series | pd.api.extensions.ExtensionArray | np.ndarray

_FEW_CATEGORIES = 100
_SPARSE = 8  # With this many possible keys for each row, sorting beats a table of them.


@lru_cache(maxsize=512)
def _categories(names: tuple[str, ...]) -> pd.CategoricalDtype:
    """Kept, since pandas takes longer to make one than a small file's column takes to read."""
    return pd.CategoricalDtype(pd.Index(names, dtype=str))


def labels(values: Sequence[str | None], codes: np.ndarray) -> pd.Categorical:
    """`values[codes]` as a categorical with sorted categories. Code -1 is missing."""
    names = tuple(sorted({value for value in values if value is not None}))
    if names != tuple(values):
        position = {name: at for at, name in enumerate(names)}
        table = [-1 if value is None else position[value] for value in (*values, None)]
        codes = np.array(table, np.min_scalar_type(-2 - len(names))).take(codes)
    make_dtype = _categories if len(names) < _FEW_CATEGORIES else _categories.__wrapped__
    return pd.Categorical.from_codes(codes, dtype=make_dtype(names), validate=False)


def constant(value: str | None, rows: int) -> pd.Categorical:
    if value is None:
        return labels([], np.full(rows, -1, np.int8))
    return labels([value], np.zeros(rows, np.int8))


def distinct(column: Values) -> tuple[np.ndarray, list[Any]]:
    """A code for each row, -1 where missing, and the values that the codes stand for."""
    values = getattr(column, "array", column)
    if isinstance(values, pd.Categorical):
        return values.codes, np.asarray(values.categories, object).tolist()
    if isinstance(values, pd.arrays.NumpyExtensionArray):
        values = np.asarray(values)
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu" and len(values) and _is_constant(values):
        return np.zeros(len(values), np.int8), values[:1].tolist()
    try:
        codes, unique = pd.factorize(values)
    except TypeError:  # Cells that hold lists or dicts.
        codes, unique = pd.factorize(pd.Series(values).map(str, na_action="ignore"))
    return codes, unique.tolist()


def spell(value: object) -> str | None:
    """Any cell as text. A whole number has no `.0`, which a column with gaps would give it."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, type) and issubclass(value, np.generic):
        return np.dtype(value).name
    if not isinstance(value, str | int) and is_missing(value):
        return None
    text = str(value).strip()
    if not text.isascii():  # What looks like one name must be one, however it was typed or pasted.
        text = unicodedata.normalize("NFC", text.encode(errors="replace").decode()).replace("\u00a0", " ")
    return text or None


def as_text(column: Values, change: Callable[[str], str | None] = str) -> pd.Categorical:
    """`column` as text, with `change` applied to each value that is not missing."""
    codes, values = distinct(column)
    return labels([text and change(text) for text in map(spell, values)], codes)


def group_ids(columns: Iterable[Values], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, numbered in order of appearance, and the first row of each group."""
    keys = [key for key in map(_group_key, columns) if rows and not _is_constant(key)]
    if not keys:  # Most columns of a sweep hold a single value.
        return np.zeros(rows, np.int8), np.arange(min(rows, 1))
    ids, unique = pd.factorize(reduce(_combined, keys))
    return ids, np.searchsorted(np.maximum.accumulate(ids), np.arange(len(unique)))


def _combined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One integer for each pair of values, so that rows need hashing only once."""
    if _span(first) * _span(second) >= 2**62:
        first, second = pd.factorize(first)[0], pd.factorize(second)[0]
    combined = np.multiply(first, _span(second), dtype=np.int64)
    combined += second
    return combined


def _span(key: np.ndarray) -> int:
    return max(int(key.max()), 0) - min(int(key.min()), 0) + 1


def compacted(keys: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique` with the inverse, for keys from 0 up to `limit`. Most of those occur in most sweeps."""
    if limit > _SPARSE * len(keys):
        return np.unique(keys, return_inverse=True)
    occurs = np.zeros(limit, bool)
    occurs[keys] = True
    unique = np.flatnonzero(occurs)
    return unique, keys if len(unique) == limit else (occurs.cumsum() - 1)[keys]


def _is_constant(values: np.ndarray) -> bool:
    return bool((values == values[0]).all())


def _group_key(column: Values) -> np.ndarray:
    if column.dtype.kind in "ib" and not pd.isna(column).any():
        return np.asarray(column)
    return distinct(column)[0]


def varies_within(column: Values, groups: tuple[np.ndarray, np.ndarray]) -> bool:
    """Whether two rows of one group, as `group_ids` gives them, differ in `column`."""
    key, (ids, first) = _group_key(column), groups
    return bool((key != key[first][ids]).any())


def _per_group(function: Callable[..., Any], columns: Sequence[Values]) -> tuple[list[Any], np.ndarray]:
    ids, first = group_ids(columns, len(columns[0]))
    arguments = []
    for column in columns:
        codes, values = distinct(getattr(column, "array", column).take(first))
        arguments.append([None if code < 0 else values[code] for code in codes.tolist()])
    return list(map(function, *arguments)), ids


def derive_text(function: Callable[..., str | None], *columns: Values) -> pd.Categorical:
    """`function` of each row's values in `columns`, with None for a missing one."""
    return labels(*_per_group(function, columns))


def derive_number(function: Callable[..., float | None], *columns: Values) -> np.ndarray:
    """As `derive_text`, for a function that gives a number or None."""
    values, ids = _per_group(function, columns)
    return np.array(values, float).take(ids)


def optional(frame: pd.DataFrame, name: str) -> pd.Series:
    """A column that only some tools have; all missing where it is absent."""
    return frame[name] if name in frame else pd.Series(constant(None, len(frame)), frame.index)


def floats(column: Values) -> np.ndarray:
    """A column of numbers, with NaN for what is missing."""
    if isinstance(column.dtype, pd.CategoricalDtype) and not len(column.dtype.categories):
        return np.full(len(column), np.nan)
    if isinstance(column, np.ndarray) and is_numeric(column):
        return column.astype(float, copy=False)
    return pd.Series(column, copy=False).to_numpy(float, na_value=np.nan)


def is_numeric(column: Values) -> bool:
    return column.dtype.kind in "iuf"


def has_fractions(column: Values) -> bool:
    if column.dtype.kind != "f":
        return False
    values = floats(column)
    return bool(np.any(np.floor(values) < values))


def ranks(column: Values) -> np.ndarray:
    """Each value's place in order, with what is missing first. Numbers in text count as numbers."""
    if is_numeric(column):
        return pd.factorize(floats(column), sort=True)[0]
    codes, values = distinct(column)
    order = sorted(range(len(values)), key=lambda at: _natural(values[at]))
    return np.append(np.argsort(order), -1).take(codes)


def _natural(value: object) -> list[tuple[float, str]]:
    """`64x8` comes before `128x8`, and `512` before `4K`."""
    if isinstance(value, int | float):
        return [(value, "")]
    scales = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
    parts = re.findall(r"(\d{1,30}(?:\.\d{1,30})?)(?:([kmg])(?:i?b)?\b)?|(\D+)", str(value).lower())
    return [
        (float(number) * scales[scale], "") if number else (np.inf, text) for number, scale, text in parts
    ]
