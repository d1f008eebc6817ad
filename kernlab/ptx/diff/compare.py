"""What changed between two builds, and whether it should block a merge."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from enum import IntEnum
from typing import Any, NamedTuple

import pandas as pd

from kernlab.core.findings import SEVERITIES
from kernlab.core.frames import TEXT, typed_frame
from kernlab.core.pairing import pair_by_keys, pair_paths
from kernlab.display.text import is_missing
from kernlab.hardware.launch import Launch
from kernlab.ptx.analysis import findings as findings_module
from kernlab.ptx.analysis.finding import AccessPatterns
from kernlab.ptx.analysis.rules import RULES
from kernlab.ptx.analysis.subject import Subject
from kernlab.ptx.names import Row, without_parameters
from kernlab.ptx.sources import Unit

VERDICTS = ("regressed", "removed", "changed", "added", "improved", "unchanged")
_NEEDS_PTXAS = {rule.code for rule in RULES if rule.needs_ptxas}
_ABOUT_OCCUPANCY = {"PTX005", "PTX006"}  # A register cap fixes these, and may well make the kernel slower.
_ABOUT_ACCESS = {"PTX011", "PTX012"}
_FELT_WASTE = 1.2  # Traffic that grows less than this hides behind other work.
_COST_MARGIN = 2  # What a finding costs is a guess, which may be this many times too low.
_FELT_REUSE = 1.5  # The growth in arithmetic per load that may be worth a resident block.


class Metric(NamedTuple):
    label: str  # As ptxlint has it, where it has it.
    heading: str
    column: str
    unit: str = ""
    static: str | None = None  # The column to use when only one side has measured figures.
    more_is_better: bool = False


LOCAL = Metric("local memory (B)", "local", "local_bytes", " B", "declared_local_bytes")
SPILL_STORES = Metric("spill (B)", "spill stores", "spill_store_bytes", " B")
SPILL_LOADS = Metric("spill loads (B)", "spill loads", "spill_load_bytes", " B")
TRAFFIC = Metric("traffic (% of ideal)", "traffic", "traffic_percent", "%", "traffic_percent")
SHARED = Metric("shared memory (B)", "shared", "shared_bytes", " B", "declared_shared_bytes")
DYNAMIC = Metric("dynamic shared memory (B)", "dynamic", "dynamic_shared_bytes", " B", "dynamic_shared_bytes")
REGISTERS = Metric("registers/thread", "registers", "regs_per_thread", static="regs_estimate")
OCCUPANCY = Metric("occupancy (%)", "occupancy", "occupancy", "%", more_is_better=True)
METRICS = (
    *(LOCAL, SPILL_STORES, SPILL_LOADS, TRAFFIC, SHARED, DYNAMIC, REGISTERS, OCCUPANCY),
    Metric("instructions", "instructions", "instructions", static="instructions"),
    Metric("fp64 ops", "fp64", "fp64", static="fp64"),
)
_COLUMNS = {
    **dict.fromkeys(["file", "baseline_file", "name", "demangled", "arch", "verdict"], TEXT),
    "blocking": "bool",
    "reg_source": TEXT,
    "line": "Int64",
    "baseline_name": TEXT,
    "baseline_line": "Int64",
    "reason": TEXT,
}
_CHANGE_COLUMNS = {
    "row": "int64",
    **dict.fromkeys(["file", "name", "metric"], TEXT),
    **dict.fromkeys(["before", "after"], "int64"),
    **dict.fromkeys(["regression", "blocking"], "bool"),
}


class Build(NamedTuple):
    """One side of a diff."""

    subjects: Mapping[int, Subject]  # By the label of their row.
    findings: pd.DataFrame
    units: Mapping[str, Unit]


class Differences(NamedTuple):
    frame: pd.DataFrame
    changes: pd.DataFrame
    findings: pd.DataFrame
    files: list[tuple[str | None, str | None]]
    pairs: list[tuple[Subject | None, Subject | None]]  # Before and after, by the label of their row.


class _Side(NamedTuple):
    """One kernel in one build."""

    subject: Subject
    row: Row
    findings: dict[str, Row]  # The worst of each code.


class _Change(NamedTuple):
    metric: Metric
    before: int
    after: int

    @property
    def is_worse(self) -> bool:
        return (self.after > self.before) != self.metric.more_is_better


class _Effect(IntEnum):
    """The most that a change does to a kernel's time, in one direction."""

    NONE = 0
    SLIGHT = 1  # A figure moved, or a note came or went.
    FELT = 2


class _Judgement(NamedTuple):
    verdict: str
    reasons: list[str]  # Why it blocks.
    blocking_metrics: set[Metric]


def differences(before: Build, after: Build, across_instances: bool = False) -> Differences:
    """With `across_instances`, one instance of a template may succeed another."""
    texts = [{name: unit.text for name, unit in side.units.items()} for side in (before, after)]
    files = pair_paths(list(before.units), list(after.units), (texts[0], texts[1]))
    successor = {old: new for old, new in files if old}
    predecessor = {new: old for old, new in files if new}

    def in_file(key: Callable[[Row], Hashable]) -> Callable[[_Side, bool], Hashable]:
        return lambda side, is_old: (
            successor[side.row["file"]] if is_old else side.row["file"],
            key(side.row),
        )

    keys = [
        in_file(lambda row: (row["name"], row["arch"])),
        in_file(lambda row: row["name"]),
        # Some compilers put a hash or a counter in each name, which `demangled` leaves out.
        in_file(lambda row: (row["demangled"], row["arch"])),
        in_file(lambda row: row["demangled"]),
        lambda side, _: (side.row["name"], side.row["arch"]),
        in_file(lambda row: without_parameters(row["demangled"])),
    ]
    if across_instances:
        keys.append(in_file(lambda row: without_parameters(row["demangled"]).partition("<")[0]))
    pairs = pair_by_keys(_sides(before), _sides(after), keys)
    pairs.sort(key=lambda pair: (_latest(*pair)["name"], _latest(*pair)["file"]))

    rows: list[dict[str, Any]] = []
    changes: list[Row] = []
    findings: list[Row] = []
    for at, (old, new) in enumerate(pairs):
        kernel = _latest(old, new)
        changed = list(_changes(old, new)) if old and new else []
        gained, lost = _findings_gained(old, new), _findings_gained(new, old)
        judgement = _judge(old, new, changed, gained, lost)
        file = kernel["file"] if new else successor[kernel["file"]]
        rows.append(
            {name: kernel[name] for name in ("name", "demangled", "arch")}
            | {
                "file": file,
                "baseline_file": old.row["file"] if old else predecessor[kernel["file"]],
                "verdict": judgement.verdict,
                "blocking": bool(judgement.reasons),
                "reg_source": "mixed" if _is_mixed(old, new) else kernel["reg_source"],
                "line": new.row["line"] if new else None,
                "baseline_name": old.row["name"] if old else None,
                "baseline_line": old.row["line"] if old else None,
                "reason": "; ".join(judgement.reasons) or None,
            }
        )
        changes += [
            {"row": at, "file": file, "name": kernel["name"], "metric": change.metric.label}
            | {"before": change.before, "after": change.after, "regression": change.is_worse}
            | {"blocking": change.metric in judgement.blocking_metrics}
            for change in changed
        ]
        findings += [{**each, "row": at, "change": "new"} for each in gained]
        findings += [{**each, "row": at, "change": "fixed"} for each in lost]
    findings.sort(key=lambda each: (each["change"] == "fixed", each["rank"]))
    return Differences(
        typed_frame(rows, _COLUMNS),
        typed_frame(changes, _CHANGE_COLUMNS),
        typed_frame(findings, findings_module.COLUMNS | {"row": "int64", "change": TEXT}),
        files,
        [(old.subject if old else None, new.subject if new else None) for old, new in pairs],
    )


def _latest(old: _Side | None, new: _Side | None) -> Row:
    side = new or old
    assert side
    return side.row


def _sides(build: Build) -> list[_Side]:
    found: dict[int, dict[str, Row]] = defaultdict(dict)
    for rank, finding in enumerate(build.findings.to_dict("records")):
        found[finding["kernel_row"]].setdefault(finding["code"], finding | {"rank": rank})
    sides = []
    for label, subject in build.subjects.items():
        row, patterns = subject.row(), subject.patterns
        if patterns and patterns.ideal_traffic:
            row[TRAFFIC.column] = 100 * patterns.traffic / patterns.ideal_traffic
        if subject.occupancy is not None:
            row[OCCUPANCY.column] = 100 * subject.occupancy
        sides.append(_Side(subject, row, found[label]))
    return sides


def _is_mixed(old: _Side | None, new: _Side | None) -> bool:
    return old is not None and new is not None and old.subject.is_measured != new.subject.is_measured


def _changes(old: _Side, new: _Side) -> Iterator[_Change]:
    """Like is compared with like, and what one side does not know is not compared."""
    for metric in METRICS:
        column = metric.static if _is_mixed(old, new) else metric.column
        if column and old.row.get(column) is not None and new.row.get(column) is not None:
            before, after = (int(side.row[column] + 0.5) for side in (old, new))
            if before != after:
                yield _Change(metric, before, after)


def _findings_gained(old: _Side | None, new: _Side | None) -> list[Row]:
    """Those of `new` that `old` lacks, or has at a lower severity."""
    if new is None:
        return []
    if old is None:
        return list(new.findings.values())
    unknowable = set(_NEEDS_PTXAS) if _is_mixed(old, new) else set()
    if not old.subject.facts.has_code:
        unknowable |= new.findings.keys() if new.subject.facts.has_code else set()
    if not old.subject.patterns:
        unknowable |= _ABOUT_ACCESS
    had = {code: SEVERITIES.index(finding["severity"]) for code, finding in old.findings.items()}
    return [
        finding
        for code, finding in new.findings.items()
        if code not in unknowable and SEVERITIES.index(finding["severity"]) < had.get(code, len(SEVERITIES))
    ]


def _judge(
    old: _Side | None, new: _Side | None, changes: list[_Change], gained: list[Row], lost: list[Row]
) -> _Judgement:
    new_errors = [f"{finding['code']} is a new error" for finding in gained if finding["severity"] == "error"]
    if new is None:
        return _Judgement("removed", ["it is gone"], set())
    if old is None:
        return _Judgement("added", new_errors, set())

    worse = {change.metric for change in changes if change.is_worse}
    better = {change.metric for change in changes} - worse
    costs, savings = _costs(old, new, worse, gained), _costs(new, old, better, lost)
    harm, good = _effect(costs, worse, gained), _effect(savings, better, lost)
    if TRAFFIC in costs and _may_pay_for_traffic(old, new, lost):
        del costs[TRAFFIC]
    # Vectors may take more instructions in the text, but they make fewer requests.
    if _moves_vectors(new) and _moves_only_scalars(old):
        good = max(good, _Effect.SLIGHT)
    elif _moves_vectors(old) and _moves_only_scalars(new):
        harm = max(harm, _Effect.SLIGHT)
    reuses_more = _reuse(new) >= _FELT_REUSE * _reuse(old) > 0
    if reuses_more and "PTX014" in old.findings:  # Only a note, but its cure is the tile that takes the room.
        good = _Effect.FELT
    # More registers or shared memory are the usual price of a cure, so they block only if they buy nothing.
    if _loses_a_block(old, new) and not any(finding["severity"] == "error" for finding in lost):
        harm = _Effect.FELT
        if good < _Effect.FELT:
            growth = worse & {SHARED, DYNAMIC, REGISTERS}
            if not (old.subject.is_measured and new.subject.is_measured):
                growth.discard(REGISTERS)
            if not costs and not new_errors and reuses_more:
                good = _Effect.FELT  # Larger tiles may well be faster, but only timing can tell.
            costs |= dict.fromkeys(growth, "fewer blocks fit on an SM")

    if harm == good:
        verdict = "unchanged" if harm == _Effect.NONE else "changed"
    else:
        verdict = "regressed" if harm > good else "improved"
    return _Judgement(verdict, [*dict.fromkeys(costs.values()), *new_errors], set(costs))


def _costs(old: _Side, new: _Side, grown: set[Metric], gained: list[Row]) -> dict[Metric, str]:
    """The figures whose growth costs time whatever else changed, each with the words for it."""
    costs = dict.fromkeys(grown & {SPILL_STORES, SPILL_LOADS}, "it spills more")
    is_harmless = new.findings.get("PTX001", {}).get("severity") == "info" and not new.subject.spill_bytes
    if LOCAL in grown and not is_harmless:  # printf and sinf bring a buffer that is seldom touched.
        costs[LOCAL] = costs.get(SPILL_STORES, "it uses more local memory")
    if TRAFFIC in grown and old.subject.patterns and new.subject.patterns:
        # The share of waste also rises when needless traffic goes, so the waste itself must have grown.
        before, after = old.subject.patterns, new.subject.patterns
        wastes_more = after.traffic - after.ideal_traffic > before.traffic - before.ideal_traffic
        is_new = any(each["code"] in _ABOUT_ACCESS and each["severity"] != "info" for each in gained)
        has_grown = new.row[TRAFFIC.column] >= _FELT_WASTE * old.row[TRAFFIC.column]
        # The cache can hide wasted sectors, and then they are only a note. Nothing hides a bank conflict.
        is_felt = "PTX012" in new.findings or new.findings.get("PTX011", {}).get("severity") == "warning"
        conflicts_more = "PTX012" in new.findings and _ways(after) >= _FELT_WASTE * _ways(before) > 0
        if wastes_more and (is_new or conflicts_more or (has_grown and is_felt)):
            costs[TRAFFIC] = "its access pattern is worse"
    return costs


def _may_pay_for_traffic(old: _Side, new: _Side, lost: list[Row]) -> bool:
    """Whether a fixed finding may have cost as much as the new waste does. Then only timing can tell."""
    fixed = (each for each in lost if each["severity"] != "info" and each["code"] not in _ABOUT_OCCUPANCY)
    saved = max((each["cost"] for each in fixed if each["code"] not in _ABOUT_ACCESS), default=1) - 1
    return bool(new.row[TRAFFIC.column] / old.row[TRAFFIC.column] - 1 <= _COST_MARGIN * saved)


def _ways(patterns: AccessPatterns) -> float:
    """Wavefronts of shared memory for each that is needed, or 0 if none is known."""
    known = [each for each in patterns.accesses if not is_missing(each.get("wavefronts_per_request"))]
    ideal = sum(each["requests"] * each["ideal_wavefronts_per_request"] for each in known)
    return sum(each["requests"] * each["wavefronts_per_request"] for each in known) / ideal if ideal else 0


def _effect(costs: Mapping[Metric, str], moved: set[Metric], findings: list[Row]) -> _Effect:
    is_loud = any(
        each["severity"] == "error"
        or (each["severity"] == "warning" and each["code"] not in _ABOUT_OCCUPANCY)
        for each in findings
    )
    if costs or is_loud:
        return _Effect.FELT
    return _Effect.SLIGHT if moved or findings else _Effect.NONE


def _moves_vectors(side: _Side) -> bool:
    """Whether any of its global loads and stores is of over 4 bytes."""
    sites = side.subject.facts.sites
    return sites.narrow_moves.total < sites.global_moves.total


def _moves_only_scalars(side: _Side) -> bool:
    return side.subject.facts.sites.global_moves.total > 0 and not _moves_vectors(side)


def _reuse(side: _Side) -> float:
    return side.row.get("arithmetic_per_load") or 0


def _loses_a_block(old: _Side, new: _Side) -> bool:
    """Through growth in registers or shared memory. An estimate of registers is never the cause."""
    model, is_mixed = new.subject.model, _is_mixed(old, new)
    if model is None:
        return False

    def launch(side: _Side, block_size: int) -> Launch:
        subject = side.subject
        static = subject.facts.shared_bytes if is_mixed else subject.shared_bytes
        is_known = None not in (old.subject.dynamic_shared_bytes, new.subject.dynamic_shared_bytes)
        dynamic = subject.dynamic_shared_bytes if is_known else 0
        are_measured = old.subject.is_measured and new.subject.is_measured
        registers = subject.regs_per_thread if are_measured else new.subject.regs_per_thread
        return Launch(model, block_size, registers, static + (dynamic or 0), new.subject.barriers)

    before, after = launch(old, old.subject.block_size), launch(new, new.subject.block_size)
    if before == after:
        return False
    # Larger blocks are fewer, which is no loss while as many warps fit.
    fits_fewer = after.blocks() < launch(old, new.subject.block_size).blocks()
    return bool(fits_fewer and after.occupancy() < before.occupancy())
