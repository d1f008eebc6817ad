"""Threads that diverge, wait and spin."""

from pathlib import Path

import numpy as np
import pytest

import kernlab as kl
from tests.ptx.emulator.launching import errors, ints, ptx, run_cuda

SOURCE = Path(__file__).with_name("synchronised.cu").read_text()


@pytest.mark.parametrize("backward", [0, 1])
def test_a_block_may_wait_for_any_that_is_resident(backward):
    sums = ints(40)
    assert run_cuda(SOURCE, "chained", 40, 1024, (backward, ints(40), sums), gpu="T4")
    assert list(sums[:: -1 if backward else 1]) == list(range(1, 41))


def test_waiting_for_a_block_that_cannot_start_is_a_deadlock():
    sums = ints(41)
    run = run_cuda(SOURCE, "chained", 41, 1024, (1, ints(41), sums), gpu="T4")
    assert errors(run) == {"RUN005"} and "40 blocks" in run.findings["help"][0] and not sums.any()


def test_a_sample_does_not_blame_a_wait_for_a_block_that_it_left_out():
    run = run_cuda(SOURCE, "chained", 1000, 256, (0, ints(1000), ints(1000)), sample=True)
    assert run.passed and list(run.findings["code"]) == ["RUN005"]


def test_a_loop_that_never_advances_is_told_from_a_long_one():
    body = """
        ld.global.u32 %y, [%p]; mov.u32 %x, 0;
        AGAIN: add.u32 %v0, %v0, 2; add.u32 %x, %x, %y; setp.lt.u32 %q, %x, 5000; @%q bra AGAIN;
        st.global.u32 [%p], %v0;
    """
    step = np.int32([1])
    assert kl.emulate(ptx(body), grid=1, block=1, args=(step,)) and step[0] == 10_000
    assert errors(kl.emulate(ptx(body), grid=1, block=1, args=(ints(1),))) == {"RUN005"}


def test_lanes_that_wait_for_each_other_at_different_barriers():
    body = "setp.lt.u32 %q, %t, 16; @%q bra FIRST; bar.sync 0; ret; FIRST: bar.warp.sync -1;"
    assert errors(kl.emulate(ptx(body), grid=1, block=32, args=(None,))) == {"RUN005"}


def test_diverged_threads_meet_again_wherever_the_compiler_put_the_branch():
    body = """
        and.b32 %x, %t, 1; setp.eq.u32 %q, %x, 0; @%q bra RARE;
        JOIN: mad.wide.u32 %a, %t, 4, %p; st.global.u32 [%a], %x; ret;
        RARE: mov.u32 %x, 7; bra JOIN;
    """
    out = ints(32)
    run = kl.emulate(ptx(body), grid=1, block=32, args=(out,))
    assert list(out) == [7, 1] * 16 and run.frame["global_store_requests"][0] == 1


def test_loops_of_different_lengths():
    source = """__global__ void k(int *steps) {
        int i = blockIdx.x * blockDim.x + threadIdx.x, count = 0;
        for (long n = i + 1; n != 1; ++count) n = n % 2 ? 3 * n + 1 : n / 2;
        steps[i] = count;
    }"""

    def collatz(n):
        return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)

    steps = ints(150)
    run = run_cuda(source, grid=3, block=50, args=(steps,))
    assert list(steps) == [collatz(n) for n in range(1, 151)] and run.frame["active_lanes"][0] < 0.5


def test_an_endless_loop_that_changes_memory_meets_the_time_limit():
    counter = ints(1)
    source = "__global__ void k(int *x) {\n while (atomicAdd(x, 2) != 1) {}\n}"
    with pytest.raises(kl.InputError, match=r"line 2: .*time_limit_s"):
        run_cuda(source, args=(counter,), time_limit_s=0.05)
    assert not counter.any()
