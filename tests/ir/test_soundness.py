"""kernlab against an interpreter, on random programs. KERNLAB_IR_PROGRAMS sets how many."""

import os
import re
from collections import Counter

import pandas as pd
import pytest

import kernlab as kl
from kernlab.ir import search
from tests.ir.programs import Program

PROGRAMS = int(os.environ.get("KERNLAB_IR_PROGRAMS", 120))


def holds(row, values):
    return all(
        (pd.isna(row.lower) or row.lower <= v) and (pd.isna(row.upper) or v <= row.upper) for v in values
    )


def point_of(witness, program):
    """The axes' values in words such as "thread (1, 2) at iteration r9 = 0"."""
    point = {name: int(value) for name, value in re.findall(r"(r\d+) = (\d+)", witness)}
    for kind, word in (("local", "thread"), ("group", "group")):
        names = [name for name, (own, _) in program.axes.items() if own == kind]
        if names:
            numbers = re.search(rf"{word} \(?([\d, ]+)", witness)[1]
            point |= zip(names, map(int, numbers.split(",")), strict=True)
    return point


def check(program):
    """Assert that nothing false is said of `program`, and count the verdicts."""
    report = kl.read_ir(program.run().text)
    assert set(report.findings.code) <= {"IR001", "IR009", "IR010", "IR011"}, program.text
    assert program.undefined or "IR009" not in set(report.findings.code), program.text
    for row in report.frame.itertuples():
        assert holds(row, program.values[row.line]), (row, program.text)
    verdicts = Counter()
    for row in report.accesses[report.accesses.buffer == "r1"].itertuples():
        indices, last = program.indices[row.line], program.length - program.accesses[row.line]
        outside = [point for index, points in indices.items() if not 0 <= index <= last for point in points]
        assert holds(row, indices), (row, program.text)
        if row.verdict == "safe":
            assert not outside, (row, program.text)
        elif row.verdict == "out_of_bounds":
            assert point_of(row.witness, program) in outside, (row, program.text)
        else:
            assert program.data or program.undefined, (row, program.text)
        verdicts[row.verdict] += 1
    return verdicts


@pytest.mark.parametrize("halving", [False, True], ids=["evaluated at once", "halved down to points"])
@pytest.mark.parametrize(("wild", "data"), [(True, True), (True, False), (False, False)])
def test_ranges_hold_and_verdicts_are_true(wild, data, halving, monkeypatch):
    """With no loaded value and nothing undefined, every access must also be decided."""
    if halving:
        monkeypatch.setattr(search, "_BATCH_WORK", 1)
        monkeypatch.setattr(search, "_STRIDE", 2)
    seeds = range(halving * PROGRAMS, (halving + 1) * PROGRAMS)
    verdicts = sum((check(Program(seed, wild, data)) for seed in seeds), Counter())
    assert min(verdicts["safe"], verdicts["out_of_bounds"]) > PROGRAMS / 2
