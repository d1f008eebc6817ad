"""Google Benchmark's JSON: a row for each repetition, then statistics. A name holds the arguments."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import pandas as pd

from kernlab.core.inputs import Input
from kernlab.sweeps.readers.reading import Reading
from kernlab.sweeps.readers.records import Case, document, frame_of, layout_errors

SIGNATURES = {"google-benchmark": r'"real_time"\s{0,9}:[^{}]{0,4000}"cpu_time"\s{0,9}:|"mhz_per_cpu"\s{0,9}:'}

_TO_MS = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3}
_STATISTIC = re.compile(r"(.+)_(mean|median|stddev|cv|BigO|RMS)")
_HOW_IT_RAN = re.compile(r"(?:manual|real|process)_time|(?:min_time|min_warmup_time|iterations|repeats):.*")
_TYPE_ARGUMENT = re.compile(
    r"(?<=[<,]) ?((?:std::)?(?:float|double|_*half|_*nv_bfloat16|u?int(?:\d+_t)?)) ?(?=[,>])"
)
_CLOCKS = ("real_time", "cpu_time")


def read(files: Iterable[Input], reading: Reading) -> Iterator[pd.DataFrame]:
    for file in files:
        (clock, *more) = reading.given.get("time") or _CLOCKS[:1]
        if more or clock not in _CLOCKS:
            raise file.error(f"has no time {clock!r}; time= is one of {_CLOCKS}")
        with layout_errors(file, "Google Benchmark report"):
            runs = list(_runs(document(file)["benchmarks"]))
            if any(run.get("threads", 1) > 1 for _, run in runs):  # Copies that run at once: no setting.
                runs = [(re.sub(r"/threads:(?=\d+$)", "/concurrency:", name), run) for name, run in runs]
            frame = frame_of((_case(name, run, clock) for name, run in runs), file, reading)
        yield frame


def _runs(rows: list[dict[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each repetition. Where a report has only a benchmark's statistics, its median or else its mean."""
    names = {row["name"] for row in rows}
    statistics: dict[str, dict[str, dict[str, Any]]] = {}
    repeated = set()
    for row in rows:
        name, statistic = row.get("run_name", row["name"]), row.get("aggregate_name")
        # The old layout tells them apart by name alone, and a benchmark may itself be called `BM_mean`.
        found = None if "run_type" in row else _STATISTIC.fullmatch(name)
        if found and ({f"{found[1]}_mean", f"{found[1]}_stddev"} <= names or found[2] in ("BigO", "RMS")):
            name, statistic = found.groups()
        if statistic or row.get("run_type") == "aggregate":
            statistics.setdefault(name, {})[statistic or ""] = row
        else:
            repeated.add(name)
            yield name, row
    for name, rows_of in statistics.items():
        if name not in repeated and (row := rows_of.get("median") or rows_of.get("mean") or {}):
            yield name, row


@lru_cache(maxsize=256)
def _parts(name: str) -> tuple[str, dict[str, str]]:
    """`BM_copy/fast/8/rows:4/manual_time` is `BM_copy/fast`, with `arg0` 8 and `rows` 4."""
    family, *parts = name.split("/")
    axes: dict[str, str] = {}
    for part in (part for part in parts if not _HOW_IT_RAN.fullmatch(part)):
        if named := re.fullmatch(r"([^:]+):(-?\d+)", part):
            axes[named[1]] = named[2]
        elif re.fullmatch(r"-?\d+[kMG]?", part):
            axes[f"arg{len(axes)}"] = part
        else:
            family += f"/{part}"
    if types := _TYPE_ARGUMENT.findall(family):  # `<float>` is no rival of `<double>`.
        axes["dtype"] = "/".join(types)
        family = re.sub(r"<[, ]*>|(?<=<)[, ]+|[, ]+(?=[,>])", "", _TYPE_ARGUMENT.sub("", family))
    return family, axes


def _case(name: str, run: dict[str, Any], clock: str) -> Case:
    family, axes = _parts(name)
    if run.get("error_occurred") or run.get("skipped"):
        status = "failed" if run.get("error_occurred") else "unsupported"
        return Case(
            family, axes, {"status": status, "reason": run.get("error_message") or run.get("skip_message")}
        )
    unit = run.get("time_unit", "ns")
    if (to_ms := _TO_MS.get(unit)) is None:
        raise ValueError(f"the time_unit {unit!r} is none of {list(_TO_MS)}")
    columns = {
        "time_ms": float(run[clock]) * to_ms,
        "gb_s": float(run["bytes_per_second"]) / 1e9 if "bytes_per_second" in run else None,
        "cpu_ms": float(run["cpu_time"]) * to_ms,
        "iterations": run.get("iterations"),
        "items_per_second": run.get("items_per_second"),
        "label": run.get("label"),
    }
    return Case(family, axes, columns)
