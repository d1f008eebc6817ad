"""The reports that an analysis shows in a cell."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from kernlab.display.blocks import Block, Column, Details, Note, Notes, Report, Table
from kernlab.display.findings import findings_block, tally
from kernlab.display.text import count, join, short_paths, show, size
from kernlab.display.theme import Tone
from kernlab.ir.listing import AnnotatedKernel, choose
from kernlab.ir.ops import IrKernel
from kernlab.ir.tables import IrTables

_Place: TypeAlias = Callable[[int, int], str]  # A kernel's number and a line, in words.

_WASTEFUL = 2  # Times the least sectors, or ways of bank conflict, from which an access is pointed out.


class _Room(NamedTuple):
    """How many of each a report shows."""

    notes: int
    kernels: int
    listings: int


class _Excerpt(NamedTuple):
    lines: int
    height: int | None  # Pixels, past which it scrolls.


class _Conclusion(NamedTuple):
    label: str
    tone: Tone
    headline: str


_IN_A_CELL, _ON_A_PAGE = _Room(notes=6, kernels=10, listings=1), _Room(notes=100, kernels=200, listings=24)
_AROUND_A_FINDING, _FOLDED_AWAY = _Excerpt(24, None), _Excerpt(100, 420)
_PAGE_EXCERPT, _WHOLE_LISTING = _Excerpt(600, 520), _Excerpt(20_000, 640)


def kernels_report(
    kernels: Sequence[IrKernel], tables: IrTables, skipped: Sequence[str], full: bool
) -> Report:
    if tables.kernels.empty:
        return Report("0 ops", "muted", "There is nothing to show.")
    files = short_paths(tables.kernels["file"].unique())
    room = _ON_A_PAGE if full else _IN_A_CELL

    def place(kernel: int, line: int) -> str:
        file = f"{files[kernels[kernel].file]}, " if len(files) > 1 else ""
        return f"{file}kernel {kernel}, line {line}"

    findings = tables.findings
    blocks: list[Block] = [
        findings_block(findings, map(place, findings["kernel"], findings["line"]), room.notes),
        _undecided(tables.accesses, place, room.notes),
        _kernel_table(tables.kernels, files, room.kernels),
        Notes([*_memory_notes(tables.accesses, place), *_caveats(kernels, tables, files, skipped)]),
        *_listings(kernels, tables, room.listings, full),
    ]
    return Report(*_conclusion(tables), blocks)


def listing_report(kernel: IrKernel, tables: IrTables) -> Report:
    """`tables` hold this kernel alone."""
    label, tone, headline = _conclusion(tables)
    code = AnnotatedKernel(kernel, tables).around_focus(*_WHOLE_LISTING)
    return Report(label, tone, f"Kernel {kernel.number} · {headline}", [code])


def kernel_verdict(kernel: IrKernel, tables: IrTables) -> Report:
    """The headline alone, for one of the kernels in `tables`."""
    own = tables.with_ops(tables.frame[tables.frame["kernel"] == kernel.number])
    return Report(*_conclusion(own))


def _conclusion(tables: IrTables) -> _Conclusion:
    verdicts = tables.accesses["verdict"].value_counts()
    outside, unknown = int(verdicts.get("out_of_bounds", 0)), int(verdicts.get("unknown", 0))
    opaque = int(tables.kernels["opaque_ops"].sum())
    others = tables.findings[~tables.findings["code"].isin(["IR001", "IR012"])]  # Those two are said apart.
    words, tone = tally(others)

    headline = f"{_bounds_in_words(tables, outside, unknown)}."
    if len(others):
        headline += f" Also {words}."
    if opaque:
        headline += f" The analysis is partial: {count(opaque, 'line')} not understood."

    if outside:
        return _Conclusion("OUT OF BOUNDS", "bad", headline)
    if tone == "bad":
        return _Conclusion("INVALID", "bad", headline)
    if opaque:
        return _Conclusion("PARTIAL", "warn", headline)
    if unknown:
        return _Conclusion("UNDECIDED", "warn", headline)
    if tables.accesses.empty:
        return _Conclusion(count(len(tables.kernels), "kernel"), "info", headline)
    return _Conclusion("SAFE", tone, headline)


def _bounds_in_words(tables: IrTables, outside: int, unknown: int) -> str:
    total = len(tables.accesses)
    accesses = count(total, "access", "accesses")
    undecided = f", and {unknown:,} cannot be decided" if unknown else ""
    if outside:
        return f"{outside:,} of {accesses} {'goes' if outside == 1 else 'go'} out of bounds{undecided}"
    if unknown:
        return f"{total - unknown:,} of {accesses} proved in bounds{undecided}"
    if not total:
        return "There is no lowered load or store to check"
    kernels = count(int((tables.kernels["form"] == "lowered").sum()), "lowered kernel")
    return (
        f"All {accesses} in {kernels} are in bounds" if total > 1 else f"{accesses} in {kernels} is in bounds"
    )


def _undecided(accesses: pd.DataFrame, place: _Place, limit: int) -> Notes:
    """A note for each reason in each kernel."""
    undecided = accesses[accesses["verdict"] == "unknown"]
    reasons = undecided.groupby(["kernel", "reason"], sort=False)["line"].agg(line="first", accesses="size")
    notes = []
    for row in reasons.head(limit).reset_index().itertuples():
        how_many = f" ({row.accesses:,} accesses)" if row.accesses > 1 else ""
        notes.append(
            Note(f"Not decided, as {row.reason}{how_many}.", "warn", place=place(row.kernel, row.line))
        )
    return Notes(notes, len(reasons) - len(notes), ".accesses")


def _kernel_table(kernels: pd.DataFrame, files: dict[str, str], limit: int) -> Table:
    """A graph-form kernel is left out if its lowered form is there."""
    rows = kernels[~kernels["kernel"].isin(kernels["lowers"].dropna())]
    rows = rows.sort_values(["out_of_bounds", "unknown"], ascending=False, kind="stable")
    shown = rows.head(limit).copy()
    accesses = shown["safe"] + shown["out_of_bounds"] + shown["unknown"]
    shown["proved"] = [
        f"{safe:,} of {n:,}" if n else None for safe, n in zip(shown["safe"], accesses, strict=True)
    ]
    for name, words in (("flops", show), ("read_bytes", size), ("written_bytes", size)):
        costs = zip(shown[name], shown["cost_is_bound"], strict=True)
        shown[name] = [_cost(amount, is_bound, words) for amount, is_bound in costs]
    columns: list[Column | str] = [
        *([Column("file", format=files.__getitem__)] if len(files) > 1 else []),
        "kernel",
        Column("line", format=str),
        *(["form"] if (shown["form"] == "graph").any() else []),
        "ops",
        "groups",
        "threads",
        Column("flops", "FLOPs", right=True),
        Column("read_bytes", "reads", right=True),
        Column("written_bytes", "writes", right=True),
        Column("intensity", "FLOPs/byte"),
        Column("proved", "safe", right=True, tone=_tone),
    ]
    return Table(shown, columns, limit, ".kernels", len(rows))


def _cost(amount: int, is_bound: bool, words: Callable[[int], str]) -> str | None:
    if pd.isna(amount):
        return None
    return f"≤ {words(amount)}" if is_bound else words(amount)


def _tone(row: dict[str, Any]) -> Tone:
    if row["out_of_bounds"]:
        return "bad"
    return "warn" if row["unknown"] else "good"


def _memory_notes(accesses: pd.DataFrame, place: _Place) -> list[Note]:
    """The worst access to global memory and the worst to local memory, if they waste much."""
    notes = []
    for waste in (accesses["sectors"] / accesses["ideal_sectors"], accesses["bank_ways"]):
        if wasteful := int((waste >= _WASTEFUL).sum()):
            row = accesses.loc[waste.idxmax()]
            if row.scope == "local":
                cost = f"has a {show(row.bank_ways)}-way bank conflict"
            else:
                cost = f"takes {show(row.sectors)} sectors a warp, where {show(row.ideal_sectors)} would do"
            rest = f" It is the worst of {wasteful:,} such accesses." if wasteful > 1 else ""
            message = f"In sampled warps, the {row.op} of {row.buffer} {cost}.{rest}"
            notes.append(Note(message, "info", place=place(row.kernel, row.line)))
    return notes


def _caveats(
    kernels: Sequence[IrKernel], tables: IrTables, files: dict[str, str], skipped: Sequence[str]
) -> list[str]:
    shown = [kernels[number] for number in tables.kernels["kernel"].tolist()]
    notes = []
    if open_ended := [files[kernel.file] for kernel in shown if not kernel.terminated]:
        notes.append(
            f"The last kernel of {join(open_ended)} lacks zyx's two closing empty lines. "
            "If it was cut there, the rest is not checked."
        )
    lowered = {kernel.lowers for kernel in kernels}
    if never_lowered := sum(kernel.is_graph and kernel not in lowered for kernel in shown):
        notes.append(
            f"{count(never_lowered, 'graph-form kernel')} had no lowered form to check. "
            "ZYX_DEBUG=12 prints both."
        )
    if skipped:
        notes.append(f"Skipped, as they hold no IR: {join(short_paths(skipped).values())}.")
    return notes


def _listings(kernels: Sequence[IrKernel], tables: IrTables, limit: int, full: bool) -> list[Block]:
    """First the kernel that most needs a look, open if something is wrong; then those with findings."""
    first = choose(tables, None)
    ranked = dict.fromkeys([first, *tables.findings["kernel"].tolist(), *tables.kernels["kernel"].tolist()])
    blocks: list[Block] = []
    for number in list(ranked)[:limit]:
        annotated = AnnotatedKernel(kernels[number], tables)
        is_open = number == first and bool(annotated.findings)
        in_a_cell = _AROUND_A_FINDING if is_open else _FOLDED_AWAY
        code = annotated.around_focus(*(_PAGE_EXCERPT if full else in_a_cell))
        rest = Notes([f".listing({number}) shows the whole kernel."]) if code.before or code.after else None
        blocks.append(Details(f"Listing of kernel {number}", [code, rest], is_open))
    return blocks
