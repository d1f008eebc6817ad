"""nvbench's JSON: for each benchmark, a state for every device and point on its axes."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from kernlab.core.inputs import Input
from kernlab.sweeps.columns import spell
from kernlab.sweeps.readers.reading import Reading
from kernlab.sweeps.readers.records import Case, document, frame_of, layout_errors

SIGNATURES = {"nvbench": r'"nvbench"\s{0,9}:\s{0,9}\{|"tag"\s{0,9}:\s{0,9}"nv/|"axis_values"\s{0,9}:'}

# A summary's tag, then its column and the factor from nvbench's unit.
_SUMMARIES = {
    "nv/cold/time/gpu/mean": ("cold_ms", 1e3),
    "nv/batch/time/gpu/mean": ("batch_ms", 1e3),
    "nv/cpu_only/time/cpu/mean": ("cpu_only_ms", 1e3),
    "nv/cold/time/cpu/mean": ("cpu_ms", 1e3),
    "nv/cold/time/gpu/stdev/relative": ("noise", 1),
    "nv/cold/sample_size": ("sample_size", 1),
    "nv/cold/bw/global/bytes_per_second": ("gb_s", 1e-9),
    "nv/cold/bw/item_rate": ("items_per_second", 1),
}
_CLOCKS = ("cold_ms", "batch_ms", "cpu_only_ms", "cpu_ms")  # In order of preference.


def read(files: Iterable[Input], reading: Reading) -> Iterator[pd.DataFrame]:
    for file in files:
        clocks = reading.given.get("time") or _CLOCKS
        if not set(clocks) <= set(_CLOCKS):
            raise file.error(f"has no time {clocks[0]!r}; time= is one of {_CLOCKS}")
        with layout_errors(file, "nvbench report"):
            frame = frame_of(_cases(document(file), clocks), file, reading)
        yield frame


def _cases(report: dict[str, Any], clocks: Iterable[str]) -> Iterator[Case]:
    names = {device["id"]: spell(device["name"]) for device in report.get("devices") or []}
    twins = len(set(names.values())) < len(names)
    for benchmark in report["benchmarks"]:
        for state in benchmark["states"]:
            device = names.get(state.get("device"))
            columns = _figures(state.get("summaries") or [])
            clock = next((name for name in clocks if name in columns), None)
            if clock and clock != "cold_ms":  # The rate is that of the cold runs.
                columns.pop("gb_s", None)
            outcome = {
                "device": f"{device} #{state['device']}" if device and twins else device,
                "status": "unsupported" if state.get("is_skipped") else None,
                "reason": state.get("skip_reason"),
                "time_ms": columns[clock] if clock else None,
            }
            if str(outcome["reason"]).startswith("Unexpected error"):
                outcome["status"] = "failed"
            axes = {str(axis["name"]): axis["value"] for axis in state.get("axis_values") or []}
            yield Case(str(benchmark["name"]), axes, {**outcome, **columns})


def _figures(summaries: list[dict[str, Any]]) -> dict[str, float]:
    figures = {}
    for summary in summaries:
        if known := _SUMMARIES.get(summary["tag"]):
            column, factor = known
            data = {each["name"]: each["value"] for each in summary["data"]}
            figures[column] = float(data["value"]) * factor
    return figures
