"""The reports of `regret`, `cover` and `diff`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kernlab.display.blocks import Block, Column, Note, Notes, Report, Table
from kernlab.display.text import count, join, percent, shorten, times
from kernlab.display.theme import Tone
from kernlab.sweeps.analyses import Dispatch
from kernlab.sweeps.columns import floats
from kernlab.sweeps.diff import VERDICTS, Changes
from kernlab.sweeps.grid import DEFAULT, geomean, largest
from kernlab.sweeps.schema import Schema
from kernlab.sweeps.tables import ROWS, TIME, losses, measure_columns, name_column, problem_table

_CLOSE = 1.02  # A slowdown that few would act on.
_TONES: dict[str, Tone] = {
    "broken": "bad",
    "slower": "bad",
    "faster": "good",
    "fixed": "good",
    "new": "info",
    "missing": "warn",
    "within noise": "muted",
    "no result": "muted",
}


def _loss_tone(row: Mapping[str, Any]) -> Tone | None:
    return "warn" if row["slowdown"] >= _CLOSE and row.get("within_noise") is not True else None


_SLOWDOWN = Column("slowdown", None, times, _loss_tone)
_BASELINE_TIME = Column("baseline_ms", "baseline ms")
_VERDICT = Column("verdict", tone=lambda row: _TONES[row["verdict"]])


def _too_good(frame: pd.DataFrame, what: str) -> list[Note | str]:
    flagged = int(frame["too_good"].sum())
    if not flagged:
        return []
    advice = 'Start from sweep.query("not too_good") to leave such results out.'
    return [Note(f"On {count(flagged, 'problem')}, {what} is too good.", "warn", detail=advice)]


def _slowest_first(frame: pd.DataFrame) -> tuple[pd.DataFrame, float, float]:
    """The rows whose slowdown is known, then its geometric mean and its largest value."""
    known = frame[frame["slowdown"].notna()].sort_values("slowdown", ascending=False, kind="stable")
    return known, geomean(floats(known["slowdown"])), largest(floats(known["slowdown"]))


def regret(frame: pd.DataFrame, schema: Schema, baseline: str, full: bool) -> Report:
    subject = "the library's default" if baseline == DEFAULT else shorten(baseline, 80)
    unknown = frame["reason"].value_counts()
    notes: list[Note | str] = [f"{count(n, 'problem')} cannot tell: {why}." for why, n in unknown.items()]
    known, mean, worst = _slowest_first(frame)
    if known.empty:
        return Report("UNKNOWN", "muted", f"This sweep cannot tell what {subject} loses", [Notes(notes)])
    columns: list[Column | str] = [
        _SLOWDOWN,
        Column("within_noise"),
        _BASELINE_TIME,
        Column("time_ms", "best ms"),
    ]
    blocks: list[Block | None] = [
        problem_table(known, schema, [*columns, "algorithm"], full),
        Notes(_too_good(known, "the best result") + notes),
    ]
    headline = schema.qualified(f"On {count(len(known), 'problem')}, {subject} {losses(mean, worst)}")
    return Report(times(mean), "good" if worst < _CLOSE else "warn", headline, blocks)


def cover(dispatch: Dispatch, schema: Schema, uncovered: int, wrong: list[Note], full: bool) -> Report:
    served, mean, worst = _slowest_first(dispatch.table)
    if served.empty:
        return Report("NO RESULT", "muted", "No algorithm has a valid result")
    shares = (
        served.groupby("algorithm")["slowdown"].agg(["size", "max"]).reindex(dispatch.algorithms).dropna()
    )
    shares = shares.astype({"size": int}).rename_axis("algorithm").reset_index()
    columns: list[Column | str] = [
        name_column("algorithm", "ship", dispatch.algorithms[: ROWS[full]]),
        Column("size", "problems"),
        Column("max", "worst", times),
    ]
    notes = [*wrong, *_too_good(served, "the chosen result")]
    if unsolved := len(dispatch.table) - len(served) - uncovered:
        notes.append(f"No algorithm has a valid result for {count(unsolved, 'problem')}.")
    if dispatch.optimal:
        notes.append("No other choice is better.")
    else:
        notes.append("The best choice found; a better one may exist.")
    measure = next(column for column in measure_columns(served, schema) if served[column.name].notna().any())
    blocks: list[Block | None] = [
        Table(shares, columns, ROWS[full], ".algorithms"),
        problem_table(served, schema, [_SLOWDOWN, measure, "algorithm"], full),
        Notes(notes),
    ]
    shipping = f"Shipping {count(len(shares), 'algorithm')}"
    if uncovered:
        headline = f"{shipping} runs only {len(served):,} of {len(served) + uncovered:,} problems"
        return Report("INCOMPLETE", "bad", headline, blocks)
    headline = schema.qualified(f"{shipping} {losses(mean, worst)}")
    tone: Tone = "warn" if wrong else "good" if worst < _CLOSE else "info"
    return Report(times(mean), tone, headline, blocks)


def diff(
    frame: pd.DataFrame, changes: Changes, algorithms: pd.DataFrame, threshold: float, full: bool
) -> Report:
    counts = frame["verdict"].value_counts()
    tally = join(
        (f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS if verdict in counts), len(VERDICTS)
    )
    notes = _too_good(frame, "a result")
    if unsampled := int((frame["speedup"].notna() & ~frame["sampled"]).sum()):
        notes.append(
            f"{count(unsampled, 'pair')} without samples: noise is taken to be {percent(threshold)}."
        )
    changed = algorithms[~algorithms["verdict"].isin(["within noise", "no result"])]
    blocks: list[Block | None] = [
        _algorithms_table(changed, full),
        _problems_table(frame, changes.schema, full),
        Notes(notes),
    ]
    mean = geomean(floats(frame["speedup"]))
    if np.isnan(mean) and "broken" not in counts:
        headline = f"The two sweeps have no timed problem in common: {tally or 'both are empty'}"
        return Report("NO OVERLAP", "warn", headline, blocks)

    subject = "Winners" if "winner_changed" in frame else "Results"
    overall = f"{subject}: {tally}"
    if not np.isnan(mean):
        overall += f"; {times(mean)} the baseline's speed (geometric mean)"
    verdicts = {*counts.index, *(set(changed["verdict"]) - {"faster"})}
    label = next(
        (each for each in ("broken", "slower", "missing", "faster") if each in verdicts), "within noise"
    )
    headline = ". ".join([*_regressions(changes, changed), changes.schema.qualified(overall)])
    return Report("INCOMPLETE" if label == "missing" else label.upper(), _TONES[label], headline, blocks)


def _regressions(changes: Changes, changed: pd.DataFrame) -> list[str]:
    """What got worse, by name."""
    sentences = []
    for verdict, words in {"broken": "broke", "slower": "got slower", "missing": "went missing"}.items():
        rows = changed[changed["verdict"] == verdict]
        names = join((shorten(name, 48) for name in rows["algorithm"]), 3)
        if len(rows) == 1 and verdict != "missing":
            row = rows.iloc[0]
            worst = f", taking up to {times(1 / row['worst'])} as long" if verdict == "slower" else ""
            sentences.append(f"{names} {words} on {count(int(row[verdict]), 'problem')}{worst}")
        elif len(rows):
            sentences.append(f"{names} {words}")
    winners = changes.winners
    if missing := int((winners["verdict"] == "missing").sum()):
        total = int((winners["verdict"] != "new").sum())
        sentences.append(f"This sweep lacks {missing:,} of the baseline's {count(total, 'problem')}")
    if moved := int((winners["winner_changed"] & (winners["verdict"] != "within noise")).sum()):
        sentences.append(f"The winner changed on {count(moved, 'problem')}")
    return sentences


def _algorithms_table(changed: pd.DataFrame, full: bool) -> Table:
    tallies = ["broken", "slower", "faster", "missing"]
    shown = changed.assign(**{name: changed[name].astype("Int64").replace(0, pd.NA) for name in tallies})
    columns: list[Column | str] = [
        name_column("algorithm", None, changed["algorithm"][: ROWS[full]]),
        _VERDICT,
        Column("geomean", "speedup, geomean", times),
        Column("worst", None, times),
        *(Column(name, f"{name} on") for name in tallies),
    ]
    return Table(shown, columns, ROWS[full], ".algorithms")


def _problems_table(frame: pd.DataFrame, schema: Schema, full: bool) -> Table:
    size = np.abs(np.log(floats(frame["speedup"])))
    ordered = frame.iloc[np.lexsort([-size, floats(frame["verdict"].map(VERDICTS.index))])]
    columns: list[Column | str] = [_VERDICT, Column("speedup", None, times), _BASELINE_TIME, TIME]
    if "winner_changed" not in frame:
        return problem_table(ordered, schema, [*columns, "algorithm"], full)
    former = ordered["baseline_algorithm"].where(ordered["baseline_algorithm"] != ordered["algorithm"])
    columns += [
        name_column("algorithm", "winner", ordered["algorithm"][: ROWS[full]]),
        name_column("former", "was", former[: ROWS[full]]),
    ]
    return problem_table(ordered.assign(former=former), schema, columns, full)
