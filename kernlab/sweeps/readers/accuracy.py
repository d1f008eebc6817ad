"""Columns of errors, such as `max_err`. A file seldom says how much is allowed."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from kernlab.core.errors import InputError
from kernlab.display.text import shorten, show
from kernlab.sweeps.columns import derive_text, floats, is_numeric
from kernlab.sweeps.grid import NONE, Grid
from kernlab.sweeps.readers.reading import Contents, Reading
from kernlab.sweeps.readers.sheet import Sheet
from kernlab.sweeps.readers.timed import is_baseline
from kernlab.sweeps.readers.units import heading
from kernlab.sweeps.readers.words import measures_error

# Another order of summing changes an error by a few times, and float16 for float32 by thousands.
_SUSPECT_RATIO = 1000
_LARGE_ERROR = 0.1  # Below this, a narrower type is the likelier cause, and a note will do.
_PLAIN_ERROR = 1e-3  # What a winner's is set against, where no rival states one.


def judged(frame: pd.DataFrame, tolerance: Mapping[str, float]) -> pd.DataFrame:
    """A sweep's table, with each row `incorrect` whose error is above its column's tolerance."""
    sheet = Sheet.from_frame(frame)
    for name, limit in tolerance.items():
        column = sheet.resolve(name, "tolerance")
        fails = (sheet.number(column) > limit) & (frame["status"] == "ok").to_numpy()
        for target, text in {"status": "incorrect", "reason": f"{column} is above {limit:g}"}.items():
            filled = derive_text(lambda old, new, text=text: text if new else old, frame[target], fails)
            frame = frame.assign(**{target: filled})
    return frame


def doubts(contents: Contents, reading: Reading) -> list[str]:
    """Notes on winners that are far less accurate than their rivals. If one may well be wrong, it raises."""
    frame = contents.frame
    sheet = Sheet.from_frame(frame)
    settled = {sheet.find_as_given(name) for name in (*reading.tolerance, *reading.given.get("other", ()))}
    settled |= set(contents.schema.problem)
    columns = [name for name in frame if measures_error(name) and is_numeric(frame[name])]
    columns = [name for name in columns if name not in settled and not heading(name).unit]
    if not columns or "fingerprint" in frame:  # kernlab's own rows were judged as they were measured.
        return []
    grid = Grid(frame, contents.schema)
    return [note for name in columns for note in _doubts_on(name, grid)]


def _doubts_on(column: str, grid: Grid) -> list[str]:
    rows, cells = grid.rows_of(np.arange(len(grid.row)))
    errors = np.full(len(grid.row), np.nan)
    np.fmax.at(errors, cells, floats(grid.frame[column])[rows])
    winners = grid.winner[grid.contested & (grid.winner != NONE)]
    of_rivals = np.where(errors > 0, errors, np.nan)  # The reference's own is 0, and sets no scale.
    of_rivals[winners] = np.nan
    least = np.full(len(grid.problems), np.nan)
    np.fmin.at(least, grid.problem, of_rivals)
    own, rivals = errors[winners], least[grid.problem[winners]]
    # A relative error is large wherever the right value is near zero.
    unrivalled = np.nan if "rel" in column.lower() else _PLAIN_ERROR
    suspects = np.flatnonzero(own >= _SUSPECT_RATIO * np.where(np.isnan(rivals), unrivalled, rivals))
    notes = []
    if len(suspects):
        worst = suspects[own[suspects].argmax()]
        name = shorten(grid.names[grid.algorithm[winners[worst]]], 60)
        beside = "" if np.isnan(rivals[worst]) else f", where a rival has {show(rivals[worst])}"
        said = f"{name} wins with a {column} of {show(own[worst])}{beside}"
        advice = f"pass tolerance={{{column!r}: ...}} with the most that a right result may have"
        if own[worst] >= _LARGE_ERROR:
            file = grid.frame["file"].iloc[grid.row[winners[worst]]]
            raise InputError(f"{said}; {advice}", None if pd.isna(file) else file)
        notes.append(f"{said}. If that is too much, {advice}.")
    unchecked = grid.names[np.unique(grid.algorithm[winners[np.isnan(own) & ~np.isnan(rivals)]])]
    if name := next((name for name in unchecked if not is_baseline(name)), ""):
        notes.append(
            f"{shorten(name, 60)} wins with no {column}, or with NaN, so it is not known to be right."
        )
    return notes
