"""The report on kernels: conclusion first."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kernlab.display.blocks import Block, Column, Note, Notes, Report, Table
from kernlab.display.findings import SEVERITY_TONES, findings_block, tally
from kernlab.display.text import count, is_missing, join, percent, short_paths, shorten, show, size
from kernlab.ptx.analysis.findings import worst_first
from kernlab.ptx.analysis.rules import TITLES
from kernlab.ptx.analysis.subject import ASSUMED_BLOCK_SIZE
from kernlab.ptx.names import Row, short_name, short_names, source_place

ROWS_IN_A_CELL, ROWS_ON_A_PAGE = 9, 300
FILE_WIDTH = 32  # Characters.
_CODES_IN_A_CELL = 2
_MOST_REMARKS = 5
_KINDS_OF_FINDING = 3  # That a short list has room for, however many of the first kind there are.


def registers(kernel: Row) -> str:
    if kernel["reg_source"] != "estimate":
        return str(kernel["regs_per_thread"])
    return f"≈{kernel['regs_per_thread']} ({kernel['regs_low']}–{kernel['regs_high']})"


def state(kernel: Row) -> str:
    """Such as "has 25% occupancy, limited by registers (128 per thread)"."""
    if is_missing(kernel["occupancy"]):
        return f"has unknown occupancy, as the limits of {kernel['arch']} are not known"
    is_estimate = kernel["reg_source"] == "estimate"
    dynamic = 0 if is_missing(kernel["dynamic_shared_bytes"]) else kernel["dynamic_shared_bytes"]
    cause = {
        "registers": f"registers ({'≈' if is_estimate else ''}{kernel['regs_per_thread']} per thread)",
        "shared memory": f"shared memory ({size(kernel['shared_bytes'] + dynamic)} per block)",
        "barriers": f"barriers ({kernel['barriers']} per block)",
    }.get(kernel["limiter"], f"its block size ({kernel['block_size']} threads)")
    if not kernel["occupancy"]:
        is_unsure = is_estimate and kernel["limiter"] == "registers"
        return f"{'probably cannot' if is_unsure else 'cannot'} launch, because of {cause}"
    share = f"{'has an estimated' if is_estimate else 'has'} {percent(kernel['occupancy'])} occupancy"
    return share if kernel["occupancy"] == 1 else f"{share}, limited by {cause}"


def diagnosis(kernel: Row, findings: pd.DataFrame) -> str:
    """What follows a kernel's name in a headline. Its own finding is the first of `findings`."""
    if findings.empty or (worst := findings.iloc[0])["severity"] == "info":
        return f"has no warning. It {state(kernel)}"
    if math.isinf(worst["cost"]):
        return state(kernel) if kernel["occupancy"] == 0 else "cannot be built"
    cause = f"likely loses most to {TITLES[worst['code']]}"
    if is_missing(worst["source_line"]):
        return cause
    return f"{cause}, at {source_place(worst['source_file'], worst['source_line'])}"


def _headline(frame: pd.DataFrame, findings: pd.DataFrame, worst: Row, files: int) -> str:
    archs, name = frame["arch"].unique(), short_name(worst["demangled"])
    on = f" on {archs[0]}" if len(archs) == 1 else ""
    if len(frame) == 1:
        return f"{name}{on} {diagnosis(worst, findings)}"
    scope = count(len(frame), "kernel") + (f" in {files:,} files" if files > 1 else "") + on
    if (findings["severity"] == "info").all():
        return f"Of {scope}, none has a warning"
    return f"Of {scope}, {name} {diagnosis(worst, findings)}"


def place(finding: Row, files: Mapping[str, str], with_kernel: bool = False) -> str:
    file = shorten(files[finding["file"]], FILE_WIDTH) if len(files) > 1 else ""
    if is_missing(finding["line"]):
        where = file
    elif file.endswith(".ptx"):
        where = f"{file}:{finding['line']}"
    else:  # The line is not one of a .cu file, but of the PTX that it gave.
        where = f"PTX line {finding['line']}" + (f" of {file}" if file else "")
    if not is_missing(finding["source_line"]):
        where = f"{source_place(finding['source_file'], finding['source_line'])} ({where})"
    name = short_name(finding["demangled"]) if with_kernel else ""
    return " at ".join(filter(None, [name, where]))


def advised(findings: pd.DataFrame, limit: int, files: Mapping[str, str], with_kernel: bool) -> Notes:
    """The first findings, each at its `place`."""
    return _advised(findings, limit, lambda finding: place(finding, files, with_kernel))


def _advised(findings: pd.DataFrame, limit: int, place_of: Callable[[Row], str]) -> Notes:
    """If some findings must go, a few of each kind stay. Each piece of advice is given once."""
    shown = findings
    if len(findings) > limit:
        of_each_kind = max(limit // _KINDS_OF_FINDING, 1)
        repeats = findings.groupby(["code", "severity"]).cumcount().to_numpy() // of_each_kind
        is_note = findings["severity"].to_numpy() == "info"
        shown = findings.iloc[np.sort(np.lexsort([repeats, is_note])[:limit])]
    rows = shown.to_dict("records")
    labels = [f"{row['code']} {row['severity']}" for row in rows]
    shown = shown.assign(code=labels, help=shown["help"].mask(shown["help"].duplicated()))
    block = findings_block(shown, map(place_of, rows), limit)
    return replace(block, omitted=len(findings) - len(rows))


def listing_report(kernel: Row, listing: Block) -> Report:
    headline = f"{short_name(kernel['demangled'])} holds the most values on PTX line {kernel['peak_line']}"
    key = "Each line has its number in the PTX, then the 32-bit values that are live after it."
    return Report(f"{kernel['peak_live']} live", "info", headline, [listing, Notes([key])])


def kernels_report(
    frame: pd.DataFrame, findings: pd.DataFrame, notes: pd.DataFrame, probing: Sequence[str], limit: int
) -> Report:
    """`probing` says what the access patterns rest on."""
    files = short_paths([*frame["file"].unique(), *notes["file"].dropna().unique()])
    unread = int((notes["severity"] == "error").sum())
    if frame.empty:
        return Report("no kernels", "muted", "There is nothing to report", [Notes(file_notes(notes, files))])
    worst = frame.iloc[worst_first(frame, findings)[:limit]]
    rows = worst.to_dict("records")
    table = pd.DataFrame([cells(row, files) for row in rows], worst.index).join(_codes(findings, worst.index))
    table["kernel"] = short_names(rows)

    columns = [Column("kernel")]
    if frame["file"].nunique() > 1:
        columns.append(Column("file", width=FILE_WIDTH))
    if frame["arch"].nunique() > 1:
        columns.append(Column("arch"))
    columns += [
        *(Column(name, right=True) for name in ("registers", "shared", "local", "spills", "threads")),
        Column("occupancy", format=percent, gauge=True),
        Column("limiter", "limited by", wraps=True),
        Column("instructions", "instr.", right=True),
        PER_LOAD,
        Column("findings", tone=lambda row: SEVERITY_TONES.get(row["severity"]), wraps=True),
    ]
    label, tone = tally(findings)
    if unread:
        label, tone = f"{count(unread, 'unreadable file')}, {label}", "bad"
    blocks: list[Block] = [
        Table(table, columns, limit, total=len(frame)),
        advised(findings, limit * 2 // 3, files, len(frame) > 1),  # A finding is taller than a row.
        Notes([*file_notes(notes, files), *assumptions(frame), *probing]),
    ]
    return Report(label, tone, _headline(frame, findings, rows[0], frame["file"].nunique()), blocks)


PER_LOAD = Column("arithmetic_per_load", "ops/load", lambda ratio: show(round(ratio, 1)), right=True)


def cells(kernel: Row, files: Mapping[str, str]) -> dict[str, object]:
    static, dynamic = kernel["shared_bytes"], kernel["dynamic_shared_bytes"]
    stores, loads = kernel["spill_store_bytes"], kernel["spill_load_bytes"]
    is_assumed = kernel["block_size_source"] == "assumed"
    return {
        **{name: kernel[name] for name in ("arch", "occupancy", "arithmetic_per_load")},
        "instructions": None if is_missing(kernel["instructions"]) else show(kernel["instructions"]),
        "file": files[kernel["file"]],
        "registers": registers(kernel),
        "shared": f"{size(static)} + ?" if is_missing(dynamic) else size(static + dynamic),
        "local": size(kernel["local_bytes"]),
        "spills": None if is_missing(stores) else size(stores + loads),
        "threads": f"{kernel['block_size']}?" if is_assumed else str(kernel["block_size"]),
        "limiter": None if kernel["occupancy"] == 1 else kernel["limiter"],
    }


def _codes(findings: pd.DataFrame, labels: pd.Index) -> pd.DataFrame:
    """For each kernel, its first codes and the severity of the first."""
    theirs = findings[findings["kernel_row"].isin(labels)]
    codes: dict[int, dict[str, str]] = {}
    for label, code, severity in zip(theirs["kernel_row"], theirs["code"], theirs["severity"], strict=True):
        codes.setdefault(label, {}).setdefault(code, severity)
    rows = {}
    for label, found in codes.items():
        words = list(found)[:_CODES_IN_A_CELL]
        if len(found) > len(words):
            words.append(f"+{len(found) - len(words)}")
        rows[label] = " ".join(words), next(iter(found.values()))
    return pd.DataFrame.from_dict(rows, orient="index", columns=["findings", "severity"])


def file_notes(notes: pd.DataFrame, files: Mapping[str, str]) -> list[Note | str]:
    by_message: dict[tuple[str, str], list[str]] = {}
    for file, message, severity in zip(notes["file"], notes["message"], notes["severity"], strict=True):
        by_message.setdefault((message, severity), []).extend([] if is_missing(file) else [files[file]])
    shown: list[Note | str] = [
        Note(f"{message}.", SEVERITY_TONES[severity], "error" if severity == "error" else "", join(names, 3))
        for (message, severity), names in by_message.items()
    ]
    if len(shown) > _MOST_REMARKS:
        return [*shown[:_MOST_REMARKS], f"{len(shown) - _MOST_REMARKS:,} more remarks are in .notes."]
    return shown


def assumptions(frame: pd.DataFrame) -> list[str]:
    estimated, unknown = frame["reg_source"] == "estimate", ~frame["arch_known"]
    unbounded, unsized = frame["block_size_source"] == "assumed", frame["dynamic_shared_bytes"].isna()
    rests, strangers = "Occupancy{} rests on an assumption:", join(frame["arch"][unknown].unique())
    doubts = {
        "Registers{} are an estimate (≈), with its likely range; spills need ptxas.": estimated,
        f"{rests} blocks of {ASSUMED_BLOCK_SIZE} threads (?). You can set the block size.": unbounded,
        f"{rests} no dynamic shared memory (+ ?). You can set its size.": unsized,
        f"Occupancy{{}} is missing: the limits of {strangers} are not known.": unknown,
    }
    return [
        text.format("" if rows.all() else f" of {count(int(rows.sum()), 'kernel')}")
        for text, rows in doubts.items()
        if rows.any()
    ]


def configurations_report(
    frame: pd.DataFrame, findings: pd.DataFrame, notes: pd.DataFrame, probing: Sequence[str], limit: int
) -> Report:
    """Of `kl.compile_triton`: first those that are worth timing, by the work that each load feeds."""
    files = short_paths([*frame["file"].unique(), *notes["file"].dropna().unique()])
    ranked = frame.sort_values(["worth_timing", "arithmetic_per_load"], ascending=False, kind="stable")
    shown, given = ranked.head(limit), list(frame.columns[: frame.columns.get_loc("fits")])
    table = pd.DataFrame([cells(row, files) for row in shown.to_dict("records")], shown.index)
    table = table.join(shown[[*given, "worth_timing"]].add_prefix("_")).join(_codes(findings, shown.index))
    table["tensor cores"] = shown["tensor_cores"].map({True: "yes", False: "no"})
    table["verdict"] = shown["reason"].fillna("worth timing")
    table["position"] = frame.index.get_indexer(shown.index)

    def place_of(finding: Row) -> str:
        return f"#{frame.index.get_loc(finding['kernel_row'])} at {place(finding, {})}"

    varying = [name for name in given if frame[name].astype(str).nunique() > 1] or given
    columns = [
        Column("position", "#"),
        *(Column(f"_{name}", name.removeprefix("num_")) for name in varying),
        *(Column(name, right=True) for name in ("registers", "shared", "spills")),
        Column("occupancy", format=percent),
        Column("tensor cores"),
        PER_LOAD,
        Column("verdict", tone=lambda row: "good" if row["_worth_timing"] else "bad"),
    ]
    worth, name = int(frame["worth_timing"].sum()), short_name(frame["demangled"].iloc[0])
    scope = f"{count(len(frame), 'configuration')} of {name} on {frame['arch'].iloc[0]}"
    headline = f"Of {scope}, {worth or 'none'} {'are' if worth > 1 else 'is'} worth timing"
    blocks: list[Block] = [
        Table(table, columns, limit, total=len(frame)),
        _advised(findings, limit // 2, place_of),
        Notes([*file_notes(notes, files), "Nothing was run: only timing tells which is fastest.", *probing]),
    ]
    return Report(f"{worth} to time", "good" if worth else "bad", headline, blocks)
