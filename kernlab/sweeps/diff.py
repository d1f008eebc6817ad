"""Two sweeps side by side: each problem's winners, and each algorithm with itself."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from kernlab.core.errors import InputError
from kernlab.sweeps.columns import compacted, group_ids, labels, spell
from kernlab.sweeps.grid import NONE, Grid, at, overlap
from kernlab.sweeps.schema import Schema

# The worst first.
VERDICTS = ("broken", "slower", "faster", "fixed", "new", "missing", "within noise", "no result")


@dataclass(frozen=True, eq=False)
class Changes:
    """`winners` has a row for each problem of either sweep, and `pairs` one for each algorithm on each.

    `pair_problem` gives the row of `winners` that each row of `pairs` belongs to.
    """

    schema: Schema
    winners: pd.DataFrame
    pairs: pd.DataFrame  # Without the problem's columns, since there may be a million rows.
    pair_problem: np.ndarray

    def by_algorithm(self) -> pd.DataFrame:
        problems = self.winners[list(self.schema.problem)].iloc[self.pair_problem].reset_index(drop=True)
        names = np.asarray(self.pairs["algorithm"], object)
        return problems.assign(
            algorithm=names,
            **self.pairs[["time_ms"]],
            baseline_device=self.winners["baseline_device"].to_numpy()[self.pair_problem],
            baseline_algorithm=np.where(self.pairs["verdict"] == "new", None, names),  # type: ignore[call-overload]
            **self.pairs.drop(columns=["algorithm", "time_ms"]).astype({"verdict": str}),
        )

    def of_pairs(self, keep: np.ndarray) -> "Changes":
        """Only the pairs where `keep` holds, and their problems."""
        problems, pair_problem = np.unique(self.pair_problem[keep], return_inverse=True)
        winners = self.winners.iloc[problems].reset_index(drop=True)
        return Changes(self.schema, winners, self.pairs[keep].reset_index(drop=True), pair_problem)


class _Side(NamedTuple):
    """One sweep's half of each comparison."""

    grid: Grid
    cells: np.ndarray  # NONE where there is no valid result.
    tried: np.ndarray


def changes(grid: Grid, baseline: Grid, threshold: float) -> Changes:
    schema, problems, new, old = _matched_problems(grid, baseline)
    new_winner, old_winner = at(grid.winner, new, NONE), at(baseline.winner, old, NONE)
    judged = _judge(_Side(grid, new_winner, new != NONE), _Side(baseline, old_winner, old != NONE), threshold)
    names, old_names = grid.name_of(new_winner), baseline.name_of(old_winner)
    devices = baseline.problems.get("device", pd.Series([None] * len(baseline.problems)))
    winners = problems.assign(
        algorithm=names,
        time_ms=judged.pop("time_ms"),
        baseline_device=at(devices.to_numpy(object), old, None),
        baseline_algorithm=old_names,
        **judged.astype({"verdict": str}),
        winner_changed=(new_winner != NONE) & (old_winner != NONE) & (names != old_names),
    )

    every_name = np.union1d(grid.names, baseline.names)
    (new_keys, new_cells), (old_keys, old_cells) = (
        _pairs(grid, new, every_name),
        _pairs(baseline, old, every_name),
    )
    keys, places = compacted(np.append(new_keys, old_keys), len(problems) * len(every_name))
    pair_problem, algorithm = np.divmod(keys, max(len(every_name), 1))
    pairs = _judge(
        _spread(grid, new_cells, places[: len(new_keys)], len(keys)),
        _spread(baseline, old_cells, places[len(new_keys) :], len(keys)),
        threshold,
    )
    pairs.insert(0, "algorithm", labels(every_name.tolist(), algorithm))
    return Changes(schema, winners, pairs, pair_problem)


def _matched_problems(grid: Grid, baseline: Grid) -> tuple[Schema, pd.DataFrame, np.ndarray, np.ndarray]:
    """The problems of either sweep, and the position of each in `grid` and in `baseline`."""
    problem = tuple(dict.fromkeys([*grid.schema.problem, *baseline.schema.problem]))
    schema = type(grid.schema)(problem, grid.schema.estimated or baseline.schema.estimated)
    sides = [each.problems.reindex(columns=schema.problem) for each in (grid, baseline)]
    both = pd.concat([side.astype(object) for side in sides], ignore_index=True)
    comparable = schema.comparable(both)
    keys = [comparable[name].map(spell) for name in _shared_keys(schema, *sides)]
    ends = pd.DataFrame({"id": group_ids(keys, len(both))[0], "row": np.arange(len(both))})
    count = len(grid.problems)
    matched = ends[:count].merge(ends[count:], "outer", "id")
    new, old = (matched[name].fillna(NONE).to_numpy(int) for name in ("row_x", "row_y"))
    problems = both.iloc[np.where(new == NONE, old, new)].reset_index(drop=True).infer_objects()
    for name in schema.problem:
        if all(side[name].dtype.kind == "i" or side[name].isna().all() for side in sides):
            whole = any(side[name].dtype == "Int64" for side in sides) or problems[name].dtype.kind == "f"
            problems[name] = problems[name].astype("Int64") if whole else problems[name]
    return schema, problems, new, np.where(old == NONE, NONE, old - count)


def _shared_keys(schema: Schema, new: pd.DataFrame, old: pd.DataFrame) -> list[str]:
    """What must agree. The device need not if one side has only one, nor what one side never states."""
    names = [name for name in schema.problem if name != "device"]
    stated = [[name for name in names if side[name].notna().any()] for side in (new, old)]
    keys = [
        name for name in names if name in schema.always_matched() or name in set(stated[0]) & set(stated[1])
    ]
    if not keys and (stated[0] or stated[1]) and len(new) and len(old):
        raise InputError(
            f"the sweeps share no problem column: one has {stated[0]}, and the baseline {stated[1]}; "
            "rename them, or read both with the same problem="
        )
    if "device" in schema.problem and min(side["device"].nunique(dropna=False) for side in (new, old)) > 1:
        keys.append("device")
    return keys


def _pairs(grid: Grid, positions: np.ndarray, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `grid`: a number for its problem and name in the diff, and its cell or NONE."""
    cells = np.full(len(grid.frame), NONE)
    cells[grid.row] = np.arange(len(grid.row))
    name = np.searchsorted(names, grid.names)[grid.row_algorithm]
    # One problem meets several, where it is the baseline of several devices. Each turn takes one of those.
    turns = pd.Series(positions).groupby(positions).cumcount().where(positions != NONE)
    keys, found = [name[:0]], [cells[:0]]
    for meeting in turns.groupby(turns).indices.values():
        met = np.full(len(grid.problems), NONE)
        met[positions[meeting]] = meeting
        problem = met[grid.row_problem]
        keys.append((problem * len(names) + name)[problem != NONE])
        found.append(cells[problem != NONE])
    return np.concatenate(keys), np.concatenate(found)


def _spread(grid: Grid, cells: np.ndarray, places: np.ndarray, pairs: int) -> _Side:
    """One half of all the `pairs`, from the cell and the place among them of each row."""
    side = _Side(grid, np.full(pairs, NONE), np.zeros(pairs, bool))
    side.tried[places] = True
    side.cells[places[cells != NONE]] = cells[cells != NONE]
    return side


def _judge(new: _Side, old: _Side, threshold: float) -> pd.DataFrame:
    speedup = np.full(len(new.cells), np.nan)
    are_valid = (new.cells != NONE) & (old.cells != NONE)
    for name in [name for name in new.grid.measures if name in old.grid.measures]:
        if not np.isnan(speedup[are_valid]).any():
            break
        now, before = (at(side.grid.measures[name], side.cells) for side in (new, old))
        with np.errstate(all="ignore"):  # An empty product has a rate of 0.
            speedup = np.where(
                np.isnan(speedup), before / now if name == "time_ms" else now / before, speedup
            )
    noise = pd.arrays.BooleanArray(np.zeros(len(speedup), bool), np.ones(len(speedup), bool))
    if new.grid.has_intervals and old.grid.has_intervals:
        noise = overlap(_interval(new), _interval(old, speedup * at(new.grid.cost, new.cells)))
    same = noise.to_numpy(bool, na_value=False) | (np.fmax(speedup, 1 / speedup) <= 1 + threshold)
    conditions = {
        "new": ~old.tried,
        "missing": ~new.tried,
        "broken": (new.cells == NONE) & (old.cells != NONE),
        "fixed": (new.cells != NONE) & (old.cells == NONE),
        "no result": np.isnan(speedup),
        "within noise": same,
        "faster": speedup > 1,
    }
    verdicts = np.select(
        list(conditions.values()), list(map(VERDICTS.index, conditions)), VERDICTS.index("slower")
    )
    new_flag, old_flag = (at(side.grid.flag("too_good"), side.cells, False) for side in (new, old))
    return pd.DataFrame(
        {
            "time_ms": at(new.grid.time_ms, new.cells),
            "baseline_ms": at(old.grid.time_ms, old.cells),
            "speedup": speedup,
            "sampled": ~noise.isna(),
            "verdict": pd.Categorical.from_codes(verdicts, VERDICTS),
            "too_good": new_flag | old_flag,
        },
        copy=False,
    )


def _interval(side: _Side, centre: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's interval; with `centre`, scaled to lie around that, as the other side measures it."""
    cells, repeated = np.unique(side.cells, return_inverse=True)
    low, high = (end[repeated] for end in side.grid.interval(cells))
    scale = 1 if centre is None else centre / at(side.grid.cost, side.cells)
    return low * scale, high * scale


def by_name(pairs: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """A row for each algorithm, the worst first. `SweepDiff.algorithms` lists the columns."""
    algorithm = pairs["algorithm"]
    names = algorithm.cat.categories.rename("algorithm")
    both = algorithm.cat.codes.to_numpy(int) * len(VERDICTS) + pairs["verdict"].cat.codes.to_numpy()
    tally = np.bincount(both, minlength=len(names) * len(VERDICTS)).reshape(len(names), len(VERDICTS))
    counts = pd.DataFrame(tally, names, VERDICTS)[tally.any(axis=1)]
    logs = np.log(pairs["speedup"]).groupby(algorithm, observed=True)
    table = counts.assign(problems=counts.sum(axis=1), geomean=np.exp(logs.mean()), worst=np.exp(logs.min()))
    # Among many unsampled pairs some always cross the threshold, and about as many in each direction.
    lopsided = table["slower"] > 2 * table["faster"]
    conditions = {
        "broken": table["broken"] > 0,
        "slower": (table["slower"] > 0) & (lopsided | (table["geomean"] < 1 / (1 + threshold))),
        "missing": table["missing"] == table["problems"],
        "new": table["new"] == table["problems"],
        "fixed": table["fixed"] > 0,
        "faster": (table["faster"] > 2 * table["slower"])
        | ((table["faster"] > 0) & (table["geomean"] > 1 + threshold)),
        "no result": table["geomean"].isna(),
    }
    table["verdict"] = np.select(list(conditions.values()), list(conditions), "within noise")
    table = table.assign(order=table["verdict"].map(VERDICTS.index)).sort_values(["order", "worst"])
    columns = ["verdict", "geomean", "worst", "problems", "broken", "slower", "faster", "missing"]
    return table[columns].reset_index().astype({"algorithm": str})
