"""The record that every reader and `kl.verify` fill in, and the tables made from it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

PASS, FAIL, ERROR, INCONCLUSIVE = VERDICTS = ("PASS", "FAIL", "ERROR", "INCONCLUSIVE")
OUTPUT = "model output"  # Stands where a kernel's name would, for the end-to-end comparison.

_TYPES = {
    "string": "file tool model device dtype verdict reported_verdict reason input output first_bad_layer "
    "notes kernel layer path",
    "Int64": "run line kernels_replaced seeds mismatches level problem sample calls parts",
    "boolean": "has_nan has_inf deterministic changes_inputs",
}
_TYPE_OF = {column: dtype for dtype, columns in _TYPES.items() for column in columns.split()}
_COLUMNS = {
    "frame": "run file tool model device dtype verdict reported_verdict reason max_abs_error mean_abs_error "
    "has_nan has_inf reference_ms optimized_ms speedup speedup_low speedup_high amdahl_speedup "
    "reference_spread optimized_spread input output kernels_replaced first_bad_layer rounding_noise "
    "error_over_tolerance seeds deterministic changes_inputs mismatches mismatch_share level problem sample "
    "notes line",
    "kernels": "run kernel calls verdict max_abs_error speedup reason parts first_bad_layer "
    "error_over_tolerance deterministic changes_inputs time_share amdahl_speedup measured_speedup path",
    "layers": "run kernel layer calls verdict max_abs_error error_over_tolerance reason",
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
    rows = {
        "frame": [{**run.row, "run": at} for at, run in enumerate(runs)],
        "kernels": [{**row, "run": at} for at, run in enumerate(runs) for row in run.kernels],
        "layers": [{**row, "run": at} for at, run in enumerate(runs) for row in run.layers],
    }
    return {name: _table(rows[name], columns.split()) for name, columns in _COLUMNS.items()}


def runs_of(tables: Mapping[str, pd.DataFrame], comparisons: Mapping[tuple[int, str], Any]) -> list[Run]:
    """The inverse of `tables_of`."""
    runs = {row["run"]: Run(row) for row in tables["frame"].to_dict("records")}
    for name in ("kernels", "layers"):
        for row in tables[name].to_dict("records"):
            getattr(runs[row["run"]], name).append(row)
    for (number, kernel), comparison in comparisons.items():
        runs[number].comparisons[kernel] = comparison
    return list(runs.values())


def _table(rows: list[dict[str, Any]], columns: Iterable[str]) -> pd.DataFrame:
    return pd.DataFrame(
        {name: _column(name, [row.get(name) for row in rows]) for name in columns}, copy=False
    )


def _column(name: str, values: list[Any]) -> Any:
    return pd.array(values, dtype=_TYPE_OF.get(name, "float64"))
