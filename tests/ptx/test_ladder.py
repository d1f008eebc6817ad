"""On kernels whose faults the textbooks name, warnings fall on the slow end and give that reason."""

from pathlib import Path

import pytest

import kernlab as kl
from tests.ptx.samples import needs_nvrtc, needs_ptxas, severities

pytestmark = [needs_nvrtc, needs_ptxas]
BLOCKS = dict.fromkeys(["product_naive", "product_coalesced", "product_shared"], (32, 32))
BLOCKS |= {"sum": 256, "transpose": (32, 8)}
WARNINGS = {
    "product_naive": {"PTX011"},
    "sum_by_remainder": {"PTX004"},
    "sum_strided": {"PTX012"},
    "transpose_naive": {"PTX011"},
    "transpose_tiled": {"PTX012"},
}


@pytest.fixture(scope="module")
def report():
    return kl.read_ptx(Path(__file__).with_name("ladder.cu"), arch="sm_86", block_size=BLOCKS)


def test_only_the_slow_steps_have_warnings(report):
    loud = report.findings.query("severity != 'info'")
    assert loud.groupby("name")["code"].agg(set).to_dict() == WARNINGS


def test_arithmetic_per_load_rises_along_the_products(report):
    steps = [f"product_{step}" for step in ("coalesced", "column_tiles", "square_tiles", "warp_tiles")]
    ratios = report.frame.set_index("name")["arithmetic_per_load"][steps]
    assert ratios.tolist() == pytest.approx([1 / 2, 64 / 74, 512 / 136, 2048 / 104])
    assert ["PTX014" in severities(report, name) for name in steps] == [True, True, False, False]
    assert severities(report, "product_warp_tiles")["PTX005"] == "info"


def test_accesses_have_the_textbooks_figures(report):
    worst = report.accesses.groupby("name")[["sectors_per_request", "wavefronts_per_request"]].max()
    assert worst["sectors_per_request"][["product_naive", "product_coalesced"]].tolist() == [32, 4]
    assert worst["wavefronts_per_request"][["transpose_tiled", "transpose_padded"]].tolist() == [32, 1]
    assert "assumed" in repr(report)


def test_the_frame_does_not_wait_for_the_probe(monkeypatch):
    monkeypatch.setattr("kernlab.ptx.emulator.probe.probe", None)
    assert len(kl.read_ptx(kl.example("ptx/before"), ptxas=False).query("fp64 > 0").frame) == 1


def as_one_kernel(name):
    source = Path(__file__).with_name("ladder.cu").read_text().replace(name, "k")
    return kl.compile_cuda(
        source, arch="sm_86", block_size=BLOCKS.get(name) or BLOCKS[name.split("_")[0]], ptxas=False
    ).query("name == 'k'")


@pytest.mark.parametrize(
    ("slow", "fast"),
    [
        ("product_naive", "product_coalesced"),
        ("transpose_tiled", "transpose_padded"),
        ("sum_strided", "sum_sequential"),
    ],
)
def test_the_gate_blocks_a_worse_pattern_and_not_its_cure(slow, fast):
    before, after = as_one_kernel(slow), as_one_kernel(fast)
    assert after.diff(before).frame[["verdict", "blocking"]].iloc[0].tolist() == ["improved", False]
    assert before.diff(after).frame["reason"].tolist() == ["its access pattern is worse"]


def test_the_gate_lets_a_remainder_be_traded_for_a_bank_conflict():
    diff = as_one_kernel("sum_strided").diff(as_one_kernel("sum_by_remainder"))
    assert diff.frame[["verdict", "blocking"]].iloc[0].tolist() == ["changed", False]
