"""The report that a sweep shows in a cell."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from kernlab.display.blocks import Block, Column, Details, Facts, Note, Notes, Report
from kernlab.display.text import count, is_missing, join, percent, short_paths, shorten, show, times
from kernlab.gemm.columns import STATUSES, distinct
from kernlab.gemm.comparisons import regret
from kernlab.gemm.grid import DEFAULT, Grid, geomean, standings
from kernlab.gemm.names import problem_labels, type_labels
from kernlab.gemm.tables import RATE, ROWS, TIME, losses, problem_table, standings_table

# These change a time, and are part of neither the problem nor the algorithm.
_CONDITION = re.compile(
    r"beta|ld[a-d]|bias\w*|activation_type|operator|rowwise|(?:nvml|tegra)_\w*(?:limit|clock)"
)


def summary(grid: Grid, best: pd.DataFrame, notes: Sequence[str], full: bool) -> Report:
    frame, solved = grid.frame, best[best["algorithm"].notna()]
    remarks = Notes([*_warnings(solved), *_remarks(grid, best), *notes[:8]], len(notes) - 8, ".notes")
    if solved.empty:
        headline = f"No valid time in {count(len(frame), 'measurement')}"
        return Report("NO RESULT", "bad" if len(frame) else "muted", headline, [_facts(grid), remarks])
    table = standings(grid)
    margin = Column("margin", "ahead by", percent)
    noise = Column("within_noise", tone=lambda row: "muted" if row["within_noise"] is True else None)
    flag = Column("flag", "", tone=lambda _: "warn")
    winners = best.assign(flag=np.where(best["too_good"], "too good", None))  # type: ignore[call-overload]
    ranks = standings_table(table, len(solved), ROWS[full])
    blocks: list[Block | None] = [
        _facts(grid),
        problem_table(winners, ["algorithm", TIME, RATE, margin, noise, flag], full, ".best()"),
        remarks,
        Details("Algorithms", [ranks], open=full or len(best) == 1) if len(table) > 1 else None,
    ]
    return Report(
        count(len(best), "problem"),
        "warn" if solved["too_good"].any() else "info",
        _headline(grid, solved, table),
        blocks,
    )


def _headline(grid: Grid, solved: pd.DataFrame, table: pd.DataFrame) -> str:
    leader, winners = table.iloc[0], solved["algorithm"].nunique()
    if not grid.contested.any():
        top = solved["tflops"].max()
        return "One result for each problem" + ("" if is_missing(top) else f", at up to {show(top)} TFLOP/s")
    if winners == 1:
        name = shorten(solved["algorithm"].iloc[0], 90)
        if len(solved) > 1:
            return f"{name} wins everywhere"
        return f"{name} is the fastest of {count(int(solved['candidates'].iloc[0]), 'algorithm')}"
    shared = f"{winners:,} algorithms share the wins"
    if leader["problems"] < len(solved):
        return f"{shared}, and none runs every problem"
    return f"{shared}; alone, {shorten(leader['algorithm'], 60)} {losses(leader['geomean'], leader['worst'])}"


def _facts(grid: Grid) -> Facts:
    frame = grid.frame
    statuses = frame["status"].value_counts()
    files = list(short_paths(frame["file"].cat.categories).values())
    slowdown = regret(grid, DEFAULT)["slowdown"].to_numpy() if "is_default" in frame else np.array([])
    default = f"{times(geomean(slowdown))} the best time"
    listed = {
        "file": files if len(files) < 3 else [count(len(files), "file")],
        "tool": frame["tool"].cat.categories,
        "device": frame["device"].cat.categories,
        "type": type_labels(grid.problems).categories,
        "layout": frame["layout"].cat.categories,
        "measurements": [f"{statuses[status]:,} {status}" for status in STATUSES if statuses.get(status)],
    }
    facts = {name: join(values, 4) or None for name, values in listed.items()}
    return Facts(
        facts | {"algorithms": f"{len(grid.names):,}", "default": default if np.any(slowdown > 0) else None}
    )


def _warnings(solved: pd.DataFrame) -> list[Note]:
    flagged = solved[solved["too_good"]]
    if flagged.empty:
        return []
    others = f" {count(len(flagged) - 1, 'more winner')} likewise." if len(flagged) > 1 else ""
    message = f"{flagged['warning'].iloc[0]}.{others}"
    advice = 'sweep.query("not too_good") leaves such results out.'
    return [Note(message, "warn", "too good", problem_labels(flagged, 1)[0], advice)]


def _remarks(grid: Grid, best: pd.DataFrame) -> list[Note | str]:
    frame, remarks = grid.frame, list[Note | str]()
    if wrong := int((frame["status"] == "incorrect").sum()):
        remarks.append(Note(f"{count(wrong, 'measurement')} gave a wrong result and cannot win.", "bad"))
    if 0 < (unsolved := int(best["algorithm"].isna().sum())) < len(best):
        remarks.append(Note(f"No valid time for {count(unsolved, 'problem')}.", "warn"))
    if len(frame) and frame["m"].isna().all():
        remarks.append("The shape is not stated. For TFLOP/s, pass shape=(m, n, k).")
    if any(re.match(r"hipblaslt \[[1-9]", name) for name in grid.names):
        remarks.append(
            "These solutions are known only by their place in a list. Run with --print_kernel_info."
        )
    repeated = np.flatnonzero(grid.repeats > 1)
    if len(repeated):
        rows, first = grid.rows_of(repeated), np.repeat(grid.row[repeated], grid.repeats[repeated])

        def differs(name: str) -> bool:
            codes, _ = distinct(frame[name])
            return bool((codes[rows] != codes[first]).any())

        doubts = []
        if frame["dtype_a"].isna().any() and frame["tool"].isin(["rocblas-bench", "ckprofiler"]).any():
            doubts.append("The log states no types, so runs of different types look like repeats.")
        if mixed := [name for name in frame if _CONDITION.fullmatch(name) and differs(name)]:
            doubts.append(f"They differ in {join(mixed)}; .query() separates them.")
        if frame["device"].isna().any() and differs("file"):
            doubts.append("Their files name no device; if the GPUs differ, read each with device=.")
        said = f"{len(rows):,} rows repeat a problem and algorithm, and are combined by median."
        remarks.append(Note(" ".join([said, *doubts]), "warn" if doubts else "muted"))
    return remarks
