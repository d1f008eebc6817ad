"""What Nsight Compute's formats share: from a launch's printed metrics to its description."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from kernlab.core.inputs import Input
from kernlab.profiles import counters
from kernlab.profiles.capture import (
    NCU,
    NS_PER_MS,
    Capture,
    Description,
    Device,
    Metric,
    NoKernelsError,
    extent,
    launch_table,
    whole,
)
from kernlab.profiles.readers.quantities import Notation, base_unit

GPU_NAME = "device__attribute_display_name"
_TIMES = [f"gpu__time_{kind}.{how}" for kind in ("duration", "active") for how in ("sum", "avg", "max")]
_SHARED = ("launch__shared_mem_per_block_static", "launch__shared_mem_per_block_dynamic")
_SMS = ("launch__sm_count", "device__attribute_multiprocessor_count")
_SMS_IN_ADVICE = re.compile(r"the GPU's (\d+) multiprocessors")  # Older details pages say it nowhere else.
# Printed once as each launch is profiled. Application replay repeats a line with no percentage.
_PROGRESS = re.compile(r'==PROF== Profiling ".*: 0%')
_CAPABILITY = ("device__attribute_compute_capability_major", "device__attribute_compute_capability_minor")

# A metric's labels on the details page, over the years. A label needs its unit to be a key.
_LABELS = {
    (_TIMES[0], None): ["Duration"],
    (counters.COMPUTE, "%"): ["Compute (SM) Throughput", "Compute (SM) [%]", "SM [%]", "SOL SM"],
    (counters.MEMORY, "%"): ["Memory Throughput", "Memory [%]", "SOL Memory"],
    (counters.DRAM, "%"): ["DRAM Throughput", "SOL DRAM", "SOL FB"],
    (counters.L2, "%"): ["L2 Cache Throughput", "SOL L2 Cache", "SOL L2"],
    (counters.L1, "%"): ["L1/TEX Cache Throughput", "SOL L1/TEX Cache", "SOL TEX"],
    (counters.THEORETICAL_OCCUPANCY, "%"): ["Theoretical Occupancy"],
    (counters.ACHIEVED_OCCUPANCY, "%"): ["Achieved Occupancy"],
    ("dram__bytes.sum.per_second", "byte/s"): ["Memory Throughput"],
    ("launch__registers_per_thread", None): ["Registers Per Thread"],
    ("launch__grid_size", None): ["Grid Size"],
    ("launch__block_size", None): ["Block Size"],
    (_SHARED[0], None): ["Static Shared Memory Per Block"],
    (_SHARED[1], None): ["Dynamic Shared Memory Per Block"],
    (_SMS[0], None): ["# SMs"],
}
_NAME_OF_LABEL = {(label, unit): name for (name, unit), labels in _LABELS.items() for label in labels}


class Printed(NamedTuple):
    section: str | None
    metric: str  # Its name, or its label.
    unit: str
    text: str
    line: int | None = None


@dataclass
class ProfiledLaunch:
    """One launch as the file spells it; or, in a summary, the mean of several."""

    name: str
    grid: str = ""  # Such as "(64, 1, 1)".
    block: str = ""
    capability: str = ""
    device_index: str = ""
    stream: str = ""
    invocations: str = ""  # Only in a summary.
    metrics: list[Printed] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)


def capture(file: Input, launches: Sequence[ProfiledLaunch]) -> Capture:
    if not launches:
        raise NoKernelsError("is from Nsight Compute, but holds no kernel", file.name)
    # A value with no unit may be a list, which would pass for a decimal comma.
    every = (each for one in launches for each in one.metrics)
    numbers = (each.text for each in every if each.unit or each.metric.startswith("device__attribute_"))
    notation = Notation(file, dict.fromkeys(numbers))
    value_of = cache(notation.value)
    descriptions, times_ms, metrics = [], [], []
    for position, launch in enumerate(launches):
        printed: dict[str, Printed] = {}
        values: dict[str, float] = {}
        for each in launch.metrics:
            unit = base_unit(each.unit).base
            name = _NAME_OF_LABEL.get((each.metric, unit)) or _NAME_OF_LABEL.get(
                (each.metric, None), each.metric
            )
            printed.setdefault(name, each)
            # With `--print-metric-instances`, the instances follow the total in brackets.
            if not math.isnan(value := value_of(each.text.partition(" (")[0], each.unit)):
                values.setdefault(name, value)
                metrics.append(Metric(position, each.section, each.metric, unit, value))
        time = next((printed[name] for name in _TIMES if name in printed), None)
        time_ns = notation.nanoseconds(time.text, time.unit, time.line) if time else math.nan
        if _sides(launch.grid) == ["0", "0", "0"] or (time and "nan" in time.text):
            descriptions.append(Description(launch.name, _device(launch, printed, values), failed=True))
            times_ms.append(math.nan)
            continue
        rounding = sum(notation.rounding(printed[n].text, printed[n].unit) for n in _SHARED if values.get(n))
        descriptions.append(_describe(launch, printed, values, time_ns, rounding))
        times_ms.append(time_ns / NS_PER_MS)
    counts = [whole(notation.value(launch.invocations, "")) or 1 for launch in launches]
    table = launch_table(range(len(launches)), times_ms, count=counts)
    is_summary = any(one.invocations for one in launches)
    return Capture(NCU, descriptions, table, metrics=metrics, is_summary=is_summary)


def log_capture(file: Input, launches: Sequence[ProfiledLaunch]) -> Capture:
    """Of a text, whose progress lines may show that it was cut between two launches."""
    found, profiled = capture(file, launches), len(_PROGRESS.findall(file.text))
    if profiled <= found.launch_count:
        return found
    omission = f"holds {found.launch_count:,} of the {profiled:,} launches that its progress lines name"
    return replace(found, omission=f"{omission}, so shares are of that part alone")


def _describe(
    launch: ProfiledLaunch,
    printed: Mapping[str, Printed],
    values: counters.Values,
    time_ns: float,
    shared_rounding: float,
) -> Description:
    def shape(kind: str, text: str) -> tuple[int, ...] | None:
        sides = (values.get(f"launch__{kind}_dim_{axis}") for axis in "xyz")
        return extent(_sides(text)) or extent(sides) or extent([values.get(f"launch__{kind}_size")])

    return Description(
        launch.name,
        _device(launch, printed, values),
        stream=whole(launch.stream or values.get("launch__stream_id")),
        grid=shape("grid", launch.grid),
        block=shape("block", launch.block),
        regs_per_thread=whole(values.get("launch__registers_per_thread")),
        shared_bytes=whole(round(sum(values.get(name, math.nan) for name in _SHARED), 0)),
        shared_rounding_bytes=whole(shared_rounding // 1) or 0,
        counters=counters.interpret(values, time_ns, " ".join(launch.advice)),
    )


def _device(launch: ProfiledLaunch, printed: Mapping[str, Printed], values: counters.Values) -> Device:
    advised = _SMS_IN_ADVICE.search(" ".join(launch.advice))
    major, minor = (whole(values.get(name)) for name in _CAPABILITY)
    return Device.of(
        printed[GPU_NAME].text if GPU_NAME in printed else None,
        launch.device_index or values.get("launch__device_id"),
        f"{major}.{minor}" if major else _capability(launch.capability),
        next((values[name] for name in _SMS if name in values), advised and advised[1]),
    )


def _capability(text: str) -> str:
    """A spreadsheet saves 8.0 as 8, and 8.6 perhaps as 8,6."""
    return f"{text}.0" if text.isdecimal() else text.replace(",", ".")


def _sides(text: str) -> list[str]:
    return re.findall(r"\d+", text)
