import numpy as np
import pytest
from matplotlib.figure import Figure

import kernlab as kl
from tests.profiles import writers
from tests.profiles.writers import Ran, kineto

PTX = kl.example("profiles/kernels.ptx")
TRANSPOSE = "transpose(const float *, float *, int)"


@pytest.fixture(scope="module")
def code():
    return kl.read_ptx(PTX, ptxas=False)


@pytest.fixture(scope="module")
def profile():
    return kl.read_profile(kl.example("profiles/constructed_before.json"))


def emulated(n):
    x = np.ones((64, 64), np.float32)
    return kl.emulate(PTX, "transpose", grid=(2, 9), block=(32, 8), args=[x, x.copy(), n])


def test_it_leads_with_the_finding_on_the_longest_kernel(code, profile):
    table = kl.overview(profile, code)
    assert list(table.frame["label"]) == ["transpose", "column_sums", "scale"]
    assert set(table.frame["match"]) == {"joined"} and set(table.frame["reg_source"]) == {"profile"}
    assert "Start with transpose" in repr(table) and "PTX011 at kernels.cu:6" in repr(table)
    assert "Start with column_sums" in repr(table.query("label != 'transpose'"))
    assert (
        table.plot(ax=Figure().add_subplot()).patches[0].get_width() == 100 * profile.frame["time_share"][0]
    )
    widget = table.explore()
    widget.controls["kernel"].value = 1
    assert "PRF001" in widget.summary.value


def test_the_estimate_stands_beside_the_measurement(profile):
    run = emulated(64)
    row = kl.overview(run, profile).frame.iloc[0]
    assert (row.estimated_ms, row.mean_ms) == (run.frame["estimated_ms"].item(), profile.frame["mean_ms"][0])
    assert not row.same_launch and "The estimate is for 2×9 blocks" in row.notes
    assert "(other grid)" in repr(kl.overview(run, profile))
    assert kl.overview(run).frame["bound_source"].item() == "estimate"
    assert "of the estimated time" in repr(kl.overview(run))


def test_a_fault_or_a_failed_check_is_never_buried(code, profile):
    wrong = kl.verify(np.abs, (np.arange(-9.0, 9),), candidate=np.negative, name="scale", timing=False)
    table = kl.overview(code, profile, wrong)
    assert table.frame["verdict"][2] == "FAIL"
    assert repr(table).startswith("FAIL: scale did not pass. For speed, start with transpose")
    assert "RUN001" in repr(kl.overview(code, emulated(70))).splitlines()[0]


def test_two_builds_of_one_name_are_not_joined(code, profile):
    frame = kl.overview(code, kl.read_ptx(PTX, ptxas=False), profile).frame
    assert len(frame) == 9 and set(frame["match"]) == {"ambiguous"} and frame["label"].is_unique


def test_the_build_for_the_gpu_that_ran_is_joined(code, profile):
    other = kl.read_ptx(PTX.read_text().replace("sm_80", "sm_86"), ptxas=False)
    assert list(kl.overview(other, code, profile).frame["match"]) == ["joined"] * 3 + ["unmatched"] * 3


def test_a_name_that_is_cut_short_or_claimed_twice_is_ambiguous(code):
    launches = [Ran("transp…", 30), Ran("scale", 20), Ran("scale(float *, float, int)", 10)]
    frame = kl.overview(code, kl.read_profile(kineto(launches))).frame
    assert list(frame["match"][:3]) == ["ambiguous"] * 3 and frame["may_be"][0] == ("transpose",)


def test_a_trace_gives_the_times_and_counters_give_the_bound():
    trace = kl.read_profile(kineto([Ran(TRANSPOSE, 9000), Ran("other", 1000)]))
    counted = kl.read_profile(writers.ncu_details([Ran("transpose", 5000)]))
    row = kl.overview(counted, trace).frame.iloc[0]
    assert (row.time_share, row.total_ms, row.bound) == (pytest.approx(0.9), 0.009, "dram")


def test_saved_verification_runs():
    runs = kl.read_verification(kl.example("verification/one_bad_kernel.kernlab"))
    frame = kl.overview(runs).frame
    assert frame["verdict"][0] == "FAIL" and set(frame["name"]) == set(runs.kernels["kernel"])


@pytest.mark.parametrize("results", [(), ("trace.json",), ([3],)])
def test_what_is_no_result_is_refused(results):
    with pytest.raises(kl.InputError):
        kl.overview(*results)


def test_it_does_not_start_with_a_kernel_that_takes_no_time(code):
    for others in ([], [Ran(TRANSPOSE, 50)]):
        table = kl.overview(code, kl.read_profile(kineto([Ran("gemm", 900_000), *others])))
        lead = repr(table).splitlines()[0]
        assert "Start with" not in lead and "gemm takes most" in lead
        assert "PTX011" in repr(table)


def test_a_check_is_not_joined_to_a_librarys_namesake():
    check = kl.verify(np.abs, (np.arange(-9.0, 9),), candidate=np.fabs, name="reduce_kernel", timing=False)
    for namespace, match in {"at::native": "unmatched", "mine": "joined"}.items():
        profile = kl.read_profile(kineto([Ran(f"void {namespace}::reduce_kernel<512>(float*)", 900)]))
        assert set(kl.overview(profile, check).frame["match"]) == {match}
