import re
import shutil
import sys

import pytest

import kernlab as kl
from kernlab.cli.lab import TOUR, copy_tutorials
from kernlab.cli.main import main
from kernlab.core.examples import NOTEBOOKS

SAMPLES = {
    "ptx": kl.example("ptx/before/nbody.ptx"),
    "gemm": kl.example("gemm/cpu_sweep.kernlab"),
    "verification": kl.example("verification/one_bad_kernel.kernlab"),
    "profile": kl.example("profiles/constructed_before.json"),
    "ir": next(kl.example("ir").glob("*.txt")),
}


def test_tutorials_are_copied_and_edits_are_kept(tmp_path):
    folder = tmp_path / "new" / "place"
    assert copy_tutorials(folder) == sorted(path.name for path in NOTEBOOKS.glob("*.ipynb"))
    (folder / TOUR).write_text("my edits")
    (folder / "02_ptx.ipynb").unlink()
    assert copy_tutorials(folder) == ["02_ptx.ipynb"]
    assert (folder / TOUR).read_text() == "my edits"


def test_lab_without_its_extra_says_what_to_install(monkeypatch, capsys, tmp_path):
    monkeypatch.setitem(sys.modules, "jupyterlab.labapp", None)
    assert main(["lab", str(tmp_path)]) == 2
    assert "[lab]" in capsys.readouterr().err


def test_one_page_from_a_mix_of_files(tmp_path):
    for path in [*SAMPLES.values(), kl.example("ptx/before/nbody.ptxas.txt")]:
        shutil.copy(path, tmp_path)
    (tmp_path / "weights.bin").write_bytes(bytes(range(256)))
    (tmp_path / "<b>.csv").write_text('m,n,k,algorithm,time_ms\n8,8,8,"<script>$x^$</script>",1\n')
    page = tmp_path / "page.html"
    for _ in range(2):  # The second time, the page lies among the inputs.
        assert main(["report", str(tmp_path), "-o", str(page), "--no-ptxas"]) == 0
    html = page.read_text(encoding="utf-8")
    titles = re.findall("<h2>([^:<]*)", html)
    assert titles == ["Overview", "PTX", "GEMM sweep", "Verification", "Profile", "Kernel IR"]
    assert "PTX002" in html, "the saved log gives the spills"
    assert html.count('src="data:image/png') == html.count("src=") >= 4
    assert not re.search(r"<script|<link|https?://|<b>\.csv", html)
    assert str(tmp_path) not in html


@pytest.mark.parametrize("is_an_input", [True, False])
def test_the_page_never_replaces_a_users_file(tmp_path, capsys, is_an_input):
    table = "m,n,k,algorithm,time_ms\n8,8,8,a,1\n"
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text(table)
    source = tmp_path / ("a.csv" if is_an_input else "b.csv")
    assert main(["report", "-o", str(tmp_path / "a.csv"), str(source)]) == 2
    assert "a.csv: exists and is not a page that kernlab wrote" in capsys.readouterr().err
    assert (tmp_path / "a.csv").read_text() == table


def test_to_html_replaces_its_own_page_and_no_other(tmp_path):
    result, page = kl.read_ir(kl.example("ir/difference.txt")), tmp_path / "index.html"
    assert result.to_html(page) == result.to_html(page)
    assert "<h2>IR report</h2>" in page.read_text(encoding="utf-8")
    page.write_text("<!DOCTYPE html><title>My site</title>")
    with pytest.raises(kl.InputError, match="left alone"):
        result.to_html(page)
    assert "My site" in page.read_text()


@pytest.mark.parametrize(("options", "section"), [([], "Sweep"), (["--shape", "8x8x8"], "GEMM sweep")])
def test_a_table_is_of_gemms_only_with_a_shape(tmp_path, options, section):
    (tmp_path / "times.csv").write_text("algorithm,time\na,1\nb,2\n")
    page = tmp_path / "page.html"
    assert main(["report", str(tmp_path / "times.csv"), "-o", str(page), "--unit", "us", *options]) == 0
    assert re.findall("<h2>([^:]*)", page.read_text(encoding="utf-8")) == [section]


def test_a_folder_may_hold_profiles_with_no_kernel(tmp_path, capsys):
    shutil.copy(SAMPLES["ir"], tmp_path)
    (tmp_path / "cpu.json").write_text('{"traceEvents": []}')
    (tmp_path / "api.csv").write_text("Time (%),Total Time (ns),Num Calls,Name\n100.0,5,1,cudaMalloc\n")
    assert main(["report", str(tmp_path), "-o", str(tmp_path / "page.html")]) == 0
    assert re.findall("<h2>([^:<]*)", (tmp_path / "page.html").read_text(encoding="utf-8")) == ["Kernel IR"]
    assert main(["report", str(tmp_path / "cpu.json"), "-o", str(tmp_path / "page.html")]) == 2
    assert "no GPU kernel" in capsys.readouterr().err


@pytest.mark.parametrize("lengths", ["r0=1024,r1=1024", "1024, 1024", "0:r0=1024", "r0=9999,0:r0=1024"])
def test_an_ir_dump_takes_lengths(tmp_path, lengths):
    page = tmp_path / "page.html"
    assert main(["report", str(kl.example("ir/difference.txt")), "-o", str(page), "--lengths", lengths]) == 0
    assert "reads element 1024 of r0, which has 1,024 elements" in page.read_text(encoding="utf-8")


def test_lengths_that_nothing_would_use_are_refused(tmp_path, capsys):
    for file, lengths in [(SAMPLES["gemm"], "r0=8"), (SAMPLES["ir"], "r999=8")]:
        assert main(["report", str(file), "-o", str(tmp_path / "page.html"), "--lengths", lengths]) == 2
        assert "lengths" in capsys.readouterr().err


def test_an_unknown_file_is_named(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("hello\n")
    assert main(["report", str(tmp_path / "notes.txt"), "-o", str(tmp_path / "page.html")]) == 2
    assert "notes.txt: is not PTX or" in capsys.readouterr().err
    assert not (tmp_path / "page.html").exists()


@pytest.mark.parametrize(("reader", "kind"), [(a, b) for a in SAMPLES for b in SAMPLES if a != b])
def test_the_wrong_reader_names_the_right_one(reader, kind):
    with pytest.raises(kl.InputError, match=f"kl.read_{kind}"):
        getattr(kl, f"read_{reader}")(SAMPLES[kind])


def test_examples():
    assert all(kl.example(name).is_file() for name in kl.example())
    assert kl.example("ptx").is_dir()
    with pytest.raises(kl.InputError, match="there are: gemm/"):
        kl.example("../pyproject.toml")
