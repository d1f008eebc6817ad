"""The lines of a log as cells, as a tool wrote them or as a spreadsheet saved them again."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from typing import TypeAlias

from kernlab.core.errors import InputError
from kernlab.core.inputs import Input

_Cell: TypeAlias = tuple[int, str]  # A column's position, and a text in that column.

_GROUP = "[ '’\u00a0\u202f]"
_POINT_STYLE = re.compile(rf"-?(?:[1-9]\d{{0,2}}(?:(?:,|{_GROUP})\d{{3}})+|\d+)(?:\.\d+)?(?:[eE][-+]?\d+)?")
_COMMA_STYLE = re.compile(rf"-?(?:[1-9]\d{{0,2}}(?:(?:\.|{_GROUP})\d{{3}})+|\d+)(?:,\d+)?(?:[eE][-+]?\d+)?")
NUMBER = re.compile(r"[-+]?\.?\d[\d.,'’ \u00a0\u202f]*(?:[eE][-+]?\d+)?")  # In any style.
LOCAL_NUMBER = rf"^ *-?[\d.]+(?:(?:,|{_GROUP})[\d.]+)+(?:[eE][-+]?\d+)? *$"
TILE_HEADING = re.compile(r"(?i)(?:\w+[_ ])?(?:tile|block|grid|cluster|shape)s?(?:[_ ](?:shape|dims?))?")
_SIDES = re.compile(r"[1-9]\d{0,3}(?:,[1-9]\d{0,3})+")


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
            cell: number
            for number, line in enumerate(lines, 1)
            for cell in enumerate(split(line, sep, file, number))
        }
        plain = _plain_numbers(cells, sep, file)
    for number, line in enumerate(lines, 1):
        found = split(line, sep, file, number)
        if any(found):
            yield number, line, [plain.get(cell, cell[1]) for cell in enumerate(found)] if plain else found


def _tile_columns(cells: dict[_Cell, int]) -> set[int]:
    """Where `128,64` is a tile and no number. The heading alone does not tell: `tile` may be a kernel."""
    headed = {at for at, text in cells if TILE_HEADING.fullmatch(text)}
    numbers = ((at, text) for at, text in cells if at in headed and NUMBER.fullmatch(text))
    return headed - {at for at, text in numbers if not text.isdecimal() and not _is_tile(text)}


def _is_tile(text: str) -> bool:
    sides = map(int, text.split(","))
    return bool(_SIDES.fullmatch(text)) and all(side in (1, 2, 4) or side % 8 == 0 for side in sides)


def _plain_numbers(cells: dict[_Cell, int], sep: str, file: Input) -> dict[_Cell, str]:
    """How to spell each number. The cells that can be read only one way settle the others."""
    tiles = _tile_columns(cells)
    marked = [(at, text) for at, text in cells if at not in tiles and not text.lstrip("-").isdigit()]
    point = {(at, text) for at, text in marked if _POINT_STYLE.fullmatch(text)}
    comma = {(at, text) for at, text in marked if _COMMA_STYLE.fullmatch(text)}
    usual, other, thousands = (comma, point, ".") if len(comma) > len(point) else (point, comma, ",")
    # A column may differ from its file: pandas keeps the points in one that also holds `OOM`.
    agreeing, differing = Counter(at for at, _ in usual - other), Counter(at for at, _ in other - usual)
    respelt = {(at, text) for at, text in usual if differing[at] <= agreeing[at]}

    unclear = [cell for cell in marked if cell in respelt and cell in other and re.search("[.,]", cell[1])]
    if len(point) != len(comma) or (sep != ";" and any("." in text for _, text in unclear)):
        # The file has a style, but where that is in doubt a column must speak for itself.
        in_doubt = bool(differing) or (sep, thousands) == (",", ".")  # There, "64,64" may be a tile.
        unclear = [
            (at, text)
            for at, text in unclear
            if thousands in text and in_doubt and (differing[at] or not agreeing[at])
        ]
    if unclear:
        cause = "may have a decimal mark or a thousands separator, and the file's other numbers do not tell"
        fix = "save it with commas between the cells and plain numbers"
        raise file.error(f"{unclear[0][1]!r} {cause}; {fix}", cells[unclear[0]])
    return {cell: re.sub(rf"[{thousands}]|{_GROUP}", "", cell[1]).replace(",", ".") for cell in respelt}


def trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells with which a spreadsheet pads a short row."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def width_error(file: Input, number: int, found: int, expected: int) -> InputError:
    cause = "is cut off inside a row" if found < expected else "has a row that is too long"
    return file.error(f"{cause} ({found} cells where the header has {expected})", number)
