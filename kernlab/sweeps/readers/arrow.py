"""A table in which every line is a plain row, parsed by Arrow."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kernlab.core.inputs import HEAD_BYTES, Input
from kernlab.sweeps.readers.lines import LOCAL_NUMBER, NUMBER, TILE_HEADING

SIZES = ("m", "n", "k")
_BLOCK_BYTES = 4 << 20  # Each block makes dictionaries of its own, so Arrow's 1 MiB is slower.
_TEXT = pa.dictionary(pa.int32(), pa.string())
# Whole numbers too long for 32 bits stay text, since they may be hashes that a float would round.
_WHOLE = r"^-?(?:0|[1-9]\d{0,8})$"
_DECIMAL = r"^-?\d{1,9}(?:[MARK]\d+)?(?:[eE][-+]?\d+)?$"
# A cell such as `0,125` or `2,5`, in which the mark cannot be a thousands separator.
_SURELY_DECIMAL = r"[;\t](?:0[MARK]\d+|\d+[MARK](?:\d\d?|\d{4,}))(?:[;\t]|$)"


def whole_table(
    file: Input, top: str, names: list[str], sep: str, leave_out: Sequence[str]
) -> pa.Table | None:
    """The rows after the header `top`, or None if some line is no plain row."""
    start, header = file.start, top.encode()
    is_large = len(start) == HEAD_BYTES
    mark = _decimal_mark(file.head, sep) if is_large else None
    if mark is None and sep == ";":
        return None
    wanted = [name for name in names if name.lower() not in leave_out]
    parser = _Parser(names, wanted, sep, mark or ".")
    # What starts as numbers is tried as numbers first. An `OOM` further down makes it text.
    attempts = [parser.number_types(file.head.partition(top)[2]), {}] if is_large else [{}]

    if is_large and file.content is None and start.isascii() and header in start:  # Straight from the disk.
        for types in attempts:
            with file.open() as stream:
                stream.seek(start.index(header) + len(header))
                if (table := parser.regular_table(stream, b'"' in start, types)) is not None:
                    return table
    # Files that were joined repeat the header, and a spreadsheet leaves rows of empty cells.
    body = file.text.encode().partition(header)[2].replace(b"\n" + header + b"\n", b"\n")
    body = body.replace(b"\n" + sep.encode() * (len(names) - 1) + b"\n", b"\n")
    found = (parser.regular_table(pa.BufferReader(body), b'"' in body, types) for types in attempts)
    return next((table for table in found if table is not None), None)


def _decimal_mark(text: str, sep: str) -> str | None:
    """None if the text shows neither mark, or both."""
    if sep == ",":
        return "."
    marks = [mark for mark in ".," if re.search(_SURELY_DECIMAL.replace("MARK", mark), text, re.M)]
    return marks[0] if len(marks) == 1 else None


@dataclass(frozen=True)
class _Parser:
    names: list[str]
    wanted: list[str]
    sep: str
    decimal_mark: str

    def _table(
        self, stream: IO[bytes] | pa.NativeFile, quoted: bool, types: dict[str, pa.DataType]
    ) -> pa.Table | None:
        layout = pyarrow.csv.ParseOptions(
            delimiter=self.sep, quote_char=quoted and '"', newlines_in_values=quoted
        )
        cells = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(self.names, _TEXT) | types,
            include_columns=self.wanted,
            null_values=[""],
            strings_can_be_null=True,
            decimal_point=self.decimal_mark,
        )
        try:
            blocks = pyarrow.csv.ReadOptions(column_names=self.names, block_size=_BLOCK_BYTES)
            return pyarrow.csv.read_csv(stream, blocks, layout, cells)
        except pa.ArrowInvalid:
            return None

    def number_types(self, first_rows: str) -> dict[str, pa.DataType]:
        """The columns that hold only numbers in these rows, of which the last may be cut off."""
        whole_rows = first_rows.rpartition("\n")[0].encode()
        table = self._table(pa.BufferReader(whole_rows), b'"' in whole_rows, {})
        if table is None:
            return {}
        kinds = {_DECIMAL.replace("MARK", self.decimal_mark): pa.float64(), _WHOLE: pa.int32()}
        return {
            name: kind
            for name in self.wanted
            if self.decimal_mark == "." or not TILE_HEADING.fullmatch(name)
            for pattern, kind in kinds.items()  # The later wins.
            if pc.all(pc.match_substring_regex(table[name].cast(pa.string()), pattern)).as_py()
        }

    def regular_table(
        self, stream: IO[bytes] | pa.NativeFile, quoted: bool, types: dict[str, pa.DataType]
    ) -> pa.Table | None:
        """None unless every line was a row. Another header, a comment or a rule shows among numbers."""
        table = self._table(stream, quoted, types)
        if table is None:
            return None
        sizes = [table[name] for name in table.column_names if name.lower() in SIZES]
        numeric = (column for column in table.columns if len(column) and NUMBER.fullmatch(str(column[0])))
        probe = next(iter(sizes), None) or next(numeric, None)
        if probe is None or probe.null_count or _holds([probe], r"^\s*(?:[^\d\s]|$)"):
            return None
        odd = ["^#", '^ *"', r"\x1b"]
        if quoted or self.sep != ",":
            odd.append(LOCAL_NUMBER)
        if self.decimal_mark == ",":
            odd.append(r"^ *-?\d+(?:\.\d+)+ *$")  # Thousands.
        return None if _holds(table.columns, "|".join(odd)) else table


def _holds(columns: Sequence[pa.ChunkedArray], pattern: str) -> bool:
    texts = [chunk.dictionary for column in columns if column.type == _TEXT for chunk in column.chunks]
    distinct = pa.chunked_array(texts, pa.string()).unique()
    return bool(pc.any(pc.match_substring_regex(distinct, pattern)).as_py())
