"""Live registers and loops, against the textbook algorithms on sets."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ptx.samples import holding, read, row, without_log

NAMES = {"%r1": 1, "%r2": 1, "%r3": 1, "%rd1": 2, "%rd2": 2}
registers = st.sampled_from(sorted(NAMES))
simple = st.tuples(st.sampled_from(["write", "guarded", "store"]), registers, registers)


@st.composite
def programs(draw):
    """Any jumps at all, after every register has been loaded."""
    size = draw(st.integers(1, 14))
    jump = st.tuples(st.sampled_from(["jump", "branch", "exit"]), st.integers(0, size), st.none())
    return draw(st.lists(simple | jump, min_size=size, max_size=size))


def assemble(steps):
    forms = {
        "write": "ld.global.u32 {}, [{}];",
        "guarded": "@%p1 ld.global.u32 {}, [{}];",
        "store": "st.global.u32 [{}], {};",
        "jump": "bra L{};",
        "branch": "@%p1 bra L{};",
        "exit": "@%p1 exit;",
    }
    loads = [f"ld.global.u32 {name}, [0];" for name in NAMES]
    lines = [f"L{at}: {forms[kind].format(*rest)}" for at, (kind, *rest) in enumerate(steps)]
    return read("\n".join([*loads, *lines, f"L{len(steps)}:"])).instructions[len(NAMES) : -1]


def successors(steps):
    return [
        [a] * (kind in ("jump", "branch")) + [at + 1] * (kind != "jump")
        for at, (kind, a, _) in enumerate(steps)
    ] + [[]]


def reachable(after, start, avoiding=None):
    seen, waiting = set(), [start]
    while waiting:
        if (at := waiting.pop()) not in seen and at != avoiding:
            seen.add(at)
            waiting += after[at]
    return seen


@given(programs())
@settings(max_examples=80)
def test_liveness_equals_the_fixed_point(steps):
    after, before = successors(steps), [set() for _ in range(len(steps) + 1)]
    for _ in range(len(steps) + 1):
        for at, (kind, a, b) in enumerate(steps):
            live = set().union(*(before[each] for each in after[at]))
            reads = {"write": {b}, "guarded": {a, b}, "store": {a, b}}.get(kind, set())
            before[at] = (live - {a} if kind == "write" else live) | reads
    got = assemble(steps)["live_regs"].tolist()
    for at in reachable(after, 0) - {len(steps)}:
        assert got[at] == sum(NAMES[name] for name in set().union(*(before[each] for each in after[at])))


@given(programs())
@settings(max_examples=80)
def test_an_instruction_is_in_a_loop_if_it_can_reach_itself(steps):
    after, got = successors(steps), assemble(steps)["loop_depth"].tolist()
    for at in range(len(steps)):
        assert (got[at] > 0) == any(at in reachable(after, each) for each in after[at])


def test_loops_nest_and_a_jump_back_need_not_be_one():
    nested = "A: mov.u32 %r1, 0; B: mov.u32 %r2, 0; @%p1 bra B; @%p2 bra A;"
    assert read(nested).instructions["loop_depth"].tolist() == [1, 2, 2, 1, 0]
    assert set(read("bra far; near: bra done; far: bra near; done:").instructions["loop_depth"]) == {0}


def test_names_belong_to_their_braces():
    spin = "{ .reg .b64 t; top: ld.global.u64 t, [0]; st.global.u64 [0], t; @%p1 bra top; }"
    body = f".reg .b32 t; ld.global.u32 t, [0]; {spin} mov.u32 %r1, 0; {spin} st.global.u32 [0], t;"
    table = read(body).instructions
    assert table["loop_depth"].tolist() == [0, 1, 1, 1, 0, 1, 1, 1, 0, 0]
    assert table["live_regs"].tolist() == [1, 3, 1, 1, 1, 3, 1, 1, 0, 0]


def test_an_indexed_branch_reaches_each_target():
    body = (
        "ld.global.u32 %r1, [0]; ways: .branchtargets a, b; brx.idx %r2, ways; a: exit; b: st.u32 [0], %r1;"
    )
    assert read(body).instructions["live_regs"].tolist() == [1, 1, 0, 0, 0]


def test_a_value_that_one_path_never_sets_is_not_live_from_the_start():
    body = "mov.u32 %r2, 0; @%p1 bra a; a: @%p1 bra b; ld.global.u32 %r1, [0]; b: st.u32 [0], %r1;"
    assert read(body).instructions["live_regs"].tolist() == [0, 0, 0, 1, 0, 0]


def test_values_of_parameters_alone_are_left_out():
    body = "ld.param.u64 %rd1, [p]; add.s64 %rd2, %rd1, 8; mov.u32 %r1, %tid.x; st.u32 [%rd2], %r1;"
    assert read(body).instructions["live_regs"].tolist() == [0, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("bounds", "cap"),
    [(".maxnreg 40", 40), (".maxntid 1024", 64), (".maxntid 256 .minnctapersm 3", 80), ("", 255)],
)
def test_the_estimate_honours_launch_bounds(bounds, cap):
    kernel = row(read(holding(390), bounds))
    assert (kernel["regs_per_thread"], kernel["regs_high"], kernel["peak_live"]) == (cap, cap, 390)


def test_a_kernel_that_shares_out_registers_takes_its_cap():
    assert row(without_log("nvcc_hopper_sm90a"), "moves_registers")["regs_per_thread"] == 168
