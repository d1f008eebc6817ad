import pytest

import kernlab as kl
from kernlab.ir import search
from tests.ir.kernels import ALL, DUMPS, read, text

STORE = "r0[r9 @ Scalar] = r1"
CUBE = (
    "r0: f32 = param global mut shape=NULL; r1: f32 = 0; r20: i64 = 4096; "
    "r2: i64 = group_r20_index(0) over r20; r3: i64 = group_r20_index(1) over r20; "
    "r4: i64 = group_r20_index(2) over r20; r5: i64 = r2 * r20 + r3; r6: i64 = r5 * r20 + r4"
)
UNDECIDABLE = {"v017_gather": [141], "v017_symbolic": [43]}


@pytest.mark.parametrize("path", ALL, ids=lambda path: path.stem)
def test_generated_kernels_raise_no_alarm(path):
    report = kl.read_ir(path)
    if report.kernels.lowers.notna().any():
        assert report.findings.empty
        assert list(report.accesses.query("verdict != 'safe'").line) == UNDECIDABLE.get(path.stem, [])
    else:
        assert "safe" not in set(report.accesses.query("scope == 'global'").verdict)


@pytest.mark.parametrize("name", ["conv_strided", "matmul_4096", "attention"])
def test_a_buffer_that_is_one_too_short_is_caught(name):
    path = kl.example(f"ir/{name}.txt")
    used = kl.read_ir(path).accesses.query("scope == 'global'")
    lengths = {(row.kernel, row.buffer): row.length - 1 for row in used.itertuples()}
    caught = kl.read_ir(path, lengths=lengths).accesses.query("verdict == 'out_of_bounds'")
    assert set(zip(caught.kernel, caught.buffer, strict=True)) == set(lengths)


def test_planted_defects():
    report = kl.read_ir(DUMPS / "hand_defects.txt")
    assert list(report.accesses.verdict) == [
        "out_of_bounds",
        "out_of_bounds",
        "safe",
        "out_of_bounds",
        "unknown",
    ]
    assert list(report.accesses.witness.dropna()) == ["thread 63", "thread 0", "thread 62"]
    assert sorted(zip(report.findings.line, report.findings.code, strict=True)) == [
        (10, "IR001"), (12, "IR001"), (16, "IR001"), (16, "IR010"),
        (18, "IR003"), (19, "IR002"), (20, "IR004"),
    ]  # fmt: skip
    assert "Thread 63 writes element 64 of r1" in report.findings.message[0]


@pytest.mark.parametrize(
    ("body", "length"),
    [
        (f"r9: i64 = r6 + #0; {STORE}", 4096**3),
        (f"r7: i64 = r6 / #37; r8: i64 = r7 * #37; r9: i64 = r6 - r8; {STORE}", 37),
        (f"r7: i64 = r6 / #37; r8: i64 = r6 % #37; r9: i64 = r7 * #37 + r8; {STORE}", 4096**3),
        (f"r7: i64 = r3 + r4; r8: bool = r2 >= r7; r9: i64 = r2 - r7; if r8 {{; {STORE}; }}", 4096),
        (f"r7: i64 = r3 + r4; r8: bool = r7 < r20; r9: i64 = r5 + r4; if r8 {{; {STORE}; }}", 4096**2),
        (f"r8: bool = r6 == #12345678901; r9: i64 = r4 + #1; if r8 {{; {STORE}; }}", 12345678901 % 4096 + 2),
        (f"r9: i64 = r6 % #1000003; {STORE}", 1000003),
        (f"r7: bool = r6 < #50000000000; r8: i64 = i64(r7); r9: i64 = r8 * r6; {STORE}", 50_000_000_000),
    ],
)
def test_69_billion_points_are_decided_to_the_element(body, length):
    assert list(read(body, length, CUBE).accesses.verdict) == ["safe"]
    assert list(read(body, length - 1, CUBE).accesses.verdict) == ["out_of_bounds"]


def test_past_the_cap_is_unknown_and_starves_no_other_access(monkeypatch):
    monkeypatch.setattr(search, "MAX_WORK", 1 << 22)
    monkeypatch.setattr(search, "_KERNEL_WORK", 1 << 23)
    hard = f"r7: i64 = r6 + r4; r9: i64 = r7 - r6; {STORE}; {STORE}; {STORE}; {STORE}"
    accesses = read(f"{hard}; r0[r5 @ Scalar] = r1", 4096, CUBE).accesses
    assert list(accesses.verdict) == ["unknown"] * 4 + ["out_of_bounds"]
    assert "cap" in accesses.reason[0]


DATA = "r3: i64 = param var shape=NULL"
WITHIN = "r4: bool = r3 >= #0; r5: bool = r3 < #16; r6: bool = r4 && r5"


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        (f"{DATA}; r0[r3 @ Scalar] = r1", "unknown"),
        (f"{DATA}; r9: i64 = r3 % #16; {STORE}", "unknown"),
        (f"{DATA}; r9: i64 = r3 & #15; {STORE}", "safe"),
        (f"{DATA}; {WITHIN}; if r6 {{; r0[r3 @ Scalar] = r1; }}", "safe"),
        (f"{DATA}; {WITHIN}; r7: i64 = i64(r6); r9: i64 = r7 * r3; {STORE}", "safe"),
        (f"{DATA}; {WITHIN}; if r6 {{; r0[r2 @ Scalar] = r1; }}", "unknown"),
        (f"{DATA}; for r4 in 0..r3 {{; r0[r2 @ Scalar] = r1; }}", "unknown"),
        (f"{DATA}; r4: i64 = group_r3_index(0) over r3; r0[r2 @ Scalar] = r1", "unknown"),
        ("for r4 in 0.. #0 {; r0[r2 @ Scalar] = r1; }", "safe"),
        ("r4: i64 = r2 / #2; for r9 in 0..r4 {; r0[r9 @ Vec(2)] = r77; }", "safe"),
        (f"r9: i64 = #15 / r2; {STORE}", "unknown"),
        (f"r4: bool = r2 != #0; if r4 {{; r9: i64 = #15 / r2; {STORE}; }}", "safe"),
        (f"r4: i64 = r2 << #62; r9: i64 = r4 >> #62; {STORE}", "out_of_bounds"),
        (f"r4: i64 = local_32_index(0); r5: i64 = r4 - r2; r9: i64 = abs(r5); {STORE}", "unknown"),
        (f"r4: i64 = stack[OpId(2), OpId(900)]; r9: i64 = r4.s1; r5: i64 = r2 + #3; {STORE}", "safe"),
        ("while r2 {; r0[r2 @ Scalar] = r1; }", "unknown"),
        ("break; r0[r2 @ Scalar] = r1", "unknown"),
        ("r4: bool = r2 < #16; if r4 {; barrier; } else {; r0[r2 @ Scalar] = r1; }", "unknown"),
        ("r0[ #0 @ Tile(2x2 st=14)] = r77", "safe"),
        ("r0[ #0 @ Tile(2x2 st=15)] = r77", "out_of_bounds"),
        ("r0[ #0 @ Tile(2x4 st=6)] = r77", "unknown"),
    ],
)
def test_verdicts_on_a_buffer_of_16(body, verdict):
    assert list(read(body, 16).accesses.verdict) == [verdict]


def test_a_witness_names_thread_group_and_iteration():
    body = "r3: i64 = group_r900_index(0) over #3; for r4 in 0.. #3 {; r5: i64 = r2 + r3; r9: i64 = r5 + r4"
    assert read(f"{body}; {STORE}; }}", 35).accesses.witness[0] == "thread 31 of group 2 at iteration r4 = 2"


def test_a_negative_index_is_wrong_whatever_the_length():
    assert list(read(f"r9: i64 = r2 - #1; {STORE}").accesses.verdict) == ["out_of_bounds"]


@pytest.mark.parametrize("lengths", [{"r0": 32}, {0: 32}, {(0, "r0"): 32, "r0": 1}, [32]])
def test_ways_to_give_lengths(lengths):
    assert list(kl.read_ir(text("r0[r2 @ Scalar] = r1"), lengths=lengths).accesses.verdict) == ["safe"]


@pytest.mark.parametrize("lengths", [{"r1": 32}, {(1, "r0"): 32}, {"r0": -1}, {"r0": 2.5}, [1, 2], 32, "r0"])
def test_lengths_that_cannot_apply_are_refused(lengths):
    with pytest.raises(kl.InputError, match="length"):
        kl.read_ir(text("r0[r2 @ Scalar] = r1"), lengths=lengths)


def test_lengths_reach_further_candidates_and_no_other_kernel():
    graph, lowered, _ = (DUMPS / "v017_moves.txt").read_text().split("\n\n\n")
    by_hand = kl.example("ir/difference.txt").read_text()
    report = kl.read_ir("\n\n\n".join([graph, lowered, lowered, by_hand]))
    assert report.accesses.length.fillna(-1).tolist() == [60, 48, 60, 48, -1, -1, -1]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("r3: i64 = r2 + r4; r4: i64 = 1", "IR002"),
        ("for r3 in 0..r2 {; }; r4: i64 = -r3", "IR003"),
        ("r3: f32 = r2 + r2", "IR004"),
        ("r3: u8 = 300", "IR004"),
        ("if r2 {; }", "IR004"),
        ("for r3 in 0..r1 {; }", "IR004"),
        ("r0[r2 @ Scalar] = r2", "IR004"),
        ("r3: f32 = r0[r1 @ Scalar]", "IR004"),
        ("r3: f32 = r1[r2 @ Scalar]", "IR004"),
        ("r0[ #0 @ Vec(4)] = r1", "IR004"),
        ("r3: f32 = r0[ #0 @ Vec(2)]; r4: f32 = r3.s2", "IR004"),
        ("r3: f32 = r0[ #0 @ Vec(2)]; r4: f32 = r0[ #0 @ Vec(4)]; r5: f32 = r3 + r4", "IR004"),
        ("}", "IR005"),
        ("for r3 in 0..r2 {", "IR005"),
        ("r3: f32 = param global shape=NULL; r3[r2 @ Scalar] = r1", "IR006"),
        ("r1: f32 = 1", "IR007"),
        ("r3: i64 = r2 ^ #32 // 0..=32", "IR008"),
        ("r3: f32 = r0[r2 @ Scalar] // 0..=30 load", "IR008"),
        ("r3: i64 = #8 % r2", "IR009"),
        ("r3: f32 = r0[r2 @ Vec(2)]", "IR010"),
    ],
)
def test_each_defect_is_one_finding(body, code):
    assert list(read(f"{body}; r0[r2 @ Scalar] = r1").findings.code) == [code]


def test_a_graph_may_store_through_a_view():
    head = "r0: i64 = 8; r1: f32 = param global shape=r0; r2: f32 = param global mut shape=r0"
    body = "r3: f32 = flip r{} axes=[0]; r3[r4294967295 @ Scalar] = r1"
    assert read(body.format(2), head=head).findings.empty
    assert list(read(body.format(1), head=head).findings.code) == ["IR006"]


def test_ranges_are_sound_where_the_printed_ones_are_not_and_unknown_is_missing():
    report = kl.read_ir(DUMPS / "v017_custom_bad_bounds.txt")
    ranges = {row.id: (row.lower, row.upper) for row in report.frame.dropna(subset="lower").itertuples()}
    assert (ranges[21], ranges[8], ranges[7], ranges[14]) == ((-100, 100), (0, 255), (9, 30), (0, 7))
    assert list(report.findings.line) == [12, 18, 19]
    gather = kl.read_ir(DUMPS / "v017_gather.txt").frame
    assert gather.query("op == 'load'")[["lower", "upper"]].isna().all(axis=None)
