"""The report that an emulation shows in a cell: the fault, or else the line that wastes most."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import pandas as pd
from markupsafe import Markup

from kernlab.display.blocks import Block, Column, Details, Facts, Note, Notes, Report, Table
from kernlab.display.findings import SEVERITY_TONES
from kernlab.display.listing import Listing
from kernlab.display.markup import bar, tag
from kernlab.display.text import count, join, percent, show
from kernlab.display.theme import BLUE, ORANGE, Tone
from kernlab.ptx.emulator.analysis.estimate import RESOURCES
from kernlab.ptx.emulator.analysis.faults import place_of
from kernlab.ptx.emulator.analysis.ranking import (
    KernelTotal,
    Recurring,
    chosen_launch,
    distinct_findings,
    kernel_totals,
)
from kernlab.ptx.emulator.analysis.tables import Analysis, Counted
from kernlab.ptx.emulator.listing import Code, traffic, traffic_in_words
from kernlab.ptx.emulator.machine.state import Dim3

_FINDINGS_IN_A_CELL, _ROWS_IN_A_CELL, _ON_A_PAGE = 4, 6, 100
_BARS_IN_A_CELL = 5
_BAR_PIXELS, _BAR_CHARACTERS = 180, 24
_CODE_WIDTH = 56  # Characters.
_WASTES = {"PTX011": "an uncoalesced access", "PTX012": "a bank conflict"}


@dataclass(frozen=True)
class _Quoted:
    """Findings, with the code that they share right under them."""

    notes: Notes
    code: Listing

    def html(self) -> Markup:
        return self.notes.html() + self.code.html()

    def text(self) -> str:
        return f"{self.notes.text()}\n{self.code.text()}"

    def markdown(self) -> str:
        return f"{self.notes.markdown()}\n\n{self.code.markdown()}"


@dataclass(frozen=True)
class _Bars:
    """Milliseconds by resource, the largest first."""

    times: Mapping[str, float]

    def _rows(self) -> Iterator[tuple[str, float, str]]:
        for at, (name, time) in enumerate(self.times.items()):
            yield name, time / max(self.times.values()), f"{show(time)} ms" + ("" if at else ", the bound")

    def html(self) -> Markup:
        # In a narrow window the parts of a row wrap, each as a whole.
        part = "display:inline-block;white-space:nowrap"
        name_look = f"{part};width:{max(map(len, self.times))}ch;max-width:100%"
        rows = (
            tag(
                "div",
                tag("span", name, style=name_look),
                tag("span", bar(share, BLUE if at else ORANGE, _BAR_PIXELS), " ", words, style=part),
            )
            for at, (name, share, words) in enumerate(self._rows())
        )
        return tag("div", *rows, style="margin:4px 0 0 0;font-size:12.5px")

    def text(self) -> str:
        width = max(map(len, self.times))
        return "\n".join(
            f"{name:{width}}  {'█' * round(share * _BAR_CHARACTERS):{_BAR_CHARACTERS}}  {words}"
            for name, share, words in self._rows()
        )

    def markdown(self) -> str:
        return "\n".join(f"    {row}" for row in self.text().splitlines())


def report(launches: Sequence[Analysis], full: bool = False) -> Report:
    if not launches:
        return Report("NOTHING RAN", "muted", "No kernel was launched, so nothing was checked")
    found, lead = distinct_findings(launches), chosen_launch(launches, None)
    has_error = not all(each.passed for each in launches)
    # Until a fault is mended, the rest is a distraction. It folds away, and plain text leaves it out.
    first = [each for each in found if each.finding.is_fault or not has_error]
    is_open, rows = full or not has_error, _ON_A_PAGE if full else _ROWS_IN_A_CELL
    of = f" of {lead.name} (launch {lead.number})" if len(launches) > 1 else ""
    blocks = [
        *finding_blocks(first, _ON_A_PAGE if full else _FINDINGS_IN_A_CELL, len(launches) > 1),
        Notes(caveats(launches)),
        _kernels(kernel_totals(launches), rows) if len(launches) > 1 else None,
        Details("Access patterns", finding_blocks(found[len(first) :], rows, len(launches) > 1), is_open),
        Details(f"Counts{of}", [_totals(lead), _lines(lead, rows)], is_open),
        _estimate(lead, of, _ON_A_PAGE if full else _BARS_IN_A_CELL, is_open),
    ]
    return Report(*verdict(launches, found), headline(launches, found), blocks)


def verdict(launches: Sequence[Analysis], found: Sequence[Recurring]) -> tuple[str, Tone]:
    """Only launches that were checked whole are said to have no fault."""
    worst = found[0].finding if found else None
    tone: Tone = "warn" if worst and worst.severity == "warning" else "good"
    if worst and worst.is_fault:
        return ("FAULT", "bad") if worst.severity == "error" else ("POSSIBLE FAULT", "warn")
    if not all(each.record.is_complete for each in launches):
        return "STOPPED", "warn"
    if not all(each.record.is_fully_ordered for each in launches):
        return "PARTLY CHECKED", "warn"
    if any(each.record.is_sampled for each in launches):
        return "SAMPLED", "info" if tone == "good" else tone
    return "NO FAULT", tone


def headline(launches: Sequence[Analysis], found: Sequence[Recurring]) -> str:
    scope = f"Of {len(launches):,} launches, " if len(launches) > 1 else ""
    if found and found[0].finding.severity != "info":
        launch, finding, _ = found[0]
        place = place_of(launch.record.program, finding.instruction)
        if finding.is_fault:
            return f"{scope}{launch.name} {finding.title} at {place}"
        return f"{scope}{launch.name} wastes most on {_WASTES[finding.code]} at {place}"
    longest = kernel_totals(launches)[0].longest
    total, gpu = sum(each.estimate.total_ms for each in launches), longest.record.target.gpu.name
    subject = count(len(launches), "launch", "launches") if scope else longest.name
    if math.isnan(total):
        return f"{subject} ran for {gpu}, with no warning"
    time = f"{subject} would take an estimated {show(total)} ms on {gpu}"
    if scope:
        return f"{time}, the largest share in {longest.name}"
    return f"{time}, bound by {resource_in_words(longest.estimate.bound)}"


def resource_in_words(name: str | None) -> str:
    return RESOURCES.get(name or "", name or "")


def finding_blocks(found: Sequence[Recurring], limit: int, with_kernel: bool) -> list[Block]:
    """Each piece of advice is given once, and findings on the same lines share one quotation."""
    blocks: list[Block] = []
    advised = set()
    for (launch, _), neighbours in groupby(found[:limit], lambda each: (each.launch, _places(each))):
        notes, sides = [], []
        for _, finding, launches in neighbours:
            place = place_of(launch.record.program, finding.instruction)
            if with_kernel:
                which = count(launches, "launch", "launches") if launches > 1 else f"launch {launch.number}"
                place = f"{launch.name} at {place} ({which})"
            label = finding.code if finding.severity == "error" else f"{finding.code} {finding.severity}"
            advice = "" if finding.help in advised else finding.help
            advised.add(finding.help)
            notes.append(Note(finding.message, SEVERITY_TONES[finding.severity], label, place, advice))
            sides += [each for each in (finding.instruction, finding.other) if each is not None]
        blocks.append(_Quoted(Notes(notes), Code(launch).quote(sides)))
    if len(found) > limit:
        blocks.append(Notes([f".findings has {len(found) - limit:,} more."]))
    return blocks


def _places(found: Recurring) -> set[str]:
    sides = (found.finding.instruction, found.finding.other)
    return {place_of(found.launch.record.program, each) for each in sides if each is not None}


def caveats(launches: Sequence[Analysis]) -> list[Note | str]:
    """What was not checked, and what became of the arrays."""

    def which(some: Sequence[Analysis]) -> str:
        if len(launches) == 1:
            return "The launch"
        return f"{'Launch' if len(some) == 1 else 'Launches'} {join(str(each.number) for each in some)}"

    notes: list[Note | str] = []
    if stopped := [each for each in launches if not each.record.is_complete]:
        notes.append(
            Note(f"{which(stopped)} stopped early and wrote no array. The counts are partial.", "warn")
        )
    if sampled := [each for each in launches if each.record.is_sampled]:
        plans = [each.record.plan for each in sampled]
        ran, blocks = (
            sum(len(plan.block_numbers) for plan in plans),
            sum(math.prod(plan.grid) for plan in plans),
        )
        where = f" of {count(len(sampled), 'launch', 'launches')}" if len(launches) > 1 else ""
        words = f"{which(sampled)} ran as a sample, and wrote no array."
        if ran < blocks:
            words = f"Only {ran:,} of the {blocks:,} blocks{where} ran, so the others may have faults."
            words += " Counts are scaled to the grid, and no array was written."
        notes.append(Note(words, "info"))
    if shortened := [each for each in launches if each.record.skipped_iterations]:
        words = f"{which(shortened)} skipped through long loops, and nothing was checked from there on."
        notes.append(Note(f"{words} Their counts are scaled too.", "info"))
    if unordered := [each for each in launches if not each.record.is_fully_ordered]:
        words = f"{which(unordered)} synchronised more often than can be remembered"
        partly = "races through flags and locks were only partly checked. A smaller launch is checked whole."
        notes.append(Note(f"{words}, so {partly}", "warn"))
    if len(launches) == 1 and not any(launches[0].record.program.origins):
        notes.append("The PTX has no line information. Compile with -lineinfo to see lines of source.")
    return notes


def shape_in_words(shape: Dim3) -> str:
    axes = 3 if shape[2] > 1 else 2 if shape[1] > 1 else 1
    return " × ".join(map(show, shape[:axes]))


def _kernels(totals: Sequence[KernelTotal], limit: int) -> Table:
    whole, rows = sum(each.estimated_ms for each in totals), []
    for total in totals[:limit]:
        launch = total.longest
        findings = [finding for each in total.launches for finding in each.findings]
        severities = {finding.severity for finding in findings}
        rows.append(
            {
                "kernel": launch.name,
                "launches": len(total.launches),
                "grid": shape_in_words(launch.record.plan.grid),
                "block": shape_in_words(launch.record.plan.block),
                "estimated_ms": total.estimated_ms,
                "share": round(total.estimated_ms / whole, 2),
                "bound": launch.estimate.bound,
                "findings": " ".join(dict.fromkeys(finding.code for finding in findings)) or None,
                "tone": next((tone for name, tone in SEVERITY_TONES.items() if name in severities), ""),
            }
        )
    columns: list[Column | str] = ["kernel", "launches", "grid", "block", "estimated_ms"]
    columns += [Column("share", format=percent, gauge=True), Column("bound")]
    columns.append(Column("findings", tone=lambda row: row["tone"] or None))
    return Table(pd.DataFrame(rows), columns, limit, total=len(totals))


def _totals(launch: Analysis) -> Facts:
    plan, counts = launch.record.plan, launch.counts
    return Facts(
        {
            "grid": shape_in_words(plan.grid),
            "block": shape_in_words(plan.block),
            "thread instructions": counts["thread_instructions"],
            "FLOPs": counts["flops"] or None,
        }
    )


def busiest_lines(launch: Analysis, limit: int) -> tuple[list[Counted], int]:
    """Those with the largest share of the instructions, sectors or wavefronts; and how many there are.

    With no line information, each access is a line.
    """

    def load(counts: Mapping[str, int]) -> list[int]:
        return [
            counts["thread_instructions"],
            traffic(counts, "sectors")[0],
            traffic(counts, "wavefronts")[0],
        ]

    def share(line: Counted) -> float:
        return sum(part / whole for part, whole in zip(load(line.counts), wholes, strict=True) if whole)

    wholes, accessing = load(launch.counts), {each.instruction for each in launch.record.accesses}
    has_lines = any(launch.record.program.origins)
    lines = launch.by_line if has_lines else launch.by_instruction
    candidates = [at for at, line in enumerate(lines) if has_lines or line.instruction in accessing]
    kept = sorted(candidates, key=lambda at: -share(lines[at]))[:limit]
    return [lines[at] for at in sorted(kept)], len(lines)


def line_in_words(launch: Analysis, line: Counted) -> str:
    origins = launch.record.program.origins
    is_placed = origins[line.instruction.index] or not any(origins)
    return place_of(launch.record.program, line.instruction.index) if is_placed else "no line"


def _lines(launch: Analysis, limit: int) -> Table:
    (lines, total), code = busiest_lines(launch, limit), Code(launch)
    has_lines = any(launch.record.program.origins)
    tones = {
        (place_of(launch.record.program, each.instruction), each.code): SEVERITY_TONES[each.severity]
        for each in reversed(launch.findings)
    }
    rows = [
        {
            "line": line_in_words(launch, line),
            "code": code.source_of(line.instruction.index) if has_lines else line.instruction.text,
            "instructions": line.counts["thread_instructions"] / launch.counts["thread_instructions"],
            "lanes": line.counts["active_lanes"],
            **{unit: traffic_in_words(line.counts, unit) or None for unit in ("sectors", "wavefronts")},
        }
        for line in lines
    ]
    columns: list[Column | str] = [
        "line",
        Column("code", width=_CODE_WIDTH),
        Column("instructions", "instr.", "{:.0%}".format, gauge=True),
        Column("lanes", format="{:.0%}".format),
        Column("sectors", right=True, tone=lambda row: tones.get((row["line"], "PTX011"))),
        Column("wavefronts", right=True, tone=lambda row: tones.get((row["line"], "PTX012"))),
    ]
    return Table(pd.DataFrame(rows), columns, limit, ".lines" if has_lines else ".instructions", total)


def resource_times(launch: Analysis) -> dict[str, float]:
    """The largest first."""
    ordered = sorted(launch.estimate.resource_ms.items(), key=lambda each: -each[1])
    return {resource_in_words(name): time for name, time in ordered}


def why_no_estimate(launch: Analysis) -> str:
    gpu = launch.record.target.gpu.name
    cause = f"the rates of {gpu} are not known" if launch.record.is_complete else "the launch stopped early"
    return f"There is no estimate of time, as {cause}"


def _estimate(launch: Analysis, of: str, limit: int, is_open: bool) -> Block | None:
    if not (times := resource_times(launch)):
        return Notes([f"{why_no_estimate(launch)}."]) if is_open else None
    heading = f"Estimated time{of} on {launch.record.target.gpu.name}: {show(launch.estimate.total_ms)} ms"
    key = "Each bar estimates what one resource alone would need. They overlap, though never fully."
    return Details(heading, [_Bars(dict(list(times.items())[:limit])), Notes([key])], is_open)
