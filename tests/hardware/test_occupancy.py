import io
import subprocess

import numpy as np
import pandas as pd
import pytest

import kernlab as kl
from kernlab.hardware.architectures import ARCHITECTURES
from kernlab.hardware.device import why_no_gpu
from tests.hardware import oracle


@pytest.fixture(scope="module")
def header(tmp_path_factory):
    binary = oracle.build(tmp_path_factory.mktemp("oracle"))
    if binary is None:
        pytest.skip("needs a C++ compiler and the cuda extra's cuda_occupancy.h")

    def ask(rows):
        done = subprocess.run(
            [binary], input=rows.to_csv(index=False), capture_output=True, text=True, check=True
        )
        return pd.read_csv(io.StringIO(done.stdout))

    return ask


@pytest.mark.parametrize("arch", ARCHITECTURES.values(), ids=ARCHITECTURES)
def test_equals_the_header(header, arch):
    rng, n = np.random.default_rng(arch.cc), 20_000
    near_a_step = rng.integers(0, 230, n) * 1024 // rng.integers(1, 9, n) + rng.integers(-1, 2, n)
    rows = pd.DataFrame(
        {
            "cc": arch.cc,
            "threads": rng.integers(1, 1100, n) >> rng.integers(0, 3, n) | 1,
            "registers": rng.integers(0, 260, n) >> rng.integers(0, 3, n),
            "static": rng.integers(0, 50_000, n) * (rng.random(n) < 0.3),
            "dynamic": near_a_step.clip(0) * (rng.random(n) < 0.5),
            "carveout": np.where(rng.random(n) < 0.5, -1, rng.integers(0, 101, n)),
            "barriers": (2 ** rng.uniform(-1, 6.2, n)).astype(int),
        }
    )
    rows.threads += rng.integers(0, 2, n)
    got = kl.occupancy(
        arch.name,
        block_size=rows.threads,
        regs_per_thread=rows.registers,
        shared_bytes=rows.static,
        dynamic_shared_bytes=rows.dynamic,
        barriers=rows.barriers,
        carveout=rows.carveout,
    )
    want = header(rows)
    for column in ("blocks_per_sm", "active_warps", "max_warps"):
        np.testing.assert_array_equal(got[column], want[column])
    assert all(ours.split()[0] in theirs for ours, theirs in zip(got.limiter, want.limiters, strict=True))
    np.testing.assert_array_equal(got.reason.notna(), want.blocks_per_sm == 0)


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pd.Categorical, lambda x: np.array(x, object)])
def test_architectures_broadcast(wrap):
    names = ["sm_90a", "T4", "sm_52", "T4", "8.6"]
    mixed = kl.occupancy(wrap(names), block_size=128, regs_per_thread=40, shared_bytes=20_000)
    alone = [kl.occupancy(n, block_size=128, regs_per_thread=40, shared_bytes=20_000) for n in names]
    assert list(mixed.arch) == names
    assert list(mixed.blocks_per_sm) == [frame.blocks_per_sm[0] for frame in alone]


def test_a_grid_gives_a_row_for_each_point_and_owns_its_data():
    sizes = np.array([64, 128, 256], np.int32)
    frame = kl.occupancy("sm_80", block_size=sizes[:, None], regs_per_thread=np.array([32, 255], np.uint8))
    sizes[:] = 1
    assert list(frame.block_size) == [64, 64, 128, 128, 256, 256]
    assert list(frame.blocks_per_sm) == [32, 4, 16, 2, 8, 1]
    assert all(dtype.itemsize >= 4 for dtype in frame.dtypes if dtype.kind in "iu")
    assert frame.carveout.isna().all()


def test_a_series_keeps_its_index_and_nothing_gives_no_rows():
    registers = pd.Series([32, 64], index=["a", "b"])
    assert list(kl.occupancy("sm_80", block_size=256, regs_per_thread=registers).index) == ["a", "b"]
    assert kl.occupancy([], block_size=[], regs_per_thread=[]).empty


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"block_size": 2**40}, "threads"),
        ({"regs_per_thread": 300}, "registers"),
        ({"block_size": 1024, "regs_per_thread": 65}, "registers"),
        ({"shared_bytes": 2**31 - 1, "dynamic_shared_bytes": 2**31 - 1}, "shared memory"),
    ],
)
def test_what_cannot_launch_says_why(change, why):
    row = kl.occupancy("sm_90", **{"block_size": 256, "regs_per_thread": 32} | change).iloc[0]
    assert (row.blocks_per_sm, row.occupancy) == (0, 0)
    assert why in row.reason


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"arch": "sm_91"}, "sm_91"),
        ({"arch": "MI300X"}, "not an NVIDIA"),
        ({"arch": ["sm_80", None]}, "missing"),
        ({"block_size": 0}, "block_size must be at least 1"),
        ({"regs_per_thread": 32.5}, "whole"),
        ({"regs_per_thread": [32, None]}, "whole"),
        ({"shared_bytes": "48K"}, "whole"),
        ({"shared_bytes": np.inf}, "at most"),
        ({"carveout": 101}, "at most 100"),
        ({"block_size": [1, 2], "barriers": [1, 2, 3]}, "broadcast"),
    ],
)
def test_bad_input_names_the_cause(change, cause):
    with pytest.raises(kl.InputError, match=cause):
        kl.occupancy(**{"arch": "sm_90", "block_size": 256, "regs_per_thread": 32} | change)


@pytest.mark.skipif(not why_no_gpu(), reason="this machine has a GPU")
def test_the_current_device_needs_one():
    with pytest.raises(kl.InputError, match="a GPU was asked for"):
        kl.occupancy("current", block_size=256, regs_per_thread=32)


@pytest.mark.gpu
@pytest.mark.parametrize("values", [1, 24, 100])
def test_agrees_with_the_driver(values):
    import cupy

    source = f"""extern "C" __global__ void hold(float *x) {{
        __shared__ float tile[300];
        float kept[{values}];
        for (int i = 0; i < {values}; i++) kept[i] = x[i * 977 + threadIdx.x];
        tile[threadIdx.x % 300] = kept[0];
        __syncthreads();
        for (int i = 0; i < {values}; i++) x[i * 31 + threadIdx.x] = kept[i] * tile[i];
    }}"""
    kernel = cupy.RawKernel(source, "hold")
    for threads in (32, 96, 256, 1000):
        for dynamic in (0, 5000, 40_000):
            ours = kl.occupancy(
                "current",
                block_size=threads,
                regs_per_thread=kernel.num_regs,
                shared_bytes=kernel.shared_size_bytes,
                dynamic_shared_bytes=dynamic,
            )
            ask = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
            assert ours.blocks_per_sm[0] == ask(kernel.kernel.ptr, threads, dynamic)


@pytest.mark.parametrize("names", [["sm_90", "86", "sm_100a", "sm_90"], ["compute_100", "H100", "H100"]])
def test_an_array_of_strings_reads_as_a_list_does(names):
    listed, array = (
        kl.occupancy(each, block_size=64, regs_per_thread=40) for each in (names, np.array(names))
    )
    assert listed.equals(array) and list(array["arch"]) == names
