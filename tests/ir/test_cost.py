import random
from collections import Counter

import pytest

import kernlab as kl
from tests.ir.kernels import DUMPS, read


def test_a_product_has_2mnk_flops_in_both_forms():
    graph, lowered = kl.read_ir(DUMPS / "v017_matmul.txt").kernels.head(2).itertuples()
    assert graph.flops == lowered.flops == 2 * 64 * 48 * 32
    assert (graph.read_bytes, lowered.written_bytes, lowered.buffer_bytes) == (14336, 12288, 14336 + 12288)
    assert lowered.read_bytes == 16 * 48 * 32 * 5 * 4
    assert (lowered.groups, lowered.threads, lowered.total_threads) == ("16 × 48", "1", 768)
    assert lowered.intensity == lowered.flops / (lowered.read_bytes + lowered.written_bytes)


def test_guards_are_counted_exactly():
    kernel = kl.read_ir(DUMPS / "v017_gpu_matmul.txt").kernels.iloc[1]
    assert (kernel.flops, kernel.written_bytes, kernel.local_bytes) == (7000 * (2 * 64 + 15), 7000 * 4, 64)
    assert not kernel.cost_is_bound
    triangle = read("for r3 in 0..r2 {; r4: f32 = r1 * r1 + r1; r0[r3 @ Scalar] = r4; }").kernels
    assert triangle.flops[0] == 2 * sum(range(32))


def test_what_depends_on_data_is_a_bound_or_missing():
    guarded = read("r3: bool = param var shape=NULL; if r3 {; r0[r2 @ Scalar] = r1; }")
    assert (guarded.kernels.written_bytes[0], guarded.kernels.cost_is_bound[0]) == (128, True)
    assert "≤ 128 B" in repr(guarded)
    assert kl.read_ir(DUMPS / "v017_symbolic.txt").kernels.flops.isna().all()


def test_tensor_cores_and_tiles():
    kernels = kl.read_ir(DUMPS / "hand_rare_ops.txt").kernels
    assert list(kernels.flops[:2]) == [2 * 16 * 8 * 8 + 2 * 32, 2 * 32**3 + 3 * 32**2]


def warp(stride, dtype="f32", lanes=1, active=32, offset=0):
    """The sectors and the bank conflict of one warp's strided load."""
    layout = f"Vec({lanes})" if lanes > 1 else "Scalar"
    accesses = read(
        f"r3: {dtype} = param global shape=NULL; r4: {dtype} = storage local, len=99999; "
        f"r5: i64 = r2 * #{stride} + #{offset}; r6: bool = r2 < #{active}; "
        f"if r6 {{; r7: {dtype} = r3[r5 @ {layout}]; r8: {dtype} = r4[r5 @ {layout}]; }}"
    ).accesses
    return accesses.sectors[0], accesses.bank_ways[1]


@pytest.mark.parametrize(
    ("pattern", "cost"),
    [((1,), (4, 1)), ((0,), (1, 1)), ((2,), (8, 2)), ((32,), (32, 32)), ((33,), (32, 1)),
     ((1, "f16"), (2, 1)), ((1, "f64"), (8, 1)), ((4, "f32", 4), (16, 1)),
     ((8, "f32", 4), (32, 2)), ((1, "f32", 1, 32, 1), (5, 1))],
)  # fmt: skip
def test_textbook_patterns(pattern, cost):
    assert warp(*pattern) == cost


def test_warps_against_counting_bytes():
    rng = random.Random(0)
    for _ in range(40):
        stride, active, offset = rng.randrange(70), rng.randint(1, 32), rng.randrange(9)
        dtype, size = rng.choice([("u8", 1), ("f16", 2), ("f32", 4)])
        addresses = [(lane * stride + offset) * size for lane in range(active)]
        banks = Counter(word % 32 for word in {address // 4 for address in addresses})
        expected = len({address // 32 for address in addresses}), max(banks.values())
        assert warp(stride, dtype, 1, active, offset) == expected


def test_a_warp_spans_rows_of_a_narrow_group():
    head = "r0: f32 = param global mut shape=NULL; r1: f32 = 0; "
    head += "r3: i64 = local_8_index(1); r2: i64 = local_8_index(0)"
    assert read("r4: i64 = r3 * #64 + r2; r0[r4 @ Scalar] = r1", head=head).accesses.sectors[0] == 4
    assert read("r4: i64 = r2 * #64 + r3; r0[r4 @ Scalar] = r1", head=head).accesses.sectors[0] == 8


def test_a_kernel_without_threads_has_no_warps():
    assert kl.read_ir(DUMPS / "v017_matmul.txt").accesses.sectors.isna().all()
