"""Tables for reports and for export."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from kernlab.core.inputs import Input
from kernlab.core.storage import write_output
from kernlab.display.blocks import Column, Note, Table
from kernlab.display.text import count, join, short_paths, shorten, times
from kernlab.sweeps.columns import as_text, spell
from kernlab.sweeps.grid import NONE, Grid
from kernlab.sweeps.names import short_names
from kernlab.sweeps.schema import MEASURES, Schema

NAME_WIDTH = 128
ROWS = {False: 10, True: 200}  # In a cell, and on a page.
TIME = Column("time_ms", "ms")


def measure_columns(frame: pd.DataFrame, schema: Schema) -> list[Column]:
    """The time and the rates that a table has."""
    return [Column(name, schema.unit(name)) for name in MEASURES if name in frame]


def losses(mean: float, worst: float) -> str:
    """Slowdowns in words."""
    if worst == 1:
        return "matches the best"
    if mean >= worst * (1 - 1e-9):
        return f"takes {times(worst)} the best time"
    return f"takes {times(mean)} the best time (geometric mean) and {times(worst)} at worst"


def name_column(name: str, label: str | None, names: Sequence[str]) -> Column:
    """Names in full if they fit, or else on hover, unless that would make two look alike."""
    known = list({each: None for each in names if isinstance(each, str)})
    if len({shorten(each, NAME_WIDTH) for each in known}) == len(known):
        return Column(name, label, width=NAME_WIDTH)
    short = dict(zip(known, short_names(known, NAME_WIDTH), strict=True))
    return Column(name, label, short.__getitem__, width=NAME_WIDTH)


def problem_table(
    frame: pd.DataFrame, schema: Schema, columns: Sequence[Column | str], full: bool, where: str = ".frame"
) -> Table:
    """The first rows of a table of problems. A bare name is a column of algorithms."""
    limit = ROWS[full]
    head, leading = frame.head(limit), []
    for position, (heading, values) in enumerate(schema.table_columns(frame, limit).items()):
        head = head.assign(**{f"problem {position}": values})
        leading.append(Column(f"problem {position}", heading, lambda value: spell(value) or "", width=64))
    shown = [name_column(c, None, head[c]) if isinstance(c, str) else c for c in columns]
    return Table(head, [*leading, *shown], limit, where, len(frame))


def standings_table(standings: pd.DataFrame, problems: int, limit: int) -> Table:
    columns = [
        name_column("algorithm", None, standings["algorithm"][:limit]),
        Column("wins"),
        Column("problems", "runs", lambda solved: f"{solved:,} of {problems:,}"),
        Column("geomean", "time over best, geomean", times),
        Column("worst", None, times),
    ]
    return Table(standings, columns, limit, ".algorithms()")


def wrong_results(grid: Grid, names: Iterable[str], problems: np.ndarray) -> list[Note]:
    """A warning if any of `names` is wrong on one of `problems`, which its wins elsewhere would hide."""
    is_asked = np.isin(np.arange(len(grid.problems)), problems)
    counts = {name: int(is_asked[grid.wrong[name]].sum()) for name in names if name in grid.wrong}
    wrong = [f"{shorten(name, 60)} on {count(n, 'problem')}" for name, n in counts.items() if n]
    return [Note(f"Wrong results, which cannot win: {join(wrong, 3)}.", "bad")] if wrong else []


def unsolved(grid: Grid, problems: np.ndarray) -> list[Note]:
    """A warning if some of `problems` have a winner and others have none."""
    without = int((grid.winner[problems] == NONE).sum())
    is_mixed = 0 < without < len(problems)
    return [Note(f"No valid time for {count(without, 'problem')}.", "warn")] if is_mixed else []


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str], marks: Sequence[str]) -> Path:
    """A name that a spreadsheet would take for a formula gets a leading apostrophe.

    `marks` are columns that every table of this kind has, by which an earlier one is known.
    """

    def is_own(file: Input) -> bool:
        header = file.start.partition(b"\n")[0].decode(errors="replace").strip().split(",")
        return {"algorithm", "time_ms", "too_good", *marks} <= set(header)

    def guarded(text: str) -> str:
        return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text

    columns = {}
    for name, column in frame.items():
        if name == "samples_ms":
            column = column.map(lambda samples: " ".join(map(repr, np.ravel(samples).tolist())), "ignore")
        elif name == "file":  # Where it lay is of no use to whoever gets the table.
            column = as_text(column, short_paths(column.cat.categories).__getitem__)
        elif name == "worker" and "plan" in frame:  # It holds the host's name.
            continue
        columns[guarded(name)] = as_text(column, guarded) if column.dtype.kind == "O" else column.array
    data = pd.DataFrame(columns).to_csv(index=False, lineterminator="\n").encode()
    return write_output(path, data, "a table of this kind that kernlab wrote", is_own)
