"""A table whose columns are taken by name, in any letter case, as text or as numbers."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kernlab.core.errors import InputError
from kernlab.core.inputs import Input
from kernlab.display.text import join, shorten
from kernlab.sweeps.columns import Values, as_text, constant, distinct, floats, labels, spell

MAX_SIZE = 1 << 40
_BLANKS = {"", "-", "--", "–", "—", "na", "n/a", "#n/a", "nan", "-nan", "-nan(ind)", "none", "null", "<na>"}
_TRUTHS = {"true": True, "false": False}
_MANY_VALUES = 1000  # Distinct cells, past which Arrow is asked to read them as numbers.


@lru_cache(maxsize=4096, typed=True)
def snake(name: object) -> str:
    """`Time (ms)` is `time_ms`."""
    return re.sub(r"[\W_]+", "_", str(name).lower()).strip("_")


def is_blank(cell: object) -> bool:
    return isinstance(cell, str) and cell.strip().lower() in _BLANKS


def to_number(cell: Any) -> float | None:
    """NaN for a blank, and None for what is not a number."""
    if is_blank(cell):
        return np.nan
    try:
        return None if isinstance(cell, str) and "_" in cell else float(cell)
    except (ValueError, TypeError, OverflowError):
        return None


class Sheet:
    """Columns, and for the sake of error messages the files that they came from."""

    def __init__(
        self, columns: dict[str, Values], rows: int, parts: Sequence[tuple[Input, int]] = ()
    ) -> None:
        self.columns, self.rows = columns, rows
        self._files = [file for file, _ in parts]
        self.has_files = bool(parts)
        self.in_folder = bool(parts) and all(file.in_folder for file in self._files)
        self._origin = np.repeat(np.arange(len(parts), dtype=np.int32), [length for _, length in parts])
        self._names = {snake(name): name for name in reversed(columns)}
        self._taken: set[str] = set()
        self._typed: dict[str, Values] = {}

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> "Sheet":
        names = [str(name) for name in frame.columns]
        if len(set(names)) < len(names):
            raise InputError(f"the table has two columns of one name: {names}")
        return cls({str(name): column.array for name, column in frame.items()}, len(frame))

    def find(self, pattern: str) -> str | None:
        """The column that matches the first of the `|`-separated alternatives that any does."""
        for alternative in pattern.split("|"):
            if alternative in self._names:
                return self._names[alternative]
        return None

    def take(self, pattern: str) -> Values:
        """A column as it is; all missing if there is none."""
        name = pattern if pattern in self.columns else self.find(pattern)
        if name is None:
            return constant(None, self.rows)
        self._taken.add(name)
        return self.columns[name]

    def find_as_given(self, name: str) -> str | None:
        """The column that a caller means by `name`."""
        return name if name in self.columns else self._names.get(snake(name))

    def resolve(self, name: str, argument: str) -> str:
        """As `find_as_given`, but there must be one."""
        found = self.find_as_given(name)
        if found is None:
            raise self.error(f"has no column {name!r} for {argument}=; it has {join(self.columns, 20)}")
        return found

    def reserve(self, names: Iterable[str]) -> None:
        """Hide columns from `find`, since the caller has said what they are."""
        hidden = set(names)
        self._names = {key: name for key, name in self._names.items() if name not in hidden}

    def left(self) -> list[str]:
        """The columns not yet taken."""
        return [name for name in self.columns if name not in self._taken]

    def typed(self, name: str) -> Values:
        """A column in the type that its cells suggest. This does not take it."""
        if name not in self._typed:
            self._typed[name] = typed(self.columns[name])
        return self._typed[name]

    def require(self, *patterns: str) -> None:
        for pattern in patterns:
            if not self.find(pattern):
                raise self.error(f"has no column {pattern.replace('|', ' or ')!r}")

    def text(self, pattern: str, change: Callable[[str], str | None] = str) -> pd.Categorical:
        return as_text(self.take(pattern), change)

    def number(self, pattern: str, words: bool = False) -> np.ndarray:
        """Floats. A cell that holds a word is an error or, with `words`, missing."""
        if pattern not in self.columns and not self.find(pattern):
            return np.full(self.rows, np.nan)
        column = self.take(pattern)
        if column.dtype.kind in "iuf":
            return floats(column)
        codes, values = distinct(column)
        numbers = list(map(to_number, values))
        if None in numbers and not words:
            self.refuse(pattern, np.array([n is None for n in [*numbers, 0]])[codes], "a number")
        return np.array([*numbers, None], float).take(codes)

    def size(self, pattern: str) -> pd.arrays.IntegerArray:
        """Whole numbers that may be missing."""
        column = self.take(pattern)
        if column.dtype in (np.int32, np.int64):
            column = pd.array(np.asarray(column), "Int64")
        if column.dtype == "Int64":
            sizes = pd.array(column, copy=False).to_numpy(np.int64, na_value=0)
            if sizes.min(initial=0) >= 0 and sizes.max(initial=0) <= MAX_SIZE:
                return column
        codes, values = distinct(column)
        numbers = np.array(
            [-1 if (number := to_number(value)) is None else number for value in values] + [np.nan]
        )
        missing = np.isnan(numbers)
        wrong = ~(missing | ((numbers >= 0) & (numbers <= MAX_SIZE) & (numbers == np.floor(numbers))))
        if wrong.any():
            self.refuse(
                pattern, wrong[codes], f"a size (a whole number up to 2**{MAX_SIZE.bit_length() - 1})"
            )
        sizes = np.where(missing | wrong, 0, numbers).astype(np.int64)
        return pd.arrays.IntegerArray(sizes.take(codes), missing.take(codes))

    def rest(self) -> dict[str, Values]:
        """The columns not yet taken, under names like `time_ms`."""
        return {snake(name): self.typed(name) for name in self.left()}

    def files(self) -> pd.Categorical:
        if not self._files:
            return constant(None, self.rows)
        return labels([file.name for file in self._files], self._origin)

    def refuse(self, pattern: str, wrong: np.ndarray, expected: str) -> None:
        """Raise for the first row that is `wrong`, if any is."""
        if wrong.any():
            row = int(wrong.argmax())
            cell = spell(self.take(pattern)[row]) or ""
            cause = f"column {self.find(pattern) or pattern!r} holds {shorten(cell, 60)!r}, not {expected}"
            if not self._files:
                raise InputError(f"row {row} of the table: {cause}")
            file = self._files[self._origin[row]]
            found = re.search(rf'(?<![^,;\s"]){re.escape(cell[:200])}(?![^,;\s"])', file.text)
            raise file.error(cause, file.line_at(found.start()) if found else None)

    def error(self, cause: str) -> InputError:
        return self._files[0].error(cause) if self._files else InputError(f"the table {cause}")


def typed(column: Values) -> Values:
    """Text as whole numbers, floats or truth values if all of it is, and otherwise as a categorical."""
    if column.dtype.kind in "iufbM":
        return column
    codes, values = distinct(column)
    texts = [spell(value) or "" for value in values]
    numbers = list(map(to_number, texts))
    if any(texts) and all(text.lower() in _TRUTHS or not text for text in texts):
        return pd.array([*(_TRUTHS.get(text.lower()) for text in texts), None], "boolean").take(codes)
    if None in numbers or np.isnan(np.array(numbers, float)).all():
        return as_text(column)
    table = np.array([*numbers, None], float)
    known = table[~np.isnan(table)]
    if np.abs(known).max() >= 2**53 and all(text.isdigit() for text in texts):
        return as_text(column)
    if (known != np.floor(known)).any() or np.abs(known).max() > 2**53:
        return table.take(codes)
    whole = np.nan_to_num(table).astype(np.int32 if np.abs(known).max() < 2**31 else np.int64).take(codes)
    if len(known) == len(numbers) and codes.min(initial=0) >= 0:
        return whole
    return pd.arrays.IntegerArray(whole, np.isnan(table).take(codes))


def sheets(files: Iterable[Input], parse: Callable[[Input], Iterable[pa.Table]]) -> Iterator[Sheet]:
    """The tables of `files`. Neighbours with the same columns are joined, so many small files are cheap."""

    def parts() -> Iterator[tuple[Input, pa.Table]]:
        for file in files:
            found = [(file, table) for table in parse(file) if table.num_rows]
            if not found:
                raise file.error("holds no results")
            yield from found

    for _, group in groupby(parts(), lambda part: part[1].schema):
        alike = list(group)
        table = pa.concat_tables([part for _, part in alike])
        columns = {name: _from_arrow(table[name]) for name in table.column_names}
        yield Sheet(columns, table.num_rows, [(file, part.num_rows) for file, part in alike])


def _from_arrow(column: pa.ChunkedArray) -> Values:
    if pa.types.is_primitive(column.type):
        return column.to_numpy()
    if len(column.chunk(0).dictionary) > _MANY_VALUES:  # Measurements, most likely.
        try:
            chunks = [
                pc.ascii_trim_whitespace(chunk.dictionary).cast(pa.float64()).take(chunk.indices)
                for chunk in column.chunks
            ]
            numbers = pa.chunked_array(chunks).to_numpy()
            if not (np.abs(numbers) >= 2**53).any():  # Or else hashes, which a float would round.
                return numbers
        except pa.ArrowInvalid:
            pass
    whole = column.combine_chunks()
    codes = whole.indices.fill_null(-1) if whole.null_count else whole.indices
    categories = pd.CategoricalDtype(pd.Index(whole.dictionary.to_pylist(), dtype=object))
    return pd.Categorical.from_codes(codes.to_numpy(), dtype=categories, validate=False)
