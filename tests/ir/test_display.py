import re

import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import kernlab as kl
from kernlab.display.theme import GREEN, RED
from kernlab.ir.trace import downstream, upstream
from tests.ir.kernels import ALL, DUMPS, read, text


@pytest.fixture(scope="module")
def buggy():
    return kl.read_ir(kl.example("ir/difference.txt"), lengths=[1024, 1024])


def test_the_report_leads_with_the_conclusion_and_shows_the_line(buggy):
    lines = repr(buggy).splitlines()
    assert lines[0] == "OUT OF BOUNDS: 1 of 3 accesses goes out of bounds."
    at = next(at for at, line in enumerate(lines) if "r0[r12 @ Scalar]" in line)
    assert "Thread 127 of group 7 reads element 1024" in lines[at + 1]


def test_a_listing_folds_its_blocks():
    listing = kl.read_ir(DUMPS / "v017_gpu_matmul.txt").listing()
    assert listing._repr_html_().count("<details") == listing._repr_html_().count("</details>") == 3
    assert "  r96: f32 = r84[r70 @ Scalar]" in repr(listing)
    assert "// 1..=1 load of 16: safe" in repr(listing)


def test_a_listing_is_a_result_about_its_own_kernel():
    report = kl.read_ir([DUMPS / "v017_matmul.txt", DUMPS / "hand_defects.txt"])
    assert repr(report.listing(1)).startswith("SAFE: Kernel 1 ")
    assert repr(report.listing()).startswith("OUT OF BOUNDS: Kernel 4 ")
    stores = report.listing().query("op == 'store'")
    assert list(stores.frame.line) == [10, 21]
    assert re.findall(r"(?m)^ *(\d+) ", repr(stores)) == ["10", "21"]
    assert report.listing(1).explore().controls["kernel"].value == 1


def test_a_huge_log_has_a_small_report():
    assert len(kl.read_ir((DUMPS / "hand_defects.txt").read_text() * 300)._repr_html_()) < 40_000


def test_text_stays_text(tmp_path):
    path = tmp_path / "=$a$&b.txt"
    path.write_text(
        text('r3: f32 = asm TinyString("<script>") [OpId(1)]; <img src=r1>; r0[r2 @ Scalar] = r3')
    )
    page = (
        kl.read_ir([path, DUMPS / "v017_moves.txt"])
        .to_html(tmp_path / "out.html")
        .read_text(encoding="utf-8")
    )
    assert "<script>" not in page
    assert "<img src=r1>" not in page
    assert "&lt;script&gt;" in page
    assert "=$a$&amp;b.txt" in page


def test_query_filters_every_table():
    report, wanted = kl.read_ir([DUMPS / "v017_matmul.txt", DUMPS / "hand_defects.txt"]), 4  # noqa: F841
    stores = report.query("kernel == @wanted and op == 'store'")
    assert (list(stores.kernels.kernel), list(stores.accesses.line)) == ([4], [10, 21])
    assert list(stores.findings.line) == [10]
    assert not stores.explore().error.value
    nothing = report.query("line < 0")
    assert repr(nothing).startswith("0 ops")
    assert not nothing.plot(ax=Figure().add_subplot()).patches
    with pytest.raises(kl.InputError, match="no kernel 9"):
        report.listing(9)


def test_the_plot_shows_one_element_past_the_end(buggy):
    bars = buggy.plot(ax=Figure().add_subplot()).patches[1:]
    assert [to_hex(bar.get_facecolor()) for bar in bars] == [RED, GREEN, GREEN]
    assert [bar.get_x() + bar.get_width() > 1.01 for bar in bars] == [True, False, False]


def test_dependencies_pass_through_guards_and_memory():
    (kernel,) = read(
        "r3: f32 = storage reg, len=1; r4: bool = r2 < #1; if r4 {; r3[ #0 @ Scalar] = r1; }; "
        "r5: f32 = r3[ #0 @ Scalar]; r6: f32 = 2; r0[r2 @ Scalar] = r5"
    )._parsed
    ops = {op.name or op.code: op for op in kernel.ops}
    assert {op.name for op in upstream(kernel, ops["r5"])} == {"r1", "r2", "r3", "r4", "r900", "r901", None}
    assert {op.kind for op in downstream(kernel, ops["r4"])} == {"if", "store", "load"}
    assert upstream(kernel, ops["r6"]) == downstream(kernel, ops["r6"]) == set()


def test_the_explorer_follows_its_controls(buggy):
    explorer = buggy.explore()
    figure, code = explorer.views
    assert explorer.controls["line"].value == 15
    assert list(figure.chart.dots["outside"].get_xdata()) == [1.0]
    explorer.controls["value"].value = 10
    assert (explorer.controls["line"].value, figure.chart.title.get_text()) == (10, "r8")
    assert "6 lines that line 10 depends on" in code.value
    explorer.controls["related"].value = True
    assert "param" not in code.value
    explorer.controls["line"].value = 16
    assert explorer.controls["value"].value == 16
    assert not len(figure.chart.dots["inside"].get_xdata())
    assert not explorer.error.value


@pytest.mark.parametrize(
    "path", [path for path in ALL if path.stat().st_size < 4500], ids=lambda path: path.stem
)
def test_every_sample_can_be_drawn_and_explored(path):
    report = kl.read_ir(path)
    explorer = report.explore()
    assert report.plot(ax=Figure().add_subplot()).texts
    for row in report.frame.iloc[::-7].itertuples():
        explorer.controls["kernel"].value = row.kernel
        explorer.controls["line"].value = row.line
        assert not explorer.error.value
        assert f"that line {row.line} depends on" in explorer.views[1].value


@pytest.mark.parametrize(
    ("jump", "length"), [(2_000_000, 1 << 20), (-2_000_000, 1 << 20), (-2_000_000, None)]
)
def test_the_one_iteration_that_goes_out_of_bounds_is_drawn(jump, length):
    body = (
        f"for r3 in 0.. #1048576 {{; r4: bool = r3 == #777777; r5: i64 = i64(r4); "
        f"r6: i64 = r5 * #{jump} + r3; r0[r6 @ Scalar] = r1; }}"
    )
    explorer = read(body, length).explore()
    (x,), _ = explorer.figure.chart.dots["outside"].get_data()
    assert x == pytest.approx(777_777 / 2**20, abs=0.002) and "OUT OF BOUNDS" in explorer.verdict.value
