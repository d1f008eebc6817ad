"""The reports of a profile, of one of its kernels, and of a diff."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd

from kernlab.display.blocks import Block, Column, Details, Facts, Note, Notes, Report, Table
from kernlab.display.findings import SEVERITY_TONES, findings_block
from kernlab.display.text import MISSING, count, is_missing, join, percent, short_paths, show, times
from kernlab.display.theme import Tone
from kernlab.profiles.capture import NCU
from kernlab.profiles.counters import STALLS
from kernlab.profiles.tables import LABEL_WIDTH, Tables

Row: TypeAlias = Mapping[str, Any]

ROWS, PAGE_ROWS = 10, 40
CHANGE_TONES: dict[str, Tone] = {"slower": "bad", "faster": "good", "new": "warn", "gone": "info"}
NAME_COLUMN = Column("label", "kernel", width=LABEL_WIDTH + 24)  # With room for a GPU's name after it.
_LONGEST_OPERATOR, _LONGEST_CHANGE = 20, 140  # Characters. No figure of a change may be cut.
_BOUNDS = {
    "dram": "DRAM bandwidth",
    "l2": "the L2 cache",
    "l1": "L1 and shared memory",
    "tensor": "tensor cores",
}
_ADVICE = {
    "dram": "Only moving fewer bytes helps: fuse it, use narrower types, or coalesce its accesses.",
    "l2": "Coalesce its accesses, or reuse data in shared memory.",
    "l1": "Look for uncoalesced accesses and bank conflicts, or reuse data in registers.",
    "fp64": "Use float32 wherever float64 is not needed.",
    "latency": "No unit is near its peak, so it needs more work in flight: more warps, or more loads each.",
}
_NEGLIGIBLE, _MOSTLY_IDLE = 0.001, 0.5  # Shares of a trace's span.


def duration(ms: float) -> str:
    if is_missing(ms):
        return MISSING
    if abs(ms) >= 1000:
        return f"{show(ms / 1000)} s"
    return f"{show(float(ms))} ms" if abs(ms) >= 1 or not ms else f"{show(ms * 1000)} µs"


def signed_duration(ms: float) -> str:
    return f"+{duration(ms)}" if ms > 0 else duration(ms)


def sides(extent: Sequence[int]) -> str:
    """A grid or a block, without its last ones."""
    return "×".join(map(str, extent)).removesuffix("×1").removesuffix("×1")


def time_in_launches(row: Row) -> str:
    return f"{duration(row['total_ms'])} in {count(row['launches'], 'launch', 'launches')}"


def bound_in_words(bound: str) -> str:
    return f"bound by {_BOUNDS.get(bound, bound)}"


def advice_for(bound: str) -> str:
    return _ADVICE.get(bound, "")


def profile_report(
    tables: Tables, findings: pd.DataFrame, timeline: pd.DataFrame, notes: Sequence[str], full: bool
) -> Report:
    kernels = tables.kernels
    if kernels.empty:
        return Report("PROFILE", "muted", "No kernel is left")
    top = kernels.head(1).to_dict("records")[0]
    facts = {
        "tool": join(kernels["tool"].unique()),
        "GPU": join(kernels["device"].fillna(kernels["arch"]).dropna().unique()) or None,
        "kernels": len(kernels),
        "launches": kernels["launches"].sum(),
    }
    columns: list[Column | str] = [
        NAME_COLUMN,
        Column("time_share", "share", percent, gauge=True),
        Column("total_ms", "total", duration),
        "launches",
        Column("mean_ms", "mean", duration),
        "bound",
        Column("top_stall", "top stall"),
        Column("regs_per_thread", "registers"),
        Column("occupancy", format=percent),
        Column("operator", format=lambda name: name.removeprefix("aten::"), width=_LONGEST_OPERATOR),
    ]
    limit = PAGE_ROWS if full else ROWS
    labels = kernels["label"].reindex(findings["kernel_row"])
    blocks: list[Block | None] = [
        Facts(facts),
        Table(kernels, columns, limit),
        Notes([*_explanation(top, top["label"]), *_outside_kernels(timeline)]),
        findings_block(findings, labels, limit=limit // 3),
        Notes([*_caveats(tables), *notes]),
        Details("Time on each GPU", [_timeline_table(timeline)]) if len(timeline) > 1 else None,
    ]
    if kernels["failed_launches"].any():
        failed = count(kernels["failed_launches"].sum(), "launch", "launches")
        return Report("FAILED", "bad", f"{failed} failed. {_where_time_goes(kernels, top)}", blocks)
    if tables.is_partial:
        return Report("PARTIAL", "warn", _where_time_goes(kernels, top), blocks)
    return Report("PROFILE", "info", _where_time_goes(kernels, top), blocks)


def _where_time_goes(kernels: pd.DataFrame, top: Row) -> str:
    if is_missing(top["total_ms"]):
        return (
            "No launch has a time"
            if top["failed_launches"]
            else "The profile has no times: collect gpu__time_duration.sum"
        )
    bound = "" if is_missing(top["bound"]) else f", and is {bound_in_words(top['bound'])}"
    if not top["time_share"] < 1:
        return f"{top['label']} takes {time_in_launches(top)}{bound}"
    whole = duration(top["total_ms"] / top["time_share"])  # Also after a query.
    return f"{top['label']} takes {percent(top['time_share'])} of the {whole} in kernels{bound}"


def _explanation(kernel: Row, place: str = "") -> list[Note]:
    notes = []
    shares = {"memory": kernel["memory_share"], "compute": kernel["compute_share"]}
    if used := [
        f"{percent(share)} of peak {unit}" for unit, share in shares.items() if not is_missing(share)
    ]:
        notes.append(
            Note(f"It uses {join(used)} throughput.", "info", place=place, detail=advice_for(kernel["bound"]))
        )
    if not is_missing(stall := kernel["top_stall"]):
        cause = f"waiting for {STALLS[stall].meaning} ({stall})" if stall in STALLS else f"stalled on {stall}"
        notes.append(
            Note(f"Its warps spend {percent(kernel['stall_share'])} of their cycles {cause}.", "info")
        )
    return notes


def _outside_kernels(timeline: pd.DataFrame) -> list[Note]:
    span, copying, idle = (timeline[column].sum() for column in ("span_ms", "transfer_ms", "idle_ms"))
    least = span * _NEGLIGIBLE
    if not max(copying, idle) > least:
        return []
    parts = {"idle": idle, "in copies and fills": copying}
    outside = join(
        f"{duration(ms)} ({percent(ms / span)}) {what}" for what, ms in parts.items() if ms > least
    )
    whose = "the GPU's" if len(timeline) == 1 else f"{len(timeline)} GPUs'"
    message = f"Outside kernels: {outside}, of the {duration(span)} from {whose} first activity to the last."
    if idle / span > _MOSTLY_IDLE:
        detail = "Unless the trace includes start-up, look at the CPU: faster kernels would gain little."
        return [Note(message, "warn", detail=detail)]
    return [Note(message, "info")]


def _timeline_table(timeline: pd.DataFrame) -> Table:
    shown = timeline.assign(file=timeline["file"].map(short_paths(timeline["file"])))
    spans = {"span_ms": "span", "kernel_ms": "kernels", "transfer_ms": "copies and fills", "idle_ms": "idle"}
    columns = [Column(name, label, duration) for name, label in spans.items()]
    return Table(shown, ["file", Column("device_index", "GPU"), *columns], where=".timeline")


def _caveats(tables: Tables) -> list[str]:
    kernels, notes = tables.kernels, []
    if kernels["tool"].nunique() > 1:
        notes.append("Each share is of its own tool's total.")
    if (kernels["tool"] == NCU).any() and len(kernels) > 1:
        notes.append("Nsight Compute times each launch alone, by default with cold caches and locked clocks.")
    if (kernels["configurations"] > 1).any():
        notes.append(
            "A kernel's figures are those of its grid and block that took most time; .configurations has all."
        )
    is_cut = tables.descriptions["name"].str.endswith("…")
    if (is_cut & (~tables.descriptions["is_summary"] | tables.descriptions["grid"].notna())).any():
        notes.append(
            "The console cut names short, so a row with … may hold several kernels; CSV has them whole."
        )
    if (tables.descriptions["tick_ms"] > 0).any():
        notes.append("The trace gives whole microseconds, so short kernels' times are rough.")
    return notes


def kernel_report(kernel: Row, configuration: Row, findings: pd.DataFrame) -> Report:
    """One kernel, with one of its launch configurations."""

    def known(column: str, words: Callable[[Any], str]) -> str | None:
        return None if is_missing(configuration[column]) else words(configuration[column])

    facts = {
        "grid": known("grid", sides),
        "block": known("block", sides),
        "launches": configuration["launches"],
        "mean": duration(configuration["mean_ms"]),
        "occupancy": percent(configuration["occupancy"]),
        "achieved": percent(configuration["achieved_occupancy"]),
        "DRAM": known("dram_gb_s", lambda rate: f"{show(rate)} GB/s"),
        "operator": configuration["operator"],
        "shapes": known("shapes", str),
    }
    bound = known("bound", lambda name: f", {bound_in_words(name)}") or ""
    notes = [
        Note(row.message, SEVERITY_TONES[row.severity], row.code, detail=row.help)
        for row in findings.itertuples()
    ]
    headline = f"{kernel['label']}: {time_in_launches(kernel)}{bound}"
    return Report(
        percent(kernel["time_share"]),
        "info",
        headline,
        [Facts(facts), Notes([*_explanation(configuration), *notes])],
    )


def diff_report(
    changes: pd.DataFrame, threshold: float, notes: Sequence[str], is_partial: bool, full: bool
) -> Report:
    changed = changes[changes["change"] != "same"]
    columns: list[Column | str] = [
        NAME_COLUMN,
        Column("change", tone=lambda row: CHANGE_TONES.get(row["change"])),
        Column("change_ms", "by", signed_duration),
        Column(
            "change_share",
            "of the total",
            lambda share: f"+{percent(share)}" if share > 0 else percent(share),
        ),
        Column("baseline_mean_ms", "mean before", duration),
        Column("mean_ms", "mean now", duration),
        Column("counts", "launches", right=True),
        Column("reconfigured", "launch changed", width=_LONGEST_CHANGE),
    ]
    counts = [_from_to(row.baseline_launches, row.launches) for row in changed.itertuples()]
    blocks: list[Block | None] = [
        Facts(changes["change"].value_counts().to_dict() if len(changes) else {}),
        Table(changed.assign(counts=counts), columns, PAGE_ROWS if full else ROWS),
        Notes(notes),
    ]
    before, after = changes["baseline_ms"].sum(), changes["total_ms"].sum()
    totals = f"Time in kernels went from {duration(before)} to {duration(after)}"
    if is_partial:
        return Report(
            "UNKNOWN",
            "warn",
            "A profile holds only a part of its run, so the totals cannot be compared",
            blocks,
        )
    if changed.empty:
        return Report(
            "SAME",
            "good",
            f"No kernel changed by more than {percent(threshold)} and its noise. {totals}",
            blocks,
        )
    if (changes["change"] == "no time").any() or not before or not after:
        return Report(
            "UNKNOWN", "warn", "Some kernels have no time, so the totals cannot be compared", blocks
        )
    top = changed.head(1).to_dict("records")[0]
    headline = f"{totals} ({times(after / before)}). The largest change: {change_in_words(top)}"
    net = changed["change_ms"].sum()
    # More launches of the same kernels may be only a longer run.
    is_comparable = changed["change"].isin(CHANGE_TONES).any() and not _is_another_length(changes)
    if not is_comparable or abs(net) <= threshold * before:
        return Report("CHANGED", "info", headline, blocks)
    return (
        Report("SLOWER", "bad", headline, blocks) if net > 0 else Report("FASTER", "good", headline, blocks)
    )


def _is_another_length(changes: pd.DataFrame) -> bool:
    """Whether the numbers of launches explain more of the difference than the kernels' speeds do."""
    both = changes.dropna(subset=["launches", "baseline_launches"])
    by_count = ((both["launches"] - both["baseline_launches"]) * both["baseline_mean_ms"]).sum()
    return bool(abs(by_count) > abs(changes["change_ms"].sum() - by_count))


def change_in_words(row: Row) -> str:
    what = {
        "slower": f"takes {times(row['ratio'])} as long",
        "faster": f"takes {times(row['ratio'])} as long",
        "new": "is new",
        "gone": "is gone",
        "same": "is within its noise",
        "no time": "has no time",
        "not listed": "is in only one profile, but the other is incomplete",
        "ambiguous": "cannot be matched by its name",
    }.get(row["change"], f"has {row['change']}")
    return f"{row['label']} {what}" + (
        "" if is_missing(row["change_ms"]) else f" ({signed_duration(row['change_ms'])})"
    )


def change_report(row: Row) -> Report:
    facts = {
        "total": f"{duration(row['baseline_ms'])} → {duration(row['total_ms'])}",
        "mean": f"{duration(row['baseline_mean_ms'])} → {duration(row['mean_ms'])}",
        "launches": _from_to(row["baseline_launches"], row["launches"]),
        "launch changed": row["reconfigured"],
    }
    return Report(
        row["change"].upper(), CHANGE_TONES.get(row["change"], "muted"), change_in_words(row), [Facts(facts)]
    )


def _from_to(before: object, after: object) -> str:
    return show(after) if show(before) == show(after) else f"{show(before)} → {show(after)}"
