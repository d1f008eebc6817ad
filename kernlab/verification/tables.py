"""The record that every reader and `kl.verify` fill in, and the tables made from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

PASS, FAIL, ERROR, INCONCLUSIVE = VERDICTS = ("PASS", "FAIL", "ERROR", "INCONCLUSIVE")
OUTPUT = "model output"  # Stands where a kernel's name would, for the end-to-end comparison.

_TYPES = {
    "string": "file tool model device dtype verdict reported_verdict reason input output first_bad_layer "
    "notes kernel layer path",
    "Int64": "line kernels_replaced seeds mismatches level problem sample calls parts",
    "boolean": "has_nan has_inf deterministic changes_inputs",
}
_TYPE_OF = {column: dtype for dtype, columns in _TYPES.items() for column in columns.split()}
_COLUMNS = {
    "frame": "file tool model device dtype verdict reported_verdict reason max_abs_error mean_abs_error "
    "has_nan has_inf reference_ms optimized_ms speedup speedup_low speedup_high amdahl_speedup "
    "reference_spread optimized_spread input output kernels_replaced first_bad_layer rounding_noise "
    "error_over_tolerance seeds deterministic changes_inputs mismatches mismatch_share level problem sample "
    "notes line",
    "kernels": "kernel calls verdict max_abs_error speedup reason parts first_bad_layer "
    "error_over_tolerance deterministic changes_inputs time_share amdahl_speedup measured_speedup path",
    "layers": "kernel layer calls verdict max_abs_error error_over_tolerance reason",
}


@dataclass
class Run:
    """One run's row, its kernels' and layers' rows, and a `Comparison` by kernel name or `OUTPUT`."""

    row: dict[str, Any]
    kernels: list[dict[str, Any]] = field(default_factory=list)
    layers: list[dict[str, Any]] = field(default_factory=list)
    comparisons: dict[str, Any] = field(default_factory=dict)

    def note(self, sentence: str) -> None:
        self.row["notes"] = "\n".join(filter(None, [self.row.get("notes"), " ".join(sentence.split())]))


def tables_of(runs: Sequence[Run]) -> dict[str, pd.DataFrame]:
    """The `frame`, `kernels` and `layers` tables. `run` is a run's position."""
    tables = {"frame": _table("frame", [run.row for run in runs], list(range(len(runs))))}
    for name in ("kernels", "layers"):
        owned = [(at, row) for at, run in enumerate(runs) for row in getattr(run, name)]
        tables[name] = _table(name, [row for _, row in owned], [at for at, _ in owned])
    return tables


def runs_of(tables: Mapping[str, pd.DataFrame], comparisons: Mapping[tuple[int, str], Any]) -> list[Run]:
    """The inverse of `tables_of`."""
    runs = {row["run"]: Run(row) for row in tables["frame"].to_dict("records")}
    for name in ("kernels", "layers"):
        for row in tables[name].to_dict("records"):
            getattr(runs[row["run"]], name).append(row)
    for (number, kernel), comparison in comparisons.items():
        runs[number].comparisons[kernel] = comparison
    return list(runs.values())


def of_run(table: pd.DataFrame, run: int) -> pd.DataFrame:
    return table[table["run"] == run] if len(table) else table


def _table(name: str, rows: list[dict[str, Any]], numbers: list[int]) -> pd.DataFrame:
    if not rows:
        return _empty(name).copy()
    # Most tools fill in few of the columns, and the others are made far faster from an empty one.
    filled, nowhere = set().union(*rows) - {"run"}, np.full(len(rows), -1)
    columns = {
        column: pd.array([row.get(column) for row in rows], dtype=empty.dtype)
        if column in filled
        else empty.take(nowhere, allow_fill=True)
        for column, empty in _arrays(name).items()
    }
    return pd.DataFrame({"run": np.array(numbers, np.int64), **columns}, copy=False)


@cache
def _arrays(name: str) -> dict[str, Any]:
    return {column: pd.array([], dtype=_TYPE_OF.get(column, "float64")) for column in _COLUMNS[name].split()}


@cache
def _empty(name: str) -> pd.DataFrame:
    return pd.DataFrame({"run": np.array([], np.int64), **_arrays(name)})
