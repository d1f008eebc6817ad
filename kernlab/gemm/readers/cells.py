"""Delimited text to cells, as a tool wrote it or as a spreadsheet saved it again."""

import csv
import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kernlab.inputs import Input

MAX_COLUMNS = 1000
TEXT = pa.dictionary(pa.int32(), pa.string())

_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # Not a spreadsheet's error, such as #DIV/0!.
_GROUP = "[ '’\u00a0\u202f]"
_POINT_STYLE = re.compile(rf"-?(?:[1-9]\d{{0,2}}(?:(?:,|{_GROUP})\d{{3}})+|\d+)(?:\.\d+)?(?:[eE][-+]?\d+)?")
_COMMA_STYLE = re.compile(rf"-?(?:[1-9]\d{{0,2}}(?:(?:\.|{_GROUP})\d{{3}})+|\d+)(?:,\d+)?(?:[eE][-+]?\d+)?")
_LOCAL_NUMBER = rf"^ *-?[\d.]+(?:(?:,|{_GROUP})[\d.]+)+(?:[eE][-+]?\d+)? *$"


def separator(line: str) -> str:
    """What divides the cells of a header."""
    return max(",;\t", key=line.count)


def line_around(text: str, position: int) -> tuple[int, int]:
    end = text.find("\n", position)
    return text.rfind("\n", 0, position) + 1, len(text) if end < 0 else end


def split(line: str, sep: str, file: Input, number: int) -> list[str]:
    if '"' not in line:
        return [cell.strip() for cell in line.split(sep)]
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=sep, skipinitialspace=True))]
    except csv.Error as error:
        raise file.error(f"cannot be split into cells ({error})", number) from error


def rows(file: Input, sep: str) -> Iterator[tuple[int, str, list[str]]]:
    """The number, text and cells of each line that is not blank. Numbers come with a decimal point."""
    lines = file.text.split("\n")
    plain = {}
    if sep != "," or '"' in file.text:
        cells = {
            cell: number for number, line in enumerate(lines, 1) for cell in split(line, sep, file, number)
        }
        plain = _plain_numbers(cells, sep, file)
    for number, line in enumerate(lines, 1):
        found = split(line, sep, file, number)
        if any(found):
            yield number, line, [plain.get(cell, cell) for cell in found] if plain else found


def _plain_numbers(cells: dict[str, int], sep: str, file: Input) -> dict[str, str]:
    """How to spell each number. The cells that can be read only one way settle the others."""
    marked = [cell for cell in cells if not cell.lstrip("-").isdigit()]
    point, comma = set(filter(_POINT_STYLE.fullmatch, marked)), set(filter(_COMMA_STYLE.fullmatch, marked))
    unclear = [cell for cell in marked if cell in point and cell in comma and re.search("[.,]", cell)]
    has_points = any("." in cell for cell in unclear)
    if len(point) == len(comma) and unclear and (sep == ";" or not has_points):
        cause = "may have a decimal mark or a thousands separator, and no other number in the file tells"
        fix = "save it with commas between the cells and plain numbers"
        raise file.error(f"{unclear[0]!r} {cause}; {fix}", cells[unclear[0]])
    if len(comma) > len(point):
        return {cell: re.sub(rf"\.|{_GROUP}", "", cell).replace(",", ".") for cell in comma}
    return {cell: re.sub(rf",|{_GROUP}", "", cell) for cell in point}


def trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells with which a spreadsheet pads a short row."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def width_error(file: Input, number: int, found: int, expected: int) -> Exception:
    cause = "is cut off inside a row" if found < expected else "has a row that is too long"
    return file.error(f"{cause} ({found} cells where the header has {expected})", number)


def check_width(columns: int, file: Input) -> None:
    if columns > MAX_COLUMNS:
        raise file.error(f"has {columns:,} columns, and the limit is {MAX_COLUMNS:,}")


def unique_names(names: Sequence[str], file: Input) -> list[str]:
    """Column names with repeats numbered, and blanks as `unnamed`."""
    check_width(len(names), file)
    unique: dict[str, None] = {}
    for at, name in enumerate(names):
        unique[f"{name or 'unnamed'}.{at}" if name in unique or not name else name] = None
    return list(unique)


def from_rows(names: Sequence[str], body: Sequence[Sequence[str | None]], file: Input) -> pa.Table:
    columns = zip(*body, strict=True) if body else [()] * len(names)
    arrays = [pa.array(column, pa.string()).dictionary_encode() for column in columns]
    return pa.table(arrays, unique_names(names, file))


def tables(file: Input, header: str, row: str, leave_out: Sequence[str] = ()) -> Iterator[pa.Table]:
    """The table under each line that matches `header`. Its cells are text.

    A line with too few or too many cells is damage if it matches `row`, and otherwise not of the table.
    """
    heading = re.compile(header, re.MULTILINE | re.IGNORECASE)
    found = heading.search(file.text)
    assert found is not None  # The file was recognised by this pattern.
    start, end = line_around(file.text, found.start())
    sep = separator(file.text[start:end])
    names = unique_names(split(file.text[start:end], sep, file, file.line_at(start)), file)
    if sep != ";" and (table := _parse_at_once(file, end, names, sep, leave_out)) is not None:
        yield table
        return
    sized = any(name.lower() in ("m", "n", "k") for name in names)
    names, body = [], list[list[str]]()
    first, is_row = file.line_at(start), re.compile(row).search
    for number, line, cells in rows(file, sep):
        numeric = any(cell[:1].isdigit() for cell in cells)
        if number == first or (names and not numeric and heading.search(f"{line}\n0")):
            if cells != names and body:
                yield from_rows(names, body, file)
                body = []
            names = cells
        elif names and not _COMMENT.match(line) and (numeric or not sized):  # Else a rule, or units.
            if len(trimmed(names)) <= len(cells) and len(trimmed(cells)) <= len(names):
                body.append((cells + [""] * (len(names) - len(cells)))[: len(names)])
            elif is_row(line):
                raise width_error(file, number, len(cells), len(names))
    if body:
        yield from_rows(names, body, file)


def _parse_at_once(
    file: Input, start: int, names: list[str], sep: str, leave_out: Sequence[str]
) -> pa.Table | None:
    """The rows after `start` by Arrow's parser, or None if they need a look at each line."""
    text = file.text
    quoted = '"' in text
    data = file.data if text.isascii() and len(text) == len(file.data) else text.encode()  # Spares a copy.
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data).slice(len(text[:start].encode())),
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 22),
            pyarrow.csv.ParseOptions(delimiter=sep, newlines_in_values=quoted, quote_char=quoted and '"'),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, TEXT),
                include_columns=[name for name in names if name.lower() not in leave_out],
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    # Another header, a comment or an empty row shows in a column of sizes.
    sizes = [table[name] for name in table.column_names if name.lower() in ("m", "n", "k")]
    if not (table.num_rows and sizes) or sizes[0].null_count or _holds(sizes[0], r"^\s*(?:[^\d\s]|$)"):
        return None
    if (quoted or sep != ",") and any(_holds(column, _LOCAL_NUMBER) for column in table.columns):
        return None
    return table


def _holds(column: pa.ChunkedArray, pattern: str) -> bool:
    values = pa.chunked_array([chunk.dictionary for chunk in column.chunks], pa.string())
    return bool(pc.any(pc.match_substring_regex(values, pattern)).as_py())
