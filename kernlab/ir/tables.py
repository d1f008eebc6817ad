"""What the analysis found, laid out as tables. docs/reference/ir.md explains the columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

import pandas as pd

from kernlab.core.frames import TEXT, frame_from_columns, typed_frame
from kernlab.ir.analysis import Analysis
from kernlab.ir.bounds import VERDICTS
from kernlab.ir.cost import buffer_bytes
from kernlab.ir.findings import findings_table
from kernlab.ir.ops import BUFFERS, IrKernel, Op

_OP_COLUMNS = {
    "file": TEXT,
    "kernel": "int64",
    "line": "int64",
    "id": "Int64",
    "op": TEXT,
    "dtype": TEXT,
    "width": "Int64",
    "lower": "Int64",
    "upper": "Int64",
    "printed_range": TEXT,
    "depth": "int64",
    "code": TEXT,
}
_KERNEL_COLUMNS = {
    "file": TEXT,
    "kernel": "int64",
    "line": "int64",
    "form": TEXT,
    "lowers": "Int64",
    "ops": "int64",
    "opaque_ops": "int64",
    "groups": TEXT,
    "threads": TEXT,
    "total_threads": "Int64",
    "local_bytes": "Int64",
    "flops": "Int64",
    "read_bytes": "Int64",
    "written_bytes": "Int64",
    "buffer_bytes": "Int64",
    "intensity": "float64",
    "ideal_intensity": "float64",
    "cost_is_bound": "bool",
    **dict.fromkeys(VERDICTS, "int64"),
}
_ACCESS_COLUMNS = {
    "kernel": "int64",
    "line": "int64",
    "op": TEXT,
    "buffer": TEXT,
    "scope": TEXT,
    "layout": TEXT,
    "length": "Int64",
    "lower": "Int64",
    "upper": "Int64",
    "verdict": TEXT,
    "reason": TEXT,
    "witness": TEXT,
    "sectors": "float64",
    "ideal_sectors": "float64",
    "bank_ways": "float64",
}


class IrTables(NamedTuple):
    frame: pd.DataFrame
    kernels: pd.DataFrame
    accesses: pd.DataFrame
    findings: pd.DataFrame

    def with_ops(self, frame: pd.DataFrame) -> "IrTables":
        """The tables cut down to some rows of `frame`."""
        lines = pd.MultiIndex.from_frame(frame[["kernel", "line"]])

        def on_those_lines(table: pd.DataFrame) -> pd.DataFrame:
            return table[pd.MultiIndex.from_frame(table[["kernel", "line"]]).isin(lines)]

        kernels = self.kernels[self.kernels["kernel"].isin(frame["kernel"])]
        return IrTables(frame, kernels, on_those_lines(self.accesses), on_those_lines(self.findings))


def tabulate(analyses: Sequence[Analysis]) -> IrTables:
    kernels = [analysis.kernel for analysis in analyses]
    return IrTables(
        _ops_table(kernels),
        typed_frame(map(_kernel_row, analyses), _KERNEL_COLUMNS),
        typed_frame((row for analysis in analyses for row in _access_rows(analysis)), _ACCESS_COLUMNS),
        findings_table(kernels),
    )


def _ops_table(kernels: Sequence[IrKernel]) -> pd.DataFrame:
    ops = [op for kernel in kernels for op in kernel.ops]
    ranges = [op.informative_range or (None, None) for op in ops]
    columns: dict[str, Sequence[object]] = {
        "file": [kernel.file for kernel in kernels for _ in kernel.ops],
        "kernel": [kernel.number for kernel in kernels for _ in kernel.ops],
        "line": [op.line for op in ops],
        "id": [int(op.name.removeprefix("r")) if op.name else None for op in ops],
        "op": [op.kind for op in ops],
        "dtype": [op.dtype.name if op.dtype else None for op in ops],
        "width": [op.width if op.dtype else None for op in ops],
        "lower": [lower for lower, _ in ranges],
        "upper": [upper for _, upper in ranges],
        "printed_range": [op.printed_range for op in ops],
        "depth": [op.depth for op in ops],
        "code": [op.code for op in ops],
    }
    return frame_from_columns(columns, _OP_COLUMNS)


def _kernel_row(analysis: Analysis) -> dict[str, object]:
    kernel, totals = analysis.kernel, analysis.totals
    verdicts = Counter(judgement.verdict for judgement in analysis.judgements.values())
    footprint = None if kernel.opaque else buffer_bytes(kernel, kernel.params)
    return {
        "file": kernel.file,
        "kernel": kernel.number,
        "line": kernel.ops[0].line,
        "form": "graph" if kernel.is_graph else "lowered",
        "lowers": kernel.lowers.number if kernel.lowers else None,
        "ops": len(kernel.ops),
        "opaque_ops": len(kernel.opaque),
        **({} if kernel.is_graph else _launch(kernel)),
        "flops": totals.flops,
        "read_bytes": totals.read_bytes,
        "written_bytes": totals.written_bytes,
        "buffer_bytes": footprint,
        "intensity": _intensity(totals.flops, totals.moved_bytes),
        "ideal_intensity": _intensity(totals.flops, footprint),
        "cost_is_bound": totals.is_upper_bound,
        **{verdict: verdicts[verdict] for verdict in VERDICTS},
    }


def _launch(kernel: IrKernel) -> dict[str, object]:
    """The columns of a lowered kernel's launch. A line that is not understood may add to it."""
    columns: dict[str, object] = {}
    if kernel.launch_axes or not kernel.opaque:
        columns["groups"] = _extents(kernel.axes_of("group_index"))
        columns["threads"] = _extents(kernel.axes_of("local_index"))
    if not kernel.opaque:
        columns["local_bytes"] = buffer_bytes(kernel, [op for op in kernel.lengths if op.scope == "local"])
        if all(axis.length is not None for axis in kernel.launch_axes):
            columns["total_threads"] = prod(axis.length or 0 for axis in kernel.launch_axes)
    return columns


def _extents(axes: Sequence[Op]) -> str:
    return " × ".join("?" if axis.length is None else str(axis.length) for axis in axes) or "1"


def _intensity(flops: int | None, n_bytes: int | None) -> float | None:
    if flops is None or not n_bytes:
        return None
    try:
        return flops / n_bytes
    except OverflowError:  # Nested loops can multiply up to more than a float holds.
        return None


def _access_rows(analysis: Analysis) -> Iterator[dict[str, object]]:
    kernel = analysis.kernel
    for op, judgement in analysis.judgements.items():
        lower, upper = op.index.unless_trivial(judgement.indices) or (None, None)
        row: dict[str, object] = {
            "kernel": kernel.number,
            "line": op.line,
            "op": op.kind,
            "buffer": op.buffer.name,
            "scope": op.buffer.scope.removesuffix(" mut") if op.buffer.kind in BUFFERS else None,
            "layout": op.layout.name,
            "length": kernel.lengths.get(op.buffer),
            "lower": lower,
            "upper": upper,
            "verdict": judgement.verdict,
            "reason": judgement.reason,
            "witness": judgement.witness,
        }
        cost = analysis.warp_costs.get(op)
        if cost and op.buffer.scope == "local":
            row["bank_ways"] = cost.actual / cost.least
        elif cost:
            row["sectors"], row["ideal_sectors"] = cost.actual, cost.least
        yield row
