"""The report that a sweep shows in a cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from kernlab.display.blocks import Block, Column, Details, Facts, Note, Notes, Report
from kernlab.display.text import count, join, percent, short_paths, shorten, show, times
from kernlab.sweeps import analyses
from kernlab.sweeps.columns import optional, spell, varies_within
from kernlab.sweeps.grid import DEFAULT, Grid, geomean
from kernlab.sweeps.readers.words import ROLES, is_condition, is_counter
from kernlab.sweeps.schema import MEASURES, NEW_VALUES, STATUSES
from kernlab.sweeps.tables import (
    ROWS,
    losses,
    measure_columns,
    problem_table,
    standings_table,
    unsolved,
    wrong_results,
)

_MOST_NOTES, _MOST_FAULTS = 8, 4


@dataclass(frozen=True)
class Particulars:
    """What a report says beyond the measurements."""

    notes: Sequence[str] = ()
    roles: Mapping[str, str] = field(default_factory=dict)
    facts: Mapping[str, Sequence[str]] | None = None  # In place of the columns that all problems share.
    remarks: Sequence[Note | str] = ()


def summary(grid: Grid, particulars: Particulars, full: bool) -> Report:
    frame, best = grid.frame, analyses.best(grid)
    solved, notes = best[best["algorithm"].notna()], particulars.notes
    remarks = [*_too_good(grid, solved), *_remarks(grid), *_repeats(grid, particulars.roles)]
    remarks += [*particulars.remarks, *notes[:_MOST_NOTES]]
    closing = [Notes(remarks, len(notes) - _MOST_NOTES, ".notes"), _roles(particulars.roles)]
    faults = _own_faults(grid)
    blocks: list[Block | None] = [
        Notes(faults[:_MOST_FAULTS], len(faults) - _MOST_FAULTS, ".frame"),
        _facts(grid, particulars.facts),
    ]
    if solved.empty:
        headline = f"No valid time in {count(len(frame), 'measurement')}"
        return Report("NO RESULT", "bad" if len(frame) else "muted", headline, [*blocks, *closing])

    table = analyses.standings(grid)
    columns: list[Column | str] = [
        "algorithm",
        *measure_columns(best, grid.schema),
        Column("margin", "ahead by", percent),
        Column("within_noise", tone=lambda row: "muted" if row["within_noise"] is True else None),
        Column("flag", "", tone=lambda _: "warn"),
    ]
    winners = best.assign(flag=best["too_good"].map({True: "too good", False: None}))
    blocks += [problem_table(winners, grid.schema, columns, full, ".best()"), *closing]
    if len(table) > 1:
        ranks = standings_table(table, len(solved), ROWS[full])
        blocks.append(Details("Algorithms", [ranks], open=full or len(best) == 1))
    label, headline = count(len(best), "problem"), grid.schema.qualified(_headline(grid, solved, table))
    if faults:
        names = join((shorten(name, 40) for name in dict.fromkeys(fault.place for fault in faults)), 3)
        return Report(label, "bad", f"{names} did not pass. {headline}", blocks)
    return Report(label, "warn" if solved["too_good"].any() else "info", headline, blocks)


def _headline(grid: Grid, solved: pd.DataFrame, table: pd.DataFrame) -> str:
    leader, winners = table.iloc[0], solved["algorithm"].nunique()
    if not grid.contested.any():
        rates = [name for name in grid.rates if name != "rate" and solved[name].notna().any()]
        top = f", at up to {show(solved[rates[0]].max())} {MEASURES[rates[0]]}" if rates else ""
        return f"One result for each problem{top}"
    if winners == 1:
        name = shorten(solved["algorithm"].iloc[0], 90)
        if len(solved) > 1:
            return f"{name} wins everywhere"
        return f"{name} is the fastest of {count(int(solved['candidates'].iloc[0]), 'algorithm')}"
    shared = f"{winners:,} algorithms share the wins"
    if leader["problems"] < len(solved):
        return f"{shared}, and none runs every problem"
    return f"{shared}; alone, {shorten(leader['algorithm'], 60)} {losses(leader['geomean'], leader['worst'])}"


def _facts(grid: Grid, of_problems: Mapping[str, Sequence[str]] | None) -> Facts:
    frame, statuses = grid.frame, grid.frame["status"].value_counts()
    if of_problems is None:
        varied = grid.schema.varied(grid.problems)
        fixed = [name for name in grid.schema.problem if varied and name not in (*varied, "device")]
        of_problems = {name: [spell(grid.problems[name].iloc[0]) or ""] for name in fixed}
    files = list(short_paths(frame["file"].cat.categories).values())
    listed = {
        "file": files if len(files) < 3 else [count(len(files), "file")],
        "tool": frame["tool"].cat.categories,
        "device": frame["device"].cat.categories,
        **of_problems,
        "estimates" if grid.schema.estimated else "measurements": [
            f"{statuses[status]:,} {status}" for status in STATUSES if statuses.get(status)
        ],
    }
    facts = {name: join(values, 4) or None for name, values in listed.items()}
    facts["algorithms"] = f"{len(grid.names):,}"
    if grid.default and (slowdown := geomean(analyses.regret(grid, DEFAULT)["slowdown"].to_numpy())) > 0:
        facts["default"] = f"{times(slowdown)} the best time"
    return Facts(facts)


def _roles(roles: Mapping[str, str]) -> Block | None:
    """How the columns of a user's table were understood."""
    columns = {role: [name for name in roles if roles[name] == role] for role in ROLES}
    listed = {role: ", ".join(names) for role, names in columns.items() if names}
    return Details("How the columns were read", [Facts(listed)], open=True) if listed else None


def _own_faults(grid: Grid) -> list[Note]:
    """For each of the user's own kernels that was wrong or raised: where, and why."""
    frame = grid.frame
    if "fingerprint" not in frame:
        return []
    at_fault = frame["fingerprint"].notna() & frame["status"].isin(["incorrect", "failed"])
    rows = frame.assign(position=grid.row_problem)[at_fault].sort_values("position", kind="stable")
    labels = grid.schema.labels(grid.problems) if len(rows) else []
    faults = []
    for (name, status), group in rows.groupby(["algorithm", "status"], observed=True):
        places = join((labels[position] for position in group["position"].unique()), 2)
        faults.append(Note(f"on {places}", "bad", status, name, group["reason"].iloc[0]))
    return faults


def _too_good(grid: Grid, solved: pd.DataFrame) -> list[Note | str]:
    flagged = solved[solved["too_good"]]
    if flagged.empty:
        return []
    others = f" {count(len(flagged) - 1, 'more winner')} likewise." if len(flagged) > 1 else ""
    message = f"{flagged['warning'].iloc[0]}.{others}"
    advice = 'sweep.query("not too_good") leaves such results out.'
    return [Note(message, "warn", "too good", grid.schema.labels(flagged, 1)[0], advice)]


def _remarks(grid: Grid) -> list[Note | str]:
    frame, everywhere = grid.frame, np.arange(len(grid.problems))
    wrong = frame["algorithm"][(frame["status"] == "incorrect") & optional(frame, "fingerprint").isna()]
    remarks: list[Note | str] = [
        *wrong_results(grid, wrong.unique(), everywhere),
        *unsolved(grid, everywhere),
    ]
    if "fingerprint" in frame:
        versions = frame.groupby("algorithm", observed=True)["fingerprint"].nunique()
        if edited := list(versions.index[versions > 1]):
            remarks.append(Note(f"The code of {join(edited, 3)} changed between its measurements.", "warn"))
        if retimed := len(np.unique(grid.row_problem[optional(frame, "stage") == NEW_VALUES])):
            remarks.append(
                f"On {count(retimed, 'problem')} a kernel was faster on values that it had seen, "
                "so yours were timed in single calls on new values."
            )
        if "inputs_varied" in frame:
            remarks.append(
                "inputs gave the same values at each call, and they could not be varied, so a kernel that "
                "remembers its result would pass. Draw new values at each call."
            )
    return remarks


def _repeats(grid: Grid, roles: Mapping[str, str]) -> list[Note | str]:
    repeated = np.flatnonzero(grid.repeats > 1)
    if not len(repeated):
        return []
    frame, (rows, cells) = grid.frame, grid.rows_of(repeated)
    groups = cells, np.unique(cells, return_index=True)[1]

    def differs(name: str) -> bool:
        return varies_within(frame[name].array.take(rows), groups)

    def may_matter(name: str) -> bool:
        unused_text = roles.get(name) == "other" and frame[name].dtype == "category" and not is_counter(name)
        return unused_text or is_condition(name)

    doubts = []
    if mixed := [name for name in frame if may_matter(name) and differs(name)]:
        doubts.append(f"They differ in {join(mixed)}; .query() separates them.")
    if frame["device"].isna().any() and differs("file"):
        doubts.append("Their files name no device; if the GPUs differ, read each with device=.")
    said = f"{len(rows):,} rows repeat a problem and algorithm, and are combined by median."
    return [Note(" ".join([said, *doubts]), "warn" if doubts else "muted")]
