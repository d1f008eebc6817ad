"""The tables behind `best`, `algorithms`, `regret` and `cover`."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from kernlab.sweeps.grid import DEFAULT, NONE, Grid, at, overlap
from kernlab.sweeps.selection import choose


def best(grid: Grid) -> pd.DataFrame:
    """The winner of each problem. `Sweep.best` lists the columns."""
    others = np.ones(len(grid.row), bool)
    others[grid.winner[grid.winner != NONE]] = False
    second = grid.fastest(np.flatnonzero(others))
    too_good = at(grid.flag("too_good"), grid.winner, False)
    warning = np.full(len(grid.problems), None, object)
    if too_good.any():
        rows, _ = grid.rows_of(grid.winner[too_good])
        rows = rows[grid.frame["too_good"].to_numpy()[rows]]
        warning[grid.row_problem[rows]] = grid.schema.warnings(grid.frame.iloc[rows])
    return grid.describe(
        grid.winner,
        runner_up=grid.name_of(second),
        margin=at(grid.cost, second) / grid.best_cost - 1,
        within_noise=overlap(grid.interval(grid.winner), grid.interval(second)),
        candidates=grid.candidates,
        too_good=too_good,
        warning=warning,
    )


def standings(grid: Grid, problems: np.ndarray | None = None) -> pd.DataFrame:
    """A row for each algorithm, best first, over all problems or those where `problems` holds."""
    cells = slice(None) if problems is None else problems[grid.problem]
    winners = grid.winner if problems is None else grid.winner[problems]
    by_algorithm = pd.Series(np.log(grid.slowdown[cells])).groupby(grid.algorithm[cells])
    logs = by_algorithm.agg(["size", "mean", "max"]).reindex(range(len(grid.names)))
    table = {
        "algorithm": grid.names,
        "wins": np.bincount(grid.algorithm[winners[winners != NONE]], minlength=len(grid.names)),
        "problems": logs["size"].fillna(0).astype(int),
        "geomean": np.exp(logs["mean"]),
        "worst": np.exp(logs["max"]),
    }
    return pd.DataFrame(table).sort_values(
        ["problems", "geomean"], ascending=[False, True], ignore_index=True
    )


def regret(grid: Grid, baseline: str) -> pd.DataFrame:
    cells = grid.choice(baseline)
    reason = np.full(len(cells), None, object)
    if baseline != DEFAULT:
        reason[cells == NONE] = "the baseline has no valid result"
    elif grid.default:
        reason[cells == NONE] = "the default is not among the valid results"
    else:
        reason[:] = "no result is marked as the library's default; name one with regret(baseline=...)"
    # A file of winners, such as TunableOp's, would make any baseline look perfect.
    reason[(grid.candidates > 0) & ~grid.contested] = (
        "only one result was kept, so there is nothing to compare"
    )
    reason[grid.wrong.get(baseline, [])] = "the baseline gave a wrong result"
    return grid.describe(
        grid.winner,
        baseline=grid.name_of(cells),
        baseline_ms=at(grid.time_ms, cells),
        slowdown=np.where(pd.isna(reason), at(grid.slowdown, cells), np.nan),
        within_noise=overlap(grid.interval(cells), grid.interval(grid.winner)),
        too_good=at(grid.flag("too_good"), grid.winner, False),
        reason=reason,
    )


class Dispatch(NamedTuple):
    table: pd.DataFrame
    algorithms: list[str]  # The most useful first.
    optimal: bool


def cover(grid: Grid, n: int, problems: np.ndarray) -> Dispatch:
    """The best `n` algorithms for the problems at the positions `problems`."""
    wanted = np.isin(grid.problem, problems)
    chosen, optimal = choose(grid.problem[wanted], grid.algorithm[wanted], np.log(grid.slowdown[wanted]), n)
    cells = grid.fastest(np.flatnonzero(np.isin(grid.algorithm, chosen)))
    table = grid.describe(
        cells,
        best_ms=at(grid.time_ms, grid.winner),
        slowdown=at(grid.slowdown, cells),
        too_good=at(grid.flag("too_good"), cells, False),
    )
    table = table.iloc[problems].reset_index(drop=True)
    used = set(table["algorithm"])
    return Dispatch(table, [name for name in grid.names[chosen] if name in used], optimal)
