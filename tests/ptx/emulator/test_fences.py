"""Fences and atomics order accesses only within their scope."""

import itertools

import pytest

import kernlab as kl
from tests.ptx.emulator.launching import errors, ints, ptx, run_cuda

LAST_BLOCK = """__global__ void k(KIND int *parts, unsigned *done, int *total) {
    parts[blockIdx.x] = blockIdx.x;
    FENCE;
    if (atomicInc(done, gridDim.x) < gridDim.x - 1) return;
    int sum = 0;
    for (int block = 0; block < gridDim.x; ++block) sum += parts[block];
    *total = sum;
}"""


def races(run):
    return run.findings.query("code == 'RUN003'")


@pytest.mark.parametrize(("kind", "severity"), [("", "error"), ("volatile", "warning")])
@pytest.mark.parametrize("fence", ["", "__threadfence_block()", "__threadfence()", "__threadfence_system()"])
def test_the_last_block_needs_a_fence_for_the_whole_gpu(kind, severity, fence):
    source = LAST_BLOCK.replace("KIND", kind).replace("FENCE", fence)
    found = races(run_cuda(source, grid=5, block=1, args=(ints(5), ints(1), ints(1))))
    if fence in ("", "__threadfence_block()"):
        assert set(found["severity"]) == {severity}
        assert "call __threadfence()" in found["help"].iloc[0]
        assert ("only within a block" in found["help"].iloc[0]) == bool(fence)
    else:
        assert found.empty


def test_a_volatile_read_that_takes_whatever_is_there_is_no_finding():
    source = """__global__ void k(volatile int *found, int *tries) {
        if (blockIdx.x == 1) *found = 1;
        if (!*found) atomicAdd(tries, 1);
    }"""
    assert races(run_cuda(source, grid=3, args=(ints(1), ints(1)))).empty


@pytest.mark.parametrize(("index", "is_right"), [("blockIdx.x", True), ("0", False)])
def test_an_atomic_of_a_block_races_with_other_blocks(index, is_right):
    source = f"__global__ void k(int *counts) {{ atomicAdd_block(counts + {index}, 1); }}"
    run = run_cuda(source, grid=2, args=(ints(2),))
    assert run.passed == is_right
    assert is_right or "GPU's scope" in races(run)["help"].iloc[0]


SIGNALS = {  # By whether it reaches other blocks.
    "membar.cta; st.volatile.global.u32": False,
    "st.release.cta.global.u32": False,
    "fence.acq_rel.gpu; st.relaxed.gpu.global.u32": True,
    "st.release.sys.global.u32": True,
}


@pytest.mark.parametrize("route", [(0, 32, 64), (0, 64, 96), (64, 96, 65), (0, 64, 128)])
def test_a_message_arrives_if_each_hop_is_within_its_scope(route):
    """Three threads of blocks of 64 hand a value on. A wide hop also carries what a narrow one brought."""
    for first, second in itertools.product(SIGNALS, repeat=2):
        body = f"""mov.u32 %x, %ctaid.x; mad.lo.u32 %t, %x, 64, %t;
            setp.ne.u32 %q, %t, {route[0]}; @%q bra RELAY;
            st.global.u32 [%p], 7; {first} [%p+4], 1; ret;
            RELAY: setp.ne.u32 %q, %t, {route[1]}; @%q bra LAST;
            WAIT: ld.volatile.global.u32 %y, [%p+4]; setp.eq.u32 %q, %y, 0; @%q bra WAIT;
            {second} [%p+8], 1; ret;
            LAST: setp.ne.u32 %q, %t, {route[2]}; @%q ret;
            AGAIN: ld.volatile.global.u32 %y, [%p+8]; setp.eq.u32 %q, %y, 0; @%q bra AGAIN;
            ld.global.u32 %y, [%p]; st.global.u32 [%p+12], %y;"""
        hops = zip((first, second), itertools.pairwise(route), strict=True)
        arrives = all(SIGNALS[signal] or a // 64 == b // 64 for signal, (a, b) in hops)
        run = kl.emulate(ptx(body), grid=3, block=64, args=(ints(4),))
        assert errors(run) == (set() if arrives else {"RUN003"}), (first, second)
