import matplotlib.pyplot as plt
import pytest

import kernlab as kl
from tests.ptx.samples import CORPUS, example, holding, kernel, module, read, row


@pytest.fixture(scope="module")
def before():
    return example("before")


@pytest.fixture
def no_probe(monkeypatch):
    """For tests of size, in which emulating every instruction would only take time."""
    monkeypatch.setattr("kernlab.ptx.analysis.access._has_accesses", lambda subject: False)


def located(path, folder=None):
    """A report on a kernel whose only instruction comes from line 1 of `path`."""
    text = module(kernel(".loc 1 1 1\ndiv.u32 %r1, %r1, %r2;"), f'.file 1 "{path}"\n')
    if folder:
        (folder / "k.ptx").write_text(text)
    return kl.read_ptx(folder or text, ptxas=False)


def test_the_report_leads_with_the_conclusion(before):
    headline = repr(before).splitlines()[0]
    assert "forces likely loses most to FP64 arithmetic, at nbody.cu:22" in headline
    assert "nbody.cu:22" in before._repr_html_()


def test_a_large_report_stays_small(no_probe):
    report = kl.read_ptx(module(*(kernel(holding(3), f"k{n}") for n in range(2000))), ptxas=False)
    assert len(report._repr_html_()) < 30_000
    assert "1,991 more" in repr(report)


def test_long_names_are_cut_but_told_apart():
    names = [f"_ZN7library6detail6kernelI{'N7library6PolicyE' * 8}Li{n}EEEvv" for n in (1, 2)]
    shown = repr(kl.read_ptx(module(*(kernel(name=name) for name in names)), ptxas=False))
    assert "kernel<Policy, Policy, Policy, Pol…> :4 " in shown
    assert "kernel<Policy, Policy, Policy, Pol…> :11" in shown


def test_plots(before):
    assert [bar.get_width() for bar in before.plot().patches] == sorted(before.frame["occupancy"])
    mix = before.plot("mix", "forces")
    assert [text.get_text() for text in mix.texts][:2] == ["fp32", "mov, other"]
    ax = plt.subplots()[1]
    assert before.plot(kernel="forces", ax=ax) is ax
    assert ax.lines[1].get_ydata().max() == row(before, "forces")["peak_live"]
    bars = example("after").diff(before).plot("regs_per_thread").patches
    assert [bar.get_width() for bar in bars] == [78, 26, 54, 25]
    with pytest.raises(kl.InputError, match="kind"):
        before.plot("pie")


def test_the_explorer_follows_its_controls(before):
    explorer = before.explore("advance")
    picture = explorer.figure.value
    explorer.controls["kernel"].value = 2
    assert "PTX001" in explorer.summary.value
    assert explorer.what_if.launch.regs_per_thread == row(before, "moments")["regs_per_thread"]
    explorer.controls["go_to"].value = 1
    assert "sum[k] += term" in explorer.listing.value
    assert "▲ PTX001" in explorer.listing.value
    explorer.controls["instruction"].value = 0
    assert "lines above" not in explorer.listing.value
    assert explorer.figure.value != picture and explorer.controls["go_to"].value is None
    explorer.controls["go_to"].value = 1
    assert "▲ PTX001" in explorer.listing.value and explorer.controls["instruction"].value > 0
    assert not explorer.error.value


def test_go_to_stays_in_the_kernel_when_a_callee_stands_just_above():
    text = module(".func f() {\nret;\n}\n", kernel("\n" * 9 + ".shared .b8 s[45000]; call f, ();"))
    explorer = kl.read_ptx(text, ptxas=False).explore()
    goals = dict(explorer.controls["go_to"].options)
    explorer.controls["instruction"].value = 2
    explorer.controls["go_to"].value = goals["PTX007 at PTX line 7"]
    assert explorer.controls["instruction"].value == 0
    assert "▲ PTX007" in explorer.listing.value


def test_the_picker_has_figures_and_a_search(before):
    explorer = before.explore()
    menu, search = explorer.controls["kernel"], explorer.controls["search"]
    assert menu.label == "forces: FP64 arithmetic, 78 registers, 50% occupancy"
    search.value = "MOM"
    assert (len(menu.options), "PTX001" in explorer.summary.value) == (1, True)
    search.value = "nothing"
    assert len(menu.options) == 1 and menu.label.startswith("No kernel matches. Still on show: moments")
    explorer.controls["instruction"].value = 0
    assert "lines above" not in explorer.listing.value
    search.value = ""
    assert (len(menu.options), menu.label[:7], explorer.error.value) == (3, "moments", "")


def test_a_listing_is_a_result_like_any_other(before, tmp_path):
    listing = before.listing("moments", size=10)
    assert list(listing.frame) == list(before.instructions)
    assert len(listing.frame) == 10
    assert len(listing.query(f"line == {listing.frame['line'].iloc[0]}").frame) == 1
    assert "moments" in listing.plot().get_title(loc="left")
    assert listing.explore().controls["kernel"].value == 2
    assert "<img" in listing.to_html(tmp_path / "page.html").read_text(encoding="utf-8")


def test_one_name_in_two_files_is_not_guessed():
    report = kl.read_ptx([CORPUS / "nvcc_basics_sm75.ptx", CORPUS / "nvcc_basics_sm120.ptx"], ptxas=False)
    with pytest.raises(kl.InputError, match=r"Which is meant\?.*basics_sm75\.ptx.*basics_sm120\.ptx"):
        report.listing("unravel")
    assert repr(report.query("arch == 'sm_75'").listing("unravel"))


def test_the_explorer_opens_every_kind_of_kernel():
    names = ["nvcc_calls_sm80", "nvcc_inline_asm_sm80", "triton_softmax_sm89"]
    odd = module(".entry empty() {}", kernel(name="$x$"), target="sm_999")
    report = kl.read_ptx([*(CORPUS / f"{name}.ptx" for name in names), odd], ptxas=False)
    explorer = report.explore()
    for at in range(len(report.frame)):
        explorer.controls["kernel"].value = at
        explorer.controls["instruction"].value = explorer.controls["instruction"].max
        assert not explorer.error.value


def test_the_listing_of_a_huge_kernel_is_light(no_probe):
    report = read("ld.global.u32 %r1, [%rd1];\n" * 50_000 + holding(50))
    explorer = report.explore()
    assert len(explorer.listing.value) < 20_000
    assert len(explorer.figure.chart[0].curve.get_xdata()) <= 1200
    assert explorer.figure.chart[0].curve.get_ydata().max() == 50


def test_the_diff_explorer(before):
    explorer = example("after").query("name != 'moments'").diff(before.query("name != 'advance'")).explore()
    for at, verdict in enumerate(["added", "improved", "removed"]):
        explorer.controls["kernel"].value = at
        assert verdict in explorer.views[0].value
        assert not explorer.error.value


def test_empty_results_show_everywhere(before, tmp_path):
    nothing = before.query("fp64 < 0")
    for result in (nothing, kl.read_ptx(module(), ptxas=False), nothing.diff(nothing), before.diff(before)):
        assert repr(result)
        assert not result.explore().error.value
        assert "<img" in result.to_html(tmp_path / "page.html").read_text(encoding="utf-8")
    assert nothing.instructions.empty


def test_names_stay_text(tmp_path):
    report = located("<script>$x^$.cu")
    page = report.to_html(tmp_path / "page.html").read_text(encoding="utf-8")
    for html in (page, report.listing()._repr_html_(), report.explore().listing.value):
        assert "&lt;script&gt;" in html
        assert "<script>" not in html


def test_source_text_comes_only_from_code_below_a_chosen_folder(tmp_path, monkeypatch):
    for folder in ("build", "cwd", "elsewhere"):
        (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    outside = tmp_path / "elsewhere" / "k.cu"
    for path in (outside, tmp_path / "build" / "notes.txt", tmp_path / "build" / "own.cu"):
        path.write_text("QUOTED")

    def is_quoted(path, **options):
        return "QUOTED" in repr(located(path, tmp_path / "build").listing(**options))

    assert is_quoted("own.cu")
    assert is_quoted("/where/it/was/built/own.cu")
    assert is_quoted(outside.as_posix(), source_root=outside.parent)
    assert not any(map(is_quoted, [outside.as_posix(), "../elsewhere/k.cu", "notes.txt", "\\000.cu"]))
    page = located("own.cu", tmp_path / "build").to_html(tmp_path / "page.html")
    assert "QUOTED" not in page.read_text(encoding="utf-8")
    try:
        (tmp_path / "build" / "link.cu").symlink_to(outside)
    except OSError:
        pytest.skip("this user cannot make links")
    assert not is_quoted("link.cu")


def test_a_line_of_ptx_is_never_given_as_one_of_a_cuda_file(tmp_path):
    pytest.importorskip("cuda.bindings")
    for name in "ab":
        (tmp_path / f"{name}.cu").write_text(f"__global__ void {name}(float *x) {{ *x *= 0.1; }}")
    report = kl.read_ptx(tmp_path, arch="sm_89", ptxas=False)
    assert f"a at a.cu:1 (PTX line {report.findings['line'].iloc[0]} of a.cu)" in repr(report)
