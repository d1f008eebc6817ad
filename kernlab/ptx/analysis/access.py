"""How each kernel's lanes land on sectors and banks, by the emulator's probe of one block."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import accumulate

import pandas as pd

from kernlab.core.collector import collector_paused
from kernlab.core.errors import InputError
from kernlab.core.frames import TEXT, typed_frame
from kernlab.core.notices import progress
from kernlab.display.text import count, join
from kernlab.ptx.analysis.finding import AccessPatterns, Finding
from kernlab.ptx.analysis.sites import Sites
from kernlab.ptx.analysis.subject import Subject
from kernlab.ptx.names import Row, short_name
from kernlab.ptx.parse.module import parse
from kernlab.ptx.sources import Unit

# Probing an instruction takes about twice as long as assembling it. Every file may have this many probed,
# and a larger one this share of its own. A binary has no share, as it is read without waiting for ptxas.
BUDGET_INSTRUCTIONS, _BUDGET_SHARE = 20_000, 0.25
_MOVES = ("global_accesses", "shared_accesses", "generic_accesses")


def probe_all(subjects: Collection[Subject]) -> None:
    """Give each kernel that its file's budget covers its `patterns` or its `probe_failure`."""
    by_file: dict[Unit, list[Subject]] = defaultdict(list)
    for subject in filter(_has_accesses, subjects):
        by_file[subject.unit].append(subject)
    _probe_each(subject for unit, own in by_file.items() for subject in _within_budget(unit, own))


def probe_changed(subjects: Collection[Subject], others: Collection[Subject]) -> None:
    """Past the budget, those whose code is not among `others`: a gate must not miss them."""
    left = [each for each in subjects if _has_accesses(each) and _is_untried(each) and not each.unit.built]
    if left:
        unchanged = set(_codes([each for each in others if not each.unit.built]).values())
        codes = _codes(left)
        _probe_each(each for each in left if codes[each.unit, each.facts.line] not in unchanged)


def _codes(subjects: Collection[Subject]) -> dict[tuple[Unit, int | None], int]:
    """A hash of the statements of each kernel of their files, by its file and line."""
    return {
        (unit, kernel.line): hash(tuple(statement.text for statement in module.body(kernel)))
        for unit in {subject.unit for subject in subjects}
        for module in parse(unit.text)
        for kernel in module.functions
        if kernel.is_kernel
    }


def _within_budget(unit: Unit, subjects: Collection[Subject]) -> list[Subject]:
    """The smallest first, and always one."""
    ordered = sorted(subjects, key=lambda subject: subject.facts.counts["instructions"])
    spent = list(accumulate(subject.facts.counts["instructions"] for subject in ordered))
    budget = max(BUDGET_INSTRUCTIONS, 0 if unit.built else _BUDGET_SHARE * spent[-1])
    return ordered[: max(bisect_right(spent, budget), 1)]


def _probe_each(subjects: Iterable[Subject]) -> None:
    if waiting := list(filter(_is_untried, subjects)):
        for subject in progress(waiting, "probing accesses", unit="kernel"):
            with collector_paused():
                _probe(subject)


def _has_accesses(subject: Subject) -> bool:
    return any(subject.facts.counts.get(kind) for kind in _MOVES)


def _is_untried(subject: Subject) -> bool:
    return subject.patterns is None and subject.probe_failure is None


def _probe(subject: Subject) -> None:
    from kernlab.ptx.emulator.probe import probe  # Slow to import, and `.frame` does without it.

    facts = subject.facts
    try:
        found = probe(subject.unit, facts.name, facts.line, subject.block)
    except InputError as error:
        subject.probe_failure = error.cause
        return
    except Exception as error:  # PTX that no assembler has checked must not cost the rest of the report.
        subject.probe_failure = f"the emulator failed ({type(error).__name__}: {error})"
        return
    findings = [(str(row["code"]), _finding(row)) for row in found.findings]
    subject.patterns = AccessPatterns(
        found.accesses, findings, found.assumed, found.traffic, found.ideal_traffic
    )


def _finding(row: Row) -> Finding:
    source = None if row.get("source_line") is None else (row["source_file"], row["source_line"])
    sites = Sites(total=1, lines=(row["line"],), source=source)
    return Finding(row["severity"], row["message"], sites, row["help"], row["cost"])


def accesses_table(subjects: Mapping[int, Subject]) -> pd.DataFrame:
    """`subjects` are by the label of their row."""
    from kernlab.ptx.emulator.probe import ACCESS_COLUMNS

    rows = (
        {**access, "file": subject.unit.name, "kernel_row": label}
        for label, subject in subjects.items()
        if subject.patterns
        for access in subject.patterns.accesses
    )
    return typed_frame(rows, {"file": TEXT, **ACCESS_COLUMNS, "kernel_row": "int64"})


def probing_notes(subjects: Collection[Subject]) -> list[str]:
    """What the access patterns rest on, and whose are unknown."""
    notes: list[str] = []
    if len(assumed := {subject.patterns.assumed for subject in subjects if subject.patterns}) == 1:
        notes += assumed
    elif assumed:
        notes.append(
            "Access patterns come from emulating one block of each kernel with assumed arguments. "
            ".explore() says what was assumed for each."
        )
    if failed := [subject for subject in subjects if subject.probe_failure]:
        names = join(dict.fromkeys(short_name(subject.facts.demangled) for subject in failed), 3)
        notes.append(f"The access patterns of {names} are unknown: {failed[0].probe_failure}")
    if skipped := sum(_has_accesses(subject) and _is_untried(subject) for subject in subjects):
        notes.append(
            f"The access patterns of {count(skipped, 'kernel')} are unknown, as only the smaller kernels "
            "of a large file are probed. Pick others with .query()."
        )
    return notes
